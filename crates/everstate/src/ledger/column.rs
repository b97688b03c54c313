//! One field's values, for every entity that has its component.

mod page;
mod stamps;

pub(super) use self::stamps::Stamping;
use self::{page::Page, stamps::Stamps};
use super::paged::{PAGE, Pages, Shared, own};
use crate::{
    Tick,
    schema::Field,
    value::{Cell, Encoded},
};

#[derive(Debug, Default)]
pub(super) struct Column {
    /// What a new page starts as.
    blank: Page,
    pages: Pages<Shared<Page>>,
    len: usize,
    /// Cuts do not need the stamps, so the stamps are never copied.
    stamps: Stamps,
    /// When any of its values last changed.
    pub(super) written_at: Tick,
    /// Whether any value has ever been too long to fit in a `Cell` without allocating.
    has_long: bool,
}

impl Column {
    pub(super) fn new(field: &Field, stamping: Stamping) -> Self {
        Self { blank: Page::blank(field), stamps: Stamps::new(stamping), ..Self::default() }
    }

    /// Returns a column that shares this column's values, and has no stamps.
    pub(super) fn share(&mut self) -> Self {
        let (blank, stamps) = (self.blank.clone(), Stamps::default());
        Self { blank, pages: self.pages.share(), stamps, ..*self }
    }

    /// Copies each page that is shared with another column.
    #[cfg(feature = "files")]
    pub(super) fn unshare(&mut self) {
        self.pages.to_mut().iter_mut().for_each(|page| _ = own(page));
    }

    /// Whether every value is known to fit in a `Cell` without allocating.
    pub(super) fn is_short(&self) -> bool {
        !self.has_long
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> Encoded<'_> {
        self.page(row).get(row % PAGE)
    }

    /// Appends the bytes of these rows to `out`, copying consecutive rows at once. The values have a fixed size.
    pub(super) fn append(&self, rows: &[u32], out: &mut Vec<u8>) {
        for run in
            rows.chunk_by(|&row, &next| next == row + 1 && !(next as usize).is_multiple_of(PAGE))
        {
            let first = run[0] as usize;
            out.extend_from_slice(self.page(first).run(first % PAGE, run.len()));
        }
    }

    /// Prefetches the row's value and stamp. The result depends on both, so that the reads are not optimized out.
    #[inline]
    pub(super) fn probe(&self, row: usize) -> usize {
        let first = self.get(row).bytes.first();
        usize::from(first.copied().unwrap_or_default()) ^ self.changed_at(row).0 as usize
    }

    #[inline]
    pub(super) fn changed_at(&self, row: usize) -> Tick {
        self.stamps.get(row)
    }

    /// No row has [changed](Self::changed_at) later than this.
    #[inline]
    pub(super) fn last_change(&self) -> Tick {
        self.stamps.latest()
    }

    /// Gives a row its first value. The row must have been [cleared](Self::clear), or be just past the end.
    #[inline]
    pub(super) fn insert(&mut self, row: usize, value: Encoded<'_>, tick: Tick) {
        if row == self.len {
            return self.extend(1, std::iter::once(value), tick);
        }
        self.overwrite(row, value);
        self.stamps.note_inserts(row..row + 1, tick);
    }

