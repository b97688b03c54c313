//! Makes a point of each write: a checkpoint, a mending or an import.

use super::{
    Link, Origin, Point, PointInfo, Transaction, cells::Layouts, folding::BATCH, index::Indexer,
    piece::PieceWriter, undo::Undo,
};
use crate::{
    record::{Epoch, Record},
    store::{Checkpoint, KeyState, StoreError, is_entity_key},
};

/// The bytes of undos that wait for the transaction's end. More take the point early, and hold others up.
const WAITING_SIZE: usize = 4 << 20;

/// Keeps what one transaction's saves and deletes replace.
#[derive(Debug)]
pub struct Recorder {
    origin: Origin,
    point: Option<PointInfo>,
    waiting: Vec<(String, Undo)>,
    waiting_size: usize,
    layouts: Layouts,
    indexer: Option<Indexer>,
}

impl Recorder {
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            point: None,
            waiting: Vec::new(),
            waiting_size: 0,
            layouts: Layouts::default(),
            indexer: None,
        }
    }

    /// Folds the rows that these saves and deletes are about to replace, and notes how to undo that.
    pub fn note(
        &mut self,
        transaction: &mut Transaction<'_>,
        saves: &[Record],
        deletes: &[(String, Epoch)],
    ) -> Result<(), StoreError> {
        let saves = saves.iter().map(|record| (&record.key, Some(record)));
        let mut all = Vec::from_iter(saves.chain(deletes.iter().map(|(key, _)| (key, None))));
        all.retain(|(key, _)| is_entity_key(key));
        all.sort_by_key(|&(key, _)| key);
        for batch in all.chunks(BATCH) {
            let stored =
                transaction.settle(&Vec::from_iter(batch.iter().map(|(key, _)| (*key).clone())))?;
            let changes = batch.iter().map(|&(key, after)| {
                let before = stored.binary_search_by(|record| record.key.cmp(key)).ok();
                (key, before.map(|index| &stored[index]), after)
            });
            self.indexer(transaction)?.follow(transaction.tables, changes.clone())?;
            for (key, before, after) in changes {
                if let Some(undo) = Undo::between(before, after, &mut self.layouts) {
                    self.waiting_size += size_of::<(String, Undo)>() + key.len() + undo.cells.len();
                    self.waiting.push((key.clone(), undo));
                }
            }
            if self.waiting_size >= WAITING_SIZE {
                self.flush(transaction)?;
            }
        }
        Ok(())
    }

    /// Returns the transaction's point, unless it has changed no entity. With workers, other commits wait from
    /// here until this one has ended, so this is to be its last work.
    pub fn finish(
        mut self,
        transaction: &mut Transaction<'_>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Option<Point>, StoreError> {
        let journaled = checkpoint.and_then(|checkpoint| checkpoint.journaled.as_ref());
        let journaled = journaled.filter(|journaled| journaled.changed > 0);
        if let Some(journaled) = journaled {
            self.indexer(transaction)?.follow_entry(transaction.tables, journaled)?;
        }
        self.flush(transaction)?;
        if let Some(journaled) = journaled {
            let (point, writer) = (self.point(transaction)?, writer(transaction)?);
            transaction.tables.add_entry(writer, point, &journaled.entry)?;
        }
        Ok(self.point.map(|info| info.point))
    }

    fn indexer(&mut self, transaction: &mut Transaction<'_>) -> Result<&mut Indexer, StoreError> {
        let indexer = self.indexer.take().map_or_else(|| Indexer::new(transaction.tables), Ok)?;
        Ok(self.indexer.insert(indexer))
    }

    fn point(&mut self, transaction: &mut Transaction<'_>) -> Result<PointInfo, StoreError> {
        let point = self.point.map_or_else(|| transaction.tables.add_point(self.origin), Ok)?;
        Ok(*self.point.insert(point))
    }

    fn flush(&mut self, transaction: &mut Transaction<'_>) -> Result<(), StoreError> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let (point, mut piece) = (self.point(transaction)?.point, PieceWriter::default());
        for (key, undo) in self.waiting.drain(..) {
            piece.push(&key, point, &undo, &self.layouts);
            if piece.is_full() {
                piece.store(transaction.tables)?;
            }
        }
        (self.waiting_size, self.layouts) = Default::default();
        piece.store(transaction.tables)
    }
}

fn writer(transaction: &Transaction<'_>) -> Result<i64, StoreError> {
    transaction.tables.writer().ok_or_else(|| StoreError::backend("only a writer has a journal"))
}

impl Transaction<'_> {
    /// Writes a checkpoint's saves and deletes. The caller [finishes](Recorder::finish) the recorder.
    pub fn commit(&mut self, checkpoint: &Checkpoint) -> Result<Recorder, StoreError> {
        let Checkpoint { saves, deletes, journaled, .. } = checkpoint;
        let mut recorder = Recorder::new(Origin::Checkpoint);
        recorder.note(self, saves, deletes)?;
        let linked = journaled.as_ref().map_or(0, |journaled| journaled.linked);
        let (linked, others) = saves.split_at(linked.min(saves.len()));
        if !linked.is_empty() {
            self.tails.refresh(self.tables)?;
            let writer = writer(self)?;
            self.tables.write(
                linked,
                &[],
                Some(Link { writer, point: self.tails.end_of(writer) }),
            )?;
        }
        self.tables.write(others, deletes, None)?;
        Ok(recorder)
    }

    /// Does what `Store::mend` does.
    pub fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        let records = Vec::from_iter(deletes.iter().chain(saves));
        let keys = Vec::from_iter(records.iter().map(|record| record.key.clone()));
        for (record, holding) in records.into_iter().zip(self.holdings(&keys)?) {
            let is_record = matches!(holding.state, KeyState::Record { .. });
            holding.state.mend(record, holding.holder.as_deref().filter(|_| is_record))?;
        }
        let deletes =
            Vec::from_iter(deletes.iter().map(|record| (record.key.clone(), record.epoch)));
        self.write(Origin::Edit, saves, &deletes).map(drop)
    }

    /// Locks these keys for a mending, and returns the holder and the state of each, as a read would find it.
    pub(crate) fn holdings(&mut self, keys: &[String]) -> Result<Vec<super::Holding>, StoreError> {
        let mut holdings = self.tables.holdings(keys)?;
        for (keys, holdings) in keys.chunks(BATCH).zip(holdings.chunks_mut(BATCH)) {
            let records = self.settle(keys)?;
            for (key, holding) in keys.iter().zip(holdings) {
                if let KeyState::Record { version, .. } = &mut holding.state
                    && let Ok(index) = records.binary_search_by(|record| record.key.cmp(key))
                {
                    *version = records[index].version;
                }
            }
        }
        Ok(holdings)
    }

    /// Saves and deletes records that no writer holds, as one point.
    pub(crate) fn write(
        &mut self,
        origin: Origin,
        saves: &[Record],
        deletes: &[(String, Epoch)],
    ) -> Result<Option<Point>, StoreError> {
        let mut recorder = Recorder::new(origin);
        recorder.note(self, saves, deletes)?;
        self.tables.write(saves, deletes, None)?;
        recorder.finish(self, None)
    }
}
