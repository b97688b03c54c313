//! Runs the command in a folder of its own.

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Shell(TempDir);

impl Shell {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One whose `world.db` holds these lines.
    pub(crate) fn with_world(lines: &str) -> Self {
        let shell = Self::new();
        shell.import(lines);
        fs::remove_file(shell.path("in.jsonl")).unwrap();
        shell
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names = Vec::from_iter(names);
        names.sort();
        names
    }

    /// The arguments are separated by single spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_everstate"));
        command.args(arguments.split_terminator(' '));
        command.current_dir(&self.0);
        command
    }

    /// Checks the exit code, and gives standard output and standard error.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str, code: i32) -> [String; 2] {
        let output = self.command(arguments).output().unwrap();
        let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{arguments}: {texts:?}");
        let is_raw = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(!texts.concat().contains(is_raw), "{texts:?}");
        texts
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, arguments: &str) -> String {
        let [stdout, stderr] = self.run(arguments, 0);
        assert_eq!(stderr, "");
        stdout
    }

    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str, code: i32, cause: &str) -> String {
        let [stdout, stderr] = self.run(arguments, code);
        assert_eq!(stdout, "");
        assert!(stderr.contains(cause), "{cause:?} is not in: {stderr}");
        stderr
    }

    #[track_caller]
    pub(crate) fn import(&self, lines: &str) -> String {
        self.write("in.jsonl", lines);
        self.succeeds("import world.db in.jsonl")
    }

    #[track_caller]
    pub(crate) fn export(&self) -> Vec<Value> {
        let lines = self.succeeds("export world.db");
        Vec::from_iter(lines.lines().map(|line| line.parse().unwrap()))
    }
}
