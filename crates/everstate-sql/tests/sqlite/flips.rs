//! Single bits that change in the file, as they do on a failing disk.

use std::fs;

use everstate::{
    place::Container,
    record::Record,
    store::{Select, Store, StoreError},
};
use everstate_sql::{open, open_read_only};

use crate::{
    calls::{all, assert_fails, read, save},
    checksums::chest,
    world::World,
};

const PAGE: usize = 4096;

const KEYS: [&str; 4] = ["chest-0", "chest-1", "lid", "load"];

/// A closed store with entries in every index, and keys that differ in one bit.
fn sample() -> (World, Vec<u8>) {
    let (world, mut records) = (World::new(), KEYS.map(chest));
    (records[2].parent_key, records[3].carrier_key) = (KEYS[0].into(), KEYS[1].into());
    records[3].container_id.clear();
    save(&mut *world.open(), records).unwrap();
    let bytes = fs::read(world.path()).unwrap();
    (world, bytes)
}

fn write_flipped(world: &World, whole: &[u8], place: usize, bit: usize) {
    let mut bytes = whole.to_vec();
    bytes[place] ^= 1 << bit;
    for name in ["world.db-wal", "world.db-shm"] {
        let _ = fs::remove_file(world.file(name));
    }
    fs::write(world.path(), bytes).unwrap();
}

/// What each index finds.
fn views(store: &mut dyn Store) -> Result<Vec<Vec<Record>>, StoreError> {
    let (keys, inn) = (KEYS.map(String::from), [Container::from_ids("s", "inn", "p")]);
    let selections = [
        Select::All,
        Select::Keys(&keys),
        Select::ChildrenOf(&keys),
        Select::CarriedBy(&keys),
        Select::InContainers(&inn),
        Select::InScope("s"),
    ];
    selections.into_iter().map(|select| read(store, select)).collect()
}

#[test]
fn no_flipped_bit_changes_or_hides_a_record_in_silence() {
    let (world, whole) = sample();
    let expected = views(&mut *world.reader()).unwrap();
    assert!(expected.iter().all(|view| !view.is_empty()));
    let (mut refused, mut marked) = (0, 0);
    // The first page has the text of the schema. In the others, runs of zeros are free space.
    let places = (PAGE..whole.len()).filter(|&place| whole[place - 3..=place] != [0; 4]);
    for place in places {
        write_flipped(&world, &whole, place, place % 8);
        let Ok(found) = open_read_only(&world.url()).and_then(|mut store| views(&mut *store))
        else {
            refused += 1;
            continue;
        };
        marked += usize::from(found != expected);
        for (found, expected) in found.iter().zip(&expected) {
            let is_told = |(found, expected): (&Record, &Record)| {
                found == expected || (found.key == expected.key && found.damage().is_some())
            };
            assert!(
                found.len() == expected.len() && found.iter().zip(expected).all(is_told),
                "byte {place}"
            );
        }
    }
    assert!(refused > 100 && marked > 400, "{refused} were refused and {marked} marked");
}

#[test]
fn a_writer_repairs_a_flipped_bit_in_either_copy_of_what_an_index_has() {
    let (world, whole) = sample();
    let (expected, mut repairs) = (views(&mut *world.reader()).unwrap(), 0);
    let history = "SELECT rootpage FROM sqlite_schema WHERE name = 'history'";
    let history: u32 = world.sql().query_row(history, [], |row| row.get(0)).unwrap();
    for text in ["chest-0", "chest-1", "inn", r#""Chest.coins":"u32"#] {
        let windows = whole.windows(text.len()).enumerate().skip(PAGE);
        let windows = windows.filter(|(start, _)| start / PAGE + 1 != history as usize);
        for (start, _) in windows.filter(|(_, found)| *found == text.as_bytes()) {
            // The first makes one key into another, and the second makes text that is no UTF-8.
            for bit in [0, 7] {
                write_flipped(&world, &whole, start + text.len() - 1, bit);
                let before = world.files();
                assert_fails(open_read_only(&world.url()), &["differs from its entry in an index"]);
                assert!(world.files() == before);

                assert!(
                    views(&mut *open(&world.url()).unwrap()).unwrap() == expected,
                    "byte {start}"
                );
                assert!(views(&mut *world.reader()).unwrap() == expected);
                repairs += 1;
            }
        }
    }
    assert!(repairs > 30, "{repairs}");
}

#[test]
fn a_flipped_bit_in_a_value_or_in_the_name_of_an_entry_marks_that_record_alone() {
    let (world, whole) = sample();
    let entry = whole.windows(14).position(|found| found == b"Chest.coins\x04\0\x29").unwrap();
    for place in [entry + 10, entry + 13] {
        write_flipped(&world, &whole, place, 0);
        let records = all(&mut *world.open());
        assert_eq!(records.iter().filter(|record| record.damage().is_some()).count(), 1);
        assert_eq!(all(&mut *world.reader()), records);
    }
}
