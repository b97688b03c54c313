//! Turns the session's events into Bevy's.

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use everstate::{
    ClientId,
    session::{CloseError, Event as SessionEvent, Status},
};

use super::{live::with_live, opening};
use crate::{Everstate, Owner, engine, events::*, kind::unfiltered};

pub(super) fn events(world: &mut World) {
    while let Some(Some(event)) = with_live(world, |_, live| live.session.poll_event()) {
        let everstate = world.resource::<Everstate>();
        let is_open = everstate.status == Status::Open;
        match event {
            SessionEvent::Opened(report) if is_open => {
                if report.is_new {
                    world.trigger(NewWorld);
                    world.flush();
                }
                world.trigger(WorldOpened {
                    restored: report.restored,
                    unreadable: report.unreadable,
                });
            }
            SessionEvent::Closed(result) => closed(world, result.err()),
            SessionEvent::ClientConnected { client, login, .. } if is_open => {
                world.trigger(ClientConnected { client, login });
            }
            SessionEvent::ClientDisconnected { client, reason, .. } => {
                world.trigger(ClientDisconnected { client, reason });
                world.flush();
                disown(world, client);
            }
            SessionEvent::Loaded { key, client, entity, is_new, .. } => {
                world.trigger(Loaded { entity: engine::entity(entity), key, client, is_new });
            }
            SessionEvent::LoadFailed { key, client, error, .. } => {
                tracing::warn!("{key:?} was not loaded: {error}");
                world.trigger(LoadFailed { key, client, error });
            }
            SessionEvent::Saved(tick) => world.trigger(Saved { up_to: everstate.ticket(tick) }),
            SessionEvent::SaveFailed(error) => world.trigger(SaveFailed { error }),
            _ => {}
        }
        world.flush();
    }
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
    let exits = with_live(world, |_, live| live.exits_on_error) == Some(true);
    let mut everstate = world.resource_mut::<Everstate>();
    everstate.shared.set(None);
    *everstate = Everstate {
        saved: std::mem::take(&mut everstate.saved),
        next_tick: everstate.next_tick,
        ..Everstate::default()
    };
    match &error {
        Some(CloseError::Disconnected(reason)) => {
            tracing::info!("the connection has ended: {reason}")
        }
        Some(error) => {
            tracing::error!("the world has closed: {error}");
            if exits {
                // A headless app often has no log, and would otherwise exit without a word.
                if !tracing::dispatcher::has_been_set()
                    && world.event_key::<WorldClosed>().is_none()
                {
                    eprintln!("error: {error}");
                }
                world.write_message(AppExit::error());
            }
        }
        None => {}
    }
    world.trigger(WorldClosed { error });
    world.flush();
    opening::open_next(world);
}
