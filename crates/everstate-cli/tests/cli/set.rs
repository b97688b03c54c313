use std::fs::File;

use crate::{
    hamlet::{lines, on_each_store},
    shell::Shell,
};

#[test]
fn one_value_changes_and_nothing_else() {
    on_each_store(|shell, store| {
        let set = |rest| shell.succeeds(&format!("set {store} {rest}"));
        assert_eq!(set("player:ada Purse.coins 7"), "Purse.coins: 120 -> 7\n");
        set("pet Stat<Luck>.0 -1e3");
        set(r#"pet Pet.owner {"ref":"chest"}"#);
        set(r#"old Chest.Coins {"hex":"2a000000"}"#);
        assert_eq!(
            shell.run(&format!("diff world.db {store}"), 1)[0],
            r#"~ old  Chest.Coins: {"hex":"29000000"} -> {"hex":"2a000000"}
~ pet  Pet.owner: {"ref":"player:ada"} -> {"ref":"chest"}
~ pet  Stat<Luck>.0: 0.1 -> -1000.0
~ player:ada  Purse.coins: 120 -> 7
"#
        );
        shell.succeeds(&format!("verify {store}"));
    });
}

#[test]
fn a_wrong_value_entry_or_key_changes_nothing() {
    on_each_store(|shell, store| {
        let before = shell.succeeds(&format!("export {store}"));
        for (rest, cause) in [
            ("chest Purse.coins -1", "Purse.coins: -1 is too small for the type u32"),
            ("chest Purse.coins many", "it is not JSON"),
            (
                r#"player:ada Bag.items [{"name":1,"count":1}]"#,
                "Bag.items[0].name: expected a string",
            ),
            ("chest Purse.gold 1", r#"has no entry "Purse.gold", only Purse.coins, Seed.0"#),
            ("old Chest.Coins 42", r#"expected {"hex""#),
            ("nobody Purse.coins 1", r#""nobody""#),
        ] {
            shell.fails(&format!("set {store} {rest}"), 1, cause);
        }
        assert_eq!(shell.succeeds(&format!("export {store}")), before);
    });
}

#[test]
fn a_missing_store_is_not_created() {
    let shell = Shell::new();
    shell.fails("set world.db chest Purse.coins 1", 1, "world.db");
    assert!(shell.names().is_empty());
}

#[test]
fn a_value_can_come_from_a_file() {
    let shell = Shell::with_world(&lines());
    shell.write("in", "\u{feff}[\r\n  {\"count\": 2, \"name\": \"axe\"}\r\n]\r\n");
    let mut command = shell.command("set world.db player:ada Bag.items -");
    assert!(
        command.stdin(File::open(shell.path("in")).unwrap()).output().unwrap().status.success()
    );
    assert!(shell.succeeds("show world.db player:ada").contains(r#"[{"name":"axe","count":2}]"#));
}

#[test]
fn a_reference_to_no_record_is_a_warning() {
    let shell = Shell::with_world(&lines());
    let [_, warning] = shell.run(r#"set world.db pet Pet.owner {"ref":"player:ida"}"#, 0);
    assert_eq!(warning, "warning: no record has the key \"player:ida\"\n");
}

#[test]
fn an_entity_is_moved_by_its_position() {
    let shell = Shell::with_world(&lines());
    for wrong in ["[1,2]", "[1,2,1e39]", "here"] {
        shell.fails(&format!("set world.db player:ada position {wrong}"), 1, "[x, y, z]");
    }
    let change = shell.succeeds("set world.db player:ada position [4,0.5,-6]");
    assert_eq!(change, "position: [1.0, 2.0, 3.0] -> [4.0, 0.5, -6.0]\n");
    assert!(shell.succeeds("show world.db player:ada").contains("[4.0, 0.5, -6.0]"));
}
