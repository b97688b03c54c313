//! The Everstate side of a run: its servers, its clients and what they store.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use everstate_bevy::{
    prelude::*,
    testing::{MemoryStore, Peer, TestGame},
};
use tempfile::TempDir;

use crate::{
    failure::Failure,
    game::{self, Outcomes, Player},
    setup::{Land, Setup, Storage},
};

/// How many frames anything may take that has no limit of its own.
pub(crate) const PATIENCE: usize = 180;

const ADDRESSES: [&str; 2] = ["first", "second"];

pub(crate) struct Deployment {
    pub(crate) game: TestGame,
    pub(crate) servers: Vec<Peer>,
    pub(crate) clients: BTreeMap<Player, Peer>,
    setup: Setup,
    memory: MemoryStore,
    folder: TempDir,
    /// The SQLite database or the world file.
    path: PathBuf,
    saves: usize,
    pinned: BTreeSet<Land>,
}

impl Deployment {
    pub(crate) fn new(setup: Setup) -> Self {
        let game = TestGame::new(setup.seed, move |app| game::install(app, setup.poses));
        let network = game.network().clone();
        let memory = match setup.storage {
            Storage::TwoWorkers => MemoryStore::shared(move || network.now()),
            _ => MemoryStore::default(),
        };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("world");
        let (servers, clients, pinned) = Default::default();
        Self { game, servers, clients, setup, memory, folder, path, saves: 0, pinned }
    }

    /// Drops the servers, if there are any, and starts new ones.
    pub(crate) fn serve(&mut self) {
        for server in self.servers.drain(..) {
            self.game.crash(server);
        }
        for address in &ADDRESSES[..self.setup.servers()] {
            let server = self.game.serve_at(address, self.server_setup(address));
            self.servers.push(server);
        }
        self.game.commands(self.servers[0], |commands| commands.pin_container(Container::root()));
        self.pinned.clear();
    }

    fn server_setup(&self, name: &str) -> WorldSetup {
        let mut setup = WorldSetup::server().view_range(Land::VIEW_RANGE, 10.0);
        if self.setup.poses.are_placed() {
            let places = Places::default().chunks([f32::INFINITY, f32::INFINITY, Land::CHUNK_SIZE]);
            setup = setup.places(places.load_range(0.0).idle_time(Duration::from_millis(100)));
        }
        let memory = self.memory.clone();
        let open_memory = move || Ok(memory.clone());
        match self.setup.storage {
            Storage::Memory => setup.store_with(open_memory),
            Storage::Sqlite => setup.store(self.path.display().to_string()),
            Storage::File => setup.file(&self.path),
            Storage::TwoWorkers => {
                setup.worker(name).lease(Duration::from_secs(1)).store_with(open_memory)
            }
        }
    }

    pub(crate) fn everstate(&self, peer: Peer) -> &Everstate {
        self.game[peer].resource()
    }

    /// Has each of these lands pinned by its server, and no others.
    pub(crate) fn pin(&mut self, lands: &BTreeSet<Land>) {
        if !self.setup.poses.are_placed() {
            return;
        }
        for &land in lands.symmetric_difference(&self.pinned) {
            self.game.commands(self.servers[self.setup.server_of(land)], |commands| {
                for chunk in land.chunks() {
                    match lands.contains(&land) {
                        true => commands.pin_container(chunk),
                        false => commands.release_container(chunk),
                    }
                }
            });
        }
        self.pinned.clone_from(lands);
    }

    /// Fails unless each server has the lands that it has pinned, and no others.
    pub(crate) fn check_lands(&self) -> Result<(), Failure> {
        for (number, &server) in self.servers.iter().enumerate() {
            let lands = Land::ALL.into_iter().flat_map(|land| {
                let is_due = self.pinned.contains(&land) && self.setup.server_of(land) == number;
                land.chunks().into_iter().map(move |chunk| (chunk, is_due))
            });
            for (container, is_due) in lands.chain([(Container::root(), number == 0)]) {
                if self.everstate(server).has_container(&container) != is_due {
                    let state = if is_due { "not loaded" } else { "still loaded" };
                    let words = format!("server {number}: {container:?} is {state}");
                    return Err(Failure::new("container", words));
                }
            }
        }
        Ok(())
    }

