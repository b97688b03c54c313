//! Turns the session's events into Bevy's.

use std::time::Duration;

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use everstate::{
    ClientId, Role,
    session::{CloseError, Event as SessionEvent, LoadError, Report, Status},
};

use super::{Waiting, open_world::with_open_world, opening};
use crate::{
    Everstate, Owner, WorldSetup, component_fns::unfiltered, engine, events::*, messages, place::*,
    track::Tracked,
};

/// How long a worker waits after it has failed to join its world again.
const REJOIN_DELAY: Duration = Duration::from_millis(500);

pub(super) fn events(world: &mut World) {
    while let Some(Some(event)) = with_open_world(world, |_, open| open.session.poll_event()) {
        announce(world, event);
        world.flush();
    }
}

#[deny(clippy::wildcard_enum_match_arm, reason = "each new kind of event needs an arm")]
fn announce(world: &mut World, event: SessionEvent) {
    let everstate = world.resource::<Everstate>();
    let is_open = everstate.status == Status::Open;
    match event {
        SessionEvent::Opened(report) if is_open => {
            if report.is_new {
                world.trigger(NewWorld);
                world.flush();
            } else if report.restored > 0
                && with_open_world(world, |_, open| open.has_early_entities) == Some(true)
            {
                tracing::warn!(
                    "persistent entities that were spawned before the world opened join those that were \
                         restored, and will at every start: spawn them in an observer of `NewWorld`"
                );
            }
            world.trigger(WorldOpened {
                is_new: report.is_new,
                restored: report.restored,
                unreadable: report.unreadable,
                notes: report.notes,
            });
        }
        SessionEvent::Closed(result) => closed(world, result.err()),
        SessionEvent::LoginRequested { client, login, .. } if is_open => {
            let last_client = &mut world.resource_mut::<Waiting>().into_inner().last_client;
            *last_client = Some(client).max(*last_client);
            // An event has no key until something observes it.
            match world.event_key::<LoginRequested>() {
                Some(_) => world.trigger(LoginRequested { client, login }),
                None => _ = with_open_world(world, |_, open| open.session.admit_by_key(client)),
            }
        }
        SessionEvent::ClientConnected { client, account, .. } if is_open => {
            world.trigger(ClientConnected { client, account });
        }
        SessionEvent::CaughtUp if is_open => world.trigger(CaughtUp),
        SessionEvent::ConnectionLost(reason) if is_open => {
            tracing::warn!("the connection is lost, and is being made again: {reason}");
            world.trigger(ConnectionLost { reason });
        }
        SessionEvent::Reconnected if is_open => world.trigger(Reconnected),
        SessionEvent::Moved if is_open => world.trigger(Moved),
        SessionEvent::Received(received) if is_open => {
            (world.resource::<Tracked>().couriers[received.id.index()].deliver)(world, received);
        }
        SessionEvent::Answered(answer) => {
            (world.resource::<Tracked>().couriers[answer.id.index()].answer)(world, answer);
        }
        SessionEvent::SendFailed(error) => messages::report(world, error),
        SessionEvent::ClientDisconnected { client, reason, .. } => {
            world.trigger(ClientDisconnected { client, reason });
            world.flush();
            disown(world, client);
        }
        SessionEvent::Loaded { key, client, entity, report, .. } => {
            let (entity, Report { is_new, unreadable, notes, .. }) =
                (engine::entity(entity), report);
            world.trigger(Loaded { entity, key, client, is_new, unreadable, notes });
        }
        SessionEvent::WriteRefused { entity, field, cause, .. } => {
            world.trigger(WriteRefused { entity: engine::entity(entity), field, cause });
        }
        SessionEvent::DataLost(note) => world.trigger(DataLost { note }),
        SessionEvent::LoadFailed { key, client, error, .. } => {
            if client.is_none() || !matches!(error, LoadError::Elsewhere(_)) {
                tracing::warn!("{key:?} was not loaded: {error}");
            }
            world.trigger(LoadFailed { key, client, error });
        }
        #[cfg(feature = "files")]
        SessionEvent::File(event) => super::files::announce(world, event),
        SessionEvent::Saved(tick) => world.trigger(Saved { up_to: everstate.ticket(tick) }),
        SessionEvent::SaveFailed(error) => world.trigger(SaveFailed { error }),
        SessionEvent::ContainerLoaded { container, entities, report, .. } if is_open => {
            let Report { restored, unreadable, notes, .. } = report;
            let entities = entities.into_iter().map(engine::entity).collect();
            world.trigger(ContainerLoaded { container, restored, entities, unreadable, notes });
        }
        SessionEvent::ContainerUnloaded(container) if is_open => {
            world.trigger(ContainerUnloaded { container })
        }
        SessionEvent::ContainerFailed { container, error, .. } => {
            world.trigger(ContainerFailed { container, error })
        }
        SessionEvent::Retired(container) => world.trigger(Retired { container }),
        SessionEvent::Displaced(entity) if is_open => {
            world.trigger(Displaced { entity: engine::entity(entity) })
        }
        SessionEvent::HandedOver { key, container, .. } => {
            world.trigger(HandedOver { key, container })
        }
        SessionEvent::Drained => {
            super::quitting::note_drained(world);
            world.trigger(Drained);
        }
        SessionEvent::RecordsRead { selection, records, is_last, .. } => {
            world.trigger(RecordsRead { selection, records, is_last })
        }
        SessionEvent::RecordsCounted { selection, count, .. } => {
            world.trigger(RecordsCounted { selection, count })
        }
        SessionEvent::ReadFailed { selection, error, .. } => {
            world.trigger(ReadFailed { selection, error })
        }
        // These are of no use once the world has closed. The answers to what the game has asked still come.
        SessionEvent::Opened(_)
        | SessionEvent::LoginRequested { .. }
        | SessionEvent::ClientConnected { .. }
        | SessionEvent::CaughtUp
        | SessionEvent::ConnectionLost(_)
        | SessionEvent::Reconnected
        | SessionEvent::Moved
        | SessionEvent::Received(_)
        | SessionEvent::ContainerLoaded { .. }
        | SessionEvent::ContainerUnloaded(_)
        | SessionEvent::Displaced(_) => {}
        _ => tracing::error!("the plugin has no event for {event:?}"),
    }
}

