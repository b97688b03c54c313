//! Goes from one connection to the next: follows a redirect, or searches for a server after a loss.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Client, carry::Carry, link::Link};
use crate::{
    ledger::Tables,
    sync::{ClientNotice, DisconnectKind, DisconnectReason, OutgoingMessage, redirect::Move},
};

/// The wait before each round of attempts to reconnect doubles from `FIRST_WAIT` up to `LONGEST_WAIT`.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// This many redirects in a row that deliver no world count as a lost connection.
const MAX_HOPS: u32 = 16;

/// Dropping a transport can block until the other side has answered, so a closed one is kept this long.
const LINGER: Duration = Duration::from_secs(3);
const MAX_LINGERING: usize = 8;

/// A period without a connection, after one that delivered a world or a list of servers.
#[derive(Debug)]
pub(super) struct Outage {
    since: Duration,
    retry_at: Duration,
    wait: Duration,
    reason: DisconnectReason,
}

impl Client {
    /// Whether the client has a world and is following a redirect, with no connection lost on the way.
    pub(crate) fn is_moving(&self) -> bool {
        self.has_world && self.hops > 0 && self.outage.is_none()
    }

    /// Whether a message must wait for the new server, or for that server to send an entity that it names.
    pub(crate) fn must_delay(&self, outgoing: &OutgoingMessage) -> bool {
        let links = outgoing.value.get().links.iter().map(|link| link.target);
        let is_stale = |handle| self.replica.repair.stale.contains_key(&handle);
        self.is_moving() || (self.has_moved && links.chain(outgoing.through).any(is_stale))
    }

    /// Starts an attempt to reconnect if one is due. Fails once an outage has lasted too long.
    pub(super) fn retry(&mut self, now: Duration) -> Result<(), DisconnectReason> {
        self.lingering.retain(|(since, _)| now.saturating_sub(*since) < LINGER);
        if let Some(outage) = &self.outage {
            if now.saturating_sub(outage.since) > self.patience.max(self.route.search_time()) {
                return Err(outage.reason.clone());
            }
            if self.link.is_none() && now >= outage.retry_at {
                self.link = Some(Link::new(self.route.connect()));
            }
        }
        Ok(())
    }

    /// Ends any outage or redirect when a connection's first steps arrive, and returns the notice for that.
    pub(super) fn enter(&mut self) -> ClientNotice {
        self.has_moved = self.is_moving();
        let notice = match self.has_moved {
            true => ClientNotice::Moved,
            false => ClientNotice::Entered { is_repair: self.has_world },
        };
        (self.has_world, self.outage, self.hops) = (true, None, 0);
        self.route.end_search();
        notice
    }

    pub(super) fn follow(
        &mut self,
        to: Move,
        now: Duration,
        tables: &Tables,
    ) -> Result<(), DisconnectReason> {
        let reason = |text: &str| DisconnectReason::new(DisconnectKind::Moved, text);
        if self.hops == MAX_HOPS {
            let text = format!("the client was moved over {MAX_HOPS} times and sent no world");
            return self.lose_link(reason(&text), now);
        }
        self.leave(&DisconnectReason::new(DisconnectKind::Left, "the client has moved"), now);
        self.replica.predictor.end_connection(Some(to.used_input));
        if !self.route.follow(&to.address) {
            return Err(reason(&format!(
                "the client was sent to the server at {}, and its connector takes no address",
                to.address
            )));
        }
        if self.has_world && self.hops == 0 && self.outage.is_none() {
            self.replica.repair.carry = Carry::of(tables);
            self.notices.push(ClientNotice::Moving);
        }
        (self.hops, self.pass) = (self.hops + 1, to.pass);
        self.link = Some(Link::new(self.route.connect()));
        Ok(())
    }

    pub(super) fn lose_link(
        &mut self,
        reason: DisconnectReason,
        now: Duration,
    ) -> Result<(), DisconnectReason> {
        use DisconnectKind::{Mismatch, Untrusted};
        self.leave(&reason, now);
        self.replica.predictor.end_connection(None);
        // One server's wrong build or certificate is not final while there is another server to try.
        let is_transient = reason.is_transient()
            || (matches!(reason.kind(), Mismatch | Untrusted)
                && self.route.answer_time().is_some());
        let may_retry = self.route.lease.is_some() || (self.has_world && !self.patience.is_zero());
        if !(is_transient && may_retry) {
            return Err(reason);
        }
        (self.hops, self.pass, self.replica.repair.carry) = Default::default();
        let outage = self.outage.get_or_insert_with(|| {
            self.notices.extend(self.has_world.then(|| ClientNotice::Lost(reason.clone())));
            Outage { since: now, retry_at: now, wait: FIRST_WAIT, reason: reason.clone() }
        });
        // The clients of a server that restarts would otherwise all come back in the same instant.
        let spread = xxh3_64_with_seed(self.credentials.login.as_bytes(), self.number) as u8;
        (outage.retry_at, outage.reason) = (now, reason);
        if !self.route.turn(spread.into()) {
            outage.retry_at += outage.wait.mul_f32(0.5 + f32::from(spread) / 512.0);
            outage.wait = LONGEST_WAIT.min(2 * outage.wait);
        }
        Ok(())
    }

    fn leave(&mut self, reason: &DisconnectReason, now: Duration) {
        if let Some(mut link) = self.link.take() {
            link.close(reason);
            if link.channel.is_some() && self.route.lease.is_some() {
                self.lingering.drain(..self.lingering.len().saturating_sub(MAX_LINGERING - 1));
                self.lingering.push((now, link.transport));
            }
        }
        self.intervals = Default::default();
        self.replica.begin_repair();
    }
}
