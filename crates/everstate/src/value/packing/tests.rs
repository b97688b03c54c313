use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use glam::{DQuat, Quat, Vec3};

use super::*;
use crate::value::{
    Buffer, Encoded, Field, Handle, Reader, Types, Value, Variant, custom::describe_custom,
};

const NONE: PackingOptions = PackingOptions::NONE;

fn range(least: i128, most: i128) -> PackingOptions {
    PackingOptions { range: Some((Number::Integer(least), Number::Integer(most))), ..NONE }
}

fn precision(step: f64) -> PackingOptions {
    PackingOptions { precision: Some(step), ..NONE }
}

fn grid(least: f64, most: f64, step: f64) -> PackingOptions {
    PackingOptions { range: Some((Number::Float(least), Number::Float(most))), ..precision(step) }
}

fn rotation(bits: u8) -> PackingOptions {
    PackingOptions { rotation_bits: Some(bits), ..NONE }
}

fn ty<T: Value>() -> Type {
    T::describe(&mut Types::default())
}

fn packing<T: Value>(options: PackingOptions) -> Packing {
    Packing::new(&options, &ty::<T>()).unwrap().unwrap()
}

fn encode<T: Value>(value: &T) -> Vec<u8> {
    Buffer::default().encode(|writer| value.write(writer)).unwrap().bytes.to_vec()
}

fn decode<T: Value>(bytes: &[u8]) -> T {
    Reader::new(Encoded { bytes, links: &[] }).read().unwrap()
}

/// Packs and unpacks a value, asserting the rules that apply to every value. Returns the bytes that arrive,
/// the size on the wire, and whether the value was clamped.
fn send_bytes(packing: &Packing, bytes: &[u8]) -> (Vec<u8>, usize, bool) {
    let (mut wire, mut received, mut relayed) = (vec![0xaa], vec![0xbb], Vec::new());
    let was_clamped = packing.pack(bytes, &mut wire);
    assert_eq!(wire.remove(0), 0xaa);
    assert!(packing.unpack(&wire, &mut received, bytes.len() - 1).is_err());
    packing.unpack(&wire, &mut received, bytes.len()).unwrap();
    assert_eq!(received.remove(0), 0xbb);
    assert_eq!(received.len(), bytes.len());
    assert!(packing.fixed_size().is_none_or(|size| size == wire.len()));
    assert!(!packing.pack(&received, &mut relayed));
    assert_eq!(relayed, wire, "{packing:?} drifts on {bytes:?}");
    (received, wire.len(), was_clamped)
}

fn send<T: Value>(options: PackingOptions, value: T) -> (T, usize, bool) {
    let (bytes, size, was_clamped) = send_bytes(&packing::<T>(options), &encode(&value));
    (decode(&bytes), size, was_clamped)
}

/// `Leaf(u8)`, `Link(Option<Box<Self>>)` or `Keyed(BTreeMap<Self, Self>)`.
fn tree() -> Type {
    let this = || Box::new(Type::Recursive(0));
    let variant = |tag, ty| Variant::new("", tag, vec![Field::new("0", ty)]);
    let (link, keyed) = (Type::Option(this()), Type::Map(this(), this()));
    Type::Enum(vec![variant(-7, Type::U8), variant(1, link), variant(0, keyed)])
}

