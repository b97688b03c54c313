//! The threads that compress and decompress files.
//!
//! They are not rayon's global pool, which a game may keep busy or set up in its own way.

use std::{
    collections::VecDeque,
    iter,
    num::NonZero,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, LazyLock, Mutex, PoisonError},
    thread,
};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(threads())
        .thread_name(|index| format!("everstate-file-{index}"))
        // Dropping a result that nobody waits for can panic too, and rayon would then abort.
        .panic_handler(drop)
        .build()
        .inspect_err(|error| tracing::warn!(%error, "cannot start threads; file jobs run inline"))
        .ok()
});

/// How many threads the pool has once it is started.
pub(crate) fn threads() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

/// Runs a job in the background, or before returning if threads cannot be started.
pub(crate) fn spawn<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Job<T> {
    spawn_on(POOL.as_ref(), job)
}

fn spawn_on<T: Send + 'static>(
    pool: Option<&ThreadPool>,
    job: impl FnOnce() -> T + Send + 'static,
) -> Job<T> {
    let slot = Arc::new(Mutex::new(Slot { work: Some(Box::new(job)), outcome: None }));
    let shared = Arc::clone(&slot);
    let run = move || {
        // Only the waiter can hold the lock, and then it does the work itself.
        if let Ok(mut slot) = shared.try_lock() {
            slot.run();
        }
    };
    match pool {
        Some(pool) => pool.spawn_fifo(run),
        None => run(),
    }
    Job(slot)
}

/// How many cores some work takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cores {
    All,
    /// The game's thread would otherwise wait its turn in the middle of a tick, even for threads of
    /// the lowest priority.
    AllButOne,
}

/// Does jobs on several cores, and gives their results in order.
pub(crate) fn in_order<T: Send + 'static>(
    jobs: impl Iterator<Item = impl FnOnce() -> T + Send + 'static>,
    cores: Cores,
) -> impl Iterator<Item = T> {
    let ahead = match cores {
        Cores::All => 2 * threads(),
        Cores::AllButOne => threads() - 1,
    };
    let (mut jobs, mut started) = (jobs.fuse(), VecDeque::new());
    iter::from_fn(move || {
        if ahead <= 1 {
            return jobs.next().map(|job| job());
        }
        started.extend(jobs.by_ref().take(ahead - started.len()).map(spawn));
        started.pop_front().map(Job::wait)
    })
}

/// A result to come. The job still runs if this is dropped.
#[must_use]
pub(crate) struct Job<T>(Arc<Mutex<Slot<T>>>);

/// Whoever does the work holds the lock meanwhile, so to lock it is to wait.
struct Slot<T> {
    work: Option<Box<dyn FnOnce() -> T + Send>>,
    outcome: Option<thread::Result<T>>,
}

impl<T> Slot<T> {
    fn run(&mut self) {
        if let Some(work) = self.work.take() {
            self.outcome = Some(panic::catch_unwind(AssertUnwindSafe(work)));
        }
    }
}

impl<T> Job<T> {
    /// Gives the result, or goes on with the job's panic.
    ///
    /// A job that no thread has begun runs here. So one job may wait for another, even while every
    /// thread is busy.
    pub(crate) fn wait(self) -> T {
        let outcome = {
            let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            slot.run();
            slot.outcome.take().expect("a job that has run has an outcome")
        };
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn a_job_runs_on_each_named_thread_at_once() {
        let all_running = Arc::new(Barrier::new(threads() + 1));
        let jobs = Vec::from_iter((0..threads()).map(|_| {
            let all_running = Arc::clone(&all_running);
            spawn(move || {
                all_running.wait();
                thread::current().name().unwrap().to_owned()
            })
        }));
        all_running.wait();
        let names = Vec::from_iter(jobs.into_iter().map(Job::wait));
        assert!((0..threads()).all(|index| names.contains(&format!("everstate-file-{index}"))));
    }

    #[test]
    fn without_threads_a_job_runs_inline() {
        let (sender, ran) = mpsc::channel();
        let job = spawn_on(None, move || sender.send(thread::current().id()));
        assert_eq!(ran.try_recv(), Ok(thread::current().id()));
        assert_eq!(job.wait(), Ok(()));
    }

    #[test]
    fn a_panic_reaches_the_waiter() {
        for pool in [POOL.as_ref(), None] {
            let (sender, begun) = mpsc::channel();
            let job = spawn_on::<()>(pool, move || {
                sender.send(()).unwrap();
                panic!("in the job")
            });
            begun.recv().unwrap();
            let payload = panic::catch_unwind(|| job.wait()).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"in the job"));
            assert_eq!(spawn_on(pool, || 7).wait(), 7);
        }
    }

    #[test]
    fn a_job_on_the_only_thread_can_wait_for_another() {
        let pool = Arc::new(ThreadPoolBuilder::new().num_threads(1).build().unwrap());
        let (inner, (sender, result)) = (Arc::clone(&pool), mpsc::channel());
        drop(spawn_on(Some(&pool), move || sender.send(spawn_on(Some(&inner), || 7).wait())));
        assert_eq!(result.recv(), Ok(7));
    }
}
