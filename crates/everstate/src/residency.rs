//! Which entities are in play here: containers, loads by key, unloads, and the entities that the level places.
//!
//! Residency fetches and stores records through [`Persistence`]. It knows other workers only as a table of
//! [`Leases`], and clients only as [`Clients`]. A call that finds the world unable to go on returns the
//! [`CloseError`].

mod absence;
mod budget;
mod container_loader;
mod containers;
mod context;
mod gifts;
mod leases;
mod leaving;
mod loads;
mod mailroom;
mod placing;
mod players;
mod recalls;
#[cfg(feature = "files")]
mod replacing;
mod retirements;
mod scenes;

use std::{mem, time::Duration};

use self::{
    container_loader::ContainerLoader,
    context::{Context, InPlay, Restored},
    gifts::Gifts,
    leaving::Leaving,
    loads::Loads,
    mailroom::Mailroom,
    retirements::Retirements,
    scenes::Scenes,
};
pub use self::{
    container_loader::LoadProgress,
    loads::Load,
    mailroom::{Delivery, Recipient},
};
pub(crate) use self::{
    containers::{Containers, Request, Stage, Standing},
    context::check_resources,
    leases::{Leases, Membership},
    leaving::Travellers,
    loads::Clients,
    mailroom::Outbox,
    placing::Placing,
};
use crate::{
    ClientId, Handle, Tick,
    checkpoint::ContainerRelease,
    event::{CloseError, Report},
    history::RecallNews,
    ledger::{Sink, Slot},
    mail::Collected,
    persistence::{Persistence, Survey},
    place::{Container, Pose},
    records::{FetchReply, Fetched},
    save_error::SaveError,
    schema::ComponentId,
    store::StoreError,
    world_state::WorldState,
};

#[derive(Debug)]
pub(crate) struct Residency {
    in_play: InPlay,
    loader: ContainerLoader,
    loads: Loads,
    leaving: Leaving,
    gifts: Gifts,
    scenes: Scenes,
    retirements: Retirements,
    mailroom: Mailroom,
}

/// Residency, borrowed together with the world and the persistence that these methods work on.
pub(crate) struct ResidencyView<'a> {
    context: Context<'a>,
    loader: &'a mut ContainerLoader,
    loads: &'a mut Loads,
    leaving: &'a mut Leaving,
    gifts: &'a mut Gifts,
    scenes: &'a mut Scenes,
    retirements: &'a mut Retirements,
    mailroom: &'a mut Mailroom,
}

impl Residency {
    pub(crate) fn new(membership: Membership, budget: Duration, letter_limit: u64) -> Self {
        let (loader, loads, leaving, gifts, scenes, retirements, mailroom) = Default::default();
        Self {
            in_play: InPlay::new(membership, budget, letter_limit),
            loader,
            loads,
            leaving,
            gifts,
            scenes,
            retirements,
            mailroom,
        }
    }

