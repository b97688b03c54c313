//! The client's end of the protocol: its copy of the world, its connection, and reconnecting.

mod carry;
mod clock;
mod confirmations;
mod credentials;
mod interpolation;
mod link;
mod redirect;
mod remotes;
mod repair;
mod replica;
mod route;
mod sending;
mod stepping;
mod steps;

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::{credentials::Credentials, route::Connector, stepping::Stepping};
use self::{link::Link, redirect::Outage, replica::Replica, route::Route};
use super::{
    ClientNotice, DisconnectReason, Limits, LinkStats, MAX_FROM_SERVER, Traffic,
    fields::{Decoder, Encoder, Numbering},
    handshake::Signature,
    intervals::Intervals,
    packet_builder::Buffers,
};
use crate::{
    Tick,
    ledger::{Ledger, Sink, Slot},
    prediction::Predictor,
    schema::FieldId,
    transport::Transport,
};

/// The ledger, and the engine's world behind it.
type World<'w, 's> = (&'w mut Ledger, &'w mut (dyn Sink + 's));

/// How long a client waits for each thing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Waits {
    pub(crate) reconnect_time: Duration,
    pub(crate) interpolation_delay: Duration,
    pub(crate) input_delay: Duration,
}

pub(crate) struct Client {
    route: Route,
    pub(crate) credentials: Credentials,
    /// The number that the last server gave this client. It seeds the retry jitter, so that clients differ.
    number: u64,
    limits: Limits,
    /// How long the client keeps trying to reconnect.
    patience: Duration,
    /// How far in the past interpolated fields are shown.
    delay: Duration,
    signature: Signature,
    link: Option<Link>,
    outage: Option<Outage>,
    /// How many redirects there have been since a world last arrived or a connection was lost.
    hops: u32,
    /// The pass from the last redirect, to be shown to the new server.
    pass: Vec<u8>,
    /// Whether the client reached the current world by a redirect.
    has_moved: bool,
    /// Closed transports, each with its closing time. See `LINGER` for why they are kept.
    lingering: Vec<(Duration, Box<dyn Transport>)>,
    has_world: bool,
    replica: Replica,
    encoder: Encoder,
    intervals: Intervals,
    due: Vec<(Slot, FieldId)>,
    buffers: Buffers,
    pub(crate) notices: Vec<ClientNotice>,
}

impl Client {
    pub(crate) fn new(
        connector: Connector,
        credentials: Credentials,
        limits: Limits,
        waits: Waits,
        ledger: &Ledger,
    ) -> Self {
        let numbering = Numbering::new(ledger.tables.schema.clone());
        let mut route = Route::new(connector);
        Self {
            link: Some(Link::new(route.connect())),
            route,
            credentials,
            number: 0,
            limits,
            patience: waits.reconnect_time,
            delay: waits.interpolation_delay,
            signature: Signature::of(&ledger.tables.schema),
            outage: None,
            hops: 0,
            pass: Vec::new(),
            has_moved: false,
            lingering: Vec::new(),
            has_world: false,
            replica: Replica::new(
                Decoder::new(numbering.clone(), false, MAX_FROM_SERVER),
                Predictor::new(&ledger.tables.schema, waits.input_delay),
            ),
            encoder: Encoder::new(numbering, true, limits.client_value_size),
            intervals: Intervals::default(),
            due: Vec::new(),
            buffers: Buffers::default(),
            notices: Vec::new(),
        }
    }

    /// Whether the current connection has begun to deliver the world, or the client is following a redirect.
    pub(crate) fn is_connected(&self) -> bool {
        self.is_moving() || self.link.as_ref().is_some_and(|link| link.is_entered)
    }

    /// The size of the largest field or message that the server accepts, in bytes.
    pub(crate) fn size_limit(&self) -> usize {
        self.encoder.size_limit
    }

    pub(crate) fn stats(&self) -> Option<LinkStats> {
        let link = self.link.as_ref()?;
        let late_inputs = link.confirmations.latest().map_or(0, |latest| latest.1.late_steps);
        Some(LinkStats { late_inputs, ..link.channel.as_ref()?.stats() })
    }

    pub(crate) fn predictor(&self) -> &Predictor {
        &self.replica.predictor
    }

    pub(crate) fn stepping(&mut self) -> Stepping<'_> {
        Stepping {
            is_connected: self.is_connected(),
            interpolation_delay: self.delay,
            link: self.link.as_mut().filter(|link| link.is_entered),
            replica: &mut self.replica,
        }
    }

    pub(crate) fn traffic(&self) -> Vec<Traffic> {
        self.encoder.numbering.traffic(&self.encoder, &self.replica.decoder)
    }

    /// The latest server tick from which anything has arrived.
    pub(crate) fn server_tick(&self) -> Option<Tick> {
        self.replica.latest
    }

    /// The estimate of the server's time, as of the last call of `receive`.
    pub(crate) fn server_time(&self) -> Option<Duration> {
        self.link.as_ref()?.server_time
    }

    pub(crate) fn world_time(&self) -> Option<Duration> {
        let offset = self.link.as_ref()?.welcome?.clock_offset;
        Some(Duration::from_micros((self.server_time()?.as_micros() as u64).wrapping_add(offset)))
    }

    pub(crate) fn update_tick(&self, ledger: &Ledger, slot: Slot) -> Option<Tick> {
        self.replica.update_tick(&ledger.tables, slot)
    }

    pub(crate) fn close(self, reason: &DisconnectReason) {
        if let Some(mut link) = self.link {
            link.close(reason);
        }
    }

    /// Applies what has arrived. Returns `true` if it stopped early: at a redirect, or at a message, which the
    /// game must handle before more is applied. Fails with the reason once the connection has ended for good.
    pub(crate) fn receive(
        &mut self,
        now: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<bool, DisconnectReason> {
        self.replica.dismiss_leavers(ledger, sink);
        self.retry(now)?;
        let Some(link) = &mut self.link else {
            return Ok(false);
        };
        if link.channel.is_none() {
            link.login.clone_from(&self.credentials.login);
        }
        let hello = || self.signature.hello(&self.credentials.login, &self.pass, self.has_world);
        let (was_entered, first_notice) = (link.is_entered, self.notices.len());
        let world = (&mut *ledger, &mut *sink);
        let mut result = link.receive(now, hello, &mut self.replica, world, &mut self.notices);
        self.number = link.welcome.map_or(self.number, |welcome| welcome.client);
        if let Some(challenge) = link.challenge.take().filter(|_| result.is_ok()) {
            let server = xxh3_64(&self.signature.hello(self.route.first(), &[], false));
            link.answer(&challenge, &mut self.credentials, server)?;
        }
        if let Some(neighbours) = link.neighbours.take() {
            self.route.learn(neighbours);
        }
        let moved = link.moved.take();
        if result == Ok(false) && moved.is_none() {
            result = link
                .check(now, &self.limits, &self.route)
                .and_then(|()| Ok(self.replica.revert_overrides(now, (ledger, sink))?))
                .and_then(|()| link.interpolate(now, self.delay, &mut self.replica, (ledger, sink)))
                .map(|()| false);
        }
        if link.is_entered && !was_entered {
            self.encoder.size_limit = link.welcome.map_or(0, |welcome| welcome.value_size);
            let notice = self.enter();
            self.notices.insert(first_notice, notice);
        }
        match moved {
            Some(to) => self.follow(to, now, &ledger.tables).map(|()| true),
            None => result.or_else(|reason| self.lose_link(reason, now).map(|()| false)),
        }
    }
}
