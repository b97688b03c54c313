//! How far a save or a load has come, for another thread to read.

use std::sync::atomic::{AtomicU32, Ordering};

/// How many entities a job has finished, and how many there are.
#[derive(Debug, Default)]
pub(crate) struct Progress([AtomicU32; 2]);

impl Progress {
    pub(super) fn advance(&self, count: usize, total: u32) {
        self.0[1].store(total, Ordering::Relaxed);
        self.0[0].fetch_add(count as u32, Ordering::Release);
    }

    pub(crate) fn get(&self) -> [u32; 2] {
        self.0.each_ref().map(|count| count.load(Ordering::Acquire))
    }
}
