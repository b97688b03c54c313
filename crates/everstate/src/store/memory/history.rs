//! The journal and the history of a store in memory.

use std::{collections::BTreeMap, sync::Arc};

use crate::store::journal::{
    Extent, IndexRange, IndexValue, Origin, PieceInfo, Point, PointInfo, Span,
};

/// A transaction works on a clone, which shares all of the bytes.
#[derive(Debug, Clone, Default)]
pub(super) struct HistoryTables {
    /// Each entry with its writer, in the order of their points.
    pub(super) entries: Vec<(i64, PointInfo, Arc<[u8]>)>,
    pub(super) points: Vec<PointInfo>,
    pub(super) pieces: Vec<(PieceInfo, Arc<[u8]>)>,
    pub(super) notes: BTreeMap<String, Arc<[u8]>>,
    /// The index, by key and field.
    pub(super) index: Arc<BTreeMap<(String, String), IndexValue>>,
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

    pub(super) fn find_index(&self, range: &IndexRange<'_>) -> Vec<String> {
        let [least, most] = range.ends.each_ref().map(|end| end.as_ref().map(IndexValue::place));
        let of_field = self
            .index
            .iter()
            .filter(|((_, field), value)| field == range.field && **value != IndexValue::default());
        let mut found = Vec::from_iter(of_field.map(|((key, _), value)| (value.place(), key)));
        found.retain(|(place, _)| {
            least.is_none_or(|least| least <= *place) && most.is_none_or(|most| *place <= most)
        });
        found.sort_by(|one, other| one.partial_cmp(other).expect("an index has no NaN"));
        if range.is_descending {
            found.reverse();
        }
        found.into_iter().skip(range.skip).take(range.count).map(|(_, key)| key.clone()).collect()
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
