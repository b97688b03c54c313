//! Arrays in pages that a cut shares until the ledger writes to them.

use std::{mem, sync::Arc};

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

    pub(super) fn get_mut(&mut self, index: usize) -> &mut T {
        let pages = self.pages.to_mut();
        if pages.len() <= index / PAGE {
            pages.resize(index / PAGE + 1, None);
        }
        let page =
            pages[index / PAGE].get_or_insert_with(|| vec![self.vacant.clone(); PAGE].into());
        &mut Arc::make_mut(page)[index % PAGE]
    }

    pub(super) fn share(&mut self) -> Self {
        Self { pages: self.pages.share(), vacant: self.vacant.clone() }
    }
}
