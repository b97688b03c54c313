//! The thread on which a transport's sockets live.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{SetOnce, mpsc};
use tokio::time::sleep;

use crate::outbox::Outbox;

/// Set when the transport is dropped, with the reason to give its peers.
pub(crate) type Shutdown = Arc<SetOnce<&'static str>>;

/// A running network thread. Dropping it shuts the thread down and waits for it.
pub(crate) struct NetworkThread {
    flushed: mpsc::UnboundedSender<Vec<Arc<Outbox>>>,
    shutdown: Shutdown,
    close_reason: &'static str,
    thread: Option<JoinHandle<()>>,
}

impl NetworkThread {
    /// Calls `start` on the calling thread, where it may bind endpoints, and runs its future on a new thread.
    ///
    /// A drop sets the shutdown to `close_reason`, and the future must end soon after that.
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(
        close_reason: &'static str,
        start: impl FnOnce(Shutdown) -> io::Result<F>,
    ) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let context = runtime.handle().clone();
        let runtime = BackgroundRuntime(Some(runtime));
        let _entered = context.enter();

        let shutdown = Shutdown::default();
        let work = start(shutdown.clone())?;
        let (flushed, mut to_wake) = mpsc::unbounded_channel::<Vec<Arc<Outbox>>>();
        context.spawn(async move {
            while let Some(outboxes) = to_wake.recv().await {
                outboxes.iter().for_each(|outbox| outbox.wake());
            }
        });
        let thread = thread::Builder::new()
            .name("everstate-quic".into())
            .spawn(move || runtime.run(work))?;
        Ok(Self { flushed, shutdown, close_reason, thread: Some(thread) })
    }

    /// Has the network thread wake these outboxes. From the game's thread each would cost a system call.
    pub(crate) fn wake(&self, outboxes: Vec<Arc<Outbox>>) {
        // A thread that has ended has no connection left to send on.
        let _ = self.flushed.send(outboxes);
    }
}

impl Drop for NetworkThread {
    fn drop(&mut self) {
        let _ = self.shutdown.set(self.close_reason);
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the network thread panicked");
        }
    }
}

/// A runtime whose drop closes its sockets but does not wait for a name that is being looked up.
struct BackgroundRuntime(Option<Runtime>);

impl BackgroundRuntime {
    fn run(self, work: impl Future<Output = ()>) {
        if let Some(runtime) = &self.0 {
            runtime.block_on(async {
                work.await;
                // Closing a connection only queues its last packet: give quinn a turn to send it.
                sleep(Duration::from_millis(1)).await;
            });
        }
    }
}

impl Drop for BackgroundRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
