//! A transport that only queues, for the harness to carry its packets.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use everstate_bevy::transport::{Bytes, ConnectionId, Transport, TransportEvent};

use super::link::Packet;

/// One app's queues. A clone is another handle on them. Both ends give a connection the same id.
#[derive(Clone, Default)]
pub(super) struct Endpoint(Arc<Mutex<Queues>>);

#[derive(Default)]
struct Queues {
    inbox: VecDeque<TransportEvent>,
    outbox: Vec<(usize, Packet)>,
}

impl Endpoint {
    pub(super) fn open(&self, connection: usize) {
        self.queues().inbox.push_back(TransportEvent::Connected(ConnectionId(connection as u64)));
    }

    /// Takes what has been sent, each with its connection.
    pub(super) fn take(&self) -> Vec<(usize, Packet)> {
        let outbox = &mut self.queues().outbox;
        mem::replace(outbox, Vec::with_capacity(outbox.len()))
    }

    pub(super) fn give(&self, connection: usize, packet: Packet) {
        let event =
            if packet.is_reliable { TransportEvent::Message } else { TransportEvent::Datagram };
        self.queues().inbox.push_back(event(ConnectionId(connection as u64), packet.bytes));
    }

    fn send(&self, to: ConnectionId, is_reliable: bool, bytes: Bytes) {
        self.queues().outbox.push((to.0 as usize, Packet { channel: 0, is_reliable, bytes }));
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
        self.send(to, true, message);
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        self.send(to, false, datagram);
    }

    fn room(&self, _: ConnectionId) -> usize {
        usize::MAX
    }

    /// A client that is dropped falls behind, which fails the row's check.
    fn disconnect(&mut self, _: ConnectionId, _: &str) {}
}
