//! The store's thread. It does one job at a time, in order, so one writer's checkpoints commit in order.

use std::sync::{Arc, mpsc::Receiver};

use super::{
    Write,
    fetch::{self, Fetch},
};
use crate::{
    archive::{Encoder, Fetched, SaveError},
    ledger::{Slot, Tables},
    schema::Schema,
    store::{Checkpoint, Store, StoreError},
    worker::Worker,
};

/// How many tombstones a session leaves before it has them purged.
const PURGE_AFTER: usize = 1024;

pub(crate) type Opener = Box<dyn FnOnce() -> Result<Box<dyn Store>, StoreError> + Send>;

#[derive(Debug)]
pub(super) enum Job {
    /// The first, and only that.
    Open,
    Fetch(Fetch),
    Commit(Box<Cut>),
    /// Commits the checkpoint that failed last.
    Retry,
    Close,
}

#[derive(Debug)]
pub(super) enum Reply {
    Opened(Result<Fetched, StoreError>),
    Fetched(String, Result<Fetched, StoreError>),
    Committed(Result<(), SaveError>),
    Closed,
}

/// The world at one tick, and which of it to write.
#[derive(Debug)]
pub(super) struct Cut {
    pub(super) tables: Tables,
    pub(super) slots: Vec<Slot>,
    pub(super) parked: Vec<(String, Write)>,
}

impl Cut {
    /// Lets go of its pages before the commit begins, so that the tick need not copy them.
    fn encode(self, encoder: &mut Encoder) -> Result<Checkpoint, SaveError> {
        let mut checkpoint = Checkpoint::default();
        for slot in self.slots {
            checkpoint.saves.push(encoder.record(&self.tables, slot)?);
        }
        for (key, write) in self.parked {
            match write {
                Write::Save(parked) => checkpoint.saves.push(parked.record.clone()),
                Write::Delete(epoch) => checkpoint.deletes.push((key, epoch)),
            }
        }
        Ok(checkpoint)
    }
}

pub(super) fn spawn(open: Opener, schema: Arc<Schema>, encoder: Encoder) -> Worker<Job, Reply> {
    let mut worker = Worker::spawn("everstate-store", move |jobs, reply| {
        run(open, &schema, encoder, &jobs, reply)
    });
    worker.send(Job::Open);
    worker
}

fn run(
    open: Opener,
    schema: &Schema,
    mut encoder: Encoder,
    jobs: &Receiver<Job>,
    reply: &dyn Fn(Reply),
) {
    let Ok(Job::Open) = jobs.recv() else {
        return;
    };
    let opened = open().and_then(|mut store| Ok((fetch::world(&mut *store, schema)?, store)));
    let mut writer = match opened {
        Ok((fetched, store)) => {
            reply(Reply::Opened(Ok(fetched)));
            Writer { store, failed: None, tombstones: PURGE_AFTER }
        }
        Err(error) => {
            reply(Reply::Opened(Err(error)));
            // Only a close can follow.
            return jobs.recv().map_or((), |_| reply(Reply::Closed));
        }
    };
    for job in jobs {
        reply(match job {
            Job::Fetch(job) => {
                let fetched = fetch::family(&mut *writer.store, schema, &job);
                Reply::Fetched(job.key, fetched)
            }
            Job::Commit(cut) => {
                Reply::Committed(cut.encode(&mut encoder).and_then(|it| writer.commit(it)))
            }
            Job::Retry => {
                Reply::Committed(writer.failed.take().map_or(Ok(()), |it| writer.commit(it)))
            }
            Job::Open | Job::Close => break,
        });
    }
    drop(writer);
    reply(Reply::Closed);
}

struct Writer {
    store: Box<dyn Store>,
    failed: Option<Checkpoint>,
    /// Left since the last purge. It starts full, for those of earlier sessions.
    tombstones: usize,
}

impl Writer {
    fn commit(&mut self, checkpoint: Checkpoint) -> Result<(), SaveError> {
        if checkpoint.saves.is_empty() && checkpoint.deletes.is_empty() {
            return Ok(());
        }
        if self.tombstones >= PURGE_AFTER && self.store.purge().is_ok() {
            self.tombstones = 0;
        }
        match self.store.commit(&checkpoint) {
            Ok(()) => {
                self.tombstones += checkpoint.deletes.len();
                Ok(())
            }
            Err(error) => {
                self.failed = Some(checkpoint);
                Err(error.into())
            }
        }
    }
}
