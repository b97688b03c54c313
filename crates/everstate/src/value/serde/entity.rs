//! How an engine's entity type looks to serde.
//!
//! The encoding of a serde field is generic over the engine, and no trait leads from an engine to its
//! entity type. So [`entity_value!`](crate::entity_value) lists each such type when the program is linked.

use std::{any::TypeId, fmt, marker::PhantomData, panic::Location, sync::LazyLock};

use ciborium::Value as Cbor;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    references::{self, Item},
    search,
};
use crate::Handle;

/// A number looks like an entity if its index and its generation are below these bounds. Engines keep both
/// small, and few other numbers pass that test.
const LIKELY: Handle = Handle { index: 1 << 26, generation: 1 << 24 };

/// Makes the codec of an entity type, if the type has serde's traits.
#[doc(hidden)]
#[derive(Debug)]
pub struct SerdeEntity(pub fn() -> Option<EntityCodec>);

inventory::collect!(SerdeEntity);

type MakeCodec<T> = fn(TypeId, fn(T) -> Handle, fn(Handle) -> T) -> EntityCodec;

/// Lets a macro ask whether `T` has serde's traits: the inherent constant is found first if it does.
#[doc(hidden)]
#[derive(Debug)]
pub struct SerdeProbe<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned + PartialEq + 'static> SerdeProbe<T> {
    pub const CODEC: Option<MakeCodec<T>> = Some(EntityCodec::new);
}

#[doc(hidden)]
pub trait NoSerde<T> {
    const CODEC: Option<MakeCodec<T>> = None;
}

impl<T> NoSerde<T> for SerdeProbe<T> {}

type ToHandle = Box<dyn Fn(&Cbor) -> Option<Handle> + Send + Sync>;

/// Converts between handles and the form that an engine's entities have in serde.
#[doc(hidden)]
pub struct EntityCodec {
    engine: TypeId,
    /// The entity type, and references to it, which is what collections hand to a serializer.
    types: [TypeId; 3],
    /// The source location where the entity's `Serialize` writes its number. `None` if plain numbers share it.
    call_site: Option<&'static Location<'static>>,
    to_handle: ToHandle,
    to_form: Box<dyn Fn(Handle) -> Cbor + Send + Sync>,
}

impl fmt::Debug for EntityCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntityCodec").field("call_site", &self.call_site).finish_non_exhaustive()
    }
}

impl EntityCodec {
    fn new<T: Serialize + DeserializeOwned + PartialEq + 'static>(
        engine: TypeId,
        to_handle: fn(T) -> Handle,
        from_handle: fn(Handle) -> T,
    ) -> Self {
        let serdes_file = search::call_site(&0u64).map(Location::file);
        let call_site = search::call_site(&from_handle(Handle::NONE));
        Self {
            engine,
            types: [TypeId::of::<T>(), TypeId::of::<&T>(), TypeId::of::<&&T>()],
            call_site: call_site.filter(|site| Some(site.file()) != serdes_file),
            to_handle: Box::new(move |form| {
                let entity: T = form.deserialized().ok()?;
                Some(if entity == from_handle(Handle::NONE) {
                    Handle::NONE
                } else {
                    to_handle(entity)
                })
            }),
            to_form: Box::new(move |handle| {
                Cbor::serialized(&from_handle(handle)).unwrap_or(Cbor::Null)
            }),
        }
    }

    /// Returns the codec of engine `E`, or `None` if that engine's entities cannot be in a serde field.
    pub(super) fn of<E>() -> Option<&'static Self> {
        static ALL: LazyLock<Vec<EntityCodec>> = LazyLock::new(|| {
            inventory::iter::<SerdeEntity>().filter_map(|entity| entity.0()).collect()
        });
        ALL.iter().find(|codec| codec.engine == typeid::of::<E>())
    }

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
