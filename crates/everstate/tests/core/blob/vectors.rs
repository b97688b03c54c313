//! The examples of the format, written by derived components.

use std::{collections::BTreeMap, fmt::Debug};

use everstate::{
    Stateful, Value,
    blob::EntityState,
    value::{ReadError, Reader, Writer},
};
use glam::{Quat, Vec3};

use crate::fixture::{bytes, names, read, write};

/// Also checks the names of its entries.
fn vector(case: &str) -> Vec<u8> {
    let all: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("../../vectors/blobs.json")).unwrap();
    assert_eq!(all.len(), 7, "each case has a test");
    let vector = all.iter().find(|vector| vector["case"] == case).unwrap();
    let blob = bytes(vector["hex"].as_str().unwrap());
    let entries = vector["entries"].as_array().unwrap();
    assert_eq!(
        names(&blob),
        entries.iter().map(|entry| entry["name"].as_str().unwrap()).collect::<Vec<_>>()
    );
    blob
}

#[track_caller]
fn assert_matches<T: Stateful + PartialEq + Debug>(case: &str, component: T) {
    assert_eq!(write(&component), vector(case));
    assert_eq!(read::<T>(&vector(case)).0, component);
}

#[derive(Stateful, Default, Debug, PartialEq)]
#[state(persist, write = write_lock, read = read_lock)]
struct Chest {
    #[persist(name = "Coins")]
    coins: i32,
    lock: Option<u16>,
}

impl Chest {
    fn write_lock(&self, writer: &mut Writer<'_>) {
        if let Some(lock) = &self.lock {
            writer.write(lock);
        }
    }

    fn read_lock(&mut self, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        self.lock = Some(reader.read()?);
        Ok(())
    }
}

#[derive(Stateful, Default, Debug, PartialEq)]
struct Banner(#[persist(name = "Text")] String);

#[test]
fn nothing_to_save() {
    #[derive(Stateful, Default, Debug, PartialEq)]
    struct Glow(#[sync] u8);

    assert_matches("nothing to save", Glow(0));
    assert_eq!(EntityState::new().write(&[]).unwrap(), vector("nothing to save"));
}

#[test]
fn one_field() {
    assert_matches("one field", Chest { coins: 41, lock: None });
}

#[test]
fn text_outside_ascii() {
    assert_matches("text outside ASCII", Banner("héllo ✓🚀".into()));
}

#[test]
fn fields_and_a_chunk() {
    let saved = (Chest { coins: 41, lock: Some(1234) }, Banner("welcome".into()));
    let blob = vector("fields and a chunk");
    assert_eq!(EntityState::new().write(&[&saved.0, &saved.1]).unwrap(), blob);

    let mut loaded = <(Chest, Banner)>::default();
    EntityState::new().read(&blob, &mut [&mut loaded.1, &mut loaded.0]).unwrap();
    assert_eq!(loaded, saved);
}

#[test]
fn null_and_empty() {
    #[derive(Stateful, Default, Debug, PartialEq)]
    struct S(
        #[persist(name = "N")] Option<String>,
        #[persist(name = "E")] Option<String>,
        #[persist(name = "B")] Vec<u8>,
        #[persist(name = "Z")] Vec<u8>,
    );

    assert_matches("null and empty", S(None, Some(String::new()), vec![222, 173], vec![]));
}

#[test]
fn scalars_and_vectors() {
    #[derive(Value, Default, Debug, PartialEq)]
    enum Mode {
        #[default]
        Idle,
        Walk,
        Run,
    }

    #[derive(Stateful, Default, Debug, PartialEq)]
    struct M(
        #[persist(name = "On")] bool,
        #[persist(name = "Mode")] Mode,
        #[persist(name = "Hp")] f32,
        #[persist(name = "Id")] u64,
        #[persist(name = "Pos")] Vec3,
        #[persist(name = "Rot")] Quat,
    );

    let m = M(true, Mode::Run, -1.5, (1 << 63) + 1, Vec3::new(1.0, 2.0, 3.0), Quat::IDENTITY);
    assert_matches("scalars and vectors", m);
}

#[test]
fn a_map() {
    #[derive(Stateful, Default, Debug, PartialEq)]
    #[stateful(name = "Inv")]
    struct Inventory(#[persist(name = "Slots")] BTreeMap<i32, String>);

    assert_matches("a map", Inventory([(3, "axe".into()), (-1, String::new())].into()));
}
