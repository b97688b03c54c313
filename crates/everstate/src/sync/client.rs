//! The client's end: its world, and the connection that it has or is making again.

mod clock;
mod link;
mod remotes;
mod repair;
mod replica;
mod sending;
mod steps;
mod tracks;

use std::time::Duration;

use self::{link::Link, replica::Replica};
use super::{
    DisconnectReason, Limits, LinkStats, MAX_FROM_SERVER, Notice, Traffic,
    fields::{Decoder, Encoder, Numbering},
    handshake::Signature,
    intervals::Intervals,
    shipment::Buffers,
};
use crate::{
    Tick,
    ledger::{Ledger, Sink, Slot},
    schema::FieldId,
    transport::Transport,
};

/// Makes a transport that is connecting to the server.
pub(crate) type Connector = Box<dyn FnMut() -> Box<dyn Transport> + Send>;

/// The wait before each attempt to reconnect doubles from the first of these to the second.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// The time without a connection, after one that brought a world.
#[derive(Debug)]
struct Outage {
    since: Duration,
    retry_at: Duration,
    wait: Duration,
    reason: DisconnectReason,
}

pub(crate) struct Client {
    connect: Connector,
    pub(crate) login: String,
    limits: Limits,
    /// How long an outage can last.
    patience: Duration,
    /// How far in the past interpolated fields are shown.
    delay: Duration,
    signature: Signature,
    link: Option<Link>,
    outage: Option<Outage>,
    has_world: bool,
    replica: Replica,
    encoder: Encoder,
    intervals: Intervals,
    due: Vec<(Slot, FieldId)>,
    buffers: Buffers,
    pub(crate) notices: Vec<Notice>,
}

impl Client {
    pub(crate) fn new(
        mut connect: Connector,
        login: String,
        (limits, patience, delay): (Limits, Duration, Duration),
        ledger: &Ledger,
    ) -> Self {
        let numbering = Numbering::new(ledger.tables.schema.clone());
        Self {
            link: Some(Link::new(connect())),
            connect,
            login,
            limits,
            patience,
            delay,
            signature: Signature::of(&ledger.tables.schema),
            outage: None,
            has_world: false,
            replica: Replica::new(Decoder::new(numbering.clone(), false, MAX_FROM_SERVER)),
            encoder: Encoder::new(numbering, true, limits.client_value_size),
            intervals: Intervals::default(),
            due: Vec::new(),
            buffers: Buffers::default(),
            notices: Vec::new(),
        }
    }

    /// Whether the world has begun to come over a connection that has not ended.
    pub(crate) fn is_connected(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_entered)
    }

    /// The largest field or message that the server takes.
    pub(crate) fn size_limit(&self) -> usize {
        self.encoder.size_limit
    }

    pub(crate) fn stats(&self) -> Option<LinkStats> {
        Some(self.link.as_ref()?.channel.as_ref()?.stats())
    }

    pub(crate) fn traffic(&self) -> Vec<Traffic> {
        self.encoder.numbering.traffic(&self.encoder, &self.replica.decoder)
    }

    /// The latest that anything has come from.
    pub(crate) fn server_tick(&self) -> Option<Tick> {
        self.replica.latest
    }

    /// As of the last call of `receive`.
    pub(crate) fn server_time(&self) -> Option<Duration> {
        self.link.as_ref()?.server_time
    }

    pub(crate) fn update_tick(&self, ledger: &Ledger, slot: Slot) -> Option<Tick> {
        self.replica.update_tick(&ledger.tables, slot)
    }

    pub(crate) fn close(self, reason: &DisconnectReason) {
        self.link.into_iter().for_each(|link| link.close(reason));
    }

    /// Says whether it has stopped at a message, which the game is to handle before any more is
    /// applied. Fails with the reason once the connection has ended for good.
    pub(crate) fn receive(
        &mut self,
        now: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<bool, DisconnectReason> {
        self.replica.dismiss_leavers(ledger, sink);
        if let Some(outage) = &self.outage {
            if now.saturating_sub(outage.since) > self.patience {
                return Err(outage.reason.clone());
            }
            if self.link.is_none() && now >= outage.retry_at {
                self.link = Some(Link::new((self.connect)()));
            }
        }
        let Some(link) = &mut self.link else {
            return Ok(false);
        };
        let hello = || self.signature.hello(&self.login, self.has_world);
        let (was_entered, first_notice) = (link.is_entered, self.notices.len());
        let world = (&mut *ledger, &mut *sink);
        let mut result = link.receive(now, hello, &mut self.replica, world, &mut self.notices);
        if link.is_entered && !was_entered {
            self.notices.insert(first_notice, Notice::Entered { is_repair: self.has_world });
            self.encoder.size_limit = link.welcome.map_or(0, |welcome| welcome.value_size);
            (self.has_world, self.outage) = (true, None);
        }
        if result == Ok(false) {
            result = link
                .check(now, &self.limits)
                .and_then(|()| link.glide(now, self.delay, &mut self.replica, (ledger, sink)))
                .map(|()| false);
        }
        result.or_else(|reason| self.lose_link(reason, now).map(|()| false))
    }

    fn lose_link(
        &mut self,
        reason: DisconnectReason,
        now: Duration,
    ) -> Result<(), DisconnectReason> {
        self.link.take().into_iter().for_each(|link| link.close(&reason));
        if !(self.has_world && reason.may_pass()) || self.patience.is_zero() {
            return Err(reason);
        }
        let outage = self.outage.get_or_insert_with(|| {
            self.notices.push(Notice::Lost(reason.clone()));
            Outage { since: now, retry_at: now, wait: FIRST_WAIT, reason: reason.clone() }
        });
        // The clients of a server that restarts would otherwise all come back in the same instant.
        let spread = xxhash_rust::xxh3::xxh3_64(self.login.as_bytes()) as u8;
        outage.retry_at = now + outage.wait.mul_f32(0.5 + f32::from(spread) / 512.0);
        (outage.wait, outage.reason) = (LONGEST_WAIT.min(2 * outage.wait), reason);
        self.intervals = Intervals::default();
        self.replica.begin_repair();
        Ok(())
    }
}
