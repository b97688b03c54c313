//! Saves that pass from one build of a game to another.

mod changes;
mod check;
mod migrations;
mod prefabs;
mod resources;
mod unknown;

use bevy_app::App;
use bevy_ecs::{component::Mutable, prelude::*};
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::explicit_game;
use crate::fixture::{Disk, Log, Look};

/// One build of a game, with its world open.
struct Build {
    game: TestGame,
    server: Peer,
}

impl Build {
    fn open(disk: &Disk, register: impl Fn(&mut App) -> &mut App + 'static) -> Self {
        Self::open_with(disk.server(), register)
    }

    fn open_with(setup: WorldSetup, register: impl Fn(&mut App) -> &mut App + 'static) -> Self {
        let mut game = explicit_game(1, move |app| {
            register(app).init_resource::<Log>();
            app.add_observer(|on: On<WorldOpened>, mut log: ResMut<Log>| {
                log.0.extend(on.unreadable.iter().map(|(key, cause)| format!("{key}: {cause}")));
                log.0.extend(on.notes.iter().map(summary));
            });
            app.add_observer(|on: On<DataLost>, mut log: ResMut<Log>| {
                log.0.push(summary(&on.note))
            });
            app.add_observer(|on: On<WorldClosed>, mut log: ResMut<Log>| {
                log.0.extend(on.error.iter().map(ToString::to_string));
            });
        });
        Self { server: game.serve(setup), game }
    }

    fn of<C: everstate_bevy::Writable + Stateful<everstate_bevy::Bevy>>(disk: &Disk) -> Self {
        Self::open(disk, |app| app.track::<C>())
    }

    fn world(&mut self) -> &mut World {
        &mut self.game[self.server]
    }

    fn spawn(&mut self, key: &str, bundle: impl Bundle) -> Entity {
        self.game.commands(self.server, |commands| commands.load_or_spawn(key, bundle));
        self.game.run(3);
        self.find(key)
    }

    #[track_caller]
    fn find(&self, key: &str) -> Entity {
        self.game.everstate(self.server).find(key).expect("it is loaded")
    }

    #[track_caller]
    fn get<C: Component>(&self, key: &str) -> Option<&C> {
        self.game[self.server].get(self.find(key))
    }

    /// Changes a component, and lets a tick pass.
    #[track_caller]
    fn edit<C: Component<Mutability = Mutable>>(&mut self, key: &str, edit: impl FnOnce(&mut C)) {
        let entity = self.find(key);
        edit(&mut self.game.edit::<C>(self.server, entity));
        self.game.step();
    }

    fn report(&mut self) -> Vec<String> {
        self.game.take_log(self.server)
    }

    fn close(mut self) {
        self.report();
        self.game.close(self.server);
        assert_eq!(self.report(), [""; 0]);
    }
}

fn summary(note: &everstate_bevy::evolution::Note) -> String {
    let dot = if note.field.is_empty() { "" } else { "." };
    format!("{:?} {}{dot}{} in {}", note.kind, note.component, note.field, note.keys.join(" "))
}

/// A store with one entity, `it`, saved by a build that tracks only this component.
fn saved<C: everstate_bevy::Writable + Stateful<everstate_bevy::Bevy>>(component: C) -> Disk {
    let disk = Disk::default();
    let mut build = Build::of::<C>(&disk);
    build.spawn("it", component);
    build.close();
    disk
}

/// Declares a version of a component, under the name that all its versions share.
macro_rules! component {
    ($type:ident $name:literal $(, $option:ident = $value:literal)* { $($fields:tt)* }) => {
        #[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
        #[stateful(name = $name $(, $option = $value)*)]
        #[persist]
        struct $type { $($fields)* }
    };
}

use component;
