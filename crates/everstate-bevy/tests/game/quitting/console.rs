//! A real process whose Windows console closes, or gets Ctrl-C.

use std::{env, io, io::Write, process::Command, thread};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT};

use super::process::{Game, in_each_home, saved_coins};

#[expect(unsafe_code, reason = "no documented call raises the event of a closed console")]
#[link(name = "kernelbase", kind = "raw-dylib")]
unsafe extern "system" {
    /// Windows delivers a console's event by starting a thread at this function.
    safe fn CtrlRoutine(event: usize) -> u32;
}

pub(super) fn raise_events_from_stdin() {
    thread::spawn(|| {
        for line in io::stdin().lines().map_while(Result::ok) {
            CtrlRoutine(line.parse().unwrap());
        }
    });
}

fn start(home: &str, habit: &str) -> Game {
    Game::start(Command::new(env::current_exe().unwrap()), home, habit)
}

fn raise(game: &mut Game, event: u32) {
    writeln!(game.child.stdin.as_mut().unwrap(), "{event}").unwrap();
}

#[test]
fn a_console_that_closes_saves_everything() {
    in_each_home(|home| {
        let mut game = start(home, "plays");
        raise(&mut game, CTRL_CLOSE_EVENT);
        game.finish();
        assert_eq!(saved_coins(home), game.coins);
    });
}

#[test]
fn an_interrupt_saves_before_windows_ends_the_process() {
    for event in [CTRL_C_EVENT, CTRL_BREAK_EVENT] {
        in_each_home(|home| {
            let mut game = start(home, "plays");
            let before = game.coins;
            raise(&mut game, event);
            game.finish();
            assert!((before..1000).contains(&saved_coins(home)));
        });
    }
}

#[test]
fn a_game_that_hangs_is_saved_when_its_console_closes() {
    in_each_home(|home| {
        let mut game = start(home, "hangs");
        assert!(game.read_until("hanging"));
        raise(&mut game, CTRL_CLOSE_EVENT);
        game.finish();
        assert_eq!(saved_coins(home), 10);
    });
}
