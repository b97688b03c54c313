//! A session: one world, from when it opens to when it has closed.
//!
//! This is what an engine's adapter drives. A game on Bevy never needs it. The
//! [crate's page](crate#without-bevy) has an example.
//!
//! An adapter adds the game's types to a [`Registry`], and [opens](Session::open) a session with that
//! and some [`Settings`]. Then each frame, until [`Event::Closed`], it:
//!
//! 1. calls [`Session::receive`] with its [`Sink`], runs the hooks that are due and handles the events,
//!    and does so again for as long as `receive` returns `true`;
//! 2. lets the game run;
//! 3. if a tick is due, reports the entities and publishes the components that were touched, calls
//!    [`Session::tick`], or at the end [`Session::close`], and again runs hooks and handles events.
//!
//! | To | Call |
//! |---|---|
//! | report entities | [`track`](Session::track), [`untrack`](Session::untrack) or [`retain`](Session::retain), [`set_owner`](Session::set_owner), [`set_parent`](Session::set_parent) |
//! | report components | [`publish`](Session::publish), [`remove`](Session::remove) |
//! | run hooks | [`next_hook`](Session::next_hook), [`run_hook`](Session::run_hook) |
//! | handle events | [`poll_event`](Session::poll_event) |
//! | let clients in | [`listen`](Session::listen), [`admit`](Session::admit), [`disconnect`](Session::disconnect) |
//! | choose who sees what | [`set_sight`](Session::set_sight), [`set_position`](Session::set_position) |
//! | send messages | [`send`](Session::send), [`reply`](Session::reply) |
//! | run fixed steps, with inputs and prediction | [`steps`](Session::steps), [`Registry::register_input`] |
//! | load players, and other entities by key | [`load`](Session::load), [`unload`](Session::unload), [`find`](Session::find) |
//! | reach entities that are not here | [`letters`](Session::letters), [`Registry::register`], [`read`](Session::read) |
//! | know what is durable | [`checkpoint`](Session::checkpoint), [`saved_tick`](Session::saved_tick) |
//! | undo what has happened | [`name_point`](Session::name_point), [`rewind`](Session::rewind), [`Settings::history`] |
//! | divide the world | [`set_place`](Session::set_place), [`set_pose`](Session::set_pose), [`load_container`](Session::load_container) |
//! | share it among workers | [`Settings::worker`], [`set_address`](Session::set_address), [`drain`](Session::drain) |
//! | track resources and prefabs | [`Registry::register_singleton`], [`Registry::prefab`], [`set_prefab`](Session::set_prefab) |
//! | restore what a level places | [`place_scene`](Session::place_scene), [`Sink::suspend`] |
//! | keep what the engine has despawned | [`leaving`](Session::leaving), [`unload_despawned`](Session::unload_despawned) |
//! | save when the engine has gone | [`Settings::keep_last_tick`], [`rescue`](Session::rescue) |
//! | run with no threads | [`Settings::executor`] |

mod authority;
mod closing;
mod letters;
#[cfg(test)]
mod motion_tests;
mod no_engine;
#[cfg(test)]
mod redirect_tests;
mod settings;
mod steps;

use std::{fmt, marker::PhantomData, mem, time::Duration};

use self::{authority::Authority, no_engine::NoEngine};
pub use self::{
    letters::Letters,
    settings::Settings,
    steps::{PlayerInput, Steps},
};
#[cfg(feature = "files")]
pub use crate::event::FileEvent;
use crate::{
    ClientId, Handle, NetMessage, Role, Stateful, Tick,
    checkpoint::Job,
    cluster::Cluster,
    history::{Rewind, RewindError},
    ledger::{KeyGenerator, Ledger, Presence, Slot},
    net::{ClientNet, MessageQueue, SendLimit},
    place::{Container, Placement, Pose},
    read::{Read, Search},
    records::Aim,
    residency::{Containers, Request},
    stateful::Fields,
    sync::{Client, Credentials, Server, Waits},
    transport::Transport,
    value::Reader,
    world_state::WorldState,
};
pub use crate::{
    event::{
        Answer, CloseError, Event, LoadError, ReadId, Received, ReplyError, Report, RequestId,
        Status,
    },
    ledger::{Arrival, DueHook, HookEvent, HookSite, Marks, Patch, Patches, RefusalCause, Sink},
    mail::{MAX_LETTER_SIZE, ReturnCause},
    net::To,
    prediction::{Pace, PredictionStats, Step, Timing},
    records::{EncodeError, Selection},
    residency::{Delivery, Load, LoadProgress, Recipient},
    runtime::{Executor, wall_clock},
    save_error::SaveError,
    schema::{ComponentId, MessageId, RegisterError, Registry},
    sync::{
        DisconnectKind, DisconnectReason, Limits, LinkStats, MAX_LOGIN_SIZE, Reach, SendError,
        Sight, Traffic,
    },
};
#[cfg(feature = "files")]
use crate::{
    file::{FileError, FileErrorKind, Label, LoadFile, SaveFile},
    persistence::fail_file,
};

/// One open world: its ledger, its connections and its store. No call blocks unless it says so.
///
/// Times are passed in, as the time since any fixed moment. Reports about entities are ignored unless the world is
/// [open](Status::Open). A session that is dropped before [`Event::Closed`] loses what it had not saved, as in a
/// crash.
pub struct Session<E = ()> {
    world: WorldState,
    side: Side,
    last_read: ReadId,
    engine: PhantomData<fn() -> E>,
}

enum Side {
    Client(Box<ClientNet>),
    Authority(Box<Authority>),
}

impl Side {
    fn queue_for(&mut self, to: To) -> (&mut MessageQueue, SendLimit) {
        match self {
            Self::Client(net) => net.queue_for(to),
            Self::Authority(authority) => authority.net.queue_for(to),
        }
    }
}

impl<E> fmt::Debug for Session<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Session");
        f.field("role", &self.role()).field("status", &self.status()).finish_non_exhaustive()
    }
}

impl<E> Session<E> {
    // Opening, the frame, and closing.

