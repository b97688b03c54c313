//! Which baselines one client has acknowledged.

use std::array;

use foldhash::HashMap;

use super::{WINDOW, group::Group};
use crate::Tick;

#[derive(Debug, Default)]
pub(in crate::sync) struct Receipts {
    /// For entities in zones, which mostly fill their pages: by page, the members received at each age.
    pages: HashMap<u32, Recent<Box<[u64; WINDOW]>>>,
    /// For other entities, which lie far apart: by slot, a bit for each age.
    entities: HashMap<u32, Recent<u32>>,
}

#[derive(Debug)]
struct Recent<T> {
    /// The tick that has the age 0.
    newest: Tick,
    by_age: T,
}

impl<T> Recent<T> {
    /// How many ticks `tick` is after the newest, from 0 to [`WINDOW`].
    fn ticks_until(&self, tick: Tick) -> usize {
        tick.0.saturating_sub(self.newest.0).min(WINDOW as u64) as usize
    }

    /// The age of a tick that is not after the newest, or [`WINDOW`] if it is too old.
    fn age_of(&self, tick: Tick) -> usize {
        (self.newest.0 - tick.0).min(WINDOW as u64) as usize
    }
}

impl Receipts {
    /// Records that the client has a group of this tick.
    pub(in crate::sync) fn add(&mut self, tick: Tick, group: Group) {
        if group.is_in_zone() {
            let new = || Recent { newest: tick, by_age: Box::new([0; WINDOW]) };
            let recent = self.pages.entry(group.page()).or_insert_with(new);
            *recent.by_age = aged(&recent.by_age, recent.ticks_until(tick));
            recent.newest = recent.newest.max(tick);
            let age = recent.age_of(tick);
            if let Some(members) = recent.by_age.get_mut(age) {
                *members |= group.members();
            }
        } else {
            let recent =
                self.entities.entry(group.first()).or_insert(Recent { newest: tick, by_age: 0 });
            recent.by_age = recent.by_age.unbounded_shl(recent.ticks_until(tick) as u32);
            recent.newest = recent.newest.max(tick);
            recent.by_age |= 1u32.unbounded_shl(recent.age_of(tick) as u32);
        }
    }

    /// Drops the receipts that are too old to use, once in each window.
    pub(in crate::sync) fn forget_old(&mut self, tick: Tick) {
        if tick.0.is_multiple_of(WINDOW as u64) {
            self.pages.retain(|_, recent| recent.ticks_until(tick) < WINDOW);
            self.entities.retain(|_, recent| recent.ticks_until(tick) < WINDOW);
            self.pages.shrink_to(2 * self.pages.len());
            self.entities.shrink_to(2 * self.entities.len());
        }
    }

    /// For each age before `tick`, the members of a group whose update of that age the client has.
    #[inline]
    pub(super) fn by_age(&self, tick: Tick, group: Group) -> [u64; WINDOW] {
        if group.is_in_zone() {
            let recent = self.pages.get(&group.page());
            let all =
                recent.map_or([0; WINDOW], |recent| aged(&recent.by_age, recent.ticks_until(tick)));
            return all.map(|members| members & group.members());
        }
        let recent = self.entities.get(&group.first());
        let ages =
            recent.map_or(0, |recent| recent.by_age.unbounded_shl(recent.ticks_until(tick) as u32));
        array::from_fn(|age| if ages >> age & 1 == 1 { group.members() } else { 0 })
    }
}

fn aged(by_age: &[u64; WINDOW], ticks: usize) -> [u64; WINDOW] {
    let mut aged = [0; WINDOW];
    aged[ticks..].copy_from_slice(&by_age[..WINDOW - ticks]);
    aged
}
