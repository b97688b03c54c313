//! Counts a writer's transactions, so that each takes effect once however its connection breaks.
//!
//! The database keeps the same count, in a row that every such transaction locks first.
//!
//! A visible transaction is not necessarily durable. If its wait for a synchronous standby was interrupted,
//! it is visible on the primary, and a failover would lose it. So success is reported only after the reply to
//! a `COMMIT`, which confirms all of the log before it.

use std::{
    any::Any,
    hash::{DefaultHasher, Hash, Hasher},
};

use everstate::store::{Checkpoint, Claim};

use super::{Failure, connection::Transaction};

/// A caller's write request, in enough detail to recognize a retry of it.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Commit(&'a Checkpoint),
    Claim(&'a [Claim<'a>]),
    /// A request that no later call repeats, with a random id.
    Other(u64),
}

impl Request<'_> {
    pub(super) fn other() -> Self {
        Self::Other(fastrand::u64(..))
    }

    /// Hashes the request, which is needed only after a failure. JSON covers a record except for a NaN's bits.
    fn fingerprint(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match self {
            Self::Commit(checkpoint) => {
                for record in &checkpoint.saves {
                    let pose = [&record.position[..], &record.rotation, &record.velocity].concat();
                    let bits = Vec::from_iter(pose.into_iter().map(f32::to_bits));
                    (serde_json::to_vec(record).ok(), bits).hash(&mut hasher);
                }
                for handover in &checkpoint.handovers {
                    (&handover.key, handover.epoch, &handover.to, &handover.state)
                        .hash(&mut hasher);
                }
                let Checkpoint { deletes, number, received, released_leases, .. } = checkpoint;
                (deletes, number, received, released_leases, &checkpoint.journaled)
                    .hash(&mut hasher);
            }
            Self::Claim(claims) => {
                for claim in claims {
                    (claim.key, claim.seen).hash(&mut hasher);
                }
            }
            Self::Other(id) => id.hash(&mut hasher),
        }
        hasher.finish()
    }
}

/// A write whose `COMMIT` got no reply, and what its caller would have been told.
struct Unanswered {
    fingerprint: u64,
    is_commit: bool,
    answer: Box<dyn Any + Send>,
}

#[derive(Default)]
pub(super) struct TransactionCount {
    /// The count of transactions, up to the last one whose `COMMIT` was answered.
    confirmed: i64,
    /// The transactions since then that the database has or may have, in order.
    unconfirmed: Vec<Unanswered>,
    /// A checkpoint that a later write has confirmed, and that the caller has yet to repeat.
    unreported: Option<Unanswered>,
}

impl TransactionCount {
    pub(super) fn confirmed(&self) -> i64 {
        self.confirmed
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        !self.unconfirmed.is_empty()
    }

    /// Forgets the transactions that the database's count does not include. Returns `false` if that count
    /// cannot be this writer's, which means that the database has lost commits which it had confirmed.
    pub(super) fn agrees_with(&mut self, stored: i64) -> bool {
        match stored.checked_sub(self.confirmed).map(usize::try_from) {
            Some(Ok(landed)) if landed <= self.unconfirmed.len() => {
                self.unconfirmed.truncate(landed);
                true
            }
            _ => false,
        }
    }

    /// Runs `work`, unless the request has been carried out already, and commits in either case.
    pub(super) fn finish<T: Clone + Send + 'static>(
        &mut self,
        transaction: Transaction<'_>,
        request: Request<'_>,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let answer = self.recall(request).map_or_else(work, Ok)?;
        let is_commit = matches!(request, Request::Commit(_));
        if let Err(failure) = transaction.commit() {
            let fingerprint = request.fingerprint();
            self.unconfirmed.push(Unanswered { fingerprint, is_commit, answer: Box::new(answer) });
            return Err(failure);
        }
        self.confirmed += self.unconfirmed.len() as i64 + 1;
        let checkpoint = self.unconfirmed.drain(..).rfind(|write| write.is_commit);
        self.unreported = checkpoint.or(self.unreported.take()).filter(|_| !is_commit);
        Ok(answer)
    }

    /// Wraps a failure in `Unsettled` if the last write may or may not have committed.
    pub(super) fn qualify(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Store(_) => failure,
            _ if self.is_in_doubt() => Failure::Unsettled(failure.into()),
            _ => failure,
        }
    }

    /// Returns the result of `request` if it has already been carried out.
    ///
    /// A session may claim and purge before it tries a checkpoint again, so a commit is remembered
    /// until the next commit. Anything else is forgotten at the next write, which may outdate it.
    fn recall<T: Clone + 'static>(&self, request: Request<'_>) -> Option<T> {
        let latest = match request {
            Request::Commit(_) => {
                self.unreported.iter().chain(&self.unconfirmed).rfind(|write| write.is_commit)?
            }
            _ => self.unconfirmed.last()?,
        };
        let answer = latest.answer.downcast_ref::<T>();
        answer.filter(|_| latest.fingerprint == request.fingerprint()).cloned()
    }
}
