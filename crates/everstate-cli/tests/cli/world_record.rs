//! The record that keeps a world founded, and says which chunks its records are filed under.

use everstate::store::WORLD_KEY;
use serde_json::{Value, json};

use crate::{shell::Shell, world_file::chests};

fn keys(shell: &Shell, source: &str) -> Vec<Value> {
    let lines = shell.succeeds(&format!("export {source}"));
    lines.lines().map(|line| line.parse::<Value>().unwrap()["key"].clone()).collect()
}

/// A world whose records are all filed under chunks of 64.
fn filed(key: &str) -> String {
    let filing = json!({"chunk": [64.0, null, 64.0], "complete": true, "unreadable": []});
    let layout = json!({"components": {}, "filing": filing, "version": 1});
    format!("{}\n{}", json!({"key": key}), json!({"key": WORLD_KEY, "layout": layout}))
}

fn is_complete(shell: &Shell) -> Value {
    shell.export().pop().unwrap()["layout"]["filing"]["complete"].clone()
}

#[test]
fn every_copy_of_an_emptied_store_or_file_has_it() {
    let shell = Shell::with_world(r#"{"key":"last"}"#);
    shell.succeeds("delete world.db last");
    shell.fails(&format!("delete world.db {WORLD_KEY}"), 1, "is no entity");
    chests::save(&shell.path("empty.world"), 0);
    for source in ["world.db", "empty.world"] {
        shell.succeeds(&format!("backup {source} {source}-backup"));
        shell.succeeds(&format!("import {source}-import {source}"));
        shell.succeeds(&format!("export {source} -o lines"));
        shell.succeeds(&format!("import {source}-export lines"));
        for way in ["backup", "import", "export"] {
            assert_eq!(keys(&shell, &format!("{source}-{way}")), [WORLD_KEY]);
        }
    }
}

#[test]
fn it_is_sound_and_fits_any_schema() {
    let shell = Shell::with_world(&filed("a"));
    assert!(shell.succeeds("verify world.db").starts_with("ok: 2 records"));
    shell.write("schema.json", json!({"schema": 1, "components": []}).to_string());
    assert_eq!(shell.succeeds("schema check world.db schema.json"), "no changes\n");
}

#[test]
fn an_import_into_a_store_with_records_has_the_next_start_check_their_chunks() {
    assert_eq!(is_complete(&Shell::with_world(&filed("a"))), true);
    let plain = json!({"key": "b"}).to_string();
    for (old, new) in [(filed("a"), plain.clone()), (plain, filed("a")), (filed("a"), filed("b"))] {
        let shell = Shell::with_world(&old);
        let counts = shell.import(&new).parse::<Value>().unwrap();
        assert_eq!(counts, json!({"imported": new.lines().count(), "stale": 0}));
        assert_eq!((shell.export().len(), is_complete(&shell)), (3, false.into()));
    }
}
