//! The start, ownership and stop events of each entity.

use std::mem;

use bevy_ecs::{event::EntityTrigger, prelude::*, world::DeferredWorld};
use everstate::Role;

use crate::{
    Absent, Everstate,
    ecs::{raw::trigger_now, touched::Touched},
    engine::handle,
    events::{OwnershipGained, OwnershipLost, StartClient, StartServer, StopClient, StopServer},
    markers::{Life, mark_owned},
    open_world::Phase,
};

/// Starts a tracked entity if it is new, and brings its ownership up to date.
fn start(world: &mut World, entity: Entity, is_owned: bool) {
    let is_new = match world.get::<Life>(entity) {
        Some(Life::Arriving) => true,
        Some(&Life::Started { is_owned: was_owned }) if was_owned != is_owned => false,
        _ => return,
    };
    let role = world.resource::<Everstate>().role;
    if is_new {
        Life::set(world, entity, Life::Started { is_owned: false });
        if role.is_some_and(Role::is_authority) && !announce(world, StartServer { entity }) {
            return;
        }
    }
    if is_owned || !is_new {
        Life::set(world, entity, Life::Started { is_owned });
        mark_owned(world, entity, is_owned);
        let is_alive = match is_owned {
            true => announce(world, OwnershipGained { entity }),
            false => announce(world, OwnershipLost { entity }),
        };
        if !is_alive {
            return;
        }
    }
    if is_new && role != Some(Role::Server) {
        announce(world, StartClient { entity });
    }
}

/// Stops an entity that stays in Bevy's world, for now at least. An entity that goes `Outside` has lost its
/// marks, and with them its record.
pub(crate) fn stop(world: &mut World, entity: Entity, next: Life) {
    match world.get::<Life>(entity) {
        Some(&Life::Started { is_owned }) => {
            Life::set(world, entity, next);
            trigger_stops(&mut world.into(), entity, is_owned, next == Life::Outside);
            world.flush();
            mark_owned(world, entity, false);
        }
        Some(Life::Arriving | Life::Stopped) if world.get::<Absent>(entity).is_none() => {
            Life::set(world, entity, next)
        }
        _ => {}
    }
}

/// Triggers an event, and returns whether its entity is still started after the observers have run.
fn announce<E: EntityEvent + for<'a> Event<Trigger<'a> = EntityTrigger>>(
    world: &mut World,
    event: E,
) -> bool {
    // An event has no key until something observes it.
    if world.event_key::<E>().is_none() {
        return true;
    }
    let entity = event.event_target();
    world.trigger(event);
    world.flush();
    matches!(world.get(entity), Some(Life::Started { .. }))
}

pub(crate) fn trigger_stops(
    world: &mut DeferredWorld<'_>,
    entity: Entity,
    is_owned: bool,
    is_destroyed: bool,
) {
    let role = world.resource::<Everstate>().role;
    if is_owned {
        trigger_now(world, OwnershipLost { entity });
    }
    if role != Some(Role::Server) {
        trigger_now(world, StopClient { entity });
    }
    if role.is_some_and(Role::is_authority) {
        trigger_now(world, StopServer { entity, is_destroyed });
    }
}

/// Runs the start and stop events of the entities that the session has been told of.
pub(crate) fn run_due(world: &mut World) {
    start_unobserved(world);
    // One entity at a time, so that an observer that panics leaves the others due.
    while let Some(entity) = world.resource_mut::<Touched>().reported.pop_front() {
        let status = world.resource::<Everstate>().shared.with(|open| {
            let session = (open.phase == Phase::Attached).then_some(&open.session)?;
            Some(session.is_tracked(handle(entity)).then(|| session.is_owned(handle(entity))))
        });
        match status.flatten() {
            Some(Some(is_owned)) => start(world, entity, is_owned),
            Some(None) => stop(world, entity, Life::Outside),
            None => {}
        }
    }
    world.resource_mut::<Touched>().reported.shrink_to(1024);
}

/// Starts, in one pass, the entities that no event would be triggered for.
fn start_unobserved(world: &mut World) {
    // An event has no key until something observes it.
    if world.event_key::<StartServer>().or(world.event_key::<StartClient>()).is_some() {
        return;
    }
    world.resource::<Everstate>().shared.clone().with(|open| {
        let mut reported = mem::take(&mut world.resource_mut::<Touched>().reported);
        reported.retain(|&entity| {
            let is_plain = open.phase == Phase::Attached
                && open.session.is_tracked(handle(entity))
                && !open.session.is_owned(handle(entity));
            let life =
                world.get_mut::<Life>(entity).filter(|life| is_plain && **life == Life::Arriving);
            life.map(|mut life| *life = Life::Started { is_owned: false }).is_none()
        });
        world.resource_mut::<Touched>().reported = reported;
    });
}
