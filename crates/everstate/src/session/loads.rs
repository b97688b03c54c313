//! Loads entities by key, and unloads them.

use std::{any::Any, mem, time::Duration};

use foldhash::{HashMap, HashSet};

use super::{Event, LoadError, Marks, Report, Session, Sink, Status};
use crate::{
    ClientId, Handle,
    archive::{self, Fetched},
    checkpoint::Fetch,
    evolution::{Note, Unreadable},
    ledger::{Key, Ledger, Slot},
    record::{self, Epoch, Record},
    schema::SINGLETON_PREFIX,
    store::StoreError,
};

const RESERVED: [&str; 2] = [SINGLETON_PREFIX, "scene:"];

/// A request for the entity with a key that the game chose, and for its descendants.
#[derive(Debug)]
#[must_use]
pub struct Load {
    key: String,
    client: Option<ClientId>,
    contents: Option<Box<dyn Any + Send>>,
}

impl Load {
    /// Loads the entity with this key. If it is loaded already, that is the answer.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), client: None, contents: None }
    }

    /// Makes it this client's player entity: the client owns it, it is saved and unloaded when the
    /// client leaves, and it is never restored unless it is asked for.
    pub fn for_client(mut self, client: ClientId) -> Self {
        self.client = Some(client);
        self
    }

    /// Makes a new entity if, and only if, the store is known to have none. [`Sink::create`] is then
    /// given `contents`.
    pub fn or_create(mut self, contents: Box<dyn Any + Send>) -> Self {
        self.contents = Some(contents);
        self
    }
}

#[derive(Debug, Default)]
pub(super) struct Loads {
    /// They start at the end of a tick, when the saver knows of every unload and despawn before them.
    asked: Vec<Load>,
    /// Those that wait for the store, by key.
    running: HashMap<String, Vec<Load>>,
    players: HashMap<Handle, ClientId>,
    leavers: Vec<Handle>,
    /// The leavers that could not be saved, and so are still here.
    stuck: Vec<Handle>,
    /// Those that the game has despawned since the last tick, before they had all of their state.
    /// A save would take them as they are.
    pub(super) torn: Vec<Handle>,
}

impl Loads {
    /// A save has succeeded, so whatever could not be written has been mended.
    pub(super) fn retry_unloads(&mut self) {
        self.leavers.append(&mut self.stuck);
    }

    pub(super) fn is_loading_for(&self, client: ClientId) -> bool {
        self.running.values().flatten().chain(&self.asked).any(|load| load.client == Some(client))
    }

    pub(super) fn client_left(&mut self, client: ClientId) {
        let players = self.players.extract_if(|_, owner| *owner == client);
        let first = self.leavers.len();
        self.leavers.extend(players.map(|(entity, _)| entity));
        self.leavers[first..].sort();
    }
}

impl<E> Session<E> {
    /// Starts a load at the next tick. Exactly one [`Event::Loaded`] or [`Event::LoadFailed`] follows.
    pub fn load(&mut self, load: Load) {
        let is_alive = matches!(self.status, Status::Opening | Status::Open);
        let reserved = RESERVED.into_iter().find(|prefix| load.key.starts_with(prefix));
        match (record::check_key(&load.key), reserved) {
            _ if !is_alive || !self.role().is_authority() => self.refuse(load, LoadError::NotOpen),
            (Err(error), _) => self.refuse(load, error.into()),
            (_, Some(prefix)) => self.refuse(load, LoadError::Reserved(prefix)),
            (Ok(()), None) => self.loads.asked.push(load),
        }
    }

    /// Saves an entity and its descendants at the next tick, and takes them out of the world.
    ///
    /// A persistent child loads and unloads only with its root, so that is refused, with a log entry.
    pub fn unload(&mut self, entity: Handle) {
        if self.is_open_authority() {
            self.loads.leavers.push(entity);
        }
    }

    /// The entity that was loaded for a client. Of several, it is the one with the least handle.
    pub fn player(&self, client: ClientId) -> Option<Handle> {
        let players = self
            .loads
            .players
            .iter()
            .filter(|&(&it, &owner)| owner == client && self.is_tracked(it));
        players.map(|(&entity, _)| entity).min()
    }

    /// The entities that the next tick will unload, with each parent before its children.
    pub fn leaving(&mut self) -> Vec<Handle> {
        let families = self.leaving_families().into_iter().flatten();
        families.map(|slot| self.ledger.tables.row(slot).handle).collect()
    }

