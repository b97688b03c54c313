//! Random values, and random bytes.

use std::collections::{BTreeSet, HashMap, HashSet};

use everstate::{
    Handle, Stateful, Value,
    blob::{self, EntityState},
};
use proptest::{collection, option, prelude::*, sample::Index, test_runner::RngSeed};

use crate::fixture::{blob_of, entity, reload, write};

#[derive(Value, Default, Debug, Clone, PartialEq)]
enum Any {
    #[default]
    Nothing,
    Scalars(bool, i64, char),
    Text(Option<String>),
    Bytes(Vec<u8>),
    Entities(Option<Handle>, HashSet<Handle>),
    Set(BTreeSet<i16>),
    Serde(#[value(serde)] Vec<Result<u64, String>>),
    Next(Option<Box<Self>>),
    List(Vec<Self>),
    Map(HashMap<(String, Handle), Self>),
}

#[derive(Stateful, Default, Debug, PartialEq)]
#[persist]
struct Pair(Any, Any);

fn values() -> impl Strategy<Value = Any> {
    let handles = || (0..9u32).prop_map(entity);
    let text = || collection::vec(any::<char>(), 0..4).prop_map(String::from_iter);
    let leaves = prop_oneof![
        any::<(bool, i64, char)>().prop_map(|(a, b, c)| Any::Scalars(a, b, c)),
        option::of(text()).prop_map(Any::Text),
        collection::vec(any::<u8>(), 0..9).prop_map(Any::Bytes),
        (option::of(handles()), collection::hash_set(handles(), 0..4))
            .prop_map(|(one, many)| Any::Entities(one, many)),
        collection::btree_set(any::<i16>(), 0..4).prop_map(Any::Set),
        collection::vec(proptest::result::maybe_ok(any::<u64>(), text()), 0..3)
            .prop_map(Any::Serde),
    ];
    leaves.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            option::of(inner.clone().prop_map(Box::new)).prop_map(Any::Next),
            collection::vec(inner.clone(), 0..4).prop_map(Any::List),
            collection::hash_map((text(), handles()), inner, 0..4).prop_map(Any::Map),
        ]
    })
}

/// Reads it every way. It takes little memory, and whatever is read can be saved again.
fn assert_harmless(blob: &[u8]) {
    let mut pair = Pair::default();
    let allocations = allocation_counter::measure(|| {
        let first = blob::entries(blob).map(|entries| entries.into_iter().next());
        if let Ok(Some(first)) = &first {
            assert_eq!(blob::entry(blob, first.name).as_ref(), Some(&first.payload));
        }
        assert_eq!(EntityState::new().read(blob, &mut [&mut pair]).is_ok(), first.is_ok());
        assert_eq!(EntityState::new().read_from(blob, &mut [&mut pair]).is_ok(), first.is_ok());
    });
    assert!(allocations.bytes_max < 1 << 20, "{allocations:?}");
    assert_eq!(reload(&pair), pair);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_comes_back_and_is_written_alike(first in values(), second in values()) {
        let pair = Pair(first, second);
        let loaded = reload(&pair);
        prop_assert_eq!(write(&loaded), write(&pair));
        prop_assert_eq!(loaded, pair);
    }

    #[test]
    fn any_bytes_are_harmless(
        tag in 0..10u8,
        noise in collection::vec(prop_oneof![0..3u8, Just(255), any::<u8>()], 0..60),
    ) {
        assert_harmless(&noise);
        assert_harmless(&blob_of(&[("Pair.0", &[&[tag, 0, 0, 0], &noise[..]].concat())]));
    }

    #[test]
    fn any_damage_is_harmless(
        value in values(),
        damage in collection::vec((any::<Index>(), prop_oneof![Just(255), any::<u8>()]), 1..4),
    ) {
        let mut blob = write(&Pair(value, Any::Nothing));
        for (place, byte) in damage {
            *place.get_mut(&mut blob) = byte;
        }
        assert_harmless(&blob);
    }
}
