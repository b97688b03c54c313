//! The state of one connection, which is the same for a client and a server.
//!
//! ```text
//! ack:  ACK  | token | pieces applied | a tick, a first index and a count for each run of datagrams
//! ping: PING | token | pieces applied | the server's time | the round trip in µs | loss in ‰
//! pong: PONG | token | pieces applied | that time | the client's rollbacks
//! ```

pub(super) mod frames;
mod outbox;
mod pending_updates;
mod unconfirmed;

use std::{mem, sync::Arc, time::Duration};

use self::{
    frames::{Joiner, Queue},
    outbox::{MAX_ROUND_TRIP, Outbox},
    pending_updates::PendingUpdates,
    unconfirmed::Unconfirmed,
};
use super::{
    LinkStats, Violation,
    baselines::Receipts,
    bucket::Bucket,
    fields::{Bases, View},
    packets::{Header, Manifest},
    tag,
    wire::{ConnectionToken, Cursor, MAX_U32_SIZE, MAX_U64_SIZE, Put},
};
use crate::{
    Tick,
    ledger::{Slot, Tables},
    transport::{Bytes, ConnectionId, MAX_DATAGRAM_SIZE, Transport},
};

const PING_INTERVAL: Duration = Duration::from_millis(500);

/// The most rollbacks that one pong adds to the count.
const MOST_ROLLBACKS: u64 = 1000;

/// A longer gap between two of the game's frames is a local pause, and does not count towards timeouts.
const MAX_GAP: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Channel {
    pub(super) id: ConnectionId,
    /// The connection tokens on the packets that this side sends, and on those that it accepts.
    pub(super) own_token: ConnectionToken,
    pub(super) peer_token: Option<ConnectionToken>,
    /// The token on packets whose bytes a server shares between many clients.
    pub(super) shared_token: Option<ConnectionToken>,

    pub(super) queue: Queue,
    pub(super) bases: Bases,
    pub(super) pending_updates: PendingUpdates,
    pub(super) unconfirmed: Unconfirmed,
    pub(super) receipts: Receipts,
    /// How many pieces of the stream the peer says that it has applied.
    pub(super) confirmed: u64,
    outbox: Outbox,
    budget: Option<Bucket>,
    /// What each packet takes from the budget besides its bytes.
    pub(super) packet_cost: usize,
    /// The bytes of datagrams in the last tick, or `usize::MAX` if they ran out of room.
    pub(super) datagram_demand: usize,
    /// How many unreliable messages have been sent.
    pub(super) messages_sent: u64,

    pub(super) joiner: Joiner,
    /// How many pieces of the peer's stream have arrived.
    pub(super) applied: u64,
    /// The datagrams to acknowledge. Each is acknowledged twice, since an acknowledgement can be lost.
    received: Vec<(Tick, u32)>,
    acknowledged_once: Vec<(Tick, u32)>,
    is_ack_due: bool,
    /// The highest number of an unreliable message received, and a bitmap of it and the 127 before it.
    messages_seen: (u64, u128),

    checked_at: Duration,
    ping_interval: Duration,
    next_ping_at: Duration,
    /// How many rollbacks the client had made before this connection.
    earlier_rollbacks: Option<u64>,
    pub(super) lifetime: Duration,
    /// How long nothing has arrived, and how long the peer has confirmed none of the outstanding pieces.
    pub(super) silence: Duration,
    pub(super) stall: Duration,
    stats: LinkStats,
}

impl Channel {
    pub(super) fn new(id: ConnectionId, piece_limit: usize, now: Duration) -> Self {
        Self {
            id,
            own_token: ConnectionToken::NONE,
            peer_token: None,
            shared_token: None,
            queue: Queue::default(),
            bases: Bases::default(),
            pending_updates: PendingUpdates::default(),
            unconfirmed: Unconfirmed::default(),
            receipts: Receipts::default(),
            confirmed: 0,
            outbox: Outbox::default(),
            budget: None,
            packet_cost: 0,
            datagram_demand: 0,
            messages_sent: 0,
            joiner: Joiner::new(piece_limit),
            applied: 0,
            received: Vec::new(),
            acknowledged_once: Vec::new(),
            is_ack_due: false,
            messages_seen: (0, 0),
            checked_at: now,
            ping_interval: PING_INTERVAL,
            next_ping_at: now,
            earlier_rollbacks: None,
            lifetime: Duration::ZERO,
            silence: Duration::ZERO,
            stall: Duration::ZERO,
            stats: LinkStats::default(),
        }
    }

