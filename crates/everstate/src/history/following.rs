//! Tells a reader that has seen one point what is different at another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::past::Comparison;
use crate::{
    record::Record,
    store::{
        Journal, StoreError,
        journal::{Access, Note, Point, PointInfo},
    },
};

/// How often a past has been erased, which changes the points that a reader has seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Erasures(pub(super) u64);

impl Note for Erasures {
    const NAME: &str = "erasures";
}

/// A point that a reader has seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bookmark {
    /// The point.
    pub info: PointInfo,
    erasures: Erasures,
}

/// What is different between two points.
#[derive(Debug)]
pub struct Changes {
    /// The second point.
    pub to: Bookmark,
    /// The records at each of the points, of every key that may have changed.
    pub records: BTreeMap<String, [Option<Record>; 2]>,
}

impl Bookmark {
    /// Marks a point, or else the latest, if the history has it.
    pub fn at(journal: &mut dyn Journal, point: Option<Point>) -> Result<Option<Self>, StoreError> {
        journal.run(Access::Read, |transaction| {
            let erasures = Erasures::read(transaction.tables)?;
            Ok(find(&transaction.tables.points()?, point).map(|info| Self { info, erasures }))
        })
    }

    /// Compares with a point, or else with the latest. Returns `None` if the history no longer has both as they
    /// were, or if more than `most` keys have changed.
    pub fn changes(
        self,
        journal: &mut dyn Journal,
        to: Option<Point>,
        most: usize,
    ) -> Result<Option<Changes>, StoreError> {
        journal.run(Access::Read, |transaction| {
            let points = transaction.tables.points()?;
            let is_kept =
                points.contains(&self.info) && Erasures::read(transaction.tables)? == self.erasures;
            let Some(info) = find(&points, to).filter(|_| is_kept) else { return Ok(None) };
            let mut changes = Changes { to: Self { info, ..self }, records: BTreeMap::new() };
            if info == self.info {
                return Ok(Some(changes));
            }
            let ends = [self.info.point, info.point];
            let [earlier, later] = if ends[0] < ends[1] { [0, 1] } else { [1, 0] };
            let mut past = Comparison::new(transaction, ends[earlier], |_| true)?;
            let keys = past.changed_keys()?;
            if keys.len() > most {
                return Ok(None);
            }
            past.pairs(&keys, |key, pair| {
                let records = changes.records.entry(key.to_owned()).or_default();
                (records[earlier], records[later]) = (pair.then, pair.now);
            })?;
            if points.last().is_some_and(|last| last.point != ends[later]) {
                Comparison::new(transaction, ends[later], |_| true)?.pairs(
                    &keys,
                    |key, pair| {
                        changes.records.entry(key.to_owned()).or_default()[later] = pair.then;
                    },
                )?;
            }
            Ok(Some(changes))
        })
    }
}

fn find(points: &[PointInfo], point: Option<Point>) -> Option<PointInfo> {
    points.iter().rfind(|info| point.is_none_or(|point| point == info.point)).copied()
}