    /// Starts to open a world. [`Event::Opened`] or [`Event::Closed`] follows.
    pub fn open(registry: &Registry<E>, mut settings: Settings) -> Self {
        let places = mem::take(&mut settings.places).with_view(settings.view);
        let first_tick = settings.first_tick.max(Tick(1));
        let keys = KeyGenerator::starting_at(settings.executor.first_key());
        let ledger = Ledger::new(registry.schema(), places, settings.role, first_tick, keys);
        let mut world = WorldState::new(ledger, mem::take(&mut settings.executor));
        let side = match settings.server.take() {
            Some(connector) => {
                let credentials = Credentials::new(settings.login, settings.player_key);
                let Settings { reconnect_time, interpolation_delay, input_delay, limits, .. } =
                    settings;
                let waits = Waits { reconnect_time, interpolation_delay, input_delay };
                let client = Client::new(connector, credentials, limits, waits, &world.ledger);
                Side::Client(ClientNet::new(client, settings.limits.reply_time).into())
            }
            None => Side::Authority(Authority::open(&mut world, settings).into()),
        };
        Self { world, side, last_read: ReadId(0), engine: PhantomData }
    }

    /// The part that this process plays.
    pub fn role(&self) -> Role {
        self.world.role()
    }

    /// Whether the world is opening, open, closing or closed.
    pub fn status(&self) -> Status {
        self.world.status
    }

    /// The number of the tick to come.
    pub fn next_tick(&self) -> Tick {
        self.world.ledger.tick
    }

    /// The next thing that the game has to hear of.
    pub fn poll_event(&mut self) -> Option<Event> {
        let event = self.world.events.pop_front()?;
        // A client's players stay until now, since the game may still have something to give or take.
        if let (Event::ClientDisconnected { client, .. }, Side::Authority(authority)) =
            (&event, &mut self.side)
        {
            authority.residency.unload_players_of(*client);
        }
        Some(event)
    }

    /// Applies what has come from the network and from the store, and moves interpolated fields on.
    ///
    /// Returns whether there is more to apply. A client stops at a message, so that its handler finds the world as
    /// the message left it.
    ///
    /// On a client that has not [caught up](Self::is_caught_up), publish what was touched first. A
    /// repair leaves alone each field whose last published value is the server's.
    #[must_use = "it is to be called again, after the events, until it gives false"]
    pub fn receive(&mut self, now: Duration, sink: &mut dyn Sink) -> bool {
        self.world.now = now;
        match &mut self.side {
            Side::Client(net) => net.receive(&mut self.world, sink),
            Side::Authority(authority) => {
                authority.receive(&mut self.world, sink);
                false
            }
        }
    }

    /// Ends a tick: undoes the writes that cannot be saved, unloads, sends, and takes a cut if one is due.
    ///
    /// Everything that was touched must have been published, and no hook run since, so that the ledger contains a
    /// world that really existed.
    pub fn tick(&mut self, now: Duration, sink: &mut dyn Sink) {
        let world = &mut self.world;
        world.now = now;
        match &mut self.side {
            Side::Client(net) if world.is_open() => {
                world.undo_refused_writes(sink);
                world.ledger.collect_stand_ins(sink);
                net.send(world, false);
                world.ledger.end_tick();
            }
            Side::Client(_) => {}
            Side::Authority(authority) => authority.tick(world, sink),
        }
    }

    /// Takes back, in the engine's world, each write since the last tick that cannot be saved. An
    /// [`Event::WriteRefused`] follows for each.
    ///
    /// A [tick](Self::tick) does this by itself. Call it before [`close`](Self::close), which has no sink,
    /// so that a persisted field that repeats a pose is saved with the last finite one too.
    pub fn undo_refused_writes(&mut self, sink: &mut dyn Sink) {
        match &mut self.side {
            _ if !self.world.is_open() => {}
            Side::Client(_) => self.world.undo_refused_writes(sink),
            Side::Authority(authority) => {
                authority.residency.placing().undo_refused_writes(&mut self.world, sink)
            }
        }
    }

    /// Ends the last tick and closes every connection. [`Event::Closed`] follows once all is saved.
    ///
    /// As before a [`tick`](Self::tick), everything must have been published. From here on the
    /// session takes no notice of the engine's world.
    pub fn close(&mut self, now: Duration) {
        let world = &mut self.world;
        world.now = now;
        match &mut self.side {
            Side::Client(net) => {
                if world.is_open() {
                    world.undo_refused_writes(&mut NoEngine);
                    net.send(world, true);
                }
                net.close(world, Ok(()));
            }
            Side::Authority(authority) => authority.close(world),
        }
    }

    /// Closes without saving anything more, and gives `error` as the reason in [`Event::Closed`].
    pub fn abort(&mut self, error: CloseError) {
        match &mut self.side {
            Side::Client(net) => net.close(&mut self.world, Err(error)),
            Side::Authority(authority) => authority.abort(&mut self.world, error),
        }
    }

    // Entities and their components. All of this is ignored unless the world is open.

    /// Starts to track an entity, or changes its marks. Only a server or a host can.
    ///
    /// An entity that stops being persistent loses its record.
    pub fn track(&mut self, entity: Handle, marks: Marks) {
        self.world.track(entity, marks);
    }

    /// Reports that an entity has been despawned, or has lost its marks. Its record is deleted.
    ///
    /// If it only stood in for an entity that is elsewhere, references to it are saved as none from
    /// now on, and that entity is left alone. A scene entity that is not in play loses nothing.
    pub fn untrack(&mut self, entity: Handle) {
        let Some(slot) = self.world.ledger.tables.slot(entity).filter(|_| self.world.is_open())
        else {
            return;
        };
        match &mut self.side {
            Side::Authority(authority) if self.world.ledger.is_dormant(slot) => {
                authority.residency.drop_stand_in(&mut self.world, slot)
            }
            Side::Client(_)
                if self.world.ledger.is_predicting()
                    && self.world.slot(entity).is_some()
                    && !self.world.ledger.is_hidden(slot) =>
            {
                self.world.ledger.log_despawn(slot)
            }
            _ => {
                self.world.ledger.mark_despawned(slot);
                self.world.ledger.destroy(slot);
            }
        }
    }

    /// [Untracks](Self::untrack) each tracked entity for which `keep` returns `false`. This is for an engine that
    /// does not report despawns, and takes time for every tracked entity.
    pub fn retain(&mut self, mut keep: impl FnMut(Handle) -> bool) {
        let rows = self.world.ledger.tables.rows().map(|(_, row)| row);
        let tracked = rows.filter(|row| row.presence == Presence::Present).map(|row| row.handle);
        for entity in Vec::from_iter(tracked.filter(|&entity| !keep(entity))) {
            self.untrack(entity);
        }
    }

