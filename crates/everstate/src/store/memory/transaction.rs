//! The writes of one call, which take effect only once they are all decided.

use std::{borrow::Cow, collections::BTreeMap, ops::ControlFlow, sync::Arc};

use super::{HistoryTables, Row, Shared, Slot, Writer};
use crate::{
    record::{Epoch, Record},
    store::{
        Claim, KeyState, Select, Stamp, StoreError,
        journal::{
            Extent, Folded, Holding, IndexRange, IndexRow, Link, Origin, PieceInfo, Point,
            PointInfo, Span, Tables,
        },
    },
};

type Result<T = ()> = std::result::Result<T, StoreError>;

pub(super) struct Draft<'a> {
    committed: &'a Shared,
    /// The writer that becomes the holder of each record that is claimed or saved.
    writer: Option<Writer>,
    /// `None` for a key that is erased.
    written: BTreeMap<String, Option<Slot>>,
    history: Cow<'a, HistoryTables>,
}

/// What a transaction has written.
pub(super) struct Writes {
    pub(super) slots: BTreeMap<String, Option<Slot>>,
    pub(super) history: Option<HistoryTables>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(committed: &'a Shared, writer: Option<Writer>) -> Self {
        Self {
            committed,
            writer,
            written: BTreeMap::new(),
            history: Cow::Borrowed(&committed.history),
        }
    }

    pub(super) fn finish(self) -> Writes {
        let history = if let Cow::Owned(history) = self.history { Some(history) } else { None };
        Writes { slots: self.written, history }
    }

    fn slot(&self, key: &str) -> Option<&Slot> {
        self.written.get(key).map_or_else(|| self.committed.slots.get(key), Option::as_ref)
    }

    fn put(&mut self, key: &str, slot: Slot) {
        self.written.insert(key.to_owned(), Some(slot));
    }

    pub(super) fn state(&self, key: &str) -> KeyState {
        match self.slot(key) {
            None => KeyState::Unknown,
            Some(Slot::Vacant(state, _)) => *state,
            Some(Slot::Record(Row { record, .. })) => {
                KeyState::Record { epoch: record.epoch, version: record.version }
            }
        }
    }

    /// The name of the live writer that holds a key's record, or has claimed the key.
    fn holder(&self, key: &str) -> Option<&str> {
        let (Slot::Record(Row { holder, .. }) | Slot::Vacant(_, holder)) = self.slot(key)?;
        match (*holder)? {
            Writer::Sole(number) => self.committed.writers.contains(&number).then_some(""),
            Writer::Worker(id) => self.committed.workers.name(id),
        }
    }

    /// Refuses this writer's changes to a record that another has claimed or saved since. Writers of a store in
    /// memory are not fenced off from one another, as those of a database are.
    pub(super) fn admit_change(&self, key: &str) -> Result {
        let link = self.slot(key).and_then(Slot::row).and_then(|row| row.link);
        if link.is_some_and(|link| Some(link.writer) == self.writer()) {
            return Ok(());
        }
        let stored = self.state(key).epoch().unwrap_or(Epoch::FIRST);
        Err(StoreError::Stale {
            key: key.to_owned(),
            offered: Epoch(stored.0.saturating_sub(1)),
            stored,
        })
    }

    pub(super) fn save(&mut self, mut record: Record, assigned: Stamp, link: Option<Link>) {
        record.version = assigned.version;
        record.saved_at = assigned.saved_at;
        let key = record.key.clone();
        self.put(&key, Slot::Record(Row { record: record.into(), holder: self.writer, link }));
    }

    pub(super) fn claim(&mut self, claim: &Claim<'_>) -> Result<Epoch> {
        let epoch = self.state(claim.key).claim(claim)?;
        if let Some(&Slot::Vacant(_, Some(claimant @ Writer::Worker(id)))) = self.slot(claim.key)
            && Some(claimant) != self.writer
            && let Some(name) = self.committed.workers.name(id)
        {
            claim.yield_to(name)?;
        }
        let entry = match self.slot(claim.key).and_then(Slot::row) {
            Some(old) => {
                let record = Record { epoch, ..Record::clone(&old.record) }.into();
                Slot::Record(Row { record, holder: self.writer, link: None })
            }
            None => Slot::Vacant(KeyState::Claimed(epoch), self.writer),
        };
        self.put(claim.key, entry);
        Ok(epoch)
    }
}

