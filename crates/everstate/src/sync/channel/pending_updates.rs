//! The entities whose fields wait to be sent to one peer.

use foldhash::HashMap;

use crate::{Tick, ledger::Slot, sync::packets::Entry};

#[derive(Debug, Clone, Copy)]
struct PendingUpdate {
    /// The fields that changed in or after this tick have to be sent.
    since: Tick,
    /// Whether the fields are known to be too long for a datagram, and so need the stream.
    is_long: bool,
}

/// Has at most one entry for each entity, into which later changes merge.
#[derive(Debug, Default)]
pub(in crate::sync) struct PendingUpdates(HashMap<Slot, PendingUpdate>);

impl PendingUpdates {
    pub(in crate::sync) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(in crate::sync) fn add(&mut self, Entry { slot, since }: Entry) {
        let update = self.0.entry(slot).or_insert(PendingUpdate { since, is_long: false });
        update.since = update.since.min(since);
    }

    pub(in crate::sync) fn add_long(&mut self, entry: Entry) {
        self.add(entry);
        self.0.entry(entry.slot).and_modify(|update| update.is_long = true);
    }

    #[inline]
    pub(in crate::sync) fn since(&self, slot: Slot) -> Option<Tick> {
        self.0.get(&slot).map(|update| update.since)
    }

    pub(in crate::sync) fn remove(&mut self, slot: Slot) {
        self.0.remove(&slot);
        if self.0.is_empty() && self.0.capacity() > 1024 {
            self.0.shrink_to_fit();
        }
    }

    /// Returns up to `count` entries for the stream (`is_long`) or for datagrams, the most overdue first. An
    /// entity's score grows with each tick that it waits, more slowly the greater its `lag`, so none starves.
    pub(in crate::sync) fn most_overdue(
        &self,
        (is_long, count): (bool, usize),
        tick: Tick,
        lag: impl Fn(Slot) -> f32,
    ) -> Vec<Entry> {
        let score = |slot, since: Tick| (tick.0.saturating_sub(since.0) + 1) as f32 / lag(slot);
        let updates = self.0.iter().filter(|(_, update)| update.is_long == is_long);
        let entries = updates.map(|(&slot, update)| Entry { slot, since: update.since });
        let mut all: Vec<_> =
            entries.map(|entry| (score(entry.slot, entry.since), entry)).collect();
        let order =
            |a: &(f32, Entry), b: &(f32, Entry)| b.0.total_cmp(&a.0).then(a.1.slot.cmp(&b.1.slot));
        if count < all.len() {
            all.select_nth_unstable_by(count, order);
            all.truncate(count);
        }
        all.sort_unstable_by(order);
        all.into_iter().map(|(_, entry)| entry).collect()
    }
}
