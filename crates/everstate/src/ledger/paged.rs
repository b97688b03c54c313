//! An array in pages that copies share until one of them writes.

use std::sync::Arc;

pub(super) const PAGE: usize = 512;

/// Holds `T::default()` wherever nothing has been written, at no cost for a whole such page.
#[derive(Debug, Clone, Default)]
pub(super) struct Paged<T> {
    pages: Vec<Option<Arc<[T]>>>,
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
        if self.pages.len() <= index / PAGE {
            self.pages.resize(index / PAGE + 1, None);
        }
        let page =
            self.pages[index / PAGE].get_or_insert_with(|| vec![self.vacant.clone(); PAGE].into());
        &mut Arc::make_mut(page)[index % PAGE]
    }
}
