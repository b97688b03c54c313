use std::time::Duration;

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};

use super::{
    poses::{QUARTER, assert_near},
    reopen, watch,
};
use crate::fixture::{
    Disk, Look, Tag,
    land::{self, At, Roam, at, chunk, middle, thing},
    log,
    site::{game_on_land, on_each_store},
    tags,
};

/// A ship 1 that is turned, with a cart 2 that has a crate 3 in it and a wheel 4 as a part.
pub(crate) fn convoy(game: &mut TestGame, server: Peer, x: f32) -> [Entity; 4] {
    let ship = game[server].spawn(thing(1, x)).id();
    game.edit::<At>(server, ship).rotation = QUARTER;
    let cart = game[server].spawn((thing(2, 10.0), Cargo, ChildOf(ship))).id();
    let load = game[server].spawn((thing(3, 1.0), Cargo, ChildOf(cart))).id();
    let wheel = game[server].spawn((thing(4, 0.5), ChildOf(cart))).id();
    game.step();
    [ship, cart, load, wheel]
}

#[track_caller]
pub(crate) fn assert_convoy(game: &mut TestGame, peer: Peer, x: f32) {
    let found = [1, 2, 3, 4].map(|tag| {
        let entity = game.tagged(peer, tag);
        (game.carrier(peer, tag), game.x(peer, entity))
    });
    assert_eq!(found, [(None, x), (Some(1), 10.0), (Some(2), 1.0), (Some(2), 0.5)]);
}

#[test]
fn nested_cargo_is_saved_against_its_carrier_and_restored_outermost_first() {
    let more = |app: &mut bevy_app::App| {
        app.add_observer(
            |on: On<StartServer>, tags: Query<&Tag>, mut log: ResMut<crate::fixture::Log>| {
                log.0.push(tags.get(on.entity).unwrap().0.to_string());
            },
        );
    };
    on_each_store(more, |game, site| {
        let server = game.serve(site.server());
        let keys = convoy(game, server, middle(3)).map(|entity| game.key(server, entity));
        let server = site.restart(game, server);
        let [ship, cart, load, _] = keys.each_ref().map(|key| site.record(key));
        assert_eq!((ship.container(), ship.position), (Some(chunk(3)), [middle(0), 0.0, 0.0]));
        assert_eq!((cart.container(), cart.carrier_key), (None, ship.key));
        assert_eq!((load.position, load.carrier_key), ([1.0, 0.0, 0.0], cart.key));

        game.pin(server, chunk(3));
        assert_eq!(game.take_log(server)[..2], ["1", "2"]);
        assert_convoy(game, server, middle(3));
        let cargo =
            game.all::<Cargo>(server).into_iter().map(|entity| game.get::<Tag>(server, entity).0);
        assert_eq!(cargo.sum::<u32>(), 2 + 3);
    });
}

#[test]
fn a_carrier_takes_its_cargo_from_chunk_to_chunk() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        [0, 1].into_iter().for_each(|x| game.pin(server, chunk(x)));
        let [ship, _, load, _] = convoy(game, server, middle(0));
        game.save(server);
        game.walk(server, ship, middle(1));
        game.save(server);
        assert_eq!(game.everstate(server).container(load), Some(chunk(1)));
        game.crash(server);
        let server = game.serve(site.server());
        game.pin(server, chunk(1));
        assert_convoy(game, server, middle(1));
    });
}

#[test]
fn a_destroyed_carrier_leaves_its_cargo_in_its_place_whether_that_is_loaded_or_not() {
    for is_loaded in [true, false] {
        on_each_store(watch, |game, site| {
            let server = game.serve(site.server());
            game.pin(server, chunk(2));
            let [ship, cart, ..] = convoy(game, server, middle(2));
            if !is_loaded {
                game.unload(server, cart);
            }
            game.save(server);
            let commits = site.faults("").commits();
            game[server].despawn(ship);
            game.save(server);
            assert_eq!((site.faults("").commits() - commits, site.records().len()), (1, 3));

            game.crash(server);
            let server = game.serve(site.server());
            game.pin(server, chunk(2));
            assert_eq!([2, 3, 4].map(|tag| game.carrier(server, tag)), [None, Some(2), Some(2)]);
            let cart = game.tagged(server, 2);
            assert_near(game.get::<At>(server, cart).position, [middle(2), 10.0, 0.0]);
            assert_eq!(game.get::<At>(server, cart).rotation, QUARTER);
        });
    }
}

