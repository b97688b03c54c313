//! The limits on depth and memory, which the writer and the reader share.

use std::collections::{BTreeMap, HashSet};

use everstate::{
    Value,
    value::{Limit, MAX_DEPTH, MAX_MEMORY, ReadError, Reader, Writer},
};

use crate::fixture::{assert_survives, bytes, decode, encode, round_trip, try_encode};

/// Both sides take `depth` levels, and both refuse one more.
#[track_caller]
fn assert_deepest<T>(depth: u32, leaf: T, wrap: fn(T) -> T, prefix: &str)
where
    T: Value + Clone + PartialEq + std::fmt::Debug,
{
    let deepest = (0..depth).fold(leaf, |inner, _| wrap(inner));
    assert_survives(deepest.clone());
    assert_eq!(try_encode(wrap(deepest.clone())), Err(Limit::Depth.into()));
    assert_eq!(decode::<T>(&[bytes(prefix), encode(deepest)].concat()), Err(Limit::Depth.into()));
}

#[derive(Value, Debug, Clone, PartialEq)]
enum Nest {
    End,
    Boxed(Box<Self>),
    List(Vec<Self>),
    Map(BTreeMap<(), Self>),
}

#[derive(Value, Debug, Clone, PartialEq)]
struct Chain(Option<Box<Self>>);

#[test]
fn boxes_and_collections_nest_up_to_the_limit() {
    assert_deepest(MAX_DEPTH, Nest::End, |inner| Nest::Boxed(inner.into()), "01000000");
    assert_deepest(MAX_DEPTH, Nest::End, |inner| Nest::List(vec![inner]), "02000000 0100");
    let map = |inner| Nest::Map([((), inner)].into());
    assert_deepest(MAX_DEPTH, Nest::End, map, "03000000 01 01 01000000 01 0000 8407");
}

#[test]
fn a_box_that_is_not_there_is_no_level() {
    assert_deepest(MAX_DEPTH, Chain(None), |inner| Chain(Some(inner.into())), "01");
}

#[test]
fn endless_nesting_does_not_overflow_the_stack() {
    assert_eq!(decode::<Chain>(&[1; 65_535]), Err(Limit::Depth.into()));
    assert_eq!(decode::<Nest>(&[1, 0, 0, 0].repeat(16_000)), Err(Limit::Depth.into()));
}

#[test]
fn neighbours_do_not_add_up_to_depth() {
    assert_survives(vec![Chain(Some(Chain(None).into())); 1000]);
}

const PAGE: usize = 4096;
const PAGES: usize = MAX_MEMORY / PAGE;

/// Takes much memory and no bytes.
#[derive(Clone)]
struct Page {
    _memory: [u8; PAGE],
}

const BLANK: Page = Page { _memory: [0; PAGE] };

impl Value for Page {
    fn describe(_: &mut everstate::value::Types) -> everstate::value::Type {
        everstate::value::Type::Opaque
    }

    fn write(&self, _: &mut Writer<'_>) {}

    fn read(_: &mut Reader<'_>) -> Result<Self, ReadError> {
        Ok(BLANK)
    }
}

fn list_of(count: usize) -> Vec<u8> {
    [&[0xff, 0xff], &(count as u32).to_le_bytes()[..]].concat()
}

#[test]
fn a_field_can_take_memory_up_to_the_limit() {
    let pages = || vec![BLANK; PAGES];
    assert_eq!(encode(pages()), list_of(PAGES));
    assert_eq!(decode::<Vec<Page>>(&list_of(PAGES)).map(|pages| pages.len()), Ok(PAGES));

    assert_eq!(try_encode((Box::new(0u8), pages())), Err(Limit::Memory.into()));
    let over = decode::<(Box<u8>, Vec<Page>)>(&[vec![0], list_of(PAGES)].concat());
    assert_eq!(over.err(), Some(Limit::Memory.into()));
}

#[test]
fn a_list_has_no_spare_room() {
    let (one, many): (Vec<u64>, Vec<u64>) = round_trip((vec![0], vec![0; 1025]));
    assert_eq!((one.capacity(), many.capacity()), (1, 1025));
    assert_eq!(round_trip(vec![BLANK; 5]).capacity(), 5);
}

#[test]
fn a_box_that_is_not_there_takes_no_memory() {
    assert_eq!(round_trip(vec![None::<Box<Page>>; PAGES + 1]).len(), PAGES + 1);
}

#[test]
fn a_false_count_allocates_nothing() {
    let allocations = allocation_counter::measure(|| {
        let ends = [
            decode::<Vec<u8>>(&list_of(MAX_MEMORY)).err(),
            decode::<Vec<u64>>(&list_of(1 << 20)).err(),
            decode::<HashSet<u64>>(&list_of(1 << 20)).err(),
            decode::<String>(&list_of(u32::MAX as usize)).err(),
            decode::<BTreeMap<u8, u8>>(&bytes("01 01 00001000")).err(),
        ];
        assert!(ends.iter().all(|end| matches!(end, Some(ReadError::End { .. }))), "{ends:?}");
        assert_eq!(decode::<Vec<()>>(&list_of(u32::MAX as usize)), Err(Limit::Memory.into()));
    });
    assert!(allocations.bytes_max < 10_000, "{allocations:?}");
}
