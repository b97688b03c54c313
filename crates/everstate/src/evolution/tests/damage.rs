//! Conversion must cope with any bytes under any saved type.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{
    cases,
    codec::{Bytes, encode},
    generate::Generator,
};
use crate::{
    Handle,
    evolution::{
        Extras,
        plan::{Default, Plan},
    },
    value::{Field, Link, Type, Variant},
};

#[test]
fn damaged_types_and_bytes_cost_little_and_never_panic() {
    on_a_small_stack(|| {
        cases((200, 10), |rng| {
            let mut random = Generator::new(rng);
            let depth = random.rng.u32(..4);
            let ty = random.ty(depth);
            let (mut saved, value) = (ty.describe(), random.value(&ty, &ty, 2));
            let mut value = encode(&ty, &value).unwrap();
            for _ in 0..random.rng.u8(..3) {
                damage_type(&mut saved, &mut random);
            }
            for _ in 0..random.rng.u8(..3) {
                damage_value(&mut value, &mut random);
            }
            let declared = if random.one_in(4) { random.ty(2) } else { ty };
            pass_through(&saved, &declared.describe(), &value)
        });
    });
}

#[test]
fn types_that_are_made_to_be_costly_are_not() {
    let list = |ty: Type| Type::List(ty.into());
    let (unit, again) = (|| Type::Tuple(Vec::new()), || Type::Recursive(0));
    let wide = |count: usize, ty: &Type| {
        let unknown = (0..count).map(|index| Field::new(&format!("x{index}"), ty.clone()));
        Type::Struct(unknown.chain([Field::new("a", unit())]).collect())
    };
    let chain = |ty| record([("a", Type::Option(again().into())), ("b", ty)]);
    let narrow = || record([("a", unit())]);
    let pairs = [
        (record([("0", again())]), list(Type::U8)),
        (list(record([("0", again())])), list(Type::U8)),
        (record([("a", again()), ("b", again())]), chain(Type::U8)),
        (record([("0", list(again()))]), list(list(Type::U8))),
        (Type::Array(unit().into(), usize::MAX), list(Type::Option(unit().into()))),
        (Type::Array(unit().into(), 1 << 31), Type::Set(unit().into())),
        (list(wide(1, &unit())), list(narrow())),
        (list(list(Type::Array(Type::String.into(), 0))), list(Type::U8)),
        (wide(2_000, &unit()), narrow()),
        (chain(Type::U8), chain(Type::U16)),
        (
            record([("a", list(again())), ("b", Type::U8)]),
            record([("a", Type::Set(again().into()))]),
        ),
        (chain(Type::U8), record([("a", Type::Option(again().into()))])),
    ];
    // The last two values nest just within the limit of a walk, as lists and as options.
    let values = [
        vec![0xff; 6],
        vec![1; 4000],
        [1, 0].repeat(2000),
        [[1, 0].repeat(505), vec![0; 508]].concat(),
        [vec![1; 505], vec![0; 507]].concat(),
    ];
    on_a_small_stack(|| {
        pass_through(&wide(200_000, &Type::U8), &narrow(), &Bytes::default());
        for (saved, declared) in &pairs {
            for bytes in values.clone() {
                pass_through(saved, declared, &Bytes { bytes, links: Vec::new() });
            }
        }
    });
}

#[test]
fn a_saved_type_with_one_name_or_tag_twice_is_refused() {
    let variants = |all: [(&str, i32); 2]| {
        Type::Enum(all.map(|(name, tag)| Variant::new(name, tag, Vec::new())).into())
    };
    let twice = record([("a", Type::U8), ("b", Type::U8), ("b", Type::U8)]);
    assert!(Plan::new(&twice, &record([("a", Type::U8)]), Default::Elsewhere).is_err());
    for saved in [[("A", 0), ("B", 0)], [("A", 0), ("A", 1)]].map(variants) {
        assert!(Plan::new(&saved, &variants([("A", 1), ("B", 0)]), Default::Elsewhere).is_err());
    }
}

fn record<const N: usize>(fields: [(&str, Type); N]) -> Type {
    Type::Struct(fields.map(|(name, ty)| Field::new(name, ty)).into())
}

