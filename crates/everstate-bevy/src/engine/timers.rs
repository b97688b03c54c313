//! Bevy's timers and stopwatches as values. Their fields are private, so one is read by driving a new one into its state.

use std::time::Duration;

use bevy_time::{Stopwatch, Timer, TimerMode};

use super::mirror::mirrors;
use crate::Value;

#[derive(Value)]
#[value(crate = crate)]
struct StopwatchState {
    elapsed: Duration,
    is_paused: bool,
}

#[derive(Value)]
#[value(crate = crate)]
enum Mode {
    Once,
    Repeating,
}

#[derive(Value)]
#[value(crate = crate)]
struct TimerState {
    elapsed: Duration,
    duration: Duration,
    mode: TimerMode,
    is_paused: bool,
    is_finished: bool,
    times_finished_this_tick: u32,
}

mirrors! {
    Stopwatch as StopwatchState:
        |own| StopwatchState { elapsed: own.elapsed(), is_paused: own.is_paused() },
        |state, _| Ok(state.build());
    TimerMode as Mode:
        |own| if *own == TimerMode::Once { Mode::Once } else { Mode::Repeating },
        |mode, _| Ok(if let Mode::Once = mode { TimerMode::Once } else { TimerMode::Repeating });
    Timer as TimerState: TimerState::of, |state, reader| Ok(state.build(reader.is_from_client()));
}

impl StopwatchState {
    fn build(self) -> Stopwatch {
        let mut stopwatch = Stopwatch::new();
        stopwatch.set_elapsed(self.elapsed);
        if self.is_paused {
            stopwatch.pause();
        }
        stopwatch
    }
}

impl TimerState {
    fn of(timer: &Timer) -> Self {
        Self {
            elapsed: timer.elapsed(),
            duration: timer.duration(),
            mode: timer.mode(),
            is_paused: timer.is_paused(),
            is_finished: timer.is_finished(),
            times_finished_this_tick: timer.times_finished_this_tick(),
        }
    }

    fn build(self, is_from_client: bool) -> Timer {
        let (period, times) = (Duration::from_nanos(1), self.times_finished_this_tick);
        let mut timer = Timer::new(period, TimerMode::Repeating);
        if self.is_finished {
            timer.tick(period * times.max(1));
        }
        timer.set_mode(self.mode);
        if times == 0 {
            timer.tick(Duration::ZERO);
        }
        timer.set_duration(self.duration);
        // `Timer::remaining` panics for a timer that is past its end.
        timer.set_elapsed(if is_from_client {
            self.elapsed.min(self.duration)
        } else {
            self.elapsed
        });
        if self.is_paused {
            timer.pause();
        }
        timer
    }
}
