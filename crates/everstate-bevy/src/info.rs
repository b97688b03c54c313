//! The resource through which systems ask about the open world.

use std::{
    net::SocketAddr,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bevy_ecs::prelude::*;
use everstate::{
    ClientId, Role, Tick,
    session::{LinkStats, PredictionStats, Status, Traffic},
};

use crate::{
    engine,
    open_world::{Loan, OpenWorld, Shared},
    place::Container,
    place::LoadProgress,
    setup::Endpoint,
};

/// One request for a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    /// The number of the world, counting those that this app has opened.
    pub(crate) world: usize,
    pub(crate) tick: Tick,
}

impl Ticket {
    pub(crate) fn is_among(self, ranges: &[Range<Self>]) -> bool {
        ranges.iter().any(|range| self.covers(range.start) && !self.covers(range.end))
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.world == other.world && self.tick >= other.tick
    }
}

/// The state of the open world. Take it as `Res<Everstate>`; changes go through
/// [`EverstateCommands`](crate::EverstateCommands).
///
/// Only `status` and `role` have an answer inside an `On<Add<T>>` or `On<Remove<T>>` observer that the
/// plugin triggers. Every method has one in observers of the plugin's own events.
#[derive(Resource, Debug)]
pub struct Everstate {
    pub(crate) shared: Shared,
    // These fields copy the session's, so that they can be read while the plugin is using the session.
    pub(crate) status: Status,
    pub(crate) role: Option<Role>,
    pub(crate) next_tick: Tick,
    pub(crate) unsaved_age: Option<Duration>,
    pub(crate) is_tick: bool,
    /// The latest world's time in nanoseconds, for observers that run while the session is in use.
    pub(crate) world_time: std::sync::atomic::AtomicU64,
    pub(crate) reads_clock: AtomicBool,
    /// Whether the world has an input or a predicted component.
    pub(crate) predicts: bool,
    pub(crate) is_replaying: bool,
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) metrics_address: Option<SocketAddr>,
    /// For each world that has been opened, the tick up to which it is durable.
    pub(crate) saved: Vec<Tick>,
    /// The tickets whose changes a rewind has dropped.
    pub(crate) dropped: Vec<Range<Ticket>>,
    pub(crate) is_rewinding: bool,
    pub(crate) wants_checkpoint: AtomicBool,
}

impl Everstate {
    /// The state with no world open. There is no `Default`, so that a game cannot replace the plugin's resource.
    pub(crate) fn closed() -> Self {
        Self {
            shared: Shared::default(),
            status: Status::Closed,
            role: None,
            next_tick: Tick::default(),
            unsaved_age: None,
            is_tick: false,
            world_time: 0.into(),
            reads_clock: AtomicBool::new(false),
            predicts: false,
            is_replaying: false,
            endpoint: None,
            metrics_address: None,
            saved: Vec::new(),
            dropped: Vec::new(),
            is_rewinding: false,
            wants_checkpoint: AtomicBool::new(false),
        }
    }

    /// Whether the world is opening, open, closing or closed.
    pub fn status(&self) -> crate::Status {
        self.status.into()
    }

    /// The part that this process plays, unless the world is closed.
    pub fn role(&self) -> Option<Role> {
        self.role
    }

    /// The address that this server listens on.
    pub fn address(&self) -> Option<SocketAddr> {
        self.endpoint.map(|endpoint| endpoint.address)
    }

    /// The address at which this app serves its metrics.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// What a client needs, besides the address, to join this server, unless it trusts the authority
    /// that issued the server's certificate.
    #[cfg(feature = "quic")]
    pub fn fingerprint(&self) -> Option<crate::Fingerprint> {
        self.endpoint.map(|endpoint| endpoint.fingerprint)
    }

    /// The key of a persistent entity, or of the entity that an [`Absent`](crate::Absent) one stands
    /// in for. An entity has one from its [`StartServer`](crate::events::StartServer) on.
    pub fn key(&self, entity: Entity) -> Option<String> {
        self.shared.with(|open| open.session.key(engine::handle(entity)))?
    }

    /// The entity with this key, if it is loaded.
    pub fn find(&self, key: &str) -> Option<Entity> {
        self.shared.with(|open| open.session.find(key))?.map(engine::entity)
    }

    /// The container that a persistent entity was in at the last tick, directly or inside another entity.
    pub fn container(&self, entity: Entity) -> Option<Container> {
        self.shared.with(|open| open.session.container(engine::handle(entity)))?
    }

    /// Whether a container is loaded in this process.
    pub fn has_container(&self, container: &Container) -> bool {
        self.shared.with(|open| open.session.has_container(container)) == Some(true)
    }

    /// How far the containers that are needed have loaded, or `None` if none is on its way.
    pub fn load_progress(&self) -> Option<LoadProgress> {
        self.shared.with(|open| open.session.load_progress())?
    }

    /// The containers that are loaded in this process.
    pub fn containers(&self) -> Vec<Container> {
        self.shared.with(|open| open.session.containers()).unwrap_or_default()
    }

    /// The names of the world's live workers, this one included. A world that one process has to
    /// itself has none.
    pub fn workers(&self) -> Vec<String> {
        self.shared.with(|open| open.session.workers()).unwrap_or_default()
    }

    /// Whether this process's player has a connection. A host always has, and a client not while it
    /// is reconnecting.
    pub fn is_connected(&self) -> bool {
        self.status == Status::Open
            && self.shared.with(|open| open.session.is_connected(ClientId::LOCAL)) == Some(true)
    }

    /// Whether this process's player has [caught up](crate::events::CaughtUp) on this connection.
    pub fn is_caught_up(&self) -> bool {
        self.status == Status::Open
            && self.shared.with(|open| open.session.is_caught_up()) == Some(true)
    }