    /// Whether the entity is tracked, and is not just a stand-in.
    pub fn is_tracked(&self, entity: Handle) -> bool {
        self.world.slot(entity).is_some()
    }

    /// The marks that an entity is tracked with.
    pub fn marks(&self, entity: Handle) -> Marks {
        let tables = &self.world.ledger.tables;
        self.world.slot(entity).map(|slot| tables.row(slot).marks).unwrap_or_default()
    }

    /// The key of a persistent entity, or of the one that a stand-in stands for. A client has none.
    pub fn key(&self, entity: Handle) -> Option<String> {
        self.world.key(entity)
    }

    /// The entity with this key, if it is loaded.
    pub fn find(&self, key: &str) -> Option<Handle> {
        self.world.find(key)
    }

    /// The entity that holds a singleton.
    pub fn singleton<T: Stateful<E>>(&self) -> Option<Handle> {
        let slot = self.world.ledger.singleton(self.world.ledger.tables.schema.id_of::<T>()?)?;
        Some(self.world.ledger.tables.row(slot).handle)
    }

    /// The tracked entities in the next `count` slots after `cursor`, which moves on and in the end starts over.
    pub fn next_tracked(&self, cursor: &mut u32, count: u32) -> impl Iterator<Item = Handle> {
        let tables = &self.world.ledger.tables;
        let start = if *cursor < tables.slot_count { *cursor } else { 0 };
        *cursor = start.saturating_add(count).min(tables.slot_count);
        let rows = (start + 1..=*cursor).filter_map(Slot::new).map(|slot| tables.row(slot));
        rows.filter(|row| row.presence == Presence::Present).map(|row| row.handle)
    }

    /// Whether this process's player owns the entity.
    pub fn is_owned(&self, entity: Handle) -> bool {
        let owner =
            self.world.slot(entity).and_then(|slot| self.world.ledger.tables.relations(slot).owner);
        owner == Some(ClientId::LOCAL) && self.role() != Role::Server
    }

    /// Sets who owns a tracked entity, and each of its parts that has no owner of its own. Only a server or a host can.
    pub fn set_owner(&mut self, entity: Handle, owner: Option<ClientId>) {
        if let Some(slot) = self.world.authority_slot(entity) {
            self.world.ledger.set_owner(slot, owner);
        }
    }

    /// Applies the parents that have been reported, and returns the entities that a host's own player may have
    /// gained or lost since the last call. A part has the owner of its parent unless it has its own.
    pub fn settle_owners(&mut self) -> Vec<Handle> {
        self.world.apply_moves();
        self.world.ledger.take_reowned()
    }

    /// Says which [prefab](Registry::prefab) a tracked entity is an instance of. Only a server
    /// or a host can. A name that the list lacks counts as none.
    pub fn set_prefab(&mut self, entity: Handle, prefab: Option<&str>) {
        if let Some(slot) = self.world.authority_slot(entity) {
            let id = prefab.and_then(|name| self.world.ledger.tables.schema.prefabs.named(name));
            self.world.ledger.set_prefab(slot, id);
        }
    }

    /// Sets a tracked entity's nearest tracked ancestor. Only a server or a host can.
    pub fn set_parent(&mut self, entity: Handle, parent: Option<Handle>) {
        self.world.set_parent(entity, parent);
    }

    /// Says that an entity's [parent](Self::set_parent) is the target of a relationship and not above it
    /// in the hierarchy. It is a part of that parent all the same, but the [`Sink`] is
    /// not told of the link, and its pose is in the space of the world.
    pub fn set_linked(&mut self, entity: Handle, is_linked: bool) {
        self.world.set_linked(entity, is_linked);
    }

    /// Says that an entity is about to be despawned, and which is its nearest persistent ancestor by now.
    /// Its cargo that is not in play is set down there.
    pub fn set_last_anchor(&mut self, entity: Handle, holder: Option<Handle>) {
        self.world.set_last_anchor(entity, holder);
    }

    /// Publishes a component of a tracked entity that may have been changed or added. Only real changes
    /// go further, so an engine with no change detection can publish them all at each tick.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as `component`.
    #[inline]
    pub fn publish<T: Stateful<E>>(&mut self, entity: Handle, component: ComponentId, value: &T) {
        self.world.ledger.tables.schema.expect::<T>(component);
        if let Some(slot) = self.world.ledger.tables.slot(entity).filter(|_| self.world.is_open()) {
            self.world.ledger.publish(slot, component, value);
        }
    }

    /// The components that have been published for an entity, and not removed since.
    pub fn components(&self, entity: Handle) -> impl Iterator<Item = ComponentId> {
        let tables = &self.world.ledger.tables;
        tables.slot(entity).into_iter().flat_map(|slot| tables.components(slot))
    }

    /// Hints that a component of these entities is about to be published. This only makes publishing faster, when
    /// they are a few dozen that lie far apart in a large world.
    pub fn prefetch(&self, entities: &[Handle], component: ComponentId) {
        self.world.ledger.tables.prefetch(entities, component);
    }

    /// Whether this process has any use for changes to a component. A client has none unless a field
    /// has a hook or is the owner's to write.
    pub fn wants(&self, component: ComponentId) -> bool {
        let schema = &self.world.ledger.tables.schema;
        let mut fields = schema.component(component).fields().map(|id| schema.field(id));
        self.role().is_authority()
            || fields.any(|field| field.hook.is_some() || field.is_from_owner())
    }

    /// Reports that an entity has lost a component. Nothing happens if it never had it.
    pub fn remove(&mut self, entity: Handle, component: ComponentId) {
        // A singleton is never removed, and keeps its last value.
        let is_singleton = self.world.ledger.tables.schema.component(component).singleton;
        if let Some(slot) = self.world.slot(entity).filter(|_| !is_singleton) {
            self.world.ledger.remove(slot, component);
        }
    }

    /// Sets the tracked fields of a value to their defaults, and leaves its other fields alone.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as `component`.
    pub fn reset<T: Stateful<E>>(&self, component: ComponentId, value: &mut T) {
        self.world.ledger.tables.schema.expect::<T>(component);
        self.reset_erased(component, value);
    }

