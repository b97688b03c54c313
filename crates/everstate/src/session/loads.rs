//! Loads entities by key.

use std::{any::Any, mem};

use foldhash::HashMap;

use super::{Event, LoadError, Marks, Report, Session, Sink, workers::RedirectCause};
use crate::{
    ClientId, Handle,
    evolution::Unreadable,
    ledger::{Key, Slot},
    place::Container,
    record::{self, Epoch, SCENE_PREFIX},
    records::{FetchRequest, Fetched, KeyFetch, Lookup},
    schema::SINGLETON_PREFIX,
    store::StoreError,
};

const RESERVED: [&str; 3] = [SINGLETON_PREFIX, SCENE_PREFIX, crate::account::records::PREFIX];

/// A request for the entity with a key that the game chose, and for its descendants.
#[derive(Debug)]
#[must_use]
pub struct Load {
    key: String,
    client: Option<ClientId>,
    contents: Option<Box<dyn Any + Send>>,
    /// Whether it only brings back cargo that the engine has despawned. That is no reason to load a container.
    is_return: bool,
}

impl Load {
    /// Loads the entity with this key. If it is loaded already, that is the answer.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), client: None, contents: None, is_return: false }
    }

    pub(super) fn returning(key: String) -> Self {
        Self { is_return: true, ..Self::new(key) }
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
    /// They start at the end of a tick, when the checkpointer knows of every unload and despawn before them.
    asked: Vec<Load>,
    /// Those that wait for the store, by key.
    running: HashMap<String, Vec<Load>>,
    /// The answers to those that did not have to.
    answered: Vec<(String, Result<Lookup, StoreError>)>,
    /// Those that wait for a container.
    blocked: Vec<(Load, Container)>,
    pub(super) players: HashMap<Handle, ClientId>,
    /// Those that the game has despawned since the last tick, before they had all of their state.
    /// A save would take them as they are.
    pub(super) torn: Vec<Handle>,
}

impl Loads {
    pub(super) fn is_loading_for(&self, client: ClientId) -> bool {
        let all = self.running.values().flatten().chain(&self.asked);
        all.chain(self.blocked.iter().map(|it| &it.0)).any(|load| load.client == Some(client))
    }

    /// Gives the entities that were the client's players.
    pub(super) fn client_left(&mut self, client: ClientId) -> Vec<Handle> {
        let players = self.players.extract_if(|_, owner| *owner == client);
        let mut players = Vec::from_iter(players.map(|(entity, _)| entity));
        players.sort();
        players
    }
}

