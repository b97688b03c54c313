use everstate::{
    blob,
    record::{Epoch, Layout, Location, Record, Reference},
};
use proptest::prelude::*;
use serde_json::{Value, json};

const NEBULA: &str = include_str!("../vectors/nebula-records.json");

fn nebula() -> Vec<Record> {
    let mut file: Value = serde_json::from_str(NEBULA).unwrap();
    serde_json::from_value(file["records"].take()).unwrap()
}

fn parse(json: &str) -> Record {
    serde_json::from_str(json).unwrap()
}

fn round_trip(record: &Record) -> Record {
    parse(&serde_json::to_string(record).unwrap())
}

#[test]
fn reads_nebula_records() {
    let [chest, alice, scene] = nebula().try_into().unwrap();
    let mut expected = Record::new("crate-1");
    expected.prefab_id = 0;
    expected.prefab_name = "Crate".into();
    expected.scope_key = "world/alpha".into();
    expected.container_id = "rt_7764605123837071696".into();
    expected.part_id = "c/1/0/-2".into();
    expected.position = [1.0, 2.0, 3.0];
    expected.epoch = Epoch(4);
    expected.server_driven = true;
    expected.name = "Crate".into();
    expected.state = chest.state.clone();
    expected.version = 1;
    expected.saved_at = 1_800_000_000_000;
    expected.saved_by = "w1".into();
    assert_eq!(chest, expected);
    let coins = blob::entry(&chest.state, "Chest.Coins").unwrap();
    assert_eq!(*coins, 41i32.to_le_bytes());

    assert_eq!((alice.owned, alice.version), (true, 31));
    assert_eq!(alice.carrier_key, "crate-1");
    assert_eq!(alice.velocity, [0.5, 0.0, -1.25]);
    assert_eq!((scene.scene_id, scene.state), (77, vec![1, 0, 0]));
}

#[test]
fn writes_every_field() {
    assert_eq!(
        serde_json::to_string(&Record::new("a")).unwrap(),
        concat!(
            r#"{"key":"a","prefabId":65535,"prefabName":"","sceneId":0,"scopeKey":"","#,
            r#""containerId":"","partId":"","carrierKey":"","position":[0.0,0.0,0.0],"#,
            r#""rotation":[0.0,0.0,0.0,1.0],"velocity":[0.0,0.0,0.0],"epoch":1,"#,
            r#""serverDriven":false,"owned":false,"name":"","state":"","version":0,"savedAt":0,"#,
            r#""savedBy":"","parentKey":"","replicated":true,"layout":null,"references":[],"#,
            r#""formatVersion":1}"#,
        )
    );
}