/// The setup with which a worker joins its world again, if that is what follows this close.
fn rejoining(world: &mut World, error: &CloseError) -> Option<Box<WorldSetup>> {
    let waiting = world.resource::<Waiting>();
    if waiting.is_exiting || waiting.is_closed_by_game || waiting.setup.is_some() {
        return None;
    }
    let endpoint = world.resource::<Everstate>().endpoint;
    with_open_world(world, |_, open| {
        let is_retry = open.setup.rejoins_at.is_some() && !open.has_played;
        let delay = match error {
            CloseError::LeaseLost => Duration::ZERO,
            CloseError::Store(_) | CloseError::Listen(_) if is_retry => REJOIN_DELAY,
            _ => return None,
        };
        let mut setup = Box::new(open.setup.clone());
        setup.rejoins_at = Some(open.now() + delay);
        setup.last_endpoint = endpoint.or(setup.last_endpoint);
        Some(setup)
    })?
}

fn disown(world: &mut World, client: ClientId) {
    let mut owners = unfiltered::<(Entity, &Owner), ()>(world);
    let owned = owners.iter(world).filter(|(_, owner)| owner.0 == client).map(|(entity, _)| entity);
    for entity in owned.collect::<Vec<_>>() {
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.remove::<Owner>();
        }
    }
}

fn closed(world: &mut World, error: Option<CloseError>) {
    #[cfg(feature = "files")]
    super::files::cancel(world);
    opening::detach_latecomers(world);
    let is_shortcut = with_open_world(world, |_, open| open.setup.is_shortcut) == Some(true);
    let is_authority = world.resource::<Everstate>().role.is_some_and(Role::is_authority);
    let next = error.as_ref().and_then(|error| rejoining(world, error));
    let (is_rejoining, mut waiting) = (next.is_some(), world.resource_mut::<Waiting>());
    waiting.setup = next.or(waiting.setup.take());
    let exits = waiting.is_exiting || (is_shortcut && is_authority && !is_rejoining);
    let mut everstate = world.resource_mut::<Everstate>();
    everstate.shared.set(None);
    *everstate = Everstate {
        saved: std::mem::take(&mut everstate.saved),
        next_tick: everstate.next_tick,
        ..Everstate::closed()
    };
    if let Some(error) = &error {
        let is_fatal = !matches!(error, CloseError::Disconnected(_));
        match is_fatal {
            true => tracing::error!("the world has closed: {error}"),
            false => tracing::warn!("the connection has ended: {error}"),
        }
        // A headless app often has no log, and would otherwise stop without a word.
        let is_unheard =
            !tracing::dispatcher::has_been_set() && world.event_key::<WorldClosed>().is_none();
        if is_unheard && (exits || is_shortcut) {
            eprintln!("error: {error}");
        }
        if is_fatal && exits {
            world.write_message(AppExit::error());
        }
    }
    world.trigger(WorldClosed { error, is_rejoining });
    world.flush();
    opening::open_next(world);
}
