//! What is written, and when an entity is dirty.

use std::io;

use everstate::{
    Stateful, Value,
    blob::{EntityState, StateError},
    value::{ReadError, Reader, Writer},
};

use crate::fixture::{Chest, blob_of, chest, entity, names, write};

#[derive(Stateful, Default)]
#[persist]
struct Health(f32);

#[test]
fn defaults_are_written_and_fields_that_only_replicate_are_not() {
    assert_eq!(
        write(&Chest::default()),
        blob_of(&[("Chest.coins", &[0; 4]), ("Chest.label", &[1, 0])])
    );
}

#[test]
fn a_field_of_no_bytes_still_has_an_entry() {
    #[derive(Stateful, Default)]
    struct Unit(#[persist] ());

    assert_eq!(write(&Unit(())), blob_of(&[("Unit.0", &[])]));
}

#[test]
fn components_are_written_in_the_order_given() {
    let blob = EntityState::new().write(&[&Health(1.0), &chest(1, "")]).unwrap();
    assert_eq!(names(&blob), ["Health.0", "Chest.coins", "Chest.label"]);
}

#[test]
fn only_a_change_to_a_persisted_field_makes_it_dirty() {
    let (mut state, mut chest) = (EntityState::new(), chest(1, "a"));
    assert!(state.is_dirty(&[&chest]));
    state.write(&[&chest]).unwrap();
    assert!(!state.is_dirty(&[&chest]));
    chest.glow = 9;
    assert!(!state.is_dirty(&[&chest]));
    chest.label.push('b');
    assert!(state.is_dirty(&[&chest]));
    assert!(state.is_dirty(&[&chest]), "asking clears nothing");
    state.write(&[&chest]).unwrap();
    assert!(!state.is_dirty(&[&chest]));
}

#[test]
fn gaining_or_losing_a_component_makes_it_dirty() {
    let (mut state, chest, health) = (EntityState::new(), chest(1, "a"), Health(1.0));
    state.write(&[&chest]).unwrap();
    assert!(state.is_dirty(&[&chest, &health]));
    state.write(&[&chest, &health]).unwrap();
    assert!(!state.is_dirty(&[&health, &chest]));
    assert!(state.is_dirty(&[&chest]));
}

#[test]
fn a_nan_is_not_dirty_for_ever() {
    let mut state = EntityState::new();
    state.write(&[&Health(f32::NAN)]).unwrap();
    assert!(!state.is_dirty(&[&Health(f32::NAN)]));
}

#[test]
fn writes_after_what_the_callers_writer_holds() {
    let mut stream = b"head".to_vec();
    EntityState::new().write_to(&mut stream, &[&chest(1, "a")]).unwrap();
    assert_eq!(stream, [&b"head"[..], &write(&chest(1, "a"))].concat());
}

#[test]
fn is_clean_even_if_the_callers_writer_fails() {
    let (mut state, chest) = (EntityState::new(), chest(1, "a"));
    let error = state.write_to(&mut [0; 4][..], &[&chest]).unwrap_err();
    assert!(matches!(error, StateError::Io(error) if error.kind() == io::ErrorKind::WriteZero));
    assert!(!state.is_dirty(&[&chest]));
}

#[test]
fn a_field_that_gives_up_is_named_and_stays_dirty() {
    #[derive(Default)]
    struct Fuse(bool);

    impl Value for Fuse {
        fn describe(_: &mut everstate::value::Types) -> everstate::value::Type {
            everstate::value::Type::Opaque
        }

        fn write(&self, writer: &mut Writer<'_>) {
            if self.0 {
                writer.fail("it has blown");
            }
        }

        fn read(_: &mut Reader<'_>) -> Result<Self, ReadError> {
            Ok(Self(false))
        }
    }

    #[derive(Stateful, Default)]
    struct Lamp(#[persist] Fuse);

    let mut state = EntityState::of(entity(7));
    state.write(&[&Lamp(Fuse(false))]).unwrap();
    let error = state.write(&[&Lamp(Fuse(true))]).unwrap_err();
    assert_eq!(error.to_string(), "Lamp.0 of the entity 7v2 cannot be written: it has blown");
    assert!(state.is_dirty(&[&Lamp(Fuse(true))]));
}

#[test]
fn two_components_with_one_name_are_neither_written_nor_read() {
    #[derive(Stateful, Default)]
    #[stateful(was = "Chest")]
    struct Barrel(#[persist] u8);

    let is_refused = |error| matches!(error, StateError::SameName(name) if name == "Chest");
    let (mut state, mut a, mut b) = (EntityState::new(), Chest::default(), Chest::default());
    assert!(is_refused(state.write(&[&a, &b]).unwrap_err()));
    assert!(is_refused(state.write(&[&a, &Barrel(0)]).unwrap_err()));
    assert!(is_refused(state.read(&write(&chest(1, "")), &mut [&mut a, &mut b]).unwrap_err()));
    assert_eq!((a.coins, b.coins), (0, 0));
}
