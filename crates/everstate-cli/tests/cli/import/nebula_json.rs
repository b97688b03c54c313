//! The forms of JSON that only Nebula writes.

use everstate::place::{Chunk, Container};
use serde_json::{Value, json};

use super::{nebula_records, refusal};
use crate::shell::Shell;

/// A record as the restore drill writes it.
fn drilled(record: &Value) -> Value {
    let mut drilled = json!({"state": record["state"]});
    let names = "Key PrefabId PrefabName SceneId ScopeKey ContainerId CarrierKey Epoch ServerDriven Owned Name SavedBy";
    for name in names.split(' ') {
        drilled[name] = record[name[..1].to_lowercase() + &name[1..]].clone();
    }
    for vector in ["position", "rotation", "velocity"] {
        for (axis, float) in "xyzw".chars().zip(record[vector].as_array().unwrap()) {
            drilled[format!("{}{axis}", &vector[..1])] = float.clone();
        }
    }
    drilled
}

fn drill(records: &[Value]) -> String {
    let records = Value::from_iter(records.iter().map(drilled));
    json!({"document": "{\"records\":[]}", "records": records}).to_string()
}

fn crate_in(key: &str, scope: &str, id: &str) -> Value {
    let mut record = nebula_records().remove(0);
    (record["key"], record["scopeKey"], record["containerId"]) =
        (key.into(), scope.into(), id.into());
    record
}

#[test]
fn the_backup_of_a_restore_drill_gives_the_records_of_the_store() {
    let mut expected = Shell::with_world(super::NEBULA).export();
    for record in &mut expected {
        (record["version"], record["savedAt"]) = (1.into(), 0.into());
    }
    assert_eq!(Shell::with_world(&drill(&nebula_records())).export(), expected);
}

#[test]
fn a_drill_of_another_shape_is_refused_and_never_read_as_empty() {
    let whole = drill(&nebula_records()[..1]);
    for (old, new, cause) in [
        ("\"state\"", "\"State\"", "missing field `state`"),
        ("\"ContainerId\"", "\"Container\"", "missing field `ContainerId`"),
        ("\"py\"", "\"Py\"", "missing field `py`"),
        ("\"px\":1", "\"px\":1e39", "field px: number out of range"),
        ("\"Epoch\":4", "\"Epoch\":-4", "field Epoch"),
        ("\"crate-1\"", "\"\"", "field Key: a key cannot be empty"),
    ] {
        refusal(whole.replace(old, new), &format!("line 1, record 1: {cause}"));
    }
}

#[test]
fn a_drill_has_its_chunks_found_and_its_hashes_left_alone() {
    let id = |chunk, scope| Container::chunk(chunk).in_scope(scope).id().to_owned();
    let shell = Shell::new();
    shell.write(
        "in",
        drill(&[
            crate_in("a", "keep", &id(Chunk::new(-20, 0, 9), "keep")),
            crate_in("b", "keep", &id(Chunk::new(2, -3, 1), "keep")),
            crate_in("c", "", &id(Chunk::new(90_000, 0, -90_000), "")),
            crate_in("d", "", "rt_7764605123837071696"),
            crate_in("e", "keep", "rt_5"),
        ]),
    );
    let [_, warning] = shell.run("import world.db in", 0);
    assert!(warning.contains("2 records are in") && warning.contains(r#""d""#), "{warning}");
    let table = shell.succeeds("list world.db");
    let places =
        Vec::from_iter(table.lines().skip(1).map(|line| line.split_whitespace().nth(4).unwrap()));
    assert_eq!(
        places,
        ["c/-20/0/9", "c/2/-3/1", "c/90000/0/-90000", "rt_7764605123837071696", "rt_5"]
    );
}

#[test]
fn the_listing_of_its_dashboard_is_refused_as_no_backup() {
    let mut record = nebula_records().remove(0);
    record.as_object_mut().unwrap().remove("state");
    (record["stateBytes"], record["entries"]) = (39.into(), json!([{"name": "Chest.Coins"}]));
    for text in [json!({"records": [record]}), json!({"record": record}), record] {
        refusal(text.to_string(), "listing of Nebula's dashboard");
    }
}

#[test]
fn a_null_float_is_not_a_number_and_a_null_string_is_empty() {
    let mut record = nebula_records().remove(1);
    (record["position"][1], record["velocity"]) = (Value::Null, json!([null, 2, null]));
    (record["name"], record["containerId"]) = ("[null]".into(), Value::Null);
    for text in
        [format!("{:#}", json!({"records": [record]})), record.to_string(), drill(&[record])]
    {
        let [found] = Shell::with_world(&text).export().try_into().unwrap();
        assert_eq!(
            json!([found["position"], found["velocity"], found["name"], found["containerId"]]),
            json!([[1.0, "NaN", 3.0], ["NaN", 2.0, "NaN"], "[null]", ""])
        );
    }
    refusal(r#"{"key":"a","position":[null,0,0]}"#, "field position[0]");
}

#[test]
fn a_chunk_of_a_hosted_grid_goes_by_its_part_id() {
    let mut record = crate_in("a", "", "rt_7764605123837071696");
    record["partId"] = "station/c/1/0/-2".into();
    let shell = Shell::with_world(&record.to_string());
    assert!(shell.succeeds("show world.db a").contains("place       station/c/1/0/-2\n"));
    assert!(shell.succeeds("list world.db --container station/c/1/0/-2").contains("Crate"));
    let [found] = shell.export().try_into().unwrap();
    let found: everstate::record::Record = serde_json::from_str(&found.to_string()).unwrap();
    assert_eq!((found.chunk(), &found.layout), (None, &None));
    assert_eq!(found.container().unwrap().part(), "station/c/1/0/-2");
}
