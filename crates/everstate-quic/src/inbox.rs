//! Events on their way from the network thread to the game.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use everstate::transport::{ConnectionId, TransportEvent};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits::{DATAGRAM_QUEUE_SIZE, MESSAGE_QUEUE_SIZE, cost};
use crate::outbox::Outbox;

/// The room that an event takes up until it is polled, if it is counted against a limit.
pub(crate) type Room = Option<OwnedSemaphorePermit>;

pub(crate) enum Arrival {
    /// A server has a new connection, whose events follow. The permit is kept until the game has seen it end.
    Accepted(ConnectionId, Arc<Outbox>, OwnedSemaphorePermit),
    Event(ConnectionId, TransportEvent, Room),
}

/// What has arrived on all of a transport's connections, in order.
#[derive(Clone, Default)]
pub(crate) struct Inbox(Arc<Mutex<VecDeque<Arrival>>>);

impl Inbox {
    pub(crate) fn push(&self, arrival: Arrival) {
        self.lock().push_back(arrival);
    }

    /// Exchanges everything that has arrived for an empty queue.
    pub(crate) fn swap(&self, empty: &mut VecDeque<Arrival>) {
        mem::swap(&mut *self.lock(), empty);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Arrival>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One connection's sender into the inbox, with queue limits that no other connection can use up.
///
/// Dropping an inlet sends `Disconnected`, so that event comes once and last however the connection ends.
pub(crate) struct EventSender {
    id: ConnectionId,
    inbox: Inbox,
    message_room: Arc<Semaphore>,
    datagram_room: Arc<Semaphore>,
    reason: String,
}

impl EventSender {
    pub(crate) fn new(id: ConnectionId, inbox: Inbox) -> Self {
        Self {
            id,
            inbox,
            message_room: Arc::new(Semaphore::new(MESSAGE_QUEUE_SIZE)),
            datagram_room: Arc::new(Semaphore::new(DATAGRAM_QUEUE_SIZE)),
            reason: "the network thread failed; the log says why".into(),
        }
    }

    pub(crate) fn connected(&self) {
        self.push(TransportEvent::Connected(self.id), None);
    }

    /// Waits until the game has polled enough for a message of a legal `size` to fit.
    pub(crate) async fn reserve(&self, size: usize) -> Room {
        let room = self.message_room.clone();
        room.acquire_many_owned(cost(size) as u32).await.ok()
    }

    pub(crate) fn message(&self, message: Bytes, room: Room) {
        self.push(TransportEvent::Message(self.id, message), room);
    }

    /// Passes on a datagram of a legal size, if it fits.
    pub(crate) fn datagram(&self, datagram: &[u8]) {
        let room = self.datagram_room.clone();
        if let Ok(room) = room.try_acquire_many_owned(cost(datagram.len()) as u32) {
            // A slice would keep alive the whole batch of packets that it came in.
            let copy = Bytes::copy_from_slice(datagram);
            self.push(TransportEvent::Datagram(self.id, copy), Some(room));
        }
    }

    pub(crate) fn disconnected(mut self, reason: String) {
        self.reason = reason;
    }

    fn push(&self, event: TransportEvent, room: Room) {
        self.inbox.push(Arrival::Event(self.id, event, room));
    }
}

impl Drop for EventSender {
    fn drop(&mut self) {
        let reason = mem::take(&mut self.reason);
        self.push(TransportEvent::Disconnected(self.id, reason), None);
    }
}
