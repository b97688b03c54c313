//! Bevy's states: the world's status, and a state that is a part of the world.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_state::{app::StatesPlugin, prelude::*};
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{Disk, Log, Tag, game_with, tags};

#[derive(States, Value, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Hour {
    #[default]
    Day,
    Night,
}

#[derive(SubStates, Value, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[source(Hour = Hour::Night)]
enum Moon {
    #[default]
    New,
    Full,
}

fn note_entering<S: States>(app: &mut App, state: S) {
    let line = format!("{state:?}");
    app.add_systems(OnEnter(state), move |mut log: ResMut<Log>| log.0.push(line.clone()));
}

fn game() -> TestGame {
    game_with(1, |app| {
        app.add_plugins(StatesPlugin).init_state::<Hour>().add_sub_state::<Moon>();
        app.track_state::<Hour>().track_state::<Moon>();
        note_entering(app, Hour::Night);
    })
}

fn set<S: bevy_state::state::FreelyMutableState>(game: &mut TestGame, peer: Peer, state: S) {
    game[peer].resource_mut::<NextState<S>>().set(state);
    game.run(4);
}

fn sky(game: &TestGame, peer: Peer) -> (Hour, Option<Moon>) {
    (
        **game[peer].resource::<State<Hour>>(),
        game[peer].get_resource::<State<Moon>>().map(|moon| **moon),
    )
}

fn reopen(game: &mut TestGame, peer: Peer, setup: WorldSetup) {
    game.commands(peer, |commands| commands.close_world());
    game.run(5);
    game.open(peer, setup);
    game.run(2);
}

#[test]
fn the_status_is_a_state_that_follows_the_world() {
    let mut game = game_with(1, |app| {
        app.add_plugins(StatesPlugin).finish();
        [Status::Opening, Status::Open].into_iter().for_each(|status| note_entering(app, status));
    });
    let server = game.serve(Disk::default().server());
    let hud = game[server].spawn(DespawnOnExit(Status::Open)).id();
    set(&mut game, server, Status::Closed);
    assert_eq!(game[server].resource::<Log>().0.last().unwrap(), "Open");
    assert!(game[server].get_entity(hud).is_ok());
    game.commands(server, |commands| commands.close_world());
    game.run(5);
    assert_eq!(**game[server].resource::<State<Status>>(), Status::Closed);
    assert!(game[server].get_entity(hud).is_err());
}

#[test]
fn a_tracked_state_reaches_clients_and_outlives_a_restart() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, early) = (game.serve(disk.server()), game.join("early"));
    set(&mut game, server, Hour::Night);
    set(&mut game, server, Moon::Full);
    let late = game.join("late");
    set(&mut game, early, Hour::Day);
    for peer in [server, early, late] {
        assert_eq!(sky(&game, peer), (Hour::Night, Some(Moon::Full)));
        assert_eq!(game[peer].resource::<Log>().0, ["Night"]);
    }
    game.commands(server, |commands| commands.close_world());
    game.run(5);
    let next = game.serve(disk.server());
    game.run(2);
    assert_eq!(sky(&game, next), (Hour::Night, Some(Moon::Full)));
}

#[test]
fn one_worlds_state_does_not_leak_into_another() {
    let (mut game, [day, night]) = (game(), [Disk::default(), Disk::default()]);
    let server = game.add();
    game.open(server, day.server());
    reopen(&mut game, server, night.server());
    set(&mut game, server, Hour::Night);
    for (disk, hour) in [(&day, Hour::Day), (&night, Hour::Night), (&day, Hour::Day)] {
        reopen(&mut game, server, disk.server());
        assert_eq!(sky(&game, server).0, hour);
    }
}

#[test]
fn leaving_a_state_of_the_worlds_own_deletes_what_is_scoped_to_it() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.add();
    game.open(server, disk.server());
    game[server].spawn((Tag(1), Persistent, DespawnOnExit(Hour::Day)));
    game[server].spawn((Tag(2), Persistent));
    game.run(20);
    set(&mut game, server, Hour::Night);
    reopen(&mut game, server, disk.server());
    assert_eq!(tags(&mut game, server), [2]);
}

#[test]
fn a_sub_state_that_ends_with_its_parent_starts_afresh_and_without_its_entities() {
    for reopens in [false, true] {
        let (mut game, disk) = (game(), Disk::default());
        let server = game.add();
        game.open(server, disk.server());
        set(&mut game, server, Hour::Night);
        set(&mut game, server, Moon::Full);
        game[server].spawn((Tag(1), Persistent, DespawnOnExit(Moon::Full)));
        game.run(20);
        set(&mut game, server, Hour::Day);
        if reopens {
            reopen(&mut game, server, disk.server());
        }
        set(&mut game, server, Hour::Night);
        assert_eq!(sky(&game, server), (Hour::Night, Some(Moon::New)));
        assert_eq!(tags(&mut game, server), [0; 0]);
    }
}

#[test]
fn a_sub_state_of_an_untracked_state_keeps_its_value_and_its_entities() {
    let mut game = game_with(1, |app| {
        app.add_plugins(StatesPlugin).init_state::<Hour>().add_sub_state::<Moon>();
        app.track_state::<Moon>();
    });
    let (server, disk) = (game.add(), Disk::default());
    game.open(server, disk.server());
    set(&mut game, server, Hour::Night);
    set(&mut game, server, Moon::Full);
    game[server].spawn((Tag(1), Persistent, DespawnOnExit(Moon::Full)));
    game.run(20);
    set(&mut game, server, Hour::Day);
    reopen(&mut game, server, disk.server());
    set(&mut game, server, Hour::Night);
    assert_eq!((sky(&game, server).1, tags(&mut game, server)), (Some(Moon::Full), vec![1]));
}
