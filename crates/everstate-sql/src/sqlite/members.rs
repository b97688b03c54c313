//! Finds the rows that belong to some groups, from the groups' index alone.
//!
//! The groups and the index are in the same order, so one pass merges them. The pass steps over a short gap
//! between two groups and seeks over a long one. So asking for the children of many keys costs little if few
//! of them have any, however large the index is.

use std::cmp::Ordering;

use rusqlite::{CachedStatement, Connection, Row, types::ValueRef};

use super::Failure;
use crate::filter::Groups;

/// How many unwanted index entries in a row make a pass seek. That many steps cost about as much as a seek.
const LONG_GAP: usize = 8;

/// SQL for the table `records`, read through the index of these groups.
pub(super) fn indexed(groups: &Groups<'_>) -> &'static str {
    match groups.columns {
        ["parent_key"] => "records INDEXED BY records_by_parent",
        ["carrier_key"] => "records INDEXED BY records_by_carrier",
        ["scope_key"] => "records INDEXED BY records_by_scope",
        _ => "records INDEXED BY records_by_container",
    }
}

/// The members of some groups, a page at a time, in the byte order of their keys.
pub(super) struct Members<'a> {
    /// Reads the index, from the key `?1` of the group `?2` and `?3` to the end.
    entries: CachedStatement<'a>,
    groups: &'a [[&'a str; 2]],
    /// The least key that the next page may have, or `None` after the last page.
    start: Option<Vec<u8>>,
}

impl<'a> Members<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        groups: &'a Groups<'_>,
        after: &str,
    ) -> Result<Self, Failure> {
        let columns = groups.columns.join(", ");
        // Parameters are copied by `|| ''`, since `memcmp` is slow on the dangling pointer of empty text.
        let (second, group) = match groups.columns {
            [_] => (", ?3", "?2 || ''"),
            _ => ("", "?2 || '', ?3 || ''"),
        };
        let entries = connection.prepare_cached(&format!(
            "SELECT id, key, {columns}{second} FROM {}
            WHERE {} AND ({columns}, key) >= ({group}, ?1 || '') ORDER BY {columns}, key",
            indexed(groups),
            groups.index_condition
        ))?;
        // Only damage can put a record at the empty key, and a read from the start must still find it.
        let start = if after.is_empty() { Vec::new() } else { successor(after.as_bytes()) };
        Ok(Self { entries, groups: &groups.values, start: Some(start) })
    }

    /// Returns the row ids of the next members, at most `size`. Each page takes a pass over all groups.
    pub(super) fn next_page(&mut self, size: usize) -> Result<Option<Vec<i64>>, Failure> {
        let Some(start) = self.start.take() else { return Ok(None) };
        let (mut page, mut groups) = (Page::new(size), self.groups);
        while !groups.is_empty() {
            let rest = self.scan(groups, &start, &mut page)?;
            if rest.len() == groups.len() {
                return Err(Failure::Damaged("an index is out of order".into()));
            }
            groups = rest;
        }
        self.start = page.last_key.as_deref().map(successor);
        Ok(Some(page.into_ids()))
    }

    /// Seeks to the first of `groups`, and adds members up to the next long gap. Returns the groups after it.
    fn scan(
        &mut self,
        mut groups: &'a [[&'a str; 2]],
        start: &[u8],
        page: &mut Page,
    ) -> Result<&'a [[&'a str; 2]], Failure> {
        let mut entries =
            self.entries.query((ValueRef::Text(start), groups[0][0], groups[0][1]))?;
        let mut gap = 0;
        while gap < LONG_GAP {
            let Some(entry) = entries.next()? else { return Ok(&[]) };
            let found = [text(entry, 2)?, text(entry, 3)?];
            let is_wanted = loop {
                let [[first, second], rest @ ..] = groups else { return Ok(&[]) };
                let order = compare(first.as_bytes(), found[0]);
                match order.then_with(|| compare(second.as_bytes(), found[1])) {
                    Ordering::Less => groups = rest,
                    order => break order.is_eq(),
                }
            };
            let key = text(entry, 1)?;
            if !is_wanted || compare(key, start).is_lt() {
                gap += 1;
            } else if page.ends_before(key) {
                groups = &groups[1..];
            } else {
                page.add(key, entry.get(0)?);
                gap = 0;
            }
        }
        Ok(groups)
    }
}

/// The members with the least keys among those added.
struct Page {
    members: Vec<(Box<[u8]>, i64)>,
    size: usize,
    /// The greatest key that the page takes, once it has had to drop members.
    last_key: Option<Box<[u8]>>,
}

impl Page {
    fn new(size: usize) -> Self {
        Self { members: Vec::new(), size, last_key: None }
    }

    fn ends_before(&self, key: &[u8]) -> bool {
        self.last_key.as_deref().is_some_and(|last| last < key)
    }

    /// Adds a member. A page that overflows leaves its greater half to the next page.
    fn add(&mut self, key: &[u8], id: i64) {
        self.members.push((key.into(), id));
        if self.members.len() > self.size {
            let (_, (middle, _), _) = self.members.select_nth_unstable(self.size / 2);
            self.last_key = Some(middle.clone());
            self.members.truncate(self.size / 2 + 1);
        }
    }

    fn into_ids(mut self) -> Vec<i64> {
        // The stable sort is faster here, since it merges the groups, each of which is in order already.
        self.members.sort();
        self.members.into_iter().map(|(_, id)| id).collect()
    }
}

/// The least text that is greater than `key`.
fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Compares bytes. Empty slices are not passed to `memcmp`, which is slow on their dangling pointers.
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    if a.is_empty() || b.is_empty() { a.len().cmp(&b.len()) } else { a.cmp(b) }
}

fn text<'a>(entry: &'a Row<'_>, column: usize) -> Result<&'a [u8], Failure> {
    match entry.get_ref(column)? {
        ValueRef::Text(text) => Ok(text),
        _ => Err(Failure::Damaged("an index has a value that is not text".into())),
    }
}
