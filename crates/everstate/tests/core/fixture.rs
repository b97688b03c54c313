//! Components that many tests save, and ways to make and look into blobs.

use std::fmt::Debug;

use everstate::{
    Handle, Stateful, Value,
    blob::{self, Applied, EntityState, StateError, Target},
    value::{ReadError, Reader, Type, Types, WriteError, Writer},
};

#[derive(Stateful, Default, Debug, Clone, PartialEq)]
pub(crate) struct Chest {
    #[persist]
    pub(crate) coins: u32,
    #[persist]
    pub(crate) label: String,
    #[sync]
    pub(crate) glow: u8,
}

pub(crate) fn chest(coins: u32, label: &str) -> Chest {
    Chest { coins, label: label.to_owned(), glow: 0 }
}

pub(crate) const fn entity(index: u32) -> Handle {
    Handle { index, generation: 2 }
}

/// Hexadecimal, with any spaces.
pub(crate) fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

/// A blob with exactly these entries, made without the crate.
pub(crate) fn blob_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let length = |length: usize| u16::try_from(length).unwrap().to_le_bytes();
    let mut blob = [&[1], &length(entries.len())[..]].concat();
    for (name, payload) in entries {
        blob.extend(
            [&length(name.len() + 1), name.as_bytes(), &length(payload.len()), payload].concat(),
        );
    }
    blob
}

pub(crate) fn names(blob: &[u8]) -> Vec<&str> {
    blob::entries(blob).unwrap().iter().map(|entry| entry.name).collect()
}

pub(crate) fn write(component: &impl Stateful) -> Vec<u8> {
    EntityState::new().write(&[component]).unwrap()
}

/// Reads a blob into a fresh instance.
pub(crate) fn read<T: Stateful>(blob: &[u8]) -> (T, Applied) {
    let mut component = T::default();
    let applied = EntityState::new().read(blob, &mut [&mut component]).unwrap();
    (component, applied)
}

/// Writes a component and reads it into a fresh one, references and all.
#[track_caller]
pub(crate) fn reload<T: Stateful>(component: &T) -> T {
    let (mut state, mut fresh) = (EntityState::new(), T::default());
    let blob = state.write(&[component]).unwrap();
    let targets = state.targets().to_vec();
    let applied = EntityState::new().with_targets(targets).read(&blob, &mut [&mut fresh]).unwrap();
    assert_eq!((applied.failed, applied.unknown), (vec![], vec![]));
    fresh
}

/// Carries one value of any type, even one with no default, as its only entry.
#[derive(Stateful)]
#[persist]
struct Holder<T>(Held<T>);

struct Held<T>(Option<T>);

impl<T> Default for Holder<T> {
    fn default() -> Self {
        Self(Held(None))
    }
}

impl<T: Value> Value for Held<T> {
    fn describe(_: &mut Types) -> Type {
        Type::Opaque
    }

    fn write(&self, writer: &mut Writer<'_>) {
        if let Some(value) = &self.0 {
            writer.write(value);
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
        reader.read().map(Some).map(Self)
    }
}

/// The bytes of a value, and the offset and target of each of its references.
pub(crate) type Encoded = (Vec<u8>, Vec<(u32, Handle)>);

pub(crate) fn try_encode<T: Value>(value: T) -> Result<Encoded, WriteError> {
    let mut state = EntityState::new();
    match state.write(&[&Holder(Held(Some(value)))]) {
        Ok(blob) => {
            let targets =
                state.targets().iter().map(|Target { offset, entity, .. }| (*offset, *entity));
            Ok((blob::entries(&blob).unwrap()[0].payload.to_vec(), targets.collect()))
        }
        Err(StateError::Field { cause, .. }) => Err(cause),
        Err(other) => panic!("{other}"),
    }
}

pub(crate) fn encode<T: Value>(value: T) -> Vec<u8> {
    try_encode(value).unwrap().0
}

pub(crate) fn decode<T: Value>(payload: &[u8]) -> Result<T, ReadError> {
    let empty = write(&Holder::<T>::default());
    let (Holder(Held(value)), mut applied) = read(&blob_of(&[(names(&empty)[0], payload)]));
    value.ok_or_else(|| applied.failed.remove(0).1)
}

#[track_caller]
pub(crate) fn round_trip<T: Value>(value: T) -> T {
    reload(&Holder(Held(Some(value)))).0.0.unwrap()
}

#[track_caller]
pub(crate) fn assert_survives<T: Value + Clone + PartialEq + Debug>(value: T) {
    assert_eq!(round_trip(value.clone()), value);
}

/// The value gives exactly these bytes and comes back, and no shorter part of them is a value.
#[track_caller]
pub(crate) fn assert_spelled<T: Value + Clone + PartialEq + Debug>(value: T, text: &str) {
    let expected = bytes(text);
    assert_eq!(hex::encode(encode(value.clone())), hex::encode(&expected));
    for cut in 0..expected.len() {
        assert!(
            matches!(decode::<T>(&expected[..cut]), Err(ReadError::End { .. })),
            "cut at {cut}"
        );
    }
    assert_survives(value);
}
