//! Arrays in pages that a cut shares until the ledger writes to them.

use std::{array, mem};

// Unlike std's `Arc`, this has no weak count, so checking that a page is not shared needs no atomic write.
pub(super) use triomphe::Arc as Shared;

pub(super) const PAGE: usize = 512;

/// Returns a page for writing, after copying it if a cut shares it.
#[inline]
pub(super) fn own<P: Clone>(page: &mut Shared<P>) -> &mut P {
    #[cold]
    #[inline(never)]
    fn copy<P: Clone>(page: &mut Shared<P>) {
        *page = Shared::new(P::clone(page));
    }

    if !page.is_unique() {
        copy(page);
    }
    Shared::get_mut(page).expect("nothing else has it now")
}

/// A list of pages. A cut shares the list too, so taking a cut does no work for each page.
#[derive(Debug)]
pub(super) struct Pages<P> {
    /// Empty while the list is shared.
    own: Vec<P>,
    shared: Option<Shared<Vec<P>>>,
}

impl<P> Default for Pages<P> {
    fn default() -> Self {
        Self { own: Vec::new(), shared: None }
    }
}

impl<P: Clone> Pages<P> {
    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&P> {
        self.own.get(index).or_else(|| self.shared.as_ref()?.get(index))
    }

    #[inline]
    pub(super) fn to_mut(&mut self) -> &mut Vec<P> {
        if self.shared.is_some() {
            self.unshare();
        }
        &mut self.own
    }

    pub(super) fn share(&mut self) -> Self {
        let shared = self.shared.get_or_insert_with(|| mem::take(&mut self.own).into());
        Self { own: Vec::new(), shared: Some(shared.clone()) }
    }

    #[cold]
    fn unshare(&mut self) {
        self.own = self.shared.take().map(Shared::unwrap_or_clone).unwrap_or_default();
    }
}

/// A sparse array in which unwritten items read as `vacant`. A page that was never written takes no memory.
#[derive(Debug, Default)]
pub(super) struct Paged<T> {
    pages: Pages<Option<Shared<[T; PAGE]>>>,
    vacant: T,
}

impl<T: Clone> Paged<T> {
    pub(super) fn filled_with(vacant: T) -> Self {
        Self { pages: Pages::default(), vacant }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &T {
        self.page(index / PAGE).map_or(&self.vacant, |page| &page[index % PAGE])
    }

    /// Returns the items from `number * PAGE` on, or `None` if that page was never written.
    #[inline]
    fn page(&self, number: usize) -> Option<&[T; PAGE]> {
        self.pages.get(number)?.as_deref()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, index: usize) -> &mut T {
        let (pages, number) = (self.pages.to_mut(), index / PAGE);
        if pages.get(number).is_none_or(Option::is_none) {
            Self::add_page(pages, number, &self.vacant);
        }
        &mut own(pages[number].as_mut().expect("it is there now"))[index % PAGE]
    }

    /// Replaces an item with `vacant` and returns it, without allocating a page.
    pub(super) fn take(&mut self, index: usize) -> T {
        let vacant = self.vacant.clone();
        match self.page(index / PAGE) {
            Some(_) => mem::replace(self.get_mut(index), vacant),
            None => vacant,
        }
    }

    pub(super) fn share(&mut self) -> Self {
        Self { pages: self.pages.share(), vacant: self.vacant.clone() }
    }

    #[cold]
    #[inline(never)]
    fn add_page(pages: &mut Vec<Option<Shared<[T; PAGE]>>>, number: usize, vacant: &T) {
        pages.resize(pages.len().max(number + 1), None);
        pages[number] = Some(Shared::new(array::from_fn(|_| vacant.clone())));
    }
}