pub(super) fn on_a_small_stack(test: impl FnOnce() + Send) {
    let small = thread::Builder::new().stack_size(2 << 20);
    thread::scope(|scope| small.spawn_scoped(scope, test).unwrap().join().unwrap());
}

/// Does all that a load and a save would, and returns whether the value was converted.
fn pass_through(saved: &Type, declared: &Type, value: &Bytes) -> bool {
    let (start, mut is_converted) = (Instant::now(), false);
    let memory = allocation_counter::measure(|| {
        let Ok(plan) = Plan::new(saved, declared, Default::Elsewhere) else { return };
        let Ok(converted) = plan.convert(value.get()) else { return };
        let value = converted.value.get();
        assert!(value.links.is_sorted_by_key(|link| link.offset));
        assert!(value.links.iter().all(|link| (link.offset as usize) < value.bytes.len()));
        is_converted = true;
        if let Some(mut extras) = converted.extra.map(|root| Extras::new(plan.into(), root))
            && extras.follow(value, &|handle| handle, &mut Vec::new())
        {
            extras.clone().merge(value).expect("what loads can be saved");
        }
    });
    let (time, size) = (start.elapsed(), memory.bytes_max);
    assert!(time < Duration::from_secs(20) && size < 64 << 20, "{time:?} and {size} bytes");
    is_converted
}

pub(super) fn damage_type(ty: &mut Type, random: &mut Generator) {
    let parts: Vec<&mut Type> = match ty {
        Type::Option(item) | Type::List(item) | Type::Set(item) | Type::Array(item, _) => {
            vec![item]
        }
        Type::Map(key, value) => vec![key, value],
        Type::Tuple(all) => all.iter_mut().collect(),
        Type::Struct(fields) => fields.iter_mut().map(|field| &mut field.ty).collect(),
        Type::Enum(all) => {
            all.iter_mut().flat_map(|case| &mut case.fields).map(|field| &mut field.ty).collect()
        }
        _ => Vec::new(),
    };
    if let Some(part) = random.rng.choice(parts).filter(|_| !random.one_in(3)) {
        return damage_type(part, random);
    }
    let old = Box::new(ty.clone());
    match (random.rng.u8(..14), &mut *ty) {
        (0..6, Type::Struct(fields)) => {
            let name = random.pick(&["a", "0", "x", "y"]);
            let added =
                random.pick(&[Type::Tuple(Vec::new()), Type::Dropped, Type::U8, Type::Opaque]);
            fields.push(Field::new(name, added));
        }
        (0..3, Type::Enum(all)) => all.push(Variant::new(random.pick(&["A", "Z"]), 0, Vec::new())),
        (0, _) => *ty = Type::Opaque,
        (1, _) => *ty = Type::Dropped,
        (2, _) => *ty = Type::Enum(Vec::new()),
        (3, _) => *ty = Type::Array(Type::Tuple(Vec::new()).into(), 1 << 31),
        (4, _) => *ty = Type::Rotation(old),
        (5 | 6, _) => *ty = Type::Kept(old),
        (7, _) => *ty = Type::Array(old, random.pick(&[0, 1, usize::MAX])),
        (8, _) => *ty = Type::Recursive(random.pick(&[0, 0, 1, usize::MAX])),
        (9, _) => *ty = record([("0", Type::Recursive(0))]),
        (10, _) => *ty = record([("0", *old)]),
        (11, _) => *ty = Type::Tuple(vec![*old]),
        _ => *ty = Type::Option(old),
    }
}

pub(super) fn damage_value(Bytes { bytes, links }: &mut Bytes, random: &mut Generator) {
    let (index, byte) = (random.rng.usize(..=bytes.len()), random.pick(&[0, 1, 2, 0x80, 0xff]));
    match random.rng.u8(..6) {
        0 => bytes.truncate(index),
        1 => _ = bytes.splice(index..index, [byte; 6]),
        2 => bytes.extend((0..32).map(|_| random.rng.u8(..))),
        3 if index < bytes.len() => bytes[index] = byte,
        3 => {}
        _ => {
            let offset = random.pick(&[index as u32, index as u32, u32::MAX]);
            links.push(Link { offset, target: Handle::NONE });
            links.sort_by_key(|link| link.offset);
            links.dedup_by_key(|link| link.offset);
        }
    }
}
