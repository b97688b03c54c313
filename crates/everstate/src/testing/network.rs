//! A network in one process, on virtual time.

mod endpoint;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use self::endpoint::Endpoint;
use crate::transport::{Bytes, Conditions, ConnectionId, TransportEvent, lane::Lane};

/// One way along a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the server.
    ToClient,
    /// From the client.
    ToServer,
}

const DIRECTIONS: [Direction; 2] = [Direction::ToServer, Direction::ToClient];

/// A message or a datagram that was sent, whether or not it arrived.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packet {
    /// The link that the packet was sent on.
    pub link: ConnectionId,
    /// The direction in which the packet was sent.
    pub direction: Direction,
    /// Whether the packet is a message, as opposed to a datagram.
    pub is_reliable: bool,
    /// The packet's contents.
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

/// Events on their way, by when they are due and then by when they were sent.
type Queue = BTreeMap<(Duration, u64), TransportEvent>;

#[derive(Debug, Default)]
struct Link {
    /// The index in `sites` of the address that the link leads to.
    site: usize,
    /// Whether the client has yet to hear that it is connected, since no server listens.
    is_unanswered: bool,
    lanes: [Lane; 2],
    to_client: Queue,
    /// Whether the receiving end has closed, by direction.
    is_closed: [bool; 2],
    is_cut: bool,
    is_away: bool,
}

impl Link {
    fn is_up(&self) -> bool {
        !self.is_cut && self.is_closed == [false; 2]
    }
}

/// An address, at which a server may listen.
#[derive(Debug, Default)]
struct Site {
    address: String,
    is_listening: bool,
    to_server: Queue,
}

#[derive(Debug)]
struct State {
    now: Duration,
    random: fastrand::Rng,
    sent: u64,
    conditions: Conditions,
    is_reachable: bool,
    links: Vec<Link>,
    sites: Vec<Site>,
    recorded: Option<Vec<Packet>>,
}

/// Links servers and any number of clients. The same seed and the same calls give the same run.
///
/// A clone is the same network.
#[derive(Debug, Clone)]
pub struct Network(Arc<Mutex<State>>);

impl Network {
    /// The address of [`listen`](Self::listen) and [`connect`](Self::connect).
    pub const DEFAULT_ADDRESS: &str = "default";

