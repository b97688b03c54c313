//! A thread that does one job at a time, in order, and answers each.

use std::{
    collections::VecDeque,
    sync::mpsc::{self, Receiver, Sender, TryRecvError},
    thread::{self, JoinHandle},
};

/// The thread is gone, with jobs still unanswered.
#[derive(Debug)]
pub(crate) struct Crashed;

#[derive(Debug)]
pub(crate) struct Worker<Job, Reply> {
    jobs: Option<Sender<Job>>,
    replies: Receiver<Reply>,
    /// Replies that were waited for and have not been polled.
    arrived: VecDeque<Result<Reply, Crashed>>,
    /// Replies that are still to come.
    awaited: usize,
    thread: Option<JoinHandle<()>>,
}

impl<Job: Send + 'static, Reply: Send + 'static> Worker<Job, Reply> {
    /// `run` is given the jobs, and a way to answer each.
    pub(crate) fn spawn(
        name: &str,
        run: impl FnOnce(Receiver<Job>, &dyn Fn(Reply)) + Send + 'static,
    ) -> Self {
        let ((jobs, inbox), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
        let builder = thread::Builder::new().name(name.to_owned());
        let thread = builder.spawn(move || run(inbox, &|reply| drop(outbox.send(reply))));
        Self {
            jobs: Some(jobs),
            replies,
            arrived: VecDeque::new(),
            awaited: 0,
            // A thread that cannot start has dropped its channels, and so looks like one that crashed.
            thread: thread
                .inspect_err(|error| tracing::error!("the thread {name} cannot start: {error}"))
                .ok(),
        }
    }

    pub(crate) fn send(&mut self, job: Job) {
        self.awaited += 1;
        // If the thread is gone, the next poll says so.
        let _ = self.jobs.as_ref().map(|jobs| jobs.send(job));
    }

    pub(crate) fn poll(&mut self) -> Option<Result<Reply, Crashed>> {
        if self.arrived.is_empty() && self.awaited > 0 {
            match self.replies.try_recv() {
                Err(TryRecvError::Empty) => {}
                reply => self.note(reply.ok()),
            }
        }
        self.arrived.pop_front()
    }

    /// Blocks until every job is answered.
    pub(crate) fn wait(&mut self) {
        while self.awaited > 0 {
            self.note(self.replies.recv().ok());
        }
    }

    fn note(&mut self, reply: Option<Reply>) {
        self.awaited = if reply.is_some() { self.awaited - 1 } else { 0 };
        self.arrived.push_back(reply.ok_or(Crashed));
    }
}

/// Waits for the thread, so that what it holds is free for the next session when this returns.
impl<Job, Reply> Drop for Worker<Job, Reply> {
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(thread) = self.thread.take().filter(|_| !thread::panicking()) {
            let _ = thread.join();
        }
    }
}
