//! What each release has stored, read by the command. `pinned/README.md` has the rules.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
};

use everstate::record::Record;
use everstate_test_postgres::Server;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::shell::Shell;

const SQLITE: &str = "sqlite/v1/0.1.0.db";
const POSTGRES: &str = "postgres/v1/0.1.0.sql";
const WORLD_FILE: &str = "world-file/v1/0.1.0.world";
const EXPORT: &str = "export/v1/0.1.0.jsonl";
const SCHEMA: &str = "schema/v1/0.1.0.json";

/// When the pinned files were written.
const WRITTEN: Range<i64> = 1_798_543_000_000..1_798_545_000_000;

/// All that the pinned files contain, as [`listing`] puts it.
const WORLD: &str = include_str!("pinned/0.1.0.txt");

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../pinned")
}

fn read(name: &str) -> Vec<u8> {
    fs::read(folder().join(name)).unwrap()
}

fn text(name: &str) -> String {
    String::from_utf8(read(name)).unwrap()
}

/// Only copies are ever opened.
fn shell() -> Shell {
    let shell = Shell::new();
    for (copy, name) in
        [("a.db", SQLITE), ("a.world", WORLD_FILE), ("a.jsonl", EXPORT), ("a.json", SCHEMA)]
    {
        shell.write(copy, read(name));
    }
    shell
}

/// As text, so that no digit is lost.
fn properties(json: &str) -> BTreeMap<String, String> {
    let all: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap();
    all.into_iter().map(|(name, json)| (name, json.get().to_owned())).collect()
}

/// Each record's properties that are not at their default, and its values. A generated key, which differs
/// from file to file, gives way to `<name>`. What else differs goes to `stamps`.
fn listing(shell: &Shell, source: &str, stamps: &mut Vec<(String, String)>) -> String {
    let plain = properties(&serde_json::to_string(&Record::new("")).unwrap());
    let mut lines = shell.succeeds(&format!("list {source} --json"));
    for record in Vec::from_iter(lines.lines().map(properties)) {
        let key = record["key"].trim_matches('"');
        if key.len() == 24 && u128::from_str_radix(key, 16).is_ok() {
            let name = &properties(&record["values"])["Called.name"];
            lines = lines.replace(key, &format!("<{}>", name.trim_matches('"')));
        }
    }
    let mut all = Vec::from_iter(lines.lines().map(properties));
    all.sort_by_key(|record| record["key"].clone());
    let mut out = String::new();
    for mut record in all {
        let mut take = |name: &str| record.remove(name).unwrap();
        let (key, values, layout) = (take("key"), take("values"), take("layout"));
        assert!(WRITTEN.contains(&take("savedAt").parse().unwrap()), "{key}");
        stamps
            .push((key.clone(), ["epoch", "version", "savedBy", "name"].map(&mut take).join(" ")));
        // The values are made of these.
        _ = (take("state"), take("references"));
        record.retain(|name, json| plain[name] != *json);
        let mut layout = properties(&layout);
        let components = properties(&layout.remove("components").unwrap());
        assert_eq!(layout.remove("version").unwrap(), "1");
        let markers = components.into_iter().filter(|entry| entry.1 == "{}");
        out += &format!("{key}\n");
        for (name, json) in
            record.into_iter().chain(layout).chain(markers).chain(properties(&values))
        {
            out += &format!("  {name} {}\n", json.replace(&"everstate ".repeat(6_560), "<long>"));
        }
    }
    out
}

/// The epoch, version, writer and name of most records, and those of the others by key.
type Stamps = (&'static str, &'static [(&'static str, &'static str)]);

