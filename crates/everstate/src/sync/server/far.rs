//! Picks the ticks in which a client is not sent the far entities that keep moving.

use std::{array, mem, time::Duration};

use crate::ledger::Slot;

/// The time between a far entity's updates. It is within the default interpolation delay, and just under two
/// ticks at 30 a second.
const INTERVAL: Duration = Duration::from_millis(66);

/// At a slower pace than this, skipping one tick would take up most of the interpolation delay.
const LONGEST_TICK: Duration = Duration::from_millis(40);

/// Entities take turns, so that each tick sends about as much.
const TURNS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct FarSchedule {
    last_tick_at: Duration,
    is_skipped: [bool; TURNS],
}

impl FarSchedule {
    pub(super) fn begin_tick(&mut self, now: Duration) {
        let before = mem::replace(&mut self.last_tick_at, now);
        let is_brisk = before < now && now - before <= LONGEST_TICK;
        self.is_skipped = array::from_fn(|turn| {
            let offset = INTERVAL.as_micros() * turn as u128 / TURNS as u128;
            let period = |time: Duration| (time.as_micros() + offset) / INTERVAL.as_micros();
            is_brisk && period(before) == period(now)
        });
    }

    /// Whether this tick skips the far entities that have this root, so that a family moves together.
    pub(super) fn skips(&self, root: Slot) -> bool {
        self.is_skipped[root.index() % TURNS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_far_entity_is_sent_about_15_times_a_second_unless_ticks_are_slow() {
        for (rate, expected) in [(10, 10), (20, 20), (30, 15), (60, 15), (128, 15)] {
            let (mut schedule, mut counts) = (FarSchedule::default(), [0; TURNS]);
            for tick in 1..=10 * rate {
                schedule.begin_tick(Duration::from_secs(tick.into()) / rate);
                for (number, count) in (1..).zip(&mut counts) {
                    *count += u32::from(!schedule.skips(Slot::new(number).unwrap()));
                }
            }
            assert_eq!(counts.map(|count| count / 10), [expected; TURNS], "at {rate}");
        }
    }
}
