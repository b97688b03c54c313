//! Reads the processor time of a server's process, without that of the harness.

use std::time::Duration;

use bevy::prelude::App;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Processor time since the process started, in the kernel too.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct ProcessorTime {
    /// The time of the app's thread within `App::update`. The rest of that thread's time is the harness's.
    pub(super) updates: Duration,
    pub(super) other_threads: Duration,
}

impl ProcessorTime {
    pub(super) fn total(self) -> Duration {
        self.updates + self.other_threads
    }
}

/// A meter must stay on the app's thread.
#[derive(Default)]
pub(super) struct Meter {
    updates: Duration,
}

impl Meter {
    pub(super) fn update(&mut self, app: &mut App) {
        let start = read_clock(ClockId::ThreadCPUTime);
        app.update();
        self.updates += read_clock(ClockId::ThreadCPUTime) - start;
    }

    pub(super) fn read(&self) -> ProcessorTime {
        let own = read_clock(ClockId::ThreadCPUTime);
        let other_threads = read_clock(ClockId::ProcessCPUTime).saturating_sub(own);
        ProcessorTime { updates: self.updates, other_threads }
    }
}

fn read_clock(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().expect("processor time is not negative")
}