#[test]
fn options_that_cannot_work_say_why() {
    assert!(Packing::new(&NONE, &Type::Opaque).unwrap().is_none());
    for (options, ty, reason) in [
        (range(5, 4), Type::U8, "5..=4 holds one value or none"),
        (grid(1.0, 1.0 + 1e-12, 1e-13), Type::F32, "holds one value or none"),
        (grid(0.0, f64::NAN, 1.0), Type::F32, "not finite"),
        (range(-1, 4), Type::U8, "`u8`: write whole numbers within 0..=255"),
        (range(0, 128), Type::I8, "within -128..=127"),
        (grid(0.0, 1.5, 0.5), ty::<(f32, u8)>(), "whole numbers"),
        (grid(0.0, 1e39, 1e35), Type::F32, "does not fit the field's `f32`"),
        (precision(0.0), Type::F32, "above 0"),
        (precision(f64::NAN), Type::F32, "above 0"),
        (precision(1e-10), Type::F64, "too fine"),
        (grid(0.0, 1e4, 1e-6), Type::F32, "too fine"),
        (grid(-1e300, 1e300, 1e-300), Type::F64, "too fine"),
        (range(0, 1), Type::F32, "needs a step"),
        (rotation(3), ty::<Quat>(), "4..=16"),
        (rotation(17), ty::<Quat>(), "4..=16"),
        (rotation(9), ty::<Vec3>(), "no rotation"),
        (precision(0.1), ty::<(u8, Quat)>(), "no float"),
        (range(0, 1), ty::<(BTreeSet<u8>, BTreeMap<u8, char>)>(), "no integer"),
        (range(0, 1), Type::Opaque, "no known shape"),
        (range(0, 1), Type::Recursive(0), "no known shape"),
    ] {
        let error = Packing::new(&options, &ty).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn integers_take_the_bits_they_need_and_never_wrap() {
    assert_eq!(send(range(-4, 3), [-4i32, 3, 0, 1, 2, -1, -2, 3]).1, 3);
    assert_eq!(send(range(0, 100), 100u64), (100, 1, false));
    assert_eq!(send(range(-5, 100), (-6i8, 300i16)), ((-5, 100), 2, true));
    assert_eq!(send(range(1, 9), u128::MAX), (9, 1, true));
    let widest = (true, i128::MIN, i128::MAX, -1i128);
    assert_eq!(send(range(i128::MIN, i128::MAX), widest), (widest, 49, false));
}

#[test]
fn floats_keep_their_ends_zero_and_round_decimals() {
    let values = [-3.157f32, 2.713, 0.0, 0.07];
    assert_eq!(send(grid(-3.157, 2.713, 0.01), values), (values, 5, false));
    assert_eq!(send(grid(0.0, 2.55, 0.01), 2.55f32), (2.55, 1, false));
    assert_eq!(send(grid(0.0, 0.3, 1.0), [0.0, 0.3]), ([0.0, 0.3], 1, false));
    assert_eq!(send(precision(0.1), (0.3f64, -6.4f32, 9u16)), ((0.3, -6.4, 9), 4, false));
}

#[test]
fn floats_that_do_not_fit_are_clamped() {
    for (sent, received) in [(f32::NAN, 2.0), (f32::INFINITY, 5.0), (-1.0, 2.0), (5.01, 5.0)] {
        assert_eq!(send(grid(2.0, 5.0, 0.1), sent), (received, 1, true));
    }
    assert_eq!(send(precision(0.5), f64::NAN), (0.0, 1, true));
    assert_eq!(send(precision(0.5), f64::MIN), (-2f64.powi(47), 7, true));
    assert_eq!(send(precision(1e38), f32::INFINITY), (f32::MAX, 1, true));
}

#[test]
fn a_float_is_off_by_half_a_step_at_most() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let scale = 10f64.powi(rng.i32(-3..7));
        let least = (rng.f64() - 0.7) * scale;
        let most = least + (0.01 + rng.f64()) * scale;
        let step = [1.0, 0.25, rng.f64() + 0.1][rng.usize(..3)] * scale / 10f64.powi(rng.i32(0..9));
        let options =
            if step < 1e-9 || rng.bool() { grid(least, most, step) } else { precision(step) };
        for number in
            [least, most, least + rng.f64() * (most - least), (least + step / 3.0).min(most)]
        {
            let ((single, double), _, was_clamped) = send(options, (number as f32, number));
            let rounding = 2.0 * scale * f64::from(f32::EPSILON);
            assert!(!was_clamped);
            assert!((f64::from(single) - number).abs() <= step / 2.0 + rounding);
            assert!((double - number).abs() <= step / 2.0 + scale * 1e-15);
            if options.range.is_some() && (number == least || number == most) {
                assert_eq!((single, double), (number as f32, number));
            }
        }
    }
}

