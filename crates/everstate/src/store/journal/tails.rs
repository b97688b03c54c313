//! The entries that a connection has read, indexed by key, and reads that see through them.
//!
//! Only committed entries are kept here, and an entry never changes. So a rollback invalidates nothing.

use std::ops::ControlFlow;

use foldhash::HashMap;

use super::{
    Extent, Link, Point, Span, Tables, Transaction,
    cells::{self, Layouts, put_cell},
    entry::{cells_at, read_entry},
    undo::Undo,
};
use crate::{
    record::Record,
    store::{Select, StoreError},
};

/// The tails that a connection has needed so far.
#[derive(Debug, Default)]
pub struct Tails {
    /// The tails that the store had at the last refresh.
    extents: Vec<Extent>,
    by_writer: HashMap<i64, Tail>,
}

#[derive(Debug, Default)]
struct Tail {
    entries: Vec<Entry>,
    /// Each key's latest change, as an index into `changes`.
    latest: HashMap<Box<str>, u32>,
    changes: Vec<Node>,
    /// The points of the entries that cannot be read.
    damaged: Vec<Point>,
    /// Every entry up to this point has been read.
    through: Point,
}

#[derive(Debug)]
struct Entry {
    point: Point,
    saved_at: i64,
    bytes: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
struct Node {
    entry: u32,
    offset: u32,
    /// The index of the key's change before this one. The first has its own index.
    previous: u32,
}

/// A change that a row does not have yet.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) point: Point,
    saved_at: i64,
    /// `None` for a damaged entry, which may or may not have changed the record.
    cells: Option<&'a [u8]>,
}

impl Change<'_> {
    pub(crate) fn apply(&self, record: &mut Record) {
        (record.version, record.saved_at) = (record.version.saturating_add(1), self.saved_at);
        if self.cells.is_none_or(|list| cells::apply(record, list, &Layouts::default()).is_err()) {
            record.mark_damaged(format!("the journal's entry for point {} is damaged", self.point));
        }
    }

    /// Like [`apply`](Self::apply), and returns the undo.
    pub(crate) fn apply_undoably(&self, record: &mut Record, layouts: &mut Layouts) -> Undo {
        let (mut list, mut old) = (Vec::new(), Vec::new());
        let mut keep = |(cell, new): (_, &[u8])| {
            cells::get(record, cell, layouts, &mut old)?;
            if old != new {
                put_cell(&mut list, cell, &old);
            }
            Ok(())
        };
        let fits = self.cells.is_some_and(|new| {
            cells::cells(new).try_for_each(|cell| cell.and_then(&mut keep)).is_ok()
        });
        let (undo, before) = (Undo::of_cells(record, list), (!fits).then(|| record.clone()));
        self.apply(record);
        before
            .and_then(|before| Undo::between(Some(&before), Some(record), layouts))
            .unwrap_or(undo)
    }
}

impl Tail {
    fn push(&mut self, point: Point, bytes: Option<Vec<u8>>) {
        let entry = self.entries.len() as u32;
        let bytes = bytes.unwrap_or_default();
        let saved_at = read_entry(&bytes, |key, offset| {
            let index = self.changes.len() as u32;
            let previous = match self.latest.get_mut(key) {
                Some(latest) => std::mem::replace(latest, index),
                None => self.latest.insert(key.into(), index).unwrap_or(index),
            };
            self.changes.push(Node { entry, offset: offset as u32, previous });
        });
        self.damaged.extend(saved_at.is_err().then_some(point));
        self.entries.push(Entry { point, saved_at: saved_at.unwrap_or_default(), bytes });
    }

    /// Drops the entries before this point, which the store has deleted.
    fn start_at(&mut self, first: Point) {
        if self.entries.first().is_some_and(|entry| entry.point < first) {
            let old = std::mem::replace(self, Self { through: self.through, ..Self::default() });
            for entry in old.entries.into_iter().filter(|entry| entry.point >= first) {
                self.push(entry.point, Some(entry.bytes));
            }
        }
    }

    /// Yields a key's changes, the latest first.
    fn changes_from(&self, latest: u32) -> impl Iterator<Item = Change<'_>> {
        let earlier = |&index: &u32| {
            Some(self.changes[index as usize].previous).filter(|&previous| previous != index)
        };
        std::iter::successors(Some(latest), earlier).map(|index| {
            let Node { entry, offset, .. } = self.changes[index as usize];
            let Entry { point, saved_at, ref bytes } = self.entries[entry as usize];
            Change { point, saved_at, cells: Some(cells_at(bytes, offset as usize)) }
        })
    }
}

