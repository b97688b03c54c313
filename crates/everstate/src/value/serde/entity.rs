//! How an engine's entity type looks to serde.
//!
//! The encoding of a serde field is generic over the engine, and no trait leads from an engine to its
//! entity type. So [`entity_value!`](crate::entity_value) lists each such type when the program is linked.

use std::{any::TypeId, marker::PhantomData, panic::Location, sync::LazyLock};

use ciborium::Value as Cbor;
use serde::{Serialize, de::DeserializeOwned};

use super::{entity_codec::EntityCodec, search};
use crate::Handle;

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
                let is_none = entity == from_handle(Handle::NONE);
                Some(if is_none { Handle::NONE } else { to_handle(entity) })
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
}
