//! A long game under kills, a full disk and a lossy link. `OUTPOST_SOAK_SECONDS` is its length.

mod bots;
mod disk;
mod front;
mod sizes;
mod workers;

use std::{
    collections::BTreeMap,
    env,
    ops::ControlFlow,
    thread,
    time::{Duration, Instant},
};

use everstate_bevy::{sql, store::Select};
use fastrand::Rng;
use rustix::process::Signal;

use self::{bots::Bots, disk::Disk, sizes::History};
use crate::{
    crashes::{assert_follows, kill_after, rng},
    process::{Endpoint, Process, eventually, outpost, serve},
    save::{self, MILLION, Save},
};

/// Few enough that the soak takes about a third of a core, without optimisation.
const SETTLERS: &str = "48";
/// What any complaint of the server's has to name.
const FULL: &str = "disk is full";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    /// SIGKILL in play.
    Kill,
    /// And again while the next server starts.
    KillTwice,
    /// SIGKILL while saves fail, and a start on the disk as it is.
    KillOnFullDisk,
    /// A clean stop, after which the disk fills, and a start.
    StartOnFullDisk,
    /// Saves fail for a while, and a visitor joins meanwhile.
    FullDisk,
    /// No packet passes until every bot has timed out.
    CutLink,
}

#[test]
#[ignore = "it takes half an hour and mounts a tmpfs: see docs/outpost.md"]
fn no_coin_is_lost_and_sizes_level_off() {
    use Fault::*;
    let length = length(1800);
    let mut soak = Soak::begin();
    soak.go_through([Kill, Kill, KillTwice, KillOnFullDisk, StartOnFullDisk, CutLink], length / 2);
    // One server lives through all of this, so that a leak can show.
    soak.go_through([FullDisk, CutLink], length / 2);
    soak.end();
}

fn length(usual_seconds: u64) -> Duration {
    let seconds = env::var("OUTPOST_SOAK_SECONDS").map(|text| text.parse().expect("a number"));
    Duration::from_secs(seconds.unwrap_or(usual_seconds))
}

struct Soak {
    /// It is `None` between one server and the next.
    server: Option<Process>,
    endpoint: Endpoint,
    starts: u32,
    /// How long the last start took.
    start_up: Duration,
    bots: Bots,
    rng: Rng,
    /// The store at the last audit.
    save: Save,
    audits: u32,
    history: History,
    /// From the end of each fault until every bot's play was in the store again.
    recoveries: BTreeMap<Fault, Vec<Duration>>,
    // Fields drop in order, so no process is left on it.
    disk: Disk,
}

impl Soak {
    fn begin() -> Self {
        let (mut rng, disk, start) = (rng(), Disk::mount("32m"), Instant::now());
        let server = serve(disk.path(), &["--settlers", SETTLERS]);
        let endpoint = server.listening();
        let mut soak = Self {
            server: Some(server),
            starts: 1,
            start_up: start.elapsed(),
            bots: Bots::join(endpoint.clone(), rng.fork()),
            endpoint,
            rng,
            save: Save::audited(disk.path()),
            audits: 1,
            history: History::new(sizes::SQLITE_SLACK),
            recoveries: BTreeMap::new(),
            disk,
        };
        soak.await_play();
        soak
    }

    /// Deals the faults in shuffled rounds until the time is up, and each of them at least once.
    fn go_through<const N: usize>(&mut self, mut faults: [Fault; N], time: Duration) {
        let end = Instant::now() + time;
        for dealt in (0..).take_while(|&dealt| dealt < N || Instant::now() < end) {
            if dealt % N == 0 {
                self.rng.shuffle(&mut faults);
            }
            for _ in 0..self.rng.u32(1..=3) {
                self.bots.change_visitor();
                self.until("a visitor to arrive", |soak| soak.bots.have_arrived());
            }
            let fault = faults[dealt % N];
            println!("server {}: {fault:?}", self.starts);
            self.cause(fault);
            let ended = Instant::now();
            self.await_play();
            self.recoveries.entry(fault).or_default().push(ended.elapsed());
            for warning in self.server.as_ref().unwrap().unread_warnings() {
                assert!(warning.contains(FULL), "{warning}");
            }
        }
    }

    /// It is over when this returns, and a server is running.
    fn cause(&mut self, fault: Fault) {
        match fault {
            Fault::Kill | Fault::KillTwice => {
                kill_after(
                    self.server.take().unwrap(),
                    Duration::from_millis(self.rng.u64(..1000)),
                );
                if fault == Fault::KillTwice {
                    // With no audit in between, it is this server that recovers the log.
                    kill_after(self.launch(), self.start_up.mul_f32(self.rng.f32()));
                }
                self.audit();
                self.restart();
            }
            Fault::KillOnFullDisk => {
                self.while_saves_fail(|soak| {
                    let ending = soak.server.take().unwrap().stop(Signal::KILL);
                    assert_eq!(ending.code, None, "{ending:?}");
                });
                self.start_on_full_disk();
            }
            Fault::StartOnFullDisk => {
                self.server.take().unwrap().stop(Signal::TERM).summary();
                self.audit();
                self.disk.fill();
                self.start_on_full_disk();
            }
            Fault::FullDisk => {
                self.while_saves_fail(|soak| {
                    soak.bots.change_visitor();
                    (0..soak.rng.u32(2..10)).for_each(|_| soak.pass_a_second());
                });
                (0..2).for_each(|_| self.pass_a_second());
                self.disk.free();
            }
            Fault::CutLink => {
                self.bots.set_cut(true);
                self.until("every bot to time out", |soak| soak.bots.are_cut_off());
                self.bots.set_cut(false);
            }
        }
    }

