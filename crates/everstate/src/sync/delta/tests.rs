use fastrand::Rng;

use super::*;

const ITEMS: usize = 10_000;

type Items = Vec<Vec<u8>>;

/// Checks that the delta round-trips, and returns its size.
fn size(base: &[u8], new: &[u8]) -> usize {
    let (mut delta, mut out) = (vec![1], vec![2]);
    encode(base, new, &mut delta);
    apply(base, &delta[1..], &mut out, new.len()).unwrap();
    assert!(out[1..] == *new && (delta[0], out[0]) == (1, 2));
    assert!(delta.len() - 1 <= new.len() + 3);
    delta.len() - 1
}

fn list(items: &Items) -> Vec<u8> {
    [(items.len() as u16).to_le_bytes().to_vec(), items.concat()].concat()
}

fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(..)).collect()
}

fn item(kind: &str, index: usize, rng: &mut Rng) -> Vec<u8> {
    let number = |number: u32| number.to_le_bytes().to_vec();
    let string = |text: String| [&[text.len() as u8 + 1, 0], text.as_bytes()].concat();
    match kind {
        "random" => number(rng.u32(..)),
        "counting" => number(index as u32),
        "zeros" => number(0),
        "alike" => string("iron ingot".to_owned()),
        "flags" => number(rng.u32(..2)),
        "sparse" => number((rng.u32(..50) == 0).into()),
        "very sparse" => number((rng.u32(..1000) == 0).into()),
        "strings" => string(format!("player {}", rng.u32(..100_000))),
        _ => [vec![1, 4, 0], number(index as u32), vec![4, 0], number(rng.u32(..3))].concat(),
    }
}

/// Checks the largest delta of several tries for each kind of list.
/// An item that an edit brings is unlike the rest, and its own bytes are not counted.
fn costs(
    name: &str,
    most: usize,
    edit: impl Fn(&mut Items, &mut Rng, &mut dyn FnMut() -> Vec<u8>),
) {
    let kinds = [
        "random",
        "counting",
        "zeros",
        "alike",
        "flags",
        "sparse",
        "very sparse",
        "strings",
        "map",
    ];
    let worst = kinds.map(|kind| {
        let mut rng = Rng::with_seed(1);
        let base: Items = (0..ITEMS).map(|index| item(kind, index, &mut rng)).collect();
        let tries = (0..6).map(|_| {
            let (mut new, mut brought, mut fresh) = (base.clone(), 0, rng.fork());
            edit(&mut new, &mut rng, &mut || {
                let size = base[0].len();
                let item = noise(&mut fresh, size);
                brought += item.len();
                item
            });
            size(&list(&base), &list(&new)).saturating_sub(brought)
        });
        (kind, tries.max().unwrap())
    });
    println!("{name}: {worst:?}");
    assert!(worst.iter().all(|&(_, size)| size <= most));
}

fn any_edit(items: &mut Items, rng: &mut Rng, fresh: &mut dyn FnMut() -> Vec<u8>) {
    let at = rng.usize(..items.len());
    match rng.u8(..3) {
        0 => items[at] = fresh(),
        1 => items.insert(at, fresh()),
        _ => drop(items.remove(at)),
    }
}

#[test]
fn one_edit_costs_a_few_bytes() {
    costs("change", 16, |items, rng, fresh| items[rng.usize(..ITEMS)] = fresh());
    costs("insert", 16, |items, rng, fresh| items.insert(rng.usize(..ITEMS), fresh()));
    costs("remove", 16, |items, rng, _| drop(items.remove(rng.usize(..ITEMS))));
}

#[test]
fn scattered_edits_cost_a_few_bytes_each() {
    for count in [3, 20, 200] {
        costs(&format!("{count} edits"), 25 * count, |items, rng, fresh| {
            (0..count).for_each(|_| any_edit(items, rng, fresh));
        });
    }
}

#[test]
fn what_has_moved_is_not_sent_again() {
    costs("queue", 50, |items, _, fresh| {
        items.remove(0);
        items.push(fresh());
    });
    costs("swap", 60, |items, rng, _| items.swap(rng.usize(..ITEMS), rng.usize(..ITEMS)));
    costs("move", 80, |items, rng, _| {
        let start = rng.usize(..ITEMS - 500);
        let run: Items = items.drain(start..start + rng.usize(1..500)).collect();
        let at = rng.usize(..items.len());
        items.splice(at..at, run);
    });
}

#[test]
fn a_count_that_grows_a_byte_costs_little() {
    let items = noise(&mut Rng::with_seed(2), 16_384);
    let base = [&[0xff, 0x7f], &items[..9000], &items[9001..]].concat();
    assert!(size(&base, &[&[0x80, 0x80, 1], &items[..]].concat()) <= 16);
}

#[test]
fn any_two_strings_round_trip() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..3000 {
        let (length, alphabet_size) = (1 << rng.u32(..12), rng.u8(1..5));
        let base: Vec<u8> = (0..rng.usize(..length)).map(|_| rng.u8(..alphabet_size)).collect();
        let mut new = Vec::new();
        for _ in 0..rng.usize(..6) {
            let start = if rng.bool() { 0 } else { rng.usize(..=base.len()) };
            let end = if rng.bool() { base.len() } else { rng.usize(start..=base.len()) };
            new.extend(&base[start..end]);
            new.extend((0..rng.usize(..3).pow(4)).map(|_| rng.u8(..5)));
        }
        size(&base, &new);
    }
    size(&noise(&mut rng, 40_000), &noise(&mut rng, 40_000));
}

#[test]
fn blocks_that_collide_are_not_copied() {
    // A Thue–Morse string and its complement have the same polynomial hash, modulo 2⁶⁴.
    let string =
        |flip| (0..4096u32).map(|at| (at.count_ones() & 1) as u8 ^ flip).collect::<Vec<_>>();
    size(&string(0).repeat(8), &string(1).repeat(8));
}

#[test]
fn hostile_deltas_stay_within_the_limit() {
    let mut rng = Rng::with_seed(4);
    let base = noise(&mut rng, 200);
    for _ in 0..20_000 {
        let mut delta = Vec::new();
        for _ in 0..rng.usize(..12) {
            delta
                .number([0, rng.u64(..4), rng.u64(..200), u64::MAX - rng.u64(..2)][rng.usize(..4)]);
        }
        let (mut out, limit) = (vec![7], rng.usize(..300));
        match apply(&base, &delta, &mut out, limit) {
            Ok(()) => assert!(out.len() - 1 <= limit),
            Err(error) => assert!(matches!(error, Violation::Malformed(_)) && out == [7]),
        }
    }
    let mut delta = Vec::new();
    encode(&base, &base, &mut delta);
    assert!(apply(&base, &delta, &mut Vec::new(), 199).is_err());
    assert!(apply(&base[1..], &delta, &mut Vec::new(), 200).is_err());
}

#[test]
fn steady_use_does_not_allocate() {
    let base = noise(&mut Rng::with_seed(5), 40_000);
    let (new, mut delta) = ([&base[9000..], &base[..9000]].concat(), Vec::new());
    encode(&base, &new, &mut delta);
    delta.clear();
    assert_eq!(allocation_counter::measure(|| encode(&base, &new, &mut delta)).count_total, 0);
}
