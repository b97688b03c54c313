//! A PgBouncer instance for a single test.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    thread,
    time::Duration,
};

use crate::{
    Server, programs,
    server::{command, free_port},
};

/// A script that runs PgBouncer until its input closes, which also happens if the test's process is killed.
const JANITOR: &str = r#""$0" "$1" 2>"$1.log" & read -r _; kill -KILL $!; wait"#;

/// When a pooler takes a server connection back from its client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PoolMode {
    /// When the client disconnects.
    Session,
    /// After each transaction.
    Transaction,
    /// After each statement.
    Statement,
}

/// A PgBouncer on a free loopback port, which stops when this is dropped or its process ends.
///
/// The pooler rotates its server connections, to expose a client that relies on getting the same one again.
#[derive(Debug)]
pub struct Pooler<'a> {
    /// The server whose folder has the configuration.
    home: &'a Server,
    mode: PoolMode,
    size: usize,
    port: u16,
    janitor: Option<Child>,
}

impl<'a> Pooler<'a> {
    /// Starts a pooler that has at most `size` connections to the server. If PgBouncer is missing, the test
    /// is skipped as by [`Server::start`].
    pub fn start(server: &'a Server, mode: PoolMode, size: usize) -> Option<Self> {
        let program = programs::pgbouncer()?;
        let mut log = String::new();
        // Another process can take the port before the pooler does.
        for _ in 0..5 {
            let mut pooler = Self { home: server, mode, size, port: free_port(), janitor: None };
            match pooler.launch(program) {
                Ok(()) => return Some(pooler),
                Err(failed) => log = failed,
            }
        }
        panic!("PgBouncer does not start: {log}");
    }

    /// As [`Server::url`], but through the pooler.
    pub fn url(&self) -> String {
        self.home.url_at(self.port)
    }

    /// Sends later transactions to another server, while the clients stay connected.
    pub fn point_at(&self, server: &Server) {
        self.configure(server);
        self.home.sql_at(&format!("{}&dbname=pgbouncer", self.url()), "RELOAD");
    }

    /// The server whose credentials the pooler accepts, and the pooler's own port.
    pub(crate) fn target(&self) -> (&Server, u16) {
        (self.home, self.port)
    }

    /// Starts PgBouncer. Returns its log as the error if it does not come up.
    fn launch(&mut self, program: &Path) -> Result<(), String> {
        let configuration = self.configure(self.home);
        let mut janitor = command(Path::new("/bin/sh"), self.home.folder());
        janitor.args(["-c", JANITOR]).arg(program).arg(&configuration);
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        self.janitor = Some(janitor.spawn().unwrap());
        let mut log = String::new();
        for _ in 0..3000 {
            log = fs::read_to_string(configuration.with_added_extension("log")).unwrap_or_default();
            if log.contains("process up") {
                return Ok(());
            }
            if log.contains("FATAL") {
                break;
            }
            thread::sleep(Duration::from_millis(10));
        }
        Err(log)
    }

    fn configure(&self, target: &Server) -> PathBuf {
        let Self { home, size, port, .. } = self;
        let users = home.write("pooler-users", &format!("\"game\" \"{}\"\n", home.password()));
        let lines = [
            "[databases]".to_owned(),
            format!("* = host=127.0.0.1 port={}", target.port()),
            "[pgbouncer]".to_owned(),
            format!("listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir ="),
            format!("auth_type = plain\nauth_file = {}\nadmin_users = game", users.display()),
            format!("pool_mode = {:?}\ndefault_pool_size = {size}", self.mode).to_lowercase(),
            "server_round_robin = 1\nserver_login_retry = 1\n".to_owned(),
        ];
        home.write(&format!("pooler-{port}.ini"), &lines.join("\n"))
    }
}

impl Drop for Pooler<'_> {
    fn drop(&mut self) {
        if let Some(janitor) = &mut self.janitor {
            // `wait` first closes the script's input, which makes it stop PgBouncer.
            let _ = janitor.wait();
        }
    }
}
