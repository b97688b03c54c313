//! The world's clock, and how long a load says that its entities were away.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{everywhere, gift, install, visit};
use crate::fixture::{
    Log, Look, explicit_app,
    land::{IDLE_TIME, Roam, at, chunk, middle},
    site::{Site, game_on_land, on_each_shared_store},
};

#[derive(Component, Stateful, Default, Clone)]
struct Crop {
    #[persist]
    sown_at: Duration,
}

/// Logs the whole seconds for which each player and the chunk 3 were away.
fn farm(app: &mut App) {
    install(app.track::<Crop>());
    app.add_observer(|on: On<Loaded>, mut log: ResMut<Log>| {
        log.0.push(on.away.as_secs().to_string())
    });
    app.add_observer(|on: On<ContainerLoaded>, mut log: ResMut<Log>| {
        log.0.extend((on.container == chunk(3)).then(|| on.away.as_secs().to_string()));
    });
}

fn sow(game: &mut TestGame, server: Peer, x: i32) -> Entity {
    let sown_at = game.everstate(server).world_time();
    game[server].spawn((Crop { sown_at }, at(middle(x)), Persistent)).id()
}

/// Checks that the only crop has grown for as long as the network's clock has run since `start`.
#[track_caller]
fn assert_grown(game: &mut TestGame, server: Peer, start: Duration) {
    let age = game.everstate(server).world_time() - game.only::<Crop>(server).sown_at;
    let passed = game.network().now() - start;
    assert!(age.abs_diff(passed) < Duration::from_millis(100), "{age:?} in {passed:?}");
}

#[test]
fn k5_a_crop_ripens_across_an_unload_and_a_restart() {
    everywhere(farm, |game, venue| {
        let server = venue.serve(game);
        game.pin(server, chunk(3));
        let start = game.network().now();
        sow(game, server, 3);
        game.commands(server, |commands| commands.release_container(chunk(3)));
        game.until(|game| game.all::<Crop>(server).is_empty());
        assert!(game.network().now() - start >= IDLE_TIME);
        game.run(10 * 30 + 15);
        game.pin(server, chunk(3));
        assert_grown(game, server, start);
        assert_eq!(game.take_log(server), ["0", "10"]);

        if venue.is_lasting {
            game.close(server);
            game.network().advance(Duration::from_secs(3600));
            let server = venue.serve(game);
            game.pin(server, chunk(3));
            assert_grown(game, server, start);
            assert_eq!(game.take_log(server), ["3600"]);
        }
    });
}

#[test]
fn k5_a_crop_ripens_across_a_handover() {
    let mut game = game_on_land(1, farm);
    let site = Site::in_memory(&game);
    let a = site.start(&mut game, "a");
    game.pin(a, chunk(0));
    game.run(300);
    // The machine of the second worker has another time.
    let b = game.serve_at("b", site.worker("b").wall_clock(|| Duration::from_secs(1 << 30)));
    game.pin(b, chunk(1));
    game.run(40);
    let (start, crop) = (game.network().now(), sow(&mut game, a, 0));
    game.run(60);
    game.walk(a, crop, middle(1));
    game.until(|game| game.all::<Crop>(b).len() == 1);
    assert_grown(&mut game, b, start);
}

#[test]
fn workers_and_their_clients_have_one_time() {
    on_each_shared_store(farm, |game, site| {
        let a = site.start(game, "a");
        let b = game.serve_at("b", site.worker("b").wall_clock(|| Duration::from_secs(1 << 31)));
        let client = game.join_at("a", "alice");
        game.run(30);
        let [a, b, client] = [a, b, client].map(|peer| game.everstate(peer).world_time());
        // On PostgreSQL the store's clock is real, and the test's runs ahead of it.
        assert!(
            a.abs_diff(b).max(a.abs_diff(client)) < Duration::from_secs(5),
            "{a:?} {b:?} {client:?}"
        );
    });
}

