//! A server and its clients, which take turns: a tick, and then an update of each client.

use std::time::{Duration, Instant};

use super::{
    Outcome,
    clients::Clients,
    library::Library,
    protocol::{Progress, Request, Source},
    remote::Remote,
};
use crate::standard::Snapshot;

const JOINING_AT_ONCE: usize = 25;

/// How long the clients get to join, and then to receive their first entities.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Game {
    /// The server is dropped first, so that no client waits for an answer to its goodbye.
    server: Remote,
    clients: Clients,
}

impl Game {
    /// Lets the clients in, and spawns the world.
    pub(super) fn start<L: Library>(
        server: Remote,
        clients: usize,
        entities: usize,
    ) -> Outcome<Self> {
        let mut game = Self { server, clients: Clients::default() };
        game.join::<L>(clients)?;
        game.step(Request::Spawn { entities })?;
        let start = Instant::now();
        loop {
            let Some(index) = game.clients.counts().position(|count| count == 0) else {
                return Ok(game);
            };
            if start.elapsed() > PATIENCE {
                return Err(format!("client {index} has no entities after {PATIENCE:?}").into());
            }
            game.step(Request::Rest)?;
        }
    }

    /// Runs ticks in which entities move, and gives the server's counts after the last.
    pub(super) fn play(&mut self, ticks: usize) -> Outcome<Progress> {
        for _ in 1..ticks {
            self.step(Request::Move)?;
        }
        self.step(Request::Move)
    }

    /// Gives the server's world, if every client has just what it should of it.
    pub(super) fn check(&mut self) -> Outcome<Snapshot> {
        let source: Source = self.server.ask(Request::Describe)?;
        self.clients.check(&source)?;
        Ok(source.world)
    }

    /// How many entities the clients have, all together.
    pub(super) fn seen(&mut self) -> usize {
        self.clients.counts().sum()
    }

    fn join<L: Library>(&mut self, clients: usize) -> Outcome<()> {
        let invitation = self.server.receive()?;
        let (start, mut joined) = (Instant::now(), 0);
        while joined < clients {
            if start.elapsed() > PATIENCE {
                return Err(format!("only {joined} of {clients} clients got in").into());
            }
            for _ in self.clients.len()..clients.min(joined + JOINING_AT_ONCE) {
                self.clients.add::<L>(&invitation)?;
            }
            joined = self.step(Request::Rest)?.clients;
        }
        Ok(())
    }

    fn step(&mut self, request: Request) -> Outcome<Progress> {
        let progress = self.server.ask(request)?;
        self.clients.update()?;
        Ok(progress)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::{everstate::Everstate, replicon::Replicon};

    #[test]
    fn clients_that_are_behind_the_server_fail_the_check() {
        fn case<L: Library>() {
            let mut game = Game::start::<L>(Remote::thread::<L>(), 3, 1000).unwrap();
            game.play(10).unwrap();
            game.check().unwrap();
            assert!((30..300).contains(&game.seen()));

            let mut ahead = Game::start::<L>(Remote::thread::<L>(), 3, 1000).unwrap();
            ahead.play(11).unwrap();
            let source = ahead.server.ask(Request::Describe).unwrap();
            let error = game.clients.check(&source).unwrap_err().to_string();
            assert!(error.starts_with("on client"), "{error}");
        }
        case::<Everstate>();
        case::<Replicon>();
    }
}