#[test]
fn rotations_stay_close_and_do_not_drift() {
    let mut rng = Rng::with_seed(2);
    for bits in 4..=16 {
        let mut worst = 0f64;
        for _ in 0..1500 {
            // Parts of nearly the same size are the hard case.
            let spread = [2.0, 2.0, 8.0 / f64::from(1 << bits), 1e-6][rng.usize(..4)];
            let parts = [0; 4].map(|_| f64::from(rng.i8(-1..=1)) + (rng.f64() - 0.5) * spread);
            let sent = DQuat::from_array(parts);
            let ((single, double), _, was_clamped) = send(rotation(bits), (sent.as_quat(), sent));
            assert!(!was_clamped && (single.length() - 1.0).abs() < 1e-6);
            worst = worst.max(2.0 * sent.normalize().dot(double).abs().min(1.0).acos());
        }
        println!("{bits} bits: {:.4} degrees", worst.to_degrees());
        assert!(worst.to_degrees() < 300.0 / f64::from(1 << bits));
    }
}

#[test]
fn plain_rotations_are_exact_and_broken_ones_are_the_identity() {
    assert_eq!(send(rotation(10), Quat::IDENTITY), (Quat::IDENTITY, 4, false));
    let quarter = Quat::from_rotation_y(std::f32::consts::FRAC_PI_2);
    assert!(send(rotation(4), quarter).0.abs_diff_eq(quarter, 1e-6));
    assert_eq!(send(rotation(10), DQuat::IDENTITY * -1e300), (DQuat::IDENTITY, 4, false));
    for part in [0.0, f32::NAN, f32::INFINITY] {
        let broken = Quat::from_array([part, 0.0, 0.0, 0.0]);
        assert_eq!(send(rotation(10), broken), (Quat::IDENTITY, 4, true));
    }
}

type Mixed = (
    Option<u16>,
    (Option<String>, Option<Handle>, Handle, char, bool, Vec<()>),
    Vec<(f32, Option<[i16; 3]>, String)>,
    BTreeMap<(u32, bool), Vec<u16>>,
    (BTreeSet<u16>, BTreeMap<(), ()>, Quat),
);

fn mixed() -> (Packing, Mixed) {
    let options = PackingOptions { rotation_bits: Some(9), ..grid(0.0, 100.0, 0.5) };
    let value = (
        Some(3),
        (None, None, Handle { index: 1, generation: 2 }, 'é', true, vec![(); 3]),
        vec![(1.5, Some([1, 2, 3]), "one".to_owned()), (99.0, None, String::new())],
        BTreeMap::from([((5000, true), vec![7; 3]), ((6000, false), Vec::new())]),
        (BTreeSet::from([500, 600]), BTreeMap::from([((), ())]), Quat::IDENTITY),
    );
    (packing::<Mixed>(options), value)
}

#[test]
fn everything_else_comes_back_byte_for_byte() {
    let (packing, mut value) = mixed();
    for length in [0, 32_766, 32_767, 65_534, 65_535, 70_000] {
        value.3.insert((1, true), vec![9; length]);
        value.1.0 = Some("x".repeat(length));
        let bytes = encode(&value);
        assert!(send_bytes(&packing, &bytes).0 == bytes);
    }
    let ty = Type::Tuple(vec![Type::U8, describe_custom("a", 1, &[]), Type::Dropped, Type::Cbor]);
    let bytes = [1, 3, 0, 1, 0, 200, 1, 0, 201];
    assert_eq!(send_bytes(&Packing::new(&range(0, 1), &ty).unwrap().unwrap(), &bytes).0, bytes);
}

#[test]
fn each_item_starts_on_a_byte() {
    let mut wire = Vec::new();
    packing::<(u8, Vec<u32>)>(range(0, 7)).pack(&encode(&(5u8, vec![1u32, 2, 7])), &mut wire);
    assert_eq!(wire, [5, 3, 1, 2, 7]);
}

#[test]
fn a_type_that_is_its_own_key_is_exact_there() {
    let packing = Packing::new(&range(0, 3), &tree()).unwrap().unwrap();
    let keyed = |value: u8| encode(&(0i32, BTreeMap::from([((-7i32, 200u8), (-7i32, value))])));
    assert_eq!(send_bytes(&packing, &keyed(200)), (keyed(3), 4, true));
}

