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

#[test]
fn a_value_that_is_no_longer_the_one_shown_is_not_replaced() {
    on_each_store(|shell, store| {
        let set = |rest| format!("set {store} player:ada {rest}");
        shell.succeeds(&set("Purse.coins 99 --was 120"));
        let before = shell.succeeds(&format!("export {store}"));
        shell.fails(&set("Purse.coins 220 --was 120"), 1, "Purse.coins is now 99, and not 120");
        shell.fails(&set("Purse.coins 220 --was 1,200"), 1, "the old value");
        shell.fails(&set("position [0,0,0] --was [1,2,4]"), 1, "is now [1.0, 2.0, 3.0]");
        assert_eq!(shell.succeeds(&format!("export {store}")), before);
        shell.succeeds(&set("position [0,0,0] --was [1,2,3]"));
        shell.succeeds(&set(r#"Bag.items [] --was [{"count":1,"name":"Sword\u202e"}]"#));
    });
}

#[test]
fn what_is_not_json_is_told_what_the_type_wants() {
    let shell = Shell::with_world(&lines());
    for (rest, cause) in [
        ("chest Purse.coins 1,000", "write a whole number (u32) with no separators"),
        ("pet Stat<Luck>.0 0,5", "write a number (f32) with a point"),
        ("pet Pet.owner player:ada", r#"write null or {"ref": "KEY"}"#),
        ("player:ada Bag.items [{name:axe}]", "need double quotes"),
    ] {
        shell.fails(&format!("set world.db {rest}"), 1, cause);
    }
}

#[test]
fn a_file_is_read_in_utf16_and_refused_in_a_code_page() {
    let shell = Shell::with_world(&lines());
    let set = |bytes: Vec<u8>| {
        shell.write("in", bytes);
        let mut command = shell.command("set world.db player:ada Bag.items -");
        let output = command.stdin(File::open(shell.path("in")).unwrap()).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let json = r#"[{"name":"épée","count":2}]"#;
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(set(json.chars().map(|letter| letter as u8).collect()).contains("save it as UTF-8"));
    assert!(set(utf16(json)).contains("no byte-order mark"));
    assert!(set(utf16(&format!("\u{feff}{json}\r\n"))).ends_with(&format!("-> {json}\n")));
}
