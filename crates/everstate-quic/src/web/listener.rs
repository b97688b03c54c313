//! Accepts a server's TCP connections, and upgrades each to a WebSocket.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use everstate::transport::MAX_MESSAGE_SIZE;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::select;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::accept_hdr_async_with_config;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::{StatusCode, header::HOST, uri::Authority};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use super::certificates::Certificates;
use super::websocket::{self, Stream, WebSocket};
use crate::accepting::{Failure, shake_hands};
use crate::limits::DROP_TIMEOUT;
use crate::lobby::Lobby;
use crate::outbox::Peer;
use crate::pending::Pending;
use crate::tls;

/// How many connections can be in their handshake, or be closing after `disconnect`.
const MAX_PENDING: usize = 128;

/// How long to wait after `accept` has failed, as it does when the process has no file descriptor left.
const ERROR_PAUSE: Duration = Duration::from_millis(50);

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // A restart need not wait for the last run's connections to expire. On Windows the option would share the port.
    socket.set_reuse_address(cfg!(unix))?;
    if address.is_ipv6() {
        let _ = socket.set_only_v6(false);
    }
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    socket.set_nonblocking(true)?;
    TcpListener::from_std(socket.into())
}

/// Returns the work of accepting and serving connections, until the server shuts down.
pub(crate) fn accept_sockets(
    listener: TcpListener,
    certificates: Arc<Certificates>,
    lobby: Lobby,
) -> io::Result<impl Future<Output = ()> + use<>> {
    let tls = TlsAcceptor::from(Arc::new(tls::server_tls(certificates.clone(), &[b"http/1.1"])?));
    let tls = (!certificates.is_self_signed()).then_some(tls);
    let (mut clients, pending, most) = (JoinSet::new(), Pending::new(MAX_PENDING), max_sockets());
    Ok(async move {
        loop {
            let accepted = select! {
                biased;
                _ = lobby.shutdown.wait() => break,
                accepted = listener.accept() => accepted,
            };
            while clients.try_join_next().is_some() {}
            let (stream, address) = match accepted {
                Ok(_) if clients.len() >= most => continue,
                Ok((stream, address)) => (stream, address.ip()),
                Err(error) => {
                    tracing::debug!(%error, "a TCP connection could not be accepted");
                    sleep(ERROR_PAUSE).await;
                    continue;
                }
            };
            let (id, lobby, pending) = (lobby.next_id(), lobby.clone(), pending.clone());
            let upgrade = upgrade(stream, tls.clone(), certificates.clone());
            let upgrade = shake_hands(pending.join(id, address), address, upgrade);
            clients.spawn(async move {
                let Some((socket, binding)) = upgrade.await else { return };
                let (peer, shutdown) = (Peer { address, binding }, lobby.shutdown.clone());
                let traffic = |inlet, outbox| websocket::run(socket, peer, inlet, outbox, shutdown);
                lobby.admit((id, address), &pending, traffic).await;
            });
        }
        drop(listener);
        let _ = timeout(DROP_TIMEOUT, async { while clients.join_next().await.is_some() {} }).await;
    })
}

/// Strangers must not use up the file descriptors that a save needs.
fn max_sockets() -> usize {
    cfg_select! {
        unix => {
            let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
            limit.and_then(|limit| usize::try_from(limit / 2).ok()).unwrap_or(usize::MAX)
        }
        _ => usize::MAX,
    }
}

async fn upgrade(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    certificates: Arc<Certificates>,
) -> Result<(WebSocket, Option<[u8; 32]>), Failure> {
    stream.set_nodelay(true)?;
    // What the system has queued cannot be replaced by newer values.
    #[cfg(any(target_os = "android", target_os = "linux"))]
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(16 << 10);
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(tls.accept(stream).await?),
        None => Box::new(stream),
    };
    let mut binding = None;
    let check = |request: &Request, response: Response| {
        let host =
            request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        binding = host.and_then(|host| {
            certificates.binding(host.host(), request.uri().path(), request.uri().query())
        });
        let mut refusal = ErrorResponse::new(None);
        *refusal.status_mut() = StatusCode::NOT_FOUND;
        binding.map(|_| response).ok_or(refusal)
    };
    let most = Some(1 + MAX_MESSAGE_SIZE);
    let config = WebSocketConfig::default()
        .read_buffer_size(4 << 10)
        .max_write_buffer_size(1 << 20)
        .max_message_size(most)
        .max_frame_size(most);
    let socket = accept_hdr_async_with_config(stream, check, Some(config)).await?;
    Ok((socket, binding))
}
