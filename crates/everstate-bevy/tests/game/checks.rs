//! The server's check of what an owner writes.

use std::time::Duration;

use bevy_app::Update;
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use everstate_bevy::{
    blob,
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Disk, Look, Tag, game_with, log, seeds};

#[derive(Component, Stateful, Default, Clone)]
#[require(Replicated)]
struct Ship {
    #[persist]
    #[sync(from = owner, check = limit, event = Throttled(new), on_server)]
    throttle: f32,
    #[sync]
    most: f32,
    #[sync(from = owner, check = allow)]
    #[value(non_finite)]
    trim: f32,
    #[sync(from = owner, check = allow)]
    escorts: EntityHashSet,
    #[sync(from = owner)]
    horn: u32,
}

impl Ship {
    fn limit(&self, new: f32) -> Option<f32> {
        (new >= 0.0).then(|| new.min(self.most))
    }

    fn allow<T>(&self, new: T) -> Option<T> {
        Some(new)
    }
}

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[sync(from = owner, check = shift)]
enum Gear {
    #[default]
    Neutral,
    Ahead,
    Astern,
}

impl Gear {
    fn shift(&self, new: Self) -> Option<Self> {
        (*self == Self::Neutral || new == Self::Neutral).then_some(new)
    }
}

/// A server, an owner and an observer.
fn fleet(seed: u64, setup: WorldSetup) -> (TestGame, [Peer; 3]) {
    let mut game = game_with(seed, |app| {
        app.track::<Ship>().track::<Gear>();
        log(app, |hook: &Throttled| format!("{} {:?}", hook.new, hook.cause));
        let watch = |ship: Single<(&Ship, Has<Owned>)>| {
            let (ship, is_owned) = *ship;
            assert!(is_owned || (0.0..=10.0).contains(&ship.throttle), "a system saw a bad value");
        };
        app.add_systems(Update, watch);
    });
    let peers = [game.serve(setup), game.join("a"), game.join("b")];
    let owner = Owner(game.client_id(peers[0], "a"));
    let ship = Ship { most: 10.0, ..Ship::default() };
    game[peers[0]].spawn((ship, Gear::Neutral, Persistent, owner));
    game.run(4);
    game.network().set_conditions(delayed());
    (game, peers)
}

fn delayed() -> Conditions {
    Conditions::default().delay(Duration::from_millis(100))
}

fn ship(game: &mut TestGame, peer: Peer) -> Mut<'_, Ship> {
    let entity = game.single::<Ship>(peer);
    game.edit(peer, entity)
}

fn throttles(game: &mut TestGame, peers: [Peer; 3]) -> [f32; 3] {
    peers.map(|peer| game.only::<Ship>(peer).throttle)
}

#[test]
fn hooks_hear_only_of_what_was_stored() {
    for setup in [WorldSetup::server(), WorldSetup::host()] {
        let (mut game, peers) = fleet(1, setup);
        // What is written, what is kept, and whether that is news to the others and to the owner.
        for (written, kept, is_change, is_sent_back) in [
            (4.0, 4.0, true, false),
            (-1.0, 4.0, false, true),
            (f32::NAN, 4.0, false, true),
            (50.0, 10.0, true, true),
            (99.0, 10.0, false, true),
            (3.0, 3.0, true, false),
        ] {
            ship(&mut game, peers[1]).throttle = written;
            game.run(30);
            assert_eq!(throttles(&mut game, peers), [kept; 3], "after {written}");
            let told = [is_change, is_sent_back, is_change]
                .map(|is_told| Vec::from_iter(is_told.then(|| format!("{kept} Update"))));
            assert_eq!(peers.map(|peer| game.take_log(peer)), told, "after {written}");
        }
    }
}

#[test]
fn all_end_on_an_accepted_value_on_a_bad_network() {
    for seed in 0..seeds() {
        let (mut game, peers) = fleet(seed, WorldSetup::server());
        let jitter = Duration::from_millis(80);
        game.network().set_conditions(delayed().loss(0.3).duplication(0.1).jitter(jitter));
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..40 {
            let written = random.choice([-1.0, f32::NAN, 99.0, 1.0, 2.0, 10.0]).unwrap();
            ship(&mut game, peers[1]).throttle = written;
            game.run(random.usize(1..8));
        }
        game.run(150);
        let ended = throttles(&mut game, peers);
        assert_eq!(ended, [ended[0]; 3], "seed {seed}");
        for peer in [peers[0], peers[2]] {
            let heard = game.take_log(peer);
            let is_accepted =
                |line: &String| ["1 Update", "2 Update", "10 Update"].contains(&&**line);
            assert!(!heard.is_empty() && heard.iter().all(is_accepted), "seed {seed}: {heard:?}");
        }
    }
}

