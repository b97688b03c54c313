//! The store's thread. It does one job at a time, in order, so one writer's checkpoints commit in order.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    thread::{self, JoinHandle},
};

use super::{
    encode::{Cut, Encoder, SaveError},
    fetch::{self, Fetch, Fetched},
};
use crate::{
    schema::Schema,
    store::{Checkpoint, Store, StoreError},
};

/// How many tombstones a session leaves before it has them purged.
const PURGE_AFTER: usize = 1024;

pub(crate) type Opener = Box<dyn FnOnce() -> Result<Box<dyn Store>, StoreError> + Send>;

#[derive(Debug)]
pub(super) enum Job {
    Fetch(Fetch),
    Commit(Cut),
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
    Crashed,
}

#[derive(Debug)]
pub(super) struct Worker {
    jobs: Sender<Job>,
    replies: Receiver<Reply>,
    /// Replies that were waited for and have not been polled.
    arrived: VecDeque<Reply>,
    /// Replies that are still to come.
    awaited: usize,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub(super) fn spawn(open: Opener, schema: Arc<Schema>, encoder: Encoder) -> Self {
        let ((jobs, inbox), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
        let builder = thread::Builder::new().name("everstate-store".to_owned());
        let thread = builder.spawn(move || run(open, &schema, encoder, &inbox, &outbox));
        Self {
            jobs,
            replies,
            arrived: VecDeque::new(),
            awaited: 1,
            // A thread that cannot start has dropped its channels, and so looks like one that crashed.
            thread: thread
                .inspect_err(|error| tracing::error!("the store's thread cannot start: {error}"))
                .ok(),
        }
    }

    pub(super) fn send(&mut self, job: Job) {
        self.awaited += 1;
        // If the thread is gone, the next poll says so.
        let _ = self.jobs.send(job);
    }

    pub(super) fn poll(&mut self) -> Option<Reply> {
        if self.arrived.is_empty() && self.awaited > 0 {
            match self.replies.try_recv() {
                Err(TryRecvError::Empty) => {}
                reply => self.note(reply.ok()),
            }
        }
        self.arrived.pop_front()
    }

    pub(super) fn wait(&mut self) {
        while self.awaited > 0 {
            self.note(self.replies.recv().ok());
        }
    }

    fn note(&mut self, reply: Option<Reply>) {
        self.awaited = if reply.is_some() { self.awaited - 1 } else { 0 };
        self.arrived.push_back(reply.unwrap_or(Reply::Crashed));
    }
}

/// Waits for the thread, so that the store is free for the next session when this returns.
impl Drop for Worker {
    fn drop(&mut self) {
        self.send(Job::Close);
        if let Some(thread) = self.thread.take().filter(|_| !thread::panicking()) {
            let _ = thread.join();
        }
    }
}

fn run(
    open: Opener,
    schema: &Schema,
    mut encoder: Encoder,
    jobs: &Receiver<Job>,
    replies: &Sender<Reply>,
) {
    let reply = |reply| drop(replies.send(reply));
    let opened = open().and_then(|mut store| Ok((fetch::world(&mut *store, schema)?, store)));
    let mut writer = match opened {
        Ok((fetched, store)) => {
            reply(Reply::Opened(Ok(fetched)));
            Writer { store, failed: None, tombstones: PURGE_AFTER }
        }
        Err(error) => {
            reply(Reply::Opened(Err(error)));
            // Only a close can follow.
            return reply(jobs.recv().map_or(Reply::Crashed, |_| Reply::Closed));
        }
    };
    for job in jobs {
        reply(match job {
            Job::Fetch(job) => {
                let fetched = fetch::family(&mut *writer.store, schema, &job);
                Reply::Fetched(job.key, fetched)
            }
            Job::Commit(cut) => {
                Reply::Committed(encoder.checkpoint(cut).and_then(|it| writer.commit(it)))
            }
            Job::Retry => {
                Reply::Committed(writer.failed.take().map_or(Ok(()), |it| writer.commit(it)))
            }
            Job::Close => break,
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