#[test]
fn the_deepest_value_passes_and_an_endless_one_fails() {
    let packing = Packing::new(&range(0, 3), &tree()).unwrap().unwrap();
    let chain = |links| [[1, 0, 0, 0, 1].repeat(links), vec![1, 0, 0, 0, 0]].concat();
    let walk = move || {
        assert!(!send_bytes(&packing, &chain(MAX_DEPTH as usize)).2);
        assert!(packing.pack(&chain(10_000), &mut Vec::new()));
        let links = [0b0110_1101, 0b1101_1011, 0b1011_0110].repeat(10_000);
        let error = packing.unpack(&links, &mut Vec::new(), usize::MAX).unwrap_err();
        assert!(error.to_string().contains("too deeply"));
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(walk).unwrap().join().unwrap();
}

#[test]
fn bytes_of_another_type_keep_a_fixed_size() {
    let packing = packing::<[u16; 3]>(range(0, 1000));
    for bytes in [&[1; 5][..], &[1; 7]] {
        let mut wire = vec![9];
        assert!(packing.pack(bytes, &mut wire));
        assert_eq!(wire, [9, 0, 0, 0, 0]);
    }
}

#[test]
fn hostile_bytes_give_an_error_or_a_value_in_range() {
    let mut rng = Rng::with_seed(3);
    let (mixed, value) = mixed();
    let (bytes, mut wire) = (encode(&value), Vec::new());
    mixed.pack(&bytes, &mut wire);
    let numbers = packing::<(f32, i8, Quat, f64)>(PackingOptions {
        rotation_bits: Some(4),
        ..grid(-3.0, 70.0, 0.3)
    });
    let tree = Packing::new(&range(0, 2), &tree()).unwrap().unwrap();
    let all = [mixed, numbers, tree, packing::<f32>(precision(1e30))];
    let mut accepted = [0; 4];
    for _ in 0..20_000 {
        let mut hostile = match rng.u8(..3) {
            0 => bytes.clone(),
            1 => wire.clone(),
            _ => (0..rng.usize(1..12)).map(|_| rng.u8(..)).collect(),
        };
        let at = rng.usize(..hostile.len());
        hostile[at..].iter_mut().take(rng.usize(1..6)).for_each(|byte| *byte = rng.u8(..) | 0x80);
        for (packing, accepted) in all.iter().zip(&mut accepted) {
            packing.pack(&hostile, &mut Vec::new());
            let mut out = Vec::new();
            match packing.unpack(&hostile, &mut out, 500) {
                Ok(()) => assert!(out.len() <= 500 && !send_bytes(packing, &out).2),
                Err(_) => assert!(out.is_empty()),
            }
            *accepted += usize::from(!out.is_empty());
        }
    }
    assert!(accepted.iter().all(|&count| count > 20), "{accepted:?}");
}

#[test]
fn a_huge_count_costs_nothing() {
    let wire = [0, 0xff, 0xff, 0xff, 0xff, 0x07];
    let unpack = |packing: Packing| {
        let mut out = Vec::new();
        let result = packing.unpack(&wire, &mut out, usize::MAX);
        assert!(out.capacity() < 100);
        result.is_ok()
    };
    assert!(unpack(packing::<(u8, Vec<[(); 9]>)>(range(0, 1))));
    assert!(!unpack(packing::<(u8, Vec<u8>)>(range(0, 1))));
    assert!(!unpack(packing::<(u8, String)>(range(0, 1))));
    assert!(!unpack(packing::<(u8, BTreeMap<(), ()>)>(range(0, 1))));
}

#[test]
fn steady_use_does_not_allocate() {
    let (packing, value) = mixed();
    let (bytes, mut wire, mut out) =
        (encode(&value), Vec::with_capacity(999), Vec::with_capacity(999));
    let counted = allocation_counter::measure(|| {
        packing.pack(&bytes, &mut wire);
        packing.unpack(&wire, &mut out, 999).unwrap();
    });
    assert_eq!(counted.count_total, 0);
}
