use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{pair, troubles};
use crate::fixture::{
    Chest, Log, Look, Player, Tag, chest, coins_of,
    land::{Roam, at, chunk, middle, thing},
    owned_roots,
    site::on_each_shared_store,
    tags,
};

const ALICE: &str = "player:alice";

/// Gives her client, and her entity on the worker that has the chunk 0.
pub(super) fn alice(game: &mut TestGame, a: Peer) -> (Peer, Entity) {
    let client = game.join_at("a", "alice");
    let player = game.meet(a, ALICE);
    game.run(3);
    (client, player)
}

#[test]
fn a_player_who_crosses_keeps_their_local_entity_and_does_not_log_in_again() {
    let more = |app: &mut App| {
        troubles(app);
        app.add_observer(|on: On<LoginRequested>, mut log: ResMut<Log>, mut commands: Commands| {
            log.0.push("login".into());
            commands.admit(on.client, &on.login);
        });
    };
    on_each_shared_store(more, |game, site| {
        let [a, b] = pair(game, site);
        game[a].spawn(thing(1, middle(0)));
        game[b].spawn(thing(2, middle(1)));
        let (client, player) = alice(game, a);
        game[a].spawn((thing(3, 0.0), ChildOf(player)));
        game.run(3);
        let (own, hat) = (game.single::<Player>(client), game.tagged(client, 3));
        game.edit::<Player>(client, own).aim = 4;
        game.run(3);

        for (here, there, x, seen) in [(a, b, 1, [2, 3]), (b, a, 0, [1, 3])] {
            let player = game.meet(here, ALICE);
            game.edit::<Player>(here, player).level += 1;
            game.walk(here, player, middle(x));
            for _ in 0..15 {
                game.step();
                assert_eq!((owned_roots(game, client), game.tagged(client, 3)), (vec![own], hat));
            }
            assert_eq!((tags(game, client), game.x(client, own)), (seen.into(), middle(x)));
            assert_eq!(game.only::<Player>(there), game.only(client));
            assert_eq!(
                (game.all::<Player>(here), game.everstate(here).clients()),
                (vec![], vec![])
            );
        }
        assert_eq!(game.only::<Player>(a), Player { level: 2, aim: 4, ..Player::default() });
        game.edit::<Player>(client, own).aim = 5;
        game.run(3);
        assert_eq!(game.only::<Player>(a).aim, 5);
        let logs = [a, b, client].map(|peer| game.take_log(peer));
        assert_eq!(logs, [&["login"][..], &[], &["moved", "moved"]]);
    });
}

#[test]
fn a_client_is_sent_to_the_worker_that_has_its_player() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        // A new player is made on `b`, in a chunk of `a`.
        let first = game.join_at("b", "alice");
        let player = game.meet(a, ALICE);
        game.edit::<Player>(a, player).level = 3;
        game.run(30);
        game.close(first);
        game.run(30);
        let second = game.join_at("b", "alice");
        game.run(15);
        assert_eq!((game.only::<Player>(second).level, game.all::<Player>(b)), (3, vec![]));
    });
}

#[test]
fn one_account_at_two_workers_has_one_player() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        let clients = ["a", "b"].map(|address| {
            let (peer, setup) = (game.add(), game.joining_at(address).login("alice"));
            game.commands(peer, |commands| commands.open_world(setup));
            peer
        });
        for _ in 0..90 {
            game.step();
            assert!(game.all::<Player>(a).len() + game.all::<Player>(b).len() <= 1);
        }
        let open =
            clients.iter().filter(|&&client| game.everstate(client).status() == Status::Open);
        assert_eq!((open.count(), game.all::<Player>(a).len()), (1, 1));
    });
}

#[test]
fn players_who_ride_across_arrive_aboard() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        let ship = game[a].spawn(thing(1, middle(0))).id();
        let clients = [(2, "alice"), (3, "bob")].map(|(tag, name)| {
            let client = game.join_at("a", name);
            let player = game.meet(a, &format!("player:{name}"));
            game[a].entity_mut(player).insert((Tag(tag), at(tag as f32), ChildOf(ship)));
            client
        });
        game.run(5);
        let local = clients.map(|client| game.single::<Owned>(client));
        game.walk(a, ship, middle(1));
        game.run(15);
        assert_eq!(
            (tags(game, a), clients.map(|client| game.single::<Owned>(client))),
            (vec![], local)
        );
        for peer in [b, clients[0], clients[1]] {
            assert_eq!([2, 3].map(|tag| game.carrier(peer, tag)), [Some(1); 2]);
        }
    });
}

#[test]
fn a_player_follows_their_container_to_another_worker_and_off_one_that_drains() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        let (client, _) = alice(game, a);
        let own = game.single::<Player>(client);
        game.commands(a, |commands| commands.release_container(chunk(0)));
        game.pin(b, chunk(0));
        game.meet(b, ALICE);
        game.commands(b, |commands| commands.drain());
        game.meet(a, ALICE);
        game.close(b);
        game.run(5);
        assert_eq!(
            (game.single::<Owned>(client), game.take_log(client)),
            (own, vec!["moved".into(); 2])
        );
    });
}

#[test]
fn a_held_up_save_does_not_bring_back_coins_that_were_spent_before_a_crossing() {
    for steps in [1, 10, 100] {
        on_each_shared_store(troubles, |game, site| {
            let [a, b] = pair(game, site);
            let (client, player) = alice(game, a);
            game.set_waits_for_store(a, false);
            site.faults("a").set_blocked(true);
            game[a].entity_mut(player).insert(chest(10));
            game.everstate(a).checkpoint();
            game.run(2);
            game.edit::<Chest>(a, player).coins = 0;
            game.walk(a, player, middle(1));
            game.run(steps);
            let early = game.all::<Player>(b);
            site.faults("a").set_blocked(false);
            game.set_waits_for_store(a, true);
            game.meet(b, ALICE);
            game.run(30);
            assert_eq!(
                (early, game.only::<Chest>(b), game.only(client)),
                (vec![], chest(0), chest(0))
            );
            assert_eq!(coins_of(&site.record(ALICE)), Some(0));
        });
    }
}

#[test]
fn a_held_up_save_that_lands_after_another_workers_load_is_refused() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        let (_, player) = alice(game, a);
        game[a].entity_mut(player).insert(chest(0));
        game.save(a);
        game.set_waits_for_store(a, false);
        site.faults("a").set_blocked(true);
        game.edit::<Chest>(a, player).coins = 10;
        game.everstate(a).checkpoint();
        game.run(2);
        game.set_paused(a, true);
        site.outlast(game, "a");
        game.run(300);
        let (commits, players) = (site.faults("a").commits(), game.all::<Player>(b).len());
        site.faults("a").set_blocked(false);
        game.set_waits_for_store(a, true);
        game.run(30);
        assert_eq!((players, site.faults("a").commits()), (1, commits));
        assert_eq!((game.coins(b), coins_of(&site.record(ALICE))), (0, Some(0)));
    });
}
