//! Turns records into entities: checks each on the store's thread, and spawns it on the tick's.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::{Fetched, Saver};
use crate::{
    Handle,
    blob::{self, BlobError},
    ledger::{Incoming, Kept, Key, Ledger, Marks, Sink, Slot, Source},
    record::{Epoch, Layout, LayoutError, Record},
    schema::{ComponentId, Components, FieldId, Schema},
    value::{Encoded, Link, ReadError},
};

/// Why a record was not spawned. It is left in the store exactly as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    /// Its blob is damaged, or newer than this build.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// Its layout is damaged, or newer than this build.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// An entry's bytes are not a value of its field's type.
    #[error("{entry} cannot be read: {cause}")]
    Entry {
        /// The name of the entry.
        entry: String,
        /// What is wrong with it.
        cause: ReadError,
    },
    /// An entry was saved with another type than its field has in this build.
    #[error("{entry} was saved as {saved}, and this build declares it as {declared}")]
    Type {
        /// The name of the entry.
        entry: String,
        /// Its type in the record's layout.
        saved: String,
        /// Its type in this build.
        declared: String,
    },
    /// It is a child of the entity with this key, which is not being loaded.
    #[error("it loads with its parent, {0:?}")]
    Parent(String),
    /// It holds the state of an entity that a level places.
    #[error("it belongs to a scene entity, which is never spawned from its record")]
    Scene,
    /// It is at the last epoch, and so cannot be claimed.
    #[error("it is at the last epoch, {0}")]
    LastEpoch(Epoch),
    /// It holds this singleton, under a key that is not the singleton's.
    #[error("it holds {0}, which this build tracks as a resource")]
    Singleton(String),
}

#[derive(Debug)]
struct Value {
    bytes: Vec<u8>,
    /// The offset of each reference, and the key of its target.
    references: Vec<(u32, String)>,
}

/// A record that is known to be readable.
#[derive(Debug)]
pub(crate) struct Checked {
    pub(crate) key: String,
    pub(super) epoch: Epoch,
    parent_key: String,
    is_player: bool,
    replicated: bool,
    components: Vec<ComponentId>,
    values: BTreeMap<FieldId, Value>,
    kept: Option<Arc<Kept>>,
}

impl Checked {
    /// The names of its entries that no field has.
    pub(crate) fn unknown(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().flat_map(|kept| &kept.entries).map(|(name, _)| name.as_str())
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &String> {
        self.values.values().flat_map(|value| &value.references).map(|(_, key)| key)
    }
}

#[derive(Debug)]
pub(super) struct Checker<'a> {
    schema: &'a Schema,
    layouts: HashMap<Layout, Result<Components, LayoutError>>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(schema: &'a Schema) -> Self {
        Self { schema, layouts: HashMap::default() }
    }

    pub(super) fn check(&mut self, record: &Record) -> Result<Checked, Unreadable> {
        if record.scene_id != 0 {
            return Err(Unreadable::Scene);
        }
        let (schema, no_layout) = (self.schema, Components::default());
        let layout = match &record.layout {
            Some(layout) => self
                .layouts
                .entry(layout.clone())
                .or_insert_with(|| Components::parse(layout))
                .as_ref()
                .map_err(Clone::clone)?,
            None => &no_layout,
        };
        let entries = blob::entries(&record.state)?;
        let named = entries.iter().map(|entry| Components::component_of(entry.name));
        let names = layout.0.keys().map(String::as_str).chain(named);
        let mut components: Vec<_> =
            names.filter_map(|name| schema.persisted_component(name)).collect();
        components.sort_by_key(|&id| &schema.component(id).name);
        components.dedup();
        for &id in &components {
            let component = schema.component(id);
            if component.singleton && schema.singleton(&record.key) != Some(id) {
                return Err(Unreadable::Singleton(component.name.clone()));
            }
        }

        // Of two entries for one field the later counts, unless it has an older name.
        let (mut chosen, mut unknown) = (BTreeMap::new(), Vec::new());
        for entry in &entries {
            match schema.persisted_field(entry.name) {
                Some((id, rank)) if chosen.get(&id).is_none_or(|&(best, _)| rank <= best) => {
                    chosen.insert(id, (rank, entry));
                }
                Some(_) => {}
                None => unknown.push((entry.name.to_owned(), entry.payload.to_vec())),
            }
        }
        let mut values = BTreeMap::new();
        for (id, (_, entry)) in chosen {
            check_entry(schema, id, entry, layout)?;
            let references = record.references.iter().filter(|it| it.entry == entry.name);
            let value = Value {
                bytes: entry.payload.to_vec(),
                references: references.map(|it| (it.offset, it.key.clone())).collect(),
            };
            values.insert(id, value);
        }
        Ok(Checked {
            key: record.key.clone(),
            epoch: record.epoch,
            parent_key: record.parent_key.clone(),
            is_player: record.owned && record.parent_key.is_empty(),
            replicated: record.replicated,
            components,
            values,
            kept: keep(record, unknown, layout, schema),
        })
    }
}

