//! What a save adds to its slowest tick.

use std::{fmt, time::Duration};

use crate::row::{median, milliseconds};

/// The ticks around one save. Neither list is empty.
pub(super) struct Pause {
    /// Those just before the request.
    pub(super) baseline: Vec<Duration>,
    /// Those from the request until the save was durable.
    pub(super) saving: Vec<Duration>,
}

impl Pause {
    /// It includes the machine's noise, and so can even be negative.
    pub(super) fn added_ms(&self) -> f64 {
        slowest_ms(&self.saving) - median_ms(&self.baseline)
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [baseline, saving] = [&self.baseline, &self.saving].map(|ticks| {
            let (count, median, slowest) = (ticks.len(), median_ms(ticks), slowest_ms(ticks));
            format!("{count} ticks, median {median:.3} ms, slowest {slowest:.3} ms")
        });
        write!(f, "no save: {baseline}; saving: {saving}")
    }
}

fn median_ms(ticks: &[Duration]) -> f64 {
    median(ticks.iter().copied().map(milliseconds))
}

fn slowest_ms(ticks: &[Duration]) -> f64 {
    ticks.iter().copied().map(milliseconds).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added_ms(baseline: &[u64], saving: &[u64]) -> f64 {
        let [baseline, saving] = [baseline, saving]
            .map(|millis| millis.iter().copied().map(Duration::from_millis).collect());
        Pause { baseline, saving }.added_ms()
    }

    #[test]
    fn slowest_less_median() {
        assert_eq!(added_ms(&[2, 50, 3], &[4, 9, 1]), 6.0);
    }

    #[test]
    fn not_clamped() {
        assert_eq!(added_ms(&[5], &[4]), -1.0);
    }
}
