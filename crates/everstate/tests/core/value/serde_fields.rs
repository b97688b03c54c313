//! Fields that are encoded through serde.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use everstate::{
    Handle, Stateful, Value,
    blob::EntityState,
    value::{Limit, MAX_DEPTH, ReadError, WriteError},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::json;

use crate::fixture::{assert_spelled, assert_survives, bytes, decode, encode, reload, try_encode};

#[derive(Value, Debug, Clone, PartialEq)]
struct Via<T>(#[value(serde)] T);

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
enum Spell {
    Rest,
    Heal(u8),
    Bolt { range: f32, then: Option<Box<Self>> },
}

#[test]
fn it_is_cbor_after_its_length() {
    assert_spelled(Via(Spell::Heal(7)), "0700 a1 644865616c 07");
}

#[test]
fn a_component_can_have_one() {
    #[derive(Stateful, Default, Debug, PartialEq)]
    struct Book(
        #[persist]
        #[value(serde)]
        Vec<Spell>,
    );

    let book =
        Book(vec![Spell::Rest, Spell::Bolt { range: 0.1, then: Some(Spell::Heal(1).into()) }]);
    assert_eq!(reload(&book), book);
}

#[test]
fn attributes_that_need_a_self_describing_format_work() {
    #[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
    #[serde(untagged)]
    enum Amount {
        Exact(u32),
        Range { low: i8, high: i8 },
        Named(String),
    }

    #[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
    #[serde(tag = "kind")]
    enum Loot {
        Nothing,
        Some {
            spell: Spell,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            note: Option<String>,
            #[serde(flatten)]
            amounts: BTreeMap<String, Amount>,
        },
    }

    let amounts = BTreeMap::from([
        ("a".to_owned(), Amount::Exact(1)),
        ("b".to_owned(), Amount::Range { low: -1, high: 1 }),
        ("c".repeat(5000), Amount::Named("x".repeat(70_000))),
    ]);
    assert_survives(Via([
        Loot::Nothing,
        Loot::Some { spell: Spell::Heal(2), note: None, amounts },
    ]));
    assert_survives(Via((u128::MAX, i128::MIN, '🚀', IpAddr::from([10, 0, 0, 1]))));
    assert_survives(Via(json!({"a": [1, -2, 0.5, null, true]})));
}

#[test]
fn serdes_own_means_carry_a_type_across_releases() {
    #[derive(Serialize, Deserialize)]
    struct Old {
        hp: u8,
        gone: u8,
    }

    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    struct New {
        #[serde(alias = "hp")]
        health: u32,
        #[serde(default)]
        mana: u32,
    }

    assert_eq!(decode(&encode(Via(Old { hp: 7, gone: 1 }))), Ok(Via(New { health: 7, mana: 0 })));
}

#[test]
fn a_type_that_borrows_its_text_can_be_long() {
    #[derive(Serialize, Debug, Clone, PartialEq)]
    struct Text(String);

    impl de::Visitor<'_> for Text {
        type Value = Self;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_str<E>(self, text: &str) -> Result<Self, E> {
            Ok(Self(text.to_owned()))
        }
    }

    impl<'de> Deserialize<'de> for Text {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_str(Self(String::new()))
        }
    }

    assert_survives(Via(Text("x".repeat(5000))));
}

#[test]
fn a_failing_serialize_fails_the_field_with_its_reason() {
    #[derive(Deserialize)]
    struct Poisoned;

    impl Serialize for Poisoned {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(ser::Error::custom("the lock is poisoned"))
        }
    }

    assert_eq!(try_encode(Via(Poisoned)), Err(WriteError::Failed("the lock is poisoned".into())));
}

#[test]
fn what_could_not_be_read_back_is_not_written() {
    #[derive(Serialize, Deserialize)]
    struct Lopsided {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        items: Vec<u8>,
    }

    assert!(try_encode(Via(Lopsided { items: vec![1] })).is_ok());
    let error = try_encode(Via(Lopsided { items: vec![] })).unwrap_err();
    assert_eq!(error.to_string(), "it could not be read back: missing field `items`");
}

#[test]
fn the_writer_and_the_reader_stop_at_the_same_depth() {
    let nest = |depth| Via((0..depth).fold(json!(1), |inner, _| json!([inner])));
    assert_survives(nest(MAX_DEPTH));
    assert_eq!(try_encode(nest(MAX_DEPTH + 1)), Err(Limit::Depth.into()));

    let too_deep = bytes(&format!("8200 {} 01", "81".repeat(129)));
    assert_eq!(decode::<Via<serde_json::Value>>(&too_deep), Err(Limit::Depth.into()));
}

#[test]
fn a_false_count_allocates_nothing() {
    let payload = bytes("0900 9b 00000000ffffffff");
    let allocations = allocation_counter::measure(|| {
        assert_eq!(
            decode::<Via<Vec<u64>>>(&payload),
            Err(ReadError::invalid("it holds damaged CBOR"))
        );
    });
    assert!(allocations.bytes_max < 10_000, "{allocations:?}");
}

#[test]
fn a_value_far_past_the_depth_limit_is_refused_before_the_stack_runs_out() {
    #[derive(Deserialize)]
    struct Bottomless;

    impl Serialize for Bottomless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq([Self])
        }
    }

    assert_eq!(try_encode(Via(Bottomless)), Err(Limit::Depth.into()));
}

#[test]
fn an_entity_of_any_engine_is_a_reference_whatever_its_form_in_serde() {
    #[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
    struct Entity {
        index: u32,
        generation: u32,
    }

    enum Engine {}

    everstate::entity_value!(
        Entity,
        engine = Engine,
        to_handle = |Entity { index, generation }| Handle { index, generation },
        from_handle = |Handle { index, generation }| Entity { index, generation },
    );

    #[derive(Stateful, Default, Debug, PartialEq)]
    #[persist]
    struct Squad(#[value(serde)] Vec<(Entity, Option<Entity>)>);

    let entity = |index| Entity { index, generation: 2 };
    let mut state = EntityState::<Engine>::default();
    let blob = state.write(&[&Squad(vec![(entity(1), Some(entity(2)))])]).unwrap();
    let payload = bytes("1200 81 82 d9e5e044 00000000 d9e5e144 00000000");
    assert_eq!(everstate::blob::entry(&blob, "Squad.0").unwrap(), payload);

    let (mut targets, mut squad) = (state.targets().to_vec(), Squad::default());
    targets.truncate(1);
    EntityState::<Engine>::default().with_targets(targets).read(&blob, &mut [&mut squad]).unwrap();
    assert_eq!(squad, Squad(vec![(entity(1), None)]));
}
