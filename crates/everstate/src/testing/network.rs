//! A network in one process, on virtual time.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::transport::{
    Bytes, ConnectionId, MAX_DATAGRAM_SIZE, MAX_MESSAGE_SIZE, Transport, TransportEvent,
};

/// How one direction of a link treats what is sent on it. The default is perfect and instant.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[must_use]
pub struct Conditions {
    loss: f64,
    duplication: f64,
    delay: Duration,
    jitter: Duration,
    message_delay: Duration,
}

impl Conditions {
    /// Loses this share of datagrams, from 0 to 1. A message that is hit arrives a round trip later.
    pub fn loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// Delivers this share of datagrams twice, from 0 to 1.
    pub fn duplication(self, duplication: f64) -> Self {
        Self { duplication, ..self }
    }

    /// Delays everything by this much.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Delays each packet by up to this much more, which reorders datagrams.
    pub fn jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// Delays messages by this much more, so that datagrams overtake them.
    pub fn message_delay(self, message_delay: Duration) -> Self {
        Self { message_delay, ..self }
    }
}

/// One way along a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the server.
    ToClient,
    /// From the client.
    ToServer,
}

/// Something that was sent, whether or not it arrived.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packet {
    /// The link that it was sent on.
    pub link: ConnectionId,
    /// Which way.
    pub direction: Direction,
    /// Whether it is a message, as opposed to a datagram.
    pub is_reliable: bool,
    /// What it holds.
    pub bytes: Bytes,
}

impl Packet {
    fn into_event(self) -> TransportEvent {
        match self.is_reliable {
            true => TransportEvent::Message(self.link, self.bytes),
            false => TransportEvent::Datagram(self.link, self.bytes),
        }
    }
}

#[derive(Debug, Default, Clone, Copy)]
struct Lane {
    conditions: Conditions,
    /// When the last message is due. The next never arrives before it.
    last_message: Duration,
    backlog: usize,
}

/// Events on their way, by when they are due and then by when they were sent.
type Queue = BTreeMap<(Duration, u64), TransportEvent>;

#[derive(Debug, Default)]
struct Link {
    /// By direction.
    lanes: [Lane; 2],
    to_client: Queue,
    /// Whether the receiving end has closed, by direction.
    is_closed: [bool; 2],
}

#[derive(Debug)]
struct State {
    now: Duration,
    random: fastrand::Rng,
    sent: u64,
    conditions: Conditions,
    is_listening: bool,
    links: Vec<Link>,
    to_server: Queue,
    recorded: Option<Vec<Packet>>,
}

/// Links one server and any number of clients. The same seed and the same calls give the same run.
///
/// A clone is the same network.
#[derive(Debug, Clone)]
pub struct Network(Arc<Mutex<State>>);

