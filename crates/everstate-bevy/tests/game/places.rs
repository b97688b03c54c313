//! Scopes, containers, carriers and scenes, for a server that has its world to itself.

mod ancestors;
mod budget;
pub(crate) mod carriers;
mod containers;
#[cfg(feature = "files")]
mod files;
mod levels;
#[cfg(feature = "files")]
mod packed;
mod patches;
mod players;
mod poses;
mod reading;
mod retiring;
pub(crate) mod scenes;

use bevy_app::App;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{Disk, Look, land, log, site::game_on_land};

fn name(container: &Container) -> String {
    let id = container.as_chunk().map_or(container.id().into(), |chunk| chunk.to_string());
    [container.scope(), &id].join(":")
}

/// Logs what becomes of every container.
fn watch(app: &mut App) {
    log(app, |loaded: &ContainerLoaded| {
        format!("+{} {}", name(&loaded.container), loaded.entities.len())
    });
    log(app, |unloaded: &ContainerUnloaded| format!("-{}", name(&unloaded.container)));
    log(app, |failed: &ContainerFailed| format!("!{} {}", name(&failed.container), failed.error));
    log(app, |retired: &Retired| format!("retired {}", name(&retired.container)));
}

fn on_disk(more: impl Fn(&mut App) + 'static) -> (TestGame, Disk, Peer) {
    let (mut game, disk) = (game_on_land(1, more), Disk::default());
    let server = game.serve(disk.server().places(land::places()));
    (game, disk, server)
}

fn reopen(game: &mut TestGame, server: Peer, disk: &Disk) -> Peer {
    game.close(server);
    game.serve(disk.server().places(land::places()))
}

fn with_no_store(more: impl Fn(&mut App) + 'static) -> (TestGame, Peer) {
    let mut game = game_on_land(1, more);
    let server = game.serve(WorldSetup::server().places(land::places()));
    (game, server)
}
