//! A server and its clients on one library, and what their ticks cost.

use std::{iter, ops::AddAssign, time::Duration};

use bevy::prelude::App;

use super::library::Library;
use crate::{
    app::{ID_OFFSET, headless_app, timed_update},
    row::milliseconds,
    standard::{Change, Label, Mismatch, Plan, Population, Snapshot},
};

/// How many ticks the clients get to connect, or to receive new entities.
const PATIENCE: usize = 100;

pub(super) struct Game<L> {
    library: L,
    server: App,
    clients: Vec<App>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cost {
    server: Duration,
    /// The mean of the clients.
    client: Duration,
    bytes_per_client: f64,
}

impl Cost {
    pub(super) fn server_ms(self) -> f64 {
        milliseconds(self.server)
    }

    pub(super) fn client_ms(self) -> f64 {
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
    /// A game with an empty world.
    pub(super) fn connect(clients: usize) -> Result<Self, Failure> {
        let mut server = headless_app();
        Plan::install::<L::Marker>(&mut server);
        let mut game = Self { library: L::serve(&mut server), server, clients: Vec::new() };
        for _ in 0..clients {
            let mut client = headless_app();
            client.world_mut().spawn_batch(iter::repeat_n((), ID_OFFSET));
            game.library.join(&mut game.server, &mut client);
            game.clients.push(client);
        }
        game.tick_until(|client| L::is_connected(client))?;
        Ok(game)
    }

    /// Spawns the world in one tick, and gives the cost of all the ticks until every client has it.
    pub(super) fn populate(&mut self, entities: usize) -> Result<Cost, Failure> {
        self.server.world_mut().resource_mut::<Plan>().add(Population::new(entities));
        self.tick_until(|client| {
            client.world_mut().query::<&Label>().iter(client.world()).len() == entities
        })
    }

    /// Updates the server and then each client. Their acknowledgements wait for the next tick.
    pub(super) fn tick(&mut self, change: Change) -> Cost {
        self.server.world_mut().resource_mut::<Plan>().set(change);
        let server = timed_update(&mut self.server);
        let bytes = self.library.exchange(&mut self.server, &mut self.clients);
        let clients: Duration = self.clients.iter_mut().map(timed_update).sum();
        self.library.exchange(&mut self.server, &mut self.clients);
        let count = self.clients.len() as f64;
        Cost { server, client: clients.div_f64(count), bytes_per_client: bytes as f64 / count }
    }

    /// Gives the server's world, if every client is connected and has the same one.
    pub(super) fn check(&mut self) -> Result<Snapshot, Failure> {
        let library = L::NAME;
        let source = Snapshot::of(self.server.world_mut())
            .map_err(|mismatch| Failure::Server { library, mismatch })?;
        for (client, app) in self.clients.iter_mut().enumerate() {
            if !L::is_connected(app) {
                return Err(Failure::Disconnected { library, client });
            }
            let result = source.check(app.world_mut());
            result.map_err(|mismatch| Failure::Client { library, client, mismatch })?;
        }
        Ok(source)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::{everstate::Everstate, replicon::Replicon};

    const CHANGES: [Change; 2] = [Change::Health { percent: 1 }, Change::Move];

    fn game<L: Library>() -> Game<L> {
        let mut game = Game::connect(3).unwrap();
        game.populate(200).unwrap();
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
