//! Payloads too long for one entry, and blobs too large to write.

use everstate::{
    Stateful,
    blob::{self, BlobError, EntityState, MAX_SIZE, StateError},
    value::{ReadError, Reader, Writer},
};

use crate::fixture::{Chest, blob_of, chest, entity, reload, write};

/// Its chunk is exactly its bytes.
#[derive(Stateful, Default, PartialEq)]
#[state(persist, write = write, read = read)]
struct Map(Vec<u8>);

impl Map {
    fn of(size: usize) -> Self {
        Self((0..=250).collect::<Vec<u8>>().repeat(size / 251 + 1)[..size].to_vec())
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.raw(&self.0);
    }

    fn read(&mut self, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        self.0 = reader.raw(reader.remaining())?.to_vec();
        Ok(())
    }
}

#[test]
fn a_payload_of_65535_bytes_is_one_entry() {
    let map = Map::of(65_535);
    assert!(write(&map) == blob_of(&[("Map#state", &map.0)]));
    assert!(reload(&map) == map);
}

#[test]
fn a_longer_one_is_split_under_names_that_a_plain_reader_skips() {
    for size in [65_536, 2 * 65_535] {
        let map = Map::of(size);
        let (first, second) = map.0.split_at(65_535);
        assert!(write(&map) == blob_of(&[("Map#state#1/2", first), ("Map#state#2/2", second)]));
        assert!(reload(&map) == map);
    }
}

#[test]
fn five_megabytes_come_back_and_so_does_the_next_entry() {
    let (map, saved) = (Map::of(5_000_000), chest(7, &"é".repeat(100_000)));
    let blob = EntityState::new().write(&[&map, &saved]).unwrap();
    assert!(blob::chunk(&blob, "Map").unwrap() == map.0);
    assert_eq!(*blob::entry(&blob, "Chest.coins").unwrap(), [7, 0, 0, 0]);

    let mut loaded = <(Map, Chest)>::default();
    EntityState::new().read_from(&blob[..], &mut [&mut loaded.0, &mut loaded.1]).unwrap();
    assert!(loaded == (map, saved));
}

#[test]
fn parts_that_are_missing_or_out_of_order_are_damage() {
    let full = &[0; 65_535][..];
    let cases: [&[(&str, &[u8])]; 9] = [
        &[("A#1/2", full)],
        &[("A#2/2", b"x")],
        &[("A#1/1", b"x")],
        &[("A#1/2", full), ("B.x", b"x"), ("A#2/2", b"x")],
        &[("A#1/2", full), ("B#2/2", b"x")],
        &[("A#1/2", full), ("A#2/3", b"x")],
        &[("A#1/3", full), ("A#3/3", b"x"), ("A#2/3", full)],
        &[("A#1/2", b"short"), ("A#2/2", b"x")],
        &[("A#1/2", full), ("A#2/2", b"")],
    ];
    for (index, entries) in cases.into_iter().enumerate() {
        let blob = blob_of(entries);
        assert_eq!(blob::entries(&blob).err(), Some(BlobError::MissingPart(3)), "case {index}");
        assert_eq!(blob::entry(&blob, "A"), None, "case {index}");
    }
}

#[test]
fn a_payload_cut_in_its_last_part_is_not_found() {
    let blob = write(&Map::of(70_000));
    assert_eq!(blob::chunk(&blob[..blob.len() - 1], "Map"), None);
}

/// The payload that makes a blob of exactly the limit.
fn largest() -> usize {
    let headers: usize = (1..=256).map(|part| 4 + format!("Map#state#{part}/256").len()).sum();
    MAX_SIZE - 3 - headers
}

#[test]
fn a_blob_of_exactly_the_limit_is_written_and_read() {
    let (map, mut loaded) = (Map::of(largest()), Map::default());
    let blob = write(&map);
    assert_eq!(blob.len(), MAX_SIZE);
    EntityState::new().read_from(&blob[..], &mut [&mut loaded]).unwrap();
    assert!(loaded == map);
}

#[test]
fn one_byte_more_is_refused() {
    match EntityState::new().write(&[&Map::of(largest() + 1)]) {
        Err(StateError::TooLarge { entity: None, cause, .. }) => {
            assert_eq!(cause.size, MAX_SIZE + 1)
        }
        other => panic!("{:?}", other.err()),
    }
}

#[test]
fn the_refusal_names_the_entity_and_its_largest_field() {
    let (mut state, map, chest) =
        (EntityState::of(entity(7)), Map::of(9 << 20), chest(1, &"x".repeat(8 << 20)));
    let message = state.write(&[&map, &chest]).unwrap_err().to_string();
    assert!(message.starts_with("the entity 7v2 cannot be written: "), "{message}");
    assert!(message.ends_with("its largest field is Map#state, with 9437184 bytes"), "{message}");
    assert!(state.is_dirty(&[&map, &chest]));
}

#[test]
fn a_blob_over_the_limit_is_not_read_since_it_could_not_be_saved_again() {
    let blob = blob_of(&[("Other.field", &[0; 65_535][..]); 300]);
    assert_eq!(blob::entries(&blob).err(), Some(BlobError::TooLarge));

    let mut stream = &blob[..];
    let error = EntityState::new().read_from(&mut stream, &mut []).unwrap_err();
    assert!(matches!(error, StateError::Blob(BlobError::TooLarge)));
    assert!(blob.len() - stream.len() < MAX_SIZE + 70_000);
}
