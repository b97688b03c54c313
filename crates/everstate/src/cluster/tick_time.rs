//! How long a worker's game works for each tick, which is what workers even out.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use crate::place::Container;

/// How many of the latest ticks count.
const WINDOW: usize = 64;

/// A tick that is no longer than this is no load, so that idle workers do not trade containers over noise.
const FLOOR: Duration = Duration::from_millis(2);

/// The time that weighs as much as having a container does. Idle workers thus even out their counts.
const UNIT: Duration = Duration::from_micros(10);

/// How long after a gift the tick times of its giver and its heir may still be those from before it.
const MEASURING_TIME: Duration = Duration::from_secs(5);

/// How long a gift is remembered.
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub(super) struct TickTimes {
    latest: VecDeque<Duration>,
    /// When each container was last given away.
    given: BTreeMap<Container, Duration>,
    /// The workers that could take containers then.
    heirs: Vec<String>,
    /// The time of the last gift, and the number of ticks since.
    last_gift: Option<(Duration, usize)>,
}

impl TickTimes {
    pub(super) fn push(&mut self, time: Duration) {
        self.latest.truncate(WINDOW - 1);
        self.latest.push_front(time);
        if let Some((_, ticks)) = &mut self.last_gift {
            *ticks += 1;
        }
    }

    pub(super) fn note_gifts<'c>(
        &mut self,
        now: Duration,
        gifts: impl Iterator<Item = &'c Container>,
    ) {
        self.given.retain(|_, at| now < *at + MEMORY);
        for container in gifts {
            self.given.insert(container.clone(), now);
            self.last_gift = Some((now, 0));
        }
    }

    /// Forgets the gifts when a worker comes or goes, since containers then come back for another reason.
    pub(super) fn note_heirs<'h>(&mut self, heirs: impl Iterator<Item = &'h String>) {
        let heirs = Vec::from_iter(heirs.cloned());
        if heirs != self.heirs {
            self.given.clear();
            self.heirs = heirs;
        }
    }

    pub(super) fn given(&self) -> &BTreeMap<Container, Duration> {
        &self.given
    }

    /// Whether the tick times may not show the last gift yet.
    pub(super) fn is_measuring(&self, now: Duration) -> bool {
        self.last_gift
            .is_some_and(|(at, ticks)| now < at + MEASURING_TIME || ticks < self.latest.len())
    }

    /// The median, which a few ticks that load or save do not move. It is zero until the window is full.
    pub(super) fn typical(&self) -> Duration {
        let mut times = Vec::from_iter(self.latest.iter().copied());
        if times.len() < WINDOW { Duration::ZERO } else { *times.select_nth_unstable(WINDOW / 2).1 }
    }
}

/// The load that a tick time stands for, in containers.
pub(super) fn load_of(tick_time: Duration) -> usize {
    (tick_time.saturating_sub(FLOOR).min(Duration::from_secs(10)).as_micros() / UNIT.as_micros())
        as usize
}
