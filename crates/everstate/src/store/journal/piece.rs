//! A piece of the history: some layouts, and then undos, each with its key and its point.
//!
//! A key's undos are in the order of their points, within a piece and from one piece to the next.

use std::collections::BTreeMap;

use super::{
    Point, Span, Tables,
    cells::{Cell, Layouts, cells},
    codec::{Malformed, Reader, put_bytes, put_difference, put_key},
    undo::{Base, Undo},
};
use crate::{
    record::{Epoch, Layout},
    store::StoreError,
    varint,
};

/// A piece ends with the undo that takes it to this many bytes.
const FULL_SIZE: usize = 4 << 20;

/// Each undo's numbers are written as differences from those of the undo before.
#[derive(Debug, Default)]
struct Previous {
    key: Vec<u8>,
    point: i64,
    version: i64,
    saved_at: i64,
}

#[derive(Debug, Default)]
pub(crate) struct PieceWriter {
    undos: Vec<u8>,
    layouts: BTreeMap<Vec<u8>, Layout>,
    previous: Previous,
    span: Option<Span>,
}

impl PieceWriter {
    /// `layouts` has any layout that the undo restores.
    pub(crate) fn push(&mut self, key: &str, point: Point, undo: &Undo, layouts: &Layouts) {
        let Self { undos: out, previous, span, .. } = self;
        let Span { first, last } = span.unwrap_or(Span::of(point));
        *span = Some(Span { first: first.min(point), last: last.max(point) });
        put_key(out, &mut previous.key, key);
        put_difference(out, &mut previous.point, point.0.cast_signed());
        let base = match undo.base {
            Base::Absent => 0,
            Base::Later => 1,
            Base::Blank(epoch) => 2 + u64::from(epoch.0),
        };
        varint::put(out, base << 1 | u64::from(undo.ends_absent));
        if undo.base != Base::Absent {
            put_difference(out, &mut previous.version, undo.version.cast_signed());
            put_difference(out, &mut previous.saved_at, undo.saved_at);
            put_bytes(out, &undo.cells);
        }
        let mut cells = cells(&undo.cells).map_while(Result::ok);
        if let Some((Cell::LAYOUT, hash)) = cells.find(|(cell, _)| *cell >= Cell::LAYOUT)
            && !self.layouts.contains_key(hash)
            && let Ok(layout) = layouts.get(hash)
        {
            self.layouts.insert(hash.to_vec(), layout.clone());
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.undos.len() >= FULL_SIZE
    }

    /// Returns the piece, unless it is empty, and starts another.
    pub(crate) fn finish(&mut self) -> Option<(Span, Vec<u8>)> {
        let (Self { undos, layouts, span, .. }, mut bytes) = (std::mem::take(self), Vec::new());
        varint::put(&mut bytes, layouts.len() as u64);
        for layout in layouts.values() {
            put_bytes(&mut bytes, layout.as_json().as_bytes());
        }
        bytes.extend(undos);
        Some((span?, bytes))
    }

    /// Adds the piece to the history, unless it is empty, and starts another.
    pub(crate) fn store(&mut self, tables: &mut dyn Tables) -> Result<(), StoreError> {
        self.finish().map_or(Ok(()), |(span, bytes)| tables.add_piece(span, &bytes))
    }
}

/// Adds a piece's layouts to `layouts`, and calls `visit` with each of its undos.
pub(crate) fn read_piece(
    bytes: &[u8],
    layouts: &mut Layouts,
    mut visit: impl FnMut(&str, Point, &Undo) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let (mut reader, mut previous, mut undo) = (Reader(bytes), Previous::default(), Undo::CREATION);
    for _ in 0..reader.number::<u64>()? {
        layouts.add_json(reader.text()?)?;
    }
    while !reader.is_empty() {
        let key = reader.key(&mut previous.key)?;
        let point = Point(reader.difference(&mut previous.point)?.cast_unsigned());
        let kind: u64 = reader.number()?;
        undo.ends_absent = kind & 1 == 1;
        undo.base = match kind >> 1 {
            0 => Base::Absent,
            1 => Base::Later,
            base => Base::Blank(Epoch((base - 2).try_into().map_err(|_| Malformed)?)),
        };
        undo.cells.clear();
        if undo.base != Base::Absent {
            undo.version = reader.difference(&mut previous.version)?.cast_unsigned();
            undo.saved_at = reader.difference(&mut previous.saved_at)?;
            undo.cells.extend_from_slice(reader.bytes()?);
        }
        visit(key, point, &undo)?;
    }
    Ok(())
}
