//! Which entities are in play here: containers, loads by key, unloads, and the entities that the level places.
//!
//! Residency fetches and leaves records through [`Persistence`]. It knows other workers only as a table of
//! [`Leases`], and clients only as [`Clients`]. A call that finds the world unable to go on returns the [`CloseError`].

mod container_loader;
mod containers;
mod context;
mod leases;
mod leaving;
mod loads;
mod placing;
mod players;
#[cfg(feature = "files")]
mod replacing;
mod retirements;
mod scenes;

use std::mem;

pub use self::loads::Load;
use self::{
    container_loader::ContainerLoader, context::InPlay, leaving::Leaving, loads::Loads,
    retirements::Retirements, scenes::Scenes,
};
pub(crate) use self::{
    containers::{Containers, Request, Stage, Standing},
    leases::{Leases, Membership},
    leaving::Travellers,
    loads::Clients,
    placing::Placing,
};
use crate::{
    ClientId, Handle, Tick,
    checkpoint::ContainerRelease,
    event::{CloseError, Report},
    ledger::{Sink, Slot},
    persistence::{Persistence, Survey},
    place::{Container, Pose},
    records::{FetchReply, Fetched, SaveError},
    store::StoreError,
    world_state::WorldState,
};

#[derive(Debug)]
pub(crate) struct Residency {
    in_play: InPlay,
    loader: ContainerLoader,
    loads: Loads,
    leaving: Leaving,
    scenes: Scenes,
    retirements: Retirements,
}

impl Residency {
    pub(crate) fn new(membership: Membership) -> Self {
        let (loader, loads, leaving, scenes, retirements) = Default::default();
        Self { in_play: InPlay::new(membership), loader, loads, leaving, scenes, retirements }
    }

    pub(crate) fn containers(&self) -> &Containers {
        &self.in_play.containers
    }

    pub(crate) fn containers_mut(&mut self) -> &mut Containers {
        &mut self.in_play.containers
    }

    #[inline]
    pub(crate) fn placing(&mut self) -> &mut Placing {
        &mut self.in_play.placing
    }

    /// Whether an entity is in a container that is not here, and has yet to leave.
    pub(crate) fn has_strays(&self) -> bool {
        self.in_play.placing.has_strays()
    }

    /// Whether the game has despawned an entity halfway through its load, and not reported that yet.
    pub(crate) fn is_torn(&self, world: &WorldState) -> bool {
        self.in_play.torn.iter().any(|&entity| world.slot(entity).is_some())
    }

    // Players, and loads by key.

    pub(crate) fn load(&mut self, world: &mut WorldState, load: Load) {
        self.loads.request(world, load);
    }

    pub(crate) fn unload(&mut self, entity: Handle) {
        self.in_play.unloads.request(entity);
    }

    pub(crate) fn player(&self, world: &WorldState, client: ClientId) -> Option<Handle> {
        self.in_play.players.of(client).filter(|&entity| world.slot(entity).is_some()).min()
    }

    pub(crate) fn is_loading_for(&self, client: ClientId) -> bool {
        self.loads.is_loading_for(client)
    }

    pub(crate) fn unload_players_of(&mut self, client: ClientId) {
        for entity in self.in_play.players.remove_client(client) {
            self.unload(entity);
        }
    }

    /// Tries the unloads again that could not be saved, since a save has succeeded.
    pub(crate) fn retry_unloads(&mut self) {
        self.in_play.unloads.retry();
    }

    /// The entities that the next tick will unload or hand over.
    pub(crate) fn leaving(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
    ) -> Vec<Handle> {
        self.leaving.due(&mut self.in_play.with(world, persistence))
    }

    pub(crate) fn unload_despawned(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        entities: &[Handle],
        come_back: bool,
        sink: &mut dyn Sink,
    ) {
        let context = &mut self.in_play.with(world, persistence);
        for load in leaving::unload_despawned(context, &mut self.scenes, entities, come_back, sink)
        {
            self.loads.request(context.world, load);
        }
    }

