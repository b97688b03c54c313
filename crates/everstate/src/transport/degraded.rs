//! A real transport, made slow and lossy on purpose.

use std::{collections::BTreeMap, fmt, net::IpAddr, time::Duration};

use super::{Bytes, Conditions, ConnectionId, Transport, TransportEvent, lane::Lane};

/// The events that are on their way in one direction.
#[derive(Default)]
struct Way {
    lanes: BTreeMap<ConnectionId, Lane>,
    /// By the time of arrival, and then in the order of sending.
    in_flight: BTreeMap<(Duration, u64), TransportEvent>,
    count: u64,
}

impl Way {
    fn push(&mut self, event: TransportEvent, conditions: Conditions, now: Duration) {
        self.lanes
            .entry(event.connection())
            .or_insert_with(|| Lane::new(conditions))
            .push(event, now);
    }

    fn pop(&mut self, now: Duration, random: &mut fastrand::Rng) -> Option<TransportEvent> {
        let is_due =
            |way: &Self| way.in_flight.first_key_value().is_some_and(|(key, _)| key.0 <= now);
        if !is_due(self) {
            for lane in self.lanes.values_mut() {
                while let Some((left, event)) = lane.depart(now) {
                    for arrival in lane.arrivals(&event, left, random).into_iter().flatten() {
                        self.count += 1;
                        self.in_flight.insert((arrival, self.count), event.clone());
                    }
                }
            }
        }
        is_due(self).then(|| self.in_flight.pop_first())?.map(|(_, event)| event)
    }

    /// Forgets a connection, and returns what was on its way there.
    fn end(&mut self, connection: ConnectionId) -> Vec<TransportEvent> {
        let in_flight = self.in_flight.extract_if(.., |_, event| event.connection() == connection);
        let waiting = self.lanes.remove(&connection).into_iter().flat_map(Lane::into_waiting);
        in_flight.map(|(_, event)| event).chain(waiting).collect()
    }
}

/// A transport that adds [`Conditions`] to another, in both directions, to try a game on a bad link.
pub struct Degraded {
    inner: Box<dyn Transport>,
    conditions: Conditions,
    clock: Box<dyn Fn() -> Duration + Send>,
    random: fastrand::Rng,
    inward: Way,
    outward: Way,
}

impl fmt::Debug for Degraded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Degraded").field("conditions", &self.conditions).finish_non_exhaustive()
    }
}

impl Degraded {
    /// Wraps a transport. `clock` gives the time since any fixed moment.
    pub fn new(
        inner: Box<dyn Transport>,
        conditions: Conditions,
        clock: impl Fn() -> Duration + Send + 'static,
    ) -> Self {
        let (clock, random) = (Box::new(clock), fastrand::Rng::with_seed(1));
        Self { inner, conditions, clock, random, inward: Way::default(), outward: Way::default() }
    }

    fn queue(&mut self, event: TransportEvent) {
        if self.inward.lanes.contains_key(&event.connection()) {
            self.outward.push(event, self.conditions, (self.clock)());
        }
    }

    fn send(&mut self, event: TransportEvent) {
        match event {
            TransportEvent::Message(to, message) => self.inner.send_message(to, message),
            TransportEvent::Datagram(to, datagram) => self.inner.send_datagram(to, datagram),
            TransportEvent::Connected(_) | TransportEvent::Disconnected(..) => {}
        }
    }
}

impl Transport for Degraded {
    fn poll(&mut self) -> Option<TransportEvent> {
        let now = (self.clock)();
        while let Some(event) = self.inner.poll() {
            if let TransportEvent::Connected(connection) = event {
                self.inward.lanes.insert(connection, Lane::new(self.conditions));
                return Some(event);
            }
            self.inward.push(event, self.conditions, now);
        }
        let event = self.inward.pop(now, &mut self.random);
        if let Some(TransportEvent::Disconnected(connection, _)) = event {
            self.inward.end(connection);
            self.outward.end(connection);
        }
        event
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        self.queue(TransportEvent::Message(to, message));
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        self.queue(TransportEvent::Datagram(to, datagram));
    }

    fn room(&self, to: ConnectionId) -> usize {
        self.inner.room(to).min(self.outward.lanes.get(&to).map_or(usize::MAX, Lane::room))
    }

    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        self.inward.end(connection);
        self.outward.end(connection).into_iter().for_each(|event| self.send(event));
        self.inner.disconnect(connection, reason);
    }

    fn flush(&mut self) {
        let now = (self.clock)();
        while let Some(event) = self.outward.pop(now, &mut self.random) {
            self.send(event);
        }
        self.inner.flush();
    }

    fn address(&self, connection: ConnectionId) -> Option<IpAddr> {
        self.inner.address(connection)
    }

    fn binding(&self, connection: ConnectionId) -> Option<[u8; 32]> {
        self.inner.binding(connection)
    }

    fn is_away(&self, connection: ConnectionId) -> bool {
        self.inner.is_away(connection)
    }

    fn capacity(&self) -> usize {
        self.inner.capacity()
    }
}
