//! World files.

mod columns;
mod damage;
pub(crate) mod format;

mod keeping;
mod limits;
mod loading;
mod running;
mod saving;
mod stores;

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};
use tempfile::TempDir;

use crate::fixture::{Log, Look, game_with, log};

/// A folder of saves.
struct Saves(TempDir);

impl Saves {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn running(&self, name: &str) -> WorldSetup {
        WorldSetup::server().file(self.path(name))
    }
}

#[derive(Resource, Default)]
struct Outcomes {
    saved: Vec<FileSaved>,
    loaded: Vec<FileLoaded>,
    failed: Vec<FileFailed>,
}

/// The usual game, which notes what becomes of its files, and logs why its world closes.
fn game(more: impl Fn(&mut App) + 'static) -> TestGame {
    game_with(1, move |app| {
        observe(app);
        more(app);
    })
}

fn observe(app: &mut App) {
    app.init_resource::<Outcomes>().init_resource::<Log>();
    app.add_observer(|on: On<FileSaved>, mut all: ResMut<Outcomes>| all.saved.push(on.clone()));
    app.add_observer(|on: On<FileLoaded>, mut all: ResMut<Outcomes>| all.loaded.push(on.clone()));
    app.add_observer(|on: On<FileFailed>, mut all: ResMut<Outcomes>| all.failed.push(on.clone()));
    log(app, |closed: &WorldClosed| {
        closed.error.as_ref().map_or("closed".into(), ToString::to_string)
    });
}

trait Files {
    fn save_file(&mut self, peer: Peer, request: SaveFile) -> Result<FileSaved, String>;
    fn load_file(&mut self, peer: Peer, request: LoadFile) -> Result<FileLoaded, String>;
}

fn outcome<T>(
    game: &mut TestGame,
    peer: Peer,
    list: fn(&mut Outcomes) -> &mut Vec<T>,
) -> Result<T, String> {
    game.until(|game| {
        let mut all = game[peer].resource_mut::<Outcomes>();
        !list(&mut all).is_empty() || !all.failed.is_empty()
    });
    let mut all = game[peer].resource_mut::<Outcomes>();
    list(&mut all).pop().ok_or_else(|| all.failed.remove(0).error.kind.to_string())
}

impl Files for TestGame {
    fn save_file(&mut self, peer: Peer, request: SaveFile) -> Result<FileSaved, String> {
        self.commands(peer, |commands| commands.save_world(request));
        outcome(self, peer, |all| &mut all.saved)
    }

    fn load_file(&mut self, peer: Peer, request: LoadFile) -> Result<FileLoaded, String> {
        self.commands(peer, |commands| commands.load_world(request));
        outcome(self, peer, |all| &mut all.loaded)
    }
}

/// By key.
pub(crate) fn records(path: &Path) -> Vec<Record> {
    let mut all = Vec::new();
    let keep = |record| {
        all.push(record);
        ControlFlow::Continue(())
    };
    WorldFile::open(path).unwrap().records(keep).unwrap();
    all.retain(Record::is_entity);
    all.sort_by(|a, b| a.key.cmp(&b.key));
    all
}
