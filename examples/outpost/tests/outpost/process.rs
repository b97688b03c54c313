//! Runs the built command. No process outlives its handle.

use std::{
    io::{BufRead, BufReader, Read},
    path::{self, Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};

pub(crate) const OUTPOST: &str = env!("CARGO_BIN_EXE_outpost");
pub(crate) const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

/// Has the player's key and a host's identity made among the build's files, and not the developer's own.
pub(crate) fn configuration() -> [(&'static str, PathBuf); 2] {
    // Under Wine this adds the drive.
    let folder = path::absolute(env!("CARGO_TARGET_TMPDIR")).unwrap();
    ["XDG_CONFIG_HOME", "APPDATA"].map(|name| (name, folder.clone()))
}

/// Only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(90);

/// Asks again and again, until there is an answer.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(40));
    }
}

/// A child that is killed when this is dropped.
pub(crate) struct Guard(pub(crate) Child);

impl Guard {
    #[cfg(unix)]
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the process to exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Process {
    pub(crate) child: Guard,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

/// How a process ended, with the output that had not been read yet.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) code: Option<i32>,
    pub(crate) lines: Vec<String>,
    pub(crate) errors: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Endpoint {
    pub(crate) address: String,
    pub(crate) fingerprint: String,
}

/// The command, to be run in `folder`, where its store is `outpost.db`.
pub(crate) fn outpost(folder: &Path, args: &[&str]) -> Command {
    piped(OUTPOST, folder, args)
}

pub(crate) fn piped(program: &str, folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).args(args).envs(configuration());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[track_caller]
pub(crate) fn run(folder: &Path, args: &[&str]) -> Ending {
    Process::start(&mut outpost(folder, args)).finish()
}

pub(crate) fn serve(folder: &Path, args: &[&str]) -> Process {
    Process::start(outpost(folder, &SERVE).args(args))
}

/// Starts a server where another was, and waits until it listens.
pub(crate) fn serve_again(folder: &Path, earlier: &Endpoint) -> Process {
    let server = Process::start(&mut outpost(folder, &["serve", "--listen", &earlier.address]));
    server.listening();
    server
}

pub(crate) fn join(folder: &Path, server: &Endpoint, args: &[&str]) -> Process {
    let join = ["join", &server.address, "--fingerprint", &server.fingerprint];
    Process::start(outpost(folder, &join).args(args))
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = Guard(command.spawn().unwrap());
        let (stdout, stderr) = (lines(child.0.stdout.take()), lines(child.0.stderr.take()));
        Self { child, stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn line(&self) -> String {
        match self.stdout.recv_timeout(DEADLINE) {
            Ok(line) => line,
            Err(error) => panic!("{error}: {:?}", self.stderr.recv_timeout(DEADLINE / 10)),
        }
    }

    /// Skips to the next line that has this text.
    #[track_caller]
    pub(crate) fn line_with(&self, text: &str) -> String {
        eventually(text, || Some(self.line()).filter(|line| line.contains(text)))
    }

    #[track_caller]
    pub(crate) fn warning(&self) -> String {
        self.stderr.recv_timeout(DEADLINE).unwrap()
    }

    /// Skips to the next line of standard error that has this text.
    #[track_caller]
    pub(crate) fn warning_with(&self, text: &str) -> String {
        eventually(text, || Some(self.warning()).filter(|line| line.contains(text)))
    }

    /// The lines that it has printed and that had not been read.
    pub(crate) fn unread(&self) -> Vec<String> {
        self.stdout.try_iter().collect()
    }

    /// Like [`unread`](Self::unread), for standard error.
    pub(crate) fn unread_warnings(&self) -> Vec<String> {
        self.stderr.try_iter().collect()
    }

    /// Waits for the first line, which must be the listening line.
    #[track_caller]
    pub(crate) fn listening(&self) -> Endpoint {
        Endpoint::parse(&self.line())
    }

    /// Ends a process that is still running, and lets it do nothing more.
    #[track_caller]
    pub(crate) fn kill(mut self) -> Ending {
        assert_eq!(self.child.0.try_wait().unwrap(), None, "it had ended by itself");
        self.child.0.kill().unwrap();
        self.finish()
    }

    #[cfg(unix)]
    #[track_caller]
    pub(crate) fn stop(self, signal: Signal) -> Ending {
        self.child.signal(signal);
        self.finish()
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Ending {
        Ending {
            code: self.child.wait().code(),
            lines: self.stdout.iter().collect(),
            errors: self.stderr.iter().collect::<Vec<_>>().join("\n"),
        }
    }
}

fn lines(pipe: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    if let Some(pipe) = pipe {
        let lines = BufReader::new(pipe).lines().map_while(Result::ok);
        thread::spawn(move || lines.into_iter().try_for_each(|line| sender.send(line)));
    }
    receiver
}

impl Ending {
    /// The last line of a process that stopped cleanly and had nothing to warn of.
    #[track_caller]
    pub(crate) fn summary(&self) -> serde_json::Value {
        assert_eq!((self.code, &*self.errors), (Some(0), ""), "{self:?}");
        self.last_line()
    }

    #[track_caller]
    pub(crate) fn last_line(&self) -> serde_json::Value {
        serde_json::from_str(self.lines.last().expect("a line was printed")).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, code: i32, cause: &str) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(self.errors.contains(cause), "no {cause:?} in {self:?}");
    }
}

impl Endpoint {
    #[track_caller]
    pub(crate) fn parse(line: &str) -> Self {
        let ["listening", "on", address, "fingerprint", hex] =
            line.split(' ').collect::<Vec<_>>()[..]
        else {
            panic!("{line:?} is not a listening line");
        };
        assert!(address.starts_with("127.0.0.1:") && !address.ends_with(":0"), "{line}");
        assert!(
            hex.len() == 64 && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        );
        Self { address: address.to_owned(), fingerprint: hex.to_owned() }
    }
}
