//! Three workers on PostgreSQL for a long time, under kills, freezes, a crashing database, a full disk and lossy links.

use std::{
    collections::BTreeMap,
    net::{SocketAddr, UdpSocket},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use rustix::process::Signal;

use super::{
    disk::Disk,
    front::Front,
    length,
    sizes::{History, Sizes, resident_memory},
};
use crate::{
    cluster::Cluster,
    crashes::rng,
    process::{Endpoint, Process},
    save::{MILLION, audit_past},
};

const NAMES: [&str; 3] = ["east", "north", "west"];
const RESIDENTS: [&str; 2] = ["ada", "grace"];
const VISITORS: [&str; 3] = ["alan", "barbara", "dennis"];

/// The tables hold the last ten minutes of history and then a point a minute, and keep room that a vacuum has freed.
const SLACK: Sizes = Sizes { memory: 4096, database: 8192, log: 0 };

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    /// SIGSTOP, for less or more than a lease.
    Freeze,
    CrashDatabase,
    /// The tables cannot grow for a while.
    FullDisk,
}

#[test]
#[ignore = "it takes an hour and mounts a tmpfs: see docs/outpost.md"]
fn workers_lose_no_coin_and_sizes_level_off() {
    use Fault::*;
    let (mut soak, length) = (Soak::begin(), length(3600));
    soak.go_through([Kill, Kill, Freeze, CrashDatabase, FullDisk], length / 2);
    // The workers live through all of this, so that a leak can show.
    soak.go_through([Freeze, CrashDatabase, FullDisk], length / 2);
    soak.end();
}

struct Worker {
    process: Process,
    address: SocketAddr,
    front: Front,
}

struct Soak {
    workers: Vec<Worker>,
    /// How many workers have been started.
    starts: u32,
    fingerprint: String,
    residents: Vec<Process>,
    auditor: crate::cluster::Auditor,
    rng: Rng,
    history: History,
    faults: BTreeMap<Fault, u32>,
    /// How many payments visitors have seen off, and how often a worker has met a full disk.
    payments: u32,
    refusals: usize,
    // Fields drop in order, so no process is left on the disk.
    cluster: Cluster,
    disk: Disk,
}

fn launch(cluster: &Cluster, name: &str, address: SocketAddr, front: &Front) -> Process {
    cluster.worker_at(&address.to_string(), name, &["--advertise", &front.address.to_string()])
}

impl Soak {
    fn begin() -> Self {
        let (mut rng, cluster, disk) = (rng(), Cluster::start("3").unwrap(), Disk::mount("256m"));
        disk.give_to_owner_of(cluster.database.folder());
        cluster
            .database
            .sql(&format!("CREATE TABLESPACE small LOCATION '{}'", disk.path().display()));
        cluster.database.sql("ALTER DATABASE postgres SET default_tablespace = small");
        let workers = Vec::from_iter(NAMES.map(|name| {
            let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
            let front = Front::of(address, rng.fork());
            Worker { process: launch(&cluster, name, address, &front), address, front }
        }));
        let fingerprint = workers[0].process.listening().fingerprint;
        let (auditor, history) = (cluster.auditor(), History::new(SLACK));
        let (residents, faults, payments, refusals) = Default::default();
        let mut soak = Self {
            workers,
            starts: 3,
            fingerprint,
            residents,
            auditor,
            rng,
            history,
            faults,
            payments,
            refusals,
            cluster,
            disk,
        };
        soak.cluster.wait_until_shared_by(&NAMES);
        soak.residents = RESIDENTS.map(|name| soak.bot(name, &[])).into();
        soak
    }

    fn bot(&mut self, name: &str, args: &[&str]) -> Process {
        let address = self.workers[self.rng.usize(..NAMES.len())].front.address.to_string();
        self.cluster.bot_with(
            &Endpoint { address, fingerprint: self.fingerprint.clone() },
            name,
            args,
        )
    }

