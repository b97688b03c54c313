//! Many entities, as cells that each have a colour and a density.

use crate::ui::{index::RowId, palette::Colour};

pub(super) struct Raster {
    counts: Vec<u8>,
    /// For each cell, the highest hash among its entities' row ids, and that entity's group.
    winners: Vec<(u32, u32)>,
}

impl Raster {
    pub(super) fn new(cells: usize) -> Self {
        Self { counts: vec![0; cells], winners: vec![(0, 0); cells] }
    }

    /// A cell takes the colour of a pseudo-randomly chosen entity, so that a crowd shows each group in
    /// proportion, whatever the order of their keys.
    pub(super) fn add(&mut self, cell: usize, row: RowId, group: u32) {
        self.counts[cell] = self.counts[cell].saturating_add(1);
        self.winners[cell] = self.winners[cell].max((row.wrapping_mul(0x9e37_79b1), group));
    }

    /// Returns a byte for each cell. The low four bits are the colour. The high four are 0 for an empty cell, 1
    /// for one entity, and one more for each doubling up to 128.
    pub(super) fn cells(&self, colour: impl Fn(u32) -> Colour) -> impl Iterator<Item = u8> {
        self.counts.iter().zip(&self.winners).map(move |(count, winner)| {
            match count.checked_ilog2() {
                Some(doublings) => (doublings as u8 + 1) << 4 | colour(winner.1),
                None => 0,
            }
        })
    }
}
