use serde_json::{Value, json};

use crate::{
    game::{self, Game},
    hamlet::{lines, on_each_store},
    shell::Shell,
    ui::eventually,
};

#[test]
fn a_record_is_shown_with_what_it_holds() {
    on_each_store(|shell, store| {
        assert_eq!(
            shell.succeeds(&format!("show {store} player:ada")),
            r#"key         player:ada
name        Ada\u{1b}[2J
flags       owned
status      offline
place       c/0/0/1
position    [1.0, 2.0, 3.0]
parts       hat
cargo       pet
components  Bag, Purse, Seed
saved       1970-01-02T00:00:00Z by north, version 1, epoch 1

ENTRY        TYPE                        VALUE
Purse.coins  u32                         120
Bag.items    list<struct {name, count}>  [{"name":"Sword\u202e","count":1}]
Seed.0       u64                         18446744073709551615
"#
        );
        shell.fails(&format!("show {store} nobody"), 1, r#"no record has the key "nobody""#);
    });
}

#[test]
fn json_is_the_exported_record_and_its_values() {
    let shell = Shell::with_world(&lines());
    let shown =
        |key| shell.succeeds(&format!("show world.db {key} --json")).parse::<Value>().unwrap();
    let mut pet = shown("pet");
    let values = pet.as_object_mut().unwrap().remove("values").unwrap();
    assert_eq!(values, json!({ "Pet.owner": { "ref": "player:ada" }, "Stat<Luck>.0": 0.1 }));
    assert!(shell.export().contains(&pet));
    assert_eq!(shown("old")["values"], json!({ "Chest.Coins": { "hex": "29000000" } }));
}

#[test]
fn an_import_takes_what_was_shown_and_refuses_an_edit_of_its_values() {
    let shell = Shell::with_world(&lines());
    let shown = shell.succeeds("show world.db pet --json").parse::<Value>().unwrap();
    shell.write("pet.json", format!("{shown:#}"));
    shell.succeeds("import copy.db pet.json");
    for (name, value) in [("Stat<Luck>.0", json!(0.5)), ("Pet.age", json!(3))] {
        let mut edited = shown.clone();
        edited["values"][name] = value;
        shell.write("pet.json", edited.to_string());
        shell.fails("import other.db pet.json", 1, &format!("field values: {name:?} differs"));
    }
}

#[test]
fn damage_is_a_finding_after_what_can_be_shown() {
    let layout = json!({ "version": 1, "components": { "Chest": { "Chest.Coins": "u64" } } });
    let short =
        json!({ "key": "short", "state": "AQEADABDaGVzdC5Db2lucwQAKQAAAA==", "layout": layout });
    let shell =
        Shell::with_world(&format!("{short}\n{}", json!({ "key": "cut", "state": "AQEA" })));
    let [out, error] = shell.run("show world.db short", 1);
    assert!(out.contains(r#"{"hex":"29000000"}"#) && error.contains("needs 8 bytes"), "{error}");
    let [out, error] = shell.run("show world.db cut --json", 1);
    assert!(out.contains(r#""values":null"#) && error.contains("cut short"), "{error}");
    shell.fails("verify world.db", 1, r#"record "short": Chest.Coins is not a value of its type"#);
    shell.succeeds("set world.db short Chest.Coins 41");
    assert!(shell.succeeds("show world.db short").ends_with("u64   41\n"));
}

#[test]
fn a_player_is_online_and_a_server_running_until_that_is_killed() {
    if Game::has_run_here() {
        return;
    }
    game::on_each_store(&lines(), |shell, store| {
        let show = |key| shell.succeeds(&format!("show {store} {key}"));
        let game = Game::start(store, "player:ada");
        assert!(show("player:ada").contains("status      online, on the running server\n"));
        assert!(!show("chest").contains("status"));
        shell.fails(&format!("workers {store}"), 0, "one server is running");
        drop(game);
        eventually(|| show("player:ada"), |shown| shown.contains("status      offline\n"));
        shell.fails(&format!("workers {store}"), 0, "no server is running");
    });
}