    /// A perfect network at time zero.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            now: Duration::ZERO,
            random: fastrand::Rng::with_seed(seed),
            sent: 0,
            conditions: Conditions::default(),
            is_reachable: true,
            links: Vec::new(),
            sites: Vec::new(),
            recorded: None,
        })))
    }

    /// The virtual time.
    pub fn now(&self) -> Duration {
        self.state().now
    }

    /// Advances the virtual time.
    pub fn advance(&self, time: Duration) {
        let mut state = self.state();
        state.now += time;
        for link in state.ids() {
            DIRECTIONS.into_iter().for_each(|direction| state.transmit(link, direction));
        }
    }

    /// Creates the server's transport. A client can connect before the server listens, and then waits for it. A
    /// server never sees the links of an earlier server.
    ///
    /// # Panics
    ///
    /// If the previous server's transport has not been dropped.
    pub fn listen(&self) -> Endpoint {
        self.listen_at(Self::DEFAULT_ADDRESS)
    }

    /// As [`listen`](Self::listen), for one server of several.
    ///
    /// # Panics
    ///
    /// If the previous server's transport at this address has not been dropped.
    pub fn listen_at(&self, address: &str) -> Endpoint {
        let mut state = self.state();
        let site = state.site(address);
        let was_listening = std::mem::replace(&mut state.sites[site].is_listening, true);
        assert!(!was_listening, "an address has one server at a time");
        for id in state.ids() {
            let (now, link) = (state.now, &mut state.links[id.0 as usize]);
            if link.site == site && std::mem::take(&mut link.is_unanswered) && link.is_up() {
                state.enqueue(id, Direction::ToClient, now, TransportEvent::Connected(id));
            }
        }
        Endpoint { network: self.clone(), site, link: None }
    }

    /// A new client's transport. Links are numbered from 0, in the order in which they are made.
    pub fn connect(&self) -> Endpoint {
        self.connect_to(Self::DEFAULT_ADDRESS)
    }

    /// As [`connect`](Self::connect), to one server of several. Until a server listens there the client hears
    /// nothing, as over UDP. Only at the default address is it connected at once.
    pub fn connect_to(&self, address: &str) -> Endpoint {
        let mut state = self.state();
        let (id, site) = (ConnectionId(state.links.len() as u64), state.site(address));
        let is_answered = state.sites[site].is_listening || address == Self::DEFAULT_ADDRESS;
        let is_unanswered = state.is_reachable && !is_answered;
        let lanes = DIRECTIONS.map(|_| Lane::new(state.conditions));
        let mut link = Link { site, is_unanswered, lanes, ..Link::default() };
        link.is_closed[Direction::ToServer as usize] = !state.is_reachable;
        state.links.push(link);
        let event = match state.is_reachable {
            true => TransportEvent::Connected(id),
            false => TransportEvent::Disconnected(id, "the server is unreachable".into()),
        };
        let now = state.now;
        match is_unanswered {
            true => state.enqueue(id, Direction::ToServer, now, event),
            false => state.tell_both_ends(id, &event),
        }
        Endpoint { network: self.clone(), site, link: Some(id) }
    }

    /// Every link that has been made, whether or not it has ended. The last is the newest.
    pub fn links(&self) -> Vec<ConnectionId> {
        self.state().ids().collect()
    }

    /// Sets whether a link's client is [away](crate::transport::Transport::is_away), as in a browser's hidden tab.
    pub fn set_away(&self, link: ConnectionId, is_away: bool) {
        self.state().links[link.0 as usize].is_away = is_away;
    }

    /// Loses all that is on its way along a link, and tells both ends "the link was cut" at once.
    ///
    /// # Panics
    ///
    /// If there is no such link.
    pub fn cut(&self, link: ConnectionId) {
        let state = &mut *self.state();
        // A pending `Connected` event is still delivered, so that its end knows which link has ended.
        let stays = |event: &TransportEvent| {
            event.connection() != link || matches!(event, TransportEvent::Connected(_))
        };
        let severed = &mut state.links[link.0 as usize];
        severed.is_cut = true;
        severed.lanes = Default::default();
        severed.to_client.retain(|_, event| stays(event));
        state.sites[severed.site].to_server.retain(|_, event| stays(event));
        state.tell_both_ends(link, &TransportEvent::Disconnected(link, "the link was cut".into()));
    }

    /// Sets whether new links can be made. While they cannot, a new client's only event is `Disconnected`, with
    /// "the server is unreachable". Existing links carry on.
    pub fn set_reachable(&self, is_reachable: bool) {
        self.state().is_reachable = is_reachable;
    }

    /// Sets the conditions of every link, both ways, and of those made later.
    pub fn set_conditions(&self, conditions: Conditions) {
        self.state().conditions = conditions;
        for direction in DIRECTIONS {
            self.set_conditions_towards(direction, conditions);
        }
    }

    /// Sets the conditions of one direction of every link that there is now.
    pub fn set_conditions_towards(&self, direction: Direction, conditions: Conditions) {
        for link in self.links() {
            self.set_conditions_of(link, direction, conditions);
        }
    }

    /// Sets the conditions of one direction of one link.
    ///
    /// # Panics
    ///
    /// If there is no such link.
    pub fn set_conditions_of(
        &self,
        link: ConnectionId,
        direction: Direction,
        conditions: Conditions,
    ) {
        let state = &mut *self.state();
        let lane = &mut state.links[link.0 as usize].lanes[direction as usize];
        lane.set_conditions(conditions, state.now);
        state.transmit(link, direction);
    }

    /// Returns the packets that were sent since the last call. The first call only starts the recording.
    pub fn record(&self) -> Vec<Packet> {
        self.state().recorded.replace(Vec::new()).unwrap_or_default()
    }

    /// Delivers a packet at once, whatever the conditions, such as a recorded packet or an altered copy of one.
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
    fn ids(&self) -> impl Iterator<Item = ConnectionId> + use<> {
        (0..self.links.len() as u64).map(ConnectionId)
    }

    fn site(&mut self, address: &str) -> usize {
        self.sites.iter().position(|site| site.address == address).unwrap_or_else(|| {
            self.sites.push(Site { address: address.to_owned(), ..Site::default() });
            self.sites.len() - 1
        })
    }

    fn tell_both_ends(&mut self, id: ConnectionId, event: &TransportEvent) {
        for direction in DIRECTIONS {
            self.enqueue(id, direction, self.now, event.clone());
        }
    }

    fn enqueue(
        &mut self,
        id: ConnectionId,
        direction: Direction,
        due: Duration,
        event: TransportEvent,
    ) {
        let link = &mut self.links[id.0 as usize];
        if let TransportEvent::Message(_, bytes) = &event {
            link.lanes[direction as usize].unpolled += bytes.len();
        }
        self.sent += 1;
        match direction {
            Direction::ToClient => link.to_client.insert((due, self.sent), event),
            Direction::ToServer => self.sites[link.site].to_server.insert((due, self.sent), event),
        };
    }

    fn send(&mut self, packet: Packet) {
        let (id, direction) = (packet.link, packet.direction);
        let link = &mut self.links[id.0 as usize];
        if !link.is_up() {
            return;
        }
        if let Some(recorded) = &mut self.recorded {
            recorded.push(packet.clone());
        }
        link.lanes[direction as usize].push(packet.into_event(), self.now);
        self.transmit(id, direction);
    }

    /// Schedules the arrival of each event that the lane's bandwidth has let out so far.
    fn transmit(&mut self, id: ConnectionId, direction: Direction) {
        loop {
            let lane = &mut self.links[id.0 as usize].lanes[direction as usize];
            let Some((left, event)) = lane.depart(self.now) else {
                return;
            };
            for due in lane.arrivals(&event, left, &mut self.random).into_iter().flatten() {
                self.enqueue(id, direction, due, event.clone());
            }
        }
    }

    /// Closes the end that sends in `direction`.
    fn close(&mut self, id: ConnectionId, direction: Direction, reason: &str) {
        let link = &mut self.links[id.0 as usize];
        if !std::mem::replace(&mut link.is_closed[1 - direction as usize], true) {
            let event = TransportEvent::Disconnected(id, reason.to_owned());
            link.lanes[direction as usize].push(event, self.now);
            self.transmit(id, direction);
        }
    }
}