    pub(crate) fn with<'a>(
        &'a mut self,
        world: &'a mut WorldState,
        persistence: &'a mut Persistence,
    ) -> ResidencyView<'a> {
        let Self { in_play, loader, loads, leaving, gifts, scenes, retirements, mailroom } = self;
        let context = in_play.with(world, persistence);
        ResidencyView { context, loader, loads, leaving, gifts, scenes, retirements, mailroom }
    }

    pub(crate) fn containers(&self) -> &Containers {
        &self.in_play.containers
    }

    pub(crate) fn load_progress(&self) -> Option<LoadProgress> {
        self.loader.progress(self.containers())
    }

    pub(crate) fn containers_mut(&mut self) -> &mut Containers {
        &mut self.in_play.containers
    }

    #[inline]
    pub(crate) fn placing(&mut self) -> &mut Placing {
        &mut self.in_play.placing
    }

    /// Whether there is a stray: an entity that has yet to leave a container which this process does not have.
    pub(crate) fn has_strays(&self) -> bool {
        self.in_play.placing.has_strays()
    }

    /// Whether the game has despawned an entity halfway through its load, and not reported that yet.
    pub(crate) fn is_torn(&self, world: &WorldState) -> bool {
        self.in_play.torn.iter().any(|&entity| world.slot(entity).is_some())
    }

    pub(crate) fn load(&mut self, world: &mut WorldState, load: Load) {
        self.loads.request(world, load);
    }

    pub(crate) fn unload(&mut self, entity: Handle) {
        self.in_play.unloads.request(entity);
    }

    pub(crate) fn set_on_request(
        &mut self,
        world: &mut WorldState,
        entity: Handle,
        is_on_request: bool,
    ) {
        if let Some(slot) =
            world.slot(entity).filter(|&slot| world.ledger.tables.row(slot).marks.persistent)
        {
            let is_for_client = self.in_play.players.client(entity).is_some();
            world.ledger.set_on_request(slot, is_on_request, is_for_client);
        }
    }

    pub(crate) fn outbox(&self) -> &Outbox {
        &self.in_play.outbox
    }

    pub(crate) fn outbox_mut(&mut self) -> &mut Outbox {
        &mut self.in_play.outbox
    }

    pub(crate) fn set_handled(&mut self, handler: (ComponentId, bool), is_handled: bool) {
        self.mailroom.set_handled(handler, is_handled);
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

    /// Retries the unloads that could not be saved. Called after a save has succeeded.
    pub(crate) fn retry_unloads(&mut self) {
        self.in_play.unloads.retry();
    }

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

    /// The containers that are to be retired as soon as they are all here.
    pub(crate) fn retiring(&self) -> impl Iterator<Item = &Container> {
        self.retirements.retiring()
    }

    /// The containers that no other worker is to keep.
    pub(crate) fn pins(&self) -> impl Iterator<Item = &Container> {
        self.containers().pinned().chain(self.retiring())
    }

    pub(crate) fn take_survey(&mut self, survey: Survey) {
        self.retirements.take_survey(&mut self.in_play.containers, survey);
    }

    pub(crate) fn is_rewinding(&self) -> bool {
        self.in_play.recalls.is_under_way()
    }

    pub(crate) fn take_recall_news(&mut self, news: RecallNews) {
        self.in_play.recalls.take_news(news);
    }

    pub(crate) fn note_saved(&mut self, tick: Tick) {
        self.retry_unloads();
        self.in_play.containers.note_saved(tick);
    }

    pub(crate) fn begin_tick(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        self.in_play.torn.clear();
        self.scenes.follow_aliases(world, sink);
    }

    pub(crate) fn cancel_loads(&mut self, world: &mut WorldState) {
        (self.in_play.players, self.in_play.torn) = Default::default();
        for load in self.in_play.recalls.cancel(world) {
            self.loads.request(world, load);
        }
        mem::take(&mut self.loads).cancel(world);
    }
}

