//! Scopes, containers, carriers and scenes, for a server that has its world to itself.

pub(crate) mod carriers;
mod containers;
#[cfg(feature = "files")]
mod files;
mod players;
mod poses;
mod reading;
mod retiring;
pub(crate) mod scenes;

use bevy_app::App;
use everstate_bevy::prelude::*;

use crate::fixture::log;

fn name(container: &Container) -> String {
    let id = container.as_chunk().map_or(container.id().into(), |it| it.to_string());
    [container.scope(), &id].join(":")
}

/// Logs what becomes of every container.
fn watch(app: &mut App) {
    log(app, |it: &ContainerLoaded| format!("+{} {}", name(&it.container), it.restored));
    log(app, |it: &ContainerUnloaded| format!("-{}", name(&it.container)));
    log(app, |it: &ContainerFailed| format!("!{} {}", name(&it.container), it.error));
    log(app, |it: &Retired| format!("retired {}", name(&it.container)));
}