    pub(super) fn stats(&self) -> LinkStats {
        LinkStats { backlog: self.queue.size(), waiting: self.pending_updates.len(), ..self.stats }
    }

    /// Sets the sending rate. Up to a tenth of a second of unused budget is saved up.
    pub(super) fn set_budget(&mut self, bytes_per_second: Option<u64>, now: Duration) {
        self.budget = bytes_per_second.map(|rate| Bucket::new(rate, rate / 10, now));
    }

    /// Asks whether the peer is [away](Transport::is_away). Such a peer answers nothing, so it only counts as stalled
    /// while its transport takes none of the stream.
    pub(super) fn follow_presence(&mut self, transport: &dyn Transport) {
        self.stats.is_away = transport.is_away(self.id);
        if self.stats.is_away {
            self.silence = Duration::ZERO;
            if transport.room(self.id) > 0 {
                self.stall = Duration::ZERO;
            }
        }
    }

    pub(super) fn is_away(&self) -> bool {
        self.stats.is_away
    }

    /// How many bytes this tick can send.
    pub(super) fn allowance(&mut self, transport: &dyn Transport, now: Duration) -> usize {
        if let Some(budget) = &mut self.budget {
            budget.fill(now);
        }
        transport.room(self.id).min(self.budget.as_ref().map_or(usize::MAX, Bucket::available))
    }

    /// Sends frames until about `room` bytes have gone.
    pub(super) fn send_frames(&mut self, transport: &mut dyn Transport, mut room: usize) {
        while room > 0
            && let is_awaited = self.queue.pieces_out <= self.confirmed
            && let Some(frame) = self.queue.pop(self.own_token, room)
        {
            if is_awaited {
                self.stall = Duration::ZERO;
            }
            room = room.saturating_sub(frame.len());
            self.spend(frame.len());
            transport.send_message(self.id, frame);
        }
    }

    /// Sends a piece at once, whatever the budget.
    pub(super) fn send_piece(&mut self, transport: &mut dyn Transport, piece: &[u8]) {
        self.queue.close(self.own_token, piece);
        self.send_frames(transport, usize::MAX);
    }

    /// Sends a frame that is outside any piece at once, ahead of the queued frames.
    pub(super) fn send_control_frame(
        &mut self,
        transport: &mut dyn Transport,
        tag: u8,
        body: &[u8],
    ) {
        let mut frame = Vec::new();
        self.own_token.begin(tag, &mut frame);
        frame.extend_from_slice(body);
        self.spend(frame.len());
        transport.send_message(self.id, frame.into());
    }

    pub(super) fn send_datagram(&mut self, transport: &mut dyn Transport, datagram: Bytes) {
        self.spend(datagram.len());
        transport.send_datagram(self.id, datagram);
    }

    /// Records a run of datagrams as in flight. `header` is the first datagram's.
    pub(super) fn track(&mut self, header: Header, now: Duration, manifest: Arc<Manifest>) {
        self.outbox.sent(header, now, manifest);
    }

    /// Puts the entities of lost datagrams back among the pending updates.
    pub(super) fn requeue_losses(&mut self, now: Duration, tables: &Tables, view: &impl View) {
        // A field that changed again after the lost datagram is in a later one, which is tracked too.
        // Going by when a field changed, and not by its value, is what makes A → B → A converge.
        self.outbox.expire(now, |sent, entry| {
            let was_lost = |field| {
                tables.changed_since(entry.slot, field, entry.since).is_some_and(|at| at <= sent)
                    && tables.schema.field(field).is_updated()
                    && view.sends(tables, entry.slot, field)
            };
            if tables.fields(entry.slot).any(was_lost) {
                self.pending_updates.add(entry);
            }
        });
    }

