//! How to take a record back to before one or more points.

use foldhash::HashMap;

use super::{
    Point, Tables,
    cells::{self, Cell, Layouts, put_cell, put_references},
    codec::Malformed,
    piece::read_piece,
};
use crate::{
    record::{Epoch, Record},
    store::StoreError,
};

/// What an undo's cells apply to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    /// Nothing, since the key had no record.
    Absent,
    /// The record as it was afterwards.
    Later,
    /// A blank record at this epoch, since the record was deleted.
    Blank(Epoch),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Undo {
    pub(super) base: Base,
    /// Whether the key had no record afterwards.
    pub(super) ends_absent: bool,
    pub(super) version: u64,
    pub(super) saved_at: i64,
    pub(super) cells: Vec<u8>,
}

impl Undo {
    pub(super) const CREATION: Self =
        Self { base: Base::Absent, ends_absent: false, version: 0, saved_at: 0, cells: Vec::new() };

    /// The undo that restores these cells, and the version and the time that `before` has.
    pub(super) fn of_cells(before: &Record, cells: Vec<u8>) -> Self {
        let (version, saved_at) = (before.version, before.saved_at);
        Self { base: Base::Later, ends_absent: false, version, saved_at, cells }
    }

    /// Returns `None` if the key had no record before, and has none after.
    pub(super) fn between(
        before: Option<&Record>,
        after: Option<&Record>,
        layouts: &mut Layouts,
    ) -> Option<Self> {
        let Some(before) = before else { return after.map(|_| Self::CREATION) };
        let (base, cells) = match after {
            Some(after) => (Base::Later, cells::difference(after, before, layouts)),
            None => {
                (Base::Blank(before.epoch), cells::difference(&Record::new(""), before, layouts))
            }
        };
        Some(Self { base, ends_absent: after.is_none(), ..Self::of_cells(before, cells) })
    }

    /// Extends this undo over the key's next change.
    pub(super) fn extend(&mut self, next: &Self) -> Result<(), Malformed> {
        self.ends_absent = next.ends_absent;
        match (self.base, next.base) {
            (Base::Later, Base::Later | Base::Blank(_)) => {
                (self.base, self.cells) = (next.base, cells::combine(&next.cells, &self.cells)?);
            }
            (Base::Blank(epoch), Base::Blank(later)) => self.base = Base::Blank(epoch.max(later)),
            _ => {}
        }
        Ok(())
    }

    /// Whether the record was created and then deleted, so that there is nothing to undo.
    pub(super) fn is_void(&self) -> bool {
        self.base == Base::Absent && self.ends_absent
    }

    /// Whether undoing can put the record in another container, carrier or parent, or bring it back.
    pub(crate) fn moves(&self) -> bool {
        let is_place = |(cell, _): (Cell, _)| (Cell::SCOPE..=Cell::FLAGS).contains(&cell);
        self.base != Base::Later || cells::cells(&self.cells).map_while(Result::ok).any(is_place)
    }

    /// Returns the record as it was, given the `later` one. The epoch stays the latest that is known.
    pub(crate) fn apply(
        &self,
        key: &str,
        later: Option<Record>,
        layouts: &Layouts,
    ) -> Option<Record> {
        let mut record = match self.base {
            Base::Absent => return None,
            Base::Later => later?,
            Base::Blank(epoch) => {
                let epoch = later.map_or(epoch, |later| later.epoch.max(epoch));
                Record { epoch, ..Record::new(key) }
            }
        };
        (record.version, record.saved_at) = (self.version, self.saved_at);
        if cells::apply(&mut record, &self.cells, layouts).is_err() {
            record.mark_damaged("its history does not fit its row");
        }
        Some(record)
    }

    /// The key of the parent that this undo restores, if it restores one.
    pub(crate) fn parent(&self) -> Option<&str> {
        let mut cells = cells::cells(&self.cells).map_while(Result::ok);
        str::from_utf8(cells.find(|(cell, _)| *cell == Cell::PARENT)?.1).ok()
    }

    /// The keys that the record referred to, if that has changed.
    pub(crate) fn targets(&self) -> Vec<String> {
        let found = cells::cells(&self.cells).flatten().find(|&(cell, _)| cell == Cell::REFERENCES);
        let references = found.and_then(|(_, bytes)| cells::read_references(bytes).ok());
        references.into_iter().flatten().map(|reference| reference.key).collect()
    }

    /// Blanks each reference to a forgotten key, and gives `stand_in` in place of such a parent or carrier.
    /// Returns whether there was any.
    pub(crate) fn forget(
        &mut self,
        is_forgotten: impl Fn(&str) -> bool,
        stand_in: &str,
    ) -> Result<bool, Malformed> {
        let mut list = Vec::new();
        for found in cells::cells(&self.cells) {
            match found? {
                (cell @ (Cell::PARENT | Cell::CARRIER), key)
                    if str::from_utf8(key).is_ok_and(&is_forgotten) =>
                {
                    put_cell(&mut list, cell, stand_in.as_bytes());
                }
                (Cell::REFERENCES, bytes) => {
                    let (mut references, mut bytes) = (cells::read_references(bytes)?, Vec::new());
                    for reference in references.iter_mut().filter(|link| is_forgotten(&link.key)) {
                        (reference.key, reference.birth) = Default::default();
                    }
                    put_references(&mut bytes, &references);
                    put_cell(&mut list, Cell::REFERENCES, &bytes);
                }
                (cell, bytes) => put_cell(&mut list, cell, bytes),
            }
        }
        Ok(std::mem::replace(&mut self.cells, list) != self.cells)
    }
}

/// One undo for each key, over a range of points.
#[derive(Debug, Default)]
pub(crate) struct Undos {
    pub(crate) by_key: HashMap<String, Undo>,
    pub(crate) layouts: Layouts,
}

impl Undos {
    /// Gathers all that takes the wanted rows back to a point.
    pub(crate) fn since(
        tables: &mut dyn Tables,
        point: Point,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self, StoreError> {
        let Self { mut by_key, mut layouts } = Self::default();
        for piece in tables.pieces(point)? {
            let bytes = tables.piece(piece.id)?.ok_or(Malformed)?;
            read_piece(&bytes, &mut layouts, |key, at, undo| match at > point && is_wanted(key) {
                true => add(&mut by_key, key, undo),
                false => Ok(()),
            })?;
        }
        Ok(Self { by_key, layouts })
    }

    /// Returns a key's record as it was, given its row.
    pub(crate) fn apply(&self, key: &str, row: Option<Record>) -> Option<Record> {
        match self.by_key.get(key) {
            Some(undo) => undo.apply(key, row, &self.layouts),
            None => row,
        }
    }

    /// Returns the undos in the order of their keys.
    pub(crate) fn into_sorted(self) -> (Vec<(String, Undo)>, Layouts) {
        let mut all = Vec::from_iter(self.by_key);
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        (all, self.layouts)
    }
}

/// Adds a key's next undo.
pub(super) fn add(
    by_key: &mut HashMap<String, Undo>,
    key: &str,
    undo: &Undo,
) -> Result<(), Malformed> {
    match by_key.get_mut(key) {
        Some(earlier) => earlier.extend(undo)?,
        None => _ = by_key.insert(key.to_owned(), undo.clone()),
    }
    Ok(())
}
