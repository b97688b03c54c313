//! Runs an actor on an [`Executor`]: one job at a time, in order, with one reply for each.

use std::{
    collections::VecDeque,
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::Executor;
#[cfg(feature = "testing")]
use super::turns::{Turn, stall};

/// The owner of something that blocks, such as a store.
pub(crate) trait Actor: Send + 'static {
    type Job: Send + 'static;
    type Reply: Send + 'static;

    /// The name of its thread, if it gets one.
    const NAME: &str;

    fn work(&mut self, job: Self::Job) -> Self::Reply;

    /// How long an actor on [`Executor::Threads`] goes without a job before each call of [`idle`](Self::idle).
    fn idle_period(&self) -> Duration {
        Duration::MAX
    }

    fn idle(&mut self) {}
}

/// The actor has panicked, with jobs still unanswered.
#[derive(Debug)]
pub(crate) struct Crashed;

/// Sends an actor its jobs, and collects the replies.
pub(crate) struct Mailbox<A: Actor> {
    jobs: Option<Arc<Jobs<A::Job>>>,
    replies: Receiver<A::Reply>,
    /// Replies that were waited for and have not been polled.
    arrived: VecDeque<Result<A::Reply, Crashed>>,
    /// None once the actor has crashed inline, or if it runs on a thread.
    inline: Option<Task<A>>,
    thread: Option<JoinHandle<()>>,
    #[cfg(feature = "testing")]
    turn: Option<Arc<Turn>>,
}

struct Jobs<Job> {
    sender: Sender<Job>,
    /// How many replies are still to come.
    awaited: AtomicUsize,
}

impl<Job> Jobs<Job> {
    fn send(&self, job: Job) {
        self.awaited.fetch_add(1, SeqCst);
        // If the actor is gone, the next poll says so.
        let _ = self.sender.send(job);
    }
}

/// An actor, with its ends of the two channels.
struct Task<A: Actor> {
    actor: A,
    jobs: Receiver<A::Job>,
    replies: Sender<A::Reply>,
}

impl<A: Actor> Task<A> {
    /// Does the jobs that are waiting, and returns why there are no more.
    fn drain(&mut self) -> TryRecvError {
        loop {
            match self.jobs.try_recv() {
                Ok(job) => _ = self.replies.send(self.actor.work(job)),
                Err(error) => return error,
            }
        }
    }