    /// Fills the disk, and runs `then` once the server has said that it cannot save.
    ///
    /// SQLite writes over its log again and again, and so might never notice. A read that stays open, as
    /// a slow backup's would, makes the log need more room.
    fn while_saves_fail(&mut self, mut then: impl FnMut(&mut Self)) {
        self.disk.fill();
        let mut reader = sql::open_read_only(&save::url(self.disk.path())).unwrap();
        let mut meanwhile = |_| {
            self.until("a checkpoint to fail", |soak| {
                let warnings = soak.server.as_ref().unwrap().unread_warnings();
                assert!(warnings.iter().all(|warning| warning.contains(FULL)), "{warnings:?}");
                !warnings.is_empty()
            });
            self.audit();
            then(self);
            ControlFlow::Break(())
        };
        reader.read(Select::All, &mut meanwhile).unwrap();
    }

    /// A server may find room in the log. If not, it has to say why it stops. Then the disk is freed.
    fn start_on_full_disk(&mut self) {
        self.audit();
        let mut server = self.launch();
        let is_serving = eventually("the server to listen or to exit", || {
            let has_exited = server.child.0.try_wait().unwrap().is_some();
            let listens = server.unread().iter().any(|line| line.starts_with("listening"));
            (has_exited || listens).then_some(listens)
        });
        if is_serving {
            println!("  it serves");
            self.server = Some(server);
        } else {
            let ending = server.finish();
            println!("  {}", ending.errors);
            ending.assert_failed(1, FULL);
        }
        self.audit();
        self.disk.free();
        if !is_serving {
            self.restart();
        }
    }

    fn launch(&mut self) -> Process {
        self.starts += 1;
        let args = ["serve", "--listen", &self.endpoint.address];
        Process::start(&mut outpost(self.disk.path(), &args))
    }

    fn restart(&mut self) {
        let (start, server) = (Instant::now(), self.launch());
        assert_eq!(server.listening().fingerprint, self.endpoint.fingerprint);
        (self.server, self.start_up) = (Some(server), start.elapsed());
    }

    /// The store has every coin, and all that it had at the last audit.
    fn audit(&mut self) {
        let save = Save::audited(self.disk.path());
        assert_follows(&save, &self.save);
        self.save = save;
        self.audits += 1;
    }

    /// Waits until the store shows that each bot has taken and given since now.
    fn await_play(&mut self) {
        self.audit();
        let account = |save: &Save, name| save.player(name).unwrap_or_default();
        let before =
            Vec::from_iter(self.bots.names().map(|name| (name, account(&self.save, name))));
        self.until("every bot's play to be saved", |soak| {
            soak.audit();
            before.iter().all(|&(name, old)| {
                let new = account(&soak.save, name);
                new.taken > old.taken && new.given > old.given
            })
        });
        self.until("every bot to see a whole world", |soak| soak.bots.see_a_whole_world());
    }

    #[track_caller]
    fn until(&mut self, what: &str, mut is_so: impl FnMut(&mut Self) -> bool) {
        eventually(what, || {
            self.pass_a_second();
            is_so(self).then_some(())
        });
    }

    fn pass_a_second(&mut self) {
        thread::sleep(Duration::from_secs(1));
        self.bots.watch();
        let server = self.server.as_mut().unwrap();
        let exit = server.child.0.try_wait().unwrap();
        assert_eq!(exit, None, "the server has exited: {:?}", server.unread_warnings());
        self.history.sample(server, self.starts, self.disk.path());
    }

    fn end(self) {
        self.bots.leave();
        let summary = self.server.unwrap().stop(Signal::TERM).summary();
        let last = Save::audited(self.disk.path());
        assert_follows(&last, &self.save);
        assert_eq!(summary["unreadable"], 0);

        let deals = last.players().filter_map(|name| last.player(name));
        let moved: u64 = deals.map(|player| player.taken + player.given).sum();
        println!("{} audits found {MILLION} coins; bots took and gave {moved}", self.audits + 1);
        for (fault, times) in &self.recoveries {
            let longest = times.iter().max().unwrap();
            println!("{fault:?}: {} times, and all was well within {longest:.0?}", times.len());
        }
        self.history.print();
        assert_eq!(self.history.still_growing(), [""; 0], "these have not levelled off");
    }
}
