//! Three workers, each a process of its own. None outlives this.

use std::{
    collections::BTreeMap,
    env,
    io::{BufRead, BufReader},
    ops::ControlFlow,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use everstate_bevy::{blob, record::Record, sql, store::Select};
use everstate_test_postgres::Server;
use outpost::game::{ALL_COINS, Land};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::{TempDir, tempdir};

use crate::{
    log::{Entry, Kind, Log, now, wait_for},
    worker,
};

pub(crate) const NAMES: [&str; 3] = ["east", "north", "west"];

/// Containers count as shared out once none has changed hands for this long.
const CALM: Duration = Duration::from_secs(1);

pub(crate) struct Crew {
    pub(crate) log: Log,
    /// The time between frames, on workers and on clients.
    pub(crate) frame: Duration,
    url: String,
    processes: BTreeMap<&'static str, Process>,
    folder: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Crew {
    pub(crate) fn start(database: &Server, frame: Duration) -> Self {
        let (log, processes) = Default::default();
        let mut crew =
            Self { log, frame, url: database.url(), processes, folder: tempdir().unwrap() };
        NAMES.into_iter().for_each(|name| crew.restart(name));
        crew.settle();
        crew
    }

    /// Starts a worker, after killing any of that name.
    pub(crate) fn restart(&mut self, name: &'static str) {
        self.processes.remove(name);
        let mut command = Command::new(env::current_exe().unwrap());
        let frame = self.frame.as_nanos().to_string();
        command.args([worker::COMMAND, name, &self.url, &frame]).current_dir(self.folder.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, log) = (BufReader::new(child.stdout.take().unwrap()).lines(), self.log.clone());
        let entries = lines.map_while(Result::ok).filter_map(|line| Entry::parse(&line));
        thread::spawn(move || entries.for_each(|entry| log.add(entry)));
        self.processes.insert(name, Process(child));
    }

    pub(crate) fn signal(&self, name: &str, signal: Signal) {
        kill_process(Pid::from_child(&self.processes[name].0), signal).unwrap();
    }

    /// The address and the fingerprint of the worker that opened last.
    pub(crate) fn endpoint(&self) -> (String, String) {
        let all = self.log.since(Duration::ZERO);
        let last = all.iter().rfind(|entry| entry.kind == Kind::Listening).unwrap();
        let (address, fingerprint) = last.subject.split_once(' ').unwrap();
        (address.to_owned(), fingerprint.to_owned())
    }

    /// The containers that were last loaded on a worker, or the entities that last arrived there.
    pub(crate) fn last_on(&self, name: &str, kind: Kind) -> Vec<String> {
        let entries = self.log.since(Duration::ZERO).into_iter().filter(|entry| entry.kind == kind);
        let last = BTreeMap::from_iter(entries.map(|entry| (entry.subject, entry.worker)));
        last.into_iter().filter(|last| last.1 == name).map(|last| last.0).collect()
    }

    /// Waits until each worker has its share.
    pub(crate) fn settle(&self) {
        wait_for("the workers to share the map", || {
            let has_share =
                |name| self.last_on(name, Kind::Loaded).len() >= Land::CHUNKS / NAMES.len() / 2;
            let recent = self.log.since(now() - CALM);
            let is_calm =
                !recent.iter().any(|entry| matches!(entry.kind, Kind::Loaded | Kind::Unloaded));
            (NAMES.into_iter().all(has_share) && is_calm).then_some(())
        });
    }

    pub(crate) fn audit(&self) {
        let mut coins = 0;
        let mut add = |record: Record| {
            let purse = blob::entry(&record.state, "Purse.coins");
            coins += purse.map_or(0, |bytes| u32::from_le_bytes(bytes[..].try_into().unwrap()));
            ControlFlow::Continue(())
        };
        sql::open_read_only(&self.url).unwrap().read(Select::All, &mut add).unwrap();
        assert_eq!(coins, ALL_COINS);
    }
}