    fn leaving_families(&mut self) -> Vec<Vec<Slot>> {
        if self.loads.leavers.is_empty() {
            return Vec::new();
        }
        self.apply_moves();
        let (ledger, mut seen) = (&self.ledger, HashSet::default());
        let mut families = Vec::new();
        self.loads.leavers.retain(|&entity| {
            let Some(root) = ledger.tables.present(entity) else {
                tracing::debug!("{entity} is not unloaded, since it is not tracked");
                return false;
            };
            let row = ledger.tables.row(root);
            let is_child =
                ledger.tables.ancestors(root).any(|it| ledger.tables.row(it).marks.persistent);
            let refusal = match ledger.singleton_of(root) {
                Some(_) => Some("it holds a resource"),
                None => (is_child && !row.is_player)
                    .then_some("it is a child, and unloads with its root"),
            };
            if let Some(refusal) = refusal {
                tracing::error!("{entity} cannot be unloaded: {refusal}");
                return false;
            }
            let (mut family, mut next) = (Vec::from_iter(seen.insert(root).then_some(root)), 0);
            while let Some(&parent) = family.get(next) {
                // A player who rides on it stays.
                family.extend(
                    ledger
                        .children(parent)
                        .filter(|&it| !ledger.tables.row(it).is_player && seen.insert(it)),
                );
                next += 1;
            }
            families.push(family);
            true
        });
        families
    }

    pub(super) fn unload_leavers(&mut self, now: Duration, sink: &mut dyn Sink) {
        let mut slots = Vec::new();
        for family in self.leaving_families() {
            match self.encoder.leavers(&self.ledger, &family) {
                Ok(records) => {
                    match &mut self.saver {
                        Some(saver) => saver.unload(now, &self.ledger, records),
                        None => records.into_iter().for_each(|record| self.shelve(record)),
                    }
                    slots.extend(family.into_iter().rev());
                }
                // It stays in the world, which is the only place that has its state.
                Err(error) => {
                    self.loads
                        .stuck
                        .extend(family.first().map(|&root| self.ledger.tables.row(root).handle));
                    self.arrive(&family, sink);
                    self.checkpoint_failed(error);
                }
            }
        }
        self.loads.leavers.clear();
        self.ledger.dismiss(&slots, sink);
        if !self.ledger.touches.is_empty() {
            self.loads.players.retain(|&entity, _| self.ledger.tables.present(entity).is_some());
        }
    }

    fn shelve(&mut self, record: Record) {
        self.shelf.put(record);
        // It may have come within this very tick, and then the ledger shows no change.
        #[cfg(feature = "files")]
        self.files.home.iter_mut().for_each(super::files::Home::note_change);
    }

    pub(super) fn start_loads(&mut self, sink: &mut dyn Sink) {
        for load in mem::take(&mut self.loads.asked) {
            if self.find(&load.key).is_some() {
                self.answer(load, Report::default(), sink);
                continue;
            }
            let (key, may_create) = (load.key.clone(), load.contents.is_some());
            let waiting = self.loads.running.entry(key.clone()).or_default();
            waiting.push(load);
            match &mut self.saver {
                _ if waiting.len() > 1 => {}
                Some(saver) => saver.fetch(Fetch { key, may_create }, &self.ledger.tables),
                None => {
                    let fetched = self.shelf.fetch(&key, &self.ledger.tables.schema);
                    self.finish_load(&key, Ok(fetched), sink);
                }
            }
        }
    }

    pub(super) fn finish_load(
        &mut self,
        key: &str,
        fetched: Result<Fetched, StoreError>,
        sink: &mut dyn Sink,
    ) {
        let loads = self.loads.running.remove(key).unwrap_or_default();
        let mut restored = Vec::new();
        for (index, mut load) in loads.into_iter().enumerate() {
            let fetched = match &fetched {
                _ if load.client.is_some_and(|client| !self.is_connected(client)) => {
                    Err(LoadError::Disconnected)
                }
                _ if self.find(key).is_some() => Ok(None),
                Err(error) => Err(error.clone().into()),
                Ok(fetched) => {
                    match fetched.unreadable.iter().find(|(unreadable, _)| unreadable == key) {
                        Some((_, cause)) => Err(Unreadable::clone(cause).into()),
                        None => Ok(Some(fetched)),
                    }
                }
            };
            match fetched {
                Err(error) => self.refuse(load, error),
                Ok(None) => self.answer(load, Report::default(), sink),
                Ok(Some(fetched)) if !fetched.records.is_empty() => {
                    let notes;
                    (restored, notes) = self.restore(fetched, sink);
                    let (restored, unreadable) = (restored.len(), fetched.unreadable.clone());
                    self.answer(load, Report { is_new: false, restored, unreadable, notes }, sink);
                }
                Ok(Some(fetched)) => match (fetched.vacant.first(), load.contents.take()) {
                    (Some(&(_, epoch)), Some(contents)) => {
                        restored = vec![self.create(&load, epoch, contents, sink)];
                        self.answer(load, Report { is_new: true, ..Report::default() }, sink);
                    }
                    // The key was fetched for an earlier load that was not to create it, so it is unclaimed.
                    (None, Some(contents)) if index > 0 => {
                        self.loads.asked.push(load.or_create(contents))
                    }
                    _ => self.refuse(load, LoadError::NotFound),
                },
            }
        }
        self.arrive(&restored, sink);
    }

