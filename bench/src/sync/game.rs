//! A server and its clients on one library, and what their ticks cost.

use std::{iter, ops::AddAssign, time::Duration};

use bevy::prelude::{App, Entity, World};

use super::{
    library::Library,
    link::{Conditions, Lane},
    view,
};
use crate::{
    app::{ID_OFFSET, headless_app, timed_update},
    heap,
    row::milliseconds,
    standard::{Change, Label, Mismatch, Plan, Population, Pose, Snapshot},
};

/// How many ticks the clients get to connect, or to receive new entities.
const PATIENCE: usize = 100;

pub(super) struct Game<L> {
    library: L,
    server: App,
    clients: Vec<App>,
    /// For each client: to it, and from it.
    lanes: Vec<[Lane; 2]>,
    /// One for each client, once a server that has a range has entities.
    viewers: Vec<Entity>,
    has_range: bool,
    ticks: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cost {
    server: Duration,
    /// The mean of the clients.
    client: Duration,
    bytes_per_client: f64,
}

impl Cost {
    pub(crate) fn server_ms(self) -> f64 {
        milliseconds(self.server)
    }

    pub(crate) fn client_ms(self) -> f64 {
        milliseconds(self.client)
    }

    pub(super) fn bytes_per_client(self) -> f64 {
        self.bytes_per_client
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.server += other.server;
        self.client += other.client;
        self.bytes_per_client += other.bytes_per_client;
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{library}: a client was not ready after {PATIENCE} ticks")]
    Stalled { library: &'static str },
    #[error("{library}: client {client} is not connected")]
    Disconnected { library: &'static str, client: usize },
    #[error("{library}: on the server, {mismatch}")]
    Server { library: &'static str, mismatch: Mismatch },
    #[error("{library}: on client {client}, {mismatch}")]
    Client { library: &'static str, client: usize, mismatch: Mismatch },
}

impl<L: Library> Game<L> {
    /// A game with an empty world, and perfect links.
    pub(super) fn connect(clients: usize, has_range: bool) -> Result<Self, Failure> {
        let mut server = headless_app();
        Plan::install::<L::Marker>(&mut server);
        let (mut library, mut apps) = (L::serve(&mut server, has_range), Vec::new());
        for _ in 0..clients {
            let mut client = headless_app();
            client.world_mut().spawn_batch(iter::repeat_n((), ID_OFFSET));
            library.join(&mut server, &mut client);
            apps.push(client);
        }
        let (lanes, viewers) = Default::default();
        let mut game = Self { library, server, clients: apps, lanes, viewers, has_range, ticks: 0 };
        game.set_links(Conditions::PERFECT);
        game.tick_until(|client| L::is_connected(client))?;
        Ok(game)
    }

    /// Perfect links have nothing on its way between two ticks, so they can be replaced then.
    pub(super) fn set_links(&mut self, conditions: Conditions) {
        let lanes = |client| [0, 1].map(|way| Lane::new(conditions, 2 * client + way));
        self.lanes = (0..self.clients.len() as u64).map(lanes).collect();
    }

    /// Spawns the world in one tick, and gives the cost of all the ticks until every client has it.
    pub(super) fn populate(&mut self, population: Population) -> Result<Cost, Failure> {
        let entities = population.len();
        if self.has_range {
            Plan::spawn_now::<L::Marker>(self.server.world_mut(), population);
            let all = self.server.world().resource::<Plan>().entities();
            self.viewers = all[..self.clients.len()].to_vec();
            return self.tick_until(|client| count(client) > 0);
        }
        self.server.world_mut().resource_mut::<Plan>().add(population);
        self.tick_until(|client| count(client) == entities)
    }

    /// Updates the server and then each client. Their acknowledgements wait for the next tick.
    pub(super) fn tick(&mut self, change: Change) -> Cost {
        self.tick_with(change, timed_update)
    }

    /// How many allocations the server makes in a tick.
    pub(super) fn allocations(&mut self, change: Change) -> usize {
        let mut count = 0;
        self.tick_with(change, |server| {
            count = heap::allocations(|| server.update());
            Duration::ZERO
        });
        count
    }

    fn tick_with(&mut self, change: Change, update: impl FnOnce(&mut App) -> Duration) -> Cost {
        let Self { library, server, clients, lanes, viewers, ticks, .. } = self;
        *ticks += 1;
        server.world_mut().resource_mut::<Plan>().set(change);
        if !viewers.is_empty() {
            library.look(server, viewers);
        }
        let (mut cost, all) = (Cost { server: update(server), ..Cost::default() }, clients.len());
        for (index, packet) in library.sent_by_server(server) {
            cost.bytes_per_client += packet.bytes.len() as f64;
            lanes[index][0].send(packet, *ticks);
        }
        for (index, (client, [down, up])) in clients.iter_mut().zip(lanes).enumerate() {
            iter::from_fn(|| down.receive(*ticks))
                .for_each(|packet| library.give_client(index, client, packet));
            cost.client += timed_update(client) / all as u32;
            library
                .sent_by_client(index, client)
                .into_iter()
                .for_each(|packet| up.send(packet, *ticks));
            iter::from_fn(|| up.receive(*ticks))
                .for_each(|packet| library.give_server(server, index, packet));
        }
        Cost { bytes_per_client: cost.bytes_per_client / all as f64, ..cost }
    }

    /// Gives the server's world, if every client is connected and has just what it should of it.
    pub(super) fn check(&mut self) -> Result<Snapshot, Failure> {
        let library = L::NAME;
        let source = Snapshot::of(self.server.world_mut())
            .map_err(|mismatch| Failure::Server { library, mismatch })?;
        for (client, app) in self.clients.iter_mut().enumerate() {
            if !L::is_connected(app) {
                return Err(Failure::Disconnected { library, client });
            }
            let viewer =
                self.viewers.get(client).and_then(|&entity| self.server.world().get(entity));
            let result = match viewer {
                Some(&Pose { position: eye, .. }) => {
                    source.check_part(app.world_mut(), |position| view::verdict(eye, position))
                }
                None => source.check(app.world_mut()),
            };
            result.map_err(|mismatch| Failure::Client { library, client, mismatch })?;
        }
        Ok(source)
    }

    pub(super) fn server_world(&mut self) -> &mut World {
        self.server.world_mut()
    }

    pub(super) fn clients(&mut self) -> impl Iterator<Item = &mut App> {
        self.clients.iter_mut()
    }

    /// How many entities the clients have, all together.
    pub(super) fn seen(&mut self) -> usize {
        self.clients.iter_mut().map(count).sum()
    }

    /// The bytes that the server's app has on the heap.
    pub(super) fn server_heap(self) -> f64 {
        heap::size_of(self.server)
    }

    fn tick_until(&mut self, is_ready: impl Fn(&mut App) -> bool) -> Result<Cost, Failure> {
        let mut total = Cost::default();
        for _ in 0..PATIENCE {
            total += self.tick(Change::Rest);
            if self.clients.iter_mut().all(&is_ready) {
                return Ok(total);
            }
        }
        Err(Failure::Stalled { library: L::NAME })
    }
}

fn count(app: &mut App) -> usize {
    app.world_mut().query::<&Label>().iter(app.world()).len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::{everstate::Everstate, replicon::Replicon};

    const CHANGES: [Change; 2] = [Change::Health { percent: 1 }, Change::Move];

    fn game<L: Library>() -> Game<L> {
        let mut game = Game::connect(3, false).unwrap();
        game.populate(Population::new(200)).unwrap();
        game
    }

    #[test]
    fn a_client_that_is_one_tick_behind_fails_the_check() {
        fn case<L: Library>(change: Change) {
            let mut game = game::<L>();
            game.tick(change);
            game.check().unwrap();

            let last = game.clients.pop().unwrap();
            game.tick(change);
            game.clients.push(last);
            assert!(matches!(game.check(), Err(Failure::Client { client: 2, .. })));
        }
        CHANGES.into_iter().for_each(case::<Everstate>);
        CHANGES.into_iter().for_each(case::<Replicon>);
    }

    #[test]
    fn a_client_that_looks_from_elsewhere_fails_the_check() {
        fn case<L: Library>() {
            let mut game = Game::<L>::connect(2, true).unwrap();
            game.populate(Population::new(5000)).unwrap();
            game.tick(Change::Move);
            game.check().unwrap();
            assert!((10..100).contains(&game.seen()));

            game.viewers.swap(0, 1);
            assert!(matches!(game.check(), Err(Failure::Client { client: 0, .. })));
        }
        case::<Everstate>();
        case::<Replicon>();
    }

    /// A side whose acknowledgements went astray would send its changes again, and look slower.
    #[test]
    fn nothing_is_sent_twice() {
        fn case<L: Library>(change: Change) {
            let mut game = game::<L>();
            assert!(game.tick(change).bytes_per_client > 0.0);
            for _ in 0..30 {
                assert_eq!(game.tick(Change::Rest).bytes_per_client, 0.0);
            }
        }
        CHANGES.into_iter().for_each(case::<Everstate>);
        CHANGES.into_iter().for_each(case::<Replicon>);
    }
}
