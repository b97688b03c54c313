mod json;
mod nebula_database;
mod nebula_file;
mod nebula_json;
mod nebula_places;
mod stale;

use std::{io::Write, process::Stdio, time::Duration};

use everstate::{
    record::Record,
    store::{Joining, Select},
};
use everstate_test_postgres::Server;
use serde_json::Value;

use crate::shell::Shell;

const NEBULA: &str = include_str!("../vectors/nebula-records.json");

fn nebula_records() -> Vec<Value> {
    NEBULA.parse::<Value>().unwrap()["records"].as_array().unwrap().clone()
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn nebula_lines() -> String {
    lines(&nebula_records())
}

/// Checks that the bytes give what a clean file of these records does, from a file and from a pipe.
#[track_caller]
fn assert_imports_as(bytes: &[u8], records: &[Value]) {
    let shell = Shell::with_world(&lines(records));
    let counts = format!("{{\"imported\":{},\"stale\":0}}\n", records.len());
    shell.write("in.jsonl", bytes);
    assert_eq!(shell.succeeds("import file.db in.jsonl"), counts);

    let mut command = shell.command("import pipe.db -");
    command.env("TMPDIR", shell.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(bytes).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, counts.as_bytes());

    for store in ["file.db", "pipe.db"] {
        assert_eq!(shell.succeeds(&format!("export {store}")), shell.succeeds("export world.db"));
    }
    assert!(shell.read("in.jsonl") == bytes);
    assert_eq!(shell.names(), ["file.db", "in.jsonl", "pipe.db", "world.db"]);
}

/// Checks that the bytes make no store, and gives the message.
#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>, cause: &str) -> String {
    let shell = Shell::new();
    shell.write("in", bytes);
    let message = shell.fails("import new.db in", 1, cause);
    assert!(message.starts_with("error: nothing imported: in") && message.len() < 400, "{message}");
    assert_eq!(shell.names(), ["in"]);
    message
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

    shell.write("in", nebula_lines().replace("\"epoch\":4", "\"epoch\":3"));
    let [counts, _] = shell.run("import world.db in", 0);
    assert_eq!(counts, "{\"imported\":2,\"stale\":1}\n");
    let versions = Vec::from_iter(shell.export().iter().map(|line| line["version"].clone()));
    assert_eq!(versions, [1, 32, 2]);
}

