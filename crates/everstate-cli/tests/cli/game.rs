//! A server in a process of its own, which has some entities in play until it is killed.

use std::{
    env,
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
};

use everstate_test_postgres::Server;

use crate::{delete::claim, shell::Shell};

const STORE: &str = "EVERSTATE_TEST_GAME_STORE";
const KEY: &str = "EVERSTATE_TEST_GAME_KEY";

/// Dropping it kills the process.
pub(crate) struct Game(Child);

impl Game {
    /// The process runs the calling test again, which has to begin by returning if this gives true.
    pub(crate) fn has_run_here() -> bool {
        let (Ok(store), Ok(key)) = (env::var(STORE), env::var(KEY)) else { return false };
        let mut server = everstate_sql::open(&store).unwrap();
        claim(&mut *server, &key);
        println!("\nclaimed");
        io::stdin().lines().next();
        true
    }

    pub(crate) fn start(store: &str, key: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        command.env(STORE, store).env(KEY, key).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut game = Self(command.spawn().unwrap());
        let mut lines = BufReader::new(game.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "claimed"));
        game
    }
}

impl Drop for Game {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Gives the test these lines in each kind of store, by a name that works in any folder.
pub(crate) fn on_each_store(lines: &str, mut test: impl FnMut(&Shell, &str)) {
    let (shell, server) = (Shell::new(), Server::start());
    shell.write("in.jsonl", lines);
    let file = shell.path("world.db").display().to_string();
    for store in [file].into_iter().chain(server.as_ref().map(Server::url)) {
        shell.succeeds(&format!("import {store} in.jsonl"));
        test(&shell, &store);
    }
}