    fn run(mut self) {
        loop {
            match self.jobs.recv_timeout(self.actor.idle_period()) {
                Ok(job) => _ = self.replies.send(self.actor.work(job)),
                Err(RecvTimeoutError::Timeout) => self.actor.idle(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

impl<A: Actor> Mailbox<A> {
    pub(crate) fn start(executor: &Executor, actor: A) -> Self {
        let ((sender, jobs), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
        let task = Task { actor, jobs, replies: outbox };
        let mut mailbox = Self {
            jobs: Some(Jobs { sender, awaited: AtomicUsize::new(0) }.into()),
            replies,
            arrived: VecDeque::new(),
            inline: None,
            thread: None,
            #[cfg(feature = "testing")]
            turn: None,
        };
        match executor {
            Executor::Threads => mailbox.spawn(|| task.run()),
            Executor::Inline => mailbox.inline = Some(task),
            #[cfg(feature = "testing")]
            Executor::Turns(turns) => {
                let seat = mailbox.turn.insert(Turn::new(turns)).seat();
                mailbox.spawn(move || {
                    let _seat = seat.take();
                    let mut task = task;
                    while task.drain() == TryRecvError::Empty {
                        stall();
                    }
                });
            }
        }
        mailbox
    }

    /// A thread that cannot start has dropped its channels, and so looks like one that crashed.
    fn spawn(&mut self, run: impl FnOnce() + Send + 'static) {
        match thread::Builder::new().name(A::NAME.to_owned()).spawn(run) {
            Ok(thread) => self.thread = Some(thread),
            Err(error) => tracing::error!("the thread {} cannot start: {error}", A::NAME),
        }
    }

    pub(crate) fn send(&mut self, job: A::Job) {
        if let Some(jobs) = &self.jobs {
            jobs.send(job);
        }
    }

    /// Returns a way to send jobs from any thread, which does not keep the actor alive.
    pub(crate) fn sender(&self) -> impl Fn(A::Job) + Send + Sync + use<A> {
        let jobs = self.jobs.as_ref().map_or_else(Weak::new, Arc::downgrade);
        move |job| _ = jobs.upgrade().map(|jobs| jobs.send(job))
    }

    pub(crate) fn poll(&mut self) -> Option<Result<A::Reply, Crashed>> {
        #[cfg(feature = "testing")]
        if let Some(turn) = &self.turn {
            turn.follow_mode();
        }
        if self.arrived.is_empty() && self.is_awaited() {
            match self.replies.try_recv() {
                Err(TryRecvError::Empty) => {}
                reply => self.note(reply.ok()),
            }
        }
        self.arrived.pop_front()
    }

    /// Blocks until every job is answered, or until an actor that takes turns has stalled.
    pub(crate) fn wait(&mut self) {
        #[cfg(feature = "testing")]
        if self.turn.as_ref().is_some_and(|turn| turn.give(self.is_awaited())) {
            return;
        }
        self.run_inline();
        while self.is_awaited() && self.thread.is_some() {
            self.note(self.replies.recv().ok());
        }
    }

    fn run_inline(&mut self) {
        if let Some(task) = &mut self.inline
            && panic::catch_unwind(AssertUnwindSafe(|| task.drain())).is_err()
        {
            self.inline = None;
        }
    }

    fn is_awaited(&self) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| jobs.awaited.load(SeqCst) > 0)
    }

    fn note(&mut self, reply: Option<A::Reply>) {
        match (&self.jobs, &reply) {
            (Some(jobs), Some(_)) => _ = jobs.awaited.fetch_sub(1, SeqCst),
            (Some(jobs), None) => jobs.awaited.store(0, SeqCst),
            (None, _) => {}
        }
        self.arrived.push_back(reply.ok_or(Crashed));
    }
}

impl<A: Actor> fmt::Debug for Mailbox<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(A::NAME)
    }
}

/// Finishes the jobs that were sent, so that what the actor has locked is free for the next session.
impl<A: Actor> Drop for Mailbox<A> {
    fn drop(&mut self) {
        self.jobs = None;
        #[cfg(feature = "testing")]
        if let Some(turn) = &self.turn {
            turn.free();
        }
        if !thread::panicking() {
            self.run_inline();
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::runtime::Turns;

    /// Doubles a number, once it is not stalled, and panics at zero.
    #[derive(Default)]
    struct Doubler {
        is_stalled: Arc<AtomicBool>,
        done: Arc<AtomicUsize>,
    }

    impl Actor for Doubler {
        type Job = u32;
        type Reply = u32;

        const NAME: &str = "doubler";

        fn work(&mut self, job: u32) -> u32 {
            assert_ne!(job, 0);
            while self.is_stalled.load(SeqCst) {
                stall();
            }
            self.done.fetch_add(1, SeqCst);
            job * 2
        }
    }

    fn replies(mailbox: &mut Mailbox<Doubler>) -> Vec<Option<u32>> {
        mailbox.wait();
        std::iter::from_fn(|| mailbox.poll()).map(Result::ok).collect()
    }

    #[test]
    fn every_executor_replies_in_order_reports_a_panic_and_finishes_its_jobs_when_dropped() {
        for executor in [Executor::Threads, Executor::Inline, Executor::Turns(Turns::default())] {
            let mut mailbox = Mailbox::start(&executor, Doubler::default());
            assert_eq!(mailbox.thread.is_none(), matches!(executor, Executor::Inline));
            for job in [1, 2, 0, 3] {
                mailbox.send(job);
            }
            assert_eq!(replies(&mut mailbox), [Some(2), Some(4), None]);

            let done = Arc::<AtomicUsize>::default();
            Mailbox::start(&executor, Doubler { done: done.clone(), ..Doubler::default() }).send(1);
            assert_eq!(done.load(SeqCst), 1);
        }
    }

    #[test]
    fn an_actor_that_takes_turns_goes_on_from_a_stall_only_when_it_is_waited_for() {
        let doubler = Doubler::default();
        let is_stalled = doubler.is_stalled.clone();
        let mut mailbox = Mailbox::start(&Executor::Turns(Turns::default()), doubler);
        is_stalled.store(true, SeqCst);
        mailbox.send(1);
        assert_eq!(replies(&mut mailbox), []);
        is_stalled.store(false, SeqCst);
        assert!(mailbox.poll().is_none());
        assert_eq!(replies(&mut mailbox), [Some(2)]);
    }
}