impl Network {
    /// A perfect network at time zero.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            now: Duration::ZERO,
            random: fastrand::Rng::with_seed(seed),
            sent: 0,
            conditions: Conditions::default(),
            is_listening: false,
            links: Vec::new(),
            to_server: Queue::new(),
            recorded: None,
        })))
    }

    /// The virtual time.
    pub fn now(&self) -> Duration {
        self.state().now
    }

    /// Lets time pass.
    pub fn advance(&self, time: Duration) {
        self.state().now += time;
    }

    /// The server's transport. A client can connect before it exists, and then waits for it.
    ///
    /// # Panics
    ///
    /// If the last one has not been dropped.
    pub fn listen(&self) -> Endpoint {
        let was_listening = std::mem::replace(&mut self.state().is_listening, true);
        assert!(!was_listening, "a network has one server at a time");
        Endpoint { network: self.clone(), link: None }
    }

    /// A new client's transport. Links are numbered from 0, in the order of these calls.
    pub fn connect(&self) -> Endpoint {
        let mut state = self.state();
        let id = ConnectionId(state.links.len() as u64);
        let lane = Lane { conditions: state.conditions, ..Lane::default() };
        state.links.push(Link { lanes: [lane; 2], ..Link::default() });
        for direction in [Direction::ToServer, Direction::ToClient] {
            let now = state.now;
            state.enqueue(id, direction, now, TransportEvent::Connected(id));
        }
        Endpoint { network: self.clone(), link: Some(id) }
    }

    /// Sets the conditions of every link, both ways, and of those made later.
    pub fn set_conditions(&self, conditions: Conditions) {
        let mut state = self.state();
        state.conditions = conditions;
        state
            .links
            .iter_mut()
            .flat_map(|link| &mut link.lanes)
            .for_each(|lane| lane.conditions = conditions);
    }

    /// Sets the conditions of one direction of every link that there is now.
    pub fn set_conditions_towards(&self, direction: Direction, conditions: Conditions) {
        for link in &mut self.state().links {
            link.lanes[direction as usize].conditions = conditions;
        }
    }

    /// Gives all that was sent since the last call. The first call only starts the recording.
    pub fn record(&self) -> Vec<Packet> {
        self.state().recorded.replace(Vec::new()).unwrap_or_default()
    }

    /// Delivers a packet now, whatever the conditions: one kept from earlier, or one with other bytes.
    pub fn inject(&self, packet: Packet) {
        let mut state = self.state();
        let now = state.now;
        state.enqueue(packet.link, packet.direction, now, packet.into_event());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn enqueue(
        &mut self,
        id: ConnectionId,
        direction: Direction,
        due: Duration,
        event: TransportEvent,
    ) {
        let link = &mut self.links[id.0 as usize];
        if let TransportEvent::Message(_, bytes) = &event {
            link.lanes[direction as usize].backlog += bytes.len();
        }
        self.sent += 1;
        match direction {
            Direction::ToClient => link.to_client.insert((due, self.sent), event),
            Direction::ToServer => self.to_server.insert((due, self.sent), event),
        };
    }

    fn send(&mut self, packet: Packet) {
        let (id, direction) = (packet.link, packet.direction);
        let link = &mut self.links[id.0 as usize];
        if link.is_closed.contains(&true) {
            return;
        }
        if let Some(recorded) = &mut self.recorded {
            recorded.push(packet.clone());
        }
        let (lane, random, now) = (&mut link.lanes[direction as usize], &mut self.random, self.now);
        let Conditions { loss, duplication, delay, jitter, message_delay } = lane.conditions;
        let mut arrival =
            || now + delay + if jitter.is_zero() { jitter } else { jitter.mul_f64(random.f64()) };
        let (first, second) = (arrival(), arrival());
        let is_lost = random.f64() < loss;
        if packet.is_reliable {
            let due =
                first + message_delay + if is_lost { 2 * delay + jitter } else { Duration::ZERO };
            lane.last_message = lane.last_message.max(due);
            let due = lane.last_message;
            self.enqueue(id, direction, due, packet.into_event());
        } else if !is_lost {
            if random.f64() < duplication {
                self.enqueue(id, direction, second, packet.clone().into_event());
            }
            self.enqueue(id, direction, first, packet.into_event());
        }
    }

    /// Closes the end that sends in `direction`.
    fn close(&mut self, id: ConnectionId, direction: Direction, reason: &str) {
        let link = &mut self.links[id.0 as usize];
        if !std::mem::replace(&mut link.is_closed[1 - direction as usize], true) {
            let lane = link.lanes[direction as usize];
            let due = lane.last_message.max(self.now + lane.conditions.delay);
            self.enqueue(id, direction, due, TransportEvent::Disconnected(id, reason.to_owned()));
        }
    }
}

/// The [`Transport`] of a server or a client on a [`Network`].
#[derive(Debug)]
pub struct Endpoint {
    network: Network,
    /// A server has all links.
    link: Option<ConnectionId>,
}

impl Endpoint {
    fn outward(&self) -> Direction {
        self.link.map_or(Direction::ToClient, |_| Direction::ToServer)
    }

    fn links(&self, state: &State) -> Range<u64> {
        self.link.map_or(0..state.links.len() as u64, |link| link.0..link.0 + 1)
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
                None => &mut state.to_server,
            };
            let event = queue.first_entry().filter(|first| first.key().0 <= state.now)?.remove();
            let (TransportEvent::Connected(id)
            | TransportEvent::Message(id, _)
            | TransportEvent::Datagram(id, _)
            | TransportEvent::Disconnected(id, _)) = &event;
            let link = &mut state.links[id.0 as usize];
            let was_closed = link.is_closed[inward];
            match &event {
                TransportEvent::Message(_, bytes) => link.lanes[inward].backlog -= bytes.len(),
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

    fn backlog(&self, to: ConnectionId) -> usize {
        self.network.state().links[to.0 as usize].lanes[self.outward() as usize].backlog
    }

    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        self.network.state().close(connection, self.outward(), reason);
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let mut state = self.network.state();
        state.is_listening &= self.link.is_some();
        for link in self.links(&state) {
            state.close(ConnectionId(link), self.outward(), "the other side has gone");
        }
    }
}
