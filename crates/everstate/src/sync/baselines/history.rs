//! The updates of recent ticks, as they are on the wire outside a group.

use super::{MAX_UPDATE_SIZE, WINDOW};
use crate::Tick;

/// The most bytes that are kept of one tick.
const MAX_TICK_SIZE: usize = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct History {
    /// Indexed by tick, modulo [`WINDOW`]. Empty until the first update.
    ticks: Vec<Updates>,
}

#[derive(Debug, Default)]
struct Updates {
    tick: Tick,
    index: Vec<IndexEntry>,
    is_unsorted: bool,
    /// Each update, after a byte for its size.
    bytes: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
struct IndexEntry {
    slot: u32,
    start: u32,
}

/// Finds the updates of one tick, in ascending order of slot.
#[derive(Debug, Default)]
pub(super) struct Scan<'a> {
    index: &'a [IndexEntry],
    bytes: &'a [u8],
}

impl History {
    /// Keeps an update, unless it is too large or too old, or its tick is full. Returns whether it was kept.
    #[inline]
    pub(super) fn add(&mut self, tick: Tick, slot: u32, update: &[u8]) -> bool {
        self.ticks.resize_with(WINDOW, Updates::default);
        self.make_room(tick);
        let updates = &mut self.ticks[position(tick)];
        let size = size_of_val(&updates.index[..]) + updates.bytes.len() + update.len();
        if updates.tick != tick || update.len() > MAX_UPDATE_SIZE || size >= MAX_TICK_SIZE {
            return false;
        }
        updates.is_unsorted |= updates.index.last().is_some_and(|last| last.slot >= slot);
        updates.index.push(IndexEntry { slot, start: updates.bytes.len() as u32 });
        updates.bytes.push(update.len() as u8);
        updates.bytes.extend_from_slice(update);
        true
    }

    /// Forgets the tick that this one replaces, and frees the memory that that one did not need.
    #[inline]
    pub(super) fn make_room(&mut self, tick: Tick) {
        if let Some(updates) = self.ticks.get_mut(position(tick)).filter(|old| old.tick < tick) {
            updates.index.shrink_to(2 * updates.index.len());
            updates.bytes.shrink_to(2 * updates.bytes.len());
            updates.index.clear();
            updates.bytes.clear();
            (updates.tick, updates.is_unsorted) = (tick, false);
        }
    }

    /// Makes a tick ready to be scanned, if its updates were not added in ascending order of slot.
    pub(super) fn sort(&mut self, tick: Tick) {
        if let Some(updates) =
            self.ticks.get_mut(position(tick)).filter(|updates| updates.is_unsorted)
        {
            // Datagrams give long sorted runs, which the stable sort merges in linear time.
            updates.index.sort_by_key(|entry| entry.slot);
            updates.index.dedup_by_key(|entry| entry.slot);
            updates.is_unsorted = false;
        }
    }

    /// Scans the tick that is `age` before `tick`, from the slot `first`.
    #[inline]
    pub(super) fn scan(&self, tick: Tick, age: usize, first: u32) -> Scan<'_> {
        let earlier = tick.0.checked_sub(age as u64).map(Tick);
        let found = earlier
            .and_then(|tick| self.ticks.get(position(tick)).filter(|kept| kept.tick == tick));
        found.map_or_else(Scan::default, |Updates { index, bytes, .. }| Scan {
            index: &index[index.partition_point(|entry| entry.slot < first)..],
            bytes,
        })
    }
}

impl<'a> Scan<'a> {
    #[inline]
    pub(super) fn find(&mut self, slot: u32) -> Option<&'a [u8]> {
        while self.index.first()?.slot < slot {
            self.index = &self.index[1..];
        }
        let entry = self.index.first().filter(|entry| entry.slot == slot)?;
        let (&size, rest) = self.bytes[entry.start as usize..].split_first()?;
        Some(&rest[..size.into()])
    }
}

fn position(tick: Tick) -> usize {
    (tick.0 % WINDOW as u64) as usize
}
