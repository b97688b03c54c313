//! The types that are values without a derive.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    marker::PhantomData,
    num::NonZero,
    time::Duration,
};

use everstate::value::ReadError;
use glam::*;

use crate::fixture::{assert_spelled, assert_survives, bytes, decode, encode, round_trip};

#[test]
fn integers_have_their_own_width() {
    assert_spelled((1u8, 2u16, 3u32, 4u64), "01 0200 03000000 0400000000000000");
    assert_spelled((-1i8, -2i16, -3i32, -4i64), "ff feff fdffffff fcffffffffffffff");
    assert_spelled((1usize, -1isize), "0100000000000000 ffffffffffffffff");
    assert_spelled(1u128, "0100000000000000 0000000000000000");
    assert_spelled(i128::MIN, "0000000000000000 0000000000000080");
    let non_zero =
        (NonZero::<u8>::MIN, NonZero::<u16>::MAX, NonZero::<u32>::MIN, NonZero::<u64>::MAX);
    assert_spelled(non_zero, "01 ffff 01000000 ffffffffffffffff");
}

#[test]
fn floats_keep_every_bit() {
    assert_spelled((1.5f32, -2f64), "0000c03f 00000000000000c0");
    for bits in [0x8000_0000, 0xffc0_1234, 1] {
        assert_eq!(round_trip(f32::from_bits(bits)).to_bits(), bits);
    }
    assert_eq!(round_trip(-0f64).to_bits(), 1 << 63);
}

#[test]
fn any_byte_but_zero_is_true() {
    assert_spelled((false, true), "00 01");
    assert_eq!(decode(&[2, 255]), Ok((true, true)));
}

#[test]
fn characters_and_durations() {
    assert_spelled('🚀', "80f60100");
    assert_spelled(Duration::new(2, 3), "0200000000000000 03000000");
    assert_survives(Duration::MAX);
}

#[test]
fn bytes_that_the_type_cannot_hold_are_invalid() {
    let errors = [
        decode::<char>(&bytes("00d80000")).err(),
        decode::<NonZero<u8>>(&[0]).err(),
        decode::<Duration>(&bytes("ffffffffffffffff 00ca9a3b")).err(),
        decode::<String>(&bytes("0200 ff")).err(),
        decode::<BTreeMap<u8, u8>>(&bytes("02 01 00000000")).err(),
        decode::<BTreeMap<u8, u8>>(&bytes("01 01 ffffffff")).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(ReadError::Invalid(_)))), "{errors:?}");
}

#[test]
fn a_string_counts_one_more_than_its_bytes() {
    assert_spelled("é".to_owned(), "0300 c3a9");
    assert_spelled(String::new(), "0100");
    assert_eq!(decode(&[0, 0]), Ok(String::new()));
}

#[test]
fn an_option_has_a_tag_unless_it_holds_a_string() {
    assert_spelled((None::<u8>, Some(7u8)), "00 0107");
    assert_spelled((None::<String>, Some(String::new())), "0000 0100");
    assert_spelled([None, Some(None), Some(Some(7u8))], "00 0100 010107");
    assert_spelled([None, Some(None), Some(Some(String::new()))], "00 010000 010100");
}

#[test]
fn a_box_leaves_no_trace() {
    assert_spelled(Box::new(7u8), "07");
    assert_spelled([None, Some(Box::new(7u8))], "00 0107");
    assert_spelled([None, Some(Box::new(Box::new(String::new())))], "0000 0100");
}

#[test]
fn tuples_and_arrays_have_no_count() {
    assert_spelled(((), PhantomData::<str>, [0u8; 0]), "");
    assert_spelled([[1u16, 2], [3, 4]], "0100 0200 0300 0400");
    assert_spelled([7u16; 200], &"0700".repeat(200));
    let twelve = (0u8, 1u8, 2u8, 3u8, 4u8, 5u8, 6u8, 7u8, 8u8, 9u8, 10u8, 11u8);
    assert_spelled(twelve, "000102030405060708090a0b");
}

#[test]
fn a_large_array_fits_on_the_stack() {
    assert!(round_trip(Box::new([7u16; 32 * 32 * 32])).iter().all(|&block| block == 7));
}

#[test]
fn lists_and_sets_count_their_items() {
    const ITEMS: &str = "0200 0100 0200";
    assert_spelled(Vec::<u16>::new(), "0000");
    assert_spelled(vec![1u16, 2], ITEMS);
    assert_spelled(Box::<[u16]>::from([1, 2]), ITEMS);
    assert_spelled(BTreeSet::from([2u16, 1]), ITEMS);
    assert_spelled(HashSet::from([2u16, 1]), ITEMS);
    let mut wrapped = VecDeque::from([2u16]);
    wrapped.push_front(1);
    assert_spelled(wrapped, ITEMS);
    assert_spelled(vec![(); 3], "0300");
}

