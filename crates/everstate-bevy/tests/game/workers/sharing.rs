use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};

use super::{pair, troubles};
use crate::fixture::{
    Log, Look, Tag, chest,
    land::{self, Roam, chunk, middle, thing},
    log,
    site::{Site, on_each_shared_store, on_each_store},
    tags,
};

/// A world of 12 chunks with one thing in each, all of which every worker asks for.
fn twelve(app: &mut App) {
    app.add_observer(|_: On<NewWorld>, mut commands: Commands| {
        commands.spawn_batch((0..12).map(|x| thing(x, middle(x as i32))));
    });
    app.add_observer(|_: On<WorldOpened>, mut commands: Commands| {
        (0..12).for_each(|x| commands.load_container(chunk(x)));
    });
    log(app, |_: &Drained| "drained".into());
}

/// Steps until the things are shared out so, give or take one, with each in one place.
#[track_caller]
fn assert_shared(game: &mut TestGame, workers: &[Peer]) {
    game.until(|game| {
        let each = Vec::from_iter(workers.iter().map(|&worker| tags(game, worker)));
        let mut all = each.concat();
        all.sort();
        assert!(all.windows(2).all(|pair| pair[0] != pair[1]), "{each:?}");
        all.len() == 12 && each.iter().all(|share| share.len().abs_diff(12 / workers.len()) <= 1)
    });
}

fn leases(site: &Site<'_>) -> Vec<usize> {
    site.roster().workers.iter().map(|worker| worker.leases.len()).collect()
}

#[test]
fn containers_are_shared_out_as_workers_join_drain_close_and_die() {
    on_each_shared_store(twelve, |game, site| {
        let a = site.start(game, "a");
        assert_shared(game, &[a]);
        let [b, c, d] = ["b", "c", "d"].map(|name| site.start(game, name));
        assert_shared(game, &[a, b, c, d]);
        assert_eq!(game.everstate(a).workers(), ["a", "b", "c", "d"]);
        game.run(60);
        let (commits, before) = (site.faults("a").commits(), tags(game, a));
        game.run(60);
        assert_eq!((site.faults("a").commits(), tags(game, a)), (commits, before));

        game.commands(a, |commands| commands.drain());
        game.until(|game| game.take_log(a) == ["drained"]);
        assert_shared(game, &[b, c, d]);
        assert_eq!(leases(site)[0], 0);
        game.close(a);
        game.close(b);
        assert_shared(game, &[c, d]);
        game.crash(c);
        site.outlast(game, "c");
        assert_shared(game, &[d]);
        assert_eq!(leases(site), [13]);
        game.close(d);
        assert_eq!((leases(site).len(), site.records().len()), (0, 12));
    });
}

#[test]
fn a_drain_gives_as_many_containers_in_each_tick_as_the_budget_allows() {
    on_each_shared_store(twelve, |game, site| {
        // In a `TestGame`, this is the time for two entities.
        let a = game.serve_at("a", site.worker("a").load_budget(Duration::from_micros(16)));
        (0..12).for_each(|x| game.pin(a, chunk(x)));
        let b = site.start(game, "b");
        game.run(30);
        game.commands(a, |commands| commands.drain());
        let mut counts = vec![tags(game, a).len()];
        game.until(|game| {
            counts.push(tags(game, a).len());
            game.take_log(a) == ["drained"]
        });
        counts.retain(|count| (1..12).contains(count));
        assert_eq!(counts, [10, 8, 6, 4, 2]);
        assert_shared(game, &[b]);
    });
}

#[test]
fn workers_that_start_together_make_one_world() {
    on_each_shared_store(twelve, |game, site| {
        let all = ["a", "b", "c"].map(|name| {
            let (peer, setup) = (game.add(), game.serving_at(name, site.worker(name)));
            game.commands(peer, |commands| commands.open_world(setup));
            peer
        });
        assert_shared(game, &all);
        game.run(30);
        assert_eq!(site.records().len(), 12);
    });
}

