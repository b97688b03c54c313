//! The game on a pseudo-terminal, seen through a terminal emulator.

use std::{
    io::{self, Write},
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use pty_process::{
    Size,
    blocking::{Command, Pty},
};
use rustix::{
    process::Signal,
    termios::{LocalModes, tcgetattr},
};
use tempfile::tempdir;

use crate::{
    process::{Guard, OUTPOST, configuration, eventually, join, serve, serve_again},
    save::{Account, Save},
};

const RIGHT_ARROW: &str = "\x1b[C";

struct Terminal {
    child: Guard,
    pty: Arc<Pty>,
    emulator: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    fn run(folder: &Path, args: &[&str]) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(36, 160)).unwrap();
        let child = Guard(
            Command::new(OUTPOST)
                .current_dir(folder)
                .args(args)
                .envs(configuration())
                .spawn(pts)
                .unwrap(),
        );
        let (pty, emulator) = (Arc::new(pty), Arc::new(Mutex::new(vt100::Parser::new(36, 160, 0))));
        let (source, sink) = (pty.clone(), emulator.clone());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(size @ 1..) = io::Read::read(&mut &*source, &mut bytes) {
                sink.lock().unwrap().process(&bytes[..size]);
            }
        });
        Self { child, pty, emulator }
    }

    fn press(&self, keys: &str) {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
    }

    fn shows(&self, text: &str) -> bool {
        self.emulator.lock().unwrap().screen().contents().contains(text)
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        eventually(text, || self.shows(text).then_some(()));
    }

    /// Whether it is on its alternate screen, hides the cursor, and is in raw mode.
    fn modes(&self) -> [bool; 3] {
        let is_raw = !tcgetattr(&*self.pty).unwrap().local_modes.contains(LocalModes::ICANON);
        let emulator = self.emulator.lock().unwrap();
        [emulator.screen().alternate_screen(), emulator.screen().hide_cursor(), is_raw]
    }

    #[track_caller]
    fn assert_ends(&mut self, code: i32, last_words: &str) {
        assert_eq!(self.child.wait().code(), Some(code));
        self.wait_for(last_words);
        assert_eq!(self.modes(), [false; 3]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let (true, Ok(emulator)) = (thread::panicking(), self.emulator.lock()) {
            println!("{}", emulator.screen().contents());
        }
    }
}

#[test]
fn a_host_plays_with_the_keys() {
    let folder = tempdir().unwrap();
    let mut terminal = Terminal::run(folder.path(), &["--name", "ada"]);
    terminal.wait_for("ada is here");
    terminal.wait_for("✓ 1,000,000");
    for (key, news) in [("t", "ada took 250"), ("g", "ada gave 250")] {
        terminal.press(key);
        terminal.wait_for(news);
    }
    // She arrived beside the chest, and the road leads away from it.
    eventually("her to walk out of reach", || {
        terminal.press(RIGHT_ARROW);
        terminal.shows("Walk up to a chest").then_some(())
    });
    terminal.press("?");
    terminal.wait_for("outpost join 127.0.0.1:");
    assert_eq!(terminal.modes(), [true; 3]);

    terminal.press("q");
    terminal.assert_ends(0, r#""coins":1000000"#);
    let ada = Save::audited(folder.path()).player("ada").unwrap();
    assert_eq!(ada, Account { coins: 0, taken: 250, given: 250 });
}

#[test]
fn the_terminal_is_given_back_after_ctrl_c_and_after_sigterm() {
    let stops: [fn(&Terminal); 2] =
        [|terminal| terminal.press("\x03"), |terminal| terminal.child.signal(Signal::TERM)];
    for stop in stops {
        let folder = tempdir().unwrap();
        let mut terminal = Terminal::run(folder.path(), &[]);
        terminal.wait_for("Checkpoint");
        stop(&terminal);
        terminal.assert_ends(0, r#""coins":1000000"#);
    }
}

#[test]
fn a_client_shows_an_outage_and_says_on_the_restored_terminal_why_it_gave_up() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &[]);
    let endpoint = server.listening();
    let args = ["join", &endpoint.address, "--fingerprint", &endpoint.fingerprint];
    let mut patient = Terminal::run(folder.path(), &[&args[..], &["--reconnect", "600"]].concat());
    let mut hasty = Terminal::run(folder.path(), &[&args[..], &["--reconnect", "0.2"]].concat());
    [&patient, &hasty].iter().for_each(|terminal| terminal.wait_for("✓ 1,000,000"));
    server.stop(Signal::TERM).summary();
    hasty.assert_ends(0, "the server has closed");
    patient.wait_for("Reconnecting…");

    let _server = serve_again(folder.path(), &endpoint);
    patient.wait_for("Reconnected");
    eventually("the banner to go", || (!patient.shows("Reconnecting…")).then_some(()));
    patient.press("t");
    patient.wait_for("took 250");
    patient.press("q");
    patient.assert_ends(0, r#""hooks":"#);
}

#[test]
fn chat_is_typed_and_read_and_never_commands_the_terminal() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &[]);
    let endpoint = server.listening();
    let args = ["join", &endpoint.address, "--fingerprint", &endpoint.fingerprint, "--name", "ada"];
    let terminal = Terminal::run(folder.path(), &args);
    terminal.wait_for("ada is here");

    // This would leave the alternate screen, show the cursor and start a line.
    let eve =
        join(folder.path(), &endpoint, &["--name", "eve", "--say", "a\x1b[?1049l\x1b[?25h\nb"]);
    let escaped = r"eve: a\u{1b}[?1049l\u{1b}[?25h\nb";
    terminal.wait_for(escaped);
    assert_eq!(terminal.modes(), [true; 3]);
    assert_eq!(eve.line_with("chat"), format!("chat {escaped}"));

    terminal.press("\rquite thatt\x7f\r");
    assert_eq!(eve.line_with("chat"), "chat ada: quite that");
    terminal.wait_for("ada: quite that");
    assert_eq!(server.stop(Signal::TERM).lines.len(), 1);
    assert_eq!(Save::audited(folder.path()).player("ada"), Some(Account::default()));
}
