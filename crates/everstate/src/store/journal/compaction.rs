//! Merges the undos between two points that thinning has made neighbours, into one for each key.

use super::{
    PieceInfo, Point, PointInfo, Span, Tables,
    codec::Malformed,
    piece::{PieceWriter, read_piece},
    undo::{self, Undos},
};
use crate::store::StoreError;

/// One step reads pieces until it has had this many stored bytes.
const STEP_SIZE: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct Compaction {
    /// The points whose undos become those of the last. From point 0, they lead to no point, and are dropped.
    gap: Span,
    /// The pieces that have any undo in the gap, in order.
    pieces: Vec<PieceInfo>,
    read: usize,
    merged: Undos,
    /// The new pieces. Those of the gap are added once all has been read.
    output: Vec<(Span, Vec<u8>)>,
}

impl Compaction {
    /// Finds the oldest gap that is not merged yet. The undos from `frontier` on are not all in pieces.
    pub(super) fn find(
        points: &[PointInfo],
        pieces: &[PieceInfo],
        frontier: Point,
    ) -> Option<Self> {
        let oldest = Span {
            first: Point(0),
            last: points.first()?.point.min(Point(frontier.0.saturating_sub(1))),
        };
        let later = points
            .array_windows()
            .map(|[before, point]| Span { first: Point(before.point.0 + 1), last: point.point });
        let gaps = [oldest].into_iter().chain(later.filter(|gap| gap.first < gap.last));
        gaps.take_while(|gap| gap.last < frontier).find_map(|gap| {
            let overlaps =
                |piece: &&PieceInfo| piece.span.first <= gap.last && piece.span.last >= gap.first;
            let pieces = Vec::from_iter(pieces.iter().filter(overlaps).copied());
            let is_due = |piece: &PieceInfo| gap == oldest || piece.span != Span::of(gap.last);
            let (merged, output) = Default::default();
            pieces.iter().any(is_due).then_some(Self { gap, pieces, read: 0, merged, output })
        })
    }

    pub(super) fn has_read_all(&self) -> bool {
        self.read == self.pieces.len()
    }

    /// Reads some more pieces. Fails with [`StoreError::Changed`] if one has been replaced meanwhile.
    pub(super) fn read(&mut self, tables: &mut dyn Tables) -> Result<(), StoreError> {
        let mut size = 0;
        while size < STEP_SIZE
            && let Some(&piece) = self.pieces.get(self.read)
        {
            if !(self.is_dropped() && piece.span.last <= self.gap.last) {
                let bytes = tables.piece(piece.id)?.ok_or_else(replaced)?;
                if self.split(&bytes).is_err() {
                    return Err(StoreError::backend(Damaged(piece.span.last, piece.id)));
                }
                size += piece.size;
            }
            self.read += 1;
        }
        if self.has_read_all() {
            let ((undos, layouts), mut piece) =
                (std::mem::take(&mut self.merged).into_sorted(), PieceWriter::default());
            for (key, undo) in undos.iter().filter(|(_, undo)| !undo.is_void()) {
                piece.push(key, self.gap.last, undo, &layouts);
                if piece.is_full() {
                    self.output.extend(piece.finish());
                }
            }
            self.output.extend(piece.finish());
        }
        Ok(())
    }

    /// Replaces the pieces. Fails with [`StoreError::Changed`] if one has been replaced meanwhile.
    pub(super) fn write(&self, tables: &mut dyn Tables) -> Result<(), StoreError> {
        tables.lock_notes()?;
        let ids = Vec::from_iter(self.pieces.iter().map(|piece| piece.id));
        if tables.delete_pieces(&ids)? != ids.len() {
            return Err(replaced());
        }
        self.output.iter().try_for_each(|(span, bytes)| tables.add_piece(*span, bytes))
    }

    fn is_dropped(&self) -> bool {
        self.gap.first == Point(0)
    }

    /// Merges a piece's undos in the gap. Those before it and those after it become a piece each.
    fn split(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let (gap, is_dropped, mut outside) = (self.gap, self.is_dropped(), Vec::new());
        let Undos { by_key, layouts } = &mut self.merged;
        read_piece(bytes, layouts, |key, point, undo| {
            if point < gap.first || point > gap.last {
                outside.push((key.to_owned(), point, undo.clone()));
            } else if !is_dropped {
                undo::add(by_key, key, undo)?;
            }
            Ok(())
        })?;
        let mut sides = [PieceWriter::default(), PieceWriter::default()];
        for (key, point, undo) in outside {
            sides[usize::from(point > gap.last)].push(&key, point, &undo, layouts);
        }
        self.output.extend(sides.iter_mut().filter_map(PieceWriter::finish));
        Ok(())
    }
}

/// A piece that cannot be read, which ends at this point and has this id. No earlier point can be read either.
#[derive(Debug, thiserror::Error)]
#[error("the history before point {0} is damaged")]
pub(super) struct Damaged(pub(super) Point, pub(super) i64);

fn replaced() -> StoreError {
    StoreError::Changed("the history".into())
}