    #[inline(never)]
    fn reset_erased(&self, component: ComponentId, value: &mut dyn Fields<E>) {
        let schema = &self.world.ledger.tables.schema;
        for field in schema.component(component).fields().map(|id| schema.field(id)) {
            if let Err(error) = value.read(field.index, &mut Reader::new(field.fresh.get())) {
                tracing::error!("the default of {} cannot be read back: {error}", field.name);
            }
        }
    }

    /// Copies the tracked fields of one value to another. A field that cannot be encoded stays as it is.
    pub fn copy_fields<T: Stateful<E>>(from: &T, to: &mut T) {
        crate::stateful::copy_fields(T::FIELDS, from, to);
    }

    // Hooks.

    /// The next hook that is due, to be passed to [`run_hook`](Self::run_hook) with its component.
    /// An entity's hooks come in the order of their components' names, and then of their fields.
    pub fn next_hook(&mut self) -> Option<DueHook> {
        self.world.open_ledger()?.next_hook()
    }

    /// Runs a method hook, or returns the event of an event hook.
    ///
    /// # Panics
    ///
    /// If `T` is not the type of the hook's component, or the hook panics. Other hooks stay due.
    pub fn run_hook<T: Stateful<E>>(&mut self, hook: DueHook, value: &mut T) -> Option<HookEvent> {
        self.world.ledger.tables.schema.expect::<T>(hook.site().component());
        self.world.open_ledger()?.run_hook(hook, value)
    }

    /// Runs the hook of the tracked field at `index`, if it runs in this process, after a generated setter has
    /// assigned the field.
    pub fn notify<T: Stateful<E>>(
        &mut self,
        entity: Handle,
        index: usize,
        value: &mut T,
    ) -> Option<HookEvent> {
        let (slot, schema) = (self.world.slot(entity)?, &self.world.ledger.tables.schema);
        let field = schema.component(schema.id_of::<T>()?).fields().nth(index)?;
        self.world.ledger.set(slot, field, value)
    }

    /// Reports that an event hook's listeners are about to run. Until [`end_event`](Self::end_event), what they
    /// write to the hook's own field does not run it again.
    pub fn begin_event<T: Stateful<E>>(&mut self, site: HookSite, value: &T) {
        self.world.ledger.tables.schema.expect::<T>(site.component());
        if let Some(ledger) = self.world.open_ledger() {
            ledger.begin_event(site, value);
        }
    }

    /// Reports that an event hook's listeners have run.
    pub fn end_event<T: Stateful<E>>(&mut self, site: HookSite, value: &T) {
        self.world.ledger.tables.schema.expect::<T>(site.component());
        if let Some(ledger) = self.world.open_ledger() {
            ledger.end_event(site, value);
        }
    }

    // Clients and accounts.

    /// Lets clients in through a transport, as soon as the world is open.
    ///
    /// A session has one transport. A second is dropped with a log entry, and so is one that is given to a client
    /// or after the world has closed.
    pub fn listen(&mut self, transport: Box<dyn Transport>) {
        match self.live_authority() {
            Some((world, authority)) if !authority.net.has_transport() => {
                authority.net.listen(world, transport)
            }
            _ => tracing::error!(
                "only a server or a host can listen, once, and until its world closes"
            ),
        }
    }