    /// Returns the tick before which every due change to the entity has reached the peer or is on the stream.
    pub(super) fn unsure_since(&self, slot: Slot, tick: Tick) -> Tick {
        let ticks = self.pending_updates.since(slot).into_iter().chain(self.outbox.oldest_change());
        ticks.fold(tick, Tick::min)
    }

    /// Returns the entities of which the peer may lack a change, sorted.
    pub(super) fn unsure(&self, tick: Tick) -> Vec<Slot> {
        let pending_updates = [false, true]
            .map(|is_long| self.pending_updates.most_overdue((is_long, usize::MAX), tick, |_| 1.0));
        let entries = pending_updates.iter().flatten().chain(self.outbox.entries());
        let mut slots: Vec<_> = entries.map(|entry| entry.slot).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    pub(super) fn charge(&mut self, bytes: usize) {
        if let Some(budget) = &mut self.budget {
            budget.take(bytes);
        }
    }

    fn spend(&mut self, bytes: usize) {
        self.stats.bytes_sent += bytes as u64;
        self.charge(bytes + self.packet_cost);
    }
}

/// Receiving.
impl Channel {
    /// Splits a frame or a datagram into its first byte and its body. Returns `None` for another connection's.
    pub(super) fn open<'a>(
        &mut self,
        bytes: &'a [u8],
    ) -> Result<Option<(u8, Cursor<'a>)>, Violation> {
        let mut cursor = Cursor(bytes);
        let (kind, token) = (cursor.byte()?, ConnectionToken::read(&mut cursor)?);
        self.stats.bytes_received += bytes.len() as u64;
        // Only two things may have the shared token: an update, whose tick makes a stale one harmless, and a
        // frame inside a piece, whose first and last frames have the client's own token.
        let is_shared = self.shared_token == Some(token)
            && (kind == tag::UPDATE || self.joiner.is_inside_a_piece());
        if !is_shared && self.peer_token.is_some_and(|expected| expected != token) {
            return Ok(None);
        }
        self.silence = Duration::ZERO;
        Ok(Some((kind, cursor)))
    }

    /// Returns the piece that this frame completes, if any.
    pub(super) fn receive_frame(&mut self, frame: &[u8]) -> Result<Option<Vec<u8>>, Violation> {
        let Some((kind, cursor)) = self.open(frame)? else {
            return Ok(None);
        };
        let piece = self.joiner.push(kind, cursor.0)?;
        self.applied += u64::from(piece.is_some());
        self.is_ack_due |= piece.is_some();
        Ok(piece)
    }

    pub(super) fn received(&mut self, header: Header) {
        self.received.push((header.sent.tick, header.index));
        self.is_ack_due = true;
    }

    /// Whether the unreliable message with this number is neither a repeat nor too old to tell.
    pub(super) fn is_new_message(&mut self, number: u64) -> bool {
        let (highest, seen) = &mut self.messages_seen;
        if number > *highest {
            let shift = u32::try_from(number - *highest).unwrap_or(u32::MAX);
            (*highest, *seen) = (number, seen.unbounded_shl(shift));
        }
        let bit = 1u128.unbounded_shl(u32::try_from(*highest - number).unwrap_or(u32::MAX));
        bit != 0 && mem::replace(seen, *seen | bit) & bit == 0
    }

    pub(super) fn send_acknowledgements(&mut self, transport: &mut dyn Transport) {
        if !mem::take(&mut self.is_ack_due) {
            return;
        }
        let mut all = mem::take(&mut self.acknowledged_once);
        all.extend(&self.received);
        all.sort_unstable();
        all.dedup();
        let mut datagram = self.begin(tag::ACK);
        for run in all.chunk_by(|a, b| a.0 == b.0 && a.1 + 1 == b.1) {
            if datagram.len() + MAX_U64_SIZE + 2 * MAX_U32_SIZE > MAX_DATAGRAM_SIZE {
                let full = mem::replace(&mut datagram, self.begin(tag::ACK));
                self.send_datagram(transport, full.into());
            }
            datagram.number(run[0].0.0);
            datagram.number(run[0].1);
            datagram.number(run.len() as u64);
        }
        self.send_datagram(transport, datagram.into());
        all.clear();
        self.acknowledged_once = mem::replace(&mut self.received, all);
    }

