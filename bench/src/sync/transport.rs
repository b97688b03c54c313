//! A lossless transport in memory, which moves packets only when it is told to.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use everstate_bevy::transport::{Bytes, ConnectionId, Transport, TransportEvent};

/// One app's queues. A clone is another handle on them. Both ends give a connection the same id.
#[derive(Clone, Default)]
pub(super) struct Endpoint(Arc<Mutex<Queues>>);

#[derive(Default)]
struct Queues {
    inbox: VecDeque<TransportEvent>,
    outboxes: BTreeMap<ConnectionId, Outbox>,
}

#[derive(Default)]
struct Outbox {
    events: Vec<TransportEvent>,
    bytes: usize,
}

impl Endpoint {
    pub(super) fn open(&self, id: ConnectionId) {
        let mut queues = self.queues();
        queues.outboxes.insert(id, Outbox::default());
        queues.inbox.push_back(TransportEvent::Connected(id));
    }

    /// Moves what is queued on a connection to its other end, and gives its size in bytes.
    pub(super) fn deliver(&self, id: ConnectionId, to: &Self) -> usize {
        self.with_outbox(id, |outbox| {
            to.queues().inbox.extend(outbox.events.drain(..));
            mem::take(&mut outbox.bytes)
        })
    }

    fn with_outbox<R: Default>(&self, id: ConnectionId, work: impl FnOnce(&mut Outbox) -> R) -> R {
        self.queues().outboxes.get_mut(&id).map(work).unwrap_or_default()
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().expect("a panic ends the benchmark")
    }
}

impl Transport for Endpoint {
    fn poll(&mut self) -> Option<TransportEvent> {
        self.queues().inbox.pop_front()
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        self.with_outbox(to, |outbox| {
            outbox.bytes += message.len();
            outbox.events.push(TransportEvent::Message(to, message));
        });
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        self.with_outbox(to, |outbox| {
            outbox.bytes += datagram.len();
            outbox.events.push(TransportEvent::Datagram(to, datagram));
        });
    }

    fn room(&self, _: ConnectionId) -> usize {
        usize::MAX
    }

    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        self.with_outbox(connection, |outbox| {
            outbox.events.push(TransportEvent::Disconnected(connection, reason.to_owned()));
        });
    }
}