    /// Gives first values to the `reused` rows, and then to `added` rows at the end.
    pub(super) fn insert_all<'v>(
        &mut self,
        reused: &[u32],
        added: usize,
        mut values: impl Iterator<Item = Encoded<'v>>,
        tick: Tick,
    ) {
        for (&row, value) in reused.iter().zip(&mut values) {
            self.insert(row as usize, value, tick);
        }
        self.extend(added, values, tick);
    }

    /// Appends the first `count` of `values`.
    #[inline]
    fn extend<'v>(
        &mut self,
        count: usize,
        mut values: impl Iterator<Item = Encoded<'v>>,
        tick: Tick,
    ) {
        let (pages, end) = (self.pages.to_mut(), self.len + count);
        while self.len < end {
            if self.len.is_multiple_of(PAGE) {
                // A column that has filled one page is likely to fill the next.
                pages.push(self.blank.with_room(if self.len == 0 { 0 } else { PAGE }).into());
            }
            let more = (end - self.len).min(PAGE - self.len % PAGE);
            let page = own(&mut pages[self.len / PAGE]);
            for value in values.by_ref().take(more) {
                self.has_long |= Cell::is_long(value);
                page.push(value);
            }
            self.stamps.note_inserts(self.len..self.len + more, tick);
            self.len += more;
        }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, row: usize, value: Encoded<'_>, tick: Tick) {
        self.overwrite(row, value);
        self.stamp(row, tick);
    }

    /// Like [`set`](Self::set), for a change that is not going to be sent.
    #[inline(always)]
    pub(super) fn overwrite(&mut self, row: usize, value: Encoded<'_>) {
        self.has_long |= Cell::is_long(value);
        own(&mut self.pages.to_mut()[row / PAGE]).set(row % PAGE, value);
    }

    #[inline]
    pub(super) fn stamp(&mut self, row: usize, tick: Tick) {
        self.written_at = tick;
        self.stamps.note_change(row, tick);
    }

    /// Frees the heap allocation of a row that has gone out of use.
    pub(super) fn clear(&mut self, row: usize) {
        if self.has_long && self.page(row).has_heap(row % PAGE) {
            own(&mut self.pages.to_mut()[row / PAGE]).free(row % PAGE);
        }
    }

    #[inline(always)]
    fn page(&self, row: usize) -> &Page {
        self.pages.get(row / PAGE).expect("a row that is in use has a page")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Handle, value::Link};

    fn value(random: &mut fastrand::Rng, blank: &Page, is_tame: bool) -> Cell {
        let target = Handle { index: random.u32(..), generation: random.u32(..) };
        let mut bytes = Vec::from_iter((0..40).map(|_| random.u8(..)));
        let (size, links) = match (blank, random.u8(..if is_tame { 2 } else { 5 })) {
            (&Page::Fixed { size, .. }, _) => (size, vec![]),
            (_, 0) => return Cell::new(Encoded { bytes: &[0xff; 4], links: &[] }),
            (_, 1) => {
                return Cell::new(Encoded { bytes: &[0; 4], links: &[Link { offset: 0, target }] });
            }
            (_, 2) => (4, vec![Link { offset: 0, target }]),
            (_, 3) => (random.usize(..40), vec![]),
            _ => (8, vec![Link { offset: 4, target }]),
        };
        bytes.truncate(size);
        Cell::new(Encoded { bytes: &bytes, links: &links })
    }

    #[test]
    fn each_kind_of_page_holds_what_a_list_of_cells_would_and_a_cut_keeps_it() {
        let fixed = [0, 1, 3, 12, 28].map(|size| Page::Fixed { size, bytes: Vec::new() });
        let blanks = fixed.into_iter().chain([Page::References(Vec::new()), Page::default()]);
        for (seed, blank) in (0..).zip(blanks) {
            let (mut random, mut model) = (fastrand::Rng::with_seed(seed), Vec::new());
            let stamps = Stamps::new(Stamping::Changes);
            let mut column = Column { blank: blank.clone(), stamps, ..Column::default() };
            let (mut cuts, mut changes) = (Vec::new(), Vec::new());
            for step in 1..3000 {
                let cell = value(&mut random, &blank, step < 2000 || step % 50 != 0);
                let row = random.usize(..=model.len() * 2).min(model.len());
                if row == model.len() {
                    column.insert(row, cell.get(), Tick(step));
                    model.push(cell);
                } else {
                    column.set(row, cell.get(), Tick(step));
                    model[row] = cell;
                    changes.retain(|&(other, _)| other != row);
                    changes.push((row, Tick(step)));
                }
                cuts.extend((step % 700 == 0).then(|| (column.share(), model.clone())));
            }
            assert!(model.len() > 2 * PAGE);
            assert!(changes.iter().all(|&(row, tick)| column.changed_at(row) == tick));
            for (column, model) in cuts.into_iter().chain([(column, model)]) {
                assert!((0..model.len()).all(|row| column.get(row) == model[row].get()), "{seed}");
            }
        }
    }
}
