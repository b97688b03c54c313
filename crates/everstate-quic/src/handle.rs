//! The game's side of a transport, which is the same for a server and a client.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use everstate::transport::{
    ConnectionId, MAX_DATAGRAM_SIZE, MAX_MESSAGE_SIZE, Transport, TransportEvent,
};

use crate::inbox::{Arrival, Inbox, Room};
use crate::outbox::{Batch, Outbox};
use crate::reason::check_size;
use crate::thread::NetworkThread;

pub(crate) struct Handle {
    /// The connections that have not ended, as far as the game knows.
    links: HashMap<ConnectionId, Link>,
    /// The links with something to flush.
    unflushed: Vec<ConnectionId>,
    inbox: Inbox,
    /// What is left of the events that had arrived when this round of polling began.
    round: VecDeque<Arrival>,
    in_round: bool,
    /// `None` on a client whose thread could not start.
    thread: Option<NetworkThread>,
    capacity: usize,
}

struct Link {
    unflushed: Batch,
    outbox: Arc<Outbox>,
    /// The permit that counts the connection against a server's limit.
    _place: Room,
}

impl Link {
    fn close(&mut self, reason: &str) {
        self.outbox.accept(&mut self.unflushed);
        self.outbox.close(reason);
    }
}

impl Handle {
    pub(crate) fn new(inbox: Inbox, thread: Option<NetworkThread>, capacity: usize) -> Self {
        Self {
            links: HashMap::new(),
            unflushed: Vec::new(),
            inbox,
            round: VecDeque::new(),
            in_round: false,
            thread,
            capacity,
        }
    }

    /// Registers a connection, so that its events are returned and its sends are accepted.
    pub(crate) fn link(&mut self, id: ConnectionId, outbox: Arc<Outbox>, permit: Room) {
        let unflushed = Batch::default();
        self.links.insert(id, Link { unflushed, outbox, _place: permit });
    }

    /// Returns the batch to add a send to. A send that is too large ends its connection instead.
    fn batch(&mut self, to: ConnectionId, fits: Result<(), String>) -> Option<&mut Batch> {
        let link = self.links.get_mut(&to)?;
        if let Err(reason) = fits {
            link.close(&reason);
        }
        if link.outbox.is_closed() {
            return None;
        }
        if link.unflushed.is_empty() {
            self.unflushed.push(to);
        }
        Some(&mut link.unflushed)
    }
}

impl Transport for Handle {
    fn poll(&mut self) -> Option<TransportEvent> {
        if !self.in_round {
            self.inbox.swap(&mut self.round);
            self.in_round = true;
        }
        while let Some(arrival) = self.round.pop_front() {
            match arrival {
                Arrival::Accepted(id, outbox, permit) => self.link(id, outbox, Some(permit)),
                Arrival::Event(id, event, _room) if self.links.contains_key(&id) => {
                    if matches!(event, TransportEvent::Disconnected(..)) {
                        self.links.remove(&id);
                    }
                    return Some(event);
                }
                Arrival::Event(..) => {}
            }
        }
        self.in_round = false;
        None
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        let fits = check_size("message", message.len(), MAX_MESSAGE_SIZE);
        if let Some(batch) = self.batch(to, fits) {
            batch.push_message(message);
        }
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        let fits = check_size("datagram", datagram.len(), MAX_DATAGRAM_SIZE);
        if let Some(batch) = self.batch(to, fits) {
            batch.push_datagram(datagram);
        }
    }

    fn room(&self, to: ConnectionId) -> usize {
        self.links
            .get(&to)
            .map_or(0, |link| link.outbox.room().saturating_sub(link.unflushed.bytes()))
    }

    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        if let Some(mut link) = self.links.remove(&connection) {
            link.close(reason);
            link.outbox.abandon(reason);
        }
    }

    fn address(&self, connection: ConnectionId) -> Option<IpAddr> {
        Some(self.links.get(&connection)?.outbox.peer.get()?.address)
    }

    fn binding(&self, connection: ConnectionId) -> Option<[u8; 32]> {
        self.links.get(&connection)?.outbox.peer.get()?.binding
    }

    fn is_away(&self, connection: ConnectionId) -> bool {
        self.links.get(&connection).is_some_and(|link| link.outbox.is_away())
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn flush(&mut self) {
        let mut outboxes = Vec::with_capacity(self.unflushed.len());
        for id in self.unflushed.drain(..) {
            if let Some(link) = self.links.get_mut(&id) {
                link.outbox.accept(&mut link.unflushed);
                outboxes.push(link.outbox.clone());
            }
        }
        if let Some(thread) = &self.thread
            && !outboxes.is_empty()
        {
            thread.wake(outboxes);
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Implements [`Transport`] for a struct with a [`Handle`] in its `handle` field.
macro_rules! forward_transport {
    ($name:ident) => {
        const _: () = {
            use everstate::transport::{Bytes, ConnectionId, Transport, TransportEvent};

            impl Transport for $name {
                fn poll(&mut self) -> Option<TransportEvent> {
                    self.handle.poll()
                }

                fn send_message(&mut self, to: ConnectionId, message: Bytes) {
                    self.handle.send_message(to, message);
                }

                fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
                    self.handle.send_datagram(to, datagram);
                }

                fn room(&self, to: ConnectionId) -> usize {
                    self.handle.room(to)
                }

                fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
                    self.handle.disconnect(connection, reason);
                }

                fn flush(&mut self) {
                    self.handle.flush();
                }

                fn address(&self, connection: ConnectionId) -> Option<std::net::IpAddr> {
                    self.handle.address(connection)
                }

                fn binding(&self, connection: ConnectionId) -> Option<[u8; 32]> {
                    self.handle.binding(connection)
                }

                fn is_away(&self, connection: ConnectionId) -> bool {
                    self.handle.is_away(connection)
                }

                fn capacity(&self) -> usize {
                    self.handle.capacity()
                }
            }
        };
    };
}
pub(crate) use forward_transport;
