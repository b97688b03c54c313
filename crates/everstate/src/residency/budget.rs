//! How much of a tick goes to loading and unloading containers.

use std::time::Duration;

use web_time::Instant;

use crate::runtime::{Executor, IS_BROWSER};

/// What an entity counts as until its real cost is known, and in a session whose runs must repeat exactly.
const USUAL_COST: Duration = Duration::from_nanos(7_813);

/// The fewest entities in an unload whose time is used. The time of a smaller one is mostly the tick's own.
const LEAST_SAMPLE: usize = 64;

#[derive(Debug)]
pub(super) struct TimeBudget {
    limit: Duration,
    /// The time that loads have taken since the last tick.
    spent: Duration,
    /// The time that the last large unload took for each entity.
    unload_cost: Duration,
}

/// Measures some work, unless the session's runs must repeat exactly.
pub(super) struct Stopwatch(Option<Instant>);

impl Stopwatch {
    pub(super) fn start(executor: &Executor) -> Self {
        Self((IS_BROWSER || matches!(executor, Executor::Threads)).then(Instant::now))
    }

    fn elapsed(self, entities: usize) -> Duration {
        self.0.map_or_else(|| USUAL_COST.saturating_mul(entities as u32), |start| start.elapsed())
    }
}

impl TimeBudget {
    pub(super) fn new(limit: Duration) -> Self {
        Self { limit, spent: Duration::ZERO, unload_cost: USUAL_COST }
    }

    pub(super) fn renew(&mut self) {
        self.spent = Duration::ZERO;
    }

    /// Whether another container may be spawned. A tick may always spawn one.
    pub(super) fn allows_load(&self) -> bool {
        self.spent < self.limit || self.spent.is_zero()
    }

    pub(super) fn note_load(&mut self, stopwatch: Stopwatch, entities: usize) {
        self.spent += stopwatch.elapsed(entities.max(1)).max(Duration::from_nanos(1));
    }

    /// How many entities a tick has time to unload, which is one at least.
    pub(super) fn unloads_per_tick(&self) -> usize {
        (self.limit.div_duration_f64(self.unload_cost) as usize).max(1)
    }

    pub(super) fn note_unload(&mut self, stopwatch: Stopwatch, entities: usize) {
        if entities >= LEAST_SAMPLE {
            self.unload_cost =
                (stopwatch.elapsed(entities) / entities as u32).max(Duration::from_nanos(1));
        }
    }
}
