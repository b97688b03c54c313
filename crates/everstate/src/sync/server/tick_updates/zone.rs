//! One zone's updates: the very datagrams that each of its clients is handed, and its groups.

use std::{collections::BTreeMap, mem, sync::Arc};

use crate::{
    ledger::{Ledger, Slot},
    sync::{
        baselines::Group,
        channel::frames,
        fields::{Bases, Encoder},
        interest::Turnover,
        packet_builder::PacketBuilder,
        packets::{Header, MAX_GROUP_SIZE, Manifest, Moment, Packer},
        server::{
            audience::ServerView,
            structure::{Steps, StructureChange, contents_order},
        },
        slots::SlotSet,
        wire::ConnectionToken,
    },
    transport::Bytes,
};

/// A zone's steps for one tick, shared by the clients that have been sent all of the zone.
#[derive(Debug, Default)]
pub(in crate::sync::server) struct Block {
    pub(in crate::sync::server) frames: Vec<Bytes>,
    pub(in crate::sync::server) size: usize,
    pub(in crate::sync::server) born: SlotSet,
    pub(in crate::sync::server) died: SlotSet,
    /// Every entity that the block has a step for.
    pub(in crate::sync::server) all: SlotSet,
    pub(in crate::sync::server) bases: Bases,
    pub(in crate::sync::server) uses: u64,
    tally: Vec<u64>,
}

#[derive(Debug, Default)]
pub(in crate::sync::server) struct ZoneUpdates {
    pub(in crate::sync::server) packer: Packer,
    /// The entities whose updates can go as differences, and so are not in `packer`.
    pub(in crate::sync::server) groups: Vec<Group>,
    /// The most bytes that the last group takes.
    last_group_size: usize,
    /// The entities whose changes need the stream.
    pub(in crate::sync::server) long: Vec<Slot>,
    pub(in crate::sync::server) reshaped: Vec<Slot>,
    /// The traffic counters for what is in `packer`.
    pub(super) tally: Vec<u64>,
    pub(in crate::sync::server) manifest: Arc<Manifest>,
    first_index: u32,
    /// The entities in the manifest, once a client has needed them.
    slots: Option<SlotSet>,
    /// The finished datagrams, keyed by the piece of the stream that they wait for.
    datagrams: BTreeMap<u64, Vec<Bytes>>,
    uses: u64,
    block: Option<Block>,
}

impl ZoneUpdates {
    /// Puts an entity whose update has `size` bytes in the last group, or else in a new one.
    pub(super) fn add_member(&mut self, slot: Slot, size: usize) {
        let size = size + Group::MAX_GAP_SIZE;
        self.last_group_size += size;
        let last = self.groups.last_mut().filter(|_| self.last_group_size <= MAX_GROUP_SIZE);
        if !last.is_some_and(|last| last.try_add(slot)) {
            self.groups.push(Group::of(slot, true));
            self.last_group_size = size;
        }
    }

    pub(super) fn seal(&mut self, next_index: &mut u32) {
        (self.manifest, self.first_index) = (self.packer.take_manifest(), *next_index);
        *next_index += self.packer.count();
    }

    pub(in crate::sync::server) fn block(
        &mut self,
        (turnover, reshapes): (&Turnover, &BTreeMap<Slot, StructureChange>),
        ledger: &Ledger,
        token: ConnectionToken,
        encoder: &mut Encoder,
    ) -> &mut Block {
        self.block.get_or_insert_with(|| {
            let (mut block, mut bytes) = (Block::default(), Vec::new());
            block.tally.resize(encoder.tally.len(), 0);
            mem::swap(&mut encoder.tally, &mut block.tally);
            let (out, bases) = (&mut bytes, &mut block.bases);
            let mut steps = Steps { ledger, outlook: ServerView::OTHERS, encoder, out, bases };
            turnover.died.iter().for_each(|&slot| steps.leave(slot));
            turnover.born.iter().for_each(|&slot| steps.announce(slot));
            for index in contents_order(&turnover.born, &ledger.tables) {
                steps.contents(turnover.born[index]);
            }
            self.reshaped.iter().for_each(|slot| steps.reshape(*slot, &reshapes[slot]));
            mem::swap(&mut encoder.tally, &mut block.tally);
            [block.born, block.died, block.all] = [&turnover.born, &turnover.died, &self.reshaped]
                .map(|slots| slots.iter().copied().collect());
            block.all.add_all(&block.born);
            block.all.add_all(&block.died);
            Block { frames: frames::opening(token, &bytes).collect(), size: bytes.len(), ..block }
        })
    }

    pub(in crate::sync::server) fn share_datagrams(
        &mut self,
        packet_builder: &mut PacketBuilder<'_, '_>,
        token: ConnectionToken,
    ) {
        let (unconfirmed, sent): (_, Moment) =
            (&packet_builder.channel.unconfirmed, packet_builder.common.sent);
        let slots = || self.manifest.entries.iter().map(|entry| entry.slot).collect();
        let needs = match unconfirmed.is_empty() {
            true => 0,
            false => unconfirmed.needed_by(self.slots.get_or_insert_with(slots)),
        };
        let header = Header { sent, index: self.first_index, needs };
        let datagrams =
            self.datagrams.entry(needs).or_insert_with(|| self.packer.datagrams(token, header));
        packet_builder.share_datagrams(header, datagrams, self.manifest.clone());
        self.uses += 1;
    }

    /// Adds the traffic to `total` and resets. Returns whether anything was packed, so the buffers are kept.
    pub(super) fn end_tick(&mut self, total: &mut [u64]) -> bool {
        let block = self.block.take().unwrap_or_default();
        for (tally, uses) in [(&self.tally, mem::take(&mut self.uses)), (&block.tally, block.uses)]
        {
            total.iter_mut().zip(tally).for_each(|(total, bytes)| *total += bytes * uses);
        }
        let was_used = self.packer.count() > 0 || !self.groups.is_empty();
        self.groups.clear();
        self.packer.clear();
        self.long.clear();
        self.reshaped.clear();
        self.tally.clear();
        self.datagrams.clear();
        self.slots = None;
        was_used
    }
}