fn check_entry(
    schema: &Schema,
    id: FieldId,
    entry: &blob::Entry<'_>,
    layout: &Components,
) -> Result<(), Unreadable> {
    let field = schema.field(id);
    if let Some(saved) = layout.type_of(entry.name).filter(|&saved| *saved != field.ty) {
        return Err(Unreadable::Type {
            entry: entry.name.to_owned(),
            saved: saved.to_string(),
            declared: field.ty.to_string(),
        });
    }
    let value = Encoded { bytes: &entry.payload, links: &[] };
    (schema.component(field.component).check)(field.index, value)
        .map_err(|cause| Unreadable::Entry { entry: entry.name.to_owned(), cause })
}

/// All of a record that the ledger has no other place for, if there is any.
fn keep(
    record: &Record,
    entries: Vec<(String, Vec<u8>)>,
    layout: &Components,
    schema: &Schema,
) -> Option<Arc<Kept>> {
    let is_unknown = |entry: &str| schema.persisted_field(entry).is_none();
    let components = layout.0.iter().filter_map(|(name, types)| {
        let types = types.iter().filter(|(entry, _)| is_unknown(entry));
        let types: BTreeMap<_, _> = types.map(|(entry, ty)| (entry.clone(), ty.clone())).collect();
        (!types.is_empty() || schema.persisted_component(name).is_none())
            .then(|| (name.clone(), types))
    });
    let components = Components(components.collect());
    let rest = Record {
        prefab_id: record.prefab_id,
        prefab_name: record.prefab_name.clone(),
        scope_key: record.scope_key.clone(),
        container_id: record.container_id.clone(),
        part_id: record.part_id.clone(),
        carrier_key: record.carrier_key.clone(),
        position: record.position,
        rotation: record.rotation,
        velocity: record.velocity,
        server_driven: record.server_driven,
        name: record.name.clone(),
        references: record.references.iter().filter(|it| is_unknown(&it.entry)).cloned().collect(),
        ..Record::new("")
    };
    let is_nothing = entries.is_empty() && components.0.is_empty() && rest == Record::new("");
    (!is_nothing).then(|| Arc::new(Kept { record: rest, entries, components }))
}

/// Spawns what was fetched. All entities exist before any state is read, so references between them
/// resolve whatever their order. The caller tells the sink when they have arrived.
pub(crate) fn spawn(
    fetched: &Fetched,
    saver: &mut Saver,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Vec<Slot> {
    let schema = ledger.tables.schema.clone();

    let admit = |record: &Checked| {
        let key = Key::parse(&record.key);
        let (slot, replicated) = match schema.singleton(&record.key) {
            Some(id) => (ledger.admit_singleton(key, id, sink), schema.component(id).sync),
            None => (ledger.admit(key, sink), record.replicated),
        };
        ledger.set_marks(slot, Marks::new(true, replicated));
        let row = ledger.edit(slot);
        (row.epoch, row.is_player, row.is_stored) = (record.epoch, record.is_player, true);
        row.kept.clone_from(&record.kept);
        slot
    };
    let slots: Vec<_> = fetched.records.iter().map(admit).collect();

    let mut incoming = Incoming::default();
    for (record, &slot) in fetched.records.iter().zip(&slots) {
        for &component in &record.components {
            for field in schema.component(component).fields() {
                let Some(value) = record.values.get(&field) else {
                    continue;
                };
                let links = value.references.iter().filter_map(|(offset, key)| {
                    let target = target(key, fetched, saver, ledger, sink)?;
                    Some(Link { offset: *offset, target })
                });
                incoming.push(field, &value.bytes, links);
            }
            if let Err(error) = incoming.insert((ledger, sink), slot, component, Source::Store) {
                tracing::error!("{:?} was checked, and yet {error}", record.key);
            }
        }
        let parent =
            (!record.parent_key.is_empty()).then(|| ledger.find(&Key::parse(&record.parent_key)));
        if let Some(parent) =
            parent.flatten().filter(|&parent| ledger.tables.row(parent).marks.persistent)
        {
            ledger.set_parent(slot, Some(parent));
            sink.set_parent(ledger.tables.row(slot).handle, Some(ledger.tables.row(parent).handle));
        }
    }
    for (record, &slot) in fetched.records.iter().zip(&slots) {
        // An orphan is saved as the root that it now is, or a new entity with its parent's key would claim it.
        let is_orphan = !record.parent_key.is_empty() && ledger.tables.row(slot).parent.is_none();
        ledger.mark_placed(slot, saver.unpark(&record.key) || is_orphan);
    }
    slots
}

/// The entity with this key, a stand-in if it is elsewhere, or none if it no longer exists.
fn target(
    key: &str,
    fetched: &Fetched,
    saver: &Saver,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Option<Handle> {
    let parsed = Key::parse(key);
    let exists = ledger.find(&parsed).is_some()
        || (saver.is_parked_alive(key).unwrap_or(!fetched.missing.contains(key))
            && ledger.destroyed.iter().all(|(destroyed, _)| *destroyed != parsed));
    exists.then(|| ledger.resolve(parsed, sink))
}
