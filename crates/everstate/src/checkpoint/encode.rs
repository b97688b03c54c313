//! Turns entities of the ledger into records.

use std::borrow::Cow;

use foldhash::HashMap;

use super::Write;
use crate::{
    blob::{Builder, TooLarge},
    ledger::{Kept, Key, Ledger, Row, Slot, Tables},
    record::{Layout, LayoutError, Record, Reference},
    schema::{ComponentId, Components, Schema},
    store::{Checkpoint, StoreError},
    value::{NO_TARGET, WriteError},
};

/// Why a checkpoint did not commit. None of it did, and it is tried again.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The store failed, or refused it.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A field cannot be encoded.
    #[error("{entry} of the entity {key:?} cannot be saved: {cause}")]
    Field {
        /// The entity.
        key: String,
        /// The name of the field's entry.
        entry: String,
        /// What is wrong with it.
        cause: WriteError,
    },
    /// An entity's state is over the limit.
    #[error("the entity {key:?} cannot be saved: {cause}")]
    TooLarge {
        /// The entity.
        key: String,
        /// Its size, and its largest field.
        cause: TooLarge,
    },
    /// An entity's layout cannot be written.
    #[error("the entity {key:?} cannot be saved: {cause}")]
    Layout {
        /// The entity.
        key: String,
        /// What is wrong with it.
        cause: LayoutError,
    },
}

/// The world at one tick, and which of it to write.
#[derive(Debug)]
pub(super) struct Cut {
    pub(super) tables: Tables,
    pub(super) slots: Vec<Slot>,
    pub(super) parked: Vec<(String, Write)>,
}

/// Fails if one of the entities has a persisted field whose live value is not in the ledger.
pub(super) fn check_writable(
    ledger: &Ledger,
    is_chosen: impl Fn(Slot) -> bool,
) -> Result<(), SaveError> {
    for (&(slot, field), cause) in &ledger.unwritable {
        let (row, field) = (ledger.tables.row(slot), ledger.tables.schema.field(field));
        if row.marks.persistent && field.persist && is_chosen(slot) {
            return Err(SaveError::Field {
                key: key_of(row),
                entry: field.name.clone(),
                cause: cause.clone(),
            });
        }
    }
    Ok(())
}

fn key_of(row: &Row) -> String {
    row.key.as_ref().map(Key::to_string).unwrap_or_default()
}

#[derive(Debug, Clone)]
pub(super) struct Encoder {
    worker_name: String,
    layouts: HashMap<Vec<ComponentId>, Layout>,
}

impl Encoder {
    pub(super) fn new(worker_name: &str) -> Self {
        Self { worker_name: worker_name.to_owned(), layouts: HashMap::default() }
    }

    /// Lets go of the cut's pages before the commit begins, so that the tick need not copy them.
    pub(super) fn checkpoint(&mut self, cut: Cut) -> Result<Checkpoint, SaveError> {
        let mut checkpoint = Checkpoint::default();
        for slot in cut.slots {
            checkpoint.saves.push(self.record(&cut.tables, slot)?);
        }
        for (key, write) in cut.parked {
            match write {
                Write::Save(parked) => checkpoint.saves.push(parked.record.clone()),
                Write::Delete(epoch) => checkpoint.deletes.push((key, epoch)),
            }
        }
        Ok(checkpoint)
    }

    pub(super) fn record(&mut self, tables: &Tables, slot: Slot) -> Result<Record, SaveError> {
        let (row, schema) = (tables.row(slot), &*tables.schema);
        let kept = row.kept.as_deref();
        let mut record = kept.map_or_else(|| Record::new(""), |kept| kept.record.clone());
        record.key = key_of(row);
        record.epoch = row.epoch;
        record.replicated = row.marks.replicated;
        record.saved_by.clone_from(&self.worker_name);
        // A player's entity is always a root, and what hangs from it is owned along with it.
        let ancestors = tables.ancestors(slot).map(|it| tables.row(it));
        let mut ancestors = ancestors.filter(|it| it.marks.persistent && !row.is_player).peekable();
        record.parent_key = ancestors.peek().map(|parent| key_of(parent)).unwrap_or_default();
        record.owned = row.is_player || ancestors.any(|ancestor| ancestor.is_player);

        // What this build does not know of a component goes when the component is removed.
        let is_kept = |entry: &str| {
            schema
                .persisted_component(Components::component_of(entry))
                .is_none_or(|id| tables.has(slot, id))
        };
        record.references.retain(|reference| is_kept(&reference.entry));
        let components: Vec<_> =
            tables.components(slot).filter(|&id| schema.component(id).persist).collect();
        let mut blob = Builder::new();
        for id in components.iter().flat_map(|&id| schema.component(id).fields()) {
            let (field, value) = (schema.field(id), tables.value(slot, id).unwrap_or_default());
            if !field.persist || (value.bytes.is_empty() && field.is_chunk()) {
                continue;
            }
            let mut bytes = Cow::Borrowed(value.bytes);
            for link in value.links {
                match tables.key_of(link.target) {
                    Some(key) => record.references.push(Reference::new(
                        &field.name,
                        link.offset,
                        key.to_string(),
                    )),
                    None => bytes.to_mut()[link.offset as usize..][..4]
                        .copy_from_slice(&NO_TARGET.to_le_bytes()),
                }
            }
            blob.push(&field.name, &bytes);
        }
        for (name, payload) in
            kept.iter().flat_map(|kept| &kept.entries).filter(|(name, _)| is_kept(name))
        {
            blob.push(name, payload);
        }
        let key = || record.key.clone();
        let state = blob.finish().map_err(|cause| SaveError::TooLarge { key: key(), cause })?;
        let layout = self.layout(schema, components, kept, is_kept);
        record.layout = Some(layout.map_err(|cause| SaveError::Layout { key: key(), cause })?);
        record.state = state;
        Ok(record)
    }

    fn layout(
        &mut self,
        schema: &Schema,
        components: Vec<ComponentId>,
        kept: Option<&Kept>,
        is_kept: impl Fn(&str) -> bool,
    ) -> Result<Layout, LayoutError> {
        let unknown = kept.map(|kept| &kept.components).filter(|unknown| !unknown.0.is_empty());
        if let (None, Some(layout)) = (unknown, self.layouts.get(&components)) {
            return Ok(layout.clone());
        }
        let mut all = unknown.cloned().unwrap_or_default();
        all.0.retain(|name, _| is_kept(name));
        for component in components.iter().map(|&id| schema.component(id)) {
            let fields =
                component.fields().map(|id| schema.field(id)).filter(|field| field.persist);
            let entries = all.0.entry(component.name.clone()).or_default();
            entries.extend(fields.map(|field| (field.name.clone(), field.ty.clone())));
        }
        let layout = all.to_layout()?;
        if unknown.is_none() {
            self.layouts.insert(components, layout.clone());
        }
        Ok(layout)
    }
}
