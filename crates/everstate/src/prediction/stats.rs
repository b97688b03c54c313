//! Numbers about a client's prediction.

use std::collections::BTreeMap;

/// How a client's prediction has gone since its world opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PredictionStats {
    /// How often the server's state has differed from the prediction.
    pub rollbacks: u64,
    /// How many of the rollbacks had no history to replay, and just took the server's state.
    pub snaps: u64,
    /// The steps that rollbacks have run again.
    pub replayed_steps: u64,
    /// How many steps the client was ahead of the last state that the server confirmed.
    pub lead: u64,
    /// How many rollbacks each field has had a part in, by names such as `Body.position`. A component's name stands
    /// for its insertion or removal, and `spawn` and `despawn` for those.
    pub causes: BTreeMap<String, u64>,
}

impl PredictionStats {
    pub(super) fn count_rollback(&mut self, mut causes: Vec<&str>, steps: u64, is_snap: bool) {
        self.rollbacks += 1;
        self.snaps += u64::from(is_snap);
        self.replayed_steps += steps;
        causes.sort_unstable();
        causes.dedup();
        for cause in causes {
            *self.causes.entry(cause.to_owned()).or_default() += 1;
        }
    }
}
