//! What a client sends: its writes to what it owns, and its messages.

use std::{mem, time::Duration};

use super::{Client, link::Link};
use crate::{
    ledger::{Change, Ledger, Slot},
    schema::Field,
    sync::{
        Letter, Notice, Parcel,
        fields::View,
        limits::EXPANSION_DISCOUNT,
        packets::{Entry, Moment},
        shipment::{Dock, Peer, Shipment},
    },
};

impl Client {
    /// With `is_last`, all that the server may lack goes on the stream, whatever the budget.
    pub(crate) fn send(
        &mut self,
        now: Duration,
        ledger: &mut Ledger,
        (letters, teleports): (&[Letter], &[Slot]),
        is_last: bool,
    ) {
        let Some(Link { transport, channel: Some(channel), is_entered: true, .. }) = &mut self.link
        else {
            return;
        };
        self.replica.note_writes(ledger);
        let is_write = |change: &Change, field: &Field| change.is_local && field.is_from_owner();
        self.intervals.collect(now, ledger, is_write, &mut self.due);
        for (handle, field) in self.replica.repair.carry.kept.drain(..) {
            let slot = ledger.tables.slot(handle);
            let entry = slot.and_then(|slot| {
                Some(Entry { slot, since: ledger.tables.changed_at(slot, field)? })
            });
            entry.into_iter().for_each(|entry| channel.owed.add(entry));
        }
        let (tables, tick, replica) = (&ledger.tables, ledger.tick, &self.replica);
        self.due.iter().for_each(|&(slot, _)| channel.owed.add(Entry { slot, since: tick }));
        channel.owe_losses(now, tables, replica);

        let name = |handle| Some((tables.slot(handle)?, replica.target(tables, handle)?));
        let parcels = letters.iter().map(|it| Parcel::new(it, &self.encoder.numbering, name));
        let parcels: Vec<_> = parcels.collect();
        let (allowance, unsure) = match is_last {
            true => (
                usize::MAX,
                channel.unsure(tick).into_iter().chain(self.intervals.held()).collect(),
            ),
            false => (channel.allowance(&**transport, now), Vec::new()),
        };
        self.encoder.begin_tick(now);
        let mut dock = Dock {
            now,
            sent: Moment { tick, time: None },
            first_index: 0,
            tables,
            intervals: &self.intervals,
            encoder: &mut self.encoder,
            buffers: &mut self.buffers,
        };
        let mut shipment = Shipment::new(&mut dock, channel, allowance).piecemeal();
        let stream_room = shipment.spare_stream_room();
        for &slot in teleports {
            if let Some(wire_slot) = replica.wire_slot(tables, slot) {
                shipment.teleport(replica, (slot, wire_slot));
            }
        }
        unsure.into_iter().for_each(|slot| shipment.flush(replica, slot));
        parcels.iter().for_each(|parcel| shipment.post(replica, parcel));
        shipment.pack_owed(replica, stream_room);
        shipment.finish(&mut **transport, false);
        channel.charge(mem::take(&mut self.encoder.expanded) / EXPANSION_DISCOUNT);
        transport.flush();
        self.encoder.end_tick();
        self.notices.extend(self.encoder.errors.drain(..).map(Notice::Failed));
    }
}
