//! A transport whose other end is the caller.

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use everstate::transport::{
    Bytes, ConnectionId, MAX_DATAGRAM_SIZE, MAX_MESSAGE_SIZE, Transport, TransportEvent,
};

use super::{Cue, Packet};

#[derive(Clone, Default)]
pub(super) struct Wire(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    open: BTreeSet<ConnectionId>,
    incoming: VecDeque<TransportEvent>,
    outgoing: Vec<(ConnectionId, Cue)>,
}

impl Wire {
    /// It passes on only what a real transport would: nothing on a connection that is not open.
    pub(super) fn deliver(&self, id: ConnectionId, cue: Cue) {
        let mut state = self.state();
        let event = match cue {
            Cue::Connected if state.open.insert(id) => TransportEvent::Connected(id),
            Cue::Disconnected(why) if state.open.remove(&id) => {
                TransportEvent::Disconnected(id, why)
            }
            Cue::Packet(packet) if state.open.contains(&id) => match packet.is_reliable {
                true => TransportEvent::Message(id, packet.bytes.into()),
                false => TransportEvent::Datagram(id, packet.bytes.into()),
            },
            _ => return,
        };
        state.incoming.push_back(event);
    }

    pub(super) fn connections(&self) -> usize {
        self.state().open.len()
    }

    pub(super) fn take_sent(&self) -> Vec<(ConnectionId, Cue)> {
        mem::take(&mut self.state().outgoing)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn send(&self, to: ConnectionId, bytes: &[u8], is_reliable: bool) {
        let mut state = self.state();
        if state.open.contains(&to) {
            let packet = Packet { bytes: bytes.to_vec(), is_reliable, keeps_stamp: true };
            state.outgoing.push((to, Cue::Packet(packet)));
        }
    }
}

impl Transport for Wire {
    fn poll(&mut self) -> Option<TransportEvent> {
        self.state().incoming.pop_front()
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        assert!(message.len() <= MAX_MESSAGE_SIZE);
        self.send(to, &message, true);
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        assert!(datagram.len() <= MAX_DATAGRAM_SIZE);
        self.send(to, &datagram, false);
    }

    fn room(&self, to: ConnectionId) -> usize {
        if self.state().open.contains(&to) { 1 << 20 } else { 0 }
    }

    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        let mut state = self.state();
        if state.open.remove(&connection) {
            state.outgoing.push((connection, Cue::Disconnected(reason.into())));
        }
    }
}