#[test]
fn a_pinned_container_comes_to_its_worker_and_stays_there() {
    on_each_shared_store(twelve, |game, site| {
        let [a, b] = ["a", "b"].map(|name| site.start(game, name));
        (0..12).for_each(|x| game.pin(b, chunk(x)));
        game.run(90);
        assert_eq!((tags(game, a).len(), tags(game, b).len()), (0, 12));
        game.commands(b, |commands| (0..12).for_each(|x| commands.load_container(chunk(x))));
        assert_shared(game, &[a, b]);
    });
}

#[test]
fn a_lease_has_its_containers_part_id_and_ends_when_that_is_idle() {
    on_each_shared_store(troubles, |game, site| {
        let (a, far) = (site.start(game, "a"), chunk(-2).in_scope("cave"));
        game.pin(a, far.clone());
        let lease = site.roster().workers.remove(0).leases.pop().unwrap();
        assert_eq!((lease.part(), &lease), ("c/-2/0/0", &far));
        game.commands(a, |commands| commands.release_container(far));
        game.idle();
        assert_eq!(site.roster().workers[0].leases, [Container::root()]);
    });
}

#[test]
fn only_the_holder_of_the_root_writes_resources_and_the_others_follow() {
    #[derive(Resource, Stateful, Default)]
    struct Weather(
        #[persist]
        #[sync]
        u32,
    );

    on_each_shared_store(
        |app| _ = app.init_resource::<Weather>().track::<Weather>(),
        |game, site| {
            let [a, b] = pair(game, site);
            let (client, weather) = (game.join_at("b", "alice"), |game: &TestGame, peer| {
                game[peer].resource::<Weather>().0
            });
            game[a].resource_mut::<Weather>().0 = 1;
            game.run(60);
            assert_eq!([b, client].map(|peer| weather(game, peer)), [1, 1]);
            game[b].resource_mut::<Weather>().0 = 2;
            game.run(60);
            assert_eq!([a, b, client].map(|peer| weather(game, peer)), [1, 1, 1]);

            game[b].spawn((Tag(1), Persistent));
            game.run(30);
            assert_eq!((tags(game, a), tags(game, b)), (vec![1], vec![]));

            game[a].resource_mut::<Weather>().0 = 3;
            game.pin(b, Container::root());
            assert_eq!((weather(game, b), tags(game, b)), (3, vec![1]));
            game[b].resource_mut::<Weather>().0 = 4;
            game.run(60);
            assert_eq!([a, b, client].map(|peer| weather(game, peer)), [4, 4, 4]);
        },
    );
}

#[test]
fn a_second_worker_of_one_name_is_refused_and_a_restarted_one_waits_for_its_turn() {
    on_each_shared_store(troubles, |game, site| {
        let first = site.start(game, "a");
        game[first].spawn((chest(5), Persistent));
        let twin = game.serve_at("twin", site.worker("a"));
        game.until(|game| game.everstate(twin).status() == Status::Closed);
        assert!(game.take_log(twin)[0].contains("NameTaken(\"a\")"));

        game.crash(first);
        let (second, setup) = (game.add(), game.serving_at("a", site.worker("a")));
        game.commands(second, |commands| commands.open_world(setup));
        site.outlast(game, "a");
        game.until(|game| game.coins(second) == 5);
    });
}

#[test]
fn a_named_server_runs_the_same_game_on_every_store() {
    on_each_store(twelve, |game, site| {
        for _ in 0..2 {
            let a = site.start(game, "a");
            assert_shared(game, &[a]);
            game.commands(a, |commands| commands.drain());
            game.until(|game| game.take_log(a) == ["drained"]);
            assert_eq!(tags(game, a).len(), 12);
            game.close(a);
            assert!(site.records().iter().all(|record| record.saved_by == "a"));
        }
    });
}

#[test]
fn a_scope_is_retired_from_any_worker() {
    on_each_shared_store(
        |app| log(app, |_: &Retired| "retired".into()),
        |game, site| {
            let [a, b] = pair(game, site);
            game.commands(b, |commands| commands.load_container(chunk(1).in_scope("cave")));
            game[b].spawn_batch([1, 2].map(|x| (thing(x, middle(x as i32)), Scope::new("cave"))));
            game.run(30);
            game.commands(a, |commands| commands.retire_scope("cave"));
            game.until(|game| game.take_log(a) == ["retired"]);
            game.run(30);
            assert_eq!((tags(game, a), tags(game, b), site.records()), (vec![], vec![], vec![]));
        },
    );
}

