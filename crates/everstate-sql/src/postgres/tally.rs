//! Counts a writer's transactions, so that each takes effect once however its connection breaks.
//!
//! The database keeps the same count, in a row that every one of them locks first.

use std::{
    any::Any,
    hash::{DefaultHasher, Hash, Hasher},
};

use everstate::store::{Checkpoint, Claim};

use super::{Failure, connection::Transaction};

/// What a caller asks for, as far as is needed to know it when it is asked for again.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Commit(&'a Checkpoint),
    Claim(&'a [Claim<'a>]),
    /// One that no later call repeats.
    Other(u64),
}

impl Request<'_> {
    pub(super) fn other() -> Self {
        Self::Other(fastrand::u64(..))
    }

    /// It is taken only after a failure. JSON has all of a record but the bits of a NaN.
    fn fingerprint(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match self {
            Self::Commit(checkpoint) => {
                for record in &checkpoint.saves {
                    let pose = [&record.position[..], &record.rotation, &record.velocity].concat();
                    let bits = Vec::from_iter(pose.into_iter().map(f32::to_bits));
                    (serde_json::to_vec(record).ok(), bits).hash(&mut hasher);
                }
                for it in &checkpoint.handovers {
                    (&it.key, it.epoch, &it.to, &it.state).hash(&mut hasher);
                }
                let Checkpoint { deletes, number, received, released_leases, .. } = checkpoint;
                (deletes, number, received, released_leases).hash(&mut hasher);
            }
            Self::Claim(claims) => claims.iter().for_each(|it| (it.key, it.seen).hash(&mut hasher)),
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
pub(super) struct Tally {
    /// The transactions that are known to have committed.
    writes: i64,
    /// The one after those, if it is not known whether it did.
    in_doubt: Option<Unanswered>,
    /// Those that turned out to have committed, which the caller may well ask for again.
    landed: Vec<Unanswered>,
}

impl Tally {
    pub(super) fn writes(&self) -> i64 {
        self.writes
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_doubt.is_some()
    }

    /// Settles any doubt by the database's count. Gives `false` if that cannot be this writer's, so
    /// that the database has lost commits.
    pub(super) fn agrees_with(&mut self, stored: i64) -> bool {
        match stored.checked_sub(self.writes) {
            Some(0) => self.settle(false),
            Some(1) if self.is_in_doubt() => self.settle(true),
            _ => return false,
        }
        true
    }

    pub(super) fn settle(&mut self, has_landed: bool) {
        if let Some(write) = self.in_doubt.take().filter(|_| has_landed) {
            self.landed.push(write);
            self.writes += 1;
        }
    }

    /// Runs `work` and commits, unless the request has been carried out already.
    pub(super) fn finish<T: Clone + Send + 'static>(
        &mut self,
        transaction: Transaction<'_>,
        request: Request<'_>,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if let Some(answer) = self.recall(request) {
            return Ok(answer);
        }
        let answer = work()?;
        if let Err(failure) = transaction.commit() {
            self.in_doubt = Some(Unanswered {
                fingerprint: request.fingerprint(),
                is_commit: matches!(request, Request::Commit(_)),
                answer: Box::new(answer),
            });
            return Err(failure);
        }
        self.writes += 1;
        Ok(answer)
    }

    /// Adds to a failure that the last write is in doubt, if it is.
    pub(super) fn qualify(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Store(_) => failure,
            _ if self.is_in_doubt() => Failure::Unsettled(failure.into()),
            _ => failure,
        }
    }

    /// The answer to a request that has already been carried out.
    ///
    /// A session may claim and purge before it tries a checkpoint again, so a commit is remembered
    /// until the next commit. Anything else is forgotten at the next write, which may outdate it.
    fn recall<T: Clone + 'static>(&mut self, request: Request<'_>) -> Option<T> {
        let fingerprint = (!self.landed.is_empty()).then(|| request.fingerprint())?;
        let mut same = self.landed.iter().filter(|write| write.fingerprint == fingerprint);
        let answer = same.find_map(|write| write.answer.downcast_ref().cloned());
        self.landed.retain(|write| write.is_commit && !matches!(request, Request::Commit(_)));
        answer
    }
}
