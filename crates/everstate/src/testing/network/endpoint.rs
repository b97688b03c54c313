//! One end of the network's links.

use super::{Direction, Network, Packet, State};
use crate::transport::{
    Bytes, ConnectionId, MAX_DATAGRAM_SIZE, MAX_MESSAGE_SIZE, Transport, TransportEvent,
};

/// The [`Transport`] of a server or a client on a [`Network`].
///
/// A connection's room is 4 MiB less the message bytes that the other end has not polled, or less than that
/// under a [bandwidth](super::Conditions::bandwidth).
#[derive(Debug)]
pub struct Endpoint {
    pub(super) network: Network,
    pub(super) site: usize,
    /// A client's link, or `None` for a server, which has all links to its address.
    pub(super) link: Option<ConnectionId>,
}

impl Endpoint {
    fn outward(&self) -> Direction {
        self.link.map_or(Direction::ToClient, |_| Direction::ToServer)
    }

    fn links(&self, state: &State) -> Vec<ConnectionId> {
        let all = state.ids().filter(|id| state.links[id.0 as usize].site == self.site);
        self.link.map_or_else(|| all.collect(), |link| vec![link])
    }

    fn send(&self, link: ConnectionId, is_reliable: bool, bytes: Bytes) {
        let limit = if is_reliable { MAX_MESSAGE_SIZE } else { MAX_DATAGRAM_SIZE };
        assert!(
            bytes.len() <= limit,
            "{} bytes are over a transport's limit of {limit}",
            bytes.len()
        );
        self.network.state().send(Packet { link, direction: self.outward(), is_reliable, bytes });
    }
}

impl Transport for Endpoint {
    fn poll(&mut self) -> Option<TransportEvent> {
        let inward = 1 - self.outward() as usize;
        let state = &mut *self.network.state();
        loop {
            let queue = match self.link {
                Some(link) => &mut state.links[link.0 as usize].to_client,
                None => &mut state.sites[self.site].to_server,
            };
            let event = queue.first_entry().filter(|first| first.key().0 <= state.now)?.remove();
            let link = &mut state.links[event.connection().0 as usize];
            let was_closed = link.is_closed[inward];
            match &event {
                TransportEvent::Message(_, bytes) => link.lanes[inward].unpolled -= bytes.len(),
                TransportEvent::Disconnected(..) => link.is_closed[inward] = true,
                _ => {}
            }
            if !was_closed {
                return Some(event);
            }
        }
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        self.send(to, true, message);
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        self.send(to, false, datagram);
    }

    fn room(&self, to: ConnectionId) -> usize {
        let state = self.network.state();
        let link = state.links.get(to.0 as usize).filter(|link| link.is_up());
        link.map_or(0, |link| link.lanes[self.outward() as usize].room())
    }

    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        self.network.state().close(connection, self.outward(), reason);
    }

    fn is_away(&self, connection: ConnectionId) -> bool {
        self.network.state().links.get(connection.0 as usize).is_some_and(|link| link.is_away)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let mut state = self.network.state();
        state.sites[self.site].is_listening &= self.link.is_some();
        for link in self.links(&state) {
            state.close(link, self.outward(), "the other side has gone");
        }
    }
}
