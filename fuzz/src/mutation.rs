//! Changes an input a part at a time, and JSON a value at a time, so that most changes get past the
//! outer parser and reach the inner ones.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Value, json};

use crate::parts;

const WORDS: &str = "bool u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 f32 f64 char string duration \
    reference cbor opaque dropped 0 1 a b NaN scene:1 resource:Weather #replicated";

const PROPERTIES: &str = "removed versions place pose velocity cargo chunk fixed destroyed was \
    fields key record records";

/// The input is the first `size` bytes of `room`. Gives its new size, which is at most `most`.
pub fn mutate(room: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let mut all = Vec::from_iter(parts::split(&room[..size]).map(<[u8]>::to_vec));
    let [one, other] = [(); 2].map(|()| random.usize(..all.len()));
    let is_json = |part: &&mut Vec<u8>| matches!(part.first(), Some(b'{' | b'['));
    match random.u8(..16) {
        0 => return fuzzer_mutate(room, size, most),
        1 if all.len() > 1 => all.insert(other, all[one].clone()),
        2 if all.len() > 1 => _ = all.remove(one),
        3 if one != other => all.swap(one, other),
        4..10
            if let Some(part) = random.choice(Vec::from_iter(all.iter_mut().filter(is_json)))
                && let Ok(mut json) = serde_json::from_slice(part) =>
        {
            mutate_json(&mut json, &mut random);
            *part = json.to_string().into();
        }
        // A shorter input that reaches as much replaces the longer one in the corpus, and runs faster.
        10 if one + 1 < all.len() => all.truncate(one + 1),
        11 => put_extreme(&mut all[one], &mut random),
        _ => {
            let (old, part) = (all[one].len(), &mut all[one]);
            part.resize(old + 64, 0);
            let new = fuzzer_mutate(part, old, old + 64);
            part.truncate(new);
        }
    }
    let input = parts::join(&all);
    if input.len() > most {
        return fuzzer_mutate(room, size, most);
    }
    room[..input.len()].copy_from_slice(&input);
    input.len()
}

/// Replaces a number in LEB128 with one that is at or next to a power of two.
fn put_extreme(part: &mut Vec<u8>, random: &mut Rng) {
    let power = random.choice([7, 8, 9, 10, 15, 16, 20, 24, 31, 32, 48, 63, 64]).unwrap();
    let mut number = ((1_u128 << power) + 1 - random.u128(..4)).min(u64::MAX.into());
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    let start = random.usize(..=part.len());
    let size = part[start..].iter().position(|&byte| byte < 0x80).map_or(0, |last| last + 1);
    part.splice(start..start + size, bytes);
}

fn mutate_json(json: &mut Value, random: &mut Rng) {
    let other = pick(json, random).clone();
    let word = |words: &'static str, random: &mut Rng| {
        random.choice(Vec::from_iter(words.split(' '))).unwrap()
    };
    let number = random.choice([0, 1, 2, 4, -1, 65_535, 1 << 21, 1 << 32, i64::MAX]).unwrap();
    let value = pick(json, random);
    match (random.u8(..12), &mut *value) {
        (0..3, Value::Array(items)) if !items.is_empty() => {
            let item = items.remove(random.usize(..items.len()));
            for _ in 0..random.u8(..3) {
                items.insert(random.usize(..=items.len()), item.clone());
            }
        }
        (0..3, Value::Object(properties)) => {
            let name = random.choice(properties.keys()).cloned().unwrap_or_default();
            let moved = random.bool().then(|| properties.remove(&name)).flatten();
            let name = other.as_str().unwrap_or(word(PROPERTIES, random)).to_owned();
            properties.insert(name, moved.unwrap_or(other));
        }
        (0..8, Value::Bool(flag)) => *flag = !*flag,
        (0..8, Value::Number(_)) => *value = number.into(),
        (0..5, _) => *value = word(WORDS, random).into(),
        (5..7, _) => *value = json!({ word("option list set kept rotation", random): value }),
        (7, _) => {
            let types = [
                json!({ "array": [value, number] }),
                json!({ "map": [other, value] }),
                json!({ "tuple": [value] }),
                json!({ "tuple": [] }),
                json!({ "struct": [["0", value]] }),
                json!({ "recursive": number }),
            ];
            *value = random.choice(types).unwrap();
        }
        (8, _) => *value = pick(value, random).take(),
        _ => *value = other,
    }
}

/// Any value in it, each as likely as the next.
fn pick<'a>(json: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let (mut value, mut skipped) = (json, None);
    loop {
        let left = skipped.get_or_insert_with(|| random.usize(..count(value)));
        if *left == 0 {
            return value;
        }
        *left -= 1;
        let holds_it =
            |child: &&mut Value| left.checked_sub(count(child)).map(|rest| *left = rest).is_none();
        value = match value {
            Value::Array(items) => items.iter_mut().find(holds_it),
            Value::Object(properties) => properties.values_mut().find(holds_it),
            _ => None,
        }
        .expect("it is among those that were counted");
    }
}

fn count(json: &Value) -> usize {
    1 + match json {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(properties) => properties.values().map(count).sum(),
        _ => 0,
    }
}