    /// Deals the faults in shuffled rounds until the time is up, and each of them at least once.
    fn go_through<const N: usize>(&mut self, mut faults: [Fault; N], time: Duration) {
        let end = Instant::now() + time;
        for dealt in (0..).take_while(|&dealt| dealt < N || Instant::now() < end) {
            if dealt % N == 0 {
                self.rng.shuffle(&mut faults);
            }
            // The fault strikes while a visitor's coins are in the post.
            let name = self.rng.choice(VISITORS).unwrap();
            let payee = self.rng.choice([&VISITORS[..], &RESIDENTS, &["nobody"]].concat()).unwrap();
            let visitor = self.bot(name, &["--say", &format!("/pay 5 {payee}")]);
            let first_line = visitor.line();
            thread::sleep(Duration::from_millis(self.rng.u64(..500)));

            let fault = faults[dealt % N];
            println!("{fault:?}");
            self.cause(fault);
            *self.faults.entry(fault).or_default() += 1;
            self.cluster.wait_until_shared_by(&NAMES);
            self.cluster.wait_until_playing(&[&RESIDENTS[..], &[name]].concat());
            let mut lines = visitor.unread().into_iter().chain([first_line]);
            self.payments += u32::from(lines.any(|line| line.contains("on their way")));
            visitor.stop(if self.rng.bool() { Signal::TERM } else { Signal::KILL });
            self.pass(3);
        }
    }

    fn cause(&mut self, fault: Fault) {
        let (victim, seconds) = (self.rng.usize(..NAMES.len()), self.rng.u32(1..8));
        match fault {
            Fault::Kill => {
                let worker = &mut self.workers[victim];
                worker.process.child.signal(Signal::KILL);
                worker.process.child.wait();
                worker.process =
                    launch(&self.cluster, NAMES[victim], worker.address, &worker.front);
                worker.process.listening();
                self.starts += 1;
            }
            Fault::Freeze => {
                self.workers[victim].process.child.signal(Signal::STOP);
                self.pass(seconds);
                self.workers[victim].process.child.signal(Signal::CONT);
            }
            Fault::CrashDatabase => {
                self.cluster.database.crash();
                thread::sleep(Duration::from_secs(seconds.into()));
                self.cluster.database.recover();
            }
            Fault::FullDisk => {
                // The journal would otherwise go on in the room that its folds have left.
                self.cluster.database.sql("VACUUM FULL everstate_default.journal");
                self.disk.fill();
                self.pass(5 + seconds);
                self.disk.free();
            }
        }
    }

    /// Lets seconds pass, in which no worker and no resident may exit.
    fn pass(&mut self, seconds: u32) {
        for _ in 0..seconds {
            thread::sleep(Duration::from_secs(1));
            let workers = self.workers.iter_mut().map(|worker| &mut worker.process);
            for process in workers.chain(&mut self.residents) {
                let (_, warnings) = (process.unread(), process.unread_warnings());
                assert_eq!(process.child.0.try_wait().unwrap(), None, "{warnings:?}");
                self.refusals +=
                    warnings.iter().filter(|line| line.contains("No space left")).count();
            }
            let memory = self.workers.iter().map(|worker| resident_memory(&worker.process)).sum();
            let database = self.cluster.database.sql("SELECT pg_tablespace_size('small') / 1024");
            self.history.push(
                self.starts,
                Sizes { memory, database: database.trim().parse().unwrap(), log: 0 },
            );
        }
    }

    fn end(self) {
        self.residents.into_iter().for_each(|bot| _ = bot.stop(Signal::TERM));
        for worker in self.workers {
            assert_eq!(worker.process.stop(Signal::TERM).last_line()["unreadable"], 0);
        }
        audit_past(&self.cluster.database.url());
        let (audits, waiting) =
            (self.auditor.finish(), self.cluster.audited().with_entry("Payment.coins").count());
        println!("{audits} audits found {MILLION} coins, after {:?}", self.faults);
        println!(
            "{} payments were posted, and the full disk refused {} writes",
            self.payments, self.refusals
        );
        self.history.print();
        assert!(self.payments > 0 && self.refusals > 0 && waiting == 0, "{waiting} letters wait");
        assert_eq!(self.history.still_growing(), [""; 0], "these have not levelled off");
    }
}
