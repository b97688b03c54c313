use bevy_app::App;
use everstate_bevy::{
    prelude::*,
    record::{Epoch, Record},
};

use super::{pair, troubles};
use crate::{
    fixture::{
        Chest, Look, Player, chest, coins_of,
        land::{CHUNK, Roam, Speed, chunk, middle, thing, walkers},
        log,
        site::{on_each_shared_store, on_each_store},
        tags,
    },
    places::{
        carriers::{assert_convoy, convoy},
        scenes::level,
    },
};

fn departures(app: &mut App) {
    log(app, |handed: &HandedOver| format!("to {}", handed.container.part()));
}

#[test]
fn an_entity_crosses_with_its_unsaved_state_at_a_higher_epoch_and_only_past_the_margin() {
    on_each_shared_store(departures, |game, site| {
        let [a, b] = pair(game, site);
        let [wolf, den] = [1, 2].map(|tag| game[a].spawn(thing(tag, middle(0))).id());
        game.save(a);
        let key = game.key(a, wolf);
        let epoch = site.record(&key).epoch;
        game.walk(a, wolf, CHUNK + 9.0);
        game.run(30);
        assert_eq!(tags(game, a), [1, 2]);

        let state = Chest { glow: 5, secret: 6, opened_by: Some(den), ..chest(7) };
        game[a].entity_mut(wolf).insert((state.clone(), Speed([0.25, 0.0, 0.0])));
        game.edit::<Chest>(a, den).opened_by = Some(wolf);
        game.walk(a, wolf, CHUNK + 10.125);
        game.step();
        assert_eq!(tags(game, a), [2]);
        game.meet(b, &key);
        assert_eq!(game.take_log(a), ["to c/1/0/0"]);
        let (arrived, found) = (game.tagged(b, 1), game.only::<Chest>(b));
        assert_eq!(game.key(b, found.opened_by.unwrap()), game.key(a, den));
        assert_eq!(Chest { opened_by: Some(den), ..found }, state);
        assert_eq!((game.x(b, arrived), game.only(b)), (CHUNK + 10.125, Speed([0.25, 0.0, 0.0])));
        assert!(site.record(&key).epoch > epoch);

        game.walk(b, arrived, CHUNK - 9.0);
        game.run(30);
        assert_eq!(tags(game, b), [1]);
        game.walk(b, arrived, CHUNK - 11.0);
        game.meet(a, &key);
        assert_eq!((game.tagged(a, 1), game.get::<Chest>(a, wolf)), (wolf, &state));
    });
}

#[test]
fn a_carrier_and_its_cargo_move_between_workers_as_one() {
    on_each_shared_store(departures, |game, site| {
        let [mut here, mut there] = pair(game, site);
        convoy(game, here, middle(0));
        for x in [1, 0, 1] {
            let [ship, load] = [1, 3].map(|tag| game.tagged(here, tag));
            game.edit::<Chest>(here, load).glow += 1;
            game.walk(here, ship, middle(x));
            game.until(|game| !tags(game, there).is_empty());
            assert_convoy(game, there, middle(x));
            assert_eq!((tags(game, here), game.take_log(here).len()), (vec![], 1));
            (here, there) = (there, here);
        }
        let load = game.tagged(here, 3);
        assert_eq!(game.get::<Chest>(here, load).glow, 3);
    });
}

#[test]
fn a_handover_commits_with_all_that_the_entity_touched() {
    on_each_shared_store(departures, |game, site| {
        let [a, b] = pair(game, site);
        let [thief, hoard] = [1, 9].map(|tag| game[a].spawn(thing(tag, middle(0))).id());
        game.save(a);
        (game.edit::<Chest>(a, thief).coins, game.edit::<Chest>(a, hoard).coins) = (10, 0);
        game.walk(a, thief, middle(1));
        game.until(|game| game.coins(b) == 10);
        game.crash(a);
        assert_eq!(site.records().iter().filter_map(coins_of).sum::<u32>(), 10);
    });
}

#[test]
fn a_handover_whose_reply_is_lost_is_not_made_again_over_what_followed() {
    for is_destroyed in [true, false] {
        on_each_shared_store(troubles, |game, site| {
            let [a, b] = pair(game, site);
            let wolf = game[a].spawn(thing(1, middle(0))).id();
            game.save(a);
            site.faults("a").set_losing_replies(true);
            game.walk(a, wolf, middle(1));
            game.until(|game| tags(game, b) == [1]);
            let arrived = game.tagged(b, 1);
            game.edit::<Chest>(b, arrived).coins = 2;
            is_destroyed.then(|| game[b].despawn(arrived));
            game.save(b);
            // The same checkpoint is sent again and again meanwhile.
            game.run(60);
            site.faults("a").set_losing_replies(false);
            game.run(60);
            let coins = Vec::from_iter(site.records().iter().filter_map(coins_of));
            assert_eq!(coins, if is_destroyed { vec![] } else { vec![2] });
            assert_eq!((tags(game, a), game.take_log(a)), (vec![], vec![]));
        });
    }
}

