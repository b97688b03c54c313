//! Workers on a throwaway PostgreSQL server, with an auditor who adds their store up all the time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use everstate_bevy::{prelude::Container, record::Record};
use everstate_test_postgres::Server;
use outpost::game::Land;
use tempfile::{TempDir, tempdir};

use crate::{
    crashes::assert_follows,
    process::{Endpoint, Process, eventually, join, outpost},
    save::{self, MILLION, Save},
};

const AUDIT_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Cluster {
    pub(crate) database: Server,
    folder: TempDir,
    lease: &'static str,
}

/// Reads the store from one cut after another, for as long as it has not been stopped.
pub(crate) struct Auditor {
    is_needed: Sender<()>,
    thread: JoinHandle<usize>,
}

impl Cluster {
    pub(crate) fn start(lease: &'static str) -> Option<Self> {
        Some(Self { database: Server::start()?, folder: tempdir().unwrap(), lease })
    }

    pub(crate) fn worker(&self, name: &str, args: &[&str]) -> Process {
        self.worker_at("127.0.0.1:0", name, args)
    }

    pub(crate) fn worker_at(&self, address: &str, name: &str, args: &[&str]) -> Process {
        let url = self.database.url();
        let own = ["--store", &url, "--worker", name, "--lease", self.lease, "--settlers", "72"];
        Process::start(
            outpost(self.folder.path(), &["serve", "--listen", address]).args(own).args(args),
        )
    }

    pub(crate) fn bot(&self, server: &Endpoint, name: &str) -> Process {
        self.bot_with(server, name, &[])
    }

    pub(crate) fn bot_with(&self, server: &Endpoint, name: &str, args: &[&str]) -> Process {
        join(
            self.folder.path(),
            server,
            &[&["--bot", "--name", name, "--reconnect", "600"], args].concat(),
        )
    }

    #[track_caller]
    pub(crate) fn audited(&self) -> Save {
        let save = Save::read_url(&self.database.url());
        assert_eq!(save.coins(), MILLION);
        save
    }

    /// The live worker that holds each container.
    pub(crate) fn holders(&self) -> BTreeMap<String, String> {
        let rows = self.database.sql(
            "SET search_path = everstate_default;
            SELECT container_id, name FROM leases JOIN workers ON id = leases.worker
            JOIN heartbeats ON heartbeats.worker = id WHERE expires_at > clock_timestamp()",
        );
        let rows = rows.lines().filter_map(|row| row.split_once('|'));
        rows.map(|(container, name)| (container.to_owned(), name.to_owned())).collect()
    }

    /// Waits until these workers, and no others, have the root and the chunks between them,
    /// and each chunk's holder has saved coins moving there.
    #[track_caller]
    pub(crate) fn wait_until_shared_by(&self, names: &[&str]) {
        let chunks = BTreeSet::from_iter(
            Land::chunks().map(|chunk| Container::chunk(chunk).id().to_owned()),
        );
        let before = self.audited();
        eventually(&format!("{names:?} to share the map"), || {
            let (holders, now) = (self.holders(), self.audited());
            let is_busy = |record: &&Record| {
                holders.get(&record.container_id) == Some(&record.saved_by)
                    && save::coins(record) != save::coins(&before.0[&record.key])
            };
            let busy = now
                .with_entry("Chest.opened_by")
                .filter(is_busy)
                .map(|record| &record.container_id);
            let loads =
                names.iter().map(|name| holders.values().filter(|holder| holder == name).count());
            let is_shared = loads.clone().sum::<usize>() == chunks.len() + 1
                && loads.clone().all(|load| load > 1);
            (is_shared && BTreeSet::from_iter(busy).into_iter().eq(&chunks)).then_some(())
        });
    }

    /// Waits until each of these players has taken and given from now on, and that has been saved.
    #[track_caller]
    pub(crate) fn wait_until_playing(&self, names: &[&str]) {
        let before = self.audited();
        eventually("the bots to take and to give", || {
            let now = self.audited();
            let has_dealt = |name: &&str| {
                let [old, new] = [&before, &now].map(|save| save.player(name).unwrap_or_default());
                assert_eq!(new.coins, new.taken - new.given, "{name}");
                new.taken > old.taken && new.given > old.given
            };
            names.iter().all(has_dealt).then_some(())
        });
    }

    /// A read that the database does not answer is no audit. Any other has all the coins, in the
    /// same world, with nothing undone that an earlier one had.
    pub(crate) fn auditor(&self) -> Auditor {
        let (url, mut last) = (self.database.url(), self.audited());
        let (is_needed, stop) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut audits = 0;
            while stop.recv_timeout(AUDIT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let Ok(save) = Save::try_read_url(&url) else { continue };
                assert_eq!(save.coins(), MILLION);
                assert_follows(&save, &last);
                (last, audits) = (save, audits + 1);
            }
            audits
        });
        Auditor { is_needed, thread }
    }
}

impl Auditor {
    /// Fails if any audit has, and says how many there were.
    #[track_caller]
    pub(crate) fn finish(self) -> usize {
        drop(self.is_needed);
        self.thread.join().expect("every audit passes")
    }
}