    pub(super) fn read_acknowledgements(
        &mut self,
        mut cursor: Cursor<'_>,
        now: Duration,
    ) -> Result<(), Violation> {
        self.read_confirmation(&mut cursor)?;
        let mut newest = Tick(0);
        while !cursor.is_empty() {
            let (tick, first, count) =
                (cursor.tick()?, cursor.number::<usize>()?, cursor.number()?);
            self.outbox.acknowledge(tick, first..first.saturating_add(count), &mut self.receipts);
            newest = newest.max(tick);
        }
        // Acknowledgements of older ticks may be repeats, which say nothing about the round trip.
        self.outbox.heard_of(newest, now);
        Ok(())
    }

    /// Advances `lifetime`, `silence` and `stall`.
    pub(super) fn age(&mut self, now: Duration) {
        let gap = now.saturating_sub(mem::replace(&mut self.checked_at, now)).min(MAX_GAP);
        self.lifetime += gap;
        self.silence += gap;
        match self.confirmed < self.queue.pieces_in {
            true => self.stall += gap,
            false => self.stall = Duration::ZERO,
        }
    }

    /// Sets the ping interval, to at most `PING_INTERVAL`.
    pub(super) fn set_ping_interval(&mut self, interval: Duration) {
        self.ping_interval = interval.min(PING_INTERVAL);
        self.next_ping_at = self.next_ping_at.min(self.checked_at + self.ping_interval);
    }

    /// Only a server pings.
    pub(super) fn ping_if_due(&mut self, transport: &mut dyn Transport, now: Duration) {
        if now >= self.next_ping_at && !self.is_away() {
            self.next_ping_at = now + self.ping_interval;
            self.stats.loss = self.outbox.take_loss();
            let mut ping = self.begin(tag::PING);
            ping.millis(now);
            ping.number(self.stats.round_trip.as_micros() as u64);
            ping.number((self.stats.loss * 1000.0).round() as u64);
            self.send_datagram(transport, ping.into());
        }
    }

    /// Notes how many rollbacks the client has made since its world opened, for its next pong.
    pub(super) fn note_rollbacks(&mut self, count: u64) {
        self.stats.rollbacks = count - *self.earlier_rollbacks.get_or_insert(count);
    }

    /// Sends a pong, and returns the server's time from the ping.
    pub(super) fn answer_ping(
        &mut self,
        transport: &mut dyn Transport,
        mut cursor: Cursor<'_>,
    ) -> Result<Duration, Violation> {
        self.read_confirmation(&mut cursor)?;
        let time = cursor.millis()?;
        self.stats.round_trip = Duration::from_micros(cursor.number()?).min(MAX_ROUND_TRIP);
        self.stats.loss = f32::from(cursor.number::<u16>()?.min(1000)) / 1000.0;
        let mut pong = self.begin(tag::PONG);
        pong.millis(time);
        pong.number(self.stats.rollbacks);
        self.send_datagram(transport, pong.into());
        Ok(time)
    }

    pub(super) fn read_pong(
        &mut self,
        mut cursor: Cursor<'_>,
        now: Duration,
    ) -> Result<(), Violation> {
        self.read_confirmation(&mut cursor)?;
        let sample = now.saturating_sub(cursor.millis()?).min(MAX_ROUND_TRIP);
        let smoothed = &mut self.stats.round_trip;
        *smoothed = if smoothed.is_zero() { sample } else { (3 * *smoothed + sample) / 4 };
        // A client that lies about its rollbacks must not be able to make a server's total overflow.
        let rollbacks = self.stats.rollbacks;
        self.stats.rollbacks = cursor.number::<u64>()?.clamp(rollbacks, rollbacks + MOST_ROLLBACKS);
        Ok(())
    }

    fn begin(&self, tag: u8) -> Vec<u8> {
        let mut datagram = Vec::with_capacity(32);
        self.own_token.begin(tag, &mut datagram);
        datagram.number(self.applied);
        datagram
    }

    fn read_confirmation(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Violation> {
        let count = cursor.number::<u64>()?.min(self.queue.pieces_out);
        if count > self.confirmed {
            (self.confirmed, self.stall) = (count, Duration::ZERO);
            self.unconfirmed.confirm(count);
        }
        Ok(())
    }
}