impl ResidencyView<'_> {
    /// The entities that the next tick will unload or hand over.
    pub(crate) fn leaving(&mut self) -> Vec<Handle> {
        self.leaving.due(&mut self.context)
    }

    pub(crate) fn unload_despawned(
        &mut self,
        entities: &[Handle],
        come_back: bool,
        sink: &mut dyn Sink,
    ) {
        let context = &mut self.context;
        for load in leaving::unload_despawned(context, self.scenes, entities, come_back, sink) {
            self.loads.request(context.world, load);
        }
    }

    pub(crate) fn retire(&mut self, container: &Container) {
        self.retirements.start(&mut self.context, container);
    }

    /// Gives these containers to other workers, over as many ticks as that takes. Gifts that still wait are dropped.
    pub(crate) fn give(&mut self, gifts: Vec<(Container, ContainerRelease)>) {
        let containers = &*self.context.containers;
        let pins = containers.pinned().chain(self.retirements.retiring());
        *self.gifts = Gifts::new(gifts, pins, containers);
        self.give_due();
    }

    fn give_due(&mut self) {
        let Context { world, containers, budget, .. } = &self.context;
        let pins = containers.pinned().chain(self.retirements.retiring());
        let due = self.gifts.take_due(pins, (containers, &world.ledger), budget.unloads_per_tick());
        self.context.empty_containers(due);
    }

    /// Asks a store for the leases and the containers that are due.
    pub(crate) fn start_containers(&mut self) {
        // Only memory replies at once, and a world in memory is no worker.
        self.loader.start(&mut self.context);
    }

    // What comes from the store.

    /// Spawns the root, and so opens the world.
    pub(crate) fn open(
        &mut self,
        root: &Fetched,
        is_new: bool,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        self.context.open(root, is_new, sink)
    }

    /// Spawns copies of the resources that another worker holds. With `is_opening`, resources that have no record
    /// are created too.
    pub(crate) fn mirror(
        &mut self,
        fetched: &Fetched,
        is_opening: bool,
        sink: &mut dyn Sink,
    ) -> Report {
        let Restored { slots, report } = self.context.restore(fetched, sink);
        if is_opening {
            self.context.add_singletons(fetched, sink);
        }
        self.context.world.arrive(&slots, sink);
        Report { restored: report.restored, notes: report.notes, ..Report::default() }
    }

    /// Applies the reply to a fetch. One that fails with [`StoreError::Changed`] has only met an entity that is
    /// between workers or is being edited by an operator, and is retried.
    pub(crate) fn take_fetched(
        &mut self,
        clients: &mut dyn Clients,
        reply: FetchReply,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        let context = &mut self.context;
        match reply {
            FetchReply::Key(key, lookup) => self.loads.finish(context, clients, &key, lookup, sink),
            FetchReply::Containers(containers, fetched) => {
                self.loader.take_containers(context, containers, fetched)?;
                // A worker opens with its root, and what has been handed over may follow that.
                self.spawn_containers(sink)?;
            }
            FetchReply::Scenes(keys, fetched) => {
                self.scenes.take_fetched(context, keys, fetched, sink)?
            }
            FetchReply::Returned(keys, returned) => {
                recalls::take_returned(context, keys, returned, sink)
            }
            FetchReply::Arrivals(all) => container_loader::take_arrivals(context, all, sink),
        }
        Ok(())
    }

    pub(crate) fn take_leases(
        &mut self,
        containers: Vec<Container>,
        holders: Result<Vec<Option<String>>, StoreError>,
    ) -> Result<(), CloseError> {
        self.loader.take_leases(&mut self.context, containers, holders)
    }

    /// Finishes the loads that were served without the store. They finish at the next frame, like any other load.
    pub(crate) fn finish_served_loads(&mut self, clients: &mut dyn Clients, sink: &mut dyn Sink) {
        self.loads.finish_served(&mut self.context, clients, sink);
    }

    /// Spawns the containers that have been read, as far as this tick allows.
    pub(crate) fn spawn_containers(&mut self, sink: &mut dyn Sink) -> Result<(), CloseError> {
        match self.context.recalls.is_reloading() {
            true => Ok(()),
            false => self.loader.spawn(&mut self.context, sink),
        }
    }

    pub(crate) fn take_collected(&mut self, collected: Result<Collected, StoreError>) {
        self.mailroom.take_collected(&mut self.context, collected);
    }

    pub(crate) fn set_letter_aside(&mut self) {
        self.mailroom.set_aside(&mut self.context);
    }

    pub(crate) fn next_letter(&mut self, sink: &mut dyn Sink) -> Option<Delivery> {
        let is_retiring = self.retirements.is_busy();
        self.mailroom.next(&mut self.context, self.loads, is_retiring, sink)
    }

    pub(crate) fn note_save_failed(&mut self, error: &SaveError) {
        self.context.note_save_failed(error);
    }

    // The steps of a tick, in order.

    pub(crate) fn unload_leavers(&mut self, sink: &mut dyn Sink) -> Travellers {
        self.mailroom.end_deliveries(&mut self.context, sink);
        self.context.outbox.flush(self.context.world, self.context.persistence);
        let travellers = self.leaving.unload(&mut self.context, self.scenes, sink);
        let tick = self.context.world.ledger.tick;
        if self.context.outbox.end_tick(tick) {
            self.mailroom.note_posted(tick);
        }
        travellers
    }

    /// Takes entities whose records have been made out of the ledger and the engine's world.
    pub(crate) fn dismiss(&mut self, slots: &[Slot], sink: &mut dyn Sink) {
        leaving::dismiss(&mut self.context, self.scenes, slots, sink);
    }

    /// Requests the containers that are needed, releases idle ones and gifts, and advances retirements.
    pub(crate) fn sweep(&mut self) {
        let most = self.context.budget.unloads_per_tick();
        let idle =
            self.context.containers.sweep(self.context.world, self.retirements.retiring(), most);
        self.context.empty_containers(idle);
        self.give_due();
        self.retirements.advance(&mut self.context);
    }

    /// Starts the fetches and reads that have been requested. Persistence knows of every unload and despawn up to
    /// now.
    pub(crate) fn start_fetches(
        &mut self,
        clients: &mut dyn Clients,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        self.context.budget.renew();
        if self.context.recalls.is_reloading() {
            self.loader.spawn(&mut self.context, sink)?;
        }
        let Context { world, persistence, containers, recalls, .. } = &mut self.context;
        for load in recalls.advance(world, persistence, containers) {
            self.loads.request(world, load);
        }
        // Memory replies at once. After a file has replaced the world, the game is to hear of that, and place its
        // scene entities, before they are woken and before anyone is put back aboard one.
        if !self.scenes.take_skip() && !self.context.recalls.is_busy() {
            if let Some(reply) = self.scenes.start(&mut self.context) {
                self.take_fetched(clients, reply, sink)?;
            }
            self.loads.start(&mut self.context, clients, sink);
        }
        if let Some(reply) = self.loader.start(&mut self.context) {
            self.take_fetched(clients, reply, sink)?;
        }
        // A retirement rewrites records that are not in play.
        if !self.retirements.is_busy() {
            self.mailroom.ask(&mut self.context, self.loads);
        }
        for survey in self.context.persistence.advance_readings(self.context.world) {
            self.retirements.take_survey(self.context.containers, survey);
        }
        Ok(())
    }

    // Closing, and world files.

    /// Prepares the last cut: posts the letters, and has a worker hand over what is in a container that is not here.
    /// Returns the entities that are still in the ledger, and whose records are among the pending writes.
    pub(crate) fn prepare_last_cut(&mut self, sink: &mut dyn Sink) -> Vec<Slot> {
        let Context { world, persistence, outbox, .. } = &mut self.context;
        outbox.flush(world, persistence);
        // A file that has not changed is not saved again for the time alone, unless the game goes by the clock.
        if world.clock.is_read()
            || persistence.has_store()
            || persistence.is_file_outdated(&world.ledger)
        {
            absence::stamp_all(world);
        }
        self.leaving.hand_over_strays(&mut self.context, sink)
    }

    /// Tells the game what has become of each retirement.
    pub(crate) fn end_retirements(&mut self) {
        self.retirements.end(&mut self.context);
    }

    /// Despawns the saved part of the world, for a file that replaces it with `successor`.
    #[cfg(feature = "files")]
    pub(crate) fn clear(&mut self, successor: &Fetched, sink: &mut dyn Sink) {
        replacing::clear(&mut self.context, self.loads, self.scenes, successor, sink);
    }

    /// Spawns a file's entities, and returns them.
    #[cfg(feature = "files")]
    pub(crate) fn spawn_file(
        &mut self,
        fetched: &Fetched,
        sink: &mut dyn Sink,
    ) -> (Vec<Handle>, Report) {
        replacing::spawn(&mut self.context, self.scenes, fetched, sink)
    }
}