#[test]
fn despawning_what_is_left_of_an_entity_that_was_handed_over_deletes_it_there() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        let wolf = game[a].spawn(thing(1, middle(0))).id();
        game[a].spawn((Chest { opened_by: Some(wolf), ..chest(0) }, Persistent));
        game.save(a);
        game.walk(a, wolf, middle(1));
        game.run(2);
        assert!(game[a].despawn(wolf));
        game.run(60);
        assert_eq!((tags(game, b), site.records().len(), game.take_log(a)), (vec![], 1, vec![]));
    });
}

#[test]
fn what_is_spawned_in_anothers_container_or_sent_to_one_that_nobody_holds_gets_there() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        game[a].spawn(thing(1, middle(1)));
        let wolf = game[a].spawn(thing(2, middle(0))).id();
        game.step();
        game.walk(a, wolf, middle(5));
        game.run(30);
        assert_eq!((tags(game, a), tags(game, b)), (vec![], vec![1]));
        game.pin(b, chunk(5));
        assert_eq!(tags(game, b), [1, 2]);
    });
}

#[test]
fn a_load_by_key_never_takes_an_entity_from_a_live_worker() {
    let more = |app: &mut App| log(app, |failed: &LoadFailed| failed.error.to_string());
    on_each_shared_store(more, |game, site| {
        let [a, b] = pair(game, site);
        for worker in [b, a] {
            game.commands(worker, |commands| commands.load_or_spawn("boss", thing(1, middle(1))));
            game.run(40);
        }
        assert_eq!(game.take_log(a), ["it is with the worker \"b\""]);
        assert_eq!((tags(game, a), tags(game, b), site.records().len()), (vec![], vec![1], 1));
    });
}

#[test]
fn two_workers_that_create_one_key_in_one_tick_make_one_entity() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        for (worker, x) in [(a, 0), (b, 1)] {
            game.commands(worker, |commands| commands.load_or_spawn("boss", thing(1, middle(x))));
        }
        game.run(60);
        assert_eq!((game.coins(a) + game.coins(b), site.records().len()), (1, 1));
        assert_eq!((game.take_log(a), game.take_log(b)), (vec![], vec![]));
    });
}

#[test]
fn a_scene_entity_is_in_play_only_on_the_worker_that_has_its_container() {
    on_each_shared_store(level, |game, site| {
        let [a, b] = pair(game, site);
        assert_eq!((tags(game, a), tags(game, b)), (vec![], vec![7]));
        for (coins, here, there) in [(1, b, a), (2, a, b)] {
            let door = game.tagged(here, 7);
            game.edit::<Chest>(here, door).coins = coins;
            game.commands(here, |commands| commands.release_container(chunk(1)));
            game.pin(there, chunk(1));
            game.run(5);
            assert_eq!((tags(game, here), game.coins(there)), (vec![], coins));
        }
    });
}

#[test]
fn a_player_is_given_a_record_of_a_later_epoch_and_its_saves_are_accepted() {
    on_each_store(walkers, |game, site| {
        let mut record = Record::new("player:alice");
        (record.owned, record.epoch) = (true, Epoch(9));
        site.import([record]);
        let a = site.start(game, "a");
        game.join_at("a", "alice");
        let player = game.meet(a, "player:alice");
        game[a].entity_mut(player).insert((Player::default(), chest(3)));
        game.save(a);
        let saved = site.record("player:alice");
        assert_eq!((saved.epoch, coins_of(&saved)), (Epoch(10), Some(3)));
    });
}

#[test]
fn a_key_whose_load_came_to_nothing_is_free_for_another_worker_at_once() {
    on_each_shared_store(walkers, |game, site| {
        let [a, b] = pair(game, site);
        let gone = game.join_at("a", "bob");
        let client = game.client_id(a, "bob");
        // The key is claimed by the time that the client is found to have left.
        game.commands(a, |commands| commands.load_player(client, "hero", chest(1)));
        game.step();
        game.commands(a, |commands| commands.disconnect(client, "goodbye"));
        game.close(gone);
        game.run(3);
        game.commands(b, |commands| commands.load_or_spawn("hero", thing(2, middle(1))));
        game.run(3);
        assert_eq!(game.coins(b), 2);
    });
}