    /// The clients of a server or a host, with a host's own player first.
    pub fn clients(&self) -> Vec<ClientId> {
        self.shared.with(|open| open.session.clients().collect()).unwrap_or_default()
    }

    /// The entity that [`load_player`](crate::EverstateCommands::load_player) gave a client.
    pub fn player(&self, client: ClientId) -> Option<Entity> {
        self.shared.with(|open| open.session.player(client))?.map(engine::entity)
    }

    /// On a server or a host: whether a client could see an entity at the last tick. A host has every
    /// entity, and can ask about [`ClientId::LOCAL`] to choose which to draw.
    pub fn sees(&self, client: ClientId, entity: Entity) -> bool {
        self.shared.with(|open| open.session.sees(client, engine::handle(entity))) == Some(true)
    }

    /// How a client's connection is doing. A client asks about [`ClientId::LOCAL`].
    pub fn link_stats(&self, client: ClientId) -> Option<LinkStats> {
        self.shared.with(|open| open.session.link_stats(client))?
    }

    /// The bytes of each replicated component and each message. It is empty with no network.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.shared.with(|open| open.session.traffic()).unwrap_or_default()
    }

    /// On a client, the latest tick of the server's that anything has come from. On a server or a
    /// host, the tick to come. A server that restarts counts from 1 again.
    pub fn server_tick(&self) -> Option<Tick> {
        self.shared.with(|open| open.session.server_tick())?
    }

    /// The time on the world's clock, since the Unix epoch. Save it to time what goes on while nobody is there: it runs
    /// on while no server does, never goes back, and is the same on every worker. A client estimates it once a frame.
    ///
    /// It is zero while no world is open.
    pub fn world_time(&self) -> Duration {
        self.reads_clock.store(true, Ordering::Relaxed);
        let time = self.shared.with(|open| open.session.world_time(open.now())).flatten();
        self.advance_world_time(time.unwrap_or_default())
    }

    /// Returns the latest of the times that this has been given.
    pub(crate) fn advance_world_time(&self, time: Duration) -> Duration {
        let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        Duration::from_nanos(self.world_time.fetch_max(nanos, Ordering::Relaxed).max(nanos))
    }

    /// The time since this server's app began, which a client estimates once a frame. Do not save it: it starts over
    /// with each run, unlike the [world's time](Self::world_time).
    pub fn server_time(&self) -> Option<Duration> {
        self.shared.with(|open| open.session.server_time(open.now()))?
    }

    /// On a client, the server's tick of an entity's latest update. That update's hooks and events can call this.
    pub fn update_tick(&self, entity: Entity) -> Option<Tick> {
        self.shared.with(|open| open.session.update_tick(engine::handle(entity)))?
    }

    /// The server's number of the fixed step that is running, or that ran last. A client that predicts is ahead of its
    /// server, and one that does not has no steps. Each server counts from 1 when its world opens.
    pub fn step(&self) -> u64 {
        self.shared.with(|open| open.session.step_number()).unwrap_or(0)
    }

    /// Whether a client is running [`Simulate`](crate::prediction::Simulate) for a step that it has run before.
    pub fn is_replaying(&self) -> bool {
        self.is_replaying
    }

    /// On a client, how its prediction has gone.
    pub fn prediction_stats(&self) -> Option<PredictionStats> {
        self.shared.with(|open| open.session.prediction_stats().cloned())?
    }

    /// Asks for a checkpoint at the coming tick. [`Saved`](crate::events::Saved) or
    /// [`is_saved`](Self::is_saved) tells when everything up to now is durable, which in a world
    /// with no store or file is never.
    pub fn checkpoint(&self) -> Ticket {
        self.wants_checkpoint.store(true, Ordering::Relaxed);
        self.ticket(self.next_tick)
    }

    /// Whether everything up to the ticket's request is durable.
    pub fn is_saved(&self, ticket: Ticket) -> bool {
        let saved = ticket.world.checked_sub(1).and_then(|index| self.saved.get(index));
        saved.is_some_and(|&tick| tick >= ticket.tick) && !ticket.is_among(&self.dropped)
    }

    /// Whether a [rewind](crate::history) has entities out of play, which are about to come back.
    pub fn is_rewinding(&self) -> bool {
        self.is_rewinding
    }

    /// How long the oldest change that is not durable has waited. It grows while the store is down.
    pub fn unsaved_age(&self) -> Option<Duration> {
        self.unsaved_age
    }

    pub(crate) fn ticket(&self, tick: Tick) -> Ticket {
        Ticket { world: self.saved.len(), tick }
    }
}

/// Runs `work` with both the world and the session, unless there is none or it is already in use.
///
/// An app can outlive a panic, through its error handler. A panic in an observer or a serializer that
/// `work` ran leaves the world half applied or half published, so the session ends without saving it.
pub(crate) fn with_open_world<R>(
    world: &mut World,
    work: impl FnOnce(&mut World, &mut OpenWorld) -> R,
) -> Option<R> {
    let mut loan = Loan::take(&world.resource::<Everstate>().shared, true);
    let result = loan.open().map(|open| work(world, open));
    loan.is_fragile = false;
    result
}

/// Like [`with_open_world`], for running hooks. The session is consistent between hooks, so a panic does not end it.
pub(crate) fn with_open_world_for_hooks<R>(
    world: &mut World,
    work: impl FnOnce(&mut World, &mut OpenWorld) -> R,
) -> Option<R> {
    Loan::take(&world.resource::<Everstate>().shared, false).open().map(|open| work(world, open))
}
