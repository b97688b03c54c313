//! The server's memory and the store's size over time, and whether they level off.

use std::{fs, path::Path, time::Instant};

use crate::process::Process;

const ROWS: usize = 15;

/// How far each may rise and still be level, in KiB. The log keeps the greatest length that it has had,
/// and gains a checkpoint whenever a read is in the way of its starting over.
pub(super) const SQLITE_SLACK: Sizes = Sizes { memory: 512, database: 16, log: 512 };

/// In KiB.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sizes {
    pub(super) memory: u64,
    pub(super) database: u64,
    pub(super) log: u64,
}

struct Sample {
    second: u64,
    /// How many servers had been started.
    server: u32,
    sizes: Sizes,
}

pub(super) struct History {
    start: Instant,
    slack: Sizes,
    samples: Vec<Sample>,
}

/// In KiB.
pub(super) fn resident_memory(process: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.child.0.id())).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    resident.trim_end_matches("kB").trim().parse().unwrap()
}

impl History {
    pub(super) fn new(slack: Sizes) -> Self {
        Self { start: Instant::now(), slack, samples: Vec::new() }
    }

    pub(super) fn sample(&mut self, process: &Process, server: u32, folder: &Path) {
        let size = |name| fs::metadata(folder.join(name)).unwrap().len() / 1024;
        let (database, log) = (size("outpost.db"), size("outpost.db-wal"));
        self.push(server, Sizes { memory: resident_memory(process), database, log });
    }

    pub(super) fn push(&mut self, server: u32, sizes: Sizes) {
        self.samples.push(Sample { second: self.start.elapsed().as_secs(), server, sizes });
    }

    pub(super) fn print(&self) {
        println!("second  server  memory KiB  database KiB  log KiB");
        for stretch in self.samples.chunks(self.samples.len().div_ceil(ROWS)) {
            let Sample { second, server, sizes } = stretch.last().unwrap();
            let Sizes { memory, database, log } = sizes;
            println!("{second:6}  {server:6}  {memory:10}  {database:12}  {log:7}");
        }
    }

    /// Names what has not levelled off. A restart resets the memory and can reset the log, so for
    /// those only the last server counts.
    pub(super) fn still_growing(&self) -> Vec<&'static str> {
        let all = &self.samples[..];
        let last = all.chunk_by(|a, b| a.server == b.server).next_back().unwrap();
        let grows = |name, samples: &[Sample], size: fn(Sizes) -> u64| {
            let quarter = samples.len() / 4;
            assert!(quarter > 0, "too few samples");
            let [early, late] = [quarter, samples.len() - quarter].map(|from| {
                let sizes = samples[from..][..quarter].iter().map(|sample| size(sample.sizes));
                *Vec::from_iter(sizes).select_nth_unstable(quarter / 2).1
            });
            let (since, slack) = (samples[0].second, size(self.slack));
            println!(
                "{name} since second {since}: a median of {early} KiB in the second quarter and \
                 {late} in the last, where {slack} more are allowed"
            );
            (late > early + slack).then_some(name)
        };
        let verdicts = [
            grows("memory", last, |sizes| sizes.memory),
            grows("database", all, |sizes| sizes.database),
            grows("log", last, |sizes| sizes.log),
        ];
        verdicts.into_iter().flatten().collect()
    }
}

#[test]
fn a_slow_leak_is_told_from_warming_up() {
    let still_growing = |sizes: fn(u64) -> Sizes| {
        let sample =
            |second| Sample { second, server: (second / 900) as u32, sizes: sizes(second) };
        History { samples: (0..1800).map(sample).collect(), ..History::new(SQLITE_SLACK) }
            .still_growing()
    };
    fn warming(second: u64) -> Sizes {
        let age = (second % 900).min(200);
        Sizes { memory: 100 * age, database: second.min(200), log: 20 * age }
    }
    assert_eq!(still_growing(warming), [""; 0]);
    assert_eq!(still_growing(|at| Sizes { memory: 2 * (at % 900), ..warming(at) }), ["memory"]);
    assert_eq!(still_growing(|at| Sizes { database: at / 40, ..warming(at) }), ["database"]);
    assert_eq!(still_growing(|at| Sizes { log: 2 * at, ..warming(at) }), ["log"]);
}
