//! The game's part in keeping a store's index: it declares the fields, and reads the records that only it can.

use std::{collections::BTreeSet, ops::ControlFlow};

use xxhash_rust::xxh3::xxh3_64;

use super::{Checked, Checker};
use crate::{
    record::{LETTER_SCOPE, Record},
    schema::{FieldId, Schema},
    stateful::Rank,
    store::{
        Journal, Select, StoreError,
        journal::{Access, IndexNote, IndexRow, IndexValue, IndexedField, Note, Transaction},
    },
};

/// How many records one step reads, between two checkpoints.
const STEP: usize = 2048;

#[derive(Debug)]
pub(crate) struct Indexing {
    declared: IndexNote,
}

impl Indexing {
    pub(crate) fn new(schema: &Schema) -> Self {
        let (catalog, indexed) =
            (&schema.catalog, || schema.indexed.iter().map(|(id, ty)| (schema.field(*id), ty)));
        let fields = Vec::from_iter(indexed().map(|(field, ty)| IndexedField {
            entry: field.name.clone(),
            version: schema.component(field.component).version,
            ty: ty.clone(),
        }));
        if fields.is_empty() {
            return Self { declared: IndexNote::default() };
        }
        let components = indexed()
            .filter_map(|(field, _)| catalog.tracked(&schema.component(field.component).name));
        let sources = catalog.migrations.iter().map(|step| &step.from);
        let defaults = Vec::from_iter(indexed().map(|(field, _)| field.fresh.get().bytes));
        let declared =
            IndexNote {
                id: xxh3_64(
                    &serde_json::to_vec(&(&fields, defaults, catalog))
                        .expect("a catalog can be written to memory"),
                )
                .max(1),
                fields,
                old_names: components.flat_map(|described| described.was.clone()).collect(),
                migrated: BTreeSet::from_iter(sources.flat_map(|source| {
                    source.names().map(|name| (name.to_owned(), source.version))
                })),
                built_to: Some(String::new()),
            };
        Self { declared }
    }

    pub(crate) fn id(&self) -> u64 {
        self.declared.id
    }

    /// Starts the index over if another schema has declared it.
    fn declare(&self, journal: &mut dyn Journal) -> Result<(), StoreError> {
        let is_declared = |transaction: &mut Transaction<'_>| {
            Ok(IndexNote::read_leniently(transaction.tables)?.id == self.id())
        };
        if journal.run(Access::Read, is_declared)? {
            return Ok(());
        }
        journal.run(Access::Upkeep, |transaction| {
            transaction.tables.lock_notes()?;
            if !is_declared(transaction)? {
                transaction.drop_index()?;
                self.declared.write(transaction.tables)?;
            }
            Ok(())
        })
    }

    /// Declares the index, and builds more of it or replaces some marks by values. Among workers only the leader does.
    /// Returns whether there may be more to do.
    pub(crate) fn step(
        &self,
        journal: &mut dyn Journal,
        schema: &Schema,
    ) -> Result<bool, StoreError> {
        self.declare(journal)?;
        if self.id() == 0 {
            return Ok(false);
        }
        let (built_to, keys) = journal.run(Access::Read, |transaction| {
            let (note, mut keys) = (IndexNote::read_leniently(transaction.tables)?, Vec::new());
            match &note.built_to {
                _ if note.id != self.id() => return Ok((None, keys)),
                None => keys = transaction.tables.marked(STEP)?,
                Some(after) => transaction.tables.rows(Select::All, after, &mut |record, _| {
                    keys.push(record.key);
                    if keys.len() < STEP {
                        ControlFlow::Continue(())
                    } else {
                        ControlFlow::Break(())
                    }
                })?,
            }
            Ok((note.built_to, keys))
        })?;
        if built_to.is_none() && keys.is_empty() {
            return Ok(false);
        }
        journal.run(Access::Upkeep, |transaction| {
            // A commit that began before the declaration does not keep the index.
            if built_to.as_deref() == Some("") {
                transaction.tables.wait_for_writers()?;
            }
            transaction.tables.lock_notes()?;
            let mut note = IndexNote::read_leniently(transaction.tables)?;
            if (note.id, &note.built_to) != (self.id(), &built_to) {
                return Ok(());
            }
            if built_to.as_deref() == Some("") {
                transaction.tables.clear_index()?;
            }
            // An entry of the journal locks no record. So the marks go before the read, and a build overwrites nothing.
            if built_to.is_none() {
                transaction.tables.delete_index(&keys)?;
            }
            let mut checker = Checker::new(schema);
            let records = transaction.settle(&keys)?;
            let rows = Vec::from_iter(
                records.iter().flat_map(|record| rows_of(record, &mut checker, schema)),
            );
            transaction.tables.put_index(&rows, false)?;
            if built_to.is_some() {
                note.built_to = keys.last().filter(|_| keys.len() == STEP).cloned();
                note.write(transaction.tables)?;
            }
            Ok(())
        })?;
        Ok(true)
    }
}

fn rows_of(record: &Record, checker: &mut Checker<'_>, schema: &Schema) -> Vec<IndexRow> {
    let checked = checker
        .check(record)
        .ok()
        .filter(|_| record.is_entity() && record.scope_key != LETTER_SCOPE);
    let row = |(id, _): &(FieldId, _)| {
        let checked = checked
            .as_ref()
            .filter(|checked| checked.likeness.components.contains(&schema.field(*id).component))?;
        let value = checked.rank(*id, schema).as_ref().map(IndexValue::of).unwrap_or_default();
        Some(IndexRow { key: record.key.clone(), field: schema.field(*id).name.clone(), value })
    };
    schema.indexed.iter().filter_map(row).collect()
}

impl Checked {
    /// The value of an indexed field of a component that the record has.
    pub(crate) fn rank(&self, field: FieldId, schema: &Schema) -> Option<Rank> {
        let saved = self.likeness.fields.iter().position(|&id| id == field);
        let value = saved.map_or(&schema.field(field).fresh, |position| &self.values[position]);
        schema.rank(field, value.get().bytes)
    }
}