    /// Asks for each player's entity again, since those that are here are about to be replaced.
    #[cfg(feature = "files")]
    pub(super) fn reload_players(&mut self) {
        let mut players = Vec::from_iter(mem::take(&mut self.loads.players));
        players.sort_by_key(|&(entity, _)| entity);
        let loads = players
            .into_iter()
            .filter_map(|(entity, client)| Some(Load::new(self.key(entity)?).for_client(client)));
        let loads: Vec<_> = loads.collect();
        self.loads.asked.extend(loads);
    }

    pub(super) fn cancel_loads(&mut self) {
        let loads = mem::take(&mut self.loads);
        for load in loads.running.into_values().flatten().chain(loads.asked) {
            self.refuse(load, LoadError::NotOpen);
        }
    }

    pub(super) fn restore(
        &mut self,
        fetched: &Fetched,
        sink: &mut dyn Sink,
    ) -> (Vec<Slot>, Vec<Note>) {
        for (key, cause) in &fetched.unreadable {
            tracing::error!("{key:?} is held back, and left as it is: {cause}");
        }
        let exists = |ledger: &Ledger, key: &str| match &self.saver {
            _ if fetched.is_copy => false,
            Some(saver) => saver.exists(key, fetched, ledger),
            None => self.shelf.records.contains_key(key),
        };
        let (slots, notes) = archive::spawn(fetched, &exists, &mut self.ledger, sink);
        for (record, &slot) in fetched.records.iter().zip(&slots) {
            self.shelf.take(&record.key);
            let tables = &self.ledger.tables;
            if (self.saver.is_none() || fetched.is_copy)
                && !record.components.iter().all(|&id| tables.has(slot, id))
            {
                self.loads.torn.push(tables.row(slot).handle);
            }
            if self.saver.as_mut().is_some_and(|saver| saver.unpark(&record.key)) {
                self.ledger.mark_placed(slot, true);
            }
        }
        (slots, notes.finish())
    }

    pub(super) fn arrive(&self, slots: &[Slot], sink: &mut dyn Sink) {
        for row in slots.iter().map(|&slot| self.ledger.tables.row(slot)) {
            sink.arrive(row.handle, row.marks);
        }
    }

    /// Tracks the singletons that were not restored.
    pub(super) fn add_singletons(&mut self, fetched: &Fetched, sink: &mut dyn Sink) {
        let schema = self.ledger.tables.schema.clone();
        for (key, id) in schema.singletons() {
            if fetched.records.iter().any(|record| record.key == *key) {
                continue;
            }
            let claim = fetched.vacant.iter().find(|(vacant, _)| vacant == key);
            let slot = self.ledger.admit_singleton(Key::parse(key), id, sink);
            let component = schema.component(id);
            self.ledger.set_marks(slot, Marks::new(component.persist, component.sync));
            self.ledger.edit(slot).epoch = claim.map_or(Epoch::FIRST, |&(_, epoch)| epoch);
            self.arrive(&[slot], sink);
        }
    }

    fn create(
        &mut self,
        load: &Load,
        epoch: Epoch,
        contents: Box<dyn Any + Send>,
        sink: &mut dyn Sink,
    ) -> Slot {
        let slot = self.ledger.admit(Key::parse(&load.key), sink);
        self.ledger.set_marks(slot, Marks::new(true, load.client.is_some()));
        // The store has its claim, or a record whose delete it now replaces, so its despawn has to delete.
        if let Some(saver) = &mut self.saver {
            saver.unpark(&load.key);
        }
        let row = self.ledger.edit(slot);
        (row.epoch, row.is_stored) = (epoch, true);
        sink.create(row.handle, contents);
        slot
    }

    /// The entity is loaded.
    fn answer(&mut self, load: Load, report: Report, sink: &mut dyn Sink) {
        let Load { key, client, .. } = load;
        let Some((entity, slot)) =
            self.find(&key).and_then(|entity| Some((entity, self.slot(entity)?)))
        else {
            return self.refuse(Load { key, client, contents: None }, LoadError::NotFound);
        };
        if let Some(client) = client {
            if !self.is_connected(client) {
                return self.refuse(Load::new(key).for_client(client), LoadError::Disconnected);
            }
            if client != ClientId::LOCAL
                && self.loads.players.get(&entity) == Some(&ClientId::LOCAL)
            {
                return self.refuse(Load::new(key).for_client(client), LoadError::HeldByHost);
            }
            if !self.ledger.tables.row(slot).marks.replicated {
                self.ledger.set_marks(slot, Marks::new(true, true));
                self.arrive(&[slot], sink);
            }
            self.ledger.make_player(slot);
            self.ledger.set_owner(slot, Some(client));
            self.loads.players.insert(entity, client);
            sink.set_owner(entity, Some(client));
        }
        self.loads.stuck.retain(|&stuck| stuck != entity);
        self.events.push_back(Event::Loaded { key, client, entity, report });
    }

    fn refuse(&mut self, Load { key, client, .. }: Load, error: LoadError) {
        self.events.push_back(Event::LoadFailed { key, client, error });
    }
}