    // Scene entities and stand-ins.

    pub(crate) fn place_scene(
        &mut self,
        world: &mut WorldState,
        entity: Handle,
        id: u32,
        container: &Container,
        pose: Option<Pose>,
    ) -> bool {
        self.scenes.place(world, entity, id, container, pose)
    }

    pub(crate) fn drop_stand_in(&mut self, world: &mut WorldState, slot: Slot) {
        self.scenes.drop_stand_in(world, slot);
    }

    // Containers.

    pub(crate) fn retire(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        container: &Container,
    ) {
        self.retirements.start(&mut self.in_play.with(world, persistence), container);
    }

    /// The containers that are to be retired as soon as they are all here.
    pub(crate) fn doomed(&self) -> impl Iterator<Item = &Container> {
        self.retirements.doomed()
    }

    /// The containers that no other worker is to keep.
    pub(crate) fn pins(&self) -> impl Iterator<Item = &Container> {
        self.containers().pinned().chain(self.doomed())
    }

    /// Has the entities of these containers leave at the coming tick.
    pub(crate) fn empty_containers(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        releases: Vec<(Container, ContainerRelease)>,
    ) {
        self.in_play.with(world, persistence).empty_containers(releases);
    }

    /// Asks a store for the leases and the containers that are due.
    pub(crate) fn start_containers(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
    ) {
        // Only memory replies at once, and a world in memory is no worker.
        self.loader.start(&mut self.in_play.with(world, persistence));
    }

    // What comes from the store.

    /// Spawns the root, and so opens the world.
    pub(crate) fn open(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        root: &Fetched,
        is_new: bool,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        self.in_play.with(world, persistence).open(root, is_new, sink)
    }

    /// Spawns copies of the resources that another worker holds. With `is_opening`, those that have no record are made too.
    pub(crate) fn mirror(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        fetched: &Fetched,
        is_opening: bool,
        sink: &mut dyn Sink,
    ) -> Report {
        let context = &mut self.in_play.with(world, persistence);
        let (slots, notes) = context.restore(fetched, sink);
        if is_opening {
            context.add_singletons(fetched, sink);
        }
        world.arrive(&slots, sink);
        Report { restored: slots.len(), notes, ..Report::default() }
    }

    /// A fetch that fails with [`StoreError::Changed`] has only met an entity that is between workers or
    /// is being mended, and is made again.
    pub(crate) fn take_fetched(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        clients: &mut dyn Clients,
        reply: FetchReply,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        let context = &mut self.in_play.with(world, persistence);
        match reply {
            FetchReply::Key(key, lookup) => self.loads.finish(context, clients, &key, lookup, sink),
            FetchReply::Containers(containers, fetched) => {
                self.loader.take_containers(context, containers, fetched)?;
                // A worker opens with its root, and what has been handed over may follow that.
                self.loader.spawn(context, sink)?;
            }
            FetchReply::Scenes(keys, fetched) => {
                self.scenes.take_fetched(context, keys, fetched, sink)?
            }
            FetchReply::Arrivals(all) => container_loader::take_arrivals(context, all, sink),
        }
        Ok(())
    }

    pub(crate) fn take_leases(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        containers: Vec<Container>,
        holders: Result<Vec<Option<String>>, StoreError>,
    ) -> Result<(), CloseError> {
        self.loader.take_leases(&mut self.in_play.with(world, persistence), containers, holders)
    }

    pub(crate) fn take_survey(&mut self, survey: Survey) {
        self.retirements.take_survey(&mut self.in_play.containers, survey);
    }

    /// Finishes the loads that were served without the store. They come at the next frame, like any other.
    pub(crate) fn finish_served_loads(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        clients: &mut dyn Clients,
        sink: &mut dyn Sink,
    ) {
        self.loads.finish_served(&mut self.in_play.with(world, persistence), clients, sink);
    }

