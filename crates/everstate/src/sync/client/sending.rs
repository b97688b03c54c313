//! What a client sends: its writes to what it owns, and its messages.

use std::{mem, time::Duration};

use super::{Client, link::Link};
use crate::{
    ledger::{Change, Ledger, Slot},
    schema::Field,
    sync::{
        ClientNotice, EncodedMessage, OutgoingMessage,
        baselines::GroupCache,
        fields::View,
        limits::EXPANSION_DISCOUNT,
        packet_builder::{PacketBuilder, Peer, SharedBuffers},
        packets::{Entry, Moment},
    },
};

impl Client {
    /// Sends one tick. With `is_last`, all that the server may lack goes on the stream, whatever the budget.
    pub(crate) fn send(
        &mut self,
        now: Duration,
        ledger: &mut Ledger,
        (outgoing_messages, teleports): (&[OutgoingMessage], &[Slot]),
        is_last: bool,
    ) {
        let Some(Link {
            transport, channel: Some(channel), is_entered: true, confirmations, ..
        }) = &mut self.link
        else {
            return;
        };
        self.replica.note_writes(ledger);
        let is_write = |change: &Change, field: &Field| change.is_local && field.is_from_owner();
        self.intervals.collect(now, ledger, is_write, &mut self.due);
        for (handle, field) in self.replica.repair.carry.kept.drain(..) {
            if let Some(slot) = ledger.tables.slot(handle)
                && let Some(since) = ledger.tables.changed_at(slot, field)
            {
                channel.pending_updates.add(Entry { slot, since });
            }
        }
        let (tables, tick, replica) = (&ledger.tables, ledger.tick, &self.replica);
        self.due
            .iter()
            .for_each(|&(slot, _)| channel.pending_updates.add(Entry { slot, since: tick }));
        channel.requeue_losses(now, tables, replica);

        let name = |handle| Some((tables.slot(handle)?, replica.target(tables, handle)?));
        let encoded_messages = outgoing_messages
            .iter()
            .map(|message| EncodedMessage::new(message, &self.encoder.numbering, name));
        let encoded_messages: Vec<_> = encoded_messages.collect();
        let (allowance, unsure) = match is_last {
            true => (
                usize::MAX,
                channel.unsure(tick).into_iter().chain(self.intervals.delayed()).collect(),
            ),
            false => (channel.allowance(&**transport, now), Vec::new()),
        };
        self.encoder.begin_tick(now);
        let mut shared_buffers = SharedBuffers {
            now,
            sent: Moment::untimed(tick),
            first_index: 0,
            tables,
            intervals: &self.intervals,
            encoder: &mut self.encoder,
            buffers: &mut self.buffers,
            groups: &mut GroupCache::default(),
        };
        let mut packet_builder =
            PacketBuilder::new(&mut shared_buffers, channel, allowance).piecemeal();
        let stream_room = packet_builder.spare_stream_room();
        let predicted =
            replica.predictor.predicted().filter_map(|slot| replica.id_of(tables, slot));
        packet_builder.add_steps(|steps| confirmations.request(predicted.collect(), steps));
        for &slot in teleports {
            if let Some(wire_slot) = replica.wire_slot(tables, slot) {
                packet_builder.teleport(replica, (slot, wire_slot));
            }
        }
        unsure.into_iter().for_each(|slot| packet_builder.flush(replica, slot));
        encoded_messages.iter().for_each(|encoded| packet_builder.queue_message(replica, encoded));
        packet_builder.pack_pending(replica, stream_room);
        packet_builder.finish(&mut **transport, false);
        channel.charge(mem::take(&mut self.encoder.expanded) / EXPANSION_DISCOUNT);
        transport.flush();
        self.encoder.end_tick();
        self.notices.extend(self.encoder.errors.drain(..).map(ClientNotice::Failed));
    }
}
