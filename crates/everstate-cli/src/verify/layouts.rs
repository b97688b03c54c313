//! Checks each distinct layout once.

use std::collections::HashMap;

use everstate::record::{Layout, LayoutError};

/// A world has few layouts, but nothing stops each record from having its own.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Layouts(HashMap<Layout, Result<(), LayoutError>>);

impl Layouts {
    pub(super) fn check(&mut self, layout: &Layout) -> Result<(), LayoutError> {
        if self.0.len() == REMEMBERED {
            self.0.clear();
        }
        self.0.entry(layout.clone()).or_insert_with(|| layout.check()).clone()
    }
}
