//! The types that an app tracks: those that it names, and with them those that the derives list.

use std::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashSet;

use super::{
    catalog::{Catalog, Tracker, or_panic},
    derived,
};
use crate::prefab::Prefabs;

/// What the app has said about tracking.
#[derive(Resource, Default)]
pub(crate) struct Tracked {
    pub(super) explicit: Catalog,
    /// The types that the app has left out, of those that the derives list.
    pub(super) left_out: HashSet<TypeId>,
    /// Whether the app has left out every type that only a derive lists.
    pub(super) is_explicit: bool,
    /// Set once there is a variant: the one that sends its component as that does with no proxy.
    pub(super) plain_variant: Option<fn() -> Tracker>,
}

impl Tracked {
    #[track_caller]
    pub(super) fn add(world: &mut World, tracker: &Tracker) {
        world.init_resource::<Self>();
        let add = |world: &mut World, mut own: Mut<'_, Self>| own.explicit.add(world, tracker);
        or_panic(world.resource_scope(add));
    }

    /// All that a world would track if it opened now.
    pub(crate) fn resolve(world: &mut World) -> Catalog {
        let prefabs = world.get_resource_or_init::<Prefabs>().recipes.clone();
        let tracked = world.get_resource_or_init::<Self>();
        let (mut catalog, plain_variant) = (tracked.explicit.clone(), tracked.plain_variant);
        if !tracked.is_explicit {
            let left_out = tracked.left_out.clone();
            derived::add_all(&mut catalog, world, &left_out);
        }
        if let Some(plain) = plain_variant {
            catalog.add_last_variant(world, plain);
        }
        catalog.describe_insertions(world, &prefabs);
        catalog
    }
}
