use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::shell::Shell;

fn world(records: impl IntoIterator<Item = Value>) -> Shell {
    Shell::with_world(&String::from_iter(records.into_iter().map(|record| format!("{record}\n"))))
}

/// A record whose one entry, `Pet.owner`, has eight bytes.
fn pet(key: &str, entry: &str, offset: u32, target: &str) -> Value {
    let state = BASE64_STANDARD.encode(b"\x01\x01\0\x0a\0Pet.owner\x08\0\0\0\0\0\0\0\0\0");
    let references = json!([{"entry": entry, "offset": offset, "key": target}]);
    json!({"key": key, "state": state, "references": references})
}

#[track_caller]
fn assert_lines(text: &str, expected: &[&str]) {
    assert_eq!(text.lines().count(), expected.len(), "{text}");
    for (line, part) in text.lines().zip(expected) {
        assert!(line.contains(part), "{part:?} is not in: {line}");
    }
}

#[test]
fn a_sound_store_prints_its_counts_and_is_not_changed() {
    let shell = world([
        pet("a", "Pet.owner", 4, "rider"),
        pet("b", "Pet.owner", 0, "b"),
        json!({"key": "horse", "parentKey": "rider"}),
        json!({"key": "rider", "carrierKey": "horse"}),
    ]);
    let before = shell.read("world.db");
    let counts = shell.succeeds("verify sqlite:world.db");
    assert_eq!(counts, "ok: 4 records, 2 entries, 2 references, 0 dangling\n");
    assert!(shell.read("world.db") == before);
    shell.fails("verify gone.db", 1, "\"gone.db\" does not exist");
    assert_eq!(shell.names(), ["world.db"]);
}

#[test]
fn every_damaged_record_is_listed() {
    let layout = |key, layout| json!({"key": key, "layout": layout});
    let shell = world([
        json!({"key": "a\u{1b}", "state": "AQEA"}),
        json!({"key": "b", "state": "/w=="}),
        pet("c", "Pet.friend", 0, "b"),
        pet("d", "Pet.owner", 5, "b"),
        pet("e", "Pet.owner", u32::MAX, "b"),
        layout("f", json!({"components": {}})),
        layout("g", json!({"version": 3})),
        layout("h", json!({"version": 1, "components": {"Pet": {"Pet.age": "u33"}}})),
        layout("i", json!({"version": 1, "components": {"Pet": {"Pet.age": "u33"}}})),
        layout("sound", json!({"version": 1, "components": {"Pet": {"Pet.age": "u32"}}})),
    ]);
    assert_lines(
        &shell.fails("verify world.db", 1, "error: "),
        &[
            r#""a\u{1b}": the blob is cut short in what starts at byte 3"#,
            r#""b": the blob has version 255"#,
            r#""c": the reference at byte 0 of Pet.friend is in an entry that the blob lacks"#,
            r#""d": the reference at byte 5 of Pet.owner runs past its 8 bytes"#,
            r#""e": the reference at byte 4294967295"#,
            r#""f": the layout cannot be read: it has no version"#,
            r#""g": the layout cannot be read: it has version 3"#,
            r#""h": the layout cannot be read: this build does not know the type of "Pet.age""#,
            r#""i": the layout"#,
            "world.db is damaged: 9 faults in 10 records",
        ],
    );
}

