//! Opens a session, and attaches it to Bevy's world once it is open.

use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time};
use everstate::{
    ClientId, Tick,
    session::{CloseError, Executor, Session, Settings, Status},
};

use super::stepping;
use crate::{
    Detached, Everstate, Persistent, WorldSetup,
    apply::unloading,
    ecs::{
        accessors::Accessors, archetypes::Shapes, rollback::Rollbacks, touched::Touched, unfiltered,
    },
    events::LoginRequested,
    info::with_open_world,
    markers::Life,
    messages::MessageTypes,
    open_world::{OpenWorld, Phase},
    report,
    setup::Listening,
    track::Tracked,
};

/// The executor of the sessions that this app opens, unless their setup has its own.
#[derive(Resource, Default)]
pub(crate) struct AppExecutor(pub(crate) Executor);

#[derive(Resource, Default)]
pub(super) struct Waiting {
    /// The world to open once the last one has closed.
    pub(super) setup: Option<Box<WorldSetup>>,
    /// Whether the game has closed the world, so that a worker is not to rejoin.
    pub(super) is_closed_by_game: bool,
    /// A game that reopens whenever its world closes must still be able to exit.
    pub(super) is_exiting: bool,
    /// The highest client id that the game has heard of, in any world. The game may still keep that id or a lower one.
    pub(super) last_client: Option<ClientId>,
}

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
    // Detached entities are copies of what a store or a server has, and would be there twice once it is restored.
    let detached = Vec::from_iter(unfiltered::<Entity, With<Detached>>(world).iter(world));
    unloading::begin(world, &detached);
    for entity in detached {
        unloading::despawn(world, entity);
    }
    #[allow(unused_mut, reason = "some features change it")]
    let mut open = open(world, *setup);
    #[cfg(all(feature = "metrics", not(target_family = "wasm")))]
    match open.setup.metrics.as_deref().map(|address| {
        crate::metrics::Metrics::serve(
            world,
            address,
            open.setup.settings(Default::default()).save_interval(),
        )
    }) {
        Some(Ok(address)) => world.resource_mut::<Everstate>().metrics_address = Some(address),
        Some(Err(reason)) => open.session.abort(CloseError::Listen(reason)),
        None => {}
    }
    #[cfg(feature = "asset")]
    {
        open.loader = crate::engine::assets::Loader::of(world);
    }
    world.resource_mut::<Touched>().start();
    let mut everstate = world.resource_mut::<Everstate>();
    everstate.saved.push(Tick(0));
    everstate.shared.set(Some(open));
    refresh(world);
}

pub(super) fn attach(world: &mut World, open: &mut OpenWorld) {
    match open.setup.start_listening() {
        Ok(Some(Listening { transport, endpoint, address })) => {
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
    let early = query.iter(world).filter(|(_, life, _)| **life == Life::Outside);
    let early = Vec::from_iter(early.map(|(entity, _, is_persistent)| (entity, is_persistent)));
    open.has_early_entities = early.iter().any(|&(_, is_persistent)| is_persistent);
    let mut touched = world.resource_mut::<Touched>();
    early.into_iter().for_each(|(entity, _)| touched.entity(entity));
}

/// Copies what the game can ask about out of the session. The status reads as closed only once the game is
/// being told so.
pub(super) fn refresh(world: &mut World) {
    with_open_world(world, |world, open| {
        let (session, mut everstate) = (&open.session, world.resource_mut::<Everstate>());
        everstate.status =
            Some(session.status()).filter(|&now| now != Status::Closed).unwrap_or(Status::Closing);
        everstate.role = Some(session.role());
        // Once the session is closing, a ticket waits for its last tick.
        if matches!(session.status(), Status::Opening | Status::Open) {
            everstate.next_tick = session.next_tick();
        }
        everstate.unsaved_age = session.unsaved_age(open.now());
        let time = if *everstate.reads_clock.get_mut() {
            Session::world_time
        } else {
            Session::peek_world_time
        };
        everstate.advance_world_time(time(session, open.now()).unwrap_or_default());
        everstate.is_rewinding = session.is_rewinding();
        for ticks in session.dropped_ticks() {
            let tickets = everstate.ticket(ticks.start)..everstate.ticket(ticks.end);
            if !everstate.dropped.contains(&tickets) {
                everstate.dropped.push(tickets);
            }
        }
        if let Some((known, saved)) = everstate.saved.last_mut().zip(session.saved_tick()) {
            *known = saved;
        }
    });
}

fn open(world: &mut World, setup: WorldSetup) -> OpenWorld {
    let executor = world.get_resource_or_init::<AppExecutor>().0.clone();
    let last_client = world.resource::<Waiting>().last_client;
    let settings = last_client.into_iter().fold(setup.settings(executor), Settings::clients_after);
    let entries = world.resource::<Accessors>().pose_entries.iter();
    let places = entries.fold(setup.places.clone(), |places, &name| places.pose_entry(name));
    let mut catalog = Tracked::resolve(world);
    let relations = catalog.relations();
    let is_authority = setup.role.is_authority();
    let is_tracked = |id| catalog.by_component.contains_key(&id);
    Accessors::open(world, is_authority, is_authority && setup.places.has_grid(), is_tracked);
    if let Some(accessor) = world.resource::<Accessors>().pose() {
        catalog.find_pose_fields(accessor);
    }
    let predicts = catalog.registry.predicts();
    world.resource_mut::<Everstate>().predicts = predicts;
    if predicts && !world.contains_resource::<Time<Fixed>>() {
        tracing::error!(
            "no step will run, since the app has no fixed time: add Bevy's `TimePlugin`, as `MinimalPlugins` does"
        );
    }
    if predicts {
        stepping::install_smoothing(world);
    }
    Rollbacks::clear(world);
    let session = Session::open(&catalog.registry, settings.places(places));
    let shapes = Shapes::new(world, &catalog.by_component, catalog.variants(), &relations);
    let component_fns = catalog.make_component_fns(world);
    world.insert_resource(relations);
    report::open(world, &setup, catalog.ids().collect());
    world.insert_resource(MessageTypes(catalog.message_fns));
    world.insert_resource(catalog.letter_types);
    world.insert_resource(catalog.refusals);
    OpenWorld::new(session, component_fns, shapes, setup)
}
