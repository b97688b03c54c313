//! How long a worker may count on its lease, by its own clock.

use std::time::Duration;

use crate::{checkpoint::LeaseRenewer, store::Roster};

/// The last renewal whose answer the session has taken in.
#[derive(Debug, Clone, Copy)]
pub(super) struct Renewal {
    /// When the renewal was asked for, on the session's clock.
    asked_at: Duration,
    /// When the lease ends as of this renewal, on the store's clock.
    expiry: Option<Duration>,
}

impl Renewal {
    pub(super) fn new(asked_at: Duration, roster: &Roster, renewer: &LeaseRenewer) -> Self {
        Self { asked_at, expiry: renewer.expiry_in(roster) }
    }

    /// Whether the worker has to stop.
    ///
    /// The renewer may have renewed since, and cannot read the session's clock. But each renewal moves
    /// the end of the lease by as much as it came after this one.
    pub(super) fn has_run_out(
        self,
        now: Duration,
        lease: Duration,
        renewer: &LeaseRenewer,
    ) -> bool {
        let gain = self.expiry.map_or(Duration::ZERO, |expiry| renewer.gain_over(expiry));
        let age = now.saturating_sub(self.asked_at.saturating_add(gain));
        age >= lease - lease / LeaseRenewer::RENEWALS
    }
}
