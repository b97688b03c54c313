//! One field's values, for every entity that has its component.

use std::sync::Arc;

use super::paged::{PAGE, Pages};
use crate::{
    Tick,
    value::{Cell, Encoded},
};

#[derive(Debug)]
pub(super) struct Column {
    /// Values of one size lie end to end. Any others are cells.
    fixed_size: Option<usize>,
    pages: Pages<Arc<Page>>,
    /// One for each page. No cut needs them, so they are never copied.
    stamps: Vec<Stamps>,
    /// When any of its values last changed.
    pub(super) written_at: Tick,
}

#[derive(Debug, Clone, Default)]
struct Page {
    bytes: Vec<u8>,
    cells: Vec<Cell>,
}

/// The end of a column.
pub(super) struct Tail<'a> {
    page: &'a mut Page,
    is_fixed: bool,
}

impl Tail<'_> {
    #[inline]
    pub(super) fn push(&mut self, value: Encoded<'_>) {
        match self.is_fixed {
            true => self.page.bytes.extend_from_slice(value.bytes),
            false => self.page.cells.push(Cell::new(value)),
        }
    }
}

/// When each value of a page changed, in ticks since `base`.
#[derive(Debug, Default)]
struct Stamps {
    stamps: Vec<u32>,
    base: u64,
}

impl Stamps {
    /// Once a stamp no longer fits, the base moves up to 2³¹ ticks ago, and older changes count as
    /// made then. Nothing that old is still waiting to be sent.
    #[inline]
    fn stamp(&mut self, index: usize, tick: Tick) {
        if tick.0 - self.base > u64::from(u32::MAX) {
            let shift = tick.0 - self.base - (1 << 31);
            for stamp in &mut self.stamps {
                *stamp = u64::from(*stamp).saturating_sub(shift) as u32;
            }
            self.base += shift;
        }
        self.stamps[index] = (tick.0 - self.base) as u32;
    }
}

impl Column {
    pub(super) fn new(fixed_size: Option<usize>) -> Self {
        Self { fixed_size, pages: Pages::default(), stamps: Vec::new(), written_at: Tick(0) }
    }

    /// Its values, without their stamps.
    pub(super) fn share(&mut self) -> Self {
        Self {
            pages: self.pages.share(),
            written_at: self.written_at,
            ..Self::new(self.fixed_size)
        }
    }

    /// Copies each page that it shares.
    #[cfg(feature = "files")]
    pub(super) fn unshare(&mut self) {
        self.pages.to_mut().iter_mut().for_each(|page| _ = Arc::make_mut(page));
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Encoded<'_> {
        let (page, index) = (self.page(row), row % PAGE);
        match self.fixed_size {
            Some(size) => Encoded { bytes: &page.bytes[index * size..][..size], links: &[] },
            None => page.cells[index].get(),
        }
    }

    /// Copies the bytes of values of a fixed size, a run of rows at a time.
    #[cfg(feature = "files")]
    pub(super) fn append(&self, rows: &[usize], out: &mut Vec<u8>) {
        let size = self.fixed_size.unwrap_or_default();
        for run in rows.chunk_by(|&row, &next| next == row + 1 && next % PAGE != 0) {
            out.extend_from_slice(
                &self.page(run[0]).bytes[run[0] % PAGE * size..][..run.len() * size],
            );
        }
    }

    /// Reads a little of what a write to the row would, and gives a number that depends on it.
    #[inline]
    pub(super) fn probe(&self, row: usize) -> usize {
        let (value, stamps) = (self.get(row).bytes.first(), &self.stamps[row / PAGE].stamps);
        usize::from(value.copied().unwrap_or_default()) ^ stamps[row % PAGE] as usize
    }

    pub(super) fn changed_at(&self, row: usize) -> Tick {
        let page = &self.stamps[row / PAGE];
        Tick(page.base + u64::from(page.stamps[row % PAGE]))
    }

    /// Adds a row, to be set next.
    pub(super) fn push(&mut self) {
        let pages = self.pages.to_mut();
        if self.stamps.last().is_none_or(|page| page.stamps.len() == PAGE) {
            pages.push(Arc::default());
            self.stamps.push(Stamps::default());
        }
        let last = pages.len() - 1;
        let (page, stamps) = (Arc::make_mut(&mut pages[last]), &mut self.stamps[last].stamps);
        stamps.push(0);
        match self.fixed_size {
            Some(size) => page.bytes.resize(page.bytes.len() + size, 0),
            None => page.cells.push(Cell::default()),
        }
        if stamps.len() == PAGE {
            page.bytes.shrink_to_fit();
        }
    }

    /// Adds rows. `write` has to push one value for each, which it is given the number of from 0.
    #[inline]
    pub(super) fn extend(
        &mut self,
        count: usize,
        tick: Tick,
        mut write: impl FnMut(usize, &mut Tail<'_>),
    ) {
        let (pages, mut done) = (self.pages.to_mut(), 0);
        while done < count {
            if self.stamps.last().is_none_or(|page| page.stamps.len() == PAGE) {
                pages.push(Arc::default());
                self.stamps.push(Stamps::default());
            }
            let last = pages.len() - 1;
            let (page, stamps) = (Arc::make_mut(&mut pages[last]), &mut self.stamps[last]);
            let start = stamps.stamps.len();
            let more = (count - done).min(PAGE - start);
            match self.fixed_size {
                Some(size) => page.bytes.reserve_exact(more * size),
                None => page.cells.reserve_exact(more),
            }
            let mut tail = Tail { page, is_fixed: self.fixed_size.is_some() };
            (done..done + more).for_each(|row| write(row, &mut tail));
            stamps.stamps.resize(start + more, 0);
            (start..start + more).for_each(|index| stamps.stamp(index, tick));
            (self.written_at, done) = (tick, done + more);
        }
    }

    #[inline]
    pub(super) fn set(&mut self, row: usize, value: Encoded<'_>, tick: Tick) {
        let (page, index) = (Arc::make_mut(&mut self.pages.to_mut()[row / PAGE]), row % PAGE);
        match self.fixed_size {
            Some(size) => page.bytes[index * size..][..size].copy_from_slice(value.bytes),
            None => page.cells[index].set(value),
        }
        self.stamp(row, tick);
    }

    #[inline]
    pub(super) fn stamp(&mut self, row: usize, tick: Tick) {
        self.written_at = tick;
        self.stamps[row / PAGE].stamp(row % PAGE, tick);
    }

    /// Frees what a row that is no longer used has on the heap.
    pub(super) fn clear(&mut self, row: usize) {
        if let Some(Cell::Long(_)) = self.page(row).cells.get(row % PAGE) {
            Arc::make_mut(&mut self.pages.to_mut()[row / PAGE]).cells[row % PAGE] = Cell::default();
        }
    }

    #[inline]
    fn page(&self, row: usize) -> &Page {
        self.pages.get(row / PAGE).expect("a row that is in use has a page")
    }
}