#[test]
fn a_length_from_65535_up_takes_six_bytes() {
    for (count, length) in [(65_534, "feff"), (65_535, "ffff ffff0000"), (65_536, "ffff 00000100")]
    {
        let (list, text) = (vec![true; count], "\u{1}".repeat(count - 1));
        assert!(encode(list.clone()) == [bytes(length), vec![1; count]].concat());
        assert!(encode(vec![1u8; count]) == encode(list.clone()));
        assert!(encode(text.clone()) == [bytes(length), vec![1; count - 1]].concat());
        assert_survives((list, vec![1u8; count], Some(text), 7u8));
    }
}

#[test]
fn so_does_the_length_of_a_key_or_a_value_in_a_map() {
    for (size, length) in [(65_534, "feff"), (65_535, "ffff ffff0000"), (65_536, "ffff 00000100")] {
        let item = vec![9u8; size - 2];
        let prefixed = [bytes(length), encode(item.clone())].concat();
        let map = HashMap::from([(item.clone(), item)]);
        assert!(encode(map.clone()) == [bytes("01 01 01000000 01"), prefixed.repeat(2)].concat());
        assert_survives((map, 7u8));
    }
}

#[test]
fn a_map_has_a_header_and_prefixed_items() {
    assert_spelled(BTreeMap::<u8, u8>::new(), "01 01 00000000");
    assert_spelled(HashMap::from([(1u8, 2u16)]), "01 01 01000000  01 0100 01 0200 0200");
}

#[test]
fn a_maps_items_apply_in_order_and_any_other_operation_removes() {
    let payload = bytes(
        "01 00 05000000  01 0100 01 0100 0a  01 0100 02 0100 0b  00 0100 01 0000  07 0100 09 0100 ff  01 0200 02ee 0200 0cee",
    );
    assert_eq!(decode(&payload), Ok(BTreeMap::from([(2u8, 12u8)])));
    assert_eq!(decode(&payload), Ok(HashMap::from([(2u8, 12u8)])));
}

#[test]
fn a_key_cannot_read_into_its_value() {
    let error = decode::<BTreeMap<u16, u8>>(&bytes("01 01 01000000  01 0100 01 0100 02"));
    assert!(
        matches!(error, Err(ReadError::End { offset: 9, wanted: 2, left: 1, .. })),
        "{error:?}"
    );
}

#[test]
fn hashed_items_are_sorted_by_their_bytes_and_ordered_ones_by_their_order() {
    assert_spelled(HashSet::from([1u16, 256]), "0200 0001 0100");
    assert_spelled(BTreeSet::from([1u16, 256]), "0200 0100 0001");
    assert_spelled(
        HashMap::from([(-1i8, ()), (1, ())]),
        "01 01 02000000 01 0100 01 0000 01 0100 ff 0000",
    );
}

#[test]
fn equal_hashed_collections_give_equal_bytes() {
    let item = |key: u32| (key.to_string(), (0..key).collect::<HashSet<_>>());
    let forwards: HashMap<_, _> = (0..40).map(item).collect();
    let backwards: HashMap<_, _> = (0..40).rev().map(item).collect();
    assert_eq!(encode(forwards.clone()), encode(backwards));
    assert_survives(forwards);
}

#[test]
fn glam_types_are_their_numbers_in_order() {
    macro_rules! assert_numbers {
        ($from:ident: $($ty:ident [$number:ty; $count:literal]),*) => {$(
            let numbers: [$number; $count] = std::array::from_fn(|index| index as $number);
            assert_spelled($ty::$from(&numbers), &hex::encode(encode(numbers)));
        )*};
    }
    assert_numbers!(from_slice: Vec2 [f32; 2], Vec3 [f32; 3], Vec3A [f32; 3], Vec4 [f32; 4], Quat [f32; 4]);
    assert_numbers!(from_slice: DVec2 [f64; 2], DVec3 [f64; 3], DVec4 [f64; 4], DQuat [f64; 4]);
    assert_numbers!(from_slice: IVec2 [i32; 2], IVec3 [i32; 3], IVec4 [i32; 4]);
    assert_numbers!(from_slice: UVec2 [u32; 2], UVec3 [u32; 3], UVec4 [u32; 4]);
    assert_numbers!(from_cols_slice: Mat2 [f32; 4], Mat3 [f32; 9], Mat3A [f32; 9], Mat4 [f32; 16]);
    assert_numbers!(from_cols_slice: DMat2 [f64; 4], DMat3 [f64; 9], DMat4 [f64; 16]);
    assert_numbers!(from_cols_slice: Affine2 [f32; 6], Affine3A [f32; 12]);
}
