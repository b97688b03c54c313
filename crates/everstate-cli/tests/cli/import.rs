use std::fs::File;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::shell::Shell;

const NEBULA: &str = include_str!("../vectors/nebula-records.json");

fn nebula_lines() -> String {
    let file: Value = NEBULA.parse().unwrap();
    let records = file["records"].as_array().unwrap().iter();
    records.map(|record| format!("{record}\n")).collect()
}

#[test]
fn new_keys_keep_their_history_and_stale_records_are_counted() {
    let shell = Shell::new();
    let counts = shell.import(&nebula_lines());
    assert_eq!(counts, "{\"imported\":3,\"stale\":0}\n");
    let alice = shell.export().remove(1);
    assert_eq!(alice["version"], 31);
    assert_eq!(alice["savedAt"], 1_800_000_000_000u64);
    assert_eq!(alice["savedBy"], "w1");

    let counts = shell.import(&nebula_lines().replace("\"epoch\":4", "\"epoch\":3"));
    assert_eq!(counts, "{\"imported\":2,\"stale\":1}\n");
    let versions = Vec::from_iter(shell.export().iter().map(|line| line["version"].clone()));
    assert_eq!(versions, [1, 32, 2]);
}

#[test]
fn marks_line_ends_and_blank_lines_make_no_difference() {
    let clean = nebula_lines();
    let expected = Shell::with_world(&clean).export();
    for lines in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("\n{}", clean.replace('\n', " \n\t\r\n\u{feff}")),
        clean.trim_end().into(),
    ] {
        assert_eq!(Shell::with_world(&lines).export(), expected);
    }
}

#[test]
fn an_empty_file_imports_with_a_warning() {
    let shell = Shell::new();
    shell.write("in", "");
    let [counts, warning] = shell.run("import world.db in", 0);
    assert_eq!(counts, "{\"imported\":0,\"stale\":0}\n");
    assert!(warning.contains("no records"));
    assert!(shell.export().is_empty());
}

#[test]
fn a_dash_is_standard_input() {
    let shell = Shell::new();
    shell.write("lines", nebula_lines());
    let lines = File::open(shell.path("lines")).unwrap();
    let output = shell.command("import world.db -").stdin(lines).output();
    assert!(output.unwrap().status.success());
    assert_eq!(shell.export().len(), 3);
}

#[test]
fn one_bad_record_imports_nothing_and_is_found_by_line_and_field() {
    let shell = Shell::with_world(r#"{"key":"a"}"#);
    let before = shell.export();
    let long = format!(r#"{{"key":"c","epoch":"{}"}}"#, "é".repeat(9999));
    for (line, cause) in [
        (r#"{"key":"c","prefabId":65536}"#, "field prefabId: invalid"),
        (r#"{"key":"c","position":[0,1e39,0]}"#, "field position[1]"),
        (r#"{"key":"c","state":"A"}"#, "field state: not padded"),
        (r#"{"key":"c","references":[{}]}"#, "field references[0]"),
        (r#"{"key":"c","layout":{"a":1e999}}"#, "field layout: bad"),
        (r#"{"key":""}"#, "field key: a key cannot be empty"),
        (r#"{"name":"c"}"#, "missing field `key`"),
        (r#"{"key":"c","name":"cu"#, "field name: the record is cut"),
        (r#"{"key":"c"}{"key":"d"}"#, "trailing characters"),
        (r#"{"\u001b[2J":?}"#, r"field \u{1b}[2J: expected value"),
        (r#"{"velocity":[NaN]}"#, "field velocity[0]: JSON needs"),
        (r#"{"velocity":[-Infinity]}"#, "field velocity[0]: JSON"),
        ("{\"key\":\"c\"}\r{}", "trailing characters; end lines"),
        (&long, "field epoch: invalid type"),
    ] {
        shell.write("in", format!("{{\"key\":\"a\"}}\n\n{line}\n"));
        for store in ["world.db", "new.db"] {
            let cause = format!("nothing imported: in, line 3: {cause}");
            let message = shell.fails(&format!("import {store} in"), 1, &cause);
            assert!(message.len() < 400, "{message}");
        }
        assert_eq!(shell.names(), ["in", "world.db"]);
    }
    assert_eq!(shell.export(), before);
}

#[test]
fn other_forms_are_named() {
    let shell = Shell::with_world(&nebula_lines());
    let utf16 = "\u{feff}{\"key\":\"a\"}".encode_utf16();
    let utf16 = Vec::from_iter(utf16.flat_map(u16::to_le_bytes));
    for (bytes, form) in [
        (NEBULA.as_bytes(), "Nebula's JSON"),
        (br#"{ "record": {"key":"a"} }"#, "Nebula's JSON"),
        (br#"[{"key":"a"}]"#, "a JSON array"),
        (b"{\n  \"key\": \"a\"\n}", "indented JSON"),
        (b"EBNP\x03\0\0\0\0", "a Nebula file store"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"{\"key\":\"caf\xe9\"}", "byte 12 is not UTF-8"),
        (b"key,epoch\na,1\n", "import reads JSON Lines"),
        (&utf16, "UTF-16"),
        (&shell.read("world.db"), "a SQLite database"),
    ] {
        shell.write("in", bytes);
        shell.fails("import new.db in", 1, form);
    }
    shell.fails("import new.db absent", 1, "cannot open absent");
    assert_eq!(shell.names(), ["in", "world.db"]);
}

#[test]
fn a_line_has_a_limit_that_a_flag_sets() {
    let shell = Shell::new();
    let state = BASE64_STANDARD.encode(vec![0xff; 1 << 20]);
    shell.write("in", format!(r#"{{"key":"a","state":"{state}"}}"#));
    shell.fails("import world.db in --max-line 1", 1, "over 1 MiB");
    shell.succeeds("import world.db in");
    assert!(shell.export()[0]["state"] == state);
}

#[test]
fn a_live_store_is_not_imported_into() {
    let shell = Shell::new();
    let _server = everstate_sql::SqliteStore::open(shell.path("world.db")).unwrap();
    shell.write("in", nebula_lines());
    shell.fails("import world.db in", 1, "in use by another writer");
    assert!(shell.export().is_empty());
}

#[test]
fn swapped_arguments_harm_neither_file() {
    let shell = Shell::with_world(&nebula_lines());
    shell.write("lines", nebula_lines());
    shell.fails("import lines world.db", 1, "not a SQLite database");
    assert_eq!(shell.read("lines"), nebula_lines().as_bytes());
    assert_eq!(shell.names(), ["lines", "world.db"]);
}
