//! Reads records as they were at a point.

use std::{collections::BTreeSet, ops::ControlFlow};

use foldhash::HashSet;

use super::{RewindError, When, timeline::Timeline};
use crate::{
    record::Record,
    store::{
        Journal, Select, StoreError,
        journal::{
            Access, Change, Layouts, Malformed, Point, PointInfo, Transaction, Undos, read_piece,
        },
    },
};

/// The present and one point of the past, in one transaction.
pub(super) struct Comparison<'t, 'a> {
    pub(super) transaction: &'t mut Transaction<'a>,
    point: Point,
    undos: Undos,
}

/// A key's record at the point, and now.
#[derive(Debug, Clone, Default)]
pub(super) struct Pair {
    pub(super) then: Option<Record>,
    pub(super) now: Option<Record>,
}

impl<'t, 'a> Comparison<'t, 'a> {
    /// Only the wanted keys can be compared.
    pub(super) fn new(
        transaction: &'t mut Transaction<'a>,
        point: Point,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self, StoreError> {
        Ok(Self { undos: Undos::since(transaction.tables, point, is_wanted)?, transaction, point })
    }

    /// The keys whose records may have changed since the point, in order.
    pub(super) fn changed_keys(&mut self) -> Result<Vec<String>, StoreError> {
        let Transaction { tables, tails } = self.transaction;
        tails.refresh(*tables)?;
        tails.load_all(*tables)?;
        let keys = self.undos.by_key.keys().map(String::as_str).chain(tails.keys(None, self.point));
        Ok(BTreeSet::from_iter(keys).into_iter().map(str::to_owned).collect())
    }

    /// Calls `visit` with each of these keys, in no useful order. No key may be there twice.
    pub(super) fn pairs(
        &mut self,
        keys: &[String],
        mut visit: impl FnMut(&str, Pair),
    ) -> Result<(), StoreError> {
        let Self { transaction, point, undos } = self;
        let mut missing = HashSet::from_iter(keys.iter().map(String::as_str));
        transaction.read_rows(Select::Keys(keys), "", &mut |row, changes| {
            let (mut now, key) = (row.clone(), row.key.clone());
            changes.iter().for_each(|change| change.apply(&mut now));
            missing.remove(&*key);
            visit(&key, Pair { then: row_at(row, changes, *point, undos), now: Some(now) });
            ControlFlow::Continue(())
        })?;
        for key in missing {
            visit(key, Pair { then: undos.apply(key, None), now: None });
        }
        Ok(())
    }

    /// Visits the records of the point in order, given a selection of rows that has them all.
    fn read(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let Self { transaction, point, undos } = self;
        let mut keys = Vec::from_iter(undos.by_key.keys().filter(|key| ***key > *after));
        keys.sort_unstable();
        let (mut keys, mut flow) = (keys.into_iter().peekable(), ControlFlow::Continue(()));
        let mut show =
            |record: Option<Record>| record.map_or(ControlFlow::Continue(()), &mut *visit);
        transaction.read_rows(select, after, &mut |row, changes| {
            let earlier = std::iter::from_fn(|| keys.next_if(|key| **key <= row.key));
            flow = earlier
                .filter(|key| **key != row.key)
                .try_for_each(|key| show(undos.apply(key, None)));
            if flow.is_continue() {
                flow = show(row_at(row, changes, *point, undos));
            }
            flow
        })?;
        if flow.is_continue() {
            let _ = keys.try_for_each(|key| show(undos.apply(key, None)));
        }
        Ok(())
    }
}

/// A row either lacks some changes up to the point, or has some from after it.
fn row_at(mut row: Record, changes: &[Change<'_>], point: Point, undos: &Undos) -> Option<Record> {
    changes
        .iter()
        .take_while(|change| change.point <= point)
        .for_each(|change| change.apply(&mut row));
    undos.apply(&row.key.clone(), Some(row))
}

/// Does what `Store::read_after` does, for the world at a point. Epochs, accounts and the world record have no
/// history, and are read as they are now.
pub fn read_at(
    journal: &mut dyn Journal,
    point: Point,
    (select, after): (Select<'_>, &str),
    visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
) -> Result<(), StoreError> {
    journal.run(Access::Read, |transaction| {
        Timeline::read(transaction.tables)?
            .find(&When::Point(point))
            .map_err(RewindError::into_store_error)?;
        match select {
            Select::All => {
                Comparison::new(transaction, point, |_| true)?.read(select, after, visit)
            }
            Select::Keys(keys) => {
                let wanted = HashSet::from_iter(keys.iter().map(String::as_str));
                Comparison::new(transaction, point, |key| wanted.contains(key))?
                    .read(select, after, visit)
            }
            // A record that was selected then is selected now, or has moved since.
            _ => {
                let mut past = Comparison::new(transaction, point, |_| true)?;
                let moved = past.undos.by_key.iter().filter(|(_, undo)| undo.moves());
                let mut keys = Vec::from_iter(moved.map(|(key, _)| key.clone()));
                past.transaction.tables.rows(select, after, &mut |record, _| {
                    keys.push(record.key);
                    ControlFlow::Continue(())
                })?;
                past.read(
                    Select::Keys(&keys),
                    after,
                    &mut |record| match select.includes(&record) {
                        true => visit(record),
                        false => ControlFlow::Continue(()),
                    },
                )
            }
        }
    })
}

/// Calls `visit` with each point at which a key's record changed, the latest first, and with the record before and
/// after. For the oldest point of the history, there is no record before.
pub fn changes_of(
    journal: &mut dyn Journal,
    key: &str,
    mut visit: impl FnMut(PointInfo, Option<&Record>, Option<&Record>),
) -> Result<(), StoreError> {
    journal.run(Access::Read, |transaction| {
        let (mut undos, mut layouts, mut record) = (Vec::new(), Layouts::default(), None);
        for piece in transaction.tables.pieces(Point(0))? {
            let bytes = transaction.tables.piece(piece.id)?.ok_or(Malformed)?;
            read_piece(&bytes, &mut layouts, |found, point, undo| {
                undos.extend((found == key).then(|| (point, undo.clone())));
                Ok(())
            })?;
        }
        transaction.read_rows(Select::Keys(&[key.to_owned()]), "", &mut |row, changes| {
            let row = record.insert(row);
            undos.extend(
                changes
                    .iter()
                    .map(|change| (change.point, change.apply_undoably(row, &mut layouts))),
            );
            ControlFlow::Continue(())
        })?;
        for &[earlier, info] in transaction.tables.points()?.array_windows().rev() {
            let after = undos
                .last()
                .is_some_and(|&(point, _)| point > earlier.point)
                .then(|| record.clone());
            while let Some((_, undo)) = undos.pop_if(|(point, _)| *point > earlier.point) {
                record = undo.apply(key, record.take(), &layouts);
            }
            if let Some(after) = after.filter(|after| !is_same(record.as_ref(), after.as_ref())) {
                visit(info, record.as_ref(), after.as_ref());
            }
        }
        if let (Some(&oldest), Some(record)) = (transaction.tables.points()?.first(), &record) {
            visit(oldest, None, Some(record));
        }
        Ok(())
    })
}

/// Whether two records differ at most in their epochs, their versions, and when and by whom they were saved.
pub(super) fn is_same(a: Option<&Record>, b: Option<&Record>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    let Record { epoch, version, saved_at, .. } = *b;
    a.state == b.state
        && Record { epoch, version, saved_at, saved_by: b.saved_by.clone(), ..a.clone() } == *b
}
