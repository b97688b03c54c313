//! Turns entities of the ledger into records.

use std::borrow::Cow;

use super::{
    layouts::{Layouts, Outline},
    saved_placement,
};
use crate::{
    Handle,
    blob::{Builder, TooLarge},
    evolution::Keys,
    ledger::{Birth, Key, Ledger, Row, Slot, Tables, UnknownData},
    place::{Container, NameError},
    record::{LayoutError, Record, Reference},
    value::{Encoded, Link, NO_TARGET, WriteError},
};

/// Why an entity cannot be made into a record.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// A field cannot be merged with the unknown data that is kept for it.
    #[error("{entry} of the entity {key:?} cannot be saved: {cause}")]
    #[non_exhaustive]
    Field {
        /// The entity's key.
        key: String,
        /// The name of the field's entry.
        entry: String,
        /// Why the merge failed.
        cause: WriteError,
    },
    /// The unknown data that is kept for an entity takes its state over the size limit.
    #[error("the entity {key:?} cannot be saved: {cause}")]
    #[non_exhaustive]
    TooLarge {
        /// The entity's key.
        key: String,
        /// The size of the state, and its largest field.
        cause: TooLarge,
    },
    /// The name of an entity's scope or container is not valid in a store.
    #[error("the entity {key:?} cannot be saved: {cause}")]
    #[non_exhaustive]
    Place {
        /// The entity's key.
        key: String,
        /// What is wrong with the name.
        cause: NameError,
    },
    /// An entity's layout cannot be written.
    #[error("the entity {key:?} cannot be saved: {cause}")]
    #[non_exhaustive]
    Layout {
        /// The entity's key.
        key: String,
        /// What is wrong with the layout.
        cause: LayoutError,
    },
}

fn key_of(row: &Row) -> String {
    row.key.as_ref().map(Key::to_string).unwrap_or_default()
}

#[derive(Debug, Clone)]
pub(crate) struct Encoder {
    worker_name: String,
    layouts: Layouts,
}

impl Encoder {
    pub(crate) fn new(worker_name: &str) -> Self {
        Self { worker_name: worker_name.to_owned(), layouts: Layouts::default() }
    }

    pub(crate) fn worker_name(&self) -> &str {
        &self.worker_name
    }

    /// Encodes entities that are about to leave the ledger, skipping those that are not persistent.
    pub(crate) fn leavers(
        &mut self,
        ledger: &Ledger,
        slots: &[Slot],
    ) -> Result<Vec<Record>, EncodeError> {
        let persistent = slots.iter().filter(|&&slot| ledger.tables.row(slot).marks.persistent);
        persistent.map(|&slot| self.record(&ledger.tables, slot)).collect()
    }

    pub(crate) fn record(&mut self, tables: &Tables, slot: Slot) -> Result<Record, EncodeError> {
        let (row, relations, schema) = (tables.row(slot), tables.relations(slot), &*tables.schema);
        let unknown_data = relations.unknown_data.as_deref();
        let mut record = Record::new(key_of(row));
        record.name = unknown_data.map(|data| data.name.clone()).unwrap_or_default();
        record.epoch = tables.epoch(slot);
        record.replicated = row.marks.replicated;
        record.saved_by.clone_from(&self.worker_name);
        if let Some(Err(cause)) = tables.placement(slot).container.as_ref().map(Container::check) {
            return Err(EncodeError::Place { key: record.key, cause });
        }
        saved_placement::write(&mut record, tables, slot);

        if let Some(id) = relations.prefab {
            record.prefab_id = id.0;
            record.prefab_name.clone_from(&schema.prefabs.get(id).name);
        }

        let mut state = State { blob: Builder::new(), references: Vec::new() };
        let mut outline = Outline::of(tables, slot);
        for id in outline.components.iter().flat_map(|&id| schema.component(id).fields()) {
            let field = schema.field(id);
            let value = field.persist.then(|| tables.value(slot, id)).flatten();
            let is_saved =
                |value: &Encoded<'_>| !(value.bytes.is_empty() && field.is_handwritten());
            let Some(value) = value.filter(is_saved) else {
                continue;
            };
            let name_of = |target| name_of(tables, target);
            let extras = unknown_data.and_then(|data| {
                Some((&data.keys, &data.nested.iter().find(|pair| pair.0 == id)?.1))
            });
            let Some((keys, extras)) = extras else {
                state.push(&field.name, value, name_of);
                continue;
            };
            let mut keys = keys.clone();
            let links = value.links.iter().map(|&link| {
                let (key, birth) = name_of(link.target);
                Link { target: keys.add_born(&key, birth), ..link }
            });
            let merged = extras.merge(Encoded { links: &links.collect::<Vec<_>>(), ..value });
            let (merged, ty) = merged.map_err(|cause| EncodeError::Field {
                key: record.key.clone(),
                entry: field.name.clone(),
                cause: WriteError::Failed(cause.to_string()),
            })?;
            state.push(&field.name, merged.get(), |target| name_in(&keys, target));
            outline.merged.push((id, ty));
        }
        if let Some(UnknownData { keys, rest, .. }) = unknown_data {
            for (_, name, entry) in rest.entries() {
                state.push(&name, entry.value.get(), |target| name_in(keys, target));
            }
        }
        let key = || record.key.clone();
        let blob =
            state.blob.finish().map_err(|cause| EncodeError::TooLarge { key: key(), cause })?;
        let layout = self.layouts.get(schema, outline);
        record.layout = Some(layout.map_err(|cause| EncodeError::Layout { key: key(), cause })?);
        (record.state, record.references) = (blob, state.references);
        Ok(record)
    }
}

/// A target's key and birth.
type Name = (String, Option<Birth>);

pub(crate) fn name_of(tables: &Tables, target: Handle) -> Name {
    let key = tables.key_of(target).map(Key::to_string).unwrap_or_default();
    (key, tables.slot(target).and_then(|slot| tables.birth(slot)))
}

fn name_in(keys: &Keys, target: Handle) -> Name {
    (keys.key(target).to_owned(), keys.birth(target))
}

struct State {
    blob: Builder,
    references: Vec<Reference>,
}

impl State {
    fn push(&mut self, name: &str, value: Encoded<'_>, name_of: impl Fn(Handle) -> Name) {
        let bytes = payload(name, value, name_of, &mut self.references);
        self.blob.push(name, &bytes);
    }
}

/// Returns an entry's payload, and adds its references. A reference to a dead or unsaved target is listed with an
/// empty key, for a load to report.
#[inline]
pub(super) fn payload<'v>(
    name: &str,
    value: Encoded<'v>,
    name_of: impl Fn(Handle) -> Name,
    references: &mut Vec<Reference>,
) -> Cow<'v, [u8]> {
    let mut bytes = Cow::Borrowed(value.bytes);
    for link in value.links {
        let ((key, birth), start) = (name_of(link.target), link.offset as usize);
        if key.is_empty() && start + 4 <= bytes.len() {
            bytes.to_mut()[start..][..4].copy_from_slice(&NO_TARGET.to_le_bytes());
        }
        references.push(Reference { birth, ..Reference::new(name, link.offset, key) });
    }
    bytes
}
