//! Where a world is kept: in a store, in a world file, or only in memory.
//!
//! Every other part sees one [`Persistence`], which has the records of all that is not in play. A store
//! answers later, through [`Persistence::poll`]. Memory answers at once, with a return value.

#[cfg(feature = "files")]
mod autosave;
mod backend;
#[cfg(feature = "files")]
mod files;
mod memory;
mod readings;
mod searches;

use std::{mem, time::Duration};

#[cfg(feature = "files")]
use self::files::Files;
#[cfg(feature = "files")]
pub(crate) use self::files::{FileOutcome, FileSettings, FilesView, fail_file};
pub(crate) use self::readings::Survey;
use self::{backend::Backend, readings::Readings, searches::Searches};
use crate::{
    Tick,
    account::records::Entry,
    checkpoint::{
        BusySpell, BusySpells, Checkpointer, ContainerRelease, Job, LeaseRenewer, Outcome,
    },
    event::{Event, ReadId},
    history::RewindError,
    ledger::{Key, Ledger, Sink, Slot, Tables},
    mail::{Collected, Round},
    place::Container,
    read::Search,
    record::Record,
    records::{
        Aim, Encoder, FetchReply, FetchRequest, Fetched, KeyFetch, Lookup, Page, SavedEntities,
        Selection,
    },
    save_error::SaveError,
    store::{Handover, StoreError, is_claimed_by_lease},
    world_state::WorldState,
};

pub(crate) struct Persistence {
    backend: Backend,
    encoder: Encoder,
    readings: Readings,
    searches: Searches,
    #[cfg(feature = "files")]
    files: Files,
    /// Only a worker has a lease to keep.
    busy_spells: Option<BusySpells>,
    /// The ledger as the last tick left it, until the next begins.
    last_tick: Option<Tables>,
    /// Whether the game has asked for a checkpoint at the coming tick.
    wants_checkpoint: bool,
    has_warned_of_checkpoint: bool,
}

impl Persistence {
    /// With no checkpointer, the world is in memory, and in a file if one is opened.
    pub(crate) fn new(checkpointer: Option<Checkpointer>, encoder: Encoder) -> Self {
        Self {
            backend: checkpointer
                .map_or_else(|| Backend::Memory(Default::default()), Backend::Store),
            encoder,
            readings: Readings::default(),
            searches: Searches::default(),
            #[cfg(feature = "files")]
            files: Files::default(),
            busy_spells: None,
            last_tick: None,
            wants_checkpoint: false,
            has_warned_of_checkpoint: false,
        }
    }

    pub(crate) fn has_store(&self) -> bool {
        self.store().is_some()
    }

    /// The store, for what only a store has: leases, handovers and other workers.
    pub(crate) fn store(&self) -> Option<&Checkpointer> {
        self.backend.store()
    }

    pub(crate) fn store_mut(&mut self) -> Option<&mut Checkpointer> {
        self.backend.store_mut()
    }

