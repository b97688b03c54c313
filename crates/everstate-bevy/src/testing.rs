//! A test kit: servers and their clients in one process, on virtual time.
//!
//! ```
//! # use {bevy_ecs::prelude::*, everstate_bevy::prelude::*};
//! use everstate_bevy::testing::{Conditions, TestGame};
//!
//! #[derive(Component, Stateful, Default)]
//! struct Lap(#[sync] u32);
//!
//! let mut game = TestGame::new(1, |_| {});
//! let server = game.serve(WorldSetup::server());
//! let client = game.join("alice");
//! game.network().set_conditions(Conditions::default().loss(0.3));
//!
//! let entity = game[server].spawn((Lap(1), Replicated)).id();
//! game.step();
//! game[server].get_mut::<Lap>(entity).unwrap().0 = 2;
//! game.run(60);
//!
//! let copy = game.single::<Lap>(client);
//! assert_eq!(game[client].get::<Lap>(copy).unwrap().0, 2);
//! ```

use std::{
    collections::BTreeSet,
    fmt,
    ops::{Index, IndexMut},
    time::Duration,
};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_time::{TimePlugin, TimeUpdateStrategy};
use everstate::session::{Executor, Status};
pub use everstate::{store::MemoryStore, testing::*};

use crate::{
    Everstate, EverstateCommands, EverstatePlugin, PlayerKey, WorldSetup,
    ecs::inputs::Inputs,
    frame::{opening::AppExecutor, quitting::Quitting, stepping::Stepping},
    info::with_open_world,
    prediction::Simulate,
};

/// One app of a [`TestGame`]. Indexing the game with it gives that app's `World`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Peer(usize);

/// Apps that run the same game, linked by a [`Network`]. The same seed gives the same run.
pub struct TestGame {
    network: Network,
    build: Box<dyn Fn(&mut App)>,
    apps: Vec<Option<App>>,
    paused: BTreeSet<usize>,
    /// For each app, when its frames are.
    frames: Vec<Frames>,
    repeats_steps: bool,
    turns: Turns,
    /// The apps share this key unless they are given another, as windows on one machine would.
    player_key: PlayerKey,
}

struct Frames {
    last_at: Duration,
    /// The time between two frames and that of the next, unless there is one at the end of each step.
    own_rate: Option<(Duration, Duration)>,
    /// Whether Bevy's `Time` is to follow the network's.
    drives_time: bool,
}

impl fmt::Debug for TestGame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TestGame of {} apps at {:?}", self.apps.len(), self.network.now())
    }
}

impl TestGame {
    /// The time that one [`step`](Self::step) takes: a tick at the default rate.
    pub const STEP: Duration = WorldSetup::DEFAULT_TICK_PERIOD;

    /// How many steps `serve` and `join` give a world to open.
    const PATIENCE: usize = 600;

    /// A game with no apps yet. Each gets [`EverstatePlugin`], and then `build` adds the game's types,
    /// systems and observers. An app with inputs or a [`Simulate`] schedule gets Bevy's `TimePlugin` too, and Bevy's
    /// `Time` is the network's.
    pub fn new(seed: u64, build: impl Fn(&mut App) + 'static) -> Self {
        Self {
            network: Network::new(seed),
            build: Box::new(build),
            apps: Vec::new(),
            paused: BTreeSet::new(),
            frames: Vec::new(),
            repeats_steps: false,
            turns: Turns::default(),
            player_key: PlayerKey::from_bytes([0; 32]),
        }
    }

    /// The network, to set its conditions or to look at its packets.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Adds a server or a host, and steps until its world has opened or has failed to.
    pub fn serve(&mut self, setup: WorldSetup) -> Peer {
        self.serve_at(Network::DEFAULT_ADDRESS, setup)
    }

    /// As [`serve`](Self::serve), for one server of several.
    pub fn serve_at(&mut self, address: &str, setup: WorldSetup) -> Peer {
        let peer = self.add();
        self.open(peer, self.serving_at(address, setup));
        peer
    }

    /// Adds a client, and steps until it has the world or has been refused, or for 600 steps.
    pub fn join(&mut self, login: &str) -> Peer {
        self.join_at(Network::DEFAULT_ADDRESS, login)
    }

    /// As [`join`](Self::join), by way of the server at this address.
    pub fn join_at(&mut self, address: &str, login: &str) -> Peer {
        let peer = self.add();
        self.open(peer, self.joining_at(address).login(login));
        peer
    }

