//! Recognizes an engine's entities in what serde writes, and gives them the form that serde reads.

use std::{any::TypeId, fmt, panic::Location};

use ciborium::Value as Cbor;

use super::references::{self, Item};
use crate::Handle;

/// A number looks like an entity if its index and its generation are below these bounds. Engines keep both
/// small, and few other numbers pass that test.
const LIKELY: Handle = Handle { index: 1 << 26, generation: 1 << 24 };

type ToHandle = Box<dyn Fn(&Cbor) -> Option<Handle> + Send + Sync>;

/// Converts between handles and the form that an engine's entities have in serde.
#[doc(hidden)]
pub struct EntityCodec {
    pub(super) engine: TypeId,
    /// The entity type, and references to it, which is what collections hand to a serializer.
    pub(super) types: [TypeId; 3],
    /// The source location where the entity's `Serialize` writes its number. `None` if plain numbers share it.
    pub(super) call_site: Option<&'static Location<'static>>,
    pub(super) to_handle: ToHandle,
    pub(super) to_form: Box<dyn Fn(Handle) -> Cbor + Send + Sync>,
}

impl fmt::Debug for EntityCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntityCodec").field("call_site", &self.call_site).finish_non_exhaustive()
    }
}

impl EntityCodec {
    pub(super) fn is_entity<T: ?Sized>(&self) -> bool {
        self.types.contains(&typeid::of::<T>())
    }

    pub(super) fn is_written_at(&self, call_site: &Location<'_>) -> bool {
        self.call_site.is_some_and(|own| own == call_site)
    }

    pub(super) fn handle(&self, form: &Cbor) -> Option<Handle> {
        (self.to_handle)(form)
    }

    /// The CBOR that serde should read for a reference with this target.
    pub(super) fn form(&self, target: Handle, is_optional: bool) -> Cbor {
        if is_optional && target == Handle::NONE { Cbor::Null } else { (self.to_form)(target) }
    }

    pub(super) fn looks_like_entity(&self, number: u64) -> bool {
        self.handle(&number.into()).is_some_and(|entity| {
            entity.index < LIKELY.index && entity.generation < LIKELY.generation
        })
    }

    /// Whether this CBOR may contain an entity that is not encoded as a reference.
    pub(super) fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.number_of_none().is_none()
            || references::scan(bytes).any(|item| match item {
                Item::Unsigned(number) => self.looks_like_entity(number),
                Item::BigNumber => true,
                Item::Reference(_) | Item::Other => false,
            })
    }

    /// The number that serde writes for `Handle::NONE`, if the engine's entities are numbers.
    pub(super) fn number_of_none(&self) -> Option<u64> {
        (self.to_form)(Handle::NONE).as_integer()?.try_into().ok()
    }

    /// Finds a number that is no valid entity, although the next number is. Engines pack an index and a
    /// generation into the halves of a number, and never let one of the two be zero.
    pub(super) fn invalid_number(&self) -> Option<u64> {
        let is_valid = |number: u64| self.handle(&number.into()).is_some();
        [1 << 32, (1 << 32) - 1]
            .into_iter()
            .find(|&number| !is_valid(number) && is_valid(number + 1))
    }
}
