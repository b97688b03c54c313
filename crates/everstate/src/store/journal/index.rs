//! The index: the value of each indexed field of each record, kept in the transaction that changes it.
//!
//! A game declares its indexed fields in a note, so every writer can keep the index with none of the game's code. A
//! record that only that code can read, since a patch has changed it, gets a **mark** instead of values. Reads look at
//! marked records too, until the game has put their values in.

use std::{collections::BTreeSet, ops::Bound};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Journaled, Note, Tables, Transaction, entry_keys};
use crate::{
    blob,
    record::{LETTER_SCOPE, Layout, Record},
    schema::{Contents, split_entry},
    stateful::Rank,
    store::StoreError,
    value::Type,
};

/// The most bytes of a text that the index has.
const TEXT_SIZE: usize = 256;

/// One value of the index. A mark has an empty field and no value.
#[derive(Debug, Clone, PartialEq)]
pub struct IndexRow {
    pub key: String,
    pub field: String,
    pub value: IndexValue,
}

/// A value as databases compare it. An integer that no float equals has its digits too.
#[derive(Debug, Clone, Default, PartialEq, PartialOrd)]
pub struct IndexValue {
    pub number: Option<f64>,
    pub text: Option<String>,
}

impl IndexValue {
    pub(crate) fn of(rank: &Rank) -> Self {
        match rank {
            Rank::Integer(integer) => Self {
                number: Some(*integer as f64),
                text: (!Self::is_exact(rank)).then(|| integer.to_string()),
            },
            Rank::Float(float) => Self { number: Some(*float + 0.0), text: None },
            Rank::Time(time) => Self { number: Some(time.as_secs_f64()), text: None },
            Rank::Text(text) => Self {
                number: None,
                text: Some(text[..text.floor_char_boundary(TEXT_SIZE)].to_owned()),
            },
        }
    }

    /// Whether no other value has the same place in the index.
    pub(crate) fn is_exact(rank: &Rank) -> bool {
        match rank {
            Rank::Integer(integer) => integer.unsigned_abs() < 1 << f64::MANTISSA_DIGITS,
            Rank::Float(_) => true,
            Rank::Time(time) => time.is_zero(),
            Rank::Text(text) => text.len() < TEXT_SIZE - 4,
        }
    }

    /// The part of the value that the index is ordered by.
    pub(crate) fn place(&self) -> (Option<f64>, Option<&str>) {
        (self.number, self.text.as_deref().filter(|_| self.number.is_none()))
    }
}

/// A stretch of one field's index, in the order of values and then of keys.
#[derive(Debug, Clone)]
pub struct IndexRange<'a> {
    pub field: &'a str,
    pub is_text: bool,
    /// The least and the greatest value, both included.
    pub ends: [Option<IndexValue>; 2],
    pub is_descending: bool,
    pub skip: usize,
    pub count: usize,
}

impl IndexRange<'_> {
    pub(crate) fn end(bound: &Bound<Rank>) -> Option<IndexValue> {
        match bound {
            Bound::Included(rank) | Bound::Excluded(rank) => Some(IndexValue::of(rank)),
            Bound::Unbounded => None,
        }
    }
}

impl IndexRow {
    fn mark(key: &str) -> Self {
        Self { key: key.to_owned(), field: String::new(), value: IndexValue::default() }
    }
}

/// A change to an indexed field that goes with an entry of the journal. It has no value for a NaN.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct IndexChange(pub(crate) IndexRow);

impl Eq for IndexChange {}

impl std::hash::Hash for IndexChange {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.0.key, &self.0.field).hash(state);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IndexedField {
    pub(crate) entry: String,
    pub(crate) version: u16,
    #[serde(rename = "type")]
    pub(crate) ty: Type,
}

/// What the game that started last has declared.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct IndexNote {
    /// A hash of the fields and of the game's schema, or 0 if there are no fields.
    pub(crate) id: u64,
    pub(crate) fields: Vec<IndexedField>,
    /// The old names of those fields' components.
    pub(crate) old_names: BTreeSet<String>,
    /// The components and versions that migrations start from, and that may thus become any other.
    pub(crate) migrated: BTreeSet<(String, u16)>,
    /// While the index is being built: the key up to which it has the records.
    pub(crate) built_to: Option<String>,
}

