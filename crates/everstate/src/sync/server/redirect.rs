//! Tells clients of other servers, and sends them there.

use std::time::Duration;

use super::{Peer, Server};
use crate::{
    ClientId,
    sync::{DisconnectKind, DisconnectReason, MAX_ADDRESS_SIZE, Neighbours, redirect::Move, tag},
    transport::Transport,
};

/// A client abandons a server that is silent for a lease period, so a few lost pings must not last that long.
const PINGS_PER_LEASE: u32 = 10;

impl Peer {
    pub(super) fn tell_of(&mut self, neighbours: &Neighbours, transport: &mut dyn Transport) {
        self.channel.set_ping_interval(neighbours.lease / PINGS_PER_LEASE);
        self.channel.send_control_frame(transport, tag::NEIGHBOURS, &neighbours.write());
    }
}

impl Server {
    pub(crate) fn set_neighbours(&mut self, neighbours: Neighbours) {
        if self.neighbours.as_ref() != Some(&neighbours) {
            for peer in self.peers.values_mut().filter(|peer| peer.stage.is_admitted()) {
                peer.tell_of(&neighbours, &mut *self.transport);
            }
            self.neighbours = Some(neighbours);
        }
    }

    /// Redirects a client to `address`, which is empty for this server. `pass` makes a pass for an account.
    pub(crate) fn move_client(
        &mut self,
        client: ClientId,
        address: &str,
        pass: impl FnOnce(&str) -> Option<Vec<u8>>,
    ) {
        let Some(&id) = self.connections.get(&client).filter(|_| self.is_connected(client)) else {
            return;
        };
        self.send_rest(id);
        // A client that is not told where to go looks for a server by itself.
        if let Some(peer) = self.peers.get_mut(&id).filter(|_| address.len() <= MAX_ADDRESS_SIZE) {
            let pass = pass(&peer.account).unwrap_or_default();
            let body =
                Move { address: address.to_owned(), used_input: peer.inputs.used(), pass }.write();
            peer.channel.send_control_frame(&mut *self.transport, tag::MOVE, &body);
        }
        let text = "the client was sent to another server";
        self.drop_peer(id, DisconnectReason::new(DisconnectKind::Moved, text));
        self.transport.flush();
    }

    pub(crate) fn note_pass(&mut self, client: ClientId, stays_until: Duration) {
        if let Some(peer) = self.connections.get(&client).and_then(|id| self.peers.get_mut(id)) {
            peer.stays_until = Some(stays_until);
        }
    }

    pub(crate) fn stays_until(&self, client: ClientId) -> Option<Duration> {
        self.peer(client)?.stays_until
    }
}
