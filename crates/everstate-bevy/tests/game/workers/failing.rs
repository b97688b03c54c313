use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bevy_ecs::prelude::*;
use everstate_bevy::{Executor, prelude::*, store::Store, testing::TestGame};

use super::{pair, players::alice, troubles};
use crate::fixture::{
    Chest, Look, Player, coins_of,
    land::{Roam, chunk, middle, thing},
    site::{LEASE, Site, game_on_land, on_each_shared_store},
    tags,
};

const LOST: &str = "closed: Some(LeaseLost), rejoins: true";

#[test]
fn a_worker_that_wakes_past_its_lease_commits_nothing_and_is_told() {
    // A machine that was suspended may not even know that time has passed.
    for has_clock_stopped in [false, true] {
        on_each_shared_store(troubles, |game, site| {
            let (c, b) = (site.start(game, "c"), game.add());
            let (network, missed) = (game.network().clone(), Arc::new(Mutex::new(Duration::ZERO)));
            let lag = missed.clone();
            let clock = move || network.now() - *lag.lock().unwrap();
            game.open(b, game.serving_at("b", site.worker("b")).clock(clock));
            game.pin(b, chunk(0));
            let [wolf, doomed] = [1, 2].map(|tag| game[b].spawn(thing(tag, middle(0))).id());
            let client = game.join_at("b", "alice");
            game.run(40);
            let (own, since) = (game.single::<Player>(client), game.network().now());

            game.set_paused(b, true);
            site.outlast(game, "b");
            game.meet(c, "player:alice");
            let heir = game.tagged(c, 1);
            game.edit::<Chest>(c, heir).coins = 5;
            game.pin(c, chunk(0));
            game.save(c);

            game.edit::<Chest>(b, wolf).coins = 99;
            game[b].despawn(doomed);
            game.everstate(b).checkpoint();
            if has_clock_stopped {
                *missed.lock().unwrap() = game.network().now() - since;
            }
            game.set_paused(b, false);
            for _ in 0..60 {
                game.step();
                assert_eq!((tags(game, client), game.single::<Player>(client)), (vec![1, 2], own));
            }
            assert_eq!(game.take_log(b), [LOST]);
            assert_eq!((game.everstate(b).status(), tags(game, b)), (Status::Open, vec![]));
            assert_eq!(site.records().iter().filter_map(coins_of).sum::<u32>(), 5 + 2);
        });
    }
}

#[test]
fn a_worker_that_cannot_renew_stops_before_another_can_start_and_rejoins_when_it_can() {
    let mut game = game_on_land(1, troubles);
    let (site, game) = (Site::in_memory(&game), &mut game);
    let [a, b] = pair(game, &site);
    game.commands(a, |commands| commands.load_container(chunk(1)));
    game[b].spawn(thing(1, middle(1)));
    game.save(b);

    site.faults("b").set_failing(true);
    let since = game.network().now();
    game.until(|game| game.everstate(b).status() != Status::Open);
    assert!(game.network().now() - since > LEASE * 8 / 10);
    assert_eq!((site.roster().workers.len(), tags(game, a)), (2, vec![]));
    assert_eq!(game.all::<Chest>(b).len(), game.all::<Detached>(b).len());
    game.until(|game| tags(game, a) == [1]);
    assert!(game.network().now() - since < LEASE + Duration::from_secs(1));

    game.run(300);
    site.faults("b").set_failing(false);
    game.until(|game| game.everstate(b).status() == Status::Open);
    assert_eq!(game.take_log(b)[0], LOST);
    assert_eq!(game.everstate(b).workers(), ["a", "b"]);
}

#[test]
fn a_worker_keeps_its_lease_however_long_a_load_takes_to_announce() {
    let mut game = game_on_land(1, troubles);
    let (site, game) = (Site::in_memory(&game), &mut game);
    // Only a thread of its own can renew the lease in the middle of a frame.
    let a = game.serve_at("a", site.worker("a").executor(Executor::Threads));
    game[a].spawn(thing(1, middle(3)));
    game.idle();
    assert!(tags(game, a).is_empty());

    let (network, store) = (game.network().clone(), Mutex::new(site.operator().unwrap()));
    game[a].add_observer(move |_: On<ContainerLoaded>| {
        let mut store = store.lock().unwrap();
        for _ in 0..4 {
            network.advance(LEASE / 2);
            // The limit only ends a test that has failed.
            let is_due = |store: &mut dyn Store| {
                store.roster().unwrap().workers.iter().any(|worker| worker.time_left < LEASE)
            };
            for _ in (0..3000).take_while(|_| is_due(&mut **store)) {
                thread::sleep(Duration::from_millis(10));
            }
        }
    });
    let since = game.network().now();
    game.pin(a, chunk(3));
    game.run(30);
    assert!(game.network().now() - since > 2 * LEASE);
    assert_eq!((game.take_log(a), tags(game, a)), (vec![], vec![1]));
}

#[test]
fn an_outage_of_the_store_that_is_shorter_than_the_lease_loses_nothing() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        let wolf = game[a].spawn(thing(1, middle(0))).id();
        game.save(a);
        ["a", "b"].iter().for_each(|name| site.faults(name).set_failing(true));
        game.edit::<Chest>(a, wolf).coins = 8;
        game.walk(a, wolf, middle(1));
        game.run((LEASE / 2).div_duration_f32(TestGame::STEP) as usize);
        site.faults("a").set_failing(false);
        game.run(30);
        site.faults("b").set_failing(false);
        game.until(|game| game.coins(b) == 8);
        assert_eq!((game.take_log(a), game.take_log(b)), (vec![], vec![]));
    });
}

#[test]
fn what_was_handed_to_a_worker_that_died_comes_to_its_successor() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        game.commands(a, |commands| commands.load_container(chunk(1)));
        let wolf = game[a].spawn(thing(1, middle(0))).id();
        game.step();
        game.crash(b);
        game.edit::<Chest>(a, wolf).glow = 3;
        game.walk(a, wolf, middle(1));
        site.outlast(game, "b");
        game.until(|game| tags(game, a) == [1]);
        assert_eq!(game.only::<Chest>(a).glow, 3);
    });
}

#[test]
fn the_players_of_a_dead_worker_find_its_successor() {
    for is_silent in [false, true] {
        on_each_shared_store(troubles, |game, site| {
            let [a, b] = pair(game, site);
            let (client, player) = alice(game, a);
            game.edit::<Player>(a, player).level = 2;
            game.save(a);
            let own = game.single::<Player>(client);
            match is_silent {
                true => game.set_paused(a, true),
                false => game.crash(a),
            }
            site.outlast(game, "a");
            game.run(45);
            assert_eq!((game.only::<Player>(b).level, game.single::<Owned>(client)), (2, own));
            assert!(game.everstate(client).is_caught_up());
            assert_eq!(game.take_log(client), ["lost"]);
        });
    }
}
