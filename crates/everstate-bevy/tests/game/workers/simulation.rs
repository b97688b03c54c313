//! Workers and their clients at random play, under crashes, pauses and a failing store.
//!
//! A failure names its seed and prints all that happened. `EVERSTATE_FIRST_SEED` says where to start.
//! A seed fixes the whole run, unless that is on PostgreSQL, whose clock and notifications are real.

mod books;
mod checks;
mod crew;
mod crowd;
mod ending;
mod line;
mod operator;
mod past;
mod play;
mod rules;

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use everstate_bevy::{
    prelude::*,
    store::Store,
    testing::{Conditions, TestGame},
};
use fastrand::Rng;

use self::{
    books::{Books, Shared},
    crew::Worker,
    crowd::Client,
};
use crate::fixture::{
    land, seeds,
    site::{LEASE, Site, game_on_land, with_postgres},
};

const SECOND: usize = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Memory,
    /// It has one server, which holds no lease.
    Sqlite,
    /// Its clock is not the game's, so a lease that is not renewed can end early.
    Postgres,
}

/// What a seed settles for the whole of its run.
#[derive(Debug, Clone)]
struct Plan {
    kind: Kind,
    workers: usize,
    /// In steps.
    lease: usize,
    tick_rate: f64,
    checkpoint_interval: Duration,
    load_range: f32,
    has_view_range: bool,
    /// The mean number of steps between two faults.
    peace: usize,
}

impl Plan {
    fn new(kind: Kind, random: &mut Rng) -> Self {
        Self {
            kind,
            workers: if kind == Kind::Sqlite { 1 } else { random.usize(3..=4) },
            lease: SECOND * if kind == Kind::Postgres { LEASE.as_secs() as usize } else { 2 },
            tick_rate: [30.0, 30.0, 12.0][random.usize(..3)],
            checkpoint_interval: Duration::from_millis([100, 1000][random.usize(..2)]),
            load_range: [0.0, 100.0][random.usize(..2)],
            has_view_range: random.bool(),
            peace: [8, 16, 48][random.usize(..3)] * if kind == Kind::Sqlite { 3 } else { 1 },
        }
    }

    fn setup(&self, name: &str) -> WorldSetup {
        let places = land::places().load_range(self.load_range).idle_time(Duration::from_secs(1));
        let setup = WorldSetup::server().worker(name).places(places).tick_rate(self.tick_rate);
        let setup = setup.lease(Duration::from_secs((self.lease / SECOND) as u64));
        let setup = setup.checkpoint_interval(self.checkpoint_interval);
        if self.has_view_range { setup.view_range(200.0, 20.0) } else { setup }
    }
}

struct Run<'a> {
    game: TestGame,
    site: &'a Site<'a>,
    books: Shared,
    plan: Plan,
    random: Rng,
    /// In steps.
    now: usize,
    workers: Vec<Worker>,
    clients: Vec<Client>,
    /// Since when each tag has been due on a worker, and not in play there.
    overdue: BTreeMap<(u32, &'static str), usize>,
    operator: Option<Box<dyn Store>>,
}

impl Run<'_> {
    fn play(&mut self) {
        self.books.lock().note(format!("{:?}", self.plan));
        self.hire();
        for _ in 0..15 * SECOND {
            if self.random.usize(..self.plan.peace) == 0 {
                self.afflict();
            }
            if self.random.usize(..12) == 0 {
                self.come_or_go();
            }
            if self.random.usize(..3 * SECOND) == 0 {
                self.change_weather();
            }
            if self.random.usize(..3) == 0 {
                self.operate();
            }
            if self.now.is_multiple_of(15) {
                self.look_back(self.now as u64);
            }
            self.step();
        }
        self.end();
        (0..10).for_each(|seed| self.look_back(seed));
    }

    fn step(&mut self) {
        self.now += 1;
        self.books.lock().now = self.now;
        self.tend_workers();
        self.game.step();
        self.watch_workers();
        self.check();
    }

    fn change_weather(&mut self) {
        let lossy = Conditions::default().loss(0.2).duplication(0.1);
        let slow = lossy.delay(Duration::from_millis(40)).jitter(Duration::from_millis(120));
        let conditions = [Conditions::default(), lossy, slow][self.random.usize(..3)];
        self.game.network().set_conditions(conditions);
    }
}

