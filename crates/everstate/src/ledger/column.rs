//! One field's values, for every entity that has its component.

use std::sync::Arc;

use super::paged::PAGE;
use crate::{
    Tick,
    value::{Cell, Encoded},
};

#[derive(Debug, Clone)]
pub(super) struct Column {
    /// Values of one size lie end to end. Any others are cells.
    fixed_size: Option<usize>,
    pages: Vec<Arc<Page>>,
}

#[derive(Debug, Clone, Default)]
struct Page {
    bytes: Vec<u8>,
    cells: Vec<Cell>,
    /// When each value changed, in ticks since `base`.
    stamps: Vec<u32>,
    base: u64,
}

impl Page {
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
        Self { fixed_size, pages: Vec::new() }
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Encoded<'_> {
        let (page, index) = (&self.pages[row / PAGE], row % PAGE);
        match self.fixed_size {
            Some(size) => Encoded { bytes: &page.bytes[index * size..][..size], links: &[] },
            None => page.cells[index].get(),
        }
    }

    pub(super) fn changed_at(&self, row: usize) -> Tick {
        let page = &self.pages[row / PAGE];
        Tick(page.base + u64::from(page.stamps[row % PAGE]))
    }

    /// Adds a row, to be set next.
    pub(super) fn push(&mut self) {
        if self.pages.last().is_none_or(|page| page.stamps.len() == PAGE) {
            self.pages.push(Arc::default());
        }
        let last = self.pages.len() - 1;
        let page = Arc::make_mut(&mut self.pages[last]);
        page.stamps.push(0);
        match self.fixed_size {
            Some(size) => page.bytes.resize(page.bytes.len() + size, 0),
            None => page.cells.push(Cell::default()),
        }
        if page.stamps.len() == PAGE {
            page.bytes.shrink_to_fit();
        }
    }

    #[inline]
    pub(super) fn set(&mut self, row: usize, value: Encoded<'_>, tick: Tick) {
        let (page, index) = (Arc::make_mut(&mut self.pages[row / PAGE]), row % PAGE);
        match self.fixed_size {
            Some(size) => page.bytes[index * size..][..size].copy_from_slice(value.bytes),
            None => page.cells[index].set(value),
        }
        page.stamp(index, tick);
    }

    pub(super) fn stamp(&mut self, row: usize, tick: Tick) {
        Arc::make_mut(&mut self.pages[row / PAGE]).stamp(row % PAGE, tick);
    }

    /// Frees what a row that is no longer used has on the heap.
    pub(super) fn clear(&mut self, row: usize) {
        if let Some(Cell::Long(_)) = self.pages[row / PAGE].cells.get(row % PAGE) {
            Arc::make_mut(&mut self.pages[row / PAGE]).cells[row % PAGE] = Cell::default();
        }
    }
}
