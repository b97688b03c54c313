//! A session: one world, from when it opens to when it has closed.
//!
//! This is what an engine's adapter drives. A game on Bevy never needs it. Each frame, an adapter:
//!
//! 1. calls [`Session::receive`], runs the hooks that are due and handles the events, and does so
//!    again for as long as that says there is more;
//! 2. lets the game run;
//! 3. if a tick is due, reports the entities and publishes the components that were touched, calls
//!    [`Session::tick`], and again runs hooks and handles events.

mod clients;
mod closing;
mod entities;
mod events;
#[cfg(feature = "files")]
mod files;
mod loads;
mod messages;
mod moving;
mod replication;
mod settings;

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
    archive::{Encoder, Fetched, Shelf},
    checkpoint::{Outcome, Saver},
    ledger::{Ledger, Slot},
    store::StoreError,
    sync::{Client, Interest, Server},
};
pub use crate::{
    archive::SaveError,
    ledger::{DueHook, HookEvent, HookSite, Marks, Patch, Sink},
    schema::{ComponentId, MessageId, RegisterError, Registry},
    sync::{
        DisconnectKind, DisconnectReason, Limits, LinkStats, MAX_LOGIN_SIZE, Reach, SendError,
        Sight, Traffic,
    },
};

/// One open world: its ledger, its connections and its store. No call blocks unless it says so.
///
/// Times are passed in, as the time since any fixed moment.
pub struct Session<E = ()> {
    ledger: Ledger,
    status: Status,
    server: Option<Server>,
    client: Option<Client>,
    limits: Limits,
    clients: clients::Clients,
    interest: Interest,
    post: messages::Post,
    /// The entities that have jumped since the last tick.
    teleports: Vec<Slot>,
    saver: Option<Saver>,
    /// It stays empty if there is a store.
    shelf: Shelf,
    encoder: Encoder,
    #[cfg(feature = "files")]
    files: files::Files,
    loads: loads::Loads,
    /// The parents that have been reported since the last tick.
    moves: Vec<(Handle, Option<Handle>)>,
    closing: closing::Closing,
    /// The login of a host's own player.
    login: String,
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
        let ledger =
            Ledger::new(registry.schema(), settings.role, settings.first_tick.max(Tick(1)));
        let saver = settings.store.filter(|_| settings.role.is_authority());
        let encoder = Encoder::new(&settings.worker);
        let timing = (settings.limits, settings.reconnect_time, settings.interpolation_delay);
        let mut session = Self {
            status: Status::Opening,
            server: None,
            client: settings
                .server
                .map(|it| Client::new(it, settings.login.clone(), timing, &ledger)),
            limits: settings.limits,
            clients: clients::Clients::default(),
            interest: Interest::new(settings.view),
            post: messages::Post::new(),
            teleports: Vec::new(),
            saver: saver.map(|open| {
                Saver::open(open, &ledger, encoder.clone(), settings.checkpoint_interval)
            }),
            shelf: Shelf::default(),
            encoder,
            #[cfg(feature = "files")]
            files: files::Files::default(),
            loads: loads::Loads::default(),
            moves: Vec::new(),
            closing: closing::Closing::default(),
            login: settings.login,
            events: VecDeque::new(),
            engine: PhantomData,
            ledger,
        };
        session.clients.checks_logins = settings.checks_logins;
        session.clients.predecessor = Some(settings.last_client);
        #[cfg(feature = "files")]
        if settings.role.is_authority() {
            let (generations, interval) = (settings.generations, settings.autosave_interval);
            let home = settings.file.map(|path| files::Home::new(path, generations, interval));
            session.open_files(home, settings.start, settings.file_limit);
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
            self.loads.client_left(client);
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
        let is_empty = self.saver.is_none() && !self.has_file_jobs();
        if self.status == Status::Opening && is_empty && self.role().is_authority() {
            self.finish_opening(&Fetched::default(), true, sink);
        }
        #[cfg(feature = "files")]
        self.receive_from_files(now, sink);
        self.receive_from_store(now, sink);
        let has_more = self.receive_from_peers(now, sink);
        self.advance_closing(now);
        has_more
    }

