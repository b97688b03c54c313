//! Datagrams, each in a QUIC datagram of its own.

use std::sync::Arc;

use bytes::Bytes;
use everstate::transport::MAX_DATAGRAM_SIZE;
use quinn::{Connection, SendDatagramError};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Wire, congestion};
use crate::inbox::EventSender;
use crate::limits::{DATAGRAM_BURST, cost};
use crate::outbox::Outbox;
use crate::reason::check_size;

/// Outside a burst, a datagram counts this many times over, so that a packet's worth fills the buffer.
const TRICKLE_WEIGHT: usize = DATAGRAM_BURST / cost(MAX_DATAGRAM_SIZE);

/// A datagram in quinn's buffer, which drops it once it is in a packet.
struct Buffered {
    datagram: Bytes,
    _space: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Buffered {
    fn as_ref(&self) -> &[u8] {
        &self.datagram
    }
}

/// Sends datagrams, as fast as the path takes them, until the outbox or the connection closes.
///
/// quinn sends all the datagrams that it has before any of a stream. So quinn gets a burst, which saves
/// system calls, only if it has sent all the earlier ones. Otherwise it gets a packet's worth at a time, and
/// the rest of each opening in the congestion window goes to messages.
pub(super) async fn send(connection: &Wire, outbox: &Outbox) {
    let buffer = Arc::new(Semaphore::new(DATAGRAM_BURST));
    while let Some(first) = outbox.next_datagram().await {
        let congestion_window = congestion::measure(connection, outbox).cwnd;
        let has_caught_up = buffer.available_permits() == DATAGRAM_BURST;
        let mut burst =
            if has_caught_up { congestion_window.min(DATAGRAM_BURST as u64) as usize } else { 0 };
        let mut next = Some(first);
        while let Some(datagram) = next {
            let size = datagram.len();
            burst = burst.saturating_sub(cost(size));
            let space = cost(size) * if burst > 0 { 1 } else { TRICKLE_WEIGHT };
            let Ok(_space) = buffer.clone().acquire_many_owned(space as u32).await else {
                return;
            };
            let datagram = connection.wrap(datagram);
            match connection.send_datagram(Bytes::from_owner(Buffered { datagram, _space })) {
                Ok(()) => {}
                Err(SendDatagramError::ConnectionLost(_)) => return,
                Err(error) => {
                    outbox.close(&format!("cannot send a datagram of {size} bytes: {error}"));
                }
            }
            outbox.release(size);
            if burst == 0 {
                congestion::measure(connection, outbox);
            }
            next = outbox.pop_datagram();
        }
    }
}

/// Receives datagrams until the connection ends. A datagram that is too large closes the outbox.
pub(super) async fn receive(connection: &Wire, inlet: &EventSender, outbox: &Outbox) {
    while let Ok(datagram) = connection.read_datagram().await {
        let Some(datagram) = connection.unwrap(&datagram) else {
            continue;
        };
        if let Err(fault) = check_size("datagram", datagram.len(), MAX_DATAGRAM_SIZE) {
            outbox.close(&fault);
            return discard(connection).await;
        }
        inlet.datagram(datagram);
    }
}

/// Drops datagrams until the connection ends. Left with quinn, each would keep its packet alive.
pub(super) async fn discard(connection: &Connection) {
    while connection.read_datagram().await.is_ok() {}
}
