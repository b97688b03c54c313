//! The journal and the history of a store in memory.

use std::{collections::BTreeMap, sync::Arc};

use crate::store::journal::{Extent, Origin, PieceInfo, Point, PointInfo, Span};

/// A transaction works on a clone, which shares all of the bytes.
#[derive(Debug, Clone, Default)]
pub(super) struct HistoryTables {
    /// Each entry with its writer, in the order of their points.
    pub(super) entries: Vec<(i64, PointInfo, Arc<[u8]>)>,
    pub(super) points: Vec<PointInfo>,
    pub(super) pieces: Vec<(PieceInfo, Arc<[u8]>)>,
    pub(super) notes: BTreeMap<String, Arc<[u8]>>,
    last_piece: i64,
}

impl HistoryTables {
    pub(super) fn extents(&self) -> Vec<Extent> {
        let mut extents = BTreeMap::new();
        for &(writer, PointInfo { point, at, .. }, ref bytes) in &self.entries {
            let new = Extent { writer, span: Span::of(point), entries: 0, size: 0, since: at };
            let extent = extents.entry(writer).or_insert(new);
            extent.span.last = point;
            extent.entries += 1;
            extent.size += bytes.len() as u64;
        }
        extents.into_values().collect()
    }

    pub(super) fn add_point(&mut self, origin: Origin, at: i64) -> PointInfo {
        let point = Point(self.points.last().map_or(1, |last| last.point.0 + 1));
        *self.points.push_mut(PointInfo { point, at, origin })
    }

    pub(super) fn add_piece(&mut self, span: Span, bytes: &[u8]) {
        self.last_piece += 1;
        let index = self.pieces.partition_point(|(piece, _)| piece.span.last <= span.last);
        let piece = PieceInfo { id: self.last_piece, span, size: bytes.len() as u64 };
        self.pieces.insert(index, (piece, bytes.into()));
    }
}
