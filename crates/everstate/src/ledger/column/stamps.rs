//! When each of a column's values changed, which is how replication tells what a peer may lack.

use std::ops::Range;

use crate::{Role, Tick, ledger::paged::PAGE, schema::Field};

/// Which writes to a field get a stamp.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::ledger) enum Stamping {
    /// No write is stamped, because this side never sends the field's changes.
    #[default]
    None,
    /// Only changes are stamped. A first value is sent on the reliable stream, so it may read as older than
    /// it is. A page whose values never change then needs no stamps.
    Changes,
    /// First values are stamped too. The owner writes the field, and the stamps decide whose write wins.
    All,
}

impl Stamping {
    pub(in crate::ledger) fn of(field: &Field, role: Role) -> Self {
        match field.is_from_owner() {
            true => Self::All,
            false if field.is_updated() && role.is_authority() => Self::Changes,
            false => Self::None,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Stamps {
    stamping: Stamping,
    pages: Vec<Option<Box<Page>>>,
    /// No stamp is later than this.
    latest: Tick,
}

#[derive(Debug)]
struct Page {
    base: u64,
    /// In ticks since `base`.
    stamps: [u32; PAGE],
}

impl Stamps {
    pub(super) fn new(stamping: Stamping) -> Self {
        Self { stamping, ..Self::default() }
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Tick {
        match self.pages.get(row / PAGE) {
            Some(Some(page)) => Tick(page.base + u64::from(page.stamps[row % PAGE])),
            _ => Tick(0),
        }
    }

    #[inline]
    pub(super) fn latest(&self) -> Tick {
        self.latest
    }

    #[inline]
    pub(super) fn note_inserts(&mut self, rows: Range<usize>, tick: Tick) {
        if self.stamping == Stamping::All {
            rows.for_each(|row| self.note_change(row, tick));
        }
    }

    #[inline]
    pub(super) fn note_change(&mut self, row: usize, tick: Tick) {
        self.latest = tick;
        match self.pages.get_mut(row / PAGE) {
            Some(Some(page)) if let Ok(stamp) = u32::try_from(tick.0 - page.base) => {
                page.stamps[row % PAGE] = stamp;
            }
            _ if self.stamping == Stamping::None => {}
            _ => self.make_room(row, tick),
        }
    }

    /// Stamps a row whose page is missing, or whose stamp would overflow. On overflow the base moves up to
    /// 2³¹ ticks ago, and older changes count as made then. Nothing that old is still waiting to be sent.
    #[cold]
    fn make_room(&mut self, row: usize, tick: Tick) {
        self.pages.resize_with(self.pages.len().max(row / PAGE + 1), || None);
        let blank = || Box::new(Page { base: 0, stamps: [0; PAGE] });
        let page = self.pages[row / PAGE].get_or_insert_with(blank);
        if tick.0 - page.base > u64::from(u32::MAX) {
            let shift = tick.0 - page.base - (1 << 31);
            for stamp in &mut page.stamps {
                *stamp = u64::from(*stamp).saturating_sub(shift) as u32;
            }
            page.base += shift;
        }
        page.stamps[row % PAGE] = (tick.0 - page.base) as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recent_change_has_its_tick_and_an_older_one_never_seems_recent() {
        const RECENT: u64 = 1 << 31;
        let (mut random, mut stamps) = (fastrand::Rng::with_seed(1), Stamps::new(Stamping::All));
        let (mut model, mut now) = ([0; 2 * PAGE], 0);
        for _ in 0..300 {
            now += random.u64(..) >> random.u32(31..40);
            let first = random.usize(..model.len() - 3);
            stamps.note_inserts(first..first + 3, Tick(now));
            model[first..first + 3].fill(now);
            let horizon = now.saturating_sub(RECENT);
            for (row, &tick) in model.iter().enumerate() {
                assert!((tick..=tick.max(horizon)).contains(&stamps.get(row).0), "{row} at {now}");
            }
        }
        assert!(now > 20 * RECENT);
    }
}
