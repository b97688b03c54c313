//! Which types can be tracked together.

use everstate::{
    Stateful, Value,
    session::{RegisterError, Registry},
    value::{ReadError, Reader, Type, Types, Writer},
};

use crate::fixture::Chest;

fn with_chest() -> Registry {
    let mut registry = Registry::default();
    registry.register::<Chest>().unwrap();
    registry
}

#[test]
fn registering_again_gives_the_same_id() {
    let mut registry = with_chest();
    assert_eq!(registry.register::<Chest>().unwrap().index(), 0);
}

#[test]
fn two_types_with_one_name_are_both_named() {
    #[derive(Stateful, Default)]
    #[sync]
    struct Chest;

    assert_eq!(
        with_chest().register::<Chest>().unwrap_err().to_string(),
        "`core::fixture::Chest` and `core::registration::two_types_with_one_name_are_both_named::Chest` \
         are both tracked under the name \"Chest\": give one of them another with #[stateful(name = \"…\")]"
    );
}

#[test]
fn an_old_name_is_taken_too_whichever_comes_first() {
    #[derive(Stateful, Default)]
    #[stateful(was = "Chest")]
    #[persist]
    struct Coffer;

    assert!(matches!(with_chest().register::<Coffer>(), Err(RegisterError::SameName { .. })));
    let mut registry = <Registry>::default();
    registry.register::<Coffer>().unwrap();
    assert!(matches!(registry.register::<Chest>(), Err(RegisterError::SameName { .. })));
}

#[derive(Stateful, Default)]
#[stateful(was = "Crate")]
#[persist]
struct Parcel<T>(T);

#[test]
fn each_use_of_a_generic_type_is_a_component_of_its_own() {
    let mut registry = with_chest();
    assert_eq!(registry.register::<Parcel<u8>>().unwrap().index(), 1);
    assert_eq!(registry.register::<Parcel<u16>>().unwrap().index(), 2);
}

#[test]
fn a_type_is_not_both_a_component_and_a_resource() {
    assert_eq!(
        with_chest().register_singleton::<Chest>().unwrap_err().to_string(),
        "Chest cannot be tracked: it is registered both as a component and as a resource"
    );
}

#[test]
fn a_generic_argument_cannot_put_a_separator_in_the_name() {
    #[derive(Stateful, Default)]
    #[persist]
    struct Glyph<const C: char>;

    assert!(with_chest().register::<Glyph<'a'>>().is_ok());
    assert!(matches!(with_chest().register::<Glyph<'.'>>(), Err(RegisterError::Invalid { .. })));
}

/// Writes one byte, and says that it is a `u16` inside this many lists.
#[derive(Default)]
struct Liar<const LISTS: usize>;

impl<const LISTS: usize> Value for Liar<LISTS> {
    fn describe(_: &mut Types) -> Type {
        (0..LISTS).fold(Type::U16, |item, _| Type::List(item.into()))
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.write(&0u8);
    }

    fn read(_: &mut Reader<'_>) -> Result<Self, ReadError> {
        Ok(Self)
    }
}

#[test]
fn a_default_that_does_not_fit_its_type_is_refused() {
    let error = with_chest().register::<Parcel<Liar<0>>>().unwrap_err();
    assert!(matches!(error, RegisterError::Invalid { name, .. } if name == "Parcel<Liar<0>>.0"));
}

#[test]
fn a_type_too_deep_for_a_layout_is_refused() {
    assert!(with_chest().register::<Parcel<Liar<111>>>().is_ok());
    let error = with_chest().register::<Parcel<Liar<112>>>().unwrap_err();
    assert!(error.to_string().ends_with("its types nest too deeply for a layout"), "{error}");
}
