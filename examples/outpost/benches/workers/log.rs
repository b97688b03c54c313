//! What has happened in any process, and when by the machine's clock.

use std::{
    fmt,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant, SystemTime},
};

/// Only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A worker has opened. The subject is its address and its fingerprint.
    Listening,
    /// A container is in play on a worker.
    Loaded,
    Unloaded,
    /// A cart or a player is in play on a worker.
    Arrived,
    /// An entity was handed over. The time is that of the start of the tick.
    Left,
    /// A client has its player, and all that they can see.
    CaughtUp,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) time: Duration,
    pub(crate) kind: Kind,
    /// It is empty for a client.
    pub(crate) worker: String,
    pub(crate) subject: String,
}

/// A clone is another handle on the same entries.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<Entry>>>);

pub(crate) fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}|{:?}|{}|{}", self.time.as_micros(), self.kind, self.worker, self.subject)
    }
}

impl Entry {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        use Kind::{Arrived, Left, Listening, Loaded, Unloaded};
        let [time, kind, worker, subject] = Vec::from_iter(line.splitn(4, '|'))[..] else {
            return None;
        };
        let mut kinds = [Listening, Loaded, Unloaded, Arrived, Left].into_iter();
        Some(Self {
            time: Duration::from_micros(time.parse().ok()?),
            kind: kinds.find(|known| format!("{known:?}") == kind)?,
            worker: worker.to_owned(),
            subject: subject.to_owned(),
        })
    }
}

impl Log {
    pub(crate) fn add(&self, entry: Entry) {
        self.0.lock().unwrap().push(entry);
    }

    /// In the order of their times.
    pub(crate) fn since(&self, time: Duration) -> Vec<Entry> {
        let mut all = self.0.lock().unwrap().clone();
        all.retain(|entry| entry.time >= time);
        all.sort_by_key(|entry| entry.time);
        all
    }

    /// Waits for the first such entry from `since` on, and gives how long after that it came.
    #[track_caller]
    pub(crate) fn time_until(&self, kind: Kind, subject: &str, since: Duration) -> Duration {
        wait_for(&format!("{kind:?} {subject}"), || {
            let all = self.0.lock().unwrap();
            let found = all.iter().filter(|entry| entry.kind == kind && entry.subject == subject);
            found.filter_map(|entry| entry.time.checked_sub(since)).min()
        })
    }
}
