//! Heroes shove crates, gather gems and shoot them off each other: alone, as a host or on a server.
//!
//! `arena` opens the menu, `arena INVITATION` joins a game, and `arena --server` needs no window.

mod hud;
mod menu;
mod rules;
mod view;

use std::time::Duration;

use bevy::{app::ScheduleRunnerPlugin, log::LogPlugin, prelude::*};
use everstate_bevy::prelude::*;

/// Where a host or a server listens.
fn address() -> String {
    std::env::var("ARENA_ADDRESS").unwrap_or("0.0.0.0:7777".into())
}

fn main() -> AppExit {
    let (mut app, argument) = (App::new(), argument());
    if argument.as_deref() == Some("--server") {
        let frames = ScheduleRunnerPlugin::run_loop(Duration::from_secs(1) / 60);
        app.add_plugins((MinimalPlugins.set(frames), LogPlugin::default(), TransformPlugin));
        app.add_plugins(
            WorldSetup::server().file("arena/server.world").listen(address()).browsers(),
        );
    } else {
        let window = Window { title: "Arena".into(), fit_canvas_to_parent: true, ..default() };
        let window = WindowPlugin { primary_window: Some(window), ..default() };
        app.add_plugins((DefaultPlugins.set(window), EverstatePlugin));
        app.add_plugins((hud::plugin, menu::plugin, view::plugin));
        app.insert_resource(menu::Invitation(argument));
    }
    app.add_plugins(rules::plugin).run()
}

/// A page's argument is the end of its address, as in `index.html?INVITATION`.
fn argument() -> Option<String> {
    cfg_select! {
        target_family = "wasm" => Some(web_sys::window()?.location().href().ok()?.split_once('?')?.1.into()),
        _ => std::env::args().nth(1),
    }
}