#[test]
fn each_record_on_a_cycle_is_listed_once() {
    for (field, tie) in [("parentKey", "parent"), ("carrierKey", "carrier")] {
        let pairs = [("a", "b"), ("b", "c"), ("c", "b"), ("d", "c"), ("e", "e")];
        let shell = world(pairs.map(|(key, above)| json!({"key": key, field: above})));
        assert_lines(
            &shell.fails("verify world.db", 1, "cycle"),
            &[
                &format!(r#""b": its {tie} "c""#),
                &format!(r#""c": its {tie} "b""#),
                &format!(r#""e": its {tie} "e""#),
                "3 faults",
            ],
        );
    }
}

#[test]
fn a_long_chain_is_no_cycle() {
    let link = |n: u32| json!({"key": n.to_string(), "parentKey": (n + 1).to_string()});
    let shell = world((0..20_000).map(link).chain([json!({"key": "20000"})]));
    assert!(shell.succeeds("verify world.db").starts_with("ok: 20001 records"));
}

#[test]
fn what_dangles_is_a_warning() {
    let shell = world([
        pet("a", "Pet.owner", 0, "gone"),
        pet("b", "Pet.owner", 4, ""),
        json!({"key": "c", "parentKey": "gone", "carrierKey": "sunk"}),
    ]);
    let [counts, warnings] = shell.run("verify world.db", 0);
    assert_eq!(counts, "ok: 3 records, 2 entries, 2 references, 4 dangling\n");
    assert_lines(
        &warnings,
        &[
            r#"warning: record "c": its parent is dangling: "gone" has no record"#,
            r#"warning: record "c": its carrier is dangling: "sunk""#,
            r#"warning: record "a": the reference at byte 0 of Pet.owner is dangling: "gone""#,
            "of Pet.owner is dangling: its target was dead or unsaved",
        ],
    );
}

#[test]
fn warnings_are_capped_and_damage_is_not() {
    let shell = world((0..50).map(|n| pet(&n.to_string(), "Pet.owner", 0, "")));
    let [counts, warnings] = shell.run("verify world.db", 0);
    assert!(counts.ends_with(" 50 dangling\n") && warnings.contains("warning: 30 more"));
    assert_eq!(warnings.lines().count(), 21);
    assert_eq!(shell.run("verify world.db --max-warnings 50", 0)[1].lines().count(), 50);

    let shell = world((0..50).map(|n| json!({"key": n.to_string(), "state": "AQEA"})));
    assert_eq!(shell.fails("verify world.db", 1, "50 faults").lines().count(), 51);
}

/// Flips a bit of the one record in `world.db` that has this name.
fn flip(shell: &Shell, name: &str) {
    let mut bytes = shell.read("world.db");
    let start = bytes.windows(name.len()).position(|found| found == name.as_bytes());
    bytes[start.unwrap()] ^= 1;
    shell.write("world.db", &bytes);
}

fn names(shell: &Shell) -> Vec<String> {
    shell.export().iter().map(|record| record["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_record_that_fails_its_checksum_is_named_in_the_store_and_in_its_backup() {
    let shell = world(["Ada", "Bob", "Cyd"].map(|name| json!({"key": &name[..1], "name": name})));
    flip(&shell, "Ada");
    flip(&shell, "Cyd");
    shell.write("old.jsonl", "yesterday");
    for copy in
        ["backup world.db copy.db", "export world.db -o new.jsonl", "export world.db -o old.jsonl"]
    {
        let [_, errors] = shell.run(copy, 1);
        assert!(errors.contains("2 damaged records, starting with \"A\""), "{errors}");
    }
    assert_eq!(shell.read("old.jsonl"), b"yesterday");
    shell.succeeds("import imported.db new.jsonl");
    for store in ["world.db", "copy.db", "imported.db"] {
        assert_lines(
            &shell.fails(&format!("verify {store}"), 1, "--restore-from"),
            &[r#""A": it is damaged: its row"#, r#""C": it is damaged"#, "2 faults in 3 records"],
        );
    }
    shell.fails("set world.db A position [1,2,3]", 1, "the record is damaged");
    shell.succeeds("delete world.db A");
    shell.fails("verify world.db", 1, "1 fault in 2 records");
}

#[test]
fn a_backup_restores_the_damaged_records_and_no_others() {
    let named =
        |key, name, epoch| format!("{}\n", json!({"key": key, "name": name, "epoch": epoch}));
    let shell = Shell::with_world(&(named("a", "Old Ada", 1) + &named("b", "Old Bob", 1)));
    shell.succeeds("backup world.db monday.db");
    shell.import(
        &[named("a", "New Ada", 5), named("b", "New Bob", 1), named("c", "New Cyd", 1)].concat(),
    );
    flip(&shell, "New Ada");
    flip(&shell, "New Cyd");
    shell.fails("verify world.db --restore-from gone.db", 1, "nothing was restored");
    assert_lines(
        &shell.fails("verify world.db --restore-from monday.db", 1, "error: "),
        &[
            r#"restored "a""#,
            r#"no sound record with the key "c""#,
            r#""c": it is damaged"#,
            "1 fault",
        ],
    );
    shell.run("verify world.db --accept c", 0);
    assert_eq!(names(&shell), ["Old Ada", "New Bob", "Oew Cyd"]);
    assert_eq!(shell.export()[0]["epoch"], 5);
}

#[test]
fn an_operator_can_accept_a_damaged_record_as_it_is() {
    let layout = json!({"components": {"Pet": {"Pet.age": "u32"}}, "version": 1});
    let shell = world([json!({"key": "a", "name": "Fido", "layout": layout}), json!({"key": "b"})]);
    flip(&shell, "Fido");
    shell.fails("verify world.db --accept b", 1, "is not marked as damaged");
    shell.fails("verify world.db --accept c", 1, "no record has the key");
    let [counts, log] = shell.run("verify world.db --accept a", 0);
    assert!(counts.starts_with("ok: 2 records") && log.contains(r#"accepted "a""#));
    assert_eq!((&*names(&shell)[0], &shell.export()[0]["layout"]), ("Gido", &layout));
}

#[test]
fn a_row_with_no_key_ends_the_check() {
    let shell =
        world([json!({"key": "a", "state": "AQEA", "parentKey": "c"}), json!({"key": "b"})]);
    let damage = "UPDATE records SET key = key || char(0) WHERE key = 'b'";
    rusqlite::Connection::open(shell.path("world.db")).unwrap().execute(damage, []).unwrap();
    let errors = shell.fails("verify world.db", 1, r#"column key of "b"#);
    assert_lines(&errors, &[r#""a": the blob"#, "stopped after 1 record"]);
}

#[test]
fn a_place_whose_name_no_game_can_load_is_a_fault() {
    let named = |key, size| json!({"key": key, "scopeKey": "s".repeat(size)});
    assert_lines(
        &world([named("a", 512), named("b", 513)]).fails("verify world.db", 1, "error: "),
        &[r#""b": the name of a scope or a container has at most 512 bytes"#, "1 fault in 2"],
    );
}
