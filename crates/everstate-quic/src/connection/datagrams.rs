//! Datagrams, each in a QUIC datagram of its own.

use everstate::transport::MAX_DATAGRAM_SIZE;
use quinn::{Connection, SendDatagramError};

use super::congestion;
use crate::inbox::Inlet;
use crate::outbox::Outbox;
use crate::reason::check_size;

/// Sends datagrams, as fast as the path takes them, until the outbox or the connection closes.
pub(super) async fn send(connection: &Connection, outbox: &Outbox) {
    while let Some(datagram) = outbox.next_datagram().await {
        let size = datagram.len();
        match connection.send_datagram_wait(datagram).await {
            Ok(()) => {}
            Err(SendDatagramError::ConnectionLost(_)) => return,
            Err(error) => outbox.close(&format!("cannot send a datagram of {size} bytes: {error}")),
        }
        outbox.release(size);
        congestion::measure(connection, outbox);
    }
}

/// Receives datagrams until the connection ends. One that is too large closes the outbox.
pub(super) async fn receive(connection: &Connection, inlet: &Inlet, outbox: &Outbox) {
    while let Ok(datagram) = connection.read_datagram().await {
        if let Err(fault) = check_size("datagram", datagram.len(), MAX_DATAGRAM_SIZE) {
            outbox.close(&fault);
            return discard(connection).await;
        }
        inlet.datagram(&datagram);
    }
}

/// Drops datagrams until the connection ends. Left with quinn, each would keep its packet alive.
pub(super) async fn discard(connection: &Connection) {
    while connection.read_datagram().await.is_ok() {}
}
