//! The peak memory of the commands that go through a whole world. It needs GNU time.

use std::{
    fs::File,
    io::{BufWriter, Write},
    process::Command,
};

use everstate::record::{Layout, Record, Reference};
use everstate_test_postgres::Server;

use crate::shell::Shell;

const RECORDS: u64 = 1_000_000;
const LIMIT_MB: f64 = 200.0;

const LAYOUT: &str = r#"{"version":1,"components":{
    "Pet":{"Pet.owner":"reference","Pet.friend":"reference"},"Label":{"Label.text":"string"}}}"#;

/// 24 characters, in no order.
fn key(index: u64) -> String {
    format!("{:016x}{index:08x}", index.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// It has 100 bytes of state with two references. Three in four have a parent.
fn record(index: u64, layout: &Layout) -> Record {
    let mut record = Record::new(key(index));
    let entries = b"\x01\x03\0\x0a\0Pet.owner\x04\0\0\0\0\0\x0b\0Pet.friend\x04\0\0\0\0\0";
    let label = format!("\x0b\0Label.text\x30\0\x2f\0{index:46}");
    record.state = [entries, label.as_bytes()].concat();
    record.references = Vec::from(
        [("Pet.owner", 7), ("Pet.friend", 11)]
            .map(|(entry, step)| Reference::new(entry, 0, key((index * step + 1) % RECORDS))),
    );
    if !index.is_multiple_of(4) {
        record.parent_key = key(index / 4 * 4);
    }
    record.layout = Some(layout.clone());
    record.prefab_name = "Pet".into();
    record.container_id = format!("rt_{}", index / 4 % 4096);
    record.position = [index as f32 / 7.0, 0.0, 1.5];
    record
}

/// Prints a row of figures, and gives the peak in MB.
fn measure(shell: &Shell, label: &str, arguments: &str, result: &str) -> f64 {
    let mut command = Command::new("time");
    command.args(["-f", "%M %e", env!("CARGO_BIN_EXE_everstate")]).args(arguments.split(' '));
    let output = command.current_dir(shell.path("")).output().expect("GNU time is installed");
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stdout.contains(result), "{label}: {stdout}{stderr}");
    let (kibibytes, seconds) = stderr.trim().split_once(' ').unwrap();
    let peak = kibibytes.parse::<f64>().expect(&stderr) * 1024.0 / 1e6;
    println!("{label:36} {peak:4.0} MB {seconds:>7} s");
    peak
}

#[test]
#[ignore = "takes minutes, and 6 GB of disk"]
fn a_million_records_take_under_200_mb() {
    let shell = Shell::new();
    let layout = Layout::from_json(LAYOUT).unwrap();
    let mut array = BufWriter::new(File::create(shell.path("array.json")).unwrap());
    for index in 0..RECORDS {
        array.write_all(if index == 0 { b"[" } else { b"," }).unwrap();
        serde_json::to_writer(&mut array, &record(index, &layout)).unwrap();
    }
    array.write_all(b"]").and_then(|()| array.flush()).unwrap();

    let server = Server::start().expect("PostgreSQL is installed");
    let (url, copy) = (server.url(), format!("{}&world=copy", server.url()));
    let mut highest: f64 = 0.0;
    for (kind, store, other) in [("SQLite", "world.db", &*copy), ("PostgreSQL", &url, "copy.db")] {
        for (work, arguments, result) in [
            ("import of an array", format!("import {store} array.json"), ":1000000,"),
            ("export", format!("export {store} -o world.jsonl"), ""),
            ("verify", format!("verify {store}"), "ok: 1000000 records"),
            ("backup to the other", format!("backup {store} {other}"), ":1000000}"),
            ("import over itself", format!("import {store} world.jsonl"), ":1000000,"),
        ] {
            highest = highest.max(measure(&shell, &format!("{kind}: {work}"), &arguments, result));
        }
    }
    assert!(highest < LIMIT_MB, "{highest} MB");
}