#[test]
fn a_refused_value_is_never_saved() {
    let disk = Disk::default();
    let (mut game, [server, owner, _]) = fleet(1, disk.server());
    ship(&mut game, owner).throttle = 50.0;
    let mut saved = Vec::new();
    for _ in 0..20 {
        game.save(server);
        let record = disk.records().pop().unwrap();
        let bytes = blob::entry(&record.state, "Ship.throttle").unwrap();
        saved.push(f32::from_le_bytes(bytes[..].try_into().unwrap()));
    }
    saved.dedup();
    assert_eq!(saved, [0.0, 10.0]);
}

#[test]
fn a_rejection_leaves_the_other_fields_of_the_write_alone() {
    let (mut game, peers) = fleet(1, WorldSetup::server());
    let mut written = ship(&mut game, peers[1]);
    (written.throttle, written.trim, written.horn) = (-1.0, 2.0, 3);
    game.run(30);
    let ships = peers.map(|peer| game.only::<Ship>(peer));
    assert_eq!(ships.map(|ship| (ship.throttle, ship.trim, ship.horn)), [(0.0, 2.0, 3); 3]);
}

/// Were the first write taken for a corrected one, the server's answer would undo the second.
#[test]
fn an_accepted_nan_or_set_is_not_sent_back() {
    let (mut game, peers @ [server, owner, _]) = fleet(1, WorldSetup::server());
    // They arrive in reverse, so that the owner's handles sort differently from the server's.
    let escorts: Vec<_> = (0..4).map(|tag| game[server].spawn(Tag(tag)).id()).collect();
    for entity in escorts.into_iter().rev() {
        game[server].entity_mut(entity).insert(Replicated);
        game.run(10);
    }
    let copies = game.all::<Tag>(owner);
    let mut written = ship(&mut game, owner);
    (written.trim, written.escorts) = (f32::NAN, copies.iter().copied().collect());
    game.step();
    let mut written = ship(&mut game, owner);
    written.trim = 1.0;
    written.escorts.remove(&copies[0]);
    game.run(30);
    let ships = peers.map(|peer| game.only::<Ship>(peer));
    assert_eq!(ships.map(|ship| (ship.trim, ship.escorts.len())), [(1.0, 3); 3]);
}

#[test]
fn the_servers_own_write_is_not_checked() {
    let (mut game, peers) = fleet(1, WorldSetup::host());
    let mut written = ship(&mut game, peers[0]);
    (written.throttle, written.most) = (9.0, 5.0);
    game.run(30);
    assert_eq!(throttles(&mut game, peers), [9.0; 3]);
}

#[test]
fn a_check_sees_the_old_value_also_of_an_enum() {
    let (mut game, peers) = fleet(1, WorldSetup::server());
    let entity = game.single::<Gear>(peers[1]);
    for (written, kept) in
        [(Gear::Ahead, Gear::Ahead), (Gear::Astern, Gear::Ahead), (Gear::Neutral, Gear::Neutral)]
    {
        *game.edit::<Gear>(peers[1], entity) = written;
        game.run(30);
        assert_eq!(peers.map(|peer| game.only::<Gear>(peer)), [kept; 3]);
    }
}

#[test]
fn a_value_of_the_servers_does_not_come_back_as_the_owners_write() {
    let (mut game, peers @ [server, owner, _]) = fleet(1, WorldSetup::server());
    // The check would make this 5.
    ship(&mut game, server).most = 5.0;
    ship(&mut game, server).throttle = 8.0;
    for _ in 0..20 {
        ship(&mut game, owner).horn += 1;
        game.step();
    }
    game.run(10);
    assert_eq!((throttles(&mut game, peers), ship(&mut game, server).horn), ([8.0; 3], 20));
}
