use serde_json::json;

use crate::shell::Shell;

fn schema(fields: serde_json::Value) -> String {
    json!({"schema": 1, "components": [{"name": "Chest", "fields": fields}]}).to_string()
}

fn builds() -> Shell {
    let layout =
        json!({"version": 1, "components": {"Chest": {"Chest.coins": "u32"}, "Pet\u{1b}": {}}});
    let shell = Shell::with_world(&json!({"key": "a", "layout": layout}).to_string());
    shell.write("old.json", schema(json!([["coins", "u32"]])));
    shell.write("wide.json", schema(json!([["coins", "u64"]])));
    shell.write("renamed.json", schema(json!([["gold", "u32"]])));
    shell.write("text.json", schema(json!([["coins", "string"]])));
    shell
}

#[test]
fn only_an_unreadable_change_fails_unless_it_is_strict() {
    let shell = builds();
    assert_eq!(shell.succeeds("schema check old.json old.json"), "no changes\n");
    assert_eq!(
        shell.succeeds("schema check --strict old.json wide.json"),
        "safe        Chest.coins: u32 becomes u64\n"
    );
    let lossy = shell.succeeds("schema check old.json renamed.json");
    assert!(
        lossy.starts_with("loses data  Chest.coins") && lossy.contains("was = \"coins\""),
        "{lossy}"
    );
    assert_eq!(shell.run("schema check --strict old.json renamed.json", 1)[0], lossy);

    let [line, error] = shell.run("schema check --json old.json text.json", 1);
    let change: serde_json::Value = line.parse().unwrap();
    assert_eq!(
        [&change["verdict"], &change["component"], &change["field"]],
        ["unreadable", "Chest", "coins"]
    );
    assert!(error.contains("would become unreadable"), "{error}");
}

#[test]
fn a_saved_world_is_checked_by_its_layouts_and_not_changed() {
    let shell = builds();
    let before = shell.read("world.db");
    assert!(
        shell
            .succeeds("schema check world.db old.json")
            .starts_with("loses data  Pet\\u{1b}: no longer")
    );
    assert!(
        shell.run("schema check sqlite:world.db text.json", 1)[0]
            .starts_with("unreadable  Chest.coins")
    );
    assert_eq!(shell.read("world.db"), before);
}

#[test]
fn a_file_that_an_editor_has_saved_reads_the_same() {
    let shell = builds();
    let text = format!("\u{feff}{}\r\n", schema(json!([["coins", "u32"]])).replace(',', ",\r\n\t"));
    shell.write("bom.json", &text);
    shell.write("wide.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(shell.succeeds("schema check bom.json wide.json"), "no changes\n");
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let shell = builds();
    for (contents, cause) in [
        (String::new(), "EOF"),
        (r#"{"schema": 2, "future": []}"#.into(), "has format version 2"),
        (schema(json!([["coins", "u33"]])), "unknown variant `u33`"),
        (schema(json!([["coins", "u8", {"wass": []}]])), "unknown field `wass`"),
        (schema(json!([["coins", "u8"], ["coins", "u8"]])), "twice"),
    ] {
        shell.write("bad.json", contents);
        for arguments in ["schema check bad.json old.json", "schema check old.json bad.json"] {
            assert!(shell.fails(arguments, 1, cause).contains("bad.json"));
        }
    }
    shell.fails("schema check gone.json old.json", 1, "gone.json");
    shell.fails("schema check gone.db old.json", 1, "gone.db");
    shell.fails("schema check old.json", 2, "NEW");
}
