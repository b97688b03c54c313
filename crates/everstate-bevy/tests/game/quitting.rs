//! An app that ends with no `AppExit`, or is suspended, loses nothing.

#[cfg(windows)]
mod console;
mod process;
#[cfg(unix)]
mod signals;

use std::{
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use bevy_app::{AppExit, Update};
use bevy_window::AppLifecycle;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Chest, Disk, Look, Player, accounts, chest, game_with, log,
    site::{on_each_store, with_postgres},
};

const NEVER: Duration = Duration::from_secs(3600);

/// Runs a test on a world file and on each store, with a server that has saved all that it will by itself.
fn on_each_home(test: impl Fn(&mut TestGame, Peer, WorldSetup)) {
    let start = |game: &mut TestGame, setup: WorldSetup| {
        let setup = setup.checkpoint_interval(NEVER);
        let server = game.serve(setup.clone());
        game.save(server);
        test(game, server, setup);
    };
    let folder = tempfile::tempdir().unwrap();
    start(&mut game_with(1, accounts), WorldSetup::server().file(folder.path().join("slot.world")));
    on_each_store(accounts, |game, site| start(game, site.server()));
}

#[test]
fn an_app_that_is_cleared_or_dropped_saves_its_last_tick() {
    let ways: [fn(&mut TestGame, Peer); 3] = [
        |game, server| game[server].clear_all(),
        |game, server| drop(std::mem::take(game.app(server))),
        |game, server| {
            let mut app = std::mem::take(game.app(server));
            app.add_systems(Update, || panic::resume_unwind(Box::new("a bug in the game")));
            assert!(panic::catch_unwind(AssertUnwindSafe(move || app.update())).is_err());
        },
    ];
    for end in ways {
        on_each_home(|game, server, setup| {
            game[server].spawn((chest(5), Persistent));
            game.step();
            end(game, server);
            game.crash(server);
            let server = game.serve(setup);
            assert_eq!(game.coins(server), 5);
        });
    }
}

#[test]
fn what_happened_since_the_last_tick_is_not_saved_by_halves() {
    on_each_home(|game, server, setup| {
        game.close(server);
        let server = game.serve(setup.clone().tick_rate(1.0));
        let [pile, bank] = [5, 10].map(|coins| game[server].spawn((chest(coins), Persistent)).id());
        let ada = game.join("ada");
        let player = game.single::<Player>(server);
        game.edit::<Player>(server, player).level = 7;
        game.close(ada);
        game.until(|game| game.all::<Player>(server).is_empty());
        // The last thing that this tick does is to load Ada's record from the pending writes.
        game.commands(server, |commands| commands.load("player:ada"));
        game.until(|game| !game.all::<Player>(server).is_empty());

        // The session hears of the despawn in the next frame, and would hear of the coins at the next tick.
        game[server].despawn(pile);
        game.edit::<Chest>(server, bank).coins += 5;
        game.run(2);
        game[server].clear_all();
        game.crash(server);

        let (server, ada) = (game.serve(setup), game.join("ada"));
        assert_eq!((game.coins(server), game.all::<Chest>(server).len()), (15, 2));
        assert_eq!(game.only::<Player>(ada).level, 7);
    });
}

#[test]
fn an_app_that_is_dropped_while_its_world_closes_finishes_the_save() {
    let (disk, mut game) = (Disk::default(), game_with(1, |_| {}));
    let server = game.serve(disk.server());
    game[server].spawn((chest(5), Persistent));
    disk.faults.set_failing(true);
    game.commands(server, |commands| commands.close_world());
    game.run(30);
    disk.faults.set_failing(false);
    drop(std::mem::take(game.app(server)));
    assert_eq!(disk.coins(), [5]);
}

#[test]
fn the_frame_that_hears_of_a_suspend_ends_with_everything_saved() {
    on_each_home(|game, server, setup| {
        game.close(server);
        let server = game.serve(setup.clone().tick_rate(0.01));
        game.app(server).add_message::<AppLifecycle>();
        game[server].spawn((chest(5), Persistent));
        game[server].write_message(AppLifecycle::Suspended);
        game.app(server).update();
        assert_eq!(game.everstate(server).status(), Status::Open);
        game.crash(server);
        let server = game.serve(setup);
        assert_eq!(game.coins(server), 5);
    });
}

#[test]
fn a_closing_world_keeps_trying_its_store_for_thirty_seconds() {
    for (outage, is_saved) in [(29, true), (31, false)] {
        let mut game =
            game_with(1, |app| log(app, |closed: &WorldClosed| closed.error.is_none().to_string()));
        let disk = Disk::default();
        let server = game.serve(disk.server());
        game[server].spawn((chest(5), Persistent));
        disk.faults.set_failing(true);
        game.commands(server, |commands| commands.close_world());
        game.run(30 * outage);
        disk.faults.set_failing(false);
        game.run(30);
        assert_eq!(
            (game.take_log(server), disk.coins() == [5]),
            (vec![is_saved.to_string()], is_saved)
        );
    }
}

#[test]
fn an_exit_outlasts_a_restart_of_the_database() {
    with_postgres(|site| {
        let mut game = game_with(1, |_| {});
        let server = game.serve(site.server());
        game[server].spawn((chest(5), Persistent));
        game[server].write_message(AppExit::Success);
        site.while_away(Duration::from_secs(4), || game.app(server).update());
        assert_eq!(game.app(server).should_exit(), Some(AppExit::Success));
        let server = game.serve(site.server());
        assert_eq!(game.coins(server), 5);
    });
}
