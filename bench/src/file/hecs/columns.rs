//! hecs's column serialization of the standard entity, in postcard.

use std::any::TypeId;

use hecs::{
    Archetype, ColumnBatchBuilder, ColumnBatchType, World,
    serialize::column::{
        self, DeserializeContext, SerializeContext, deserialize_column, try_serialize,
        try_serialize_id,
    },
};
use serde::{Deserialize, Serialize, Serializer, de::SeqAccess, ser::SerializeTuple};

use super::{Creature, Frame, Parent};
use crate::standard::{Carried, Label, Model, Pose, Vitals};

/// Writes to a slice, which is postcard's cheapest output. The buffer grows if it is too short.
pub(super) fn serialize<'a>(world: &World, buffer: &'a mut Vec<u8>) -> postcard::Result<&'a [u8]> {
    loop {
        match postcard::to_slice(&Columns(world), buffer).map(|bytes| bytes.len()) {
            Err(postcard::Error::SerializeBufferFull) => buffer.resize(buffer.len() * 2 + 4096, 0),
            length => return Ok(&buffer[..length?]),
        }
    }
}

pub(super) fn deserialize(bytes: &[u8]) -> postcard::Result<World> {
    column::deserialize(&mut Reader(Vec::new()), &mut postcard::Deserializer::from_bytes(bytes))
}

#[derive(Serialize, Deserialize)]
enum Id {
    Pose,
    Vitals,
    Label,
    Creature,
    Frame,
    Model,
    Parent,
    Carried,
}

struct Columns<'a>(&'a World);

impl Serialize for Columns<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        column::serialize(self.0, &mut Writer, to)
    }
}

struct Writer;

impl SerializeContext for Writer {
    fn component_count(&self, archetype: &Archetype) -> usize {
        let saved = [
            TypeId::of::<Pose>(),
            TypeId::of::<Vitals>(),
            TypeId::of::<Label>(),
            TypeId::of::<Creature>(),
            TypeId::of::<Frame>(),
            TypeId::of::<Model>(),
            TypeId::of::<Parent>(),
            TypeId::of::<Carried>(),
        ];
        archetype.component_types().filter(|component| saved.contains(component)).count()
    }

    fn serialize_component_ids<S: SerializeTuple>(
        &mut self,
        archetype: &Archetype,
        mut out: S,
    ) -> Result<S::Ok, S::Error> {
        try_serialize_id::<Pose, _, _>(archetype, &Id::Pose, &mut out)?;
        try_serialize_id::<Vitals, _, _>(archetype, &Id::Vitals, &mut out)?;
        try_serialize_id::<Label, _, _>(archetype, &Id::Label, &mut out)?;
        try_serialize_id::<Creature, _, _>(archetype, &Id::Creature, &mut out)?;
        try_serialize_id::<Frame, _, _>(archetype, &Id::Frame, &mut out)?;
        try_serialize_id::<Model, _, _>(archetype, &Id::Model, &mut out)?;
        try_serialize_id::<Parent, _, _>(archetype, &Id::Parent, &mut out)?;
        try_serialize_id::<Carried, _, _>(archetype, &Id::Carried, &mut out)?;
        out.end()
    }

    fn serialize_components<S: SerializeTuple>(
        &mut self,
        archetype: &Archetype,
        mut out: S,
    ) -> Result<S::Ok, S::Error> {
        try_serialize::<Pose, _>(archetype, &mut out)?;
        try_serialize::<Vitals, _>(archetype, &mut out)?;
        try_serialize::<Label, _>(archetype, &mut out)?;
        try_serialize::<Creature, _>(archetype, &mut out)?;
        try_serialize::<Frame, _>(archetype, &mut out)?;
        try_serialize::<Model, _>(archetype, &mut out)?;
        try_serialize::<Parent, _>(archetype, &mut out)?;
        try_serialize::<Carried, _>(archetype, &mut out)?;
        out.end()
    }
}

/// Holds the columns of the archetype that is being read.
struct Reader(Vec<Id>);

impl DeserializeContext for Reader {
    fn deserialize_component_ids<'de, A: SeqAccess<'de>>(
        &mut self,
        mut ids: A,
    ) -> Result<ColumnBatchType, A::Error> {
        self.0.clear();
        let mut batch = ColumnBatchType::new();
        while let Some(id) = ids.next_element()? {
            match id {
                Id::Pose => batch.add::<Pose>(),
                Id::Vitals => batch.add::<Vitals>(),
                Id::Label => batch.add::<Label>(),
                Id::Creature => batch.add::<Creature>(),
                Id::Frame => batch.add::<Frame>(),
                Id::Model => batch.add::<Model>(),
                Id::Parent => batch.add::<Parent>(),
                Id::Carried => batch.add::<Carried>(),
            };
            self.0.push(id);
        }
        Ok(batch)
    }

    fn deserialize_components<'de, A: SeqAccess<'de>>(
        &mut self,
        count: u32,
        mut columns: A,
        batch: &mut ColumnBatchBuilder,
    ) -> Result<(), A::Error> {
        self.0.iter().try_for_each(|id| match id {
            Id::Pose => deserialize_column::<Pose, _>(count, &mut columns, batch),
            Id::Vitals => deserialize_column::<Vitals, _>(count, &mut columns, batch),
            Id::Label => deserialize_column::<Label, _>(count, &mut columns, batch),
            Id::Creature => deserialize_column::<Creature, _>(count, &mut columns, batch),
            Id::Frame => deserialize_column::<Frame, _>(count, &mut columns, batch),
            Id::Model => deserialize_column::<Model, _>(count, &mut columns, batch),
            Id::Parent => deserialize_column::<Parent, _>(count, &mut columns, batch),
            Id::Carried => deserialize_column::<Carried, _>(count, &mut columns, batch),
        })
    }
}