    #[cfg(feature = "files")]
    pub(crate) fn files(&mut self) -> FilesView<'_> {
        self.files.with(&mut self.backend)
    }

    pub(crate) fn has_file_jobs(&self) -> bool {
        cfg_select! {
            feature = "files" => { self.files.is_busy() }
            _ => { false }
        }
    }

    // Records that come into play.

    /// Reads, checks and claims records. A store gives no reply here, and sends it later.
    pub(crate) fn fetch(&mut self, ledger: &Ledger, request: FetchRequest) -> Option<FetchReply> {
        match &mut self.backend {
            Backend::Memory(memory) => Some(memory.fetch(ledger, request)),
            Backend::Store(store) => {
                store.send(Job::Fetch(request));
                None
            }
        }
    }

    /// Serves a load from the writes that the store does not have yet, if those have its entity.
    pub(crate) fn find_pending(
        &mut self,
        ledger: &Ledger,
        fetch: &KeyFetch,
    ) -> Option<Result<Lookup, StoreError>> {
        self.store_mut()?.find_pending(fetch, ledger)
    }

    /// Whether the store lacks the latest write for a key. If so, the next cut is taken at once.
    pub(crate) fn hurry_key(&mut self, key: &str) -> bool {
        let store = self.store_mut().filter(|store| store.is_pending(key));
        store.map(Checkpointer::hurry).is_some()
    }

    /// Whether a fetch would find all that had left play by this tick.
    pub(crate) fn is_fetchable(&self, tick: Tick) -> bool {
        self.store().is_none_or(|store| store.saved() >= tick || store.is_frozen())
    }

    /// Takes the next cut as soon as the store allows.
    pub(crate) fn hurry(&mut self) {
        if let Some(store) = self.store_mut() {
            store.hurry();
        }
    }

    /// Whether there is an entity with this key, which fetched records refer to.
    pub(crate) fn exists(&self, ledger: &Ledger, key: &Key, fetched: &Fetched) -> bool {
        match &self.backend {
            _ if fetched.is_copy => false,
            Backend::Store(store) => store.exists(key, fetched, ledger),
            Backend::Memory(memory) => {
                (fetched.missing.is_empty() || !fetched.missing.contains(&key.to_string()))
                    && memory.may_have(key)
            }
        }
    }

    /// Notes that these entities are in play again, in these slots. An entity that had a pending write, which
    /// this cancels, is saved again.
    pub(crate) fn take_into_play(
        &mut self,
        ledger: &mut Ledger,
        entities: &SavedEntities,
        slots: &[Slot],
    ) {
        match &mut self.backend {
            Backend::Store(store) => {
                for (entity, &slot) in entities.iter().zip(slots) {
                    if store.take_pending(entity.key()) {
                        ledger.mark_loaded(slot, true);
                    }
                }
            }
            Backend::Memory(memory) => memory.take_all(entities),
        }
    }

    /// How many of these containers to fetch at once. Memory checks its records in the caller's frame.
    pub(crate) fn fetch_size(&self, containers: &[Container]) -> usize {
        match &self.backend {
            Backend::Store(_) => containers.len(),
            Backend::Memory(memory) => memory.fetch_size(containers),
        }
    }

    /// Notes that a new entity has this key. Saved references to the key were to an entity that has been deleted.
    pub(crate) fn note_created(&mut self, key: &str) {
        match &mut self.backend {
            Backend::Store(store) => _ = store.take_pending(&Key::parse(key)),
            Backend::Memory(memory) => memory.forget_target(key),
        }
    }

    /// Releases whatever was claimed for a fetch and has not come into play.
    pub(crate) fn forget_unused(&mut self, world: &WorldState, fetched: &Fetched) {
        let Some(store) = self.store_mut() else {
            return;
        };
        let is_unused = |store: &Checkpointer, key: &str| {
            !world.ledger.is_present(key) && !store.is_pending(key)
        };
        for (key, epoch) in &fetched.vacant {
            if !is_claimed_by_lease(key) && is_unused(store, key) {
                store.abandon((world.now, world.ledger.tick), key, *epoch);
            }
        }
        let keys = fetched.keys().map(|key| key.to_string());
        let unused = Vec::from_iter(keys.filter(|key| is_unused(store, key)));
        if !unused.is_empty() {
            store.send(Job::Forget { stored: unused, deleted: Vec::new() });
        }
    }

    // Entities that leave play.

    pub(crate) fn encode_leavers(
        &mut self,
        ledger: &Ledger,
        slots: &[Slot],
    ) -> Result<Vec<Record>, SaveError> {
        Ok(self.encoder.leavers(ledger, slots)?)
    }

    /// Keeps whole families of an idle container as columns, if the world is in memory. Returns the entities
    /// of those families. The others need their records.
    pub(crate) fn pack(
        &mut self,
        ledger: &Ledger,
        container: &Container,
        families: &[&[Slot]],
    ) -> Vec<Slot> {
        let memory = self.backend.memory();
        memory
            .and_then(|memory| memory.pack(&ledger.tables, &mut self.encoder, container, families))
            .unwrap_or_default()
    }

    /// Leaves a family's records where a load or the next cut finds them.
    pub(crate) fn unload(
        &mut self,
        world: &WorldState,
        records: Vec<Record>,
        is_whole: bool,
        handovers: Option<Vec<Handover>>,
    ) {
        match &mut self.backend {
            Backend::Store(store) => {
                store.unload((world.now, world.ledger.tick), records, is_whole, handovers)
            }
            Backend::Memory(memory) => memory.put_all(records),
        }
    }

    /// Gives up a container, all of whose entities have left.
    pub(crate) fn release_container(
        &mut self,
        world: &WorldState,
        container: Container,
        release: ContainerRelease,
    ) {
        match &mut self.backend {
            Backend::Store(store) => {
                store.release_container((world.now, world.ledger.tick), container, release)
            }
            Backend::Memory(memory) if release == ContainerRelease::Retired => {
                memory.retire(container)
            }
            Backend::Memory(_) => {}
        }
    }

    /// Applies this tick's despawns and retirements to the records in memory. A store does that in its checkpoint.
    pub(crate) fn settle(&mut self, ledger: &Ledger) {
        if let Backend::Memory(memory) = &mut self.backend {
            memory.settle(ledger);
        }
    }

    // Letters, and the world's clock.

    /// Leaves a letter where the next cut finds it.
    pub(crate) fn post(&mut self, world: &WorldState, letter: Record) {
        self.unload(world, vec![letter], true, None);
        self.hurry();
    }

    /// Claims the letters that can be delivered. A store gives no reply here, and sends it later.
    pub(crate) fn collect(
        &mut self,
        ledger: &Ledger,
        round: Round,
    ) -> Option<Result<Collected, StoreError>> {
        match &mut self.backend {
            Backend::Memory(memory) => Some(memory.collect(ledger, &round)),
            Backend::Store(store) => {
                store.send(Job::Collect(round));
                None
            }
        }
    }

    /// Has the next cut delete a letter that was claimed.
    pub(crate) fn discard(&mut self, world: &WorldState, letter: &Record) {
        match &mut self.backend {
            Backend::Memory(memory) => memory.delete(&letter.key),
            Backend::Store(store) => {
                store.abandon((world.now, world.ledger.tick), &letter.key, letter.epoch)
            }
        }
    }

    /// Releases a letter that was claimed.
    pub(crate) fn forget(&mut self, key: String) {
        if let Some(store) = self.store_mut() {
            store.send(Job::Forget { stored: vec![key], deleted: Vec::new() });
        }
    }

    /// Saves the record of the world's clock before the next cut, if that is due.
    pub(crate) fn save_clock(&mut self, world: &mut WorldState, is_last: bool) {
        let has_changes =
            is_last || self.store().is_none_or(|store| store.unsaved_since().is_some());
        // A file has all that was saved up to its time and nothing later, so it needs no horizon.
        let is_exact = is_last || !self.has_store();
        let record = has_changes.then(|| world.clock.take_record(world.now, is_exact)).flatten();
        match (&mut self.backend, record) {
            (_, None) => {}
            (Backend::Store(store), Some(record)) => store.send(Job::SaveClock(record.into())),
            (Backend::Memory(memory), Some(record)) => memory.set_clock(record),
        }
    }

    /// Has an entity saved once a checkpoint is taken for another reason. A file always has all.
    pub(crate) fn save_later(&mut self, slot: Slot) {
        if let Some(store) = self.store_mut() {
            store.save_later(slot);
        }
    }

    // Accounts.

    /// Reads these records of accounts, and saves those that are missing. A store replies later.
    pub(crate) fn look_up_accounts(
        &mut self,
        entries: Vec<Entry>,
    ) -> Option<Result<Vec<Entry>, StoreError>> {
        match &mut self.backend {
            Backend::Memory(memory) => Some(memory.look_up_accounts(entries)),
            Backend::Store(store) => {
                store.send(Job::Accounts(entries));
                None
            }
        }
    }

    pub(crate) fn reset_account(&mut self, name: &str) {
        match &mut self.backend {
            Backend::Store(store) => store.send(Job::ResetAccount(name.to_owned())),
            Backend::Memory(memory) => memory.reset_account(name),
        }
    }

    // Records that are read and not spawned.

    pub(crate) fn start_reading(&mut self, tick: Tick, selection: Selection, aim: Aim) {
        self.readings.start(tick, selection, aim);
    }

    pub(crate) fn advance_readings(&mut self, world: &mut WorldState) -> Vec<Survey> {
        self.readings.advance(world, &mut self.backend, &mut self.encoder)
    }

    pub(crate) fn take_page(
        &mut self,
        world: &mut WorldState,
        page: Result<Page, StoreError>,
    ) -> Option<Survey> {
        self.readings.take_page(world, page)
    }

    pub(crate) fn start_search(&mut self, id: ReadId, search: Search, tick: Tick) {
        self.searches.start(id, search, tick);
        self.hurry();
    }

    pub(crate) fn advance_searches(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        self.searches.advance(world, &mut self.backend, &mut self.encoder, sink);
    }

    pub(crate) fn take_searched(
        &mut self,
        world: &mut WorldState,
        step: (Box<Search>, Result<bool, StoreError>),
        sink: &mut dyn Sink,
    ) {
        self.searches.take_step(world, &mut self.backend, step, sink);
    }

    // Saving.

    /// The tick up to which every change is durable. A world that is only in memory has none.
    pub(crate) fn saved_tick(&self) -> Option<Tick> {
        match &self.backend {
            Backend::Store(store) => Some(store.saved()),
            Backend::Memory(memory) => memory.saved_tick(),
        }
    }

    /// When the oldest change that is not durable was seen.
    pub(crate) fn unsaved_since(&self) -> Option<Duration> {
        match &self.backend {
            Backend::Store(store) => store.unsaved_since(),
            Backend::Memory(memory) => memory.unsaved_since(),
        }
    }

    /// Whether the file that the world runs on lacks a change, counting those of this tick.
    pub(crate) fn is_file_outdated(&mut self, ledger: &Ledger) -> bool {
        cfg_select! {
            feature = "files" => { self.backend.autosave().is_some_and(|file| file.is_outdated(ledger)) }
            _ => { _ = ledger; false }
        }
    }

    /// Requests a save of this tick, and an event when it is durable.
    pub(crate) fn request_checkpoint(&mut self, tick: Tick) {
        if self.saved_tick().is_none() && !mem::replace(&mut self.has_warned_of_checkpoint, true) {
            tracing::warn!(
                "a checkpoint was asked for, and this world has no `store` or `file` to save to"
            );
        }
        self.wants_checkpoint = true;
        match &mut self.backend {
            Backend::Store(store) => store.request(tick),
            Backend::Memory(memory) => memory.request_save(),
        }
    }

    /// Whether the game has asked for a checkpoint since the last call.
    pub(crate) fn take_checkpoint_request(&mut self) -> bool {
        mem::take(&mut self.wants_checkpoint)
    }

    /// Notes the tick's changes, and takes a cut if one is due. The slots in `gone` are still in the ledger, and
    /// their records are among the pending writes. With `is_mirror`, the resources are another worker's from now
    /// on.
    pub(crate) fn end_tick(&mut self, world: &mut WorldState, gone: &[Slot], is_mirror: bool) {
        if let Some(store) = self.store_mut() {
            store.collect(world.now, &world.ledger);
            store.pass_over(gone);
        }
        self.save_clock(world, false);
        if let Some(store) = self.store_mut() {
            let tick = world.ledger.tick;
            store.advance(world.now, &mut world.ledger, tick);
            store.is_mirror = is_mirror;
        }
    }

    /// What the store has finished since the last call, in order.
    pub(crate) fn poll(&mut self, world: &WorldState) -> Option<Outcome> {
        self.store_mut()?.poll(world.now, &world.ledger)
    }

    /// Tells the game of a save that has failed, and fails the reads that wait for it. Returns their error.
    pub(crate) fn report_failure(
        &mut self,
        world: &mut WorldState,
        error: &SaveError,
    ) -> StoreError {
        tracing::error!("a checkpoint has failed: {error}");
        world.emit(Event::SaveFailed(error.clone()));
        let cause = match error {
            SaveError::Store(error) => error.clone(),
            error => StoreError::backend(format!("the latest changes cannot be saved: {error}")),
        };
        self.readings.fail_after(world, self.saved_tick().unwrap_or_default(), &cause);
        self.searches.fail_after(world, self.saved_tick().unwrap_or_default(), &cause);
        cause
    }

    /// Blocks until the store and the files are done with all that they were given.
    pub(crate) fn wait(&mut self) {
        if let Some(store) = self.store_mut() {
            store.wait();
        }
        #[cfg(feature = "files")]
        self.files.wait();
    }

    // The last tick, for a world whose engine has gone.
    //
    // Between two ticks the ledger may have a despawn and lack the coins that were paid for it, and the engine
    // can no longer be asked. So each tick ends with a cut, which shares its pages until the next tick begins.

    /// Keeps a cut for a rescue. Call it when the whole tick has been collected, and nothing has happened since.
    pub(crate) fn keep_last_tick(&mut self, ledger: &mut Ledger) {
        if self.saved_tick().is_some() {
            self.last_tick = Some(ledger.tables.cut());
            self.backend.set_undoable(true);
        }
    }

    pub(crate) fn release_last_tick(&mut self) {
        self.last_tick = None;
        self.backend.set_undoable(false);
    }

    pub(crate) fn has_last_tick(&self) -> bool {
        self.last_tick.is_some()
    }

    /// Starts to save the last tick to the file that the world runs on.
    #[cfg(feature = "files")]
    pub(crate) fn save_last_tick(&mut self, ledger: &mut Ledger) {
        if let Some(tables) = self.last_tick.as_mut().map(|tables| tables.cut()) {
            self.files().save_last_tick(ledger, tables);
        }
    }

    /// Takes the ledger and the records back to the last tick.
    pub(crate) fn rewind(&mut self, ledger: &mut Ledger) {
        if let Some(tables) = self.last_tick.take() {
            ledger.rewind(tables);
            match &mut self.backend {
                Backend::Store(store) => store.rewind(Tick(ledger.tick.0 - 1)),
                Backend::Memory(memory) => memory.undo(),
            }
        }
    }

    // Workers, and the end.

    /// Notes that this process is one of the store's workers, and does not hold the root yet.
    pub(crate) fn note_joined(&mut self, renewer: &LeaseRenewer) {
        self.busy_spells = Some(renewer.busy_spells());
        if let Some(store) = self.store_mut() {
            store.is_mirror = true;
        }
    }

    /// Keeps a worker's lease until the result is dropped. `arriving` entities are about to be added to the ledger.
    pub(crate) fn keep_lease_while_busy(
        &self,
        ledger: &Ledger,
        arriving: usize,
    ) -> Option<BusySpell> {
        Some(self.busy_spells.as_ref()?.begin(ledger.tables.slot_count as usize + arriving))
    }

    /// Refuses the reads and the files' jobs that have not begun.
    pub(crate) fn cancel_requests(&mut self, world: &mut WorldState) {
        self.readings.cancel(world);
        self.searches.cancel(world);
        for _ in 0..self.store_mut().map_or(0, Checkpointer::cancel_rewinds) {
            world.emit(Event::RewindFailed(RewindError::NoHistory));
        }
        #[cfg(feature = "files")]
        self.files.cancel(world);
    }

    /// Asks the store to close, and to reply when it has. The store's thread waits for a renewer that is stuck.
    pub(crate) fn close_store(&mut self, renewer: Option<LeaseRenewer>) {
        self.busy_spells = None;
        if let Some(store) = self.store_mut() {
            store.send(Job::Close(renewer));
        }
    }
}
