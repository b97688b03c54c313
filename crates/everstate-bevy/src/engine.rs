//! Bevy's own types as values and as tracked components.

#[cfg(feature = "asset")]
pub(crate) mod assets;
#[cfg(feature = "color")]
mod colors;
mod geometry;
mod mirror;
mod timers;

use std::hash::{BuildHasher, Hash};

use bevy_ecs::{
    entity::{Entity, EntityGeneration, EntityHashMap, EntityHashSet, EntityIndex},
    name::Name,
};
use bevy_platform::collections::{HashMap, HashSet};
use everstate::{
    __private::{Declaration, FieldDeclaration, Flow},
    Handle, Value,
    value::{ReadError, Type, Types},
};

/// Marks the engine in [`Value`] and [`Stateful`](trait@crate::Stateful). Only generic code and
/// hand-written `Value` impls name it.
#[derive(Debug)]
pub enum Bevy {}

impl Bevy {
    /// The core's handle for an entity.
    pub fn handle(entity: Entity) -> Handle {
        handle(entity)
    }

    /// The entity that this handle of the core's stands for.
    pub fn entity(handle: Handle) -> Entity {
        entity(handle)
    }
}

/// Writes the bytes of a hand-written encoding of a component or a value.
pub type Writer<'a> = everstate::value::Writer<'a, Bevy>;

/// Reads the bytes of a hand-written encoding of a component or a value.
pub type Reader<'a> = everstate::value::Reader<'a, Bevy>;

#[inline]
pub(crate) fn handle(entity: Entity) -> Handle {
    Handle { index: entity.index_u32(), generation: entity.generation().to_bits() }
}

#[doc(hidden)]
#[inline]
pub fn entity(handle: Handle) -> Entity {
    EntityIndex::from_raw_u32(handle.index).map_or(Entity::PLACEHOLDER, |index| {
        Entity::from_index_and_generation(index, EntityGeneration::from_bits(handle.generation))
    })
}

everstate::entity_value!(
    /// A reference with no target reads as `Entity::PLACEHOLDER`, or as `None` in an option.
    Entity,
    engine = Bevy,
    to_handle = handle,
    from_handle = entity,
);

impl Value<Bevy> for Name {
    fn describe(_: &mut Types) -> Type {
        Type::String
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.write(&self.to_string());
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
        reader.read::<String>().map(Self::new)
    }
}

#[cfg(feature = "transform")]
impl Value<Bevy> for bevy_transform::components::Transform {
    fn describe(_: &mut Types) -> Type {
        let fields = <Self as everstate::Stateful<Bevy>>::declare().fields.into_iter();
        let fields = fields.map(|field| everstate::value::Field::new(&field.suffix[1..], field.ty));
        Type::Struct(fields.collect())
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.write(&(self.translation, self.rotation, self.scale));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
        reader.read().map(|(translation, rotation, scale)| Self { translation, rotation, scale })
    }
}

macro_rules! sets {
    ($([$($parameters:tt)*] $set:ty: $item:ty;)*) => {$(
        impl<$($parameters)*> Value<Bevy> for $set {
            fn describe(types: &mut Types) -> Type {
                Type::Set(<$item as Value<Bevy>>::describe(types).into())
            }

            fn write(&self, writer: &mut Writer<'_>) {
                writer.set(self.iter());
            }

            fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
                reader.list::<$item>().map(Self::from_iter)
            }
        }
    )*};
}

sets! {
    [] EntityHashSet: Entity;
    [T: Value<Bevy> + Eq + Hash, S: BuildHasher + Default + 'static] HashSet<T, S>: T;
}

macro_rules! maps {
    ($([$($parameters:tt)*] $map:ty: $key:ty;)*) => {$(
        impl<V: Value<Bevy>, $($parameters)*> Value<Bevy> for $map {
            fn describe(types: &mut Types) -> Type {
                Type::Map(<$key as Value<Bevy>>::describe(types).into(), V::describe(types).into())
            }

            fn write(&self, writer: &mut Writer<'_>) {
                writer.map(self.iter());
            }

            fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
                let mut map = Self::default();
                reader.map(|key: $key, value| match value {
                    Some(value) => _ = map.insert(key, value),
                    None => _ = map.remove(&key),
                })?;
                Ok(map)
            }
        }
    )*};
}

maps! {
    [] EntityHashMap<V>: Entity;
    [K: Value<Bevy> + Eq + Hash, S: BuildHasher + Default + 'static] HashMap<K, V, S>: K;
}

everstate::__private::collections! { Bevy;
    [] EntityHashSet: hashed_sets(Entity, ());
    [T, S] HashSet<T, S>: hashed_sets(T, ());
    [V] EntityHashMap<V>: hashed_maps(Entity, V);
    [K, V, S] HashMap<K, V, S>: hashed_maps(K, V);
}

/// A field of one of Bevy's components, which is saved and sent.
fn field<T: Value<Bevy>>(suffix: &'static str, _: &T) -> FieldDeclaration {
    field_of(suffix, T::describe(&mut Types::default()))
}

pub(crate) fn field_of(suffix: &'static str, ty: Type) -> FieldDeclaration {
    FieldDeclaration {
        suffix,
        was: &[],
        ty,
        persist: true,
        sync: Some(Flow::PLAIN),
        hook: None,
        conserved: None,
        indexed: false,
    }
}

pub(crate) fn declaration(name: &str, fields: Vec<FieldDeclaration>) -> Declaration {
    let name = name.to_owned();
    Declaration {
        name,
        was: &[],
        version: 1,
        dropped: &[],
        persist: true,
        sync: true,
        predict: false,
        fields,
    }
}

/// A `Name` is saved and sent, as `Name.0`.
impl everstate::Stateful<Bevy> for Name {
    const FIELDS: usize = 1;
    const TRACKS_ALL: bool = true;

    fn declare() -> Declaration {
        declaration("Name", vec![field(".0", &Self::default())])
    }

    fn write_field(&self, _: usize, writer: &mut Writer<'_>) {
        writer.write(self);
    }

    fn read_field(&mut self, _: usize, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        reader.read().map(|name| *self = name)
    }
}

/// `translation`, `rotation` and `scale` are each saved and sent. A [`Proxy`](crate::Proxy) can
/// choose otherwise. A value that is not finite is [refused](crate::events::WriteRefused).
#[cfg(feature = "transform")]
impl everstate::Stateful<Bevy> for bevy_transform::components::Transform {
    const FIELDS: usize = 3;
    const TRACKS_ALL: bool = true;
    const CHECKS_VALUES: bool = true;

    fn declare() -> Declaration {
        let Self { translation, rotation, scale } = &Self::IDENTITY;
        let fields = vec![
            field(".translation", translation),
            field(".rotation", rotation),
            field(".scale", scale),
        ];
        declaration("Transform", fields)
    }

    #[inline]
    fn write_field(&self, index: usize, writer: &mut Writer<'_>) {
        let is_finite = match index {
            0 => self.translation.is_finite(),
            1 => self.rotation.is_finite(),
            _ => self.scale.is_finite(),
        };
        if !is_finite {
            writer.not_finite();
        }
        match index {
            0 => writer.write(&self.translation),
            1 => writer.write(&self.rotation),
            _ => writer.write(&self.scale),
        }
    }

    #[inline]
    fn read_field(&mut self, index: usize, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        match index {
            0 => self.translation = reader.read()?,
            1 => self.rotation = reader.read()?,
            _ => self.scale = reader.read()?,
        }
        Ok(())
    }
}
