//! The start, ownership and stop events of each entity.

use std::collections::BTreeSet;

use bevy_ecs::{event::EntityTrigger, lifecycle::HookContext, prelude::*, world::DeferredWorld};
use everstate::{Handle, Role, session::Status};

use super::{departures, open_world::with_open_world, raw::trigger_now, reconcile};
use crate::{
    Absent, Detached, Everstate, Owned,
    engine::entity,
    events::{OwnershipGained, OwnershipLost, StartClient, StartServer, StopClient, StopServer},
    markers::Life,
};

/// A despawn cannot wait for the tick: its stop events have to run while the components are there.
///
/// This is a hook, since an event that is triggered inside one observer has Bevy run the other observers
/// of that removal once for each component that they name.
pub(crate) fn on_life_ended(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    if let Some(&Life::Started { is_owned }) = world.get(entity) {
        let is_destroyed = world.resource::<Everstate>().status == Status::Open
            && !world.entity(entity).contains::<Detached>()
            && !departures::is_kept(&world, entity);
        departures::stop(&mut world, entity, |world| {
            trigger_stops(world, entity, is_owned, is_destroyed)
        });
    }
}

/// Changes an entity's stage without counting as a touch.
pub(super) fn set(world: &mut World, entity: Entity, life: Life) {
    if let Some(mut current) = world.get_mut::<Life>(entity) {
        *current = life;
    }
}

/// Starts a tracked entity if it is new, and brings its ownership up to date.
pub(super) fn start(world: &mut World, entity: Entity, is_owned: bool) {
    let is_new = match world.get::<Life>(entity) {
        Some(Life::Arriving) => true,
        Some(&Life::Started { is_owned: was_owned }) if was_owned != is_owned => false,
        _ => return,
    };
    let role = world.resource::<Everstate>().role;
    if is_new {
        set(world, entity, Life::Started { is_owned: false });
        if role.is_some_and(Role::is_authority) && !announce(world, StartServer { entity }) {
            return;
        }
    }
    if is_owned || !is_new {
        set(world, entity, Life::Started { is_owned });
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

/// Stops an entity that stays in Bevy's world, for now at least. One that goes `Outside` has lost
/// its marks, and with them its record.
pub(super) fn stop(world: &mut World, entity: Entity, next: Life) {
    match world.get::<Life>(entity) {
        Some(&Life::Started { is_owned }) => {
            set(world, entity, next);
            trigger_stops(&mut world.into(), entity, is_owned, next == Life::Outside);
            world.flush();
            mark_owned(world, entity, false);
        }
        Some(Life::Arriving | Life::Stopped) if world.get::<Absent>(entity).is_none() => {
            set(world, entity, next)
        }
        _ => {}
    }
}

/// Stops the entities that this tick unloads, before the sweep, so that what their observers change
/// is saved with them.
pub(super) fn stop_leavers(world: &mut World) -> BTreeSet<Handle> {
    let mut stopped = BTreeSet::new();
    // Their hooks and observers can unload more.
    loop {
        let leaving = |world: &mut World| {
            let leaving = with_open_world(world, |world, open| {
                reconcile::report_places(world, open);
                open.session.leaving()
            });
            leaving.unwrap_or_default()
        };
        let new = Vec::from_iter(leaving(world).into_iter().filter(|it| !stopped.contains(it)));
        if new.is_empty() {
            return stopped;
        }
        with_open_world(world, |world, open| reconcile::recheck(world, open, new));
        reconcile::run_last_hooks(world);
        for leaver in leaving(world).into_iter().filter(|&leaver| stopped.insert(leaver)) {
            stop(world, entity(leaver), Life::Stopped);
        }
        reconcile::settle(world);
    }
}

pub(super) fn mark_owned(world: &mut World, entity: Entity, is_owned: bool) {
    match world.get_entity_mut(entity) {
        Ok(mut entity) if is_owned => _ = entity.insert_if_new(Owned),
        Ok(mut entity) => _ = entity.remove::<Owned>(),
        Err(_) => {}
    }
}

/// Says whether the entity is still started after its observers have run.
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

fn trigger_stops(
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