    /// Ends a tick: unloads, sends, and takes a cut if one is due.
    ///
    /// Everything that was touched must have been published, and no hook run since, so that the
    /// ledger holds a world that really existed.
    pub fn tick(&mut self, now: Duration, sink: &mut dyn Sink) {
        if self.status != Status::Open {
            return;
        }
        self.loads.torn.clear();
        self.apply_moves();
        self.follow_kept();
        self.unload_leavers(now, sink);
        self.ledger.collect_stand_ins(sink);
        self.replicate(now, false);
        #[cfg(feature = "files")]
        self.cut_files(now, false);
        self.end_tick(now);
        #[cfg(feature = "files")]
        self.apply_files(sink);
        self.start_loads(sink);
    }

    /// Asks for a checkpoint at the coming tick, and gives that tick. [`Event::Saved`] with that
    /// tick or a later one says that everything up to now is durable.
    pub fn checkpoint(&mut self) -> Tick {
        if let Some(saver) = self.saver.as_mut().filter(|_| self.status == Status::Open) {
            saver.request(self.ledger.tick);
        }
        #[cfg(feature = "files")]
        self.files.home.iter_mut().for_each(files::Home::request);
        self.ledger.tick
    }

    /// The tick up to which every change is durable. A world with no store or file has none.
    pub fn saved_tick(&self) -> Option<Tick> {
        #[cfg(feature = "files")]
        if let Some(home) = &self.files.home {
            return Some(home.saved());
        }
        self.saver.as_ref().map(Saver::saved)
    }

    /// How long the oldest change that is not durable has waited, counted from the tick that saw it.
    pub fn unsaved_age(&self, now: Duration) -> Option<Duration> {
        #[cfg(feature = "files")]
        if let Some(home) = &self.files.home {
            return Some(now.saturating_sub(home.unsaved_since()?));
        }
        Some(now.saturating_sub(self.saver.as_ref()?.unsaved_since()?))
    }

    /// **Blocks** until the store and the files are done with all that they were given. The next `receive` takes in
    /// the results. It is for a process that is exiting, and for tests on virtual time.
    pub fn wait_for_store(&mut self) {
        if let Some(saver) = &mut self.saver {
            saver.wait();
        }
        #[cfg(feature = "files")]
        self.files.wait();
    }

    fn is_open_authority(&self) -> bool {
        self.status == Status::Open && self.role().is_authority()
    }

    fn has_file_jobs(&self) -> bool {
        cfg_select! {
            feature = "files" => { self.files.is_busy() }
            _ => { false }
        }
    }

    fn end_tick(&mut self, now: Duration) {
        let tick = self.ledger.tick;
        if let Some(saver) = &mut self.saver {
            saver.collect(now, &self.ledger);
            saver.advance(now, &mut self.ledger, tick);
        }
        self.ledger.end_tick();
    }

    fn follow_kept(&mut self) {
        self.events.extend(self.ledger.follow_kept().finish().into_iter().map(Event::Lost));
    }

    fn receive_from_store(&mut self, now: Duration, sink: &mut dyn Sink) {
        while let Some(outcome) =
            self.saver.as_mut().and_then(|saver| saver.poll(now, &self.ledger.tables))
        {
            match outcome {
                Outcome::Opened(Ok(fetched)) if self.status == Status::Opening => {
                    let is_new = fetched.is_store_empty;
                    self.finish_opening(&fetched, is_new, sink);
                }
                Outcome::Opened(Err(error)) => self.abort(CloseError::Store(error)),
                Outcome::Fetched(key, fetched) if self.status == Status::Open => {
                    self.finish_load(&key, fetched, sink)
                }
                Outcome::Opened(Ok(_)) | Outcome::Fetched(..) => {}
                Outcome::Saved(tick) => {
                    self.loads.retry_unloads();
                    self.events.push_back(Event::Saved(tick));
                }
                Outcome::Failed(error) => self.checkpoint_failed(error),
                Outcome::Closed => self.finish_closing(),
                Outcome::Crashed => {
                    self.abort(CloseError::Store(StoreError::backend(
                        "the store's thread has panicked",
                    )));
                    self.finish_closing();
                }
            }
        }
    }

    fn finish_opening(&mut self, fetched: &Fetched, is_new: bool, sink: &mut dyn Sink) {
        if let Some((key, cause)) = fetched.obstacle.clone() {
            return self.abort(CloseError::Unreadable { key, cause });
        }
        let (restored, notes) = self.restore(fetched, sink);
        self.add_singletons(fetched, sink);
        self.arrive(&restored, sink);
        self.status = Status::Open;
        self.events.push_back(Event::Opened(Report {
            is_new,
            restored: restored.len(),
            unreadable: fetched.unreadable.clone(),
            notes,
        }));
        if self.role() == Role::Host {
            self.admit_host(self.login.clone());
        }
    }
}
