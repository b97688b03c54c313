//! Renews a worker's lease on a thread of its own, so that no read or commit delays a renewal.
//!
//! Each frame asks for a renewal when one is due, so a game that hangs loses its containers to the other
//! workers. A frame can also be long because Everstate is loading or handing over a great many entities
//! in it. During such a [`BusySpell`] the thread repeats the last renewal unasked.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use crate::{
    runtime::{Actor, Crashed, Executor, Mailbox},
    store::{Heartbeat, Joining, Roster, StoreError},
};

/// How long a spell can keep a lease. The game's hooks and observers run inside spells, and one of them may never
/// return. The allowance per entity is many times what it takes to load one.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_PER_ENTITY: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(crate) struct LeaseRenewer {
    actor: Mailbox<Renewals>,
    shared: Arc<Shared>,
}

/// Renews the lease with each note that it is sent.
struct Renewals {
    heartbeat: Box<dyn Heartbeat>,
    shared: Arc<Shared>,
    pause: Duration,
    last_note: Option<String>,
}

impl Actor for Renewals {
    type Job = String;
    type Reply = Result<Roster, StoreError>;

    const NAME: &str = "everstate-lease";

    fn work(&mut self, note: String) -> Self::Reply {
        let roster = self.heartbeat.renew(self.last_note.insert(note))?;
        *lock(&self.shared.expiry) = self.shared.expiry_in(&roster);
        Ok(roster)
    }

    fn idle_period(&self) -> Duration {
        self.pause
    }

    fn idle(&mut self) {
        let shared = self.shared.clone();
        let _repeating = lock(&shared.repeating);
        let is_due = lock(&shared.activity).keeps_lease(Instant::now(), self.pause);
        if is_due && let Some(note) = self.last_note.take() {
            // The next frame asks for a renewal, and reports a failure that lasts.
            let _ = self.work(note);
        }
    }
}

#[derive(Debug, Default)]
struct Shared {
    name: String,
    activity: Mutex<Activity>,
    /// When the lease ends on the store's clock, as of the latest renewal.
    expiry: Mutex<Option<Duration>>,
    /// Locked during a renewal that was not asked for.
    repeating: Mutex<()>,
}

/// What the session's thread is doing.
#[derive(Debug, Default)]
struct Activity {
    /// The spells that are open, one inside another.
    depth: usize,
    /// When the outermost spell began.
    since: Option<Instant>,
    /// How many entities the spells may have to deal with.
    entities: usize,
}

impl Activity {
    fn keeps_lease(&self, now: Instant, least: Duration) -> bool {
        let entities = u32::try_from(self.entities).unwrap_or(u32::MAX);
        let most = PATIENCE + PATIENCE_PER_ENTITY * entities;
        self.since.is_some_and(|since| (least..=most).contains(&now.duration_since(since)))
    }
}

/// Begins the spells of one renewer.
#[derive(Debug)]
pub(crate) struct BusySpells(Arc<Shared>);

impl BusySpells {
    /// Begins a spell in a world of this many entities.
    pub(crate) fn begin(&self, entities: usize) -> BusySpell {
        let mut activity = lock(&self.0.activity);
        activity.depth += 1;
        activity.since.get_or_insert_with(Instant::now);
        activity.entities = activity.entities.max(entities);
        BusySpell(self.0.clone())
    }
}

/// While this lives, the session's thread is at Everstate's own work, and the lease is renewed for it.
#[derive(Debug)]
pub(crate) struct BusySpell(Arc<Shared>);

impl Drop for BusySpell {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        activity.depth -= 1;
        if activity.depth == 0 {
            *activity = Activity::default();
        }
    }
}

impl LeaseRenewer {
    /// A worker renews this often in each lease, and gives up one such period before its end. That is
    /// for clocks that run at different rates, and for the tick that is under way.
    pub(crate) const RENEWALS: u32 = 10;

    /// The time between two renewals. A worker with a long lease still wants to hear of the others.
    pub(crate) fn period(lease: Duration) -> Duration {
        Duration::from_millis(500).min(lease / Self::RENEWALS)
    }

    pub(super) fn start(
        executor: &Executor,
        heartbeat: Box<dyn Heartbeat>,
        joining: &Joining,
    ) -> Self {
        let shared = Arc::new(Shared { name: joining.name.clone(), ..Shared::default() });
        let pause = Self::period(joining.lease) / 2;
        let actor = Renewals { heartbeat, shared: shared.clone(), pause, last_note: None };
        Self { actor: Mailbox::start(executor, actor), shared }
    }

    pub(crate) fn renew(&mut self, note: String) {
        self.actor.send(note);
    }

    /// The answer to [`renew`](Self::renew), once it has come.
    pub(crate) fn poll(&mut self) -> Option<Result<Roster, StoreError>> {
        let crashed = |Crashed| Err(StoreError::backend("the heartbeat's thread has panicked"));
        Some(self.actor.poll()?.unwrap_or_else(crashed))
    }

    /// Blocks until no renewal is under way.
    pub(crate) fn wait(&mut self) {
        self.actor.wait();
        drop(lock(&self.shared.repeating));
    }

    pub(crate) fn busy_spells(&self) -> BusySpells {
        BusySpells(self.shared.clone())
    }

    /// How far later renewals have moved the end of the lease past `expiry`.
    pub(crate) fn gain_over(&self, expiry: Duration) -> Duration {
        lock(&self.shared.expiry).unwrap_or_default().saturating_sub(expiry)
    }

    /// When this worker's lease ends on the store's clock, according to a roster.
    pub(crate) fn expiry_in(&self, roster: &Roster) -> Option<Duration> {
        self.shared.expiry_in(roster)
    }
}

impl Shared {
    fn expiry_in(&self, roster: &Roster) -> Option<Duration> {
        let member = roster.workers.iter().find(|member| member.name == self.name)?;
        roster.now.checked_add(member.time_left)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::{Activity, Duration, Instant};

    #[test]
    fn a_spell_that_never_ends_keeps_the_lease_for_a_time_that_grows_with_the_world() {
        let start = Instant::now();
        let keeps_lease = |entities, seconds| {
            let activity = Activity { depth: 1, since: Some(start), entities };
            activity.keeps_lease(start + Duration::from_secs(seconds), Duration::from_secs(1))
        };
        assert_eq!([0, 29, 31].map(|seconds| keeps_lease(10, seconds)), [false, true, false]);
        assert_eq!([329, 331].map(|seconds| keeps_lease(300_000, seconds)), [true, false]);
    }
}
