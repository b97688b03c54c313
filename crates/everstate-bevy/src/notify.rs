//! The layer that tells the game what has happened. This file turns the session's events into Bevy's.

#[cfg(feature = "files")]
mod files;
pub(crate) mod hooks;
pub(crate) mod lifecycle;

use bevy_ecs::prelude::*;
use everstate::{
    ClientId,
    session::{Event as SessionEvent, LoadError, Report, Status},
};

use crate::{
    Everstate, Owner,
    ecs::{unfiltered, with_entity},
    engine,
    events::*,
    history::{RewindFailed, Rewound},
    info::with_open_world,
    messages::{self, MessageTypes},
    place::*,
    prediction::SpawnCancelled,
    read::Answers,
};

#[deny(clippy::wildcard_enum_match_arm, reason = "each new kind of event needs an arm")]
pub(crate) fn announce(world: &mut World, event: SessionEvent) {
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
                away: report.away,
            });
        }
        // `frame` triggers `WorldClosed` itself, since it has to drop the session first.
        SessionEvent::Closed(_) => {}
        SessionEvent::LoginRequested { client, login, .. } if is_open => {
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
            (world.resource::<MessageTypes>().0[received.id.index()].deliver)(world, received);
        }
        SessionEvent::EffectCancelled(effect) if is_open => {
            (world.resource::<MessageTypes>().0[effect.id.index()].cancel)(world, effect);
        }
        SessionEvent::SpawnCancelled(spawn) => {
            world.trigger(SpawnCancelled { entity: engine::entity(spawn) })
        }
        // Only the test kit repeats steps.
        SessionEvent::Unrepeatable { entity, field, .. } => panic!(
            "{field} of {} differs between two runs of one step: a system in `Simulate` uses state that is \
             not rolled back. Give that state `#[sync(predict)]`, or pass its type to `app.roll_back`",
            engine::entity(entity)
        ),
        SessionEvent::Answered(answer) => {
            (world.resource::<MessageTypes>().0[answer.id.index()].answer)(world, answer);
        }
        SessionEvent::SendFailed(error) => messages::report_failure(world, error),
        SessionEvent::ClientDisconnected { client, reason, .. } => {
            world.trigger(ClientDisconnected { client, reason });
            world.flush();
            disown(world, client);
        }
        SessionEvent::Loaded { key, client, entity, report, .. } => {
            let Report { is_new, unreadable, notes, away, .. } = report;
            let entity = engine::entity(entity);
            world.trigger(Loaded { entity, key, client, is_new, unreadable, notes, away });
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
        SessionEvent::File(event) => files::announce(world, event),
        SessionEvent::Saved(tick) => world
            .trigger(Saved { up_to: everstate.ticket(tick), dropped: everstate.dropped.clone() }),
        SessionEvent::Rewound(report) => world.trigger(Rewound { report }),
        SessionEvent::RewindFailed(error) => {
            tracing::warn!("the world was not rewound: {error}");
            world.trigger(RewindFailed { error });
        }
        SessionEvent::SaveFailed(error) => world.trigger(SaveFailed { error }),
        SessionEvent::ContainerLoaded { container, entities, report, .. } if is_open => {
            let Report { restored, unreadable, notes, away, .. } = report;
            let entities = entities.into_iter().map(engine::entity).collect();
            world.trigger(ContainerLoaded {
                container,
                restored,
                entities,
                unreadable,
                notes,
                away,
            });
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
        SessionEvent::Drained => world.trigger(Drained),
        SessionEvent::RecordsRead { selection, records, is_last, .. } => {
            world.trigger(RecordsRead { selection, records, is_last })
        }
        SessionEvent::Read { id, rows, .. } => {
            if let Some(answer) = world.get_resource_or_init::<Answers>().0.remove(&id) {
                answer(world, rows);
            }
        }
        SessionEvent::RecordsCounted { selection, count, .. } => {
            world.trigger(RecordsCounted { selection, count })
        }
        SessionEvent::ReadFailed { selection, error, .. } => {
            world.trigger(ReadFailed { selection, error })
        }
        // These events are of no use once the world has closed. The answers to the game's requests still come.
        SessionEvent::Opened(_)
        | SessionEvent::LoginRequested { .. }
        | SessionEvent::ClientConnected { .. }
        | SessionEvent::CaughtUp
        | SessionEvent::ConnectionLost(_)
        | SessionEvent::Reconnected
        | SessionEvent::Moved
        | SessionEvent::Received(_)
        | SessionEvent::EffectCancelled(_)
        | SessionEvent::ContainerLoaded { .. }
        | SessionEvent::ContainerUnloaded(_)
        | SessionEvent::Displaced(_) => {}
        _ => tracing::error!("the plugin has no event for {event:?}"),
    }
}

fn disown(world: &mut World, client: ClientId) {
    let mut owners = unfiltered::<(Entity, &Owner), ()>(world);
    let owned = owners.iter(world).filter(|(_, owner)| owner.0 == client).map(|(entity, _)| entity);
    for entity in owned.collect::<Vec<_>>() {
        with_entity(world, entity, |entity| _ = entity.remove::<Owner>());
    }
}
