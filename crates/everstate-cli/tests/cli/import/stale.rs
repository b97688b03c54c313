//! A backup that is imported into a world which has been played since.

use serde_json::{Value, json};

use crate::{game::on_each_store, shell::Shell};

const BACKUP: &str = r#"{"key":"ada","name":"then","epoch":2}
{"key":"ship\u001b","name":"then","epoch":4}
{"key":"tree","name":"then"}"#;

/// Ada has been saved at a later epoch, and the ship deleted.
fn play(shell: &Shell, store: &str) {
    shell.write("later", r#"{"key":"ada","name":"now","epoch":7}"#);
    shell.succeeds(&format!("import {store} later"));
    shell.succeeds(&format!("delete {store} ship\u{1b}"));
}

fn names_and_epochs(shell: &Shell, store: &str) -> Value {
    let lines = shell.succeeds(&format!("export {store}"));
    let records = lines.lines().map(|line| line.parse::<Value>().unwrap());
    records.map(|record| json!([record["name"], record["epoch"]])).collect()
}

#[test]
fn skipped_records_are_named_with_the_way_to_put_them_back() {
    on_each_store(BACKUP, |shell, store| {
        play(shell, store);
        let [counts, warning] = shell.run(&format!("import {store} in.jsonl"), 0);
        assert_eq!(counts, "{\"imported\":1,\"stale\":2}\n");
        for words in [
            r#""ada" is at epoch 7 in the store, and 2 in the file"#,
            r#""ship\u{1b}" has been deleted"#,
            "--overwrite",
        ] {
            assert!(warning.contains(words) && !warning.contains("tree"), "{warning}");
        }
        assert_eq!(names_and_epochs(shell, store), json!([["now", 7], ["then", 1]]));

        let counts = shell.succeeds(&format!("import {store} in.jsonl --overwrite"));
        assert_eq!(counts, "{\"imported\":3,\"stale\":0}\n");
        assert_eq!(names_and_epochs(shell, store), json!([["then", 7], ["then", 5], ["then", 1]]));
    });
}

#[test]
fn an_overwrite_is_all_or_nothing_and_waits_for_no_server() {
    on_each_store(BACKUP, |shell, store| {
        play(shell, store);
        let before = names_and_epochs(shell, store);
        shell.write("cut", &BACKUP[..BACKUP.len() - 1]);
        shell.fails(&format!("import {store} cut --overwrite"), 1, "line 3");
        let _server = everstate_sql::open(store).unwrap();
        shell.fails(&format!("import {store} in.jsonl --overwrite"), 1, "another writer");
        assert_eq!(names_and_epochs(shell, store), before);
    });
}

#[test]
fn of_thousands_the_first_are_named_and_all_are_put_back() {
    let line =
        |key, epoch| format!("{{\"key\":\"{key:04}\",\"epoch\":{epoch},\"name\":\"{epoch}\"}}\n");
    let shell = Shell::with_world(&String::from_iter((4200..5000).map(|key| line(key, 9))));
    shell.write("old", String::from_iter((0..5000).map(|key| line(key, 1))));
    let [_, warning] = shell.run("import world.db old", 0);
    assert!(warning.contains("\"4299\"") && warning.contains("and 700 more"), "{warning}");
    shell.succeeds("import world.db old --overwrite");
    assert!(shell.export().iter().all(|record| record["name"] == "1"));
    assert_eq!(
        shell.succeeds("import new.db old --overwrite"),
        "{\"imported\":5000,\"stale\":0}\n"
    );
}

#[test]
fn a_key_that_the_file_also_has_at_a_later_epoch_is_not_named() {
    let shell = Shell::with_world(r#"{"key":"a","epoch":5} {"key":"b","epoch":5}"#);
    shell.write("in", r#"{"key":"a"} {"key":"b"} {"key":"a","epoch":6}"#);
    let [_, warning] = shell.run("import world.db in", 0);
    assert!(warning.contains(r#""b" is at"#) && !warning.contains(r#""a" is at"#), "{warning}");
}
