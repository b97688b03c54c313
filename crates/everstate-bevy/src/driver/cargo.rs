//! Sets cargo down when its carrier is despawned, which would otherwise take it along.

use bevy_ecs::{entity::EntityHashSet, prelude::*, world::DeferredWorld};

use super::{gauges::Gauges, placing};
use crate::{
    Persistent,
    place::Cargo,
    relation::{Relation, Relations, ancestors, nearest_below, wholes},
};

/// Takes the entities that `stay` out from below a carrier that is being despawned, and unlinks the cargo
/// that a relationship would despawn with it.
pub(super) fn set_down(
    world: &mut DeferredWorld<'_>,
    carrier: Entity,
    stays: impl Fn(&World, Entity) -> bool,
) {
    unlink(world, carrier);
    let riders = nearest_below(world, carrier, |entity| stays(world, entity));
    if riders.is_empty() {
        return;
    }
    let (gauges, parent) =
        (world.resource::<Gauges>().clone(), world.get(carrier).map(ChildOf::parent));
    for &rider in &riders {
        let found = world.entity(rider);
        let root =
            wholes(world, found).filter(EntityRef::contains::<Persistent>).last().unwrap_or(found);
        let place = placing::container(
            world,
            if root.contains::<ChildOf>() { found } else { root },
            root.get(),
        );
        let passed = || ancestors(world, found).take_while(|it| Some(it.id()) != parent);
        let frames = Vec::from_iter(gauges.spatial().filter_map(|gauge| {
            Some((gauge.clone(), gauge.offset_of(passed()).apply(gauge.get(found)?)))
        }));
        let velocity = gauges.velocity.clone().and_then(|gauge| {
            let own = gauge.get(found)?;
            Some((
                gauge,
                gauges.local_pose().map_or(own, |pose| pose.offset_of(passed()).turn(own)),
            ))
        });
        world.commands().queue(move |world: &mut World| {
            let parent = parent.filter(|&parent| world.get_entity(parent).is_ok());
            match (world.get_entity_mut(rider), parent) {
                (Ok(mut rider), Some(parent)) => _ = rider.insert(ChildOf(parent)),
                (Ok(mut rider), None) => _ = rider.remove::<ChildOf>(),
                (Err(_), _) => return,
            }
            let found = world.get_entity(rider).into_iter();
            if !found.flat_map(|it| ancestors(world, it)).any(|it| it.contains::<Persistent>()) {
                placing::put(world, rider, &place);
            }
            for (gauge, frame) in frames {
                gauge.set(world, rider, frame);
            }
            if let Some((gauge, velocity)) = velocity {
                gauge.set(world, rider, velocity);
            }
        });
    }
    // The commands above put each of them right before anything else sees it.
    let riders = EntityHashSet::from_iter(riders);
    Relation::hierarchy().withhold(world, carrier, |_, child| riders.contains(&child));
}

fn unlink(world: &mut DeferredWorld<'_>, target: Entity) {
    let relations = world.resource::<Relations>();
    if relations.linked().next().is_none() {
        return;
    }
    for &relation in relations.clone().linked() {
        for source in relation.withhold(world, target, |world, it| world.get::<Cargo>(it).is_some())
        {
            let unlink = move |mut source: EntityWorldMut<'_>| (relation.unlink)(&mut source);
            world.commands().entity(source).queue_silenced(unlink);
        }
    }
}
