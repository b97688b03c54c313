//! The short encoding of an entity that bevy_replicon's docs advise, for an `Option<Entity>`.
//!
//! It cannot be read back from text, so moonshine-save's RON gets the entity's bits.

use bevy::prelude::Entity;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

#[derive(Serialize, Deserialize)]
struct Compact(#[serde(with = "bevy_replicon::compact_entity")] Entity);

pub(super) fn serialize<S: Serializer>(entity: &Option<Entity>, to: S) -> Result<S::Ok, S::Error> {
    if to.is_human_readable() {
        return entity.map(Entity::to_bits).serialize(to);
    }
    entity.map(Compact).serialize(to)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Entity>, D::Error> {
    if from.is_human_readable() {
        let entity =
            |bits| Entity::try_from_bits(bits).ok_or_else(|| Error::custom("not an entity"));
        return Option::deserialize(from)?.map(entity).transpose();
    }
    Ok(Option::deserialize(from)?.map(|Compact(entity)| entity))
}
