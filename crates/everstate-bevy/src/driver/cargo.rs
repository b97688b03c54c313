//! Sets cargo down when its carrier is despawned, which would otherwise take it along.

use bevy_ecs::{prelude::*, relationship::RelationshipTarget, world::DeferredWorld};
use everstate::{Role, session::Status};

use super::{gauges::Gauges, placing, reconcile::nearest_below};
use crate::{Detached, Everstate, Persistent, interest::ancestors, place::Cargo};

pub(super) fn install(world: &mut World) {
    // Observers of a despawn run before the hook that spreads it to the children.
    world.add_observer(|on: On<'_, '_, Despawn<Children>>, mut world: DeferredWorld<'_>| {
        let everstate = world.resource::<Everstate>();
        if everstate.status == Status::Open
            && everstate.role.is_some_and(Role::is_authority)
            && !world.entity(on.entity).contains::<Detached>()
        {
            set_down(&mut world, on.entity);
        }
    });
}

fn set_down(world: &mut DeferredWorld<'_>, carrier: Entity) {
    let cargo = nearest_below(world, carrier, |it| world.get::<Cargo>(it).is_some());
    if cargo.is_empty() {
        return;
    }
    let (gauges, wreck) = (world.resource::<Gauges>().clone(), world.entity(carrier));
    let parent = wreck.get().map(ChildOf::parent);
    for &entity in &cargo {
        let found = world.entity(entity);
        let root = ancestors(world, found).filter(EntityRef::contains::<Persistent>).last();
        let place = placing::container(world, found, root.unwrap_or(found).get());
        let (mut pose, mut velocity) = (gauges.pose_of(found), gauges.velocity_of(found));
        let passed = ancestors(world, found).take_while(|it| Some(it.id()) != parent);
        for origin in passed.filter_map(|it| gauges.pose_of(it)) {
            (pose, velocity) =
                (pose.map(|it| origin.apply(it)), velocity.map(|it| origin.turn(it)));
        }
        world.commands().queue(move |world: &mut World| {
            let parent = parent.filter(|&parent| world.get_entity(parent).is_ok());
            match (world.get_entity_mut(entity), parent) {
                (Ok(mut entity), Some(parent)) => _ = entity.insert(ChildOf(parent)),
                (Ok(mut entity), None) => _ = entity.remove::<ChildOf>(),
                (Err(_), _) => return,
            }
            let found = world.get_entity(entity).into_iter();
            if !found.flat_map(|it| ancestors(world, it)).any(|it| it.contains::<Persistent>()) {
                placing::put(world, entity, &place);
            }
            Gauges::write(world, entity, pose, velocity);
        });
    }
    // The commands above put each of them right before anything else sees it.
    if let Some(mut children) = world.get_mut::<Children>(carrier) {
        let cargo = bevy_ecs::entity::EntityHashSet::from_iter(cargo);
        children.collection_mut_risky().retain(|child| !cargo.contains(child));
    }
}
