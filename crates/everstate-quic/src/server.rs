//! The transport that accepts connections.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::{fmt, io};

use crate::accepting::{FAREWELL, accept};
use crate::handle::{Handle, forward_transport};
use crate::inbox::Inbox;
use crate::lobby::Lobby;
use crate::thread::NetworkThread;
use crate::tls::{self, ALPN, Renewing};
#[cfg(feature = "web")]
use crate::web;
use crate::{Fingerprint, Identity, limits, socket};

/// A server's connections to its clients.
///
/// Dropping a server sends what is queued, tells each client "the server closed" and frees the port. That
/// waits for one round trip, or 300 ms if a client does not answer.
pub struct QuicServer {
    handle: Handle,
    local_addr: SocketAddr,
    fingerprint: Fingerprint,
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
        Self::start(address, identity.fingerprint(), max_connections, |address, lobby| {
            let tls = tls::server_tls(Arc::new(Renewing::new(identity.clone())), &[ALPN])?;
            let config = tls::server_config(tls, limits::transport_config())?;
            let endpoint = socket::bind(address, Some(config))?;
            Ok((endpoint.local_addr()?, accept(endpoint, (), lobby)))
        })
    }

    /// Like [`listen`](Self::listen), and lets [browsers](crate#browsers) in too. That takes the TCP port of the same number.
    #[cfg(feature = "web")]
    pub fn listen_for_browsers(
        address: &str,
        identity: &Identity,
        max_connections: usize,
    ) -> Result<Self, ListenError> {
        let certificates = Arc::new(web::Certificates::new(identity));
        Self::start(address, certificates.fingerprint(), max_connections, |address, lobby| {
            let (endpoint, listener) = web::bind(address, &certificates)?;
            let local_addr = endpoint.local_addr()?;
            let sockets = web::accept_sockets(listener, certificates.clone(), lobby.clone())?;
            let quic = accept(endpoint, certificates.clone(), lobby);
            Ok((local_addr, async { _ = tokio::join!(quic, sockets) }))
        })
    }

    /// `bind` returns the address that it has bound, and the work of the network thread.
    fn start<F: Future<Output = ()> + Send + 'static>(
        address: &str,
        fingerprint: Fingerprint,
        max_connections: usize,
        bind: impl Fn(SocketAddr, Lobby) -> io::Result<(SocketAddr, F)>,
    ) -> Result<Self, ListenError> {
        let candidates = address.to_socket_addrs().map_err(|error| {
            let address = address.into();
            ListenError::Address { address, error }
        })?;
        let mut error = io::Error::other("the name has no address");
        for mut local_addr in candidates {
            let inbox = Inbox::default();
            let thread = NetworkThread::spawn(FAREWELL, |shutdown| {
                let work;
                (local_addr, work) =
                    bind(local_addr, Lobby::new(max_connections, inbox.clone(), shutdown))?;
                Ok(work)
            });
            error = match thread {
                Ok(thread) => {
                    let handle = Handle::new(inbox, Some(thread), max_connections);
                    return Ok(Self { handle, local_addr, fingerprint });
                }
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

    /// What a client pins in order to trust this server. It has the part for browsers if they can pin this server.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }
}

forward_transport!(QuicServer);

impl fmt::Debug for QuicServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuicServer").field("local_addr", &self.local_addr).finish_non_exhaustive()
    }
}