#[test]
fn a_key_that_comes_again_is_saved_again_with_a_warning() {
    let shell = Shell::new();
    let save = |(epoch, name)| format!(r#"{{"key":"a","epoch":{epoch},"name":"{name}"}}"#);
    shell.write("in", [(5, "w"), (5, "x"), (6, "y"), (5, "z")].map(save).join("\n"));
    let [counts, warning] = shell.run("import world.db in", 0);
    assert_eq!(counts, "{\"imported\":3,\"stale\":1}\n");
    assert!(warning.contains(r#"3 records have the key of an earlier one, such as "a""#));
    let [record] = shell.export().try_into().unwrap();
    assert!(record["name"] == "y" && record["version"] == 3, "{record}");
}

#[test]
fn no_records_import_with_a_warning() {
    for text in ["", "\u{feff}\r\n", "[ ]", r#"{"records":[]}"#, "EBNP\x01\0\0\0\0"] {
        let shell = Shell::new();
        shell.write("in", text);
        let [counts, warning] = shell.run("import world.db in", 0);
        assert_eq!(counts, "{\"imported\":0,\"stale\":0}\n");
        assert!(warning.contains("no records"));
        assert!(shell.export().is_empty());
    }
}

#[test]
fn a_bad_record_after_thousands_leaves_the_store_as_it_was() {
    let shell = Shell::with_world(r#"{"key":"0"}"#);
    let before = shell.export();
    let good = String::from_iter((0..5000).map(|key| format!("{{\"key\":\"{key}\"}}\n")));
    shell.write("in", good + r#"{"key":"last","epoch":-1}"#);
    shell.fails("import world.db in", 1, "in, line 5001: field epoch");
    assert_eq!(shell.export(), before);
}

#[test]
fn an_everstate_store_is_a_form_too() {
    let shell = Shell::with_world(&nebula_lines());
    assert_imports_as(&shell.read("world.db"), &nebula_records());
    assert_eq!(shell.succeeds("import world.db world.db"), "{\"imported\":3,\"stale\":0}\n");
    assert_eq!(shell.names(), ["world.db"]);
}

#[test]
fn other_forms_are_named() {
    refusal(b"\x1f\x8b\x08", "compressed; unpack it");
    refusal(b"\xff\xfe\0\0{\0\0\0", "UTF-32");
    refusal("key,epoch\na,1\n", "line 1: expected a JSON record or an array of records, found `k`");
    let shell = Shell::new();
    shell.fails("import new.db absent", 1, "cannot open absent");
    shell.fails("import new.db .", 1, "cannot");
    assert_eq!(shell.names(), [""; 0]);
}

#[test]
fn every_bit_of_a_number_survives_export_and_import_on_both_stores() {
    let floats = [
        [0x7fc0_0000, 0xffc0_0000, 0x7f80_0001, 0xffff_ffff],
        [0x7f80_0000, 0xff80_0000, 0x8000_0000, 0x7f7f_ffff],
        [0x0000_0001, 0x807f_ffff, 0x0080_0000, 0x15ae_43fd],
    ];
    let integers = [(u64::MAX, i64::MIN), (1 << 63, i64::MAX), ((1 << 53) + 1, -(1 << 53) - 1)];
    let mut records = floats.iter().zip(integers).enumerate().map(|(key, (bits, integers))| {
        let mut record = Record::new(key.to_string());
        record.rotation = bits.map(f32::from_bits);
        (record.version, record.saved_at) = integers;
        Ok(record)
    });
    let shell = Shell::new();
    let url = |name| format!("sqlite:{}", shell.path(name).display());
    everstate_sql::import(&url("world.db"), &mut records).unwrap();
    let exported = shell.succeeds("export world.db");
    assert!(exported.contains(r#""rotation":["NaN","NaN(0xffc00000)","#), "{exported}");
    shell.write("in", &exported);

    let server = Server::start();
    for store in [url("copy.db")].into_iter().chain(server.as_ref().map(Server::url)) {
        shell.succeeds(&format!("import {store} in"));
        assert_eq!(shell.succeeds(&format!("export {store}")), exported);
        let mut expected = floats.into_iter().zip(integers);
        let mut check = |record: Record| {
            let found = (record.rotation.map(f32::to_bits), (record.version, record.saved_at));
            assert_eq!(Some(found), expected.next());
            std::ops::ControlFlow::Continue(())
        };
        everstate_sql::open_read_only(&store).unwrap().read(Select::All, &mut check).unwrap();
        assert_eq!(expected.next(), None);
    }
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
fn a_store_with_a_live_worker_is_not_imported_into() {
    let Some(server) = Server::start() else { return };
    let (shell, url) = (Shell::new(), server.url());
    shell.write("in", nebula_lines());
    let mut worker = everstate_sql::open_as_worker(&url).unwrap();
    let _heartbeat = worker.join(&Joining::new("east", Duration::from_secs(3600))).unwrap();
    shell.fails(&format!("import {url} in"), 1, r#"has live workers, such as "east""#);
    assert_eq!(shell.succeeds(&format!("export {url}")), "");

    worker.commit(&Default::default()).unwrap();
    worker.leave().unwrap();
    assert_eq!(shell.succeeds(&format!("import {url} in")), "{\"imported\":3,\"stale\":0}\n");
}

#[test]
fn swapped_arguments_harm_neither_file() {
    let shell = Shell::with_world(&nebula_lines());
    shell.write("lines", nebula_lines());
    shell.fails("import lines world.db", 1, "not a SQLite database");
    assert_eq!(shell.read("lines"), nebula_lines().as_bytes());
    assert_eq!(shell.names(), ["lines", "world.db"]);
}
