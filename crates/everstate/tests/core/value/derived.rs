//! Structs and enums that derive `Value`.

use std::{collections::BTreeMap, marker::PhantomData};

use everstate::{Value, value::ReadError};

use crate::fixture::{assert_spelled, assert_survives, bytes, decode, encode, round_trip};

#[test]
fn a_struct_is_its_fields_in_order() {
    #[derive(Value, Debug, Clone, PartialEq)]
    struct Item {
        name: String,
        r#type: Kind,
        nothing: Nothing,
    }

    #[derive(Value, Debug, Clone, PartialEq)]
    struct Kind(u8, u16);

    #[derive(Value, Debug, Clone, PartialEq)]
    struct Nothing;

    assert_spelled(
        Item { name: "a".into(), r#type: Kind(1, 2), nothing: Nothing },
        "020061 01 0200",
    );
}

#[test]
fn a_struct_around_a_string_needs_a_tag_in_an_option() {
    #[derive(Value, Debug, Clone, PartialEq)]
    struct Name(String);

    assert_spelled([None, Some(Name(String::new()))], "00 010100");
}

#[test]
fn a_skipped_field_takes_no_bytes_and_reads_as_its_default() {
    #[derive(Value)]
    struct Cached<T>(#[value(skip)] T, u8);

    assert_eq!(encode(Cached("no value", 7)), [7]);
    let Cached(skipped, kept) = round_trip(Cached("no value", 7));
    assert_eq!((skipped, kept), ("", 7));
}

#[derive(Value, Debug, Clone, PartialEq)]
#[repr(i16)]
enum Order {
    Wait,
    Move(u8, u8) = 10,
    Say { text: String },
    Flee = -2,
    Hide,
}

#[test]
fn an_enum_is_its_discriminant_and_then_its_fields() {
    assert_spelled(Order::Wait, "00000000");
    assert_spelled(Order::Move(1, 2), "0a000000 01 02");
    assert_spelled(Order::Say { text: "a".into() }, "0b000000 020061");
    assert_spelled([Order::Flee, Order::Hide], "feffffff ffffffff");
}

#[test]
fn a_discriminant_can_be_any_constant() {
    #[derive(Value, Debug, Clone, PartialEq)]
    #[repr(u64)]
    enum Flag {
        Low = Self::BASE << 1,
        High = i32::MAX as u64,
    }

    impl Flag {
        const BASE: u64 = 2;
    }

    assert_spelled([Flag::Low, Flag::High], "04000000 ffffff7f");
}

#[test]
fn an_unknown_variant_is_reported() {
    #[derive(Value, Debug, PartialEq)]
    enum Never {}

    assert_eq!(decode::<Order>(&bytes("01000000")), Err(ReadError::UnknownVariant(1)));
    assert_eq!(decode::<Never>(&bytes("00000000")), Err(ReadError::UnknownVariant(0)));
}

#[test]
fn a_type_can_contain_itself() {
    #[derive(Value, Debug, Clone, PartialEq)]
    struct Tree<T> {
        item: T,
        next: Option<Box<Self>>,
        children: BTreeMap<u8, Vec<Self>>,
    }

    let leaf = |item: u8| Tree { item, next: None, children: BTreeMap::new() };
    assert_survives(Tree {
        item: 1,
        next: Some(leaf(2).into()),
        children: [(3, vec![leaf(4)])].into(),
    });
}

#[test]
fn types_can_contain_each_other() {
    #[derive(Value, Debug, Clone, PartialEq)]
    #[value(engine = ())]
    struct Bag(Vec<Item>);

    #[derive(Value, Debug, Clone, PartialEq)]
    enum Item {
        Coin,
        Bag(Bag),
    }

    assert_spelled(Bag(vec![Item::Bag(Bag(vec![Item::Coin]))]), "0100 01000000 0100 00000000");
}

#[test]
fn parameters_need_to_be_values_only_where_they_are_written() {
    trait Unit {
        type Number;
    }

    #[derive(Debug, Clone, PartialEq)]
    struct Metres;

    impl Unit for Metres {
        type Number = u16;
    }

    #[derive(Value, Debug, Clone, PartialEq)]
    enum Path<U: Unit, const N: usize = 2> {
        Lengths([U::Number; N], PhantomData<U>),
    }

    assert_spelled(Path::<Metres>::Lengths([1, 2], PhantomData), "00000000 0100 0200");
}

#[test]
fn the_names_in_scope_do_not_matter() {
    #[expect(dead_code, reason = "they only shadow the prelude")]
    mod shadowed {
        struct Result;
        struct Option;
        struct Default;
        struct Box;
        struct Vec;
        struct Ok;
        struct Some;
        use everstate as renamed;

        #[derive(everstate::Stateful, everstate::Value, Default, Debug, Clone, PartialEq)]
        #[stateful(crate = renamed)]
        #[value(crate = renamed)]
        #[persist(event = Flipped(old, new))]
        pub(super) enum Switch {
            #[default]
            Off,
            #[deprecated]
            Broken,
        }
    }

    assert_spelled(shadowed::Switch::Off, "00000000");
}