    /// Spawns the containers that have been read, as far as this tick allows.
    pub(crate) fn spawn_containers(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        self.loader.spawn(&mut self.in_play.with(world, persistence), sink)
    }

    pub(crate) fn note_saved(&mut self, tick: Tick) {
        self.retry_unloads();
        self.in_play.containers.note_saved(tick);
    }

    pub(crate) fn note_save_failed(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        error: &SaveError,
    ) {
        self.in_play.with(world, persistence).note_save_failed(error);
    }

    // The steps of a tick, in order.

    pub(crate) fn begin_tick(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        self.in_play.torn.clear();
        self.scenes.follow_aliases(world, sink);
    }

    pub(crate) fn unload_leavers(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        sink: &mut dyn Sink,
    ) -> Travellers {
        self.leaving.unload(&mut self.in_play.with(world, persistence), &mut self.scenes, sink)
    }

    /// Takes entities whose records have been made out of the ledger and the engine's world.
    pub(crate) fn dismiss(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        slots: &[Slot],
        sink: &mut dyn Sink,
    ) {
        leaving::dismiss(&mut self.in_play.with(world, persistence), &mut self.scenes, slots, sink);
    }

    /// Wants the containers that are needed, lets go of idle ones, and moves retirements on.
    pub(crate) fn sweep(&mut self, world: &mut WorldState, persistence: &mut Persistence) {
        let context = &mut self.in_play.with(world, persistence);
        let idle = context.containers.sweep(context.world, self.retirements.doomed());
        context.empty_containers(idle);
        self.retirements.advance(context);
    }

    /// Starts what has been asked for. Persistence knows of every unload and despawn up to now.
    pub(crate) fn start_fetches(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        clients: &mut dyn Clients,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        self.loader.renew_budget();
        // Memory replies at once. After a file has replaced the world, the game is to hear of that, and place its
        // scene entities, before they are woken and before anyone is put back aboard one.
        if !self.scenes.take_rest() {
            if let Some(reply) = self.scenes.start(&mut self.in_play.with(world, persistence)) {
                self.take_fetched(world, persistence, clients, reply, sink)?;
            }
            self.loads.start(&mut self.in_play.with(world, persistence), clients, sink);
        }
        if let Some(reply) = self.loader.start(&mut self.in_play.with(world, persistence)) {
            self.take_fetched(world, persistence, clients, reply, sink)?;
        }
        for survey in persistence.advance_readings(world) {
            self.take_survey(survey);
        }
        Ok(())
    }

    // Closing.

    /// Hands over what is in a container that is not here, for a worker's last cut. Gives those entities.
    pub(crate) fn hand_over_strays(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
    ) -> Vec<Slot> {
        self.leaving.hand_over_strays(&mut self.in_play.with(world, persistence))
    }

    pub(crate) fn cancel_loads(&mut self, world: &mut WorldState) {
        (self.in_play.players, self.in_play.torn) = Default::default();
        mem::take(&mut self.loads).cancel(world);
    }

    /// Tells the game what has become of each retirement.
    pub(crate) fn end_retirements(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
    ) {
        self.retirements.end(&mut self.in_play.with(world, persistence));
    }

    // World files.

    /// Despawns the saved part of the world, for a file that replaces it with `successor`.
    #[cfg(feature = "files")]
    pub(crate) fn clear(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        successor: &Fetched,
        sink: &mut dyn Sink,
    ) {
        replacing::clear(
            &mut self.in_play.with(world, persistence),
            &mut self.loads,
            &mut self.scenes,
            successor,
            sink,
        );
    }

    /// Spawns a file's entities, and gives them.
    #[cfg(feature = "files")]
    pub(crate) fn spawn_file(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        fetched: &mut Fetched,
        sink: &mut dyn Sink,
    ) -> (Vec<Handle>, Report) {
        replacing::spawn(
            &mut self.in_play.with(world, persistence),
            &mut self.scenes,
            fetched,
            sink,
        )
    }
}
