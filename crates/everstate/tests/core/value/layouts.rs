//! How a layout spells each type.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use everstate::{
    Handle, Value,
    value::{ReadError, Reader, Type, Types, Writer},
};
use glam::{IVec2, Mat2, Quat};
use serde_json::json;

fn spelling<T: Value>() -> serde_json::Value {
    let described = T::describe(&mut Types::default());
    let json = json!(described);
    assert_eq!(serde_json::from_value::<Type>(json.clone()).unwrap(), described);
    json
}

#[test]
fn scalars_are_strings() {
    assert_eq!(
        spelling::<(bool, u8, i128, usize, f32, char, Box<String>, Duration, Handle)>(),
        json!({"tuple": ["bool", "u8", "i128", "u64", "f32", "char", "string", "duration", "reference"]})
    );
}

#[test]
fn collections_name_their_items() {
    assert_eq!(spelling::<Option<VecDeque<u8>>>(), json!({"option": {"list": "u8"}}));
    assert_eq!(spelling::<[BTreeSet<u8>; 3]>(), json!({"array": [{"set": "u8"}, 3]}));
    assert_eq!(spelling::<HashMap<u8, ()>>(), json!({"map": ["u8", {"tuple": []}]}));
}

#[test]
fn glam_types_have_no_names_of_their_own() {
    assert_eq!(spelling::<IVec2>(), json!({"struct": [["x", "i32"], ["y", "i32"]]}));
    assert_eq!(spelling::<Quat>(), json!({"rotation": "f32"}));
    assert_eq!(spelling::<Mat2>(), json!({"array": ["f32", 4]}));
}

#[test]
fn derived_types_give_their_declared_names() {
    #[derive(Value)]
    #[value(engine = ())]
    struct Bag {
        #[value(name = "items")]
        contents: Vec<Item>,
        #[value(serde)]
        r#type: u8,
        #[value(skip)]
        _weight: u8,
    }

    #[derive(Value)]
    enum Item {
        #[value(name = "Gold")]
        Coin,
        Pouch(Bag, Box<Self>),
    }

    let pouch = [("0", 1), ("1", 0)]
        .map(|(name, levels)| json!([name, {"recursive": levels}, {"noDefault": true}]));
    let item =
        json!({"enum": [{"name": "Gold", "tag": 0}, {"name": "Pouch", "tag": 1, "fields": pouch}]});
    assert_eq!(spelling::<Bag>(), json!({"struct": [["items", {"list": item}], ["type", "cbor"]]}));
}

#[test]
fn a_tag_before_a_hand_written_string_shows_in_the_layout() {
    struct Word(String);

    impl Value for Word {
        fn describe(_: &mut Types) -> Type {
            Type::String
        }

        fn write(&self, writer: &mut Writer<'_>) {
            writer.write(&self.0);
        }

        fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
            reader.read().map(Self)
        }
    }

    assert_eq!(spelling::<Option<Box<String>>>(), json!({"option": "string"}));
    assert_eq!(spelling::<Option<Handle>>(), json!({"option": "reference"}));
    assert_eq!(spelling::<Option<Word>>(), spelling::<Option<(String,)>>());
}
