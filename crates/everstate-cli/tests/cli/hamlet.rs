//! A small world with values of several types.

use everstate::{
    inspect::Inspector,
    record::{Layout, Record},
};
use everstate_test_postgres::Server;
use serde_json::{Value, json};

use crate::shell::Shell;

fn record(fields: Value, values: &[(&str, &str)]) -> Record {
    let mut record: Record = serde_json::from_str(&fields.to_string()).unwrap();
    let mut components = json!({});
    for &(entry, _) in values {
        components[entry.split('.').next().unwrap()][entry] = match entry {
            "Purse.coins" => json!("u32"),
            "Bag.items" => json!({ "list": { "struct": [["name", "string"], ["count", "u16"]] } }),
            "Pet.owner" => json!({ "option": "reference" }),
            "Stat<Luck>.0" => json!("f32"),
            _ => json!("u64"),
        };
    }
    if record.prefab_name == "chest" {
        components["Locked"] = json!({});
    }
    let layout = json!({ "version": 1, "components": components });
    record.layout = Some(Layout::from_json(&layout.to_string()).unwrap());
    for (entry, json) in values {
        Inspector::default().set(&mut record, entry, json).unwrap();
    }
    record
}

pub(crate) fn lines() -> String {
    let records = [
        record(
            json!({ "key": "player:ada", "name": "Ada\u{1b}[2J", "owned": true, "savedAt": 86_400_000, "savedBy": "north",
                    "containerId": "rt_1", "partId": "c/0/0/1", "position": [1, 2, 3] }),
            &[
                ("Purse.coins", "120"),
                ("Bag.items", r#"[{"name":"Sword\u202e","count":1}]"#),
                ("Seed.0", "18446744073709551615"),
            ],
        ),
        record(
            json!({ "key": "pet", "prefabName": "dog", "carrierKey": "player:ada" }),
            &[("Pet.owner", r#"{"ref":"player:ada"}"#), ("Stat<Luck>.0", "0.1")],
        ),
        record(json!({ "key": "hat", "parentKey": "player:ada", "owned": true }), &[]),
        record(
            json!({ "key": "chest", "prefabName": "chest", "scopeKey": "keep", "containerId": "cellar" }),
            &[("Purse.coins", "100"), ("Seed.0", "18446744073709551614")],
        ),
    ];
    let untyped = r#"{"key":"old","state":"AQEADABDaGVzdC5Db2lucwQAKQAAAA=="}"#;
    records.map(|record| serde_json::to_string(&record).unwrap() + "\n").concat() + untyped
}

/// Gives the test a shell and the name of a store with that world. The shell's `world.db` has it too.
pub(crate) fn on_each_store(test: impl Fn(&Shell, &str)) {
    let (server, fresh) = (Server::start(), || Shell::with_world(&lines()));
    for store in ["sqlite:copy.db".to_owned()].into_iter().chain(server.as_ref().map(Server::url)) {
        let shell = fresh();
        shell.write("in.jsonl", lines());
        shell.succeeds(&format!("import {store} in.jsonl"));
        test(&shell, &store);
    }
}