#[test]
fn cargo_of_a_destroyed_carrier_stays_aboard_what_carried_that() {
    for is_loaded in [true, false] {
        on_each_store(watch, |game, site| {
            let server = game.serve(site.server());
            game.pin(server, chunk(0));
            let [_, cart, load, _] = convoy(game, server, middle(0));
            if !is_loaded {
                game.unload(server, load);
                game.step();
            }
            game[server].despawn(cart);
            let server = site.restart(game, server);
            game.pin(server, chunk(0));
            let load = game.tagged(server, 3);
            assert_eq!(tags(game, server), [1, 3]);
            assert_eq!((game.carrier(server, 3), game.x(server, load)), (Some(1), 11.0));
        });
    }
}

#[test]
fn cargo_outlives_two_carriers_that_end_in_one_tick() {
    for is_loaded in [true, false] {
        on_each_store(watch, |game, site| {
            let server = game.serve(site.server());
            let [ship, cart, load, _] = convoy(game, server, 5.0);
            game[server].entity_mut(ship).insert((Scope::new("sea"), InContainer::named("bay")));
            game.save(server);
            if !is_loaded {
                game.unload(server, load);
                game.save(server);
            }
            [ship, cart].into_iter().for_each(|entity| _ = game[server].despawn(entity));
            let server = site.restart(game, server);
            game.pin(server, Container::named("bay").in_scope("sea"));
            assert_eq!(tags(game, server), [3]);
            assert_near(game.only::<At>(server).position, [5.0, 11.0, 0.0]);
        });
    }
}

#[test]
fn cargo_that_was_unloaded_alone_is_loaded_by_key_into_its_carrier() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        let [_, cart, ..] = convoy(game, server, middle(0));
        let key = game.key(server, cart);
        game.unload(server, cart);
        game.save(server);
        assert_eq!(tags(game, server), [1]);
        game.commands(server, |commands| commands.load(&key));
        game.meet(server, &key);
        assert_convoy(game, server, middle(0));

        let server = site.restart(game, server);
        game.commands(server, |commands| commands.load(&key));
        game.meet(server, &key);
        assert_convoy(game, server, middle(0));
    });
}

#[test]
fn a_carrier_is_never_saved_inside_itself() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        let [ship, _, load, _] = convoy(game, server, middle(0));
        game[server].entity_mut(ship).insert((Cargo, ChildOf(load)));
        game.save(server);
        game.crash(server);
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        assert_convoy(game, server, middle(0));
    });
}

#[test]
fn two_carriers_can_change_roles_in_one_tick() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        let [ship, cart, ..] = convoy(game, server, middle(0));
        game.save(server);
        game[server].entity_mut(ship).insert((Cargo, ChildOf(cart)));
        game[server].entity_mut(cart).remove::<ChildOf>();
        let server = site.restart(game, server);
        game.pin(server, chunk(0));
        assert_eq!([1, 2, 3].map(|tag| game.carrier(server, tag)), [Some(2), None, Some(2)]);
    });
}

#[test]
fn imported_records_that_carry_each_other_hang_nothing_up() {
    let more = |app: &mut _| log(app, |failed: &LoadFailed| failed.error.to_string());
    on_each_store(more, |game, site| {
        let carried = |(key, by): (&str, &str)| {
            let mut record = Record::new(key);
            record.carrier_key = by.into();
            record
        };
        site.import([("a", "b"), ("b", "a")].map(carried));
        let server = game.serve(site.server());
        game.commands(server, |commands| commands.load("a"));
        game.run(10);
        let log = game.take_log(server);
        assert!(log.len() == 1 && log[0].contains("\"b\""), "{log:?}");
        assert_eq!(site.records().len(), 2);
    });
}

#[test]
fn cargo_nests_a_hundred_deep() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        let mut carrier = game[server].spawn(thing(0, 1.0)).id();
        for tag in 1..=100 {
            carrier = game[server].spawn((thing(tag, 1.0), Cargo, ChildOf(carrier))).id();
        }
        let server = site.restart(game, server);
        game.pin(server, chunk(0));
        assert!((1..=100).all(|tag| game.carrier(server, tag) == Some(tag - 1)));
    });
}

#[test]
fn unloaded_cargo_outlives_a_carrier_that_ends_aboard_one_that_was_never_saved() {
    let (mut game, disk) = (game_on_land(1, |_| {}), Disk::default());
    let setup = disk.server().places(land::places()).checkpoint_interval(Duration::from_secs(5));
    let server = game.serve(setup);
    let cart = game[server].spawn(thing(1, middle(0))).id();
    let load = game[server].spawn((thing(2, 1.0), Cargo, ChildOf(cart))).id();
    game.step();
    game.unload(server, load);
    game.save(server);
    let raft = game[server].spawn(thing(3, middle(0))).id();
    game[server].entity_mut(cart).insert((ChildOf(raft), at(1.0)));
    game.step();
    game[server].despawn(raft);
    let server = reopen(&mut game, server, &disk);
    game.pin(server, chunk(0));
    assert_eq!(tags(&mut game, server), [2]);
}
