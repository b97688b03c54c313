use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::on_disk;
use crate::fixture::{
    Log, Look, Player, Tag, accounts,
    land::{Roam, at, chunk, middle, thing, walkers},
    log,
    site::on_each_store,
    tags,
};

/// A player whose place is gone is put at an inn in the chunk 9.
pub(super) fn inn(app: &mut App) {
    walkers(app);
    app.add_observer(|on: On<Displaced>, mut log: ResMut<Log>, mut commands: Commands| {
        log.0.push("displaced".into());
        commands.entity(on.entity).insert(at(middle(9)));
    });
}

pub(super) fn enter(game: &mut TestGame, server: Peer) -> (Peer, Entity) {
    let alice = game.join("alice");
    let player = game.meet(server, "player:alice");
    game.run(3);
    (alice, player)
}

#[test]
fn a_player_returns_to_their_scope_and_container_and_no_load_of_that_brings_them() {
    on_each_store(inn, |game, site| {
        let server = game.serve(site.server());
        let (alice, player) = enter(game, server);
        let place = (Scope::new("keep"), InContainer::named("cell"));
        game[server].entity_mut(player).insert((place.clone(), at(3.0)));
        game[server].spawn((thing(1, 0.0), place));
        game[server].spawn((thing(2, 0.0), ChildOf(player)));
        game[server].spawn((thing(3, 0.0), Cargo, ChildOf(player)));
        game.close(alice);

        let server = site.restart(game, server);
        let cell = Container::named("cell").in_scope("keep");
        game.pin(server, cell.clone());
        assert_eq!((tags(game, server), game.all::<Player>(server)), (vec![1], vec![]));

        let server = site.restart(game, server);
        let (alice, player) = enter(game, server);
        assert_eq!(
            (game.everstate(server).container(player), game.x(server, player)),
            (Some(cell), 3.0)
        );
        assert_eq!((tags(game, alice), game.take_log(server)), (vec![1, 2, 3], vec![]));
    });
}

#[test]
fn a_player_returns_aboard_their_carrier_wherever_that_has_gone() {
    on_each_store(inn, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        let (alice, player) = enter(game, server);
        let ship = game[server].spawn(thing(1, middle(0))).id();
        game[server].entity_mut(player).insert((ChildOf(ship), at(2.0), Tag(5)));
        game.close(alice);
        game.run(3);
        game.walk(server, ship, middle(6));

        let server = site.restart(game, server);
        game.pin(server, chunk(6));
        assert_eq!(tags(game, server), [1]);
        let server = site.restart(game, server);
        let (alice, player) = enter(game, server);
        assert_eq!((game.carrier(server, 5), game.x(server, player)), (Some(1), 2.0));
        assert_eq!((game.carrier(alice, 5), game.take_log(server)), (Some(1), vec![]));
    });
}

#[test]
fn a_player_whose_carrier_is_destroyed_is_set_down_online_or_not() {
    for is_online in [true, false] {
        on_each_store(inn, |game, site| {
            let server = game.serve(site.server());
            game.pin(server, chunk(2));
            let (alice, player) = enter(game, server);
            let ship = game[server].spawn(thing(1, middle(2))).id();
            game[server].entity_mut(player).insert((ChildOf(ship), at(2.0)));
            game.step();
            if !is_online {
                game.close(alice);
                game.run(3);
            }
            game[server].despawn(ship);
            game.run(3);
            game.close(alice);
            let server = site.restart(game, server);
            let (_, player) = enter(game, server);
            assert_eq!((game.x(server, player), game.take_log(server)), (middle(2) + 2.0, vec![]));
        });
    }
}

#[test]
fn the_game_says_where_a_player_goes_whose_carrier_has_no_record() {
    on_each_store(inn, |game, site| {
        let mut record = everstate_bevy::record::Record::new("player:alice");
        (record.owned, record.carrier_key) = (true, "sunk".into());
        site.import([record]);
        let server = game.serve(site.server());
        let (_, player) = enter(game, server);
        assert_eq!(game.take_log(server), ["displaced"]);
        assert_eq!(game.everstate(server).container(player), Some(chunk(9)));
    });
}

#[test]
fn two_hundred_who_leave_during_a_slow_write_keep_their_level_and_shutdown_waits_for_them() {
    let more = |app: &mut App| {
        accounts(app);
        log(app, |closed: &WorldClosed| match &closed.error {
            Some(CloseError::Unsaved { keys, .. }) => format!("{} unsaved", keys.len()),
            error => format!("{error:?}"),
        });
    };
    for does_store_recover in [true, false] {
        on_each_store(more, |game, site| {
            let server = game.serve(site.server().closing_time(Duration::from_secs(3)));
            // While the store is blocked, only those who have been in can get in.
            let earlier = game.join("17");
            game.close(earlier);
            // One client has all 200 players, which the server cannot tell from a client for each.
            let (crowd, faults) = (game.join("0"), site.faults(""));
            let client = game.client_id(server, "0");
            game.commands(server, |commands| {
                (1..200).for_each(|number| {
                    commands.load_player(client, format!("player:{number}"), Player::default())
                });
            });
            game.until(|game| game.all::<Player>(server).len() == 200);
            game.save(server);

            game.set_waits_for_store(server, false);
            faults.set_blocked(true);
            for player in game.all::<Player>(server) {
                game.edit::<Player>(server, player).level = 2;
            }
            game.close(crowd);
            game.run(3);
            let back = game.join("17");
            game.run(3);
            let (level, count) =
                (game.only::<Player>(back).level, game.all::<Player>(server).len());
            game.commands(server, |commands| commands.close_world());
            game.run(Duration::from_secs(2).div_duration_f32(TestGame::STEP) as usize);
            let status = game.everstate(server).status();
            faults.set_failing(!does_store_recover);
            faults.set_blocked(false);
            assert_eq!((level, count, status), (2, 1, Status::Closing));

            game.set_waits_for_store(server, true);
            game.until(|game| game.everstate(server).status() == Status::Closed);
            let levels = site.records().into_iter().map(|record| {
                u32::from(everstate_bevy::blob::entry(&record.state, "Player.level").unwrap()[0])
            });
            let expected = if does_store_recover { ("None", 400) } else { ("200 unsaved", 0) };
            assert_eq!((&*game.take_log(server).remove(0), levels.sum()), expected);
        });
    }
}

#[test]
fn a_player_whose_owner_is_taken_off_stays_while_their_client_is_there() {
    let (mut game, _, server) = on_disk(inn);
    let (_, player) = enter(&mut game, server);
    game[server].entity_mut(player).remove::<Owner>();
    game.idle();
    assert_eq!(game.everstate(server).find("player:alice"), Some(player));
}
