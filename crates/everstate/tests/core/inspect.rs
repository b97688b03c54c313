//! Values as JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use everstate::{
    Handle, Value, blob,
    inspect::{EditError, Inspector},
    record::{Layout, Record, Reference},
    value::Types,
};
use serde_json::json;

use crate::fixture::{blob_of, bytes, encode};

#[derive(Value, Default)]
struct Item {
    name: String,
    count: Count,
}

#[derive(Value, Default)]
struct Count(u16);

#[derive(Value, Default)]
enum Task {
    #[default]
    Rest,
    Wait(u8),
    Walk(i8, i8),
    Fetch {
        item: Item,
    },
}

#[derive(Value, Default)]
struct Notes(#[value(serde)] serde_json::Value);

#[derive(Value, Default)]
struct Scores(#[value(serde)] BTreeMap<u8, u8>);

fn typed(ty: impl serde::Serialize, payload: &[u8]) -> Record {
    let layout = json!({ "version": 1, "components": { "A": { "A.b": ty }, "Marker": {} } });
    let mut record = Record::new("key");
    record.state = blob_of(&[("Other.x", &[7]), ("A.b", payload)]);
    record.layout = Some(Layout::from_json(&layout.to_string()).unwrap());
    record
}

fn holding<T: Value>(payload: &[u8]) -> Record {
    typed(T::describe(&mut Types::default()), payload)
}

fn shown(record: &Record) -> String {
    Inspector::default().entry(record, "A.b").unwrap().unwrap().json
}

#[track_caller]
fn is_spelled<T: Value>(value: T, json: &str) {
    let (saved, mut edited) = (holding::<T>(&encode(value)), holding::<T>(&[]));
    assert_eq!(shown(&saved), json);
    Inspector::default().set(&mut edited, "A.b", &format!(" {json}\r\n")).unwrap();
    assert_eq!(edited, saved);
}

#[track_caller]
fn is_refused<T: Value>(json: &str, message: &str) {
    let mut record = holding::<T>(&[]);
    let error = Inspector::default().set(&mut record, "A.b", json).unwrap_err().to_string();
    assert!(error.starts_with(message), "{error}");
    assert_eq!(record, holding::<T>(&[]));
}

#[test]
fn each_type_has_one_spelling() {
    let item = || Item { name: "axe\n".into(), count: Count(2) };
    is_spelled((true, 'é', ()), r#"[true,"é",[]]"#);
    is_spelled((u64::MAX, i64::MIN), "[18446744073709551615,-9223372036854775808]");
    is_spelled(u128::MAX, "340282366920938463463374607431768211455");
    is_spelled([0.1f32, -0.0, 1e-45, f32::MAX], "[0.1,-0.0,1e-45,3.4028235e+38]");
    is_spelled([f64::NAN, f64::INFINITY, f64::NEG_INFINITY], r#"["NaN","Infinity","-Infinity"]"#);
    is_spelled(Duration::new(3, 4), r#"{"secs":3,"nanos":4}"#);
    is_spelled(vec![item()], r#"[{"name":"axe\n","count":2}]"#);
    is_spelled([None, Some(String::new())], r#"[null,""]"#);
    is_spelled([None, Some(None), Some(Some(1u8))], "[null,[null],[1]]");
    is_spelled(
        [Task::Rest, Task::Wait(1), Task::Walk(1, -1)],
        r#"["Rest",{"Wait":1},{"Walk":[1,-1]}]"#,
    );
    is_spelled(Task::Fetch { item: item() }, r#"{"Fetch":{"item":{"name":"axe\n","count":2}}}"#);
    is_spelled(BTreeMap::from([("a".to_owned(), 1u8)]), r#"{"a":1}"#);
    is_spelled(BTreeMap::from([(1u8, 2u8), (3, 4)]), "[[1,2],[3,4]]");
    is_spelled(glam::Vec2::X, r#"{"x":1.0,"y":0.0}"#);
    is_spelled(Notes(json!({ "a": [1, 2.0, null] })), r#"{"a":[1,2.0,null]}"#);
}

#[test]
fn a_serde_field_that_json_would_alter_is_hex() {
    is_spelled(Scores([(1, 2)].into()), r#"{"hex":"a10102"}"#);
    is_spelled(Notes(json!({ "hex": "" })), r#"{"hex":"a16368657860"}"#);
    is_refused::<Notes>(r#"{"hex":"a1"}"#, "A.b: it holds damaged CBOR");
}

#[test]
fn references_in_a_serde_field_are_shown_and_set_by_key() {
    let spellings = [
        r#"{"a":[{"@ref":"x"},{"@ref":null}],"b":{"@ref?":"y"}}"#,
        r#"{"hex":"a1d9e5e04400000000d9e5e14400000000","refs":{"5":"x","13":"y"}}"#,
    ];
    for json in spellings {
        let mut record = holding::<(u8, Notes)>(&[]);
        Inspector::default().set(&mut record, "A.b", &format!("[7,{json}]")).unwrap();
        assert_eq!(shown(&record), format!("[7,{json}]"));
        let keys = Vec::from_iter(record.references.iter().map(|reference| &reference.key));
        assert_eq!(keys, ["x", "y"]);
    }
    is_spelled(Notes(json!({ "@ref": "x" })), r#"{"hex":"a164407265666178"}"#);
    is_refused::<Notes>(r#"{"@ref":1}"#, "A.b: expected a string");
}

#[test]
fn a_wrong_value_is_refused_by_its_place() {
    is_refused::<u32>("-1", "A.b: -1 is too small for the type u32");
    is_refused::<u8>("256", "A.b: 256 is too large for the type u8");
    is_refused::<u32>("1.5", "A.b: expected a whole number (u32), found 1.5");
    is_refused::<u32>(r#""1""#, r#"A.b: expected a whole number (u32), found the string "1""#);
    is_refused::<f32>("1e39", "A.b: 1e39 is too large for the type f32");
    is_refused::<bool>("1", "A.b: expected true or false");
    is_refused::<String>("axe", "A.b: it is not JSON");
    is_refused::<u8>("1 2", "A.b: it is not JSON");
    is_refused::<char>(r#""ab""#, "A.b: expected one character");
    is_refused::<[u8; 2]>("[1]", "A.b: expected an array of 2, found an array of 1");
    is_refused::<Vec<Item>>(r#"[{"name":"","count":1e9}]"#, "A.b[0].count: expected a whole");
    is_refused::<Item>(r#"{"name":""}"#, r#"A.b: "count" is missing"#);
    is_refused::<Item>(
        r#"{"nome":"","count":1}"#,
        r#"A.b: it has no field "nome", only name, count"#,
    );
    is_refused::<Item>(r#"{"name":"","count":1,"count":2}"#, r#"A.b: it has "count" twice"#);
    is_refused::<Task>(r#""Run""#, r#"A.b: it has no variant "Run", only Rest, Wait"#);
    is_refused::<Task>(r#""Wait""#, "A.b: Wait has fields");
    is_refused::<BTreeSet<u8>>("[1,2,1]", "A.b[2]: it is there twice");
    is_refused::<BTreeMap<u8, u8>>("[[1,2],[1,3]]", "A.b[1]: it is there twice");
    is_refused::<Duration>(r#"{"secs":0,"nanos":1000000000}"#, "A.b: nanos must be below");
    is_refused::<Handle>(r#"{"ref":""}"#, "A.b: a key cannot be empty");
    is_refused::<Notes>(&("[".repeat(9999) + &"]".repeat(9999)), "A.b: it nests too deeply");
}

#[test]
fn references_are_replaced_with_their_entry_alone() {
    let (mut record, mut inspector) = (holding::<Vec<Option<Handle>>>(&[]), Inspector::default());
    record.references = vec![Reference::new("A.b", 9, "old"), Reference::new("Other.x", 0, "x")];
    inspector.set(&mut record, "A.b", r#"[null,{"ref":"cart"}]"#).unwrap();
    assert_eq!(
        record.references,
        [Reference::new("A.b", 6, "cart"), Reference::new("Other.x", 0, "x")]
    );
    assert_eq!(*blob::entry(&record.state, "A.b").unwrap(), bytes("0200 ffffffff 00000000"));
    assert_eq!(shown(&record), r#"[null,{"ref":"cart"}]"#);
}

#[test]
fn the_last_entry_of_a_name_and_the_first_reference_at_an_offset_are_shown_as_they_load() {
    let mut record = holding::<Handle>(&[]);
    record.state = blob_of(&[("A.b", &[0xff; 4]), ("A.b", &[0; 4])]);
    record.references = vec![Reference::new("A.b", 0, "first"), Reference::new("A.b", 0, "second")];
    assert_eq!(shown(&record), r#"{"ref":"first"}"#);
}

#[test]
fn what_has_no_type_is_hex_and_keeps_its_references() {
    let (mut record, mut inspector) = (typed("opaque", &[]), Inspector::default());
    let json = r#"{"hex":"ab00000000cd","refs":{"1":"cart"}}"#;
    for layout in [record.layout.clone(), None] {
        record.layout = layout;
        inspector.set(&mut record, "A.b", json).unwrap();
        assert_eq!(
            (shown(&record), &record.references[..]),
            (json.into(), &[Reference::new("A.b", 1, "cart")][..])
        );
        for wrong in [
            "5",
            r#"{"hex":"a"}"#,
            r#"{"hex":"00000000","refs":{"1":"cart"}}"#,
            r#"{"hex":"ab08000000","refs":{"1":"cart"}}"#,
        ] {
            assert!(matches!(
                inspector.set(&mut record, "A.b", wrong),
                Err(EditError::Invalid { .. })
            ));
        }
    }
    assert_eq!(inspector.set(&mut record, "A.c", "1"), Err(EditError::NoSuchEntry("A.c".into())));

    // A game reads these bytes as none, whatever the list says.
    inspector.set(&mut record, "A.b", r#"{"hex":"abffffffff"}"#).unwrap();
    record.references.push(Reference::new("A.b", 1, "cart"));
    assert_eq!(shown(&record), r#"{"hex":"abffffffff"}"#);
}

#[test]
fn damage_in_one_value_leaves_the_others_and_can_be_mended() {
    let (mut record, mut inspector) = (holding::<u32>(&[1]), Inspector::default());
    let [other, cut] = &inspector.entries(&record).unwrap()[..] else { panic!() };
    assert_eq!((&*other.json, &other.fault), (r#"{"hex":"07"}"#, &None));
    assert_eq!((&*cut.json, cut.fault.is_some()), (r#"{"hex":"01"}"#, true));
    inspector.set(&mut record, "A.b", "2").unwrap();
    assert_eq!(record, holding::<u32>(&[2, 0, 0, 0]));
    assert_eq!(inspector.components(&record).unwrap(), ["A", "Marker"]);
}

#[test]
fn a_newer_layout_is_shown_in_hex_and_not_edited() {
    let (mut record, mut inspector) = (typed("u256", &[1]), Inspector::default());
    assert_eq!(shown(&record), r#"{"hex":"01"}"#);
    assert!(matches!(
        inspector.set(&mut record, "A.b", r#"{"hex":""}"#),
        Err(EditError::Layout(_))
    ));
}

#[test]
fn a_large_value_is_split_and_one_of_no_bytes_cannot_fill_the_memory() {
    let (mut record, long) = (holding::<String>(&[]), format!("{:?}", "x".repeat(70_000)));
    Inspector::default().set(&mut record, "A.b", &long).unwrap();
    assert_eq!(shown(&record), long);
    let endless = json!({ "array": [{ "struct": [["a", { "tuple": [] }]] }, u32::MAX] });
    assert_eq!(shown(&typed(endless, &[])), r#"{"hex":""}"#);
}