    /// Adds an app with no world open.
    pub fn add(&mut self) -> Peer {
        let mut app = App::new();
        app.add_plugins(EverstatePlugin).insert_resource(Quitting::ignoring_signals());
        app.insert_resource(AppExecutor(Executor::Turns(self.turns.another())));
        (self.build)(&mut app);
        let has_steps =
            app.get_schedule(Simulate).is_some() || app.world().contains_resource::<Inputs>();
        if has_steps && !app.is_plugin_added::<TimePlugin>() {
            app.add_plugins(TimePlugin);
        }
        app.world_mut().resource_mut::<Stepping>().repeats_steps = self.repeats_steps;
        let drives_time = matches!(app.world().get_resource(), Some(TimeUpdateStrategy::Automatic));
        self.frames.push(Frames { last_at: self.network.now(), own_rate: None, drives_time });
        app.finish();
        app.cleanup();
        self.apps.push(Some(app));
        Peer(self.apps.len() - 1)
    }

    /// Makes a server's or a host's setup listen on this network and use its clock.
    pub fn serving(&self, setup: WorldSetup) -> WorldSetup {
        self.serving_at(Network::DEFAULT_ADDRESS, setup)
    }

    /// As [`serving`](Self::serving), at this address, which it advertises.
    pub fn serving_at(&self, address: &str, setup: WorldSetup) -> WorldSetup {
        let (network, own) = (self.network.clone(), address.to_owned());
        self.timed(setup.advertise(address).listen_with(move || Ok(network.listen_at(&own))))
    }

    /// The setup of a client on this network, which follows its server's redirects.
    pub fn joining(&self) -> WorldSetup {
        self.joining_at(Network::DEFAULT_ADDRESS)
    }

    /// As [`joining`](Self::joining), by way of the server at this address.
    pub fn joining_at(&self, address: &str) -> WorldSetup {
        let network = self.network.clone();
        let connect = move |address: &str| network.connect_to(address);
        self.timed(WorldSetup::roaming_client_with(address, connect))
    }

    /// Opens a world in an app, and steps until it has opened or has failed to.
    pub fn open(&mut self, peer: Peer, setup: WorldSetup) {
        self.commands(peer, |commands| commands.open_world(setup));
        for _ in 0..Self::PATIENCE {
            self.step();
            let status = self[peer].resource::<Everstate>().status;
            if matches!(status, Status::Open | Status::Closed) {
                return;
            }
        }
    }

    /// Runs commands in an app, at once.
    pub fn commands(&mut self, peer: Peer, queue: impl FnOnce(&mut Commands<'_, '_>)) {
        queue(&mut self[peer].commands());
        self[peer].flush();
    }

    /// Lets [`STEP`](Self::STEP) pass, and updates each app once, in the order in which they were added. An app with a
    /// [frame rate](Self::set_frame_rate) of its own is updated at each of its frames in that time.
    pub fn step(&mut self) {
        let end = self.network.now() + Self::STEP;
        let due = |frames: &Frames| frames.own_rate.map_or(end, |(_, next)| next);
        while self.network.now() < end {
            let now = self.frames.iter().map(due).fold(end, Duration::min);
            self.network.advance(now.saturating_sub(self.network.now()));
            self.wait_for_stores();
            for index in 0..self.apps.len() {
                if due(&self.frames[index]) <= now {
                    self.update(index);
                }
            }
        }
    }

    fn update(&mut self, index: usize) {
        let (frames, now) = (&mut self.frames[index], self.network.now());
        if let Some((period, next)) = &mut frames.own_rate {
            *next = now + *period;
        }
        let Some(app) = self.apps[index].as_mut().filter(|_| !self.paused.contains(&index)) else {
            return;
        };
        let elapsed = now - std::mem::replace(&mut frames.last_at, now);
        if frames.drives_time {
            app.insert_resource(TimeUpdateStrategy::ManualDuration(elapsed));
        }
        let was_authority = is_authority(app);
        app.update();
        // Only a server's update gives a store more to do.
        if was_authority || is_authority(app) {
            self.wait_for_stores();
        }
    }

    /// Gives an app this many frames a second, in place of one at the end of each step.
    ///
    /// # Panics
    ///
    /// Unless the rate is from 0.001 to 10,000.
    #[track_caller]
    pub fn set_frame_rate(&mut self, peer: Peer, per_second: f64) {
        assert!((0.001..=10_000.0).contains(&per_second), "{per_second} is not a frame rate");
        let period = Duration::from_secs_f64(per_second.recip());
        self.frames[peer.0].own_rate = Some((period, self.network.now() + period));
    }

