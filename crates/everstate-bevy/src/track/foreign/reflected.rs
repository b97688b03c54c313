//! Gives a type that has `Reflect` serde's traits.

use std::{
    any::TypeId,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

#[cfg(feature = "asset")]
use bevy_asset::ReflectHandle;
use bevy_ecs::entity::Entity;
use bevy_platform::collections::HashMap;
use bevy_reflect::{
    FromReflect, GetTypeRegistration, PartialReflect, TypePath, TypeRegistration, TypeRegistry,
    serde::{
        ReflectDeserializerProcessor, ReflectSerializerProcessor, TypedReflectDeserializer,
        TypedReflectSerializer,
    },
};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeSeed, Error},
};

use super::{Form, hidden};
#[cfg(feature = "asset")]
use crate::engine::assets;

#[derive(Default)]
pub(in crate::track) struct Reflected<C>(C);

impl<C: FromReflect + GetTypeRegistration + TypePath + Default> Form<C> for Reflected<C> {
    fn new(component: C) -> Self {
        Self(component)
    }

    fn into_component(self) -> C {
        self.0
    }
}

impl<C: GetTypeRegistration> Reflected<C> {
    #[track_caller]
    pub(in crate::track) fn assert_entities_are_seen() {
        if let Some(name) = hidden::type_that_hides_an_entity(&registry::<C>()) {
            panic!(
                "`{name}` has `#[reflect(Serialize)]`, which hides its entities from `track_reflect`: use `track_serde` or a `Proxy`"
            );
        }
    }
}

/// A registry of `C` and of the types in it. Saves are checked on threads that have no app.
fn registry<C: GetTypeRegistration>() -> Arc<TypeRegistry> {
    type Registries = HashMap<TypeId, Arc<TypeRegistry>>;
    static ALL: LazyLock<Mutex<Registries>> = LazyLock::new(Mutex::default);
    let make = || {
        let mut registry = TypeRegistry::new();
        registry.register::<C>();
        Arc::new(registry)
    };
    ALL.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(TypeId::of::<C>())
        .or_insert_with(make)
        .clone()
}

/// Writes an entity itself, since through a trait object it cannot be told from a number, and a handle as its path.
struct Links;

impl ReflectSerializerProcessor for Links {
    #[cfg_attr(not(feature = "asset"), expect(unused_variables))]
    fn try_serialize<S: Serializer>(
        &self,
        value: &dyn PartialReflect,
        registry: &TypeRegistry,
        serializer: S,
    ) -> Result<Result<S::Ok, S>, S::Error> {
        #[cfg(feature = "asset")]
        if let Some(value) = value.try_as_reflect().map(bevy_reflect::Reflect::as_any)
            && let Some(registration) = registry.get(std::any::Any::type_id(value))
            && let Some(kind) = registration.data::<ReflectHandle>()
            && let Some(handle) = kind.downcast_handle_untyped(value)
        {
            let name = registration.type_info().type_path().into();
            let text = assets::to_text(handle.id(), handle.path());
            let text = text.ok_or_else(|| serde::ser::Error::custom(assets::NoPath(name)))?;
            return text.serialize(serializer).map(Ok);
        }
        match value.try_downcast_ref::<Entity>() {
            Some(entity) => entity.serialize(serializer).map(Ok),
            None => Ok(Err(serializer)),
        }
    }
}

impl ReflectDeserializerProcessor for Links {
    #[cfg_attr(not(feature = "asset"), expect(unused_variables))]
    fn try_deserialize<'de, D: Deserializer<'de>>(
        &mut self,
        registration: &TypeRegistration,
        _: &TypeRegistry,
        deserializer: D,
    ) -> Result<Result<Box<dyn PartialReflect>, D>, D::Error> {
        #[cfg(feature = "asset")]
        if let Some(kind) = registration.data::<ReflectHandle>() {
            let name = registration.type_info().type_path_table().short_path();
            let reader = assets::HandleReader::reflected(kind.asset_type_id(), name);
            // Only a server sends a reflected component.
            let handle = reader.read(&String::deserialize(deserializer)?, false);
            return Ok(Ok(kind.typed(handle.map_err(D::Error::custom)?)));
        }
        Ok(Err(deserializer))
    }
}

impl<C: FromReflect + GetTypeRegistration> Serialize for Reflected<C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        TypedReflectSerializer::with_processor(&self.0, &registry::<C>(), &Links)
            .serialize(serializer)
    }
}

impl<'de, C: FromReflect + GetTypeRegistration + TypePath + Default> Deserialize<'de>
    for Reflected<C>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (registry, mut links) = (registry::<C>(), Links);
        let registration =
            registry.get(TypeId::of::<C>()).expect("the registry is made for this type");
        let read = TypedReflectDeserializer::with_processor(registration, &registry, &mut links)
            .deserialize(deserializer)?;
        if let Some(whole) = C::from_reflect(&*read) {
            return Ok(Self(whole));
        }
        // A field that the save lacks takes its default.
        let mut component = C::default();
        component.try_apply(&*read).map_err(D::Error::custom)?;
        Ok(Self(component))
    }
}