/// Gives the books of a run, or why it has failed.
fn simulate(kind: Kind, seed: u64, site: Option<&Site<'_>>) -> Result<Books, String> {
    let (books, mut random) = (Shared::new(seed), Rng::with_seed(seed));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let shared = books.clone();
        let game = game_on_land(seed, move |app| rules::install(app, &shared));
        let (in_memory, plan) = (Site::in_memory(&game), Plan::new(kind, &mut random));
        let (site, books) = (site.unwrap_or(&in_memory), books.clone());
        let (random, (workers, clients, overdue, operator)) = (random.fork(), Default::default());
        Run { game, site, books, plan, random, now: 0, workers, clients, overdue, operator }.play();
    }));
    let mut books = books.lock();
    outcome.map(|()| std::mem::take(&mut *books)).map_err(|panic| {
        books.journal.iter().for_each(|line| eprintln!("[{seed}] {line}"));
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        format!("seed {seed}, step {}: {text}", books.now)
    })
}

/// Tries `count` seeds. Unless the environment has chosen those, each of `expected` has to happen in one.
fn sweep(count: u64, expected: &[&str], run: impl Fn(u64) -> Result<Books, String>) {
    let first = std::env::var("EVERSTATE_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (mut total, mut failures) = (BTreeMap::<_, usize>::new(), Vec::new());
    for seed in first..first + count {
        match run(seed) {
            Ok(books) => {
                eprintln!("seed {seed}: {:?}", books.tally);
                for (what, times) in books.tally {
                    *total.entry(what).or_default() += times;
                }
            }
            Err(failure) => failures.push(failure),
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    let is_chosen = first > 0 || std::env::var_os("EVERSTATE_SEEDS").is_some();
    let missing = Vec::from_iter(expected.iter().filter(|&what| !total.contains_key(what)));
    assert!(is_chosen || missing.is_empty(), "no run had {missing:?}");
}

/// A run's journal, less the first half of each generated key, which is what keeps two runs' keys apart.
fn journal(kind: Kind, seed: u64) -> Vec<String> {
    let site = (kind == Kind::Sqlite).then(Site::on_sqlite);
    let books = simulate(kind, seed, site.as_ref()).unwrap();
    let is_key = |word: &str| word.len() == 24 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let without_prefixes = |line: &String| {
        let keys = line.split(|c: char| !c.is_alphanumeric()).filter(|word| is_key(word));
        keys.fold(line.clone(), |line, key| line.replace(key, &key[12..]))
    };
    books.journal.iter().map(without_prefixes).collect()
}

#[test]
fn a_seed_repeats_its_run_exactly() {
    for seed in 0..seeds().div_ceil(6) {
        let kind = if seed % 4 == 1 { Kind::Sqlite } else { Kind::Memory };
        let [first, second] = [(); 2].map(|()| journal(kind, seed));
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
        assert!(first.len() > 50, "{first:?}");
    }
}

#[test]
fn workers_keep_every_coin_and_recover_from_any_faults() {
    let expected = [
        "handover",
        "gift",
        "takeover",
        "refused checkpoint",
        "repeated checkpoint",
        "lost claim reply",
        "lost lease reply",
        "lost lease",
        "rehoused record",
        "drain",
        "retirement",
        "displaced player",
        "moved client",
        "reconnected client",
        "replaced client",
        "contested key",
        "load by key",
        "root write",
        "edit",
        "delete",
        "refused edit",
        "journaled change",
        "fold",
        "payment",
        "returned payment",
        "unclaimed payment",
    ];
    sweep(seeds().div_ceil(2), &expected, |seed| simulate(Kind::Memory, seed, None));
}

#[test]
fn a_sole_writer_does_so_on_sqlite() {
    let expected = ["crash", "load by key", "retirement", "edit", "journaled change", "payment"];
    sweep(seeds().div_ceil(6), &expected, |seed| {
        simulate(Kind::Sqlite, seed, Some(&Site::on_sqlite()))
    });
}

#[test]
fn workers_do_so_on_postgres() {
    let mut has_postgres = false;
    with_postgres(|_| has_postgres = true);
    if has_postgres {
        sweep(
            seeds().div_ceil(12),
            &["handover", "gift", "moved client", "edit", "journaled change", "payment"],
            |seed| {
                let mut outcome = None;
                with_postgres(|site| outcome = Some(simulate(Kind::Postgres, seed, Some(site))));
                outcome.unwrap()
            },
        );
    }
}
