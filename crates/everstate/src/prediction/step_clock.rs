//! The numbers and the times of a server's steps.

use std::time::Duration;

/// An error in a step's time beyond this is a hitch in which the engine has dropped steps.
const HITCH: Duration = Duration::from_millis(25);

/// A smaller error is corrected by at most this share of each step, which is too little to see.
const SLEW: f64 = 0.003;

/// How fast steps go.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Pace {
    /// The game's time in one step.
    pub timestep: Duration,
    /// How much faster than the clock the game's time passes. It is 0 while the game is paused.
    pub speed: f64,
}

impl Pace {
    /// A pace of this much of the game's time in each step, from 100 µs to 10 s, at a speed from 0 to 100.
    pub fn new(timestep: Duration, speed: f64) -> Self {
        let timestep = timestep.clamp(Duration::from_micros(100), Duration::from_secs(10));
        Self { timestep, speed: if speed > 0.0 { speed.min(100.0) } else { 0.0 } }
    }

    /// The clock's time in one step.
    pub(crate) fn period(self) -> Duration {
        self.timestep.div_f64(if self.speed == 0.0 { 1.0 } else { self.speed.max(0.001) })
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self { timestep: Duration::from_micros(15_625), speed: 1.0 }
    }
}

/// A step that is about to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The server's number of the step, which counts from 1 when its world opens.
    pub number: u64,
    /// This process's own count of the step. Unlike the number, it never jumps, and goes back only for a replay.
    pub index: u64,
    /// No later replay goes back to a step with an index up to this one.
    pub confirmed: u64,
    /// Whether a client has run the step before.
    pub is_replay: bool,
}

/// Counts steps, and gives them times that are exactly one period apart, which the times of frames are not.
#[derive(Debug, Default)]
pub(crate) struct StepClock {
    pub(crate) pace: Pace,
    number: u64,
    time: Option<Duration>,
}

impl StepClock {
    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// The time at which the last step's result is to be shown in full. That is a period after the step was due,
    /// so its update is never later than its time.
    pub(crate) fn time(&self) -> Option<Duration> {
        self.time
    }

    /// Counts a step that was due at this time.
    pub(crate) fn advance(&mut self, due: Duration) {
        let period = self.pace.period();
        let (measured, most) = (due.saturating_add(period), period.mul_f64(SLEW));
        let expected = self
            .time
            .map(|last| last.saturating_add(period))
            .filter(|time| time.abs_diff(measured) < HITCH);
        self.time = Some(
            expected
                .map_or(measured, |time| measured.clamp(time - most, time.saturating_add(most))),
        );
        self.number += 1;
    }
}