#[test]
fn a_retirement_beats_a_pin_and_two_of_one_scope_both_end() {
    on_each_shared_store(
        |app| log(app, |_: &Retired| "retired".into()),
        |game, site| {
            let [a, b] = pair(game, site);
            for (worker, x) in [(a, 0), (b, 1)] {
                game.pin(worker, chunk(x).in_scope("cave"));
                game[worker].spawn((thing(1, middle(x)), Scope::new("cave")));
            }
            game[b].spawn(thing(2, middle(1)));
            game.run(30);
            game.commands(a, |commands| commands.retire_container(chunk(1)));
            game.until(|game| game.take_log(a) == ["retired"]);
            [a, b]
                .into_iter()
                .for_each(|worker| game.commands(worker, |commands| commands.retire_scope("cave")));
            game.run(240);
            assert_eq!([a, b].map(|worker| game.take_log(worker)), [["retired"]; 2]);
            assert_eq!(site.records(), []);
        },
    );
}

#[test]
fn two_thousand_containers_are_read_in_batches_and_spawned_over_several_ticks() {
    let more = |app: &mut App| log(app, |_: &ContainerLoaded| String::new());
    on_each_store(more, |game, site| {
        site.import((0..4000).map(|index| {
            let mut record = Record::new(index.to_string());
            record.container_id = chunk(index / 2).id().into();
            record
        }));
        let a = site.start(game, "a");
        game.take_log(a);
        let (reads, mut most) = (site.faults("a").reads(), 0);
        game.commands(a, |commands| (0..2000).for_each(|x| commands.load_container(chunk(x))));
        let (mut before, mut steps) = (0, 0);
        game.until(|game| {
            steps += 1;
            let count = game[a].resource::<Log>().0.len();
            most = most.max(count - std::mem::replace(&mut before, count));
            count == 2000
        });
        assert_eq!(game.all::<Persistent>(a).len(), 4000);
        assert!(most <= 512, "{most} containers came in one tick");
        // A worker also looks for letters five times a second.
        let reads = site.faults("a").reads() - reads;
        assert!(reads <= 25 + steps / 6, "{reads}");
    });
}

#[test]
fn heartbeats_go_on_while_a_read_takes_longer_than_the_lease() {
    let mut game = crate::fixture::site::game_on_land(1, troubles);
    let site = Site::in_memory(&game);
    let a = site.start(&mut game, "a");
    game.set_waits_for_store(a, false);
    site.faults("a").set_blocked(true);
    game.commands(a, |commands| (0..2000).for_each(|x| commands.load_container(chunk(x))));
    site.outlast(&mut game, "a");
    site.faults("a").set_blocked(false);
    game.set_waits_for_store(a, true);
    game.until(|game| game.everstate(a).containers().len() == 2001);
    assert!(game.take_log(a).is_empty());
}

#[test]
fn what_is_near_players_is_given_away_only_to_even_the_players_out_too() {
    on_each_shared_store(troubles, |game, site| {
        let setup = |name| site.worker(name).places(land::places().load_range(3.0 * land::CHUNK));
        let a = game.serve_at("a", setup("a"));
        let alice = game.join_at("a", "alice");
        let b = game.serve_at("b", setup("b"));
        game.run(90);
        assert_eq!((game.everstate(a).containers().len(), game.take_log(alice)), (8, vec![]));
        game.join_at("a", "bob");
        game.until(|game| game.everstate(b).containers().len() == 4);
    });
}

#[test]
fn a_worker_with_another_size_of_chunk_is_refused() {
    on_each_shared_store(troubles, |game, site| {
        let b = site.start(game, "b");
        game.run(3);
        let a = game.serve_at("a", site.worker("a").places(Places::default().chunks([64.0; 3])));
        let log = game.take_log(a).concat();
        assert!(log.contains("is [160.0, inf, inf]") && log.ends_with("rejoins: false"), "{log}");
        game.run(30);
        assert_eq!(game.everstate(b).workers(), ["b"]);
    });
}
