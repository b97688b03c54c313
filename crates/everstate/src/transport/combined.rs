//! One server on several transports.

use std::{fmt, net::IpAddr};

use foldhash::HashMap;

use super::{Bytes, ConnectionId, Transport, TransportEvent};

/// A transport's index, and its own name for a connection.
type Route = (usize, ConnectionId);

/// A server's transport that has the connections of several others. Collect those into one.
#[derive(Default)]
pub struct Combined {
    transports: Vec<Box<dyn Transport>>,
    /// The transport that is being polled.
    polled: usize,
    routes: HashMap<ConnectionId, Route>,
    ids: HashMap<Route, ConnectionId>,
    next_id: u64,
}

impl FromIterator<Box<dyn Transport>> for Combined {
    fn from_iter<I: IntoIterator<Item = Box<dyn Transport>>>(transports: I) -> Self {
        Self { transports: Vec::from_iter(transports), ..Self::default() }
    }
}

impl fmt::Debug for Combined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Combined").field("routes", &self.routes).finish_non_exhaustive()
    }
}

impl Combined {
    fn ask<R: Default>(
        &self,
        id: ConnectionId,
        ask: impl FnOnce(&dyn Transport, ConnectionId) -> R,
    ) -> R {
        self.routes
            .get(&id)
            .map_or_else(R::default, |&(index, own)| ask(&*self.transports[index], own))
    }

    /// Gives an event of the transport that is being polled this transport's name for its connection.
    fn rename(&mut self, event: TransportEvent) -> Option<TransportEvent> {
        let route = (self.polled, event.connection());
        Some(match event {
            TransportEvent::Connected(_) => {
                let id = ConnectionId(self.next_id);
                self.next_id += 1;
                self.routes.insert(id, route);
                self.ids.insert(route, id);
                TransportEvent::Connected(id)
            }
            TransportEvent::Message(_, bytes) => {
                TransportEvent::Message(*self.ids.get(&route)?, bytes)
            }
            TransportEvent::Datagram(_, bytes) => {
                TransportEvent::Datagram(*self.ids.get(&route)?, bytes)
            }
            TransportEvent::Disconnected(_, reason) => {
                let id = self.ids.remove(&route)?;
                self.routes.remove(&id);
                TransportEvent::Disconnected(id, reason)
            }
        })
    }
}

impl Transport for Combined {
    fn poll(&mut self) -> Option<TransportEvent> {
        while let Some(transport) = self.transports.get_mut(self.polled) {
            match transport.poll().map(|event| self.rename(event)) {
                Some(Some(event)) => return Some(event),
                Some(None) => {}
                None => self.polled += 1,
            }
        }
        self.polled = 0;
        None
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        if let Some(&(index, own)) = self.routes.get(&to) {
            self.transports[index].send_message(own, message);
        }
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        if let Some(&(index, own)) = self.routes.get(&to) {
            self.transports[index].send_datagram(own, datagram);
        }
    }

    fn room(&self, to: ConnectionId) -> usize {
        self.ask(to, |transport, own| transport.room(own))
    }

    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        if let Some(route @ (index, own)) = self.routes.remove(&connection) {
            self.ids.remove(&route);
            self.transports[index].disconnect(own, reason);
        }
    }

    fn flush(&mut self) {
        self.transports.iter_mut().for_each(|transport| transport.flush());
    }

    fn address(&self, connection: ConnectionId) -> Option<IpAddr> {
        self.ask(connection, |transport, own| transport.address(own))
    }

    fn binding(&self, connection: ConnectionId) -> Option<[u8; 32]> {
        self.ask(connection, |transport, own| transport.binding(own))
    }

    fn is_away(&self, connection: ConnectionId) -> bool {
        self.ask(connection, |transport, own| transport.is_away(own))
    }

    fn capacity(&self) -> usize {
        self.transports.iter().map(|transport| transport.capacity()).fold(0, usize::saturating_add)
    }
}
