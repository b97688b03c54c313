//! The thread on which a worker renews its lease, so that no read or commit holds that up.

use crate::{
    store::{Heartbeat, Roster, StoreError},
    worker::{Crashed, Worker},
};

#[derive(Debug)]
pub(crate) struct Heart(Worker<String, Result<Roster, StoreError>>);

impl Heart {
    pub(super) fn new(mut heartbeat: Box<dyn Heartbeat>) -> Self {
        Self(Worker::spawn("everstate-lease", move |notes, reply| {
            notes.iter().for_each(|note: String| reply(heartbeat.renew(&note)));
        }))
    }

    pub(crate) fn renew(&mut self, note: String) {
        self.0.send(note);
    }

    pub(crate) fn poll(&mut self) -> Option<Result<Roster, StoreError>> {
        let crashed = |Crashed| Err(StoreError::backend("the heartbeat's thread has panicked"));
        Some(self.0.poll()?.unwrap_or_else(crashed))
    }

    pub(crate) fn wait(&mut self) {
        self.0.wait();
    }
}
