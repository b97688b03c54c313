//! A real process, on default settings, that the system tells to stop.

use std::{
    env,
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{self, Child, ChildStdout, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use bevy_app::{ScheduleRunnerPlugin, prelude::*};
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::NEVER;
use crate::fixture::{
    Chest, Look, chest, explicit_app, game_with, log,
    site::{game_on_land, with_postgres},
};

fn setup(home: &str) -> WorldSetup {
    match home {
        _ if home.ends_with(".world") => WorldSetup::server().file(home),
        _ if home.ends_with(".db") => WorldSetup::server().store(home).checkpoint_interval(NEVER),
        _ => {
            WorldSetup::server().store(home).worker("child").places(crate::fixture::land::places())
        }
    }
}

/// A game whose chest gains a coin in each frame. It prints the count of each tick, and stops by itself.
#[test]
#[ignore = "the other tests run it as a process"]
fn child() {
    let (Ok(home), Ok(habit)) = (env::var("CHILD_HOME"), env::var("CHILD_HABIT")) else {
        return;
    };
    let flag = Arc::new(AtomicBool::new(false));
    if habit.starts_with("handles") {
        signal_hook::flag::register(SIGTERM, flag.clone()).unwrap();
    }
    let mut app = explicit_app();
    app.add_plugins((ScheduleRunnerPlugin::run_loop(Duration::from_millis(5)), setup(&home)));
    app.track::<Chest>();
    app.add_observer(|_: On<NewWorld>, mut commands: Commands| {
        _ = commands.spawn((chest(0), Persistent))
    });
    app.add_observer(|_: On<Saved>| println!("saved"));
    app.add_observer(|_: On<Drained>| println!("drained"));
    let play = move |mut chest: Single<&mut Chest>, mut ticks: Local<u32>| {
        *ticks += 1;
        match (&*habit, flag.swap(false, Ordering::Relaxed)) {
            ("handles", true) => println!("handled"),
            ("handles and exits", true) => process::exit(3),
            ("hangs", _) if *ticks > 10 => {
                println!("hanging");
                thread::sleep(Duration::from_secs(120));
            }
            _ => assert!(*ticks < 3600, "nothing stopped it"),
        }
        chest.coins += 1;
        println!("coins {}", chest.coins);
    };
    app.add_systems(Update, play.run_if(on_tick));
    assert_eq!(app.run(), AppExit::Success);
}

struct Game {
    child: Child,
    output: BufReader<ChildStdout>,
    /// The last count that it has printed.
    coins: u32,
}

impl Game {
    /// `prelude` is run by a shell first.
    fn start(home: &str, habit: &str, prelude: &str) -> Self {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("{prelude} exec \"$@\""), "sh"])
            .arg(env::current_exe().unwrap());
        command.args(["--exact", "quitting::signals::child", "--ignored", "--nocapture"]);
        let command = command.env("CHILD_HOME", home).env("CHILD_HABIT", habit);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut game =
            Self { output: BufReader::new(child.stdout.take().unwrap()), child, coins: 0 };
        assert!(game.read_until("coins 10"));
        game
    }

    fn read_until(&mut self, wanted: &str) -> bool {
        for line in (&mut self.output).lines().map_while(Result::ok) {
            self.coins =
                line.strip_prefix("coins ").map_or(self.coins, |count| count.parse().unwrap());
            if line == wanted {
                return true;
            }
        }
        false
    }

    fn signal(&self, signal: i32) {
        let sent = Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", self.child.id())])
            .status();
        assert!(sent.unwrap().success());
    }

    fn finish(&mut self) -> process::ExitStatus {
        self.read_until("there is no such line");
        self.child.wait().unwrap()
    }
}

impl Drop for Game {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn saved_coins(home: &str) -> u32 {
    let mut game = game_with(1, |_| {});
    let server = game.serve(setup(home));
    game.coins(server)
}

fn in_each_home(test: impl Fn(&str)) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["slot.world", "world.db"] {
        test(Path::join(folder.path(), name).to_str().unwrap());
    }
}

/// A shell starts what it runs in the background with this signal ignored, and the child would inherit that.
fn hear_interrupts() {
    signal_hook::flag::register_conditional_default(SIGINT, Arc::new(AtomicBool::new(true)))
        .unwrap();
}

#[test]
fn each_signal_to_quit_saves_everything_and_exits_cleanly() {
    hear_interrupts();
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        in_each_home(|home| {
            let mut game = Game::start(home, "plays", "");
            // A terminal that closes sends its signal twice.
            game.signal(signal);
            game.signal(signal);
            assert_eq!(game.finish().code(), Some(0));
            assert_eq!(saved_coins(home), game.coins);
        });
    }
}

#[test]
fn a_signal_that_the_game_handles_saves_and_is_the_games_to_follow() {
    in_each_home(|home| {
        let mut game = Game::start(home, "handles", "");
        let before = game.coins;
        game.signal(SIGTERM);
        assert!(game.read_until("handled"));
        assert!(game.read_until(&format!("coins {}", game.coins + 20)));
        game.signal(SIGKILL);
        game.finish();
        assert!(saved_coins(home) >= before);
    });
}

#[test]
fn a_game_that_ends_its_process_at_once_has_its_last_tick_saved() {
    in_each_home(|home| {
        let mut game = Game::start(home, "handles and exits", "");
        game.signal(SIGTERM);
        assert_eq!(game.finish().code(), Some(3));
        assert_eq!(saved_coins(home), game.coins);
    });
}

#[test]
fn a_game_that_hangs_is_saved_and_ended_by_the_signal() {
    in_each_home(|home| {
        let mut game = Game::start(home, "hangs", "");
        assert!(game.read_until("hanging"));
        game.signal(SIGTERM);
        assert_eq!(game.finish().signal(), Some(SIGTERM));
        assert_eq!(saved_coins(home), 10);
    });
}

#[test]
fn a_signal_that_is_ignored_stays_so() {
    in_each_home(|home| {
        let mut game = Game::start(home, "plays", "trap '' HUP;");
        game.signal(SIGHUP);
        assert!(game.read_until("coins 30"));
    });
}

#[test]
fn a_worker_hands_over_before_it_exits() {
    with_postgres(|site| {
        let mut child = Game::start(&site.url(), "plays", "");
        let mut game = game_on_land(1, |app| log(app, |_: &WorldClosed| "closed".into()));
        let heir = crate::sockets::open(&mut game, site.worker("heir"));
        // It hears of the other at its next renewal.
        let seen_at = site.roster().now + Duration::from_secs(2);
        crate::sockets::wait(&mut game, |_| site.roster().now > seen_at);
        child.signal(SIGTERM);
        crate::sockets::wait(&mut game, |game| game.coins(heir) > 0);
        assert!(child.read_until("drained"));
        assert_eq!((child.finish().code(), game.coins(heir)), (Some(0), child.coins));
    });
}
