//! A few numbers that tell one spawn from the others of its step.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    ledger::{Slot, Tables},
    schema::ComponentId,
};

/// What a server and a client can both tell of a spawn, so that the client finds its own copy.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Sketch {
    /// A hash of the names of the predicted components, or if there are none, of the game's replicated ones.
    pub(crate) kind: u16,
    /// The first floats in those components' fields, such as a position and a velocity.
    pub(crate) floats: SmallVec<[f32; Self::MAX_FLOATS]>,
    /// A hash of the fields that have no floats.
    pub(crate) rest: u8,
}

impl Sketch {
    pub(crate) const MAX_FLOATS: usize = 8;

    /// Sketches an entity from the fields that every client is sent.
    pub(crate) fn of(tables: &Tables, slot: Slot) -> Self {
        let schema = &tables.schema;
        let has_predicted = tables.components(slot).any(|id| schema.component(id).is_predicted);
        let is_telling = |&id: &ComponentId| match schema.component(id) {
            component if has_predicted => component.is_predicted,
            component => component.sync && !component.name.starts_with("everstate:"),
        };
        let (mut kind, mut floats, mut rest) = (0, SmallVec::new(), 0);
        for component in tables.components(slot).filter(is_telling).map(|id| schema.component(id)) {
            kind = xxh3_64_with_seed(component.name.as_bytes(), kind);
            for (id, field) in component.fields().map(|id| (id, schema.field(id))) {
                let is_public = field.is_sent_to(true) && field.is_sent_to(false);
                match (tables.value(slot, id).filter(|_| is_public), &field.floats) {
                    (Some(value), Some(layout)) => {
                        let room = Self::MAX_FLOATS - floats.len();
                        floats.extend(
                            layout.floats(value.bytes).take(room).map(|float| float as f32),
                        );
                    }
                    (Some(value), None) => rest = xxh3_64_with_seed(value.bytes, rest),
                    (None, _) => {}
                }
            }
        }
        Self { kind: kind as u16, floats, rest: rest as u8 }
    }

    pub(super) fn distance(&self, other: &Self) -> f32 {
        let squares =
            self.floats.iter().zip(&other.floats).map(|(one, other)| (one - other).powi(2));
        squares.filter(|square| !square.is_nan()).sum::<f32>().sqrt()
    }
}
