//! Loads entities by key.

use std::{any::Any, collections::BTreeMap, mem};

use super::context::{Context, Restored};
use crate::{
    ClientId,
    event::{Event, LoadError, Report},
    evolution::Unreadable,
    ledger::{Key, Marks, Sink, Slot},
    place::Container,
    record::{self, Epoch, OWN_PREFIX, SCENE_PREFIX},
    records::{FetchReply, FetchRequest, Fetched, KeyFetch, Lookup},
    schema::SINGLETON_PREFIX,
    store::StoreError,
    sync::{DisconnectKind, DisconnectReason},
    world_state::WorldState,
};

const RESERVED: [&str; 3] = [SINGLETON_PREFIX, SCENE_PREFIX, OWN_PREFIX];

/// A request for the entity with a key that the game chose, and for its descendants.
#[derive(Debug)]
#[must_use]
pub struct Load {
    key: String,
    client: Option<ClientId>,
    contents: Option<Box<dyn Any + Send>>,
    /// Whether the load only brings back cargo that the engine has despawned. That is no reason to load a container.
    is_return: bool,
}

impl Load {
    /// Loads the entity with this key. If it is loaded already, that is the answer.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), client: None, contents: None, is_return: false }
    }

    pub(super) fn returning(key: String, client: Option<ClientId>) -> Self {
        Self { client, is_return: true, ..Self::new(key) }
    }

    /// Makes the entity this client's player entity: the client owns it, it is saved and unloaded when the client
    /// leaves, and it is never restored unless it is asked for.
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

    /// Tells the game that the load has failed.
    pub(crate) fn refuse(self, world: &mut WorldState, error: LoadError) {
        world.emit(Event::LoadFailed { key: self.key, client: self.client, error });
    }

    fn is_for_gone_client(&self, clients: &dyn Clients) -> bool {
        self.client.is_some_and(|client| !clients.is_connected(client))
    }
}

/// What a load needs to know of the client that it is for.
pub(crate) trait Clients {
    fn is_connected(&self, client: ClientId) -> bool;

    fn account(&self, client: ClientId) -> Option<&str>;

    /// Sends a client to the worker that has its player, unless it cannot go yet. Returns whether it was sent.
    fn redirect(&mut self, world: &mut WorldState, client: ClientId, worker: &str) -> bool;
}

#[derive(Debug, Default)]
pub(super) struct Loads {
    /// The loads that start at the end of a tick, when persistence knows of every unload and despawn before them.
    asked: Vec<Load>,
    /// The loads that wait for their records, by key.
    running: BTreeMap<String, Vec<Load>>,
    /// The results of the loads that did not need the store.
    served: Vec<(String, Result<Lookup, StoreError>)>,
    /// The loads that wait for a container.
    blocked: Vec<(Load, Container)>,
}

impl Loads {
    pub(super) fn request(&mut self, world: &mut WorldState, load: Load) {
        let reserved = RESERVED.into_iter().find(|prefix| load.key.starts_with(prefix));
        match (record::check_key(&load.key), reserved) {
            (Err(error), _) => load.refuse(world, error.into()),
            (_, Some(prefix)) => load.refuse(world, LoadError::Reserved(prefix)),
            (Ok(()), None) => self.asked.push(load),
        }
    }

    pub(super) fn is_loading_for(&self, client: ClientId) -> bool {
        let blocked = self.blocked.iter().map(|(load, _)| load);
        let mut all = self.running.values().flatten().chain(&self.asked).chain(blocked);
        all.any(|load| load.client == Some(client))
    }

