use std::fs;

use serde_json::json;

use crate::shell::Shell;

const ODD: &str = r#"{"key":"b\u001b[2J\u009b\u007f\u202e","version":18446744073709551615,"savedAt":-1,
"position":["NaN","-Infinity",-0.0],"velocity":[7.038531e-26,0.1,"Infinity"],"state":"/w==",
"layout":{"Chest\u0085":{"coins":"u32"}},"references":[{"entry":"Pet.owner","offset":4,"key":"a"}],
"parentKey":"a","replicated":false,"savedBy":"w1"}"#;

fn world() -> Shell {
    Shell::with_world(&(ODD.replace('\n', "") + "\n{\"key\":\"a\"}"))
}

#[test]
fn export_then_import_loses_nothing() {
    let shell = world();
    let [a, b] = shell.export().try_into().unwrap();
    assert_eq!((&a["key"], &a["layout"]), (&json!("a"), &json!(null)));
    let given: serde_json::Value = ODD.parse().unwrap();
    for (name, value) in given.as_object().unwrap() {
        assert_eq!(b[name].to_string(), value.to_string(), "{name}");
    }

    assert_eq!(shell.succeeds("export sqlite:world.db -o out.jsonl"), "");
    shell.succeeds("import copy.db out.jsonl");
    let again = shell.succeeds("export copy.db -o -");
    assert_eq!(again.as_bytes(), shell.read("out.jsonl"));
    assert_eq!(shell.names(), ["copy.db", "out.jsonl", "world.db"]);
}

#[test]
fn a_live_store_can_be_exported() {
    let shell = world();
    let mut server = everstate_sql::SqliteStore::open(shell.path("world.db")).unwrap();
    let mut checkpoint = everstate::store::Checkpoint::default();
    checkpoint.saves.push(everstate::record::Record::new("c"));
    everstate::store::Store::commit(&mut server, &checkpoint).unwrap();
    assert_eq!(shell.export()[2]["key"], "c");
}

#[test]
fn a_missing_source_creates_nothing() {
    let shell = Shell::new();
    shell.fails("export world.db -o out", 1, "\"world.db\" does not exist");
    assert_eq!(shell.names(), [""; 0]);
}

#[test]
fn a_failure_halfway_keeps_the_old_file() {
    let shell = world();
    let damage =
        "UPDATE records SET key = key || char(0) WHERE key = (SELECT max(key) FROM records)";
    rusqlite::Connection::open(shell.path("world.db")).unwrap().execute(damage, []).unwrap();
    let bytes = shell.read("world.db");
    shell.write("out", "yesterday");

    shell.fails("export world.db -o out", 1, "column key");
    assert_eq!(shell.read("out"), b"yesterday");
    assert_eq!(shell.names(), ["out", "world.db"]);
    assert!(shell.read("world.db") == bytes);
}

#[test]
fn a_store_is_never_overwritten() {
    let shell = world();
    let before = shell.read("world.db");
    fs::copy(shell.path("world.db"), shell.path("other.db")).unwrap();
    for name in ["./world.db", "world.db-wal", "world.db-lock", "other.db"] {
        shell.fails(&format!("export world.db -o {name}"), 1, "it is a store");
    }
    assert!(shell.read("world.db") == before);
    assert_eq!(shell.names(), ["other.db", "world.db"]);
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let shell = world();
    shell.write("out", "yesterday");
    fs::set_permissions(shell.path("out"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("out", shell.path("latest")).unwrap();
    symlink("world.db", shell.path("trap")).unwrap();

    shell.fails("export world.db -o trap", 1, "it is a store");
    shell.succeeds("export world.db -o latest");
    assert!(shell.read("out").starts_with(br#"{"key":"a""#));
    let permissions = fs::metadata(shell.path("out")).unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o640);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let shell = world();
    let output = shell.command("export world.db").stdout(full).output();
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write the export"));
}