impl<E> Session<E> {
    /// Starts a load at the next tick. Exactly one [`Event::Loaded`] or [`Event::LoadFailed`] follows.
    pub fn load(&mut self, load: Load) {
        let reserved = RESERVED.into_iter().find(|prefix| load.key.starts_with(prefix));
        match (record::check_key(&load.key), reserved) {
            _ if !self.is_live_authority() => self.refuse_load(load, LoadError::NotOpen),
            (Err(error), _) => self.refuse_load(load, error.into()),
            (_, Some(prefix)) => self.refuse_load(load, LoadError::Reserved(prefix)),
            (Ok(()), None) => self.loads.asked.push(load),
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

    pub(super) fn start_loads(&mut self, sink: &mut dyn Sink) {
        for (load, container) in mem::take(&mut self.loads.blocked) {
            self.wait_for(load, container);
        }
        for load in mem::take(&mut self.loads.asked) {
            if self.find(&load.key).is_some() {
                self.answer(load, Report::default(), sink);
                continue;
            }
            let (key, may_create) = (load.key.clone(), load.contents.is_some());
            let waiting = self.loads.running.entry(key.clone()).or_default();
            waiting.push(load);
            if waiting.len() == 1 {
                let fetch = KeyFetch { key, may_create, loaded: self.containers.loaded.clone() };
                match self
                    .checkpointer
                    .as_mut()
                    .and_then(|checkpointer| checkpointer.find_pending(&fetch, &self.ledger))
                {
                    Some(lookup) => self.loads.answered.push((fetch.key, lookup)),
                    None => self.ask(FetchRequest::Key(fetch)),
                }
                self.take_found(sink);
            }
        }
    }

    /// Those that were served without the store come at the next frame, like any other.
    pub(super) fn finish_pending_loads(&mut self, sink: &mut dyn Sink) {
        for (key, lookup) in mem::take(&mut self.loads.answered) {
            self.finish_load(&key, lookup, sink);
        }
    }

    /// A load's entity is in this container, which was not loaded when the store was asked.
    fn wait_for(&mut self, load: Load, container: Container) {
        if load.is_return && load.client.is_none() && !self.has_container(&container) {
            return;
        }
        self.want(&container);
        let failure = self.containers.states.get(&container).and_then(|it| it.failure.clone());
        match (self.holder_of(&container).cloned(), failure) {
            _ if load.client.is_some_and(|it| !self.is_connected(it)) => {
                self.refuse_load(load, LoadError::Disconnected)
            }
            _ if self.has_container(&container) => self.loads.asked.push(load),
            (Some(worker), _) => self.refer(load, worker),
            (None, Some((_, error))) => self.refuse_load(load, error.into()),
            (None, None) => match container.check() {
                Ok(()) => self.loads.blocked.push((load, container)),
                Err(error) => self.refuse_load(load, error.into()),
            },
        }
    }

    /// Another worker has a load's entity.
    fn refer(&mut self, load: Load, worker: String) {
        match load.client {
            Some(client) if !self.can_send(client, &worker) => return self.loads.asked.push(load),
            Some(client) => self.send_to(client, Some(&worker), RedirectCause::Alone),
            None => {}
        }
        self.refuse_load(load, LoadError::Elsewhere(worker));
    }

    pub(super) fn finish_load(
        &mut self,
        key: &str,
        lookup: Result<Lookup, StoreError>,
        sink: &mut dyn Sink,
    ) {
        let loads = self.loads.running.remove(key).unwrap_or_default();
        let mut restored = Vec::new();
        for (index, load) in loads.into_iter().enumerate() {
            match &lookup {
                _ if load.client.is_some_and(|client| !self.is_connected(client)) => {
                    self.refuse_load(load, LoadError::Disconnected);
                }
                _ if self.find(key).is_some() => self.answer(load, Report::default(), sink),
                Err(StoreError::Held { worker, .. }) => self.refer(load, worker.clone()),
                Err(StoreError::Changed(_)) => self.loads.asked.push(load),
                Err(error) => self.refuse_load(load, error.clone().into()),
                Ok(Lookup::Away(container)) => self.wait_for(load, container.clone()),
                Ok(Lookup::Here(fetched)) if self.has_room_for(fetched) => {
                    restored.extend(self.fill(load, fetched, index == 0, sink));
                }
                Ok(_) => self.loads.asked.push(load),
            }
        }
        self.arrive(&restored, sink);
        if let Ok(Lookup::Here(fetched)) = &lookup {
            self.forget_unused(fetched);
        }
    }

    /// Whether the carrier or the container that an entity was claimed in is still here.
    fn has_room_for(&self, fetched: &Fetched) -> bool {
        fetched.records.first().is_none_or(|root| match &root.saved_placement {
            Some(it) if it.is_cargo && !root.holder_key.is_empty() => {
                self.ledger.is_present(&root.holder_key)
            }
            _ => !root.holder_key.is_empty() || self.has_container(&root.container()),
        })
    }

    /// Answers a load from what the store had, and gives the entities that this has brought.
    fn fill(
        &mut self,
        mut load: Load,
        fetched: &Fetched,
        is_first: bool,
        sink: &mut dyn Sink,
    ) -> Vec<Slot> {
        if let Some((_, cause)) = fetched.unreadable.iter().find(|it| it.0 == load.key) {
            self.refuse_load(load, Unreadable::clone(cause).into());
            return Vec::new();
        }
        if !fetched.records.is_empty() {
            let (slots, notes) = self.restore(fetched, sink);
            let root = slots.first().filter(|_| fetched.is_displaced);
            self.placing.stale.extend(root);
            self.events.extend(root.map(|&it| Event::Displaced(self.ledger.tables.row(it).handle)));
            let (restored, unreadable) = (slots.len(), fetched.unreadable.clone());
            self.answer(load, Report { is_new: false, restored, unreadable, notes }, sink);
            return slots;
        }
        match (fetched.vacant.first(), load.contents.take()) {
            (Some(&(_, epoch)), Some(contents)) => {
                let slot = self.create(&load, epoch, contents, sink);
                self.answer(load, Report { is_new: true, ..Report::default() }, sink);
                return vec![slot];
            }
            // The key was fetched for an earlier load that was not to create it, so it is unclaimed.
            (None, Some(contents)) if !is_first => self.loads.asked.push(load.or_create(contents)),
            _ => self.refuse_load(load, LoadError::NotFound),
        }
        Vec::new()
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
        for load in loads
            .running
            .into_values()
            .flatten()
            .chain(loads.asked)
            .chain(loads.blocked.into_iter().map(|it| it.0))
        {
            self.refuse_load(load, LoadError::NotOpen);
        }
    }

    fn create(
        &mut self,
        load: &Load,
        epoch: Epoch,
        contents: Box<dyn Any + Send>,
        sink: &mut dyn Sink,
    ) -> Slot {
        let key = Key::parse(&load.key);
        // What refers to this key was saved for an entity that has been deleted since.
        self.unloaded.forget_target(&load.key);
        self.ledger.drop_stand_in_for(&key, sink);
        let slot = self.ledger.admit(key, sink);
        self.ledger.set_marks(slot, Marks::new(true, load.client.is_some()));
        // The store has its claim, or a record whose delete it now replaces, so its despawn has to delete.
        if let Some(checkpointer) = &mut self.checkpointer {
            checkpointer.take_pending(&load.key);
            self.ledger.give_birth(slot, sink);
        }
        self.ledger.set_epoch(slot, epoch);
        self.ledger.mark_stored(slot);
        sink.create(self.ledger.tables.row(slot).handle, contents);
        slot
    }

    /// The entity is loaded.
    fn answer(&mut self, load: Load, report: Report, sink: &mut dyn Sink) {
        let Load { key, client, .. } = load;
        let Some((entity, slot)) =
            self.find(&key).and_then(|entity| Some((entity, self.slot(entity)?)))
        else {
            return self.refuse_load(Load { client, ..Load::new(key) }, LoadError::NotFound);
        };
        if let Some(client) = client {
            if !self.is_connected(client) {
                return self
                    .refuse_load(Load::new(key).for_client(client), LoadError::Disconnected);
            }
            if client != ClientId::LOCAL
                && self.loads.players.get(&entity) == Some(&ClientId::LOCAL)
            {
                return self.refuse_load(Load::new(key).for_client(client), LoadError::HeldByHost);
            }
            if !self.ledger.tables.row(slot).marks.replicated {
                self.ledger.set_marks(slot, Marks::new(true, true));
                self.arrive(&[slot], sink);
            }
            self.ledger.make_player(slot);
            sink.make_cargo(entity);
            self.ledger.set_owner(slot, Some(client));
            self.loads.players.insert(entity, client);
            sink.set_owner(entity, Some(client));
        }
        self.leaving.stuck.retain(|&stuck| stuck != entity);
        self.events.push_back(Event::Loaded { key, client, entity, report });
    }

    fn refuse_load(&mut self, Load { key, client, .. }: Load, error: LoadError) {
        self.events.push_back(Event::LoadFailed { key, client, error });
    }
}