    /// The keys that are being loaded, apart from those that wait for a container.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.running.keys().chain(self.asked.iter().map(|load| &load.key)).map(String::as_str)
    }

    pub(super) fn start(
        &mut self,
        context: &mut Context<'_>,
        clients: &mut dyn Clients,
        sink: &mut dyn Sink,
    ) {
        for (load, container) in mem::take(&mut self.blocked) {
            self.wait_for(context, clients, load, container);
        }
        for load in mem::take(&mut self.asked) {
            if context.world.find(&load.key).is_some() {
                answer(context, clients, load, Report::default(), sink);
                continue;
            }
            let (key, may_create) = (load.key.clone(), load.contents.is_some());
            let waiting = self.running.entry(key.clone()).or_default();
            waiting.push(load);
            if waiting.len() > 1 {
                continue;
            }
            let fetch = KeyFetch { key, may_create, loaded: context.containers.loaded() };
            let ledger = &context.world.ledger;
            if let Some(lookup) = context.persistence.find_pending(ledger, &fetch) {
                self.served.push((fetch.key, lookup));
            } else if let Some(FetchReply::Key(key, lookup)) =
                context.persistence.fetch(ledger, FetchRequest::Key(fetch))
            {
                self.finish(context, clients, &key, lookup, sink);
            }
        }
    }

    pub(super) fn finish_served(
        &mut self,
        context: &mut Context<'_>,
        clients: &mut dyn Clients,
        sink: &mut dyn Sink,
    ) {
        for (key, lookup) in mem::take(&mut self.served) {
            self.finish(context, clients, &key, lookup, sink);
        }
    }

    /// Answers each load that waits for this key, or has it wait for something else.
    pub(super) fn finish(
        &mut self,
        context: &mut Context<'_>,
        clients: &mut dyn Clients,
        key: &str,
        lookup: Result<Lookup, StoreError>,
        sink: &mut dyn Sink,
    ) {
        let mut restored = Vec::new();
        for (index, load) in self.running.remove(key).into_iter().flatten().enumerate() {
            match &lookup {
                _ if load.is_for_gone_client(clients) => {
                    load.refuse(context.world, LoadError::Disconnected)
                }
                _ if context.world.find(key).is_some() => {
                    answer(context, clients, load, Report::default(), sink)
                }
                Err(StoreError::Held { worker, .. }) => {
                    self.refer(context.world, clients, load, worker.clone())
                }
                Err(StoreError::Changed(_)) => self.asked.push(load),
                Err(error) => load.refuse(context.world, error.clone().into()),
                Ok(Lookup::Away(container)) => {
                    self.wait_for(context, clients, load, container.clone())
                }
                Ok(Lookup::Here(fetched)) if has_room_for(context, fetched) => {
                    restored.extend(self.fill(context, clients, load, fetched, index == 0, sink));
                }
                Ok(_) => self.asked.push(load),
            }
        }
        context.world.arrive(&restored, sink);
        if let Ok(Lookup::Here(fetched)) = &lookup {
            context.forget_unused(fetched);
        }
    }

    /// Handles a load whose entity is in this container, which was not loaded when the store was asked.
    fn wait_for(
        &mut self,
        context: &mut Context<'_>,
        clients: &mut dyn Clients,
        load: Load,
        container: Container,
    ) {
        if load.is_return && load.client.is_none() && !context.has_container(&container) {
            return;
        }
        context.want(&container);
        match (context.containers.holder(&container), context.containers.failure(&container)) {
            _ if load.is_for_gone_client(clients) => {
                load.refuse(context.world, LoadError::Disconnected)
            }
            _ if context.has_container(&container) => self.asked.push(load),
            (Some(worker), _) => self.refer(context.world, clients, load, worker.clone()),
            (None, Some(error)) => load.refuse(context.world, error.clone().into()),
            (None, None) => match container.check() {
                Ok(()) => self.blocked.push((load, container)),
                Err(error) => load.refuse(context.world, error.into()),
            },
        }
    }

    /// Handles a load whose entity another worker has: redirects its client, or else refuses it.
    fn refer(
        &mut self,
        world: &mut WorldState,
        clients: &mut dyn Clients,
        load: Load,
        worker: String,
    ) {
        match load.client {
            Some(client) if !clients.redirect(world, client, &worker) => self.asked.push(load),
            _ => load.refuse(world, LoadError::Elsewhere(worker)),
        }
    }

    /// Answers a load from what the store had, and returns the entities that this has spawned.
    fn fill(
        &mut self,
        context: &mut Context<'_>,
        clients: &dyn Clients,
        mut load: Load,
        fetched: &Fetched,
        is_first: bool,
        sink: &mut dyn Sink,
    ) -> Vec<Slot> {
        if let Some((_, cause)) = fetched.unreadable.iter().find(|(key, _)| *key == load.key) {
            load.refuse(context.world, Unreadable::clone(cause).into());
            return Vec::new();
        }
        if !fetched.entities.is_empty() {
            let Restored { slots, report } =
                context.restore_as(super::absence::Absentee::Entity, fetched, sink);
            if fetched.is_displaced
                && let Some(&root) = slots.first()
            {
                context.placing.mark_stale(root);
                context.world.emit(Event::Displaced(context.world.handle(root)));
            }
            answer(context, clients, load, report, sink);
            return slots;
        }
        match (fetched.vacant.first(), load.contents.take()) {
            (Some(&(_, epoch)), Some(contents)) => {
                let slot = create(context, &load, epoch, contents, sink);
                answer(context, clients, load, Report { is_new: true, ..Report::default() }, sink);
                return vec![slot];
            }
            // The key was fetched for an earlier load that was not to create it, so it is unclaimed.
            (None, Some(contents)) if !is_first => self.asked.push(load.or_create(contents)),
            _ if load.is_return => arrive_again(context.world, clients, load.client),
            _ => load.refuse(context.world, LoadError::NotFound),
        }
        Vec::new()
    }

    /// Asks for each player's entity again, since those that are here are about to be replaced.
    #[cfg(feature = "files")]
    pub(super) fn reload_players(&mut self, context: &mut Context<'_>) {
        for (entity, client) in context.players.take_all() {
            self.asked
                .extend(context.world.key(entity).map(|key| Load::new(key).for_client(client)));
        }
    }

    pub(super) fn cancel(self, world: &mut WorldState) {
        let blocked = self.blocked.into_iter().map(|(load, _)| load);
        for load in self.running.into_values().flatten().chain(self.asked).chain(blocked) {
            load.refuse(world, LoadError::NotOpen);
        }
    }
}

