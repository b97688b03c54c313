//! A PostgreSQL server for a single test.

use std::{
    fs, iter,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::{account, programs};

/// A script that stops and deletes the server when its input closes, even if the test's process is killed.
const JANITOR: &str = r#"read -r _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1""#;

/// A PostgreSQL server on a free loopback port, with its files and its socket in a temporary folder.
///
/// The server is stopped and the folder removed when this is dropped, or its process ends. The one
/// role is the superuser `game`, and the database is `postgres`.
#[derive(Debug)]
pub struct Server {
    programs: &'static Path,
    folder: TempDir,
    janitor: Child,
    port: u16,
    password: String,
}

impl Server {
    /// Starts a new server.
    ///
    /// If PostgreSQL is missing, reports on standard error that the calling test is skipped, and returns
    /// `None`. With `EVERSTATE_POSTGRES_REQUIRED` set, panics instead.
    pub fn start() -> Option<Self> {
        programs::postgres().map(Self::create)
    }

    /// As [`start`](Self::start), with PostgreSQL 17 or later.
    pub fn start_17() -> Option<Self> {
        programs::postgres_17().map(Self::create)
    }

    /// Starts a hot standby that streams from this server.
    pub fn start_standby(&self) -> Self {
        let standby = Self::with_empty_folder(self.programs, self.password.clone());
        let source = self.url();
        let options = ["-D", "data", "-d", &source, "--write-recovery-conf", "-c", "fast", "-N"];
        standby.run("pg_basebackup", options).unwrap();
        standby.launch_on_free_port()
    }

    /// Makes a standby a primary.
    pub fn promote(&self) {
        self.run("pg_ctl", ["promote", "-D", "data"]).unwrap();
    }

    fn create(programs: &'static Path) -> Self {
        let random = String::from_iter(iter::repeat_with(fastrand::alphanumeric).take(20));
        let server = Self::with_empty_folder(programs, format!("secret{random}"));
        server.write("password", &server.password);
        // SCRAM would be most of a test's time in an unoptimized client.
        let options = "-D data -U game -A password --pwfile password -E UTF8 --no-locale -N";
        server.run("initdb", options.split(' ')).unwrap();
        server.launch_on_free_port()
    }

    fn with_empty_folder(programs: &'static Path, password: String) -> Self {
        let folder = TempDir::with_prefix("everstate-pg-").unwrap();
        account::give(folder.path());
        let mut janitor = command(Path::new("/bin/sh"), folder.path());
        janitor.args(["-c", JANITOR]).arg(programs.join("pg_ctl")).arg(folder.path());
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { programs, folder, janitor: janitor.spawn().unwrap(), port: 0, password }
    }

    fn launch_on_free_port(mut self) -> Self {
        // Another process can take the port before the server does.
        for _ in 0..5 {
            self.port = free_port();
            if self.launch().is_ok() {
                return self;
            }
        }
        panic!("PostgreSQL does not start: {}", self.log());
    }

    /// The URL of the default world. It has a `?` already, so more options follow an `&`.
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The port, on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The password of `game`. It starts with `secret`.
    pub fn password(&self) -> &str {
        &self.password
    }

    /// The folder of the Unix socket. The server's own files are in `data` there.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in the [`folder`](Self::folder) that only the server's account can read.
    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, contents).unwrap();
        account::give(&path);
        path
    }

    /// Runs SQL, and returns a line for each row, with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_at(&self.url(), sql)
    }

    /// As [`sql`](Self::sql), at another URL, such as a pooler's.
    #[track_caller]
    pub fn sql_at(&self, url: &str, sql: &str) -> String {
        self.run("psql", ["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", url, "-c", sql]).unwrap()
    }

    /// Dumps a world as plain SQL that any version of the server can [restore](Self::restore). No text in it
    /// may have a line break.
    #[track_caller]
    pub fn dump(&self, world: &str) -> String {
        let (url, schema) = (self.url(), format!("everstate_{world}"));
        let arguments = ["--inserts", "--no-owner", "--no-privileges", "-n", &schema, "-d", &url];
        // These lines differ between versions of `pg_dump`, and some servers refuse them.
        let preamble = ["--", "\\", "SET ", "SELECT pg_catalog.set_config"];
        let is_kept =
            |line: &&str| !line.is_empty() && !preamble.iter().any(|start| line.starts_with(start));
        let dump = self.run("pg_dump", arguments).unwrap();
        dump.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect()
    }

    /// Runs a [`dump`](Self::dump).
    #[track_caller]
    pub fn restore(&self, dump: &str) {
        self.write("dump.sql", dump);
        self.run("psql", ["-Xq1", "-v", "ON_ERROR_STOP=1", "-d", &self.url(), "-f", "dump.sql"])
            .unwrap();
    }

    /// Stops the server as a crash would, with no checkpoint.
    pub fn crash(&self) {
        self.run("pg_ctl", ["stop", "-D", "data", "-m", "immediate"]).unwrap();
    }

    /// Starts the server again after a [`crash`](Self::crash), on the same port.
    pub fn recover(&self) {
        self.launch().unwrap_or_else(|error| panic!("{error}{}", self.log()));
    }

    pub(crate) fn url_at(&self, port: u16) -> String {
        format!("postgres://game:{}@127.0.0.1:{port}/postgres?sslmode=disable", self.password)
    }

    fn launch(&self) -> Result<String, String> {
        let (port, folder) = (self.port, self.folder().display());
        // A standby would wait five seconds before it looks for its primary again.
        let options =
            format!("-h 127.0.0.1 -p {port} -k '{folder}' -c wal_retrieve_retry_interval=100");
        self.run("pg_ctl", ["start", "-D", "data", "-l", "log", "-o", &options])
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder().join("log")).unwrap_or_default()
    }

    fn run<'a>(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Result<String, String> {
        let mut command = command(&self.programs.join(program), self.folder());
        let output = command.args(arguments).output().unwrap();
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned()),
            false => Err(format!("{program}: {}", String::from_utf8_lossy(&output.stderr))),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // `wait` first closes the script's input, which makes it stop the server.
        let _ = self.janitor.wait();
    }
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Builds a command without the caller's environment variables, which could point it at another server.
pub(crate) fn command(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
    command.env("PGCLIENTENCODING", "UTF8");
    account::apply(&mut command);
    command
}
