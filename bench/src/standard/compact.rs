//! The short encoding of an entity that bevy_replicon's docs advise, for an `Option<Entity>`.

use bevy::prelude::Entity;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
struct Compact(#[serde(with = "bevy_replicon::compact_entity")] Entity);

pub(super) fn serialize<S: Serializer>(entity: &Option<Entity>, to: S) -> Result<S::Ok, S::Error> {
    entity.map(Compact).serialize(to)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Entity>, D::Error> {
    Ok(Option::deserialize(from)?.map(|Compact(entity)| entity))
}
