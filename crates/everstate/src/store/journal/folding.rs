//! Writes the changes of a tail into their rows, and keeps what they replace in the history.

use std::ops::ControlFlow;

use super::{Folded, Link, Point, Transaction, cells::Layouts, piece::PieceWriter};
use crate::{
    record::Record,
    store::{Select, StoreError},
};

/// How many rows are in memory at a time.
pub(super) const BATCH: usize = 1024;

/// How many rows one step of a fold writes. A checkpoint or a load waits for at most one step.
const STEP: usize = 4 * BATCH;

impl Transaction<'_> {
    /// Locks and folds the rows of these keys, and returns their records in the order of their keys.
    pub(crate) fn settle(&mut self, keys: &[String]) -> Result<Vec<Record>, StoreError> {
        let Self { tables, tails } = self;
        let mut rows = tables.lock_rows(keys)?;
        // With the rows locked, the tails have all that their writers have committed for them.
        if rows.iter().any(|(_, link)| link.is_some()) {
            tails.refresh(*tables)?;
        }
        let (mut piece, mut layouts, mut folded) =
            (PieceWriter::default(), Layouts::default(), Vec::new());
        for (record, link) in &mut rows {
            let Some(link) = *link else { continue };
            tails.load(*tables, link)?;
            let old_version = record.version;
            let changes = tails.changes(&record.key, Some(link));
            for change in &changes {
                let undo = change.apply_undoably(record, &mut layouts);
                piece.push(&record.key, change.point, &undo, &layouts);
            }
            if piece.is_full() {
                piece.store(*tables)?;
            }
            if !changes.is_empty() {
                folded.push(Folded {
                    record,
                    old_version,
                    link: Link { point: tails.end_of(link.writer), ..link },
                });
            }
        }
        if !folded.is_empty() {
            tables.fold(&folded)?;
        }
        piece.store(*tables)?;
        Ok(rows.into_iter().map(|(record, _)| record).collect())
    }

    /// Folds the rows that are about to be claimed, so that each has the version that a read gives.
    pub fn before_claim<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k str>,
    ) -> Result<(), StoreError> {
        self.tails.refresh(self.tables)?;
        self.tails.load_all(self.tables)?;
        let keys = Vec::from_iter(keys.filter(|key| self.tails.may_change(key)).map(str::to_owned));
        self.settle_all(&keys)
    }

    /// Locks and folds the rows of these keys.
    pub fn settle_all(&mut self, keys: &[String]) -> Result<(), StoreError> {
        keys.chunks(BATCH).try_for_each(|keys| self.settle(keys).map(drop))
    }
}

/// The folding of one tail, up to where it ended when that began.
#[derive(Debug)]
pub(super) struct Fold {
    writer: i64,
    through: Point,
    /// The keys that are left, with the next ones last.
    keys: Vec<String>,
}

impl Fold {
    /// The caller has refreshed the tails.
    pub(super) fn start(
        transaction: &mut Transaction<'_>,
        writer: i64,
    ) -> Result<Self, StoreError> {
        let Transaction { tables, tails } = transaction;
        tails.load(*tables, Link { writer, point: Point(0) })?;
        let mut keys = Vec::new();
        if tails.is_damaged(writer) {
            tables.rows(Select::All, "", &mut |record, link| {
                keys.extend(link.filter(|link| link.writer == writer).map(|_| record.key));
                ControlFlow::Continue(())
            })?;
        } else {
            keys.extend(tails.keys(Some(writer), Point(0)).map(str::to_owned));
        }
        keys.sort_unstable_by(|a, b| b.cmp(a));
        Ok(Self { writer, through: tails.end_of(writer), keys })
    }

    /// Folds the next rows, and returns whether any is damaged. The last step also deletes the entries.
    pub(super) fn step(&self, transaction: &mut Transaction<'_>) -> Result<bool, StoreError> {
        let (rest, mut has_damage) = (self.keys.len().saturating_sub(STEP), false);
        for keys in self.keys[rest..].rchunks(BATCH) {
            has_damage |= transaction.settle(keys)?.iter().any(|record| record.damage().is_some());
        }
        if rest == 0 {
            transaction.tables.delete_entries(self.writer, self.through)?;
        }
        Ok(has_damage)
    }

    /// Returns what is left once a step has committed.
    pub(super) fn after_step(mut self) -> Option<Self> {
        self.keys.truncate(self.keys.len().saturating_sub(STEP));
        (!self.keys.is_empty()).then_some(self)
    }
}