impl Note for IndexNote {
    const NAME: &str = "index";
}

/// Keeps the index through one transaction.
#[derive(Debug)]
pub(super) struct Indexer {
    note: IndexNote,
    /// For each layout, the positions in `note.fields` of its fields. `None` if its records need a mark.
    layouts: HashMap<Layout, Option<Vec<usize>>>,
}

impl Indexer {
    pub(super) fn new(tables: &mut dyn Tables) -> Result<Self, StoreError> {
        Ok(Self { note: IndexNote::read_leniently(tables)?, layouts: HashMap::default() })
    }

    /// Follows saves and deletes, each given as its key and the records before and after.
    pub(super) fn follow<'r>(
        &mut self,
        tables: &mut dyn Tables,
        changes: impl Iterator<Item = (&'r String, Option<&'r Record>, Option<&'r Record>)>,
    ) -> Result<(), StoreError> {
        let (mut keys, mut rows) = (Vec::new(), Vec::new());
        for (key, before, after) in changes.filter(|_| self.note.id != 0).collect::<Vec<_>>() {
            if before.is_some_and(|before| !self.rows(before).is_empty()) {
                keys.push(key.clone());
            }
            rows.extend(after.into_iter().flat_map(|after| self.rows(after)));
        }
        tables.delete_index(&keys)?;
        tables.put_index(&rows, true)
    }

    pub(super) fn follow_entry(
        &self,
        tables: &mut dyn Tables,
        journaled: &Journaled,
    ) -> Result<(), StoreError> {
        let rows = match self.note.id {
            0 => return Ok(()),
            id if id == journaled.index_id => {
                Vec::from_iter(journaled.indexed.iter().map(|change| change.0.clone()))
            }
            // The writer is another build than the one that has declared the index.
            _ => entry_keys(&journaled.entry).iter().map(|key| IndexRow::mark(key)).collect(),
        };
        tables.put_index(&rows, true)
    }

    fn rows(&mut self, record: &Record) -> Vec<IndexRow> {
        let positions = record.layout.as_ref().and_then(|layout| {
            self.layouts
                .entry(layout.clone())
                .or_insert_with(|| self.note.fields_in(&Contents::parse(layout).ok()?))
                .as_ref()
        });
        let Some(positions) = positions.filter(|_| record.scope_key != LETTER_SCOPE) else {
            return Vec::from_iter(
                (record.scope_key != LETTER_SCOPE).then(|| IndexRow::mark(&record.key)),
            );
        };
        let row = |&position: &usize| {
            let IndexedField { entry, ty, .. } = &self.note.fields[position];
            let rank =
                blob::entry(&record.state, entry).and_then(|payload| Rank::read(ty, &payload));
            IndexRow {
                key: record.key.clone(),
                field: entry.clone(),
                value: rank.as_ref().map(IndexValue::of).unwrap_or_default(),
            }
        };
        positions.iter().map(row).collect()
    }
}

impl IndexNote {
    fn fields_in(&self, contents: &Contents) -> Option<Vec<usize>> {
        let is_old = |(name, listed): (&String, &crate::schema::Listed)| {
            self.old_names.contains(name) || self.migrated.contains(&(name.clone(), listed.version))
        };
        let mut positions = Vec::new();
        for (position, field) in self.fields.iter().enumerate() {
            if let Some(listed) = contents.components.get(split_entry(&field.entry).0) {
                let is_current = listed.version == field.version
                    && listed.types.get(&field.entry) == Some(&field.ty.spelling());
                positions.push(is_current.then_some(position)?);
            }
        }
        (!contents.components.iter().any(is_old)).then_some(positions)
    }
}

impl Transaction<'_> {
    /// Drops the index, which the game's next start then builds again.
    pub fn drop_index(&mut self) -> Result<(), StoreError> {
        self.tables.set_note(IndexNote::NAME, None)?;
        self.tables.clear_index()
    }
}
