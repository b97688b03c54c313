//! The transport that accepts connections.

use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::{fmt, io};

use everstate::transport::ConnectionId;
use quinn::{Endpoint, Incoming};
use tokio::select;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::handle::{Handle, forward_transport};
use crate::inbox::{Arrival, EventSender, Inbox};
use crate::limits::{DROP_TIMEOUT, HANDSHAKE_TIMEOUT};
use crate::outbox::Outbox;
use crate::pending::{Member, Pending};
use crate::thread::{NetworkThread, Shutdown};
use crate::{Identity, connection, reason, socket, tls};

const FAREWELL: &str = "the server closed";

/// A server's connections to its clients.
///
/// Dropping a server sends what is queued, tells each client "the server closed" and frees the port. That
/// waits for one round trip, or 300 ms if a client does not answer.
pub struct QuicServer {
    handle: Handle,
    local_addr: SocketAddr,
}

/// Why a [`QuicServer`] could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListenError {
    /// The address is malformed, or its name is unknown.
    #[error("cannot listen on {address:?}: {error}; write HOST:PORT, such as 0.0.0.0:7777")]
    #[non_exhaustive]
    Address {
        /// The address as it was given.
        address: String,
        /// What the system reported.
        error: io::Error,
    },
    /// The system refused the socket or the thread, as when the port is in use.
    #[error("cannot listen on {address}: {error}")]
    #[non_exhaustive]
    Bind {
        /// The address as it was given.
        address: String,
        /// What the system reported.
        error: io::Error,
    },
}

impl QuicServer {
    /// Listens on a UDP address, such as `0.0.0.0:7777`. Port 0 picks a free one.
    ///
    /// `[::]` takes IPv4 clients too, where the system allows it. A name is looked up before this
    /// returns, and the first of its addresses that this machine has is used.
    ///
    /// A client beyond `max_connections` is told "full: the server is full".
    pub fn listen(
        address: &str,
        identity: &Identity,
        max_connections: usize,
    ) -> Result<Self, ListenError> {
        let candidates = address.to_socket_addrs().map_err(|error| {
            let address = address.into();
            ListenError::Address { address, error }
        })?;
        let mut error = io::Error::other("the name has no address");
        for candidate in candidates {
            error = match Self::bind(candidate, identity, max_connections) {
                Ok(server) => return Ok(server),
                Err(error) => error,
            };
            // Another address would hide that a server is running already.
            if error.kind() == io::ErrorKind::AddrInUse {
                break;
            }
        }
        let address = address.into();
        Err(ListenError::Bind { address, error })
    }

    /// The address that the server listens on, with the port that was picked.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    fn bind(
        mut local_addr: SocketAddr,
        identity: &Identity,
        max_connections: usize,
    ) -> io::Result<Self> {
        let inbox = Inbox::default();
        let thread = NetworkThread::spawn(FAREWELL, |shutdown| {
            let endpoint = socket::bind(local_addr, Some(tls::server_config(identity)?))?;
            local_addr = endpoint.local_addr()?;
            let permits = Arc::new(Semaphore::new(max_connections.min(Semaphore::MAX_PERMITS)));
            let (pending, inbox) = (Pending::default(), inbox.clone());
            Ok(accept(endpoint, Shared { places: permits, pending, inbox, shutdown }))
        })?;
        let handle = Handle::new(inbox, Some(thread), max_connections);
        Ok(Self { handle, local_addr })
    }
}

forward_transport!(QuicServer);

impl fmt::Debug for QuicServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuicServer").field("local_addr", &self.local_addr).finish_non_exhaustive()
    }
}

/// What each of a server's connections shares with the others.
#[derive(Clone)]
struct Shared {
    places: Arc<Semaphore>,
    pending: Pending,
    inbox: Inbox,
    shutdown: Shutdown,
}

async fn accept(endpoint: Endpoint, shared: Shared) {
    let mut clients = JoinSet::new();
    for id in (0..).map(ConnectionId) {
        let incoming = select! {
            biased;
            _ = shared.shutdown.wait() => break,
            Some(incoming) = endpoint.accept() => incoming,
        };
        while clients.try_join_next().is_some() {}

        // Forged packets could seem to be from any address, and so push out real handshakes. The proof of
        // an address costs a round trip.
        if shared.pending.is_half_full() && !incoming.remote_address_validated() {
            let _ = incoming.retry();
        } else if shared.places.available_permits() == 0 {
            incoming.refuse();
        } else {
            let member = shared.pending.join(id, incoming.remote_address().ip());
            clients.spawn(serve(incoming, id, member, shared.clone()));
        }
    }
    endpoint.set_server_config(None);
    let all_ended = async { while clients.join_next().await.is_some() {} };
    select! {
        () = all_ended => {}
        // Only handshakes can be left by now, or connections whose handshake has just finished.
        () = sleep(DROP_TIMEOUT) => endpoint.close(0_u8.into(), FAREWELL.as_bytes()),
    }
    while clients.join_next().await.is_some() {}
}

async fn serve(incoming: Incoming, id: ConnectionId, member: Member, shared: Shared) {
    let address = incoming.remote_address();
    let connection = match member.run(timeout(HANDSHAKE_TIMEOUT, incoming)).await {
        Some(Ok(Ok(connection))) => connection,
        Some(Ok(Err(error))) => return tracing::debug!(%address, ?error, "a handshake failed"),
        Some(Err(_)) | None => return tracing::debug!(%address, "a handshake took too long"),
    };
    let outbox = Arc::new(Outbox::default());
    match shared.places.try_acquire_owned() {
        Ok(permit) => shared.inbox.push(Arrival::Accepted(id, outbox.clone(), permit)),
        // The server has filled up during the handshake.
        Err(_) => outbox.abandon(reason::FULL),
    }
    let inlet = EventSender::new(id, shared.inbox);
    let mut traffic = pin!(connection::run(&connection, inlet, &outbox, &shared.shutdown));
    select! {
        () = &mut traffic => {}
        () = outbox.abandoned() => drop(shared.pending.join(id, address.ip()).run(traffic).await),
    }
}
