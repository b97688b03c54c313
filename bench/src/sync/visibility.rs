//! Tells bevy_replicon who sees what, since it has no rule of distance.

use bevy::prelude::{App, Entity, Mut, Query, ResMut, Resource, Update, World};
use bevy_replicon::{
    prelude::*,
    server::visibility::{
        client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
    },
    shared::replication::registry::ReplicationRegistry,
};

use super::view::{MARGIN, RANGE, distance};
use crate::standard::Pose;

#[derive(Default)]
pub(crate) struct Visibility {
    /// For each client, whether it sees each entity.
    sees: Vec<Vec<bool>>,
}

/// The changes of visibility that the next update passes to the library.
#[derive(Resource)]
struct Shifts {
    bit: FilterBit,
    /// A client, an entity, and whether the one sees the other from now on.
    due: Vec<(Entity, Entity, bool)>,
}

impl Visibility {
    pub(crate) fn install(server: &mut App) {
        let bit = register_range(server.world_mut());
        server.insert_resource(Shifts { bit, due: Vec::new() }).add_systems(Update, shift);
    }

    /// Finds what has come into range or left it. That is not timed: only telling the library is.
    pub(crate) fn look(&mut self, world: &mut World, clients: &[Entity], viewers: &[Entity]) {
        let mut query = world.query::<(Entity, &Pose)>();
        let all = Vec::from_iter(query.iter(world).map(|(entity, pose)| (entity, pose.position)));
        let (is_first, mut due) = (self.sees.is_empty(), Vec::new());
        self.sees.resize_with(viewers.len(), || vec![true; all.len()]);
        for ((&client, &viewer), sees) in clients.iter().zip(viewers).zip(&mut self.sees) {
            let eye = world.get::<Pose>(viewer).expect("nothing is despawned").position;
            for (&(entity, position), sees) in all.iter().zip(sees) {
                let share = if *sees && !is_first { 0.75 } else { 0.25 };
                if *sees != (distance(eye, position) <= RANGE + share * MARGIN) {
                    *sees = !*sees;
                    due.push((client, entity, *sees));
                }
            }
        }
        world.resource_mut::<Shifts>().due.append(&mut due);
    }
}

fn register_range(world: &mut World) -> FilterBit {
    world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
        world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
            filters.register_scope::<Entity>(world, &mut registry, ScopeLifetime::WhileVisible)
        })
    })
}

fn shift(mut shifts: ResMut<Shifts>, mut clients: Query<&mut ClientVisibility>) {
    let bit = shifts.bit;
    for (client, entity, sees) in shifts.due.drain(..) {
        clients.get_mut(client).expect("no client leaves").set(entity, bit, sees);
    }
}
