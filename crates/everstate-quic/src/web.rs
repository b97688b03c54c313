//! A server's side of browsers: WebTransport on its UDP port, and WebSockets on the TCP port of that number.

mod certificates;
mod listener;
mod session;
mod websocket;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

use quinn::Endpoint;
use tokio::net::TcpListener;

pub(crate) use self::{certificates::Certificates, listener::accept_sockets};
use crate::{limits, socket, tls};

/// How many ports are tried for port 0, whose TCP twin may be taken.
const ATTEMPTS: usize = 20;

/// Binds the UDP port and the TCP port.
pub(crate) fn bind(
    address: SocketAddr,
    certificates: &Arc<Certificates>,
) -> io::Result<(Endpoint, TcpListener)> {
    let mut limits = limits::transport_config();
    // HTTP/3 has three streams of its own and some that mean nothing, and a session has its request.
    limits.max_concurrent_uni_streams(8_u8.into()).max_concurrent_bidi_streams(2_u8.into());
    let tls = tls::server_tls(certificates.clone(), &[tls::ALPN, certificates::HTTP_3])?;
    let config = tls::server_config(tls, limits)?;
    let mut attempts = if address.port() == 0 { ATTEMPTS } else { 1 };
    loop {
        let endpoint = socket::bind(address, Some(config.clone()))?;
        attempts -= 1;
        match listener::bind(endpoint.local_addr()?) {
            Ok(listener) => return Ok((endpoint, listener)),
            Err(error) if error.kind() == ErrorKind::AddrInUse && attempts > 0 => {}
            Err(error) => {
                return Err(io::Error::new(
                    error.kind(),
                    format!("on TCP, which browsers need: {error}"),
                ));
            }
        }
    }
}
