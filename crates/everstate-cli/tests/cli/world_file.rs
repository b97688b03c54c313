//! A world file as the source of each command.

pub(crate) mod chests;
mod inspecting;

use serde_json::{Value, json};

use crate::shell::Shell;

/// Each takes `WORLD`.
const READERS: [&str; 3] = ["export WORLD", "verify WORLD", "schema check WORLD schema.json"];

/// The name of its world file says that it is a store.
fn world(chests: u32) -> Shell {
    let shell = Shell::new();
    chests::save(&shell.path("save.db"), chests);
    shell.write("schema.json", chests::schema());
    shell
}

#[test]
fn an_export_is_sorted_and_is_the_same_from_a_store() {
    // The larger one is sorted in a temporary file.
    for count in [3, 16_000] {
        let shell = world(count);
        let lines = shell.succeeds("export save.db");
        assert_eq!(lines.len() > 8 << 20, count > 3);
        let records = Vec::from_iter(lines.lines().map(|line| line.parse::<Value>().unwrap()));
        assert_eq!(records.len(), count as usize);
        assert!(records.is_sorted_by_key(|record| record["key"].as_str()));
        assert!(
            records.iter().all(|record| record["savedBy"] == "w1" && record["layout"].is_object())
        );

        shell.import(&lines);
        assert!(shell.succeeds("export world.db") == lines);
        assert_eq!(shell.run("verify world.db", 0), shell.run("verify save.db", 0));
    }
}

#[test]
fn verify_counts_it_and_warns_of_a_dead_target() {
    let [counts, warning] = world(3).run("verify save.db", 0);
    assert_eq!(counts, "ok: 3 records, 6 entries, 3 references, 1 dangling\n");
    assert!(warning.contains("Chest.next is dangling: its target was dead"), "{warning}");
}

#[test]
fn a_schema_is_checked_against_its_layouts() {
    let shell = world(3);
    assert_eq!(shell.succeeds("schema check save.db schema.json"), "no changes\n");
    let chest = json!({"name": "Chest", "fields": [["coins", "string"]]});
    shell.write("text.json", json!({"schema": 1, "components": [chest]}).to_string());
    let [changes, _] = shell.run("schema check save.db text.json", 1);
    assert!(changes.starts_with("unreadable  Chest.coins"), "{changes}");
}

#[test]
fn reading_changes_nothing_and_never_falls_back() {
    let shell = world(3);
    let whole = shell.read("save.db");
    for name in ["cut.world.1", "gone.world.1"] {
        shell.write(name, &whole);
    }
    shell.write("cut.world", &whole[..whole.len() - 1]);
    let names = shell.names();
    for command in READERS {
        shell.run(&command.replace("WORLD", "save.db"), 0);
        shell.fails(&command.replace("WORLD", "cut.world"), 1, "cut.world: it is damaged at byte");
        shell.fails(&command.replace("WORLD", "gone.world"), 1, "\"gone.world\" does not exist");
    }
    assert_eq!(shell.names(), names);
    assert!(shell.read("save.db") == whole && shell.read("cut.world") == whole[..whole.len() - 1]);
}

#[test]
fn damage_anywhere_is_named_with_its_offset_and_nothing_is_printed() {
    let shell = world(3);
    let whole = shell.read("save.db");
    let check = |bytes: &[u8], place: usize| {
        shell.write("bad", bytes);
        for command in READERS {
            let error = shell.fails(&command.replace("WORLD", "bad"), 1, "bad: it ");
            let (_, rest) = error.split_once("damaged at byte ").expect(&error);
            let offset = rest.split([':', '\n']).next().unwrap().parse::<usize>().unwrap();
            assert!(offset <= place, "{place}: {error}");
        }
    };
    for place in (0..12).chain((12..whole.len()).rev().step_by(23)) {
        check(&whole[..place], place);
        let mut flipped = whole.clone();
        flipped[place] ^= 1 << (place % 8);
        check(&flipped, place);
    }
    check(&[&whole[..], b"\n"].concat(), whole.len());
    check(&[&whole[..4], &whole[5..]].concat(), 4);
}

#[test]
fn any_other_file_is_neither_kind_of_source() {
    let shell = Shell::new();
    shell.write("notes", "a few words");
    for command in ["export notes", "verify notes"] {
        shell.fails(command, 1, "not a SQLite database or a world file");
    }
}

#[test]
fn an_export_never_replaces_one() {
    let shell = world(3);
    let whole = shell.read("save.db");
    let flipped = [&[whole[0] ^ 1], &whole[1..]].concat();
    shell.write("flipped", &flipped);
    shell.write("empty", "");
    let names = shell.names();
    for name in ["save.db", "save.db.lock", "save.db.tmp", "flipped"] {
        shell.fails(&format!("export save.db -o {name}"), 1, "it is a world file");
    }
    assert!(shell.read("save.db") == whole && shell.read("flipped") == flipped);

    shell.succeeds("export save.db -o empty");
    shell.fails("export flipped -o empty", 1, "damaged at byte 0");
    assert_eq!(shell.read("empty"), shell.succeeds("export save.db").as_bytes());
    assert_eq!(shell.names(), names);
}

#[test]
fn import_and_backup_read_one_and_never_write_one() {
    let shell = world(3);
    shell.write("in", r#"{"key":"a"}"#);
    let (whole, names) = (shell.read("save.db"), shell.names());
    for store in ["save.db", "sqlite:save.db"] {
        shell.fails(&format!("import {store} in"), 1, "is a world file, and import writes only");
    }
    shell.fails("backup save.db save.db", 1, "exists already");
    assert_eq!(shell.names(), names);

    shell.write("cut", &whole[..whole.len() - 1]);
    for (command, store) in [("import a.db WORLD", "a.db"), ("backup WORLD b.db", "b.db")] {
        shell.fails(&command.replace("WORLD", "cut"), 1, "damaged at byte");
        assert!(!shell.path(store).exists());
        shell.succeeds(&command.replace("WORLD", "save.db"));
        assert_eq!(shell.succeeds(&format!("export {store}")), shell.succeeds("export save.db"));
    }
    assert!(shell.read("save.db") == whole);
}

#[test]
fn a_flag_moves_the_limit_on_its_records() {
    let shell = world(1024);
    for reader in READERS.into_iter().chain(["import world.db WORLD", "backup WORLD copy.db"]) {
        let reader = reader.replace("WORLD", "save.db");
        shell.fails(&format!("{reader} --max-world 1"), 1, "1048576 bytes; raise --max-world");
        shell.run(&format!("{reader} --max-world 2"), 0);
    }
}