    /// Each player comes in by a server of their own, if there are two.
    pub(crate) fn join(&mut self, player: Player) {
        let address = ADDRESSES[player as usize % self.servers.len()];
        let setup = self.game.joining_at(address).login(player.login());
        let client = self.game.add();
        self.game.open(client, setup.reconnect_for(Duration::from_secs(60)));
        self.clients.insert(player, client);
    }

    /// Closes and drops the client of each player who is not among these.
    pub(crate) fn keep_clients(&mut self, online: &BTreeSet<Player>) -> Result<(), Failure> {
        for player in Player::ALL.iter().filter(|player| !online.contains(player)) {
            if let Some(client) = self.clients.remove(player) {
                self.close(&[client])?;
                self.game.crash(client);
            }
        }
        Ok(())
    }

    /// Cuts every connection, and holds the clients back until the servers have unloaded their heroes.
    pub(crate) fn cut_links(&mut self) -> Result<(), Failure> {
        for link in self.game.network().links() {
            self.game.network().cut(link);
        }
        self.set_clients_paused(true);
        self.wait_for("the servers to lose their clients", |this| {
            this.servers.iter().all(|&server| this.everstate(server).clients().is_empty())
        })?;
        self.game.step();
        self.set_clients_paused(false);
        Ok(())
    }

    fn set_clients_paused(&mut self, are_paused: bool) {
        for &client in self.clients.values() {
            self.game.set_paused(client, are_paused);
        }
    }

    pub(crate) fn close(&mut self, peers: &[Peer]) -> Result<(), Failure> {
        for &peer in peers {
            self.game.commands(peer, |commands| commands.close_world());
        }
        self.wait_for("a world to close", |this| {
            peers.iter().all(|&peer| this.everstate(peer).status() == Status::Closed)
        })
    }

    pub(crate) fn checkpoint(&mut self) -> Result<(), Failure> {
        let ask = |&server: &Peer| (server, self.everstate(server).checkpoint());
        let tickets: Vec<_> = self.servers.iter().map(ask).collect();
        self.wait_for("a ticket to be saved", |this| {
            tickets.iter().all(|&(server, ticket)| this.everstate(server).is_saved(ticket))
        })
    }

    /// Saves the world to a new file.
    pub(crate) fn save_file(&mut self) -> Result<PathBuf, Failure> {
        self.saves += 1;
        let path = self.folder.path().join(format!("save-{}", self.saves));
        self.game.commands(self.servers[0], |commands| commands.save_world(SaveFile::to(&path)));
        self.wait_for_file()?;
        Ok(path)
    }

    pub(crate) fn load_file(&mut self, path: PathBuf) -> Result<(), Failure> {
        self.game.commands(self.servers[0], |commands| commands.load_world(LoadFile::at(path)));
        self.wait_for_file()
    }

    /// Has the servers that start from now on run on this file.
    pub(crate) fn move_to_file(&mut self, path: PathBuf) {
        (self.setup.storage, self.path) = (Storage::File, path);
    }

    fn wait_for_file(&mut self) -> Result<(), Failure> {
        let finished =
            |this: &Self| this.game[this.servers[0]].resource::<Outcomes>().finished_files;
        let before = finished(self);
        self.wait_for("a file", |this| finished(this) > before)
    }

    fn wait_for(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<(), Failure> {
        self.eventually(PATIENCE, |this| match is_done(this) {
            true => Ok(()),
            false => Err(Failure::new("wait", format!("waited in vain for {what}"))),
        })
    }

    /// Steps until a check passes. Fails with its last word if that takes over this many frames.
    pub(crate) fn eventually(
        &mut self,
        frames: usize,
        check: impl Fn(&Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut waited = 0;
        loop {
            self.check_errors()?;
            let checked = check(self);
            if checked.is_ok() || waited >= frames {
                return checked;
            }
            // A check costs more than a frame, so a long wait makes fewer of them.
            let stride = (1 + waited / 4).min(frames - waited);
            self.game.run(stride);
            waited += stride;
        }
    }

    fn check_errors(&self) -> Result<(), Failure> {
        for &peer in self.servers.iter().chain(self.clients.values()) {
            if let Some(error) = self.game[peer].resource::<Outcomes>().errors.first() {
                return Err(Failure::new("error", format!("the game was told: {error}")));
            }
        }
        Ok(())
    }
}