/// Has the game greet a client anew, whose player a rewind has deleted. The connection stays as it is.
fn arrive_again(world: &mut WorldState, clients: &dyn Clients, client: Option<ClientId>) {
    if let Some((client, account)) =
        client.and_then(|client| Some((client, clients.account(client)?)))
    {
        let reason = DisconnectReason::new(
            DisconnectKind::Replaced,
            "the world has been rewound to before this player",
        );
        world.emit(Event::ClientDisconnected { client, reason });
        world.emit(Event::ClientConnected { client, account: account.to_owned() });
    }
}

/// Whether the carrier or the container that an entity was claimed in is still here.
fn has_room_for(context: &Context<'_>, fetched: &Fetched) -> bool {
    fetched.entities.get(0).is_none_or(|root| match root.anchor() {
        None => context.has_container(root.container()),
        Some(carrier) if root.likeness().place.is_cargo => {
            context.world.ledger.is_present(&carrier.to_string())
        }
        Some(_) => true,
    })
}

fn create(
    context: &mut Context<'_>,
    load: &Load,
    epoch: Epoch,
    contents: Box<dyn Any + Send>,
    sink: &mut dyn Sink,
) -> Slot {
    let (key, ledger) = (Key::parse(&load.key), &mut context.world.ledger);
    context.persistence.note_created(&load.key);
    ledger.drop_stand_in_for(&key, sink);
    let slot = ledger.admit(key, sink);
    ledger.set_marks(slot, Marks::new(true, load.client.is_some()));
    // No store can find the records that refer to an earlier entity with this key.
    if context.persistence.has_store() {
        ledger.record_birth(slot, sink);
    }
    ledger.set_epoch(slot, epoch);
    // The store has the entity's claim, or a record whose delete this cancels, so a despawn has to delete it.
    ledger.mark_stored(slot);
    sink.create(ledger.tables.row(slot).handle, contents);
    slot
}

/// Tells the game that a load's entity is in play, and makes it the player of the load's client.
fn answer(
    context: &mut Context<'_>,
    clients: &dyn Clients,
    load: Load,
    report: Report,
    sink: &mut dyn Sink,
) {
    let world = &mut *context.world;
    let Some((entity, slot)) =
        world.find(&load.key).and_then(|entity| Some((entity, world.slot(entity)?)))
    else {
        return load.refuse(world, LoadError::NotFound);
    };
    if let Some(client) = load.client {
        if !clients.is_connected(client) {
            return load.refuse(world, LoadError::Disconnected);
        }
        if client != ClientId::LOCAL && context.players.client(entity) == Some(ClientId::LOCAL) {
            return load.refuse(world, LoadError::HeldByHost);
        }
        if !world.ledger.tables.row(slot).marks.replicated {
            world.ledger.set_marks(slot, Marks::new(true, true));
            world.arrive(&[slot], sink);
        }
        world.ledger.make_player(slot);
        sink.make_cargo(entity);
        world.ledger.set_owner(slot, Some(client));
        context.players.insert(entity, client);
        sink.set_owner(entity, Some(client));
    }
    context.unloads.note_loaded(entity);
    world.emit(Event::Loaded { key: load.key, client: load.client, entity, report });
}