#[test]
fn missing_properties_default_and_unknown_ones_are_ignored() {
    let record = parse(r#"{"later": {"key": [1]}, "key": "a", "state": null}"#);
    assert_eq!(record, Record::new("a"));
}

#[test]
fn layout_and_references_are_embedded() {
    let mut record = nebula().remove(0);
    record.parent_key = "ship".into();
    record.replicated = false;
    record.layout = Some(Layout::from_json(r#"{"b": [1], "a": {}}"#).unwrap());
    record.references = vec![Reference::new("Pet.owner", 4, "player:alice")];

    let written = serde_json::to_value(&record).unwrap();
    assert_eq!(written["layout"], json!({"a": {}, "b": [1]}));
    assert_eq!(
        written["references"],
        json!([{"entry": "Pet.owner", "offset": 4, "key": "player:alice"}])
    );
    assert_eq!(round_trip(&record), record);
    assert_eq!(serde_json::from_value::<Record>(written).unwrap(), record);
}

#[test]
fn extreme_numbers_survive() {
    let mut record = Record::new("a");
    (record.version, record.saved_at) = (u64::MAX, i64::MIN);
    record.epoch = Epoch(u32::MAX);
    record.position = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
    record.rotation = [-0.0, f32::MAX, f32::from_bits(1), 7.038_531e-26];

    let written = serde_json::to_value(&record).unwrap();
    assert_eq!(written["position"], json!(["NaN", "Infinity", "-Infinity"]));
    assert_eq!(format!("{:?}", round_trip(&record)), format!("{record:?}"));
    assert!(parse(r#"{"key":"a","position":[-0,0,0]}"#).position[0].is_sign_negative());
}

proptest! {
    #[test]
    fn any_float_survives(bits: [u32; 4]) {
        let mut record = Record::new("a");
        record.rotation = bits.map(f32::from_bits);
        record.position[0] = f32::from_bits(bits[0] | 0x7f80_0000);
        let read = round_trip(&record);
        prop_assert_eq!(read.rotation.map(f32::to_bits), bits);
        prop_assert_eq!(read.position[0].to_bits(), record.position[0].to_bits());
    }
}

#[test]
fn a_value_that_does_not_fit_is_an_error() {
    for (property, cause) in [
        (r#""prefabId": 65536"#, "expected u16"),
        (r#""sceneId": -1"#, "expected u32"),
        (r#""epoch": 4294967296"#, "expected u32"),
        (r#""epoch": 1.5"#, "expected u32"),
        (r#""version": 18446744073709551616"#, "expected u64"),
        (r#""savedAt": 9223372036854775808"#, "expected i64"),
        (r#""position": [1e39, 0, 0]"#, "fits in an f32"),
        (r#""position": [null, 0, 0]"#, "fits in an f32"),
        (r#""position": ["1", 0, 0]"#, "fits in an f32"),
        (r#""position": ["NaN(0x1)", 0, 0]"#, "fits in an f32"),
        (r#""layout": {"a": [{"b": 1, "b": 2}]}"#, r#"duplicate property "b""#),
        (r#""position": [1, 2, 3, 4]"#, "expected 3 numbers, found 4"),
        (r#""rotation": [1, 2, 3]"#, "expected 4 numbers, found 3"),
        (r#""owned": 1"#, "expected a boolean"),
        (r#""state": "AQA""#, "not padded base64"),
        (r#""layout": "{}""#, "an object or null"),
        (r#""references": [{"key": "b"}]"#, "missing field `entry`"),
        (
            r#""formatVersion": 2, "position": {}"#,
            "format version 2, and this build reads version 1",
        ),
        (r#""format\u0056ersion": 0"#, "format version 0"),
        (r#""formatVersion": "1""#, "expected u64"),
        (r#""key": "b""#, "duplicate field `key`"),
    ] {
        let json = format!(r#"{{"key": "a", {property}}}"#);
        let error = serde_json::from_str::<Record>(&json).unwrap_err();
        assert!(error.to_string().contains(cause), "{property}: {error}");
    }
}

#[test]
fn a_record_needs_a_good_key() {
    for (json, cause) in [
        (json!({}), "missing field `key`"),
        (json!(["a"]), "expected a record"),
        (json!({"key": ""}), "cannot be empty"),
        (json!({"key": "a\0"}), "NUL"),
        (json!({"key": "k".repeat(1025)}), "has 1025"),
    ] {
        let error = serde_json::from_str::<Record>(&json.to_string()).unwrap_err();
        assert!(error.to_string().contains(cause), "{json}: {error}");
    }
}

#[test]
fn a_move_clears_the_part_only_when_scope_or_container_changes() {
    let mut start = nebula().remove(0);
    start.carrier_key = "ship".into();
    for (scope, container, part) in [
        (&*start.scope_key, &*start.container_id, "c/1/0/-2"),
        ("", &start.container_id, ""),
        (&start.scope_key, "plaza", ""),
    ] {
        let location = Location {
            scope_key: scope.into(),
            container_id: container.into(),
            position: [4.0, 5.0, 6.0],
            rotation: [1.0, 0.0, 0.0, 0.0],
        };
        let mut record = start.clone();
        record.set_location(location.clone());
        assert_eq!(record.location(), location);
        assert_eq!((&*record.part_id, &*record.carrier_key), (part, "ship"));
    }
}

#[test]
fn displays_as_one_escaped_line() {
    assert_eq!(
        nebula()[1].to_string(),
        r#""player:alice", prefab "Pawn", scope "world/alpha", carrier "crate-1", epoch 9, version 31, 39 bytes of state"#
    );
    assert_eq!(
        Record::new("a\n\u{1b}").to_string(),
        r#""a\n\u{1b}", epoch 1, version 0, 0 bytes of state"#
    );
}
