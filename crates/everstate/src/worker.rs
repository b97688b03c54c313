//! A thread that does one job at a time, in order, and answers each.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    thread::{self, JoinHandle},
};

/// The thread is gone, with jobs still unanswered.
#[derive(Debug)]
pub(crate) struct Crashed;

#[derive(Debug)]
struct Jobs<Job> {
    sender: Sender<Job>,
    /// Replies that are still to come.
    awaited: AtomicUsize,
}

/// Gives a worker jobs from any thread, and does not keep it alive.
#[derive(Debug)]
pub(crate) struct Caller<Job>(Weak<Jobs<Job>>);

impl<Job> Caller<Job> {
    pub(crate) fn send(&self, job: Job) {
        if let Some(jobs) = self.0.upgrade() {
            jobs.awaited.fetch_add(1, Ordering::SeqCst);
            // If the thread is gone, the next poll says so.
            let _ = jobs.sender.send(job);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Worker<Job, Reply> {
    jobs: Option<Arc<Jobs<Job>>>,
    replies: Receiver<Reply>,
    /// Replies that were waited for and have not been polled.
    arrived: VecDeque<Result<Reply, Crashed>>,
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
            jobs: Some(Jobs { sender: jobs, awaited: AtomicUsize::new(0) }.into()),
            replies,
            arrived: VecDeque::new(),
            // A thread that cannot start has dropped its channels, and so looks like one that crashed.
            thread: thread
                .inspect_err(|error| tracing::error!("the thread {name} cannot start: {error}"))
                .ok(),
        }
    }

    pub(crate) fn send(&mut self, job: Job) {
        self.caller().send(job);
    }

    pub(crate) fn caller(&self) -> Caller<Job> {
        Caller(self.jobs.as_ref().map(Arc::downgrade).unwrap_or_default())
    }

    /// The thread has ended as it was asked to, and owes no answer to any later job.
    pub(crate) fn dismiss(&mut self) {
        self.jobs = None;
        self.arrived.clear();
    }

    fn is_awaited(&self) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| jobs.awaited.load(Ordering::SeqCst) > 0)
    }

    pub(crate) fn poll(&mut self) -> Option<Result<Reply, Crashed>> {
        if self.arrived.is_empty() && self.is_awaited() {
            match self.replies.try_recv() {
                Err(TryRecvError::Empty) => {}
                reply => self.note(reply.ok()),
            }
        }
        self.arrived.pop_front()
    }

    /// Blocks until every job is answered.
    pub(crate) fn wait(&mut self) {
        while self.is_awaited() {
            self.note(self.replies.recv().ok());
        }
    }

    fn note(&mut self, reply: Option<Reply>) {
        match (&self.jobs, &reply) {
            (Some(jobs), Some(_)) => _ = jobs.awaited.fetch_sub(1, Ordering::SeqCst),
            (Some(jobs), None) => jobs.awaited.store(0, Ordering::SeqCst),
            (None, _) => {}
        }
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