impl Tails {
    /// Finds out which tails the store has now. Until the next refresh, no later entry is read.
    pub(crate) fn refresh(&mut self, tables: &mut dyn Tables) -> Result<(), StoreError> {
        self.extents = tables.extents()?;
        self.by_writer.retain(|&writer, tail| {
            // A standby that lags, or a database that has lost commits, lacks entries that were read before.
            let extent = self.extents.iter().find(|extent| extent.writer == writer);
            let extent = extent.filter(|extent| extent.span.last >= tail.through);
            extent.inspect(|extent| tail.start_at(extent.span.first)).is_some()
        });
        Ok(())
    }

    pub(crate) fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// The point of a writer's latest entry, or 0 if it has none.
    pub(super) fn end_of(&self, writer: i64) -> Point {
        let extent = self.extents.iter().find(|extent| extent.writer == writer);
        extent.map_or(Point(0), |extent| extent.span.last)
    }

    /// The entries that are still to be read for a row with this link.
    fn unread(&self, link: Link) -> Option<Span> {
        let through = self.by_writer.get(&link.writer).map_or(Point(0), |tail| tail.through);
        let last = self.end_of(link.writer);
        (last > through.max(link.point)).then(|| Span { first: Point(through.0 + 1), last })
    }

    /// Reads the entries that a row with this link may need.
    pub(crate) fn load(&mut self, tables: &mut dyn Tables, link: Link) -> Result<(), StoreError> {
        if let Some(span) = self.unread(link) {
            let entries = tables.entries(link.writer, span)?;
            let tail = self.by_writer.entry(link.writer).or_default();
            entries.into_iter().for_each(|(point, bytes)| tail.push(point, bytes));
            tail.through = span.last;
        }
        Ok(())
    }

    /// Reads every tail.
    pub(crate) fn load_all(&mut self, tables: &mut dyn Tables) -> Result<(), StoreError> {
        let writers = Vec::from_iter(self.extents.iter().map(|extent| extent.writer));
        writers
            .into_iter()
            .try_for_each(|writer| self.load(tables, Link { writer, point: Point(0) }))
    }

    /// Returns the changes that a row lacks, in order. Its link has been loaded.
    pub(crate) fn changes(&self, key: &str, link: Option<Link>) -> Vec<Change<'_>> {
        let Some((link, tail)) =
            link.and_then(|link| Some((link, self.by_writer.get(&link.writer)?)))
        else {
            return Vec::new();
        };
        let known = tail.latest.get(key).into_iter().flat_map(|&latest| tail.changes_from(latest));
        let mut changes = Vec::from_iter(known.take_while(|change| change.point > link.point));
        changes.reverse();
        if let Some(&point) = tail.damaged.iter().find(|&&point| point > link.point) {
            let index = changes.partition_point(|change| change.point < point);
            changes.insert(index, Change { point, saved_at: 0, cells: None });
        }
        changes
    }

    /// Yields the keys that the loaded entries of one writer, or of all, change after a point.
    pub(crate) fn keys(&self, writer: Option<i64>, after: Point) -> impl Iterator<Item = &str> {
        let tails =
            self.by_writer.iter().filter(move |(id, _)| writer.is_none_or(|only| only == **id));
        tails.flat_map(move |(_, tail)| {
            let is_later = move |&(_, &latest): &(_, &u32)| {
                tail.entries[tail.changes[latest as usize].entry as usize].point > after
            };
            tail.latest.iter().filter(is_later).map(|(key, _)| &**key)
        })
    }

    /// Whether a loaded entry may have changed this key's record.
    pub(super) fn may_change(&self, key: &str) -> bool {
        self.by_writer
            .values()
            .any(|tail| !tail.damaged.is_empty() || tail.latest.contains_key(key))
    }

    pub(super) fn is_damaged(&self, writer: i64) -> bool {
        self.by_writer.get(&writer).is_some_and(|tail| !tail.damaged.is_empty())
    }
}

impl Transaction<'_> {
    /// Does what `Store::read_after` does, in a transaction that has one snapshot.
    pub fn read(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.read_rows(select, after, &mut |mut record, changes| {
            changes.iter().for_each(|change| change.apply(&mut record));
            visit(record)
        })
    }

    /// Calls `visit` with each selected row, and the changes that it lacks.
    pub(crate) fn read_rows(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record, &[Change<'_>]) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let Self { tables, tails } = self;
        tails.refresh(*tables)?;
        let mut after = after.to_owned();
        // No other statement can run while rows stream. So the read stops at the first row that needs a tail,
        // which most reads never meet, and goes on once that is loaded.
        loop {
            let mut waiting = None;
            tables.rows(select, &after, &mut |record, link| {
                if let Some(link) = link.filter(|&link| tails.unread(link).is_some()) {
                    waiting = Some((record, link));
                    return ControlFlow::Break(());
                }
                let changes = tails.changes(&record.key, link);
                visit(record, &changes)
            })?;
            let Some((record, link)) = waiting else { return Ok(()) };
            tails.load(*tables, link)?;
            after.clone_from(&record.key);
            if visit(record, &tails.changes(&after, Some(link))).is_break() {
                return Ok(());
            }
        }
    }
}
