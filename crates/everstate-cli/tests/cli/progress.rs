//! Progress bars, on a pseudo-terminal. Work is made long by holding it up until the bar has come.

use std::{
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use pty_process::{Size, blocking::Command};

use crate::shell::Shell;

/// Longer than a bar takes to appear.
const A_WHILE: Duration = Duration::from_millis(1500);

const COLUMNS: u16 = 100;

struct Terminal {
    child: Child,
    output: Receiver<Vec<u8>>,
    emulator: vt100::Parser,
    /// All that was written, even if it has since been cleared.
    history: Vec<u8>,
}

impl Terminal {
    fn run(shell: &Shell, arguments: &str, redirect: impl FnOnce(Command) -> Command) -> Self {
        let (mut pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, COLUMNS)).unwrap();
        let command = Command::new(env!("CARGO_BIN_EXE_everstate")).current_dir(shell.path(""));
        let command = command.args(arguments.split(' ')).env("TERM", "xterm");
        let child = redirect(command).spawn(pts).unwrap();
        // The channel has no buffer, so a command that prints much blocks until the test reads.
        let (sender, output) = mpsc::sync_channel(0);
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(size @ 1..) = pty.read(&mut bytes)
                && sender.send(bytes[..size].to_vec()).is_ok()
            {}
        });
        Self { child, output, emulator: vt100::Parser::new(24, COLUMNS, 0), history: Vec::new() }
    }

    /// Gives false once the command has closed the terminal.
    fn take_in(&mut self) -> bool {
        let Ok(bytes) = self.output.recv_timeout(Duration::from_secs(60)) else { return false };
        self.emulator.process(&bytes);
        self.history.extend(bytes);
        true
    }

    #[track_caller]
    fn wait_for(&mut self, text: &str) {
        for _ in 0..1000 {
            if self.emulator.screen().contents().contains(text) {
                return;
            }
            assert!(self.take_in(), "{text:?} never came");
        }
        panic!("{text:?} is not in: {}", self.emulator.screen().contents());
    }

    /// Gives what is left on the screen, and all that was written.
    fn finish(mut self, code: i32) -> [String; 2] {
        while self.take_in() {}
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        let history = String::from_utf8(self.history).unwrap();
        [self.emulator.screen().contents().trim_end().to_owned(), history]
    }
}

/// Its export fills any buffer on the way.
fn world() -> Shell {
    let line = |n| format!("{{\"key\":\"{n}\",\"name\":\"{:1000}\"}}\n", "");
    Shell::with_world(&String::from_iter((0..1500).map(line)))
}

#[test]
fn a_long_read_has_a_bar_with_its_total_which_is_cleared() {
    let shell = world();
    let (mut results, stdout) = UnixStream::pair().unwrap();
    let mut terminal =
        Terminal::run(&shell, "export world.db", |command| command.stdout(OwnedFd::from(stdout)));
    terminal.wait_for("of 1,500 records");
    assert_eq!(io::read_to_string(&mut results).unwrap().lines().count(), 1500);
    assert_eq!(terminal.finish(0)[0], "");
}

#[test]
fn results_that_stream_to_the_terminal_or_a_pipe_have_no_bar() {
    let shell = world();
    let direct = Terminal::run(&shell, "export world.db", |command| command);
    let mut piped =
        Terminal::run(&shell, "export world.db", |command| command.stdout(Stdio::piped()));
    thread::sleep(A_WHILE);
    let lines = io::read_to_string(piped.child.stdout.take().unwrap()).unwrap();
    assert_eq!(lines.lines().count(), 1500);
    assert_eq!(piped.finish(0)[1], "");
    assert!(direct.finish(0)[1].replace('\r', "") == lines);
}

#[test]
fn standard_error_that_is_no_terminal_has_no_bar() {
    let shell = world();
    let (mut results, stdout) = UnixStream::pair().unwrap();
    let mut terminal = Terminal::run(&shell, "export world.db", |command| {
        command.stdout(OwnedFd::from(stdout)).stderr(Stdio::piped())
    });
    thread::sleep(A_WHILE);
    assert_eq!(io::read_to_string(&mut results).unwrap().lines().count(), 1500);
    assert_eq!(io::read_to_string(terminal.child.stderr.take().unwrap()).unwrap(), "");
    assert_eq!(terminal.finish(0)[1], "");
}

#[test]
fn an_import_counts_its_bytes_and_leaves_only_its_last_words() {
    for (last, code, words) in [
        (r#"{"key":"b"}"#, 0, r#"{"imported":2,"stale":0}"#),
        (
            "{\"key\":\"\"}",
            1,
            "error: nothing imported: standard input, line 1: field key: a key cannot be empty",
        ),
    ] {
        let shell = Shell::new();
        let mut terminal =
            Terminal::run(&shell, "import world.db -", |command| command.stdin(Stdio::piped()));
        let mut input = terminal.child.stdin.take().unwrap();
        write!(input, "{:200}", r#"{"key":"a"}"#).unwrap();
        terminal.wait_for("200 B");
        input.write_all(last.as_bytes()).unwrap();
        drop(input);
        assert_eq!(terminal.finish(code)[0], words);
    }
}

#[test]
fn findings_are_not_garbled_by_a_bar() {
    let line = |n| format!("{{\"key\":\"{n:04}\",\"state\":\"/w==\"}}\n");
    let shell = Shell::with_world(&String::from_iter((0..3000).map(line)));
    let expected = shell.fails("verify world.db", 1, "3000 faults");
    let mut terminal = Terminal::run(&shell, "verify world.db", |command| command);
    terminal.emulator = vt100::Parser::new(3100, COLUMNS, 0);
    // Each pause lets the bar be drawn between two findings.
    while !terminal.emulator.screen().contents().contains("of 3,000 records") && terminal.take_in()
    {
        thread::sleep(Duration::from_millis(100));
    }
    let [screen, history] = terminal.finish(1);
    assert!(history.contains("of 3,000 records"));
    assert!(screen.lines().map(str::trim_end).eq(expected.lines()), "{screen}");
}
