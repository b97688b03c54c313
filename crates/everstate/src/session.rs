//! A session: one world, from when it opens to when it has closed.
//!
//! This is what an engine's adapter drives. A game on Bevy never needs it. The
//! [crate's page](crate#without-bevy) has an example.
//!
//! An adapter adds the game's types to a [`Registry`], and [opens](Session::open) a session with that
//! and some [`Settings`]. Then each frame, until [`Event::Closed`], it:
//!
//! 1. calls [`Session::receive`] with its [`Sink`], runs the hooks that are due and handles the events,
//!    and does so again for as long as that says there is more;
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
//! | load players, and other entities by key | [`load`](Session::load), [`unload`](Session::unload), [`find`](Session::find) |
//! | know what is durable | [`checkpoint`](Session::checkpoint), [`saved_tick`](Session::saved_tick) |
//! | divide the world | [`set_place`](Session::set_place), [`set_pose`](Session::set_pose), [`load_container`](Session::load_container) |
//! | share it among workers | [`Settings::worker`], [`set_address`](Session::set_address), [`drain`](Session::drain) |

mod accounts;
mod clients;
mod closing;
mod containers;
mod entities;
mod events;
mod fetching;
#[cfg(feature = "files")]
mod files;
mod leaving;
mod loads;
mod logins;
mod messages;
mod no_engine;
mod placing;
mod reading;
mod redirect;
mod refusing;
mod replication;
mod rescue;
mod restoring;
mod scenes;
mod settings;
mod workers;

use std::{collections::VecDeque, fmt, marker::PhantomData, time::Duration};

#[cfg(feature = "files")]
pub use self::files::FileEvent;
pub use self::{
    events::{CloseError, Event, LoadError, Report, Status},
    loads::Load,
    messages::{Answer, Received, ReplyError, RequestId, To},
    settings::Settings,
};
use crate::{
    Handle, Role, Tick,
    account::PlayerKey,
    checkpoint::Checkpointer,
    ledger::{Ledger, Slot, Tables},
    place::Container,
    records::{CascadeWrites, Encoder, FetchReply, Fetched, UnloadedRecords},
    store::Joining,
    sync::{Client, Credentials, Interest, Server},
};
pub use crate::{
    ledger::{Batch, DueHook, HookEvent, HookSite, Marks, Patch, RefusalCause, Sink},
    records::{SaveError, Selection},
    schema::{ComponentId, MessageId, RegisterError, Registry},
    sync::{
        DisconnectKind, DisconnectReason, Limits, LinkStats, MAX_LOGIN_SIZE, Reach, SendError,
        Sight, Traffic,
    },
};

/// One open world: its ledger, its connections and its store. No call blocks unless it says so.
///
/// Times are passed in, as the time since any fixed moment. What it is told of entities is ignored
/// unless its world is [open](Status::Open). One that is dropped before [`Event::Closed`] loses what it
/// had not saved, as in a crash.
pub struct Session<E = ()> {
    ledger: Ledger,
    status: Status,
    server: Option<Server>,
    client: Option<Client>,
    limits: Limits,
    clients: clients::Clients,
    interest: Interest,
    message_queue: messages::MessageQueue,
    /// The entities that have jumped since the last tick.
    teleports: Vec<Slot>,
    checkpointer: Option<Checkpointer>,
    /// It stays empty if there is a store.
    unloaded: UnloadedRecords,
    /// Deletes and moves that still have to be applied to the unloaded records.
    cascade: CascadeWrites,
    /// What has been fetched and not handled yet.
    found: VecDeque<FetchReply>,
    encoder: Encoder,
    #[cfg(feature = "files")]
    files: files::Files,
    loads: loads::Loads,
    leaving: leaving::Leaving,
    placing: placing::Placing,
    refusing: refusing::Refusing,
    containers: containers::Containers,
    scenes: scenes::Scenes,
    readings: reading::Readings,
    /// None unless it has joined other workers.
    workers: Option<workers::Workers>,
    queueing: Option<workers::Queueing>,
    /// The last time that was passed in.
    now: Duration,
    /// The parents that have been reported since the last tick.
    moves: Vec<(Handle, Option<Handle>)>,
    closing: closing::Closing,
    /// The login and the key of a host's own player.
    login: String,
    player_key: PlayerKey,
    logins: logins::Logins,
    keeps_last_tick: bool,
    /// The ledger as the last tick left it, until the next begins.
    last_tick: Option<Tables>,
    /// Whether the game has asked for a checkpoint at the coming tick.
    wants_checkpoint: bool,
    has_warned_of_checkpoint: bool,
    events: VecDeque<Event>,
    engine: PhantomData<fn() -> E>,
}

impl<E> fmt::Debug for Session<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Session");
        f.field("role", &self.ledger.role).field("status", &self.status).finish_non_exhaustive()
    }
}

