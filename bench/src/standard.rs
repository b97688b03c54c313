//! The standard entity. Both sides use these very types.

mod change;
mod compact;
mod placed;
mod population;
mod snapshot;

use bevy::prelude::{
    Component, Entity, Reflect, ReflectComponent, ReflectDeserialize, ReflectSerialize,
};
use everstate_bevy::Stateful;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    change::{Change, Plan},
    placed::{Carried, Model, Shape},
    population::Population,
    snapshot::{Mismatch, Snapshot},
};

/// Health is always below this.
pub(crate) const HEALTH_LIMIT: u32 = 1000;

#[derive(
    Component, Stateful, Reflect, Serialize, Deserialize, Debug, Default, Clone, PartialEq,
)]
#[reflect(Component, Serialize, Deserialize, no_auto_register)]
#[persist]
#[sync]
pub(crate) struct Pose {
    pub(crate) position: [f32; 3],
    pub(crate) rotation: [f32; 4],
}

#[derive(
    Component, Stateful, Reflect, Serialize, Deserialize, Debug, Default, Clone, PartialEq,
)]
#[reflect(Component, Serialize, Deserialize, no_auto_register)]
#[persist]
#[sync]
pub(crate) struct Vitals {
    pub(crate) health: u32,
    pub(crate) stamina: f32,
    pub(crate) level: u16,
}

#[derive(
    Component, Stateful, Reflect, Serialize, Deserialize, Debug, Default, Clone, PartialEq,
)]
#[reflect(Component, Serialize, Deserialize, no_auto_register)]
#[persist]
#[sync]
pub(crate) struct Label {
    pub(crate) name: String,
}

#[derive(
    Component, Stateful, Reflect, Serialize, Deserialize, Debug, Default, Clone, PartialEq,
)]
#[reflect(Component, Serialize, Deserialize, no_auto_register)]
#[persist]
#[sync]
pub(crate) struct Creature {
    #[entities]
    #[serde(with = "compact")]
    pub(crate) queue: Option<Entity>,
    pub(crate) centre: [f32; 3],
    pub(crate) radius: f32,
}
