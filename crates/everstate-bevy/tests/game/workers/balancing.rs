//! Workers even out the time that their ticks take.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bevy_app::{App, Update};
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Look, Tag,
    land::{chunk, middle, thing},
    site::{Site, game_on_land},
    tags,
};

/// The time of an app's latest frame, and how long that has worked.
type Work = Arc<Mutex<(Duration, Duration)>>;

/// Starts a worker on whose clock each tagged entity takes this long in each frame.
fn start(game: &mut TestGame, site: &Site<'_>, name: &str, cost: Duration) -> Peer {
    let (peer, work, network) = (game.add(), Work::default(), game.network().clone());
    let (frame, time) = (work.clone(), network.clone());
    game.app(peer).add_systems(Update, move |all: Query<&Tag>| {
        *frame.lock().unwrap() = (time.now(), cost * all.iter().len() as u32);
    });
    let setup = game.serving_at(name, site.worker(name)).clock(move || {
        let (frame, worked) = *work.lock().unwrap();
        network.now().max(frame + worked)
    });
    game.open(peer, setup);
    peer
}

/// Twelve chunks that every worker asks for, each with so many things.
fn world(things: fn(i32) -> u32) -> impl Fn(&mut App) {
    move |app| {
        app.add_observer(move |_: On<NewWorld>, mut commands: Commands| {
            commands.spawn_batch(
                (0..12).flat_map(move |x| (0..things(x)).map(move |_| thing(0, middle(x)))),
            );
        });
        app.add_observer(|_: On<WorldOpened>, mut commands: Commands| {
            (0..12).for_each(|x| commands.load_container(chunk(x)));
        });
    }
}

/// Returns how many things each of two workers has in the end, and checks that they then stay put.
fn settle(things: fn(i32) -> u32, micros: [u64; 2]) -> [usize; 2] {
    let mut game = game_on_land(1, world(things));
    let site = Site::in_memory(&game);
    let workers = [0, 1].map(|index| {
        start(&mut game, &site, ["a", "b"][index], Duration::from_micros(micros[index]))
    });
    game.run(60 * 30);
    let containers = |game: &TestGame| workers.map(|worker| game.everstate(worker).containers());
    let settled = containers(&game);
    for _ in 0..20 {
        game.run(30);
        assert_eq!(containers(&game), settled);
    }
    workers.map(|worker| tags(&mut game, worker).len())
}

#[test]
fn a_slow_machine_gets_less_of_the_world() {
    let [fast, slow] = settle(|_| 5, [200, 600]);
    assert!(fast + slow == 60 && (10..=20).contains(&slow), "{fast} and {slow}");
}

#[test]
fn crowded_containers_are_spread_out() {
    let [a, b] = settle(|x| if x < 4 { 20 } else { 1 }, [250; 2]);
    assert!(a + b == 88 && a.abs_diff(b) <= 12, "{a} and {b}");
}

#[test]
fn a_container_that_is_most_of_the_work_is_not_passed_around() {
    let [a, b] = settle(|x| if x == 0 { 60 } else { 1 }, [300; 2]);
    assert!(a + b == 71 && a.max(b) <= 64, "{a} and {b}");
}

#[test]
fn a_worker_that_starts_again_gets_its_share_again() {
    let (mut game, cost) = (game_on_land(1, world(|_| 5)), Duration::from_micros(300));
    let site = Site::in_memory(&game);
    start(&mut game, &site, "a", cost);
    for _ in 0..3 {
        let b = start(&mut game, &site, "b", cost);
        game.until(|game| tags(game, b).len() >= 20);
        game.close(b);
        game.crash(b);
        game.run(90);
    }
}
