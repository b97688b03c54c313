//! Saves of a world that has a store.

use std::{path::Path, time::Duration};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    Executor, blob,
    prelude::*,
    record::{Epoch, Record},
};

use super::{Files, Outcomes, Saves, observe, outcome, records};
use crate::fixture::{
    Chest, Disk, LEFT_AT, Look, Player, Tag, chest, coins_of,
    land::{self, Roam, chunk, middle, thing, walkers},
    site::{game_on_land, on_each_shared_store, on_each_store},
    tags, without_entries,
};

#[derive(Resource, Stateful, Default)]
struct Treasury(#[persist] u32);

fn with_players(app: &mut App) {
    observe(app);
    walkers(app);
}

fn with_treasury(app: &mut App) {
    observe(app);
    app.track::<Treasury>();
}

/// The coins of each chest in a file, the fewest first.
fn coins(path: &Path) -> Vec<u32> {
    let mut coins = Vec::from_iter(records(path).iter().filter_map(coins_of));
    coins.sort_unstable();
    coins
}

fn undated(records: Vec<Record>) -> Vec<Record> {
    let undate = |mut record: Record| {
        (record.version, record.saved_at, record.epoch) = (0, 0, Epoch::FIRST);
        // A reference in a column is only an index.
        record.references.iter_mut().for_each(|reference| reference.birth = None);
        without_entries(record, LEFT_AT)
    };
    records.into_iter().map(undate).collect()
}

#[test]
fn a_save_has_absent_players_unloaded_containers_and_what_is_held_back() {
    on_each_store(with_players, |game, site| {
        let (saves, mut newer) = (Saves::new(), Record::new("newer"));
        (newer.prefab_id, newer.prefab_name) = (0, "unknown".into());
        site.import([newer]);
        let (server, alice) = (game.serve(site.server()), game.join("alice"));
        let player = game.meet(server, "player:alice");
        game.edit::<Player>(server, player).level = 4;
        game[server].spawn((Tag(1), Chest { opened_by: Some(player), ..chest(1) }, Persistent));
        game[server].spawn(thing(2, middle(5)));
        game[server].spawn((thing(3, 1.0), Scope::new("cave"), InContainer::named("vault")));
        game.close(alice);
        game.idle();
        assert_eq!(tags(game, server), [1]);
        let saved = game.save_file(server, SaveFile::to(saves.path("all"))).unwrap();
        // Her account and the world's secret have records too.
        assert_eq!(saved.header.entities, 5 + 2);
        game.save_file(server, SaveFile::to(saves.path("except")).except::<With<Tag>>()).unwrap();
        game.save_file(server, SaveFile::to(saves.path("only")).only::<With<Tag>>()).unwrap();
        assert_eq!(["except", "only"].map(|name| coins(&saves.path(name))), [vec![2, 3], vec![1]]);
        game.close(server);
        assert_eq!(undated(records(&saves.path("all"))), undated(site.records()));

        let setup = WorldSetup::server().places(land::places()).start_from(saves.path("all"));
        let server = game.serve(setup);
        game.join("alice");
        let player = game.meet(server, "player:alice");
        assert_eq!(game.only::<Chest>(server).opened_by, Some(player));
        assert_eq!(game.get::<Player>(server, player).level, 4);
    });
}

#[test]
fn an_inline_executor_serves_the_store_the_lease_and_a_file_that_waits_for_the_store() {
    on_each_shared_store(observe, |game, site| {
        let (saves, setup) = (Saves::new(), site.worker("a").executor(Executor::Inline));
        let server = game.serve_at("a", setup);
        game[server].spawn((chest(1), Persistent));
        game[server].spawn(thing(2, middle(5)));
        game.idle();
        site.outlast(game, "a");
        game.save_file(server, SaveFile::to(saves.path("all"))).unwrap();
        assert_eq!((coins(&saves.path("all")), tags(game, server)), (vec![1, 2], vec![]));
        game.close(server);
        assert_eq!(site.records().iter().filter_map(coins_of).sum::<u32>(), 3);
    });
}

#[test]
fn steps_go_on_while_a_save_waits_for_a_blocked_store() {
    let (mut game, disk, saves) = (game_on_land(1, observe), Disk::default(), Saves::new());
    let server = game.serve(disk.server());
    game[server].spawn((chest(1), Persistent));
    disk.faults.set_blocked(true);
    game.commands(server, |commands| commands.save_world(SaveFile::to(saves.path("all"))));
    game.run(5);
    assert!(!saves.path("all").exists());
    disk.faults.set_blocked(false);
    game.run(2);
    assert_eq!(coins(&saves.path("all")), [1]);
}

#[test]
fn a_save_has_the_unloads_despawns_and_retirements_that_the_store_has_not_yet() {
    on_each_store(observe, |game, site| {
        let saves = Saves::new();
        let server = game.serve(site.server().checkpoint_interval(Duration::from_secs(3600)));
        game.pin(server, chunk(1));
        let ship = game[server].spawn(thing(1, middle(1))).id();
        let barrel = game[server].spawn((thing(2, 5.0), Cargo, ChildOf(ship))).id();
        let cart = game[server].spawn(thing(3, middle(1))).id();
        game[server].spawn(thing(4, middle(2)));
        game.idle();
        game.unload(server, barrel);
        game.save(server);

        game.commands(server, |commands| commands.retire_container(chunk(2)));
        game.step();
        game.edit::<Chest>(server, cart).coins = 30;
        game.unload(server, cart);
        game[server].despawn(ship);
        game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
        assert_eq!(coins(&saves.path("a")), [2, 30]);
        game.close(server);
        assert_eq!(undated(records(&saves.path("a"))), undated(site.records()));
    });
}

#[test]
fn play_goes_on_while_a_save_waits_for_the_store_and_none_of_it_is_in_the_file() {
    on_each_store(observe, |game, site| {
        let (saves, server) = (Saves::new(), game.serve(site.server()));
        let [giver, taker] =
            [10, 20].map(|coins| game[server].spawn((chest(coins), Persistent)).id());
        game[server].spawn(thing(30, middle(5)));
        game.idle();

        game.set_waits_for_store(server, false);
        site.faults("").set_blocked(true);
        game.edit::<Chest>(server, giver).coins = 11;
        game.unload(server, giver);
        game.everstate(server).checkpoint();
        game.step();
        game.commands(server, |commands| commands.save_world(SaveFile::to(saves.path("a"))));
        game.step();
        game.edit::<Chest>(server, taker).coins = 21;
        game.unload(server, taker);
        game.run(60);
        let (in_play, saved) =
            (game.coins(server), game[server].resource::<Outcomes>().saved.len());
        site.faults("").set_blocked(false);
        game.set_waits_for_store(server, true);
        assert_eq!((in_play, saved), (0, 0));

        outcome(game, server, |all| &mut all.saved).unwrap();
        assert_eq!(coins(&saves.path("a")), [11, 20, 30]);
    });
}

#[test]
fn a_save_that_is_asked_for_with_the_close_is_whole() {
    on_each_store(observe, |game, site| {
        let (saves, server) = (Saves::new(), game.serve(site.server()));
        game[server].spawn(thing(1, middle(5)));
        game.idle();
        game[server].spawn((chest(2), Persistent));
        game.commands(server, |commands| commands.save_world(SaveFile::to(saves.path("a"))));
        game.close(server);
        assert_eq!(coins(&saves.path("a")), [1, 2]);
    });
}

#[test]
fn a_save_fails_and_leaves_the_old_file_if_the_store_cannot_be_read() {
    let (saves, disk, mut game) = (Saves::new(), Disk::default(), game_on_land(1, observe));
    let server = game.serve(disk.server());
    game[server].spawn((chest(1), Persistent));
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    game[server].spawn((chest(2), Persistent));
    disk.faults.set_failing(true);
    let error = game.save_file(server, SaveFile::to(saves.path("a"))).unwrap_err();
    assert!(error.starts_with("the rest of the world cannot be read"), "{error}");
    game.save_file(server, SaveFile::to(saves.path("b")).only::<With<Chest>>()).unwrap();
    assert_eq!(["a", "b"].map(|name| coins(&saves.path(name))), [vec![1], vec![1, 2]]);
}

#[test]
fn any_worker_saves_the_containers_of_all_and_the_resources_as_their_owner_has_them() {
    on_each_shared_store(with_treasury, |game, site| {
        let (saves, [a, b]) = (Saves::new(), ["a", "b"].map(|name| site.start(game, name)));
        for (x, worker) in (0..).zip([a, b]) {
            game.pin(worker, chunk(x));
            game[worker].spawn(thing(x as u32 + 1, middle(x)));
            game.save(worker);
        }
        game[a].resource_mut::<Treasury>().0 = 5;
        game.save(a);
        game[b].resource_mut::<Treasury>().0 = 99;
        for worker in [b, a] {
            game.save_file(worker, SaveFile::to(saves.path("a"))).unwrap();
            let treasury = records(&saves.path("a")).pop().unwrap();
            assert_eq!(blob::entry(&treasury.state, "Treasury.0").unwrap()[0], 5);
            assert_eq!(coins(&saves.path("a")), [1, 2]);
            let request = SaveFile::to(saves.path("b")).except::<With<Treasury>>();
            assert_eq!(game.save_file(worker, request).unwrap().header.entities, 2);
        }
    });
}

#[test]
fn a_save_at_any_moment_of_a_handover_has_each_coin_once() {
    for is_reply_lost in [false, true] {
        on_each_shared_store(observe, |game, site| {
            let (saves, [a, b]) = (Saves::new(), ["a", "b"].map(|name| site.start(game, name)));
            game.pin(a, chunk(0));
            game.pin(b, chunk(1));
            let cart = game[a].spawn(thing(7, middle(0))).id();
            let bank = game[b].spawn(thing(100, middle(1))).id();
            game.run(40);
            site.faults("a").set_losing_replies(is_reply_lost);
            game.walk(a, cart, middle(1));
            for step in 0..12 {
                // The receiver empties the cart into its bank, and breaks it up.
                if tags(game, b).contains(&7) {
                    let cart = game.tagged(b, 7);
                    game[b].despawn(cart);
                    game.edit::<Chest>(b, bank).coins += 7;
                    game.everstate(b).checkpoint();
                }
                site.faults("a").set_losing_replies(is_reply_lost && step < 5);
                for (name, worker) in [("a", a), ("b", b)] {
                    let request = SaveFile::to(saves.path(&format!("{name}{step}")));
                    game.commands(worker, |commands| commands.save_world(request));
                }
                game.step();
            }
            game.run(2);
            assert!(saves.names().len() >= if is_reply_lost { 19 } else { 24 });
            assert_eq!(coins(&saves.path("a11")), [107]);
            for name in saves.names() {
                assert_eq!(coins(&saves.path(&name)).iter().sum::<u32>(), 107, "{name}");
            }
        });
    }
}