    /// Has each client run every step of [`Simulate`] twice from now on. If a predicted field differs between the two
    /// runs, because a system uses state that is not rolled back, [`step`](Self::step) panics and names the field.
    pub fn check_prediction(&mut self) {
        self.repeats_steps = true;
        for app in self.apps.iter_mut().flatten() {
            app.world_mut().resource_mut::<Stepping>().repeats_steps = true;
        }
    }

    /// Takes this many steps.
    pub fn run(&mut self, steps: usize) {
        (0..steps).for_each(|_| self.step());
    }

    /// Whether a step waits for an app's store and files, so that they take no virtual time. That is the
    /// default. With this off they work in real time, as they must if they block other than by [`stall`].
    pub fn set_waits_for_store(&mut self, peer: Peer, waits: bool) {
        if let Some(app) = &self.apps[peer.0] {
            turns(app).set_free(!waits);
        }
    }

    /// Whether steps leave an app out, as if its process were stopped. Its clock goes on.
    pub fn set_paused(&mut self, peer: Peer, is_paused: bool) {
        _ = if is_paused { self.paused.insert(peer.0) } else { self.paused.remove(&peer.0) };
    }

    /// Drops an app without closing its world. What no checkpoint had taken is lost.
    pub fn crash(&mut self, peer: Peer) {
        if let Some(app) = self.apps[peer.0].take()
            && let Some(everstate) = app.world().get_resource::<Everstate>()
        {
            everstate.shared.with(|open| open.is_crashing = true);
        }
    }

    /// An app.
    ///
    /// # Panics
    ///
    /// If it has crashed.
    pub fn app(&mut self, peer: Peer) -> &mut App {
        self.apps[peer.0].as_mut().expect("this app has crashed")
    }

    /// The entities of an app that have a component.
    pub fn all<C: Component>(&mut self, peer: Peer) -> Vec<Entity> {
        self[peer].query_filtered::<Entity, With<C>>().iter(&self[peer]).collect()
    }

    /// The one entity of an app that has a component.
    ///
    /// # Panics
    ///
    /// If there is none, or more than one.
    #[track_caller]
    pub fn single<C: Component>(&mut self, peer: Peer) -> Entity {
        match self.all::<C>(peer)[..] {
            [entity] => entity,
            ref all => panic!("{} entities have `{}`", all.len(), std::any::type_name::<C>()),
        }
    }

    /// Makes two passes, since one server's commit wakes the store thread of another.
    fn wait_for_stores(&mut self) {
        for _ in 0..2 {
            for app in self.apps.iter_mut().flatten().filter(|app| is_authority(app)) {
                let is_free = turns(app).is_free();
                with_open_world(app.world_mut(), |_, open| match is_free {
                    true => open.session.wait_for_renewal(),
                    false => open.session.wait_for_store(),
                });
            }
        }
    }

    fn timed(&self, mut setup: WorldSetup) -> WorldSetup {
        setup.player_key.get_or_insert_with(|| self.player_key.clone());
        let [network, wall] = [(); 2].map(|()| self.network.clone());
        if !setup.has_wall_clock {
            setup = setup.wall_clock(move || wall.now());
        }
        setup.clock(move || network.now())
    }
}

/// Crashes the apps instead of saving them, since their stores may have been set to fail for good.
impl Drop for TestGame {
    fn drop(&mut self) {
        for index in 0..self.apps.len() {
            self.crash(Peer(index));
        }
    }
}

fn turns(app: &App) -> &Turns {
    match &app.world().resource::<AppExecutor>().0 {
        Executor::Turns(turns) => turns,
        _ => unreachable!("every app of the test kit takes turns"),
    }
}

fn is_authority(app: &App) -> bool {
    app.world().resource::<Everstate>().role().is_some_and(|role| role.is_authority())
}

impl Index<Peer> for TestGame {
    type Output = World;

    fn index(&self, peer: Peer) -> &World {
        self.apps[peer.0].as_ref().expect("this app has crashed").world()
    }
}

impl IndexMut<Peer> for TestGame {
    fn index_mut(&mut self, peer: Peer) -> &mut World {
        self.app(peer).world_mut()
    }
}