impl<E> Session<E> {
    /// Starts to open a world. [`Event::Opened`] or [`Event::Closed`] follows.
    pub fn open(registry: &Registry<E>, settings: Settings) -> Self {
        let places = settings.places.with_view(settings.view);
        // A host's own player could not be sent to another worker.
        let may_join = settings.role == Role::Server && !settings.worker.is_empty();
        let joining = may_join.then(|| Joining::new(&settings.worker, settings.lease));
        let ledger =
            Ledger::new(registry.schema(), places, settings.role, settings.first_tick.max(Tick(1)));
        let checkpointer = settings.store.filter(|_| settings.role.is_authority());
        let encoder = Encoder::new(&settings.worker);
        let timing = (settings.limits, settings.reconnect_time, settings.interpolation_delay);
        let credentials = Credentials::new(settings.login.clone(), settings.player_key.clone());
        let mut session = Self {
            status: Status::Opening,
            server: None,
            client: settings.server.map(|server| Client::new(server, credentials, timing, &ledger)),
            limits: settings.limits,
            clients: clients::Clients::default(),
            interest: Interest::new(settings.view),
            message_queue: messages::MessageQueue::new(),
            teleports: Vec::new(),
            checkpointer: checkpointer.map(|open| {
                Checkpointer::open(
                    (open, joining),
                    &ledger,
                    encoder.clone(),
                    settings.checkpoint_interval,
                )
            }),
            unloaded: UnloadedRecords::default(),
            cascade: CascadeWrites::default(),
            found: VecDeque::new(),
            encoder,
            #[cfg(feature = "files")]
            files: files::Files::default(),
            loads: loads::Loads::default(),
            leaving: leaving::Leaving::default(),
            placing: placing::Placing::default(),
            refusing: refusing::Refusing::default(),
            containers: containers::Containers::default(),
            scenes: scenes::Scenes::default(),
            readings: reading::Readings::default(),
            workers: None,
            queueing: None,
            now: Duration::ZERO,
            moves: Vec::new(),
            closing: closing::Closing::new(settings.closing_time),
            login: settings.login,
            player_key: settings.player_key,
            logins: logins::Logins::default(),
            keeps_last_tick: settings.keeps_last_tick,
            last_tick: None,
            wants_checkpoint: false,
            has_warned_of_checkpoint: false,
            events: VecDeque::new(),
            engine: PhantomData,
            ledger,
        };
        session.clients.checks_logins = settings.checks_logins;
        session.clients.predecessor = Some(settings.last_client);
        #[cfg(feature = "files")]
        if settings.role.is_authority() {
            let (generations, interval) = (settings.generations, settings.autosave_interval);
            let autosave =
                settings.file.map(|path| files::AutosaveFile::new(path, generations, interval));
            session.open_files(autosave, settings.start, settings.file_limit);
        }
        session
    }

    /// The part that this process plays.
    pub fn role(&self) -> Role {
        self.ledger.role
    }

    /// Whether the world is opening, open, closing or closed.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The number of the tick to come.
    pub fn next_tick(&self) -> Tick {
        self.ledger.tick
    }

    /// The next thing that the game has to hear of.
    pub fn poll_event(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        // Its players stay until now, since the game may still have something to give or take.
        if let Event::ClientDisconnected { client, .. } = event {
            self.leaving.asked.extend(self.loads.client_left(client));
        }
        Some(event)
    }

    /// Applies what has come from the network and from the store, and moves interpolated fields on.
    ///
    /// Says whether there is more. A client stops at a message, so that its handler finds the world
    /// as the message left it.
    ///
    /// On a client that has not [caught up](Self::is_caught_up), publish what was touched first. A
    /// repair leaves alone each field whose last published value is the server's.
    #[must_use = "it is to be called again, after the events, until it gives false"]
    pub fn receive(&mut self, now: Duration, sink: &mut dyn Sink) -> bool {
        let _busy = self.begin_spell(0);
        self.now = now;
        let is_empty = self.checkpointer.is_none() && !self.has_file_jobs();
        if self.status == Status::Opening && is_empty && self.role().is_authority() {
            self.finish_opening(&Fetched::default(), true, sink);
        }
        #[cfg(feature = "files")]
        self.receive_from_files(now, sink);
        self.keep_lease();
        self.check_lease();
        self.finish_pending_loads(sink);
        self.receive_from_store(sink);
        let has_more = self.receive_from_peers(now, sink);
        self.advance_logins();
        self.advance_closing(now);
        has_more
    }

    /// Ends a tick: undoes the writes that cannot be saved, unloads, sends, and takes a cut if one is due.
    ///
    /// Everything that was touched must have been published, and no hook run since, so that the
    /// ledger holds a world that really existed.
    pub fn tick(&mut self, now: Duration, sink: &mut dyn Sink) {
        let _busy = self.begin_spell(0);
        self.now = now;
        self.check_lease();
        if self.status != Status::Open {
            return;
        }
        self.loads.torn.clear();
        self.follow_aliases(sink);
        self.apply_moves();
        self.undo_refused_writes(sink);
        self.follow_unknown_data();
        let travellers = self.unload_leavers(sink);
        self.settle_unloaded();
        self.ledger.collect_stand_ins(sink);
        self.replicate(now, false);
        for (client, container) in &travellers.clients {
            let worker = self.holder_of(container).cloned();
            self.send_to(*client, worker.as_deref(), workers::RedirectCause::WithPlayer);
        }
        if std::mem::take(&mut self.wants_checkpoint) {
            self.save_drift();
        }
        #[cfg(feature = "files")]
        self.cut_files(now, false);
        self.end_tick(&travellers.slots);
        self.keep_last_tick();
        self.dismiss(&travellers.slots, sink);
        #[cfg(feature = "files")]
        self.apply_files(sink);
        if self.is_open_authority() {
            self.sweep_containers();
            self.advance_retirements();
            self.advance_drain();
            self.start_fetches(sink);
        }
    }

