//! Attaches a session to Bevy's world when it has opened, and detaches it when it closes.

use std::panic::{self, AssertUnwindSafe};

use bevy_ecs::prelude::*;
use everstate::{
    Tick,
    session::{CloseError, Status},
};

use super::{
    Touched, Waiting, departures, lifecycle,
    open_world::{OpenWorld, Phase, with_open_world},
    reconcile, unloading,
};
use crate::{
    Absent, Detached, Everstate, Owner, Persistent, Replicated, WorldSetup,
    component_fns::unfiltered, events::LoginRequested, markers::Life,
};

/// Opens the world that is waiting, if the last one has closed.
pub(super) fn open_next(world: &mut World) {
    if world.resource::<Everstate>().status != Status::Closed {
        return;
    }
    let mut waiting = world.resource_mut::<Waiting>();
    let is_due =
        |setup: &mut Box<WorldSetup>| setup.rejoins_at.is_none_or(|at| (setup.clock)() >= at);
    let Some(setup) = waiting.setup.take_if(is_due) else {
        return;
    };
    waiting.is_closed_by_game = false;
    // They are copies of what a store or a server has, and would be there twice once it is restored.
    let detached = Vec::from_iter(unfiltered::<Entity, With<Detached>>(world).iter(world));
    unloading::begin(world, &detached);
    for entity in detached {
        unloading::despawn(world, entity);
    }
    let open = OpenWorld::open(world, *setup);
    world.resource_mut::<Touched>().start();
    let mut everstate = world.resource_mut::<Everstate>();
    everstate.saved.push(Tick(0));
    everstate.shared.set(Some(open));
    refresh(world);
}

/// Saves and detaches at once, so that whatever the game does next is no part of this world.
pub(super) fn close(world: &mut World) {
    let _busy = super::keep_lease_while_busy(world);
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| save_and_detach(world))) {
        // The game may go on as if the world had closed, and its despawns must not become deletes.
        with_open_world(world, |_, open| {
            open.session.abort(CloseError::Panicked);
        });
        panic::resume_unwind(payload);
    }
}

fn save_and_detach(world: &mut World) {
    if phase(world) == Some(Phase::Attached) {
        departures::keep_undecided(world);
        reconcile::settle(world);
        reconcile::run_last_hooks(world);
    }
    let is_outermost = match phase(world) {
        Some(Phase::Opening | Phase::Attached) => true,
        // A stop observer has closed it again, and may clear it next: the cut cannot wait for the others.
        Some(Phase::Detaching) => false,
        Some(Phase::Detached) | None => return,
    };
    if is_outermost {
        stop_all(world);
    }
    with_open_world(world, |world, open| {
        reconcile::publish_all(world, open);
        reconcile::recheck_all(world, open);
        // A pose that the check has found may need a scale saved with it.
        reconcile::publish_all(world, open);
        #[cfg(feature = "files")]
        super::files::forward(world, open);
        let sink =
            &mut super::sink::WorldSink::new(world, &open.kinds, &mut open.shapes, &open.placing);
        open.session.undo_refused_writes(sink);
        open.session.close(open.now());
    });
    refresh(world);
    if is_outermost {
        detach(world);
    }
}

/// What was marked after a world closed, by systems that had not noticed yet, is no part of the next.
pub(super) fn detach_latecomers(world: &mut World) {
    let has_played = world
        .resource::<Everstate>()
        .shared
        .with(|open| open.phase == Phase::Detached && open.has_played);
    if has_played == Some(true) && world.resource::<Waiting>().setup.is_none() {
        type Latecomer = (Or<(With<Persistent>, With<Replicated>)>, Without<Detached>);
        let all: Vec<_> =
            unfiltered::<Entity, Latecomer>(world).iter(world).map(|it| (it, Detached)).collect();
        let _ = world.try_insert_batch(all);
    }
}

/// Attaches a session that has opened, and detaches one that has closed by itself.
pub(super) fn follow_status(world: &mut World) {
    with_open_world(world, |world, open| {
        if open.phase == Phase::Opening && open.session.status() == Status::Open {
            attach(world, open);
        }
    });
    refresh(world);
    let has_ended =
        matches!(world.resource::<Everstate>().status, Status::Closing | Status::Closed);
    if has_ended && phase(world).is_some_and(|phase| phase != Phase::Detached) {
        stop_all(world);
        detach(world);
    }
}

fn phase(world: &World) -> Option<Phase> {
    world.resource::<Everstate>().shared.with(|open| open.phase)
}

fn attach(world: &mut World, open: &mut OpenWorld) {
    match open.setup.start_listening() {
        Ok(Some((transport, endpoint, address))) => {
            open.session.listen(transport);
            open.session.set_address(&address);
            // An event has no key until something observes it.
            if world.event_key::<LoginRequested>().is_none() {
                open.session.reserve_host_name();
            }
            world.resource_mut::<Everstate>().endpoint = endpoint;
        }
        Ok(None) => {}
        Err(reason) => return open.session.abort(CloseError::Listen(reason)),
    }
    (open.phase, open.has_played) = (Phase::Attached, true);
    let mut query = unfiltered::<(Entity, &Life, Has<Persistent>), Without<Detached>>(world);
    let early: Vec<_> = query
        .iter(world)
        .filter(|(_, life, _)| **life == Life::Outside)
        .map(|it| (it.0, it.2))
        .collect();
    open.has_early_entities = early.iter().any(|&(_, is_persistent)| is_persistent);
    let mut touched = world.resource_mut::<Touched>();
    early.into_iter().for_each(|(entity, _)| touched.entity(entity));
}

fn stop_all(world: &mut World) {
    with_open_world(world, |_, open| open.phase = Phase::Detaching);
    for entity in in_world(world) {
        lifecycle::stop(world, entity, Life::Stopped);
    }
}

fn detach(world: &mut World) {
    *world.resource_mut::<Touched>() = Touched::default();
    departures::clear(world);
    with_open_world(world, |world, open| {
        for entity in in_world(world) {
            match world.get_entity_mut(entity) {
                Ok(mut entity) if entity.contains::<Absent>() => {
                    // A relationship would take the sources that name it along.
                    entity.clear();
                    entity.despawn();
                }
                Ok(mut entity) => _ = entity.insert((Detached, Life::Outside)).remove::<Owner>(),
                Err(_) => {}
            }
        }
        open.kinds.iter().for_each(|kind| kind.reset_singleton(world, &open.session));
        #[cfg(feature = "files")]
        super::files::reset_label(world);
        open.phase = Phase::Detached;
    });
    refresh(world);
}

fn in_world(world: &mut World) -> Vec<Entity> {
    let mut query = unfiltered::<(Entity, &Life), ()>(world);
    query.iter(world).filter(|(_, life)| life.is_in_world()).map(|(entity, _)| entity).collect()
}

/// Copies what the game can ask about out of the session. It reads as closed only once the game is
/// being told so.
fn refresh(world: &mut World) {
    with_open_world(world, |world, open| {
        let (session, mut everstate) = (&open.session, world.resource_mut::<Everstate>());
        everstate.status =
            Some(session.status()).filter(|&it| it != Status::Closed).unwrap_or(Status::Closing);
        everstate.role = Some(session.role());
        // Once it is closing, its last tick is the one that a ticket waits for.
        if matches!(session.status(), Status::Opening | Status::Open) {
            everstate.next_tick = session.next_tick();
        }
        everstate.unsaved_age = session.unsaved_age(open.now());
        if let Some((known, saved)) = everstate.saved.last_mut().zip(session.saved_tick()) {
            *known = saved;
        }
    });
}