const STORE_STAMPS: Stamps = (
    r#"2 1 "" """#,
    &[
        ("<barrel>", r#"2 2 "" """#),
        ("<flag>", r#"2 2 "" """#),
        ("<mourner>", r#"2 2 "" """#),
        ("<sword>", r#"1 1 "" """#),
        (r"l'épée\u0001", r#"2 3 "" """#),
        ("player:ada", r#"1 2 "" """#),
        ("player:bo", r#"1 3 "" """#),
        ("resource:Calendar", r#"2 2 "" """#),
        ("scene:1", r#"2 2 "" """#),
        ("scene:2", r#"2 2 "" """#),
        ("specimen", r#"2 3 "north" "Nul\u0000""#),
    ],
);

#[track_caller]
fn assert_whole(shell: &Shell, source: &str, (usual, others): Stamps) {
    let mut stamps = Vec::new();
    let listing = listing(shell, source, &mut stamps);
    listing.lines().zip(WORLD.lines()).for_each(|(found, pinned)| assert_eq!(found, pinned));
    assert_eq!(listing.lines().count(), WORLD.lines().count());

    let [counts, warnings] = shell.run(&format!("verify {source}"), 0);
    assert_eq!(counts, "ok: 22 records, 219 entries, 13 references, 1 dangling\n");
    assert!(warnings.contains("Task.value is dangling"), "{warnings}");
    shell.succeeds(&format!("schema check --strict {source} a.json"));
    for (key, stamp) in stamps {
        let other = others.iter().find(|other| other.0 == key.trim_matches('"'));
        assert_eq!(stamp, other.map_or(usual, |other| other.1), "{key}");
    }
}

/// The store's tombstone refuses a save at the tombstone's epoch, and its claim refuses a save at the epoch
/// before the claim's.
#[track_caller]
fn assert_vacant_keys_count(shell: &Shell, store: &str) {
    for (epochs, counts) in
        [([2, 0], r#"{"imported":0,"stale":2}"#), ([3, 1], r#"{"imported":2,"stale":0}"#)]
    {
        let [slain, unborn] = epochs;
        let lines =
            format!(r#"{{"key":"slain","epoch":{slain}}} {{"key":"unborn","epoch":{unborn}}}"#);
        shell.write("late.jsonl", lines);
        assert_eq!(shell.run(&format!("import {store} late.jsonl"), 0)[0].trim_end(), counts);
    }
}

#[test]
fn the_sqlite_store_has_every_value_and_gives_the_export() {
    let shell = shell();
    assert_whole(&shell, "a.db", STORE_STAMPS);
    assert!(shell.succeeds("export a.db") == text(EXPORT));
    assert!(shell.read("a.db") == read(SQLITE));
    assert_vacant_keys_count(&shell, "a.db");
}

#[test]
fn the_postgresql_dump_has_every_value() {
    let Some(server) = Server::start() else { return };
    server.restore(&text(POSTGRES));
    let shell = shell();
    assert_whole(&shell, &server.url(), STORE_STAMPS);
    assert_vacant_keys_count(&shell, &server.url());
}

#[test]
fn the_world_file_has_every_value() {
    assert_whole(&shell(), "a.world", (r#"1 1 "north" """#, &[]));
}

#[test]
fn the_export_has_every_value() {
    let shell = shell();
    assert_eq!(shell.succeeds("import b.db a.jsonl"), "{\"imported\":22,\"stale\":0}\n");
    assert_whole(&shell, "b.db", STORE_STAMPS);
}

#[test]
fn the_schema_file_is_read() {
    let shell = shell();
    assert_eq!(shell.succeeds("schema check a.json a.json"), "no changes\n");
    shell.write("b.json", text(SCHEMA).replacen(r#"["u128", "u128"]"#, r#"["u128", "bool"]"#, 1));
    assert!(shell.run("schema check a.json b.json", 1)[0].starts_with("unreadable  Scalars.u128"));
}

fn contents(shell: &Shell) -> Vec<(Vec<u8>, String)> {
    shell.names().into_iter().map(|name| (shell.read(&name), name)).collect()
}

const NEWER: &str = "has format version 2, and this build";
const NEWER_STORE: &str = "has format version 3, and this build";

#[track_caller]
fn assert_each_fails(shell: &Shell, commands: &[&str], (name, cause): (&str, &str)) {
    let before = contents(shell);
    for command in commands {
        shell.fails(&command.replace("{}", name), 1, cause);
        assert!(contents(shell) == before, "{command}: {:?}", shell.names());
    }
}

const READS: [&str; 11] = [
    "list {}",
    "show {} specimen",
    "stats {}",
    "verify {}",
    "diff {} a.db",
    "diff a.db {}",
    "export {}",
    "export {} -o a.jsonl",
    "backup {} b.db",
    "schema check {} a.json",
    "ui {}",
];

const WRITES: [&str; 3] =
    ["set {} specimen Scalars.u8 1", "delete {} specimen", "import {} a.jsonl"];

#[test]
fn a_newer_file_is_refused_by_each_command_and_left_as_it_is() {
    let (shell, mut store, mut file) = (shell(), read(SQLITE), read(WORLD_FILE));
    store[63] = 3;
    // With the first checksum still that of version 1, it would be damage.
    (file[8], file[20]) = (3, 0);
    shell.write("newer.db", store);
    shell.write("newer.world", file);
    for (name, cause) in [("newer.db", NEWER_STORE), ("newer.world", NEWER_STORE)] {
        assert_each_fails(&shell, &READS, (name, cause));
        assert_each_fails(&shell, &["import a.db {}", "import b.db {}"], (name, cause));
        assert_each_fails(&shell, &["backup a.db {}"], (name, "exists already"));
        assert_each_fails(&shell, &["export a.db -o {}"], (name, "name another file"));
    }
    assert_each_fails(&shell, &[&WRITES[..], &["workers {}"]].concat(), ("newer.db", NEWER_STORE));
    assert_each_fails(&shell, &WRITES, ("newer.world", "is a world file"));

    // All the lines before the last are of a version that could be imported.
    let export = text(EXPORT);
    let (start, end) = export.rsplit_once(r#""formatVersion":1"#).unwrap();
    shell.write("newer.jsonl", format!(r#"{start}"formatVersion":2{end}"#));
    let cause = format!("line 22: the record {NEWER}");
    assert_each_fails(&shell, &["import a.db {}", "import b.db {}"], ("newer.jsonl", &cause));

    shell.write("newer.json", text(SCHEMA).replacen("\"schema\": 1", "\"schema\": 2", 1));
    let checks = ["schema check {} a.json", "schema check a.json {}", "schema check a.db {}"];
    assert_each_fails(&shell, &checks, ("newer.json", NEWER));
}

#[test]
fn a_newer_world_in_postgresql_is_refused_by_each_command_and_left_as_it_is() {
    let Some(server) = Server::start() else { return };
    server.restore(&text(POSTGRES));
    server.sql("UPDATE everstate_default.everstate_format SET version = 3");
    let before = server.dump("default");
    let commands = [&READS[..], &WRITES, &["workers {}", "backup a.db {}"]].concat();
    assert_each_fails(&shell(), &commands, (&server.url(), NEWER_STORE));
    assert!(server.dump("default") == before);
}

#[test]
fn a_record_with_a_newer_layout_is_not_edited() {
    let shell = Shell::with_world(r#"{"key":"a","layout":{"version":3}}"#);
    let commands = ["set {} a position [1,2,3]", "set {} a Purse.0 1"];
    let before = shell.export();
    for command in commands {
        shell.fails(&command.replace("{}", "world.db"), 1, "it has version 3");
    }
    assert_eq!(shell.export(), before);
}

#[test]
fn the_files_of_the_second_release_are_read_alike() {
    let shell = Shell::new();
    shell.write("a.db", read("sqlite/v2/0.2.0.db"));
    shell.write("a.world", read("world-file/v2/0.2.0.world"));
    shell.write("a.json", read("schema/v1/0.2.0.json"));
    assert_eq!(shell.succeeds("export a.db"), text("export/v1/0.2.0.jsonl"));
    let server = Server::start().inspect(|server| server.restore(&text("postgres/v2/0.2.0.sql")));
    for source in ["a.db".to_owned(), "a.world".to_owned()]
        .into_iter()
        .chain(server.as_ref().map(Server::url))
    {
        shell.run(&format!("verify {source}"), 0);
        shell.succeeds(&format!("schema check --strict {source} a.json"));
        let guild = shell.succeeds(&format!("show {source} guild:owls --json"));
        assert!(guild.contains(r#""Guild.gems":41"#), "{guild}");
    }
    let past = shell.succeeds("show a.db guild:owls --json --at founded");
    assert!(past.contains(r#""Guild.gems":40"#), "{past}");
}

/// A line for each file, as `sha256sum` prints them.
fn sums() -> Vec<String> {
    fn inside(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
    }
    let mut all = Vec::from_iter(inside(folder()).flat_map(inside).flat_map(inside));
    all.sort();
    let line = |path: PathBuf| {
        let name = path.strip_prefix(folder()).unwrap().to_str().unwrap().replace('\\', "/");
        format!("{}  {name}", hex::encode(Sha256::digest(read(&name))))
    };
    all.into_iter().map(line).collect()
}

#[test]
fn no_file_has_changed() {
    let (mut found, pinned) = (sums(), text("SHA256SUMS"));
    let mut pinned = Vec::from_iter(pinned.lines());
    found.sort();
    pinned.sort();
    assert_eq!(found, pinned);
}

#[test]
#[ignore = "it adds this release's export and checksums to pinned/"]
fn write_this_release() {
    let (shell, release) = (Shell::new(), env!("CARGO_PKG_VERSION"));
    shell.write("a.db", read(&format!("sqlite/v2/{release}.db")));
    let path = folder().join(format!("export/v1/{release}.jsonl"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = fs::File::create_new(path).expect("a pinned file is never written again");
    file.write_all(shell.succeeds("export a.db").as_bytes()).unwrap();

    let file = fs::File::options().create(true).append(true).open(folder().join("SHA256SUMS"));
    let new = sums().into_iter().filter(|line| line.contains(&format!("/{release}.")));
    file.unwrap().write_all(String::from_iter(new.map(|line| line + "\n")).as_bytes()).unwrap();
}
