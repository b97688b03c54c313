//! The UDP socket under an endpoint.

mod plain;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use quinn::{Endpoint, EndpointConfig, Runtime, ServerConfig, TokioRuntime};
use socket2::{Domain, Protocol, Socket, Type};

use self::plain::PlainSocket;

/// A tick's datagrams come in one burst, which the usual buffer of 200 KiB could not contain.
const BUFFER_SIZE: usize = 4 << 20;

/// Binds an endpoint to `address`, on the runtime that is current.
pub(crate) fn bind(address: SocketAddr, server: Option<ServerConfig>) -> io::Result<Endpoint> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
    let tune = |option: &str, result: io::Result<()>| {
        if let Err(error) = result {
            tracing::debug!(option, %error, "the system refused a socket option");
        }
    };
    tune("receive buffer", socket.set_recv_buffer_size(BUFFER_SIZE));
    tune("send buffer", socket.set_send_buffer_size(BUFFER_SIZE));
    if address.is_ipv6() {
        tune("dual stack", socket.set_only_v6(false));
    }
    socket.bind(&address.into())?;
    // quinn requires socket options for ECN and batching, which Wine, and so Proton, lacks.
    let socket = match TokioRuntime.wrap_udp_socket(socket.try_clone()?.into()) {
        Ok(socket) => socket,
        Err(error) => {
            tracing::debug!(%error, "using a plain socket");
            Arc::new(PlainSocket::new(socket.into())?)
        }
    };
    let runtime = Arc::new(TokioRuntime);
    Endpoint::new_with_abstract_socket(EndpointConfig::default(), server, socket, runtime)
}
