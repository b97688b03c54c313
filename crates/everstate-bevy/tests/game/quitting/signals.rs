//! A real process that a signal tells to stop.

use std::{
    env,
    os::unix::process::ExitStatusExt,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::process::{Game, in_each_home, saved_coins};
use crate::fixture::{
    Chest, Look, log,
    site::{game_on_land, with_postgres},
};

/// `prelude` is run by a shell first.
fn start(home: &str, habit: &str, prelude: &str) -> Game {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{prelude} exec \"$@\""), "sh"]).arg(env::current_exe().unwrap());
    Game::start(shell, home, habit)
}

fn send(game: &Game, signal: i32) {
    let kill = format!("kill -{signal} {}", game.child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// A shell's background job ignores SIGINT and `nohup` SIGHUP, and the child would inherit that.
fn stop_ignoring(signal: i32) {
    signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true)))
        .unwrap();
}

#[test]
fn each_signal_to_quit_saves_everything_and_exits_cleanly() {
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        stop_ignoring(signal);
        in_each_home(|home| {
            let mut game = start(home, "plays", "");
            // A terminal that closes sends its signal twice.
            send(&game, signal);
            send(&game, signal);
            assert_eq!(game.finish().code(), Some(0));
            assert_eq!(saved_coins(home), game.coins);
        });
    }
}

#[test]
fn a_signal_that_the_game_handles_saves_and_is_the_games_to_follow() {
    in_each_home(|home| {
        let mut game = start(home, "handles", "");
        let before = game.coins;
        send(&game, SIGTERM);
        assert!(game.read_until("handled"));
        assert!(game.read_until(&format!("coins {}", game.coins + 20)));
        send(&game, SIGKILL);
        game.finish();
        assert!(saved_coins(home) >= before);
    });
}

/// Runs a game that exits on a signal, which comes just after its system has looked for one.
pub(super) fn close_on_late_signal(mut app: App, flag: Arc<AtomicBool>) {
    let play = move |mut chest: Single<&mut Chest>,
                     everstate: Res<Everstate>,
                     mut first_save: Local<Option<everstate_bevy::Ticket>>,
                     mut exit: MessageWriter<AppExit>| {
        chest.coins += 1;
        if flag.load(Ordering::Relaxed) {
            exit.write(AppExit::Success);
        } else if everstate.is_saved(*first_save.get_or_insert_with(|| everstate.checkpoint())) {
            // The line that `Game::start` waits for.
            println!("coins 10");
            signal_hook::low_level::raise(SIGTERM).unwrap();
            thread::sleep(Duration::from_millis(200));
        }
    };
    assert_eq!(app.add_systems(Update, play).run(), AppExit::Success);
}

#[test]
fn a_game_that_exits_on_a_signal_of_its_own_saves_once() {
    in_each_home(|home| {
        let mut game = start(home, "handles and closes", "");
        assert!(game.read_until("saved"));
        assert!(!game.read_until("saved"));
        assert_eq!(game.finish().code(), Some(0));
    });
}

#[test]
fn a_game_that_ends_its_process_at_once_has_its_last_tick_saved() {
    in_each_home(|home| {
        let mut game = start(home, "handles and exits", "");
        send(&game, SIGTERM);
        assert_eq!(game.finish().code(), Some(3));
        assert_eq!(saved_coins(home), game.coins);
    });
}

#[test]
fn a_game_that_hangs_is_saved_and_ended_by_the_signal() {
    in_each_home(|home| {
        let mut game = start(home, "hangs", "");
        assert!(game.read_until("hanging"));
        send(&game, SIGTERM);
        assert_eq!(game.finish().signal(), Some(SIGTERM));
        assert_eq!(saved_coins(home), 10);
    });
}

#[test]
fn a_signal_that_is_ignored_stays_so() {
    in_each_home(|home| {
        let mut game = start(home, "plays", "trap '' HUP;");
        send(&game, SIGHUP);
        assert!(game.read_until("coins 30"));
    });
}

#[test]
fn a_worker_hands_over_before_it_exits() {
    with_postgres(|site| {
        let mut child = start(&site.url(), "plays", "");
        let mut game = game_on_land(1, |app| log(app, |_: &WorldClosed| "closed".into()));
        let heir = crate::sockets::open(&mut game, site.worker("heir"));
        // It hears of the other at its next renewal.
        let seen_at = site.roster().now + Duration::from_secs(2);
        crate::sockets::wait(&mut game, |_| site.roster().now > seen_at);
        send(&child, SIGTERM);
        crate::sockets::wait(&mut game, |game| game.coins(heir) > 0);
        assert!(child.read_until("drained"));
        assert_eq!((child.finish().code(), game.coins(heir)), (Some(0), child.coins));
    });
}
