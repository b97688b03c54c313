//! Arrays in pages that a cut shares until the ledger writes to them.

use std::{iter, mem, sync::Arc};

pub(super) const PAGE: usize = 512;

/// A list of pages. A cut shares the list too, so that it costs nothing for each page.
#[derive(Debug)]
pub(super) struct Pages<P> {
    /// Empty while the list is shared.
    own: Vec<P>,
    shared: Option<Arc<Vec<P>>>,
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
        self.own = self.shared.take().map(Arc::unwrap_or_clone).unwrap_or_default();
    }
}

/// Holds `T::default()` wherever nothing has been written, at no cost for a whole such page.
#[derive(Debug, Default)]
pub(super) struct Paged<T> {
    pages: Pages<Option<Arc<[T]>>>,
    vacant: T,
}

impl<T: Clone> Paged<T> {
    #[inline]
    pub(super) fn get(&self, index: usize) -> &T {
        match self.pages.get(index / PAGE) {
            Some(Some(page)) => &page[index % PAGE],
            _ => &self.vacant,
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, index: usize) -> &mut T {
        &mut self.page_mut(index / PAGE)[index % PAGE]
    }

    /// It is quicker than `get_mut` where the indices follow one another.
    pub(super) fn set_all(&mut self, items: impl Iterator<Item = (usize, T)>) {
        let mut items = items.peekable();
        while let Some(number) = items.peek().map(|it| it.0 / PAGE) {
            let page = self.page_mut(number);
            while let Some((index, item)) = items.next_if(|it| it.0 / PAGE == number) {
                page[index % PAGE] = item;
            }
        }
    }

    #[inline]
    fn page_mut(&mut self, number: usize) -> &mut [T] {
        let pages = self.pages.to_mut();
        if pages.len() <= number {
            pages.resize(number + 1, None);
        }
        let vacant = || iter::repeat_n(self.vacant.clone(), PAGE).collect();
        Arc::make_mut(pages[number].get_or_insert_with(vacant))
    }

    pub(super) fn share(&mut self) -> Self {
        Self { pages: self.pages.share(), vacant: self.vacant.clone() }
    }
}
