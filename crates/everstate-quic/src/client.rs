//! The transport that makes one connection.

mod dial;
mod lookup;

use std::fmt;
use std::sync::Arc;

use everstate::transport::ConnectionId;
use tokio::select;

use crate::connection::Wire;
use crate::handle::{Handle, forward_transport};
use crate::inbox::{EventSender, Inbox};
use crate::outbox::Outbox;
use crate::thread::{NetworkThread, Shutdown};
use crate::{Trust, connection, reason};

const ID: ConnectionId = ConnectionId(0);

/// A client's one connection to its server. To reconnect, make another.
///
/// Each client has a thread, and four file descriptors on Linux, so more than about 250 in one process need a
/// higher `ulimit -n` than the usual one.
///
/// Dropping a client sends what is queued and tells the server "the client left". That waits for one round
/// trip, or 300 ms if the server does not answer.
pub struct QuicClient {
    handle: Handle,
    address: String,
}

impl QuicClient {
    /// Starts connecting to `address`, which is `HOST:PORT`, and returns at once.
    ///
    /// The first event is `Connected`, or `Disconnected` with what went wrong. `trust` is a
    /// [`Fingerprint`](crate::Fingerprint) or some roots, and a server that fails it ends the attempt
    /// at once, with a reason that starts with `untrusted: `. If the name has several addresses, the
    /// next is tried each 250 ms until one answers.
    pub fn connect(address: &str, trust: impl Into<Trust>) -> Self {
        let (inbox, outbox) = (Inbox::default(), Arc::new(Outbox::default()));
        let inlet = EventSender::new(ID, inbox.clone());
        let thread = NetworkThread::spawn("the client left", |shutdown| {
            Ok(run(address.into(), trust.into(), inlet, outbox.clone(), shutdown))
        })
        // Dropping the inlet has already sent `Disconnected` to the game.
        .inspect_err(|error| tracing::error!(%error, "cannot start the network thread"));
        let mut handle = Handle::new(inbox, thread.ok(), 1);
        handle.link(ID, outbox, None);
        let address = address.into();
        Self { handle, address }
    }
}

forward_transport!(QuicClient);

impl fmt::Debug for QuicClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuicClient").field("address", &self.address).finish_non_exhaustive()
    }
}

async fn run(
    address: String,
    trust: Trust,
    inlet: EventSender,
    outbox: Arc<Outbox>,
    shutdown: Shutdown,
) {
    let dialed = select! {
        biased;
        dialed = dial::dial(&address, trust) => dialed,
        reason = outbox.closed() => Err(reason.into()),
        _ = shutdown.wait() => return,
    };
    match dialed {
        Ok(connection) => {
            connection::run(&Wire::native(connection), inlet, &outbox, &shutdown).await
        }
        Err(problem) if problem == reason::FULL => inlet.disconnected(problem),
        Err(problem) => {
            let kind = if problem.starts_with(reason::UNTRUSTED) { reason::UNTRUSTED } else { "" };
            let problem = &problem[kind.len()..];
            inlet.disconnected(format!("{kind}cannot connect to {address}: {problem}"));
        }
    }
}