    /// Answers [`Event::LoginRequested`]: lets the client in as this account, and drops any other
    /// client of it. The empty account can be in any number of times, and a host's own is refused.
    pub fn admit(&mut self, client: ClientId, account: &str) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.admit(&mut self.world, client, account);
        }
    }

    /// Answers [`Event::LoginRequested`] in the same way as a session that does not check logins. The client is let
    /// in under its login if that name is free or belongs to the client's [key](crate::account::PlayerKey), and as
    /// a guest if it has none.
    pub fn admit_by_key(&mut self, client: ClientId) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.admit_by_key(client);
        }
    }

    /// Answers [`Event::LoginRequested`]: drops the client, and tells it why.
    pub fn refuse(&mut self, client: ClientId, reason: &str) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.refuse(&mut self.world, client, reason);
        }
    }

    /// Ends a client's connection, and tells it why. If messages are waiting for the next tick, it
    /// does so once that has sent them. No later message goes to it, and no more of its own arrive.
    pub fn disconnect(&mut self, client: ClientId, reason: &str) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.disconnect(&mut self.world, client, reason);
        }
    }

    /// Frees a name, for a player who has lost their key. It goes to the next key that uses it.
    pub fn reset_account(&mut self, name: &str) {
        let Some((_, authority)) = self.open_authority() else {
            return tracing::error!(
                "only a server or a host can reset an account, while its world is open"
            );
        };
        authority.net.forget_account(name);
        authority.persistence.reset_account(name);
    }

    /// Gives a host's login to the host's key, so that nobody else takes it while the host is away.
    pub fn reserve_host_name(&mut self) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.reserve_host_name();
        }
    }

    /// Sets what a client logs in with when it next reconnects.
    pub fn renew_login(&mut self, login: &str) {
        if let Side::Client(net) = &mut self.side {
            net.renew_login(login);
        }
    }

    /// Gives one client a [bandwidth](Limits::bandwidth) of its own, or none.
    pub fn set_bandwidth(
        &mut self,
        client: ClientId,
        bytes_per_second: Option<u64>,
        now: Duration,
    ) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.set_bandwidth(client, bytes_per_second, now);
        }
    }

    /// Whether this client has been let in and has not gone. [`ClientId::LOCAL`] is a host's player,
    /// and on a client that client itself, unless it is reconnecting.
    pub fn is_connected(&self, client: ClientId) -> bool {
        match &self.side {
            Side::Client(net) => {
                client == ClientId::LOCAL && net.client().is_some_and(Client::is_connected)
            }
            Side::Authority(authority) => authority.net.is_connected(client),
        }
    }

    /// The account that a client was let in under, also once it has left. A remote client that was admitted to the empty account has none.
    pub fn account(&self, client: ClientId) -> Option<&str> {
        self.authority()?.net.account(client)
    }

    /// The clients of a server or a host that are connected, with a host's own player first.
    pub fn clients(&self) -> impl Iterator<Item = ClientId> {
        self.authority().into_iter().flat_map(|authority| authority.net.clients())
    }

    /// Whether [`Event::CaughtUp`] has come, and the connection has not been lost or moved since.
    pub fn is_caught_up(&self) -> bool {
        match &self.side {
            Side::Client(net) => net.is_caught_up(),
            Side::Authority(authority) => authority.net.has_host(),
        }
    }

    /// How a client's connection is doing. A client asks about [`ClientId::LOCAL`].
    pub fn link_stats(&self, client: ClientId) -> Option<LinkStats> {
        match client {
            ClientId::LOCAL => self.client()?.stats(),
            _ => self.authority()?.net.server()?.stats(client),
        }
    }

    /// The bytes of each replicated component and each message, by name. It is empty with no network.
    pub fn traffic(&self) -> Vec<Traffic> {
        let traffic = match &self.side {
            Side::Client(net) => net.client().map(Client::traffic),
            Side::Authority(authority) => authority.net.server().map(Server::traffic),
        };
        traffic.unwrap_or_default()
    }

    /// On a client, the latest tick of the server's that anything has come from. Elsewhere, the tick to come.
    pub fn server_tick(&self) -> Option<Tick> {
        match &self.side {
            Side::Client(net) => net.client()?.server_tick(),
            Side::Authority(_) => Some(self.next_tick()),
        }
    }

    /// The time on the server's clock. A client's estimate is as of the last `receive`.
    pub fn server_time(&self, now: Duration) -> Option<Duration> {
        match &self.side {
            Side::Client(net) => net.client()?.server_time(),
            Side::Authority(_) => Some(now),
        }
    }

    /// On a client, the server's tick of the latest update of an entity.
    pub fn update_tick(&self, entity: Handle) -> Option<Tick> {
        self.client()?.update_tick(&self.world.ledger, self.world.slot(entity)?)
    }

    // Who sees what, and messages.

    /// Says who sees a replicated entity, until it stops being replicated. Only a server or a host can.
    pub fn set_sight(&mut self, entity: Handle, sight: &Sight) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.set_sight(&mut self.world, entity, sight);
        }
    }

    /// Says where a replicated entity is, for the [view range](Settings::view_range) and for
    /// sending the nearest first. A child is where its root is. It is not saved: a [pose](Self::set_pose) is.
    #[inline]
    pub fn set_position(&mut self, entity: Handle, position: Option<[f32; 3]>) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.set_position(&self.world, entity, position);
        }
    }

    /// Whether a client, or a host's own player, could see an entity at the last tick.
    pub fn sees(&self, client: ClientId, entity: Handle) -> bool {
        let known = self.authority().zip(self.world.slot(entity));
        known.is_some_and(|(authority, slot)| authority.net.sees(client, slot))
    }

    /// Makes clients jump to the values that an entity's interpolated fields have at the next tick. A client can
    /// say so of an entity that it owns.
    pub fn teleport(&mut self, entity: Handle) {
        match (self.world.slot(entity), &mut self.side) {
            (None, _) => {}
            (Some(slot), Side::Client(net)) => {
                net.teleport(slot, self.world.ledger.is_predicting())
            }
            (Some(slot), Side::Authority(authority)) => authority.net.teleport(slot),
        }
    }

    /// Sends a message at the next tick. If its type has a reply, exactly one [`Event::Answered`]
    /// follows for each recipient.
    ///
    /// In a client's [step](Steps), a message to the observers or the owner of a predicted entity is an effect: the
    /// client receives it at once, in place of the server's. Other messages that only a server can send are dropped.
    ///
    /// # Errors
    ///
    /// Fails if the message is not registered or is too large, or if this process cannot send to `to` now.
    pub fn send<M: NetMessage<E>>(&mut self, to: To, message: &M) -> Result<(), SendError> {
        if let (Side::Client(net), true) = (&mut self.side, self.world.ledger.is_predicting()) {
            return net.send_in_step(&self.world, to, message);
        }
        let (queue, limit) = self.side.queue_for(to);
        queue.send(&self.world, to, limit, message)
    }

    /// Replies to a request of type `M`. A second reply is ignored, and so is one to a sender who has gone.
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub fn reply<M: NetMessage<E>>(
        &mut self,
        request: RequestId,
        reply: &M::Reply,
    ) -> Result<(), SendError> {
        let (queue, limit) = self.side.queue_for(To::sender_of(request));
        queue.reply::<E, M>(&self.world, request, limit, reply)
    }

    // Fixed steps.

    /// The fixed steps of an open world.
    pub fn steps(&mut self) -> Option<Steps<'_, E>> {
        self.world.is_open().then_some(Steps {
            world: &mut self.world,
            side: &mut self.side,
            engine: PhantomData,
        })
    }

    /// The server's number of the step that is running, or that ran last. A client's is ahead of the server's.
    pub fn step_number(&self) -> u64 {
        match &self.side {
            Side::Client(net) => net.client().map_or(0, |client| client.predictor().step_number()),
            Side::Authority(authority) => authority.net.steps.clock.number(),
        }
    }

    /// On a client, how its prediction has gone.
    pub fn prediction_stats(&self) -> Option<&PredictionStats> {
        Some(self.client()?.predictor().stats())
    }

    // Letters, and the world's clock.

    /// The mailbox of a server or a host whose world is open.
    pub fn letters(&mut self) -> Option<Letters<'_, E>> {
        let (world, authority) = self.open_authority()?;
        Some(Letters::new(world, authority))
    }

    /// The time on the world's clock, since the Unix epoch. It goes on while no server runs, never goes back, and is
    /// the same on every worker. A client's is an estimate, as of the last `receive`.
    pub fn world_time(&self, now: Duration) -> Option<Duration> {
        self.world.clock.note_read();
        self.peek_world_time(now)
    }

    /// Like [`world_time`](Self::world_time), for a time that the game may never see. A world whose game does not read
    /// the clock saves no record of it.
    #[doc(hidden)]
    pub fn peek_world_time(&self, now: Duration) -> Option<Duration> {
        match &self.side {
            _ if self.status() == Status::Opening => None,
            Side::Client(net) => net.client()?.world_time(),
            Side::Authority(_) => Some(self.world.clock.time(now)),
        }
    }

    // Loading and unloading by key.

    /// Starts a load at the next tick. Exactly one [`Event::Loaded`] or [`Event::LoadFailed`] follows.
    pub fn load(&mut self, load: Load) {
        match self.live_authority() {
            Some((world, authority)) => authority.residency.load(world, load),
            None => load.refuse(&mut self.world, LoadError::NotOpen),
        }
    }

    /// The entity that was loaded for a client. Of several, it is the one with the least handle.
    pub fn player(&self, client: ClientId) -> Option<Handle> {
        self.authority()?.residency.player(&self.world, client)
    }

    /// Whether the entity is a player's.
    pub fn is_player(&self, entity: Handle) -> bool {
        let tables = &self.world.ledger.tables;
        self.world.slot(entity).is_some_and(|slot| tables.relations(slot).is_player)
    }

    /// Sets whether a persistent entity is restored only when it is [asked for](Self::load), as a player is.
    pub fn set_on_request(&mut self, entity: Handle, is_on_request: bool) {
        if let Some((world, authority)) = self.open_authority() {
            authority.residency.set_on_request(world, entity, is_on_request);
        }
    }

    /// Saves an entity and its descendants at the next tick, and takes them out of the world.
    ///
    /// A part loads and unloads only with what it is a part of, so that is refused, with a log entry.
    pub fn unload(&mut self, entity: Handle) {
        if let Some((_, authority)) = self.open_authority() {
            authority.residency.unload(entity);
        }
    }

    /// Saves entities that the engine has despawned, and that are not to be deleted for it. They have been
    /// published as they last were. With `come_back`, each is loaded again, a player for the same client.
    pub fn unload_despawned(&mut self, entities: &[Handle], come_back: bool, sink: &mut dyn Sink) {
        if let Some((world, authority)) = self.open_authority() {
            authority.residency_in(world).unload_despawned(entities, come_back, sink);
        }
    }

    /// The entities that the next tick will unload or hand over, with each parent before its children.
    /// Poses and places have to be reported first.
    pub fn leaving(&mut self) -> Vec<Handle> {
        let open = self.open_authority();
        open.map(|(world, authority)| authority.residency_in(world).leaving()).unwrap_or_default()
    }

    // Places.

    /// Says where a tracked entity belongs. Only a server or a host can. A container that fails its
    /// [check](Container::check) is refused, and the entity is in [another](Container::storable).
    pub fn set_place(&mut self, entity: Handle, placement: &Placement) {
        if let Side::Authority(authority) = &mut self.side {
            authority.residency.placing().set_place(&mut self.world, entity, placement);
        }
    }

    /// Sets a tracked entity's pose, in the space of its nearest persistent ancestor or else of the world. An
    /// entity for which this is never called keeps the pose that its record had. A position or a rotation that is
    /// not finite is refused, and the last finite one stands.
    #[inline]
    pub fn set_pose(&mut self, entity: Handle, pose: Option<Pose>) {
        if let Side::Authority(authority) = &mut self.side {
            authority.residency.placing().set_pose(&mut self.world, entity, pose);
        }
    }

    /// Like [`set_pose`](Self::set_pose), for its velocity.
    #[inline]
    pub fn set_velocity(&mut self, entity: Handle, velocity: Option<[f32; 3]>) {
        if let Side::Authority(authority) = &mut self.side {
            authority.residency.placing().set_velocity(&mut self.world, entity, velocity);
        }
    }

    /// Sets the scale that goes with an entity's [pose](Self::set_pose). Cargo that is not in play is set down by
    /// it.
    #[inline]
    pub fn set_scale(&mut self, entity: Handle, scale: [f32; 3]) {
        self.world.set_scale(entity, scale);
    }

    /// Whether a tracked entity has been given a pose, by the adapter or by its record.
    #[inline]
    pub fn has_pose(&self, entity: Handle) -> bool {
        let tables = &self.world.ledger.tables;
        self.world.slot(entity).is_some_and(|slot| tables.placement(slot).motion.pose.is_some())
    }

    /// Whether any entity may have a pose.
    pub fn has_poses(&self) -> bool {
        self.world.ledger.has_placements
    }

    /// The container that a persistent entity was in at the last tick, directly or inside another entity.
    /// A scene entity has one even while it is out of play.
    pub fn container(&self, entity: Handle) -> Option<Container> {
        let ledger = &self.world.ledger;
        let slot = ledger.tables.slot(entity).filter(|_| self.world.is_open_authority())?;
        let has_one = ledger.tables.row(slot).marks.persistent || ledger.is_dormant(slot);
        has_one.then(|| ledger.tables.placement(slot).container())
    }

    /// Says that the level has placed this entity, under an id that is not 0 and that no other in its
    /// scope has. It stays in the container that it is in at `pose`. Only a server or a host can.
    ///
    /// The entity is not tracked until it [arrives](Sink::arrive) with its saved state, once that container is
    /// loaded. If it had been destroyed, it is [despawned](Sink::despawn) then. Returns whether it was accepted,
    /// which it is not while another entity with that id is in play.
    ///
    /// Publish its components and set its pose next. Its saved state is applied to those.
    pub fn place_scene(
        &mut self,
        entity: Handle,
        id: u32,
        container: &Container,
        pose: Option<Pose>,
    ) -> bool {
        self.open_authority().is_some_and(|(world, authority)| {
            id != 0 && authority.residency.place_scene(world, entity, id, container, pose)
        })
    }

    /// The id under which the level has placed an entity, in play or not.
    pub fn scene_id(&self, entity: Handle) -> Option<u32> {
        self.world.scene_id(entity)
    }

    /// Turns a scene entity that is in play into an ordinary one, under a new key. The level's entity counts as
    /// destroyed.
    pub fn unplace_scene(&mut self, entity: Handle) {
        if let Some(slot) = self.world.slot(entity).filter(|_| self.scene_id(entity).is_some()) {
            let unknown_data = self.world.ledger.tables.relations(slot).unknown_data.clone();
            self.world.ledger.rekey(slot);
            self.world.ledger.edit_relations(slot).unknown_data = unknown_data;
        }
    }

    /// Keeps a container loaded, on whichever worker has it, until it is [released](Self::release_container).
    pub fn load_container(&mut self, container: &Container) {
        self.request_container(container, Request::Loaded);
    }

    /// Like [`load_container`](Self::load_container), on this worker. Another worker that has it hands it over,
    /// unless it has pinned it too.
    pub fn pin_container(&mut self, container: &Container) {
        self.request_container(container, Request::Pinned);
    }

    /// Takes back a load or a pin. The container is unloaded once nothing has needed it for a while.
    pub fn release_container(&mut self, container: &Container) {
        if let Side::Authority(authority) = &mut self.side {
            authority.residency.containers_mut().drop_request(container);
        }
    }

    /// Deletes all that is in a container, loaded or not, in one checkpoint. With the root of a scope,
    /// it does so for the whole scope. Players are displaced, along with what they carry.
    /// [`Event::Retired`] follows once that is durable, or [`Event::ContainerFailed`] if the world closes
    /// first.
    ///
    /// The public world's root is refused, with a log entry.
    pub fn retire_container(&mut self, container: &Container) {
        if container.is_root() {
            tracing::error!("{container} cannot be retired");
        } else if let Some((world, authority)) = self.authority_for(container) {
            authority.residency_in(world).retire(container);
        }
    }

    /// Whether a container is loaded in this process.
    pub fn has_container(&self, container: &Container) -> bool {
        let authority = self.authority().filter(|_| self.world.is_open());
        authority.is_some_and(|authority| authority.residency.containers().is_loaded(container))
    }

    /// How far the containers that are needed have loaded, or `None` if none is on its way.
    pub fn load_progress(&self) -> Option<LoadProgress> {
        self.authority().filter(|_| self.world.is_open())?.residency.load_progress()
    }

    /// The containers that are loaded in this process, in order.
    pub fn containers(&self) -> Vec<Container> {
        let containers = self.authority().map(|authority| authority.residency.containers());
        let known = containers.into_iter().flat_map(Containers::stages).map(|(known, _)| known);
        known.filter(|container| self.has_container(container)).cloned().collect()
    }

    // Saving, and reading what is saved.

    /// Asks for a checkpoint at the coming tick, and returns that tick. [`Event::Saved`] with that tick or a later
    /// one says that everything up to now is durable, with each pose and velocity exact. While the world is
    /// opening, the coming tick is its first.
    pub fn checkpoint(&mut self) -> Tick {
        if let Some((world, authority)) = self.live_authority() {
            authority.persistence.request_checkpoint(world.ledger.tick);
        }
        self.next_tick()
    }

    /// The tick up to which every change is durable. A world with no store or file has none.
    pub fn saved_tick(&self) -> Option<Tick> {
        self.authority()?.persistence.saved_tick()
    }

    /// The ticks that are not durable whatever [`saved_tick`](Self::saved_tick) says, since a rewind has dropped
    /// their changes. Only those with a request for a checkpoint among them are listed.
    pub fn dropped_ticks(&self) -> &[std::ops::Range<Tick>] {
        let store = self.authority().and_then(|authority| authority.persistence.store());
        store.map_or(&[], |store| store.dropped_ticks())
    }

    /// Whether a rewind has entities out of play, which are about to come back.
    pub fn is_rewinding(&self) -> bool {
        self.authority().is_some_and(|authority| authority.residency.is_rewinding())
    }

    /// How long the oldest change that is not durable has waited, counted from the tick that saw it.
    pub fn unsaved_age(&self, now: Duration) -> Option<Duration> {
        Some(now.saturating_sub(self.authority()?.persistence.unsaved_since()?))
    }

    /// **Blocks** until the store and the files are done with all that they were given. The next `receive` takes in
    /// the results. This is for a process that is exiting, and for tests on virtual time.
    pub fn wait_for_store(&mut self) {
        if let Side::Authority(authority) = &mut self.side {
            authority.wait(&self.world);
        }
    }

    /// Reads components of saved entities, in play or not, with all that has changed here up to now. Exactly one
    /// [`Event::Read`] follows.
    pub fn read(&mut self, read: Read<E>) -> ReadId {
        self.last_read.0 += 1;
        let (id, search) =
            (self.last_read, Search::new(read.query, self.world.ledger.tables.schema.clone()));
        match (self.live_authority(), search) {
            (Some((world, authority)), Ok(search)) => {
                authority.persistence.start_search(id, search, world.ledger.tick)
            }
            (None, _) => self.world.emit(Event::Read { id, rows: Err(LoadError::NotOpen) }),
            (_, Err(name)) => {
                self.world.emit(Event::Read { id, rows: Err(LoadError::NotSaved(name)) })
            }
        }
        id
    }

    /// Reads records without spawning them, once all that has changed up to now is in the store. They
    /// come in [`Event::RecordsRead`], a page at a time, until the last or an [`Event::ReadFailed`]. Their state is
    /// converted and migrated as a load would do, and is empty if that fails.
    pub fn read_records(&mut self, selection: Selection) {
        self.start_reading(selection, Aim::Records(String::new()));
    }

    /// Like [`read_records`](Self::read_records), with one [`Event::RecordsCounted`] in place of them.
    pub fn count_records(&mut self, selection: Selection) {
        self.start_reading(selection, Aim::Count);
    }

    /// Names the store's latest point, which the history then keeps. That point has nothing from this tick or later.
    /// A name stays with the first point that was given it.
    pub fn name_point(&mut self, name: impl Into<String>) {
        match self.live_authority().and_then(|(_, authority)| authority.persistence.store_mut()) {
            Some(store) => store.send(Job::NamePoint(name.into())),
            None => {
                tracing::error!("no point is named {:?}: {}", name.into(), RewindError::NoHistory)
            }
        }
    }

    /// Takes the world or a part of it back, once all that has changed up to now is in the store.
    /// [`Event::Rewound`] or [`Event::RewindFailed`] follows.
    pub fn rewind(&mut self, rewind: Rewind) {
        let tick = self.next_tick();
        match self.live_authority().and_then(|(_, authority)| authority.persistence.store_mut()) {
            Some(store) => store.rewind_world(rewind, tick),
            None => self.world.emit(Event::RewindFailed(RewindError::NoHistory)),
        }
    }

    /// Saves the world as it is at the next tick. [`FileEvent::Saved`] or [`FileEvent::Failed`] follows.
    #[cfg(feature = "files")]
    pub fn save_file(&mut self, request: SaveFile) {
        if let Some((_, authority)) = self.live_authority() {
            return authority.persistence.files().request_save(request);
        }
        fail_file(&mut self.world, true, FileError::new(&request.path, FileErrorKind::NotOpen));
    }

    /// Starts a load at the next tick. [`FileEvent::Loaded`] or [`FileEvent::Failed`] follows.
    #[cfg(feature = "files")]
    pub fn load_file(&mut self, request: LoadFile) {
        let refusal = match self.live_authority() {
            None => FileErrorKind::NotOpen,
            Some((_, authority)) if authority.persistence.has_store() && request.replaces() => {
                FileErrorKind::HasStore
            }
            Some((_, authority)) => return authority.persistence.files().request_load(request),
        };
        fail_file(&mut self.world, false, FileError::new(&request.path, refusal));
    }

    /// Sets what the headers of saves have from now on.
    #[cfg(feature = "files")]
    pub fn set_file_label(&mut self, label: Label) {
        if let Side::Authority(authority) = &mut self.side {
            authority.persistence.files().set_label(label);
        }
    }

    /// Lets go of the [last tick](Settings::keep_last_tick), so that publishing the next one copies nothing.
    pub fn release_last_tick(&mut self) {
        if let Side::Authority(authority) = &mut self.side {
            authority.persistence.release_last_tick();
        }
    }

    /// Starts to save the [last tick](Settings::keep_last_tick) to the file that the world runs on, with no help from
    /// the engine. The world stays open. This is for a page that is hidden, which may never run another frame.
    #[cfg(feature = "files")]
    pub fn save_last_tick(&mut self) {
        if let Some((world, authority)) = self.live_authority() {
            authority.persistence.save_last_tick(&mut world.ledger);
        }
    }

    /// Whether [`rescue`](Self::rescue) has a world to save, or a save to finish.
    pub fn can_be_rescued(&self) -> bool {
        self.authority().is_some_and(|authority| authority.can_be_rescued(&self.world))
    }

    /// Closes the world as it was at the [last tick](Settings::keep_last_tick), with no help from the
    /// engine, and **blocks** until that is saved or has been given up.
    pub fn rescue(&mut self, now: Duration) -> Result<(), CloseError> {
        match &mut self.side {
            Side::Client(_) => Ok(()),
            Side::Authority(authority) => authority.rescue(&mut self.world, now),
        }
    }

    // Workers.

    /// The names of the world's live workers, in order, as of the last renewal. A world that one process
    /// has to itself has none.
    pub fn workers(&self) -> Vec<String> {
        let cluster = self.authority().and_then(|authority| authority.cluster.as_ref());
        cluster.map(Cluster::workers).unwrap_or_default()
    }

    /// Reports how long the game has worked since the last tick, without its sleep. Workers even that out, and
    /// with no reports their counts of containers.
    pub fn report_tick_time(&mut self, time: Duration) {
        if let Some((_, Authority { cluster: Some(cluster), .. })) = self.open_authority() {
            cluster.note_tick_time(time);
        }
    }

    /// Whether this worker has been asked to [drain](Self::drain).
    pub fn is_draining(&self) -> bool {
        self.authority()
            .and_then(|authority| authority.cluster.as_ref())
            .is_some_and(Cluster::is_leaving)
    }

    /// Sets the text by which a client's [connector](Settings::connect_to) reaches this server. One
    /// of over 400 bytes is logged as an error, and counts as none.
    pub fn set_address(&mut self, address: &str) {
        if let Side::Authority(authority) = &mut self.side {
            authority.net.set_address(address);
        }
    }

    /// Hands every container and every client to the other workers, and takes no more.
    /// [`Event::Drained`] follows, at once if there is no other worker or the world is not open, and
    /// also if the lease is lost meanwhile.
    pub fn drain(&mut self) {
        match self.open_authority() {
            Some((_, Authority { cluster: Some(cluster), residency, .. })) => {
                cluster.drain(residency.containers_mut().leases_mut())
            }
            _ => self.world.emit(Event::Drained),
        }
    }

    /// Keeps a worker's lease until the result is dropped. This is for an adapter's own part of a frame, which can
    /// be long when many entities come or go. A session's own calls do this themselves.
    #[must_use]
    pub fn keep_lease_while_busy(&self) -> impl Send + use<E> {
        let persistence = self.authority().map(|authority| &authority.persistence);
        persistence.and_then(|persistence| persistence.keep_lease_while_busy(&self.world.ledger, 0))
    }

    /// Like [`wait_for_store`](Self::wait_for_store), for a worker's heartbeat alone.
    pub fn wait_for_renewal(&mut self) {
        if let Side::Authority(authority) = &mut self.side
            && let Some(cluster) = &mut authority.cluster
        {
            cluster.wait_for_renewal();
        }
    }

    // Access to the parts.

    fn client(&self) -> Option<&Client> {
        if let Side::Client(net) = &self.side { net.client() } else { None }
    }

    fn authority(&self) -> Option<&Authority> {
        if let Side::Authority(authority) = &self.side { Some(authority) } else { None }
    }

    /// A server's or a host's parts, while its world is opening or open.
    fn live_authority(&mut self) -> Option<(&mut WorldState, &mut Authority)> {
        match &mut self.side {
            Side::Authority(authority) if self.world.is_live() => {
                Some((&mut self.world, authority))
            }
            _ => None,
        }
    }

    fn open_authority(&mut self) -> Option<(&mut WorldState, &mut Authority)> {
        self.live_authority().filter(|(world, _)| world.is_open())
    }

    /// The parts, if the game can ask something of this container now. If not, the game is told why.
    fn authority_for(
        &mut self,
        container: &Container,
    ) -> Option<(&mut WorldState, &mut Authority)> {
        let error = match container.check() {
            _ if self.live_authority().is_none() => LoadError::NotOpen,
            Err(error) => error.into(),
            Ok(()) => return self.live_authority(),
        };
        self.world.emit(Event::ContainerFailed { container: container.clone(), error });
        None
    }

    fn request_container(&mut self, container: &Container, request: Request) {
        if let Some((world, authority)) = self.authority_for(container) {
            authority.residency.containers_mut().request(container, request, world.now);
        }
    }

    fn start_reading(&mut self, selection: Selection, aim: Aim) {
        if let Some((world, authority)) = self.live_authority() {
            return authority.persistence.start_reading(world.ledger.tick, selection, aim);
        }
        let selection = selection.into();
        self.world.emit(Event::ReadFailed { selection, error: LoadError::NotOpen });
    }
}
