//! A game on default settings, in a process of its own.

use std::{
    env,
    io::{BufRead, BufReader},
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

use super::NEVER;
use crate::fixture::{Chest, Look, chest, explicit_app, game_with};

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
    #[cfg(unix)]
    if habit.starts_with("handles") {
        signal_hook::flag::register(libc::SIGTERM, flag.clone()).unwrap();
    }
    #[cfg(windows)]
    super::console::raise_events_from_stdin();
    let mut app = explicit_app();
    app.add_plugins((ScheduleRunnerPlugin::run_loop(Duration::from_millis(5)), setup(&home)));
    app.track::<Chest>();
    app.add_observer(|_: On<NewWorld>, mut commands: Commands| {
        _ = commands.spawn((chest(0), Persistent))
    });
    app.add_observer(|_: On<Saved>| println!("saved"));
    app.add_observer(|_: On<Drained>| println!("drained"));
    #[cfg(unix)]
    if habit == "handles and closes" {
        return super::signals::close_on_late_signal(app, flag);
    }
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

pub(super) struct Game {
    pub(super) child: Child,
    output: BufReader<ChildStdout>,
    /// The last count that it has printed.
    pub(super) coins: u32,
}

impl Game {
    /// `launcher` is this test program, or a command that runs it.
    pub(super) fn start(mut launcher: Command, home: &str, habit: &str) -> Self {
        launcher.args(["--exact", "quitting::process::child", "--ignored", "--nocapture"]);
        launcher.env("CHILD_HOME", home).env("CHILD_HABIT", habit);
        let mut child = launcher.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut game =
            Self { output: BufReader::new(child.stdout.take().unwrap()), child, coins: 0 };
        assert!(game.read_until("coins 10"));
        game
    }

    pub(super) fn read_until(&mut self, wanted: &str) -> bool {
        for line in (&mut self.output).lines().map_while(Result::ok) {
            self.coins =
                line.strip_prefix("coins ").map_or(self.coins, |count| count.parse().unwrap());
            if line == wanted {
                return true;
            }
        }
        false
    }

    pub(super) fn finish(&mut self) -> process::ExitStatus {
        self.read_until("there is no such line");
        self.child.wait().unwrap()
    }
}

impl Drop for Game {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub(super) fn saved_coins(home: &str) -> u32 {
    let mut game = game_with(1, |_| {});
    let server = game.serve(setup(home));
    game.coins(server)
}

pub(super) fn in_each_home(test: impl Fn(&str)) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["slot.world", "world.db"] {
        test(Path::join(folder.path(), name).to_str().unwrap());
    }
}
