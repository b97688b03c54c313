//! A small world with one of each thing that the dashboard has to get right.

use base64::{Engine, prelude::BASE64_STANDARD};
use everstate::place::{Chunk, Container};
use serde_json::{Value, json};

pub(super) const MARKUP: &str = "<script>document.title='owned'</script><img src=x>\u{1b}\u{202e}";

/// A JavaScript number can represent neither this nor `SEED` exactly.
pub(super) const COINS: u64 = u64::MAX - 2;
pub(super) const SEED: i128 = i128::MIN + 1;

pub(crate) fn blob(entries: &[(&str, &[u8])]) -> String {
    let mut bytes = vec![1, entries.len() as u8, 0];
    for (name, payload) in entries {
        let [name_size, size] =
            [name.len() + 1, payload.len()].map(|length| (length as u16).to_le_bytes());
        bytes.extend([&name_size, name.as_bytes(), &size, payload].concat());
    }
    BASE64_STANDARD.encode(bytes)
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16 + 1).to_le_bytes(), text.as_bytes()].concat()
}

/// A record with a purse, at a position in a chunk of 64 by 64.
pub(super) fn purse(key: &str, prefab: &str, coins: u64, [x, z]: [i32; 2], at: [f32; 3]) -> Value {
    let container = Container::chunk(Chunk::new(x, 0, z));
    json!({
        "key": key, "prefabName": prefab, "position": at, "savedBy": "old", "savedAt": 1000,
        "containerId": container.id(), "partId": container.part(),
        "state": blob(&[("Purse.coins", &coins.to_le_bytes())]),
        "layout": {
            "version": 1,
            "components": {"Purse": {"Purse.coins": "u64"}},
            "place": {"pose": true, "chunk": [64, null, 64]},
        },
    })
}

pub(super) fn with(mut record: Value, changes: Value) -> Value {
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    record
}

pub(super) fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

pub(super) fn town() -> String {
    let half = std::f32::consts::FRAC_1_SQRT_2;
    let aboard = json!({"containerId": "", "partId": "", "carrierKey": "ship"});
    let ada = json!({
        "name": "Ada", "owned": true, "version": u64::MAX - 9,
        "state": blob(&[
            ("Purse.coins", &COINS.to_le_bytes()),
            ("Player.seed", &SEED.to_le_bytes()),
            ("Player.motto", &text(MARKUP)),
            ("Player.pet", &[0; 4]),
            ("Player.rival", &[0; 4]),
        ]),
        "references": [
            {"entry": "Player.pet", "offset": 0, "key": "parrot"},
            {"entry": "Player.rival", "offset": 0, "key": "gone"},
        ],
        "layout": {"version": 1, "place": {"pose": true, "chunk": [64, null, 64]}, "components": {
            "Brave": {},
            "Purse": {"Purse.coins": "u64"},
            "Player": {
                "Player.seed": "i128", "Player.motto": "string",
                "Player.pet": "reference", "Player.rival": "reference",
            },
        }},
    });
    lines([
        with(purse("player:ada", "", 0, [0, 0], [32.0, 0.0, 32.0]), ada),
        // A quarter turn, which takes x to -z.
        with(
            purse("ship", "Ship", 50, [1, -1], [8.0, 0.0, 24.0]),
            json!({"rotation": [0, half, 0, half]}),
        ),
        with(purse("barrel", "Barrel", 500, [0, 0], [10.0, 0.0, 0.0]), aboard.clone()),
        with(
            with(purse("parrot", "Bird", 1, [0, 0], [2.0, 1.0, 0.0]), aboard),
            json!({"parentKey": "barrel"}),
        ),
        with(
            purse(MARKUP, MARKUP, 2, [-1, 1], [1.0, 0.0, 1.0]),
            json!({"name": MARKUP, "savedBy": MARKUP}),
        ),
        with(
            purse("cask", "Barrel", 7, [0, 0], [3.0, 4.0, 0.0]),
            json!({"scopeKey": "keep", "containerId": "cellar", "partId": ""}),
        ),
        json!({"key": "resource:Clock", "state": blob(&[("Clock.hour", &[7])])}),
    ])
}
