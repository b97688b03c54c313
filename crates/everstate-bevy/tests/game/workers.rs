//! Several servers that share one world.

mod balancing;
mod failing;
mod handing;
mod players;
mod races;
mod sharing;
mod simulation;

use bevy_app::App;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    land::{Roam, chunk, walkers},
    log,
    site::Site,
};

/// Logs what a worker or a client is told when things go wrong.
fn troubles(app: &mut App) {
    walkers(app);
    log(app, |closed: &WorldClosed| {
        format!("closed: {:?}, rejoins: {}", closed.error, closed.is_rejoining)
    });
    log(app, |_: &ConnectionLost| "lost".into());
    log(app, |_: &Moved| "moved".into());
}

/// The worker `a` with the root and the chunk 0, and `b` with the chunk 1.
fn pair(game: &mut TestGame, site: &Site<'_>) -> [Peer; 2] {
    let [a, b] = ["a", "b"].map(|name| site.start(game, name));
    game.pin(a, chunk(0));
    game.pin(b, chunk(1));
    game.run(40);
    [a, b]
}
