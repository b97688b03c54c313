//! The world's clock: the wall clock, made to never go back.
//!
//! The world's time is the wall clock's plus a **lead**, which grows when the wall clock steps back. Between two
//! readings of the wall clock it runs by the session's own time. Workers read the store's clock, and share the lead.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::record::Record;

/// The key of the record that keeps the clock from going back at a restart.
pub(crate) const CLOCK_KEY: &str = "everstate:clock";

/// How far ahead a running world's record is, so that it need not be saved with each checkpoint.
const HORIZON: Duration = Duration::from_secs(5);

/// What the clock's record says, in milliseconds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SavedClock {
    /// The time when the record was made.
    time: u64,
    /// No later time has been saved with any entity.
    until: u64,
    lead: u64,
}

impl SavedClock {
    pub(crate) fn of(record: &Record) -> Option<Self> {
        serde_json::from_str(&record.name).ok().filter(|_| record.damage().is_none())
    }
}

#[derive(Debug, Default)]
pub(crate) struct WorldClock {
    /// A time of the session's, and the world's time then.
    anchor: (Duration, Duration),
    lead: Duration,
    /// When the world last ran before this session, if that is known.
    stopped_at: Option<Duration>,
    /// The time up to which the record covers the clock.
    saved_until: Duration,
    /// Whether the game has read the clock. If not, it has saved no time that a record would have to cover.
    is_read: AtomicBool,
}

impl WorldClock {
    pub(crate) fn time(&self, now: Duration) -> Duration {
        self.anchor.1.saturating_add(now.saturating_sub(self.anchor.0))
    }

    pub(crate) fn note_read(&self) {
        self.is_read.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_read(&self) -> bool {
        self.is_read.load(Ordering::Relaxed)
    }

    pub(crate) fn lead(&self) -> Duration {
        self.lead
    }

    pub(crate) fn stopped_at(&self) -> Option<Duration> {
        self.stopped_at
    }

    /// Sets the clock by a wall clock that is now between `earliest` and `latest`. A difference of up to `slack` is left.
    pub(crate) fn follow(
        &mut self,
        now: Duration,
        [earliest, latest]: [Duration; 2],
        slack: Duration,
    ) {
        let (time, due) = (self.time(now), earliest.saturating_add(self.lead));
        if due > time.saturating_add(slack) || self.anchor == Default::default() {
            self.anchor = (now, due);
        } else if time > latest.saturating_add(self.lead).saturating_add(slack) {
            self.lead = time - latest;
        }
    }

    /// Takes over a greater lead.
    pub(crate) fn share(&mut self, lead: Duration) {
        self.anchor.1 = self.anchor.1.saturating_add(lead.saturating_sub(self.lead));
        self.lead = self.lead.max(lead);
    }

    /// Goes on from where the world was saved.
    pub(crate) fn resume(&mut self, now: Duration, saved: SavedClock) {
        let [time, until, lead] = [saved.time, saved.until, saved.lead].map(Duration::from_millis);
        self.share(lead);
        self.share(self.lead.saturating_add(until.saturating_sub(self.time(now))));
        (self.stopped_at, self.saved_until) = (Some(time), Duration::ZERO);
    }

    /// Notes when the world's file was saved, for a world that has no record of its clock.
    #[cfg(feature = "files")]
    pub(crate) fn note_file(&mut self, saved_at: i64) {
        self.stopped_at = u64::try_from(saved_at).ok().map(Duration::from_millis);
    }

    /// Returns the record to save before the next cut, if one is due. With `is_exact`, it covers no later cut.
    pub(crate) fn take_record(&mut self, now: Duration, is_exact: bool) -> Option<Record> {
        let time = self.time(now);
        if !self.is_read()
            || (time <= self.saved_until && self.saved_until > Duration::ZERO && !is_exact)
        {
            return None;
        }
        self.saved_until = if is_exact { time } else { time.saturating_add(HORIZON) };
        let millis =
            |time: Duration| time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX);
        let saved = SavedClock {
            time: millis(time),
            until: millis(self.saved_until),
            lead: self.lead.as_millis() as u64,
        };
        Some(Record {
            name: serde_json::to_string(&saved).expect("numbers can be written to memory"),
            scope_key: CLOCK_KEY.to_owned(),
            owned: true,
            replicated: false,
            ..Record::new(CLOCK_KEY)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_never_goes_back_whatever_the_wall_clock_does_and_however_the_world_stops() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut wall, mut saved, mut latest) =
                (Duration::from_secs(1 << 30), None, Duration::ZERO);
            for _ in 0..5 {
                let (mut clock, mut now) =
                    (WorldClock::default(), Duration::from_millis(random.u64(..5000)));
                clock.follow(now, [wall; 2], Duration::ZERO);
                saved.into_iter().for_each(|saved| clock.resume(now, saved));
                for step in 0..20 {
                    clock.note_read();
                    assert!(clock.time(now) >= latest);
                    latest = clock.time(now);
                    let record = clock.take_record(now, step == 19 && random.bool());
                    saved = record.as_ref().and_then(SavedClock::of).or(saved);
                    let passed = Duration::from_millis(random.u64(..3000));
                    (now, wall) = (now + passed, wall + passed);
                    wall -= Duration::from_secs(if random.u8(..8) == 0 {
                        random.u64(..4000)
                    } else {
                        0
                    });
                    clock.follow(now, [wall; 2], Duration::from_secs(2));
                }
            }
        }
    }

    #[test]
    fn jitter_in_reading_the_wall_clock_does_not_make_the_time_run_ahead() {
        let (mut clock, mut random, start) =
            (WorldClock::default(), fastrand::Rng::with_seed(1), Duration::from_secs(1 << 30));
        for now in (1..10_000).map(Duration::from_secs) {
            clock.follow(
                now,
                [start + now + Duration::from_millis(random.u64(..500)); 2],
                Duration::from_secs(2),
            );
            assert!(clock.time(now) < start + now + Duration::from_secs(1));
        }
    }
}