    /// Asks for a checkpoint at the coming tick, and gives that tick. [`Event::Saved`] with that
    /// tick or a later one says that everything up to now is durable, with each pose and velocity exact.
    /// While the world is opening, the coming tick is its first.
    pub fn checkpoint(&mut self) -> Tick {
        if self.is_live_authority()
            && self.saved_tick().is_none()
            && !std::mem::replace(&mut self.has_warned_of_checkpoint, true)
        {
            tracing::warn!(
                "a checkpoint was asked for, and this world has no `store` or `file` to save to"
            );
        }
        self.wants_checkpoint = self.is_live_authority();
        if let Some(checkpointer) = self.checkpointer.as_mut().filter(|_| self.wants_checkpoint) {
            checkpointer.request(self.ledger.tick);
        }
        #[cfg(feature = "files")]
        self.files.autosave.iter_mut().for_each(files::AutosaveFile::request);
        self.ledger.tick
    }

    /// The tick up to which every change is durable. A world with no store or file has none.
    pub fn saved_tick(&self) -> Option<Tick> {
        #[cfg(feature = "files")]
        if let Some(autosave) = &self.files.autosave {
            return Some(autosave.saved());
        }
        self.checkpointer.as_ref().map(Checkpointer::saved)
    }

    /// How long the oldest change that is not durable has waited, counted from the tick that saw it.
    pub fn unsaved_age(&self, now: Duration) -> Option<Duration> {
        #[cfg(feature = "files")]
        if let Some(autosave) = &self.files.autosave {
            return Some(now.saturating_sub(autosave.unsaved_since()?));
        }
        Some(now.saturating_sub(self.checkpointer.as_ref()?.unsaved_since()?))
    }

    /// **Blocks** until the store and the files are done with all that they were given. The next `receive` takes in
    /// the results. It is for a process that is exiting, and for tests on virtual time.
    pub fn wait_for_store(&mut self) {
        // The last checkpoint of a large world can take longer than a lease.
        let _busy = (self.status == Status::Closing).then(|| self.begin_spell(0));
        if let Some(checkpointer) = &mut self.checkpointer {
            checkpointer.wait();
        }
        self.wait_for_renewal();
        #[cfg(feature = "files")]
        self.files.wait();
    }

    /// Like [`wait_for_store`](Self::wait_for_store), for a worker's heartbeat alone.
    #[doc(hidden)]
    pub fn wait_for_renewal(&mut self) {
        self.workers.iter_mut().flat_map(|it| &mut it.renewer).for_each(|renewer| renewer.wait());
    }

    fn is_open_authority(&self) -> bool {
        self.status == Status::Open && self.role().is_authority()
    }

    fn is_live_authority(&self) -> bool {
        matches!(self.status, Status::Opening | Status::Open) && self.role().is_authority()
    }

    /// The records that are not in play have changed, which the ledger does not show.
    fn note_unloaded_change(&mut self) {
        #[cfg(feature = "files")]
        if let Some(autosave) = &mut self.files.autosave {
            autosave.note_change();
        }
    }

    fn has_file_jobs(&self) -> bool {
        cfg_select! {
            feature = "files" => { self.files.is_busy() }
            _ => { false }
        }
    }

    /// `gone` are still in the ledger, and their records are among the pending writes.
    fn end_tick(&mut self, gone: &[Slot]) {
        let (now, tick) = (self.now, self.ledger.tick);
        if let Some(checkpointer) = &mut self.checkpointer {
            checkpointer.collect(now, &self.ledger);
            checkpointer.pass_over(gone);
            checkpointer.advance(now, &mut self.ledger, tick);
            checkpointer.is_mirror =
                self.workers.is_some() && !self.containers.loaded.contains(&Container::root());
        }
        self.ledger.end_tick();
    }

    fn follow_unknown_data(&mut self) {
        self.events
            .extend(self.ledger.follow_unknown_data().finish().into_iter().map(Event::DataLost));
    }

    fn finish_opening(&mut self, fetched: &Fetched, is_new: bool, sink: &mut dyn Sink) {
        if let Some((key, cause)) = fetched.obstacle.clone() {
            return self.abort(CloseError::Unreadable { key, cause });
        }
        let (slots, report) = self.spawn_container(fetched, true, sink);
        self.status = Status::Open;
        self.events.push_back(Event::Opened(Report { is_new, ..report.clone() }));
        self.announce_container(Container::root(), &slots, report);
        self.workers.iter_mut().for_each(workers::Workers::hurry);
        if self.role() == Role::Host {
            self.admit_host(self.login.clone());
        }
    }
}
