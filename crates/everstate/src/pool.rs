//! The threads that compress and decompress files.
//!
//! The pool is separate from rayon's global one, which a game may keep busy or configure in its own way.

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
    cfg!(not(target_family = "wasm"))
        .then(ThreadPoolBuilder::new)?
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
    let state = Arc::new(Mutex::new(JobState { work: Some(Box::new(job)), outcome: None }));
    let shared = Arc::clone(&state);
    let run = move || {
        // If the lock is taken, the caller of `Job::wait` has it and runs the job itself.
        if let Ok(mut state) = shared.try_lock() {
            state.run();
        }
    };
    match pool {
        Some(pool) => pool.spawn_fifo(run),
        None => run(),
    }
    Job(state)
}

/// How many cores some work takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cores {
    All,
    /// Leaves a core for the game's thread, which would otherwise be preempted in the middle of a tick, even by
    /// threads of the lowest priority.
    AllButOne,
}

/// Runs jobs on several cores, and yields their results in order.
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

/// A handle to a job's result. The job still runs if the handle is dropped.
#[must_use]
pub(crate) struct Job<T>(Arc<Mutex<JobState<T>>>);

/// A job's state. The thread that runs the job keeps it locked meanwhile, so locking it waits for the job.
struct JobState<T> {
    work: Option<Box<dyn FnOnce() -> T + Send>>,
    outcome: Option<thread::Result<T>>,
}

impl<T> JobState<T> {
    fn run(&mut self) {
        if let Some(work) = self.work.take() {
            self.outcome = Some(panic::catch_unwind(AssertUnwindSafe(work)));
        }
    }
}

impl<T> Job<T> {
    /// Returns the result, or resumes the job's panic.
    ///
    /// A job that no thread has begun runs on the calling thread. So one job may wait for another, even while
    /// every thread is busy.
    pub(crate) fn wait(self) -> T {
        let outcome = {
            let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            state.run();
            state.outcome.take().expect("a job that has run has an outcome")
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
