//! The entities whose fields wait to be sent to one peer.

use std::mem;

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
pub(in crate::sync) struct PendingUpdates {
    due: HashMap<Slot, PendingUpdate>,
    /// The tick of each update that was left out on purpose. The next tick replaces it, or else makes it due.
    skipped: HashMap<Slot, Tick>,
}

impl PendingUpdates {
    /// How many entities have an update that is due.
    pub(in crate::sync) fn len(&self) -> usize {
        self.due.len()
    }

    #[inline]
    pub(in crate::sync) fn add(&mut self, Entry { slot, since }: Entry) {
        let update = self.due.entry(slot).or_insert(PendingUpdate { since, is_long: false });
        update.since = update.since.min(since);
    }

    pub(in crate::sync) fn add_long(&mut self, entry: Entry) {
        self.add(entry);
        self.due.entry(entry.slot).and_modify(|update| update.is_long = true);
    }

    #[inline]
    pub(in crate::sync) fn since(&self, slot: Slot) -> Option<Tick> {
        let due = self.due.get(&slot).map(|update| update.since);
        due.into_iter().chain(self.skipped.get(&slot).copied()).min()
    }

    pub(in crate::sync) fn skip(&mut self, slot: Slot, tick: Tick) {
        self.skipped.insert(slot, tick);
    }

    /// Forgets an entity's skipped update, because this tick's has the same fields.
    pub(in crate::sync) fn replace_skipped(&mut self, slot: Slot) {
        if !self.skipped.is_empty() {
            self.skipped.remove(&slot);
        }
    }

    /// Makes the updates due that were skipped before this tick.
    pub(in crate::sync) fn release_skipped(&mut self, tick: Tick) {
        let mut skipped = mem::take(&mut self.skipped);
        for (slot, since) in skipped.extract_if(|_, since| *since < tick) {
            self.add(Entry { slot, since });
        }
        self.skipped = skipped;
    }

    pub(in crate::sync) fn remove(&mut self, slot: Slot) {
        self.replace_skipped(slot);
        self.due.remove(&slot);
        if self.due.is_empty() && self.due.capacity() > 1024 {
            self.due.shrink_to_fit();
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
        let updates = self.due.iter().filter(|(_, update)| update.is_long == is_long);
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