impl Tables for Draft<'_> {
    fn now(&mut self) -> Result<i64> {
        Ok(self
            .committed
            .workers
            .now()
            .map_or_else(crate::record::now, |now| now.as_millis() as i64))
    }

    fn writer(&self) -> Option<i64> {
        self.writer.map(Writer::id)
    }

    /// Only a transaction that has written nothing can read any selection.
    fn rows(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
    ) -> Result {
        let mut rows =
            self.committed.select(select).into_iter().filter(|row| *row.record.key > *after);
        let _ = rows.try_for_each(|row| visit(Record::clone(&row.record), row.link));
        Ok(())
    }

    fn lock_rows(&mut self, keys: &[String]) -> Result<Vec<(Record, Option<Link>)>> {
        let rows = keys.iter().filter_map(|key| Some((key, self.slot(key)?.row()?)));
        let rows = BTreeMap::from_iter(rows).into_values();
        Ok(rows.map(|row| (Record::clone(&row.record), row.link)).collect())
    }

    fn fold(&mut self, rows: &[Folded<'_>]) -> Result {
        for &Folded { record, link, .. } in rows {
            let holder = self.slot(&record.key).and_then(Slot::row).and_then(|row| row.holder);
            let row = Row { record: Arc::new(record.clone()), holder, link: Some(link) };
            self.put(&record.key, Slot::Record(row));
        }
        Ok(())
    }

    fn write(
        &mut self,
        saves: &[Record],
        deletes: &[(String, Epoch)],
        link: Option<Link>,
    ) -> Result {
        for record in saves {
            let assigned = self.state(&record.key).save(record)?;
            self.save(record.clone(), assigned, link);
        }
        for (key, epoch) in deletes {
            let tombstone = self.state(key).delete(key, *epoch)?;
            self.put(key, Slot::Vacant(tombstone, None));
        }
        Ok(())
    }

    fn holdings(&mut self, keys: &[String]) -> Result<Vec<Holding>> {
        let holding = |key: &String| Holding {
            state: self.state(key),
            holder: self.holder(key).map(str::to_owned),
        };
        Ok(keys.iter().map(holding).collect())
    }

    fn erase(&mut self, keys: &[String]) -> Result {
        let vacant = keys.iter().filter(|key| self.slot(key).and_then(Slot::row).is_none());
        let erased = Vec::from_iter(vacant.map(|key| (key.clone(), None)));
        self.written.extend(erased);
        Ok(())
    }

    fn extents(&mut self) -> Result<Vec<Extent>> {
        Ok(self.history.extents())
    }

    fn entries(&mut self, writer: i64, span: Span) -> Result<Vec<(Point, Option<Vec<u8>>)>> {
        let own = self.history.entries.iter().filter(|entry| entry.0 == writer);
        let wanted = own.filter(|(_, info, _)| (span.first..=span.last).contains(&info.point));
        Ok(wanted.map(|(_, info, bytes)| (info.point, Some(bytes.to_vec()))).collect())
    }

    fn add_entry(&mut self, writer: i64, point: PointInfo, bytes: &[u8]) -> Result {
        self.history.to_mut().entries.push((writer, point, bytes.into()));
        Ok(())
    }

    fn delete_entries(&mut self, writer: i64, through: Point) -> Result {
        self.history.to_mut().entries.retain(|(id, info, _)| *id != writer || info.point > through);
        Ok(())
    }

    fn points(&mut self) -> Result<Vec<PointInfo>> {
        Ok(self.history.points.clone())
    }

    fn add_point(&mut self, origin: Origin) -> Result<PointInfo> {
        let now = self.now()?;
        Ok(self.history.to_mut().add_point(origin, now))
    }

    fn delete_points(&mut self, points: &[Point]) -> Result {
        self.history.to_mut().points.retain(|info| points.binary_search(&info.point).is_err());
        Ok(())
    }

    fn pieces(&mut self, after: Point) -> Result<Vec<PieceInfo>> {
        Ok(self
            .history
            .pieces
            .iter()
            .map(|&(piece, _)| piece)
            .filter(|piece| piece.span.last > after)
            .collect())
    }

    fn piece(&mut self, id: i64) -> Result<Option<Vec<u8>>> {
        Ok(self
            .history
            .pieces
            .iter()
            .find(|(piece, _)| piece.id == id)
            .map(|(_, bytes)| bytes.to_vec()))
    }

    fn add_piece(&mut self, span: Span, bytes: &[u8]) -> Result {
        self.history.to_mut().add_piece(span, bytes);
        Ok(())
    }

    fn delete_pieces(&mut self, ids: &[i64]) -> Result<usize> {
        Ok(self
            .history
            .to_mut()
            .pieces
            .extract_if(.., |(piece, _)| ids.contains(&piece.id))
            .count())
    }

    fn put_index(&mut self, rows: &[IndexRow], overwrites: bool) -> Result {
        for IndexRow { key, field, value } in rows.iter().cloned() {
            let stored = Arc::make_mut(&mut self.history.to_mut().index)
                .entry((key, field))
                .or_insert(value.clone());
            if overwrites {
                *stored = value;
            }
        }
        Ok(())
    }

    fn delete_index(&mut self, keys: &[String]) -> Result {
        for key in keys {
            let own = (key.clone(), String::new())..(format!("{key}\0"), String::new());
            Arc::make_mut(&mut self.history.to_mut().index)
                .extract_if(own, |_, _| true)
                .for_each(drop);
        }
        Ok(())
    }

    fn clear_index(&mut self) -> Result {
        self.history.to_mut().index = Arc::default();
        Ok(())
    }

    fn find_index(&mut self, range: &IndexRange<'_>) -> Result<Vec<String>> {
        Ok(self.history.find_index(range))
    }

    fn marked(&mut self, count: usize) -> Result<Vec<String>> {
        let marks = self.history.index.keys().filter(|(_, field)| field.is_empty());
        Ok(marks.take(count).map(|(key, _)| key.clone()).collect())
    }

    fn wait_for_writers(&mut self) -> Result {
        Ok(())
    }

    fn lock_notes(&mut self) -> Result {
        Ok(())
    }

    fn note(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.history.notes.get(name).map(|bytes| bytes.to_vec()))
    }

    fn set_note(&mut self, name: &str, bytes: Option<&[u8]>) -> Result {
        let notes = &mut self.history.to_mut().notes;
        match bytes {
            Some(bytes) => notes.insert(name.to_owned(), bytes.into()),
            None => notes.remove(name),
        };
        Ok(())
    }
}