#[test]
fn k5_a_real_app_has_the_machines_time_and_goes_on_after_a_restart() {
    let site = Site::on_sqlite();
    let run = || {
        let mut app = explicit_app();
        app.add_plugins(EverstatePlugin).track::<Crop>();
        let reach = |app: &mut App, status| {
            while app.world().resource::<Everstate>().status() != status {
                app.update();
            }
        };
        app.world_mut().commands().open_world(WorldSetup::server().store(site.url()));
        app.world_mut().flush();
        reach(&mut app, Status::Open);
        let wall = || SystemTime::UNIX_EPOCH.elapsed().unwrap();
        let (before, sown_at, after) =
            (wall(), app.world().resource::<Everstate>().world_time(), wall());
        let slack = Duration::from_secs(3);
        assert!((before - slack..after + slack).contains(&sown_at));
        let world = app.world_mut();
        let older = Vec::from_iter(world.query::<&Crop>().iter(world).map(|crop| crop.sown_at));
        assert!(older.iter().all(|&time| time < sown_at));
        world.spawn((Crop { sown_at }, Persistent));
        world.commands().close_world();
        world.flush();
        reach(&mut app, Status::Closed);
        older.len()
    };
    assert_eq!([run(), run()], [0, 1]);
}

#[test]
fn the_time_does_not_go_back_with_the_machines_clock_even_across_a_crash() {
    let (site, mut game) = (Site::on_sqlite(), game_on_land(1, farm));
    let (wall, mut latest) = (Arc::new(AtomicU64::new(1 << 30)), Duration::ZERO);
    for _ in 0..3 {
        let clock = wall.clone();
        let server = game.serve(
            site.server().wall_clock(move || Duration::from_secs(clock.load(Ordering::Relaxed))),
        );
        for step in 0..120 {
            let time = game.everstate(server).world_time();
            assert!(
                time >= latest && (time - latest < Duration::from_secs(10) || latest.is_zero()),
                "{time:?} after {latest:?}"
            );
            latest = time;
            if step == 50 {
                wall.fetch_sub(3600, Ordering::Relaxed);
            }
            game.step();
        }
        game[server].spawn((Crop { sown_at: latest }, Persistent));
        game.save(server);
        game.crash(server);
        wall.fetch_sub(86_400, Ordering::Relaxed);
    }
}

#[test]
fn a_player_is_away_since_they_left_whatever_letters_came_meanwhile() {
    everywhere(farm, |game, venue| {
        let server = venue.serve(game);
        visit(game, server, "alice");
        assert_eq!(game.take_log(server), ["0"]);
        game.run(5 * 30);
        game.commands(server, |commands| commands.post("player:alice", gift(1)));
        game.run(5 * 30);
        let server = venue.restart(game, server);
        visit(game, server, "alice");
        assert_eq!(game.take_log(server), ["10"]);
    });
}

#[test]
fn after_a_crash_a_container_is_not_away_since_one_of_its_entities_was_unloaded() {
    let (site, mut game) = (Site::on_sqlite(), game_on_land(1, farm));
    let setup = || site.server().wall_clock(|| SystemTime::UNIX_EPOCH.elapsed().unwrap());
    let server = game.serve(site.server());
    game.pin(server, chunk(3));
    let [crop, _] = [3, 3].map(|x| sow(&mut game, server, x));
    game.step();
    // By the kit's clock this is in 1970, and the store saves the other crop now.
    game.unload(server, crop);
    game.save(server);
    game.crash(server);
    let server = game.serve(setup());
    game.pin(server, chunk(3));
    assert!(game.take_log(server)[0].parse::<u64>().unwrap() < 3600);
}

#[test]
fn an_observer_of_a_load_has_no_earlier_time_than_what_is_loaded() {
    let ripen = |app: &mut App| {
        app.track::<Crop>().add_observer(
            |on: On<Add<Crop>>,
             crops: Query<&Crop>,
             everstate: Res<Everstate>,
             mut log: ResMut<Log>| {
                log.0.push(
                    (everstate.world_time() >= crops.get(on.entity).unwrap().sown_at).to_string(),
                );
            },
        );
    };
    let (site, mut game) = (Site::on_sqlite(), game_on_land(1, ripen));
    let server = game.serve(site.server().wall_clock(|| Duration::from_secs(1 << 30)));
    let sown_at = game.everstate(server).world_time();
    game[server].spawn((Crop { sown_at }, Persistent));
    let server = site.restart(&mut game, server);
    assert_eq!(game.take_log(server), ["true"]);
}
