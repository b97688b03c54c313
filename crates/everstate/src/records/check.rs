//! Finds out, away from the tick's thread, whether a record can be spawned, and as what.

mod columns;

use std::collections::BTreeSet;

use foldhash::HashMap;

pub(crate) use self::columns::ColumnChecker;
use super::{Likeness, PlaceTraits, exact::Exact};
use crate::{
    blob::{self, Builder},
    evolution::{Keys, NoteKind, Remark, Resolved, Resolver, Saved, Unreadable},
    ledger::{Birth, UnknownData, birth_of},
    place::{Container, Motion},
    record::{Epoch, Layout, LayoutError, Record, Reference},
    schema::{ComponentId, Contents, Field, PrefabId, Prefabs, SINGLETON_PREFIX, Schema},
    value::{Cell, Encoded, Link},
};

/// State of up to this many bytes cannot reach a blob's limits through evolution, so is not measured.
const SMALL: usize = 32 << 10;

/// A record that is known to be readable.
#[derive(Debug)]
pub(crate) struct Checked {
    pub(crate) key: String,
    pub(crate) epoch: Epoch,
    pub(crate) birth: Option<Birth>,
    pub(crate) parent_key: String,
    pub(crate) carrier_key: String,
    /// For a record that is carried, only the container's scope is meaningful.
    pub(crate) container: Container,
    /// The pose and velocity, in the space of the parent or carrier, or else of the container.
    pub(crate) motion: Motion,
    pub(crate) prefab: Option<PrefabId>,
    /// The singleton component, if this is a resource's record.
    pub(crate) singleton: Option<ComponentId>,
    pub(crate) likeness: Likeness,
    /// The value of each field of the likeness. Their references point into `unknown_data.keys`.
    pub(crate) values: Vec<Cell>,
    pub(crate) unknown_data: UnknownData,
    pub(crate) remarks: Vec<Remark>,
}

impl Checked {
    /// The key of the record's parent, or else of its carrier. It is empty for a root.
    pub(crate) fn anchor_key(&self) -> &str {
        if self.parent_key.is_empty() { &self.carrier_key } else { &self.parent_key }
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &str> {
        let links = self.values.iter().flat_map(|value| value.get().links);
        links.map(|link| self.unknown_data.keys.key(link.target))
    }

    fn adopt(
        &mut self,
        resolved: Resolved<'_>,
        record: &Record,
        schema: &Schema,
    ) -> Result<(), Unreadable> {
        let is_resource = record.key.starts_with(SINGLETON_PREFIX) && record.parent_key.is_empty();
        self.singleton = resolved.singleton(is_resource)?.and_then(|described| described.id);
        self.likeness.is_changed =
            resolved.remarks.iter().any(|remark| remark.kind != NoteKind::Kept);
        (self.unknown_data.rest, self.remarks) = (resolved.rest, resolved.remarks);
        for (described, values) in resolved.components {
            let id = described.id.expect("a session's catalog is of its own components");
            self.likeness.components.push(id);
            for value in values {
                let field = schema.component(id).field(described.indices[value.position]);
                self.likeness.fields.push(field);
                self.values.push(value.value);
                self.unknown_data.nested.extend(value.extras.map(|extras| (field, extras)));
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Checker<'a> {
    schema: &'a Schema,
    resolver: Resolver<'a>,
    layouts: HashMap<Layout, Result<(Contents, Option<Exact>), LayoutError>>,
    /// The container of the last record checked, which the next record often shares.
    container: Container,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            resolver: Resolver::new(&schema.catalog),
            layouts: HashMap::default(),
            container: Container::root(),
        }
    }

    pub(crate) fn check(&mut self, record: &Record) -> Result<Checked, Unreadable> {
        self.check_with(record, true)
    }

    /// Like `check`. `may_skip_evolution` allows a fast path for exact layouts, and never changes the result.
    pub(super) fn check_with(
        &mut self,
        record: &Record,
        may_skip_evolution: bool,
    ) -> Result<Checked, Unreadable> {
        if let Some(cause) = record.damage() {
            return Err(Unreadable::Damaged(cause));
        }
        let (schema, no_layout) = (self.schema, Default::default());
        let (layout, exact) = match &record.layout {
            Some(layout) => {
                let with_exact = |contents| {
                    let exact = Exact::of(&contents, schema);
                    (contents, exact)
                };
                let parsed = self.layouts.entry(layout.clone());
                let parsed = parsed.or_insert_with(|| Contents::parse(layout).map(with_exact));
                parsed.as_ref().map_err(Clone::clone)?
            }
            None => &no_layout,
        };
        let (entries, mut keys) = (blob::entries(&record.state)?, Keys::default());
        let links = links(&record.references, &mut keys);
        let links = |entry: &str| links.get(entry).map_or(&[][..], Vec::as_slice);
        let prefab = schema.prefabs.find(record.prefab_id, &record.prefab_name);
        let prefab = prefab.ok_or_else(|| Unreadable::Prefab {
            id: record.prefab_id,
            name: record.prefab_name.clone(),
        })?;
        if self.container.identity() != record.container_identity() {
            self.container =
                Container::from_ids(&record.scope_key, &record.container_id, &record.part_id);
        }
        let (place, motion) = PlaceTraits::of_record(record, layout.traits);
        let is_edited = |field: &Field| field.is_pose && layout.edited.contains(&field.name);
        let mut checked = Checked {
            key: record.key.clone(),
            epoch: record.epoch,
            birth: birth_of(record),
            parent_key: record.parent_key.clone(),
            carrier_key: record.carrier_key.clone(),
            container: self.container.clone(),
            motion,
            prefab,
            singleton: None,
            likeness: Likeness {
                place,
                replicated: record.replicated,
                is_player: record.owned && record.parent_key.is_empty(),
                is_pose_edited: !layout.edited.is_empty()
                    && schema.fields().any(|(_, field)| is_edited(field)),
                ..Likeness::default()
            },
            values: Vec::new(),
            unknown_data: UnknownData { name: record.name.clone(), keys, ..UnknownData::default() },
            remarks: Vec::new(),
        };
        if let Some(exact) = exact.as_ref().filter(|_| may_skip_evolution)
            && let Some(values) = exact.read(&entries, links, schema)
        {
            checked.likeness.components.extend(exact.components.iter().map(|&(id, _)| id));
            (checked.likeness.fields, checked.values) = values;
        } else {
            let mut saved = Saved::new(layout);
            for entry in &entries {
                let value = Encoded { bytes: &entry.payload, links: links(entry.name) };
                saved.push(layout, entry.name, Cell::new(value));
            }
            checked.adopt(self.resolver.resolve(saved)?, record, schema)?;
        }
        let Checked { likeness, unknown_data, remarks, .. } = &mut checked;
        note_lacks(likeness, prefab, &mut unknown_data.rest.removed, remarks, schema);
        let size = || checked.values.iter().map(|cell| cell.get().bytes.len()).sum::<usize>();
        if !checked.remarks.is_empty() && size() + record.state.len() > SMALL {
            check_size(&checked, schema)?;
        }
        Ok(checked)
    }
}

/// Groups references by the name of their entry, each group in the order of its offsets.
fn links<'r>(references: &'r [Reference], keys: &mut Keys) -> HashMap<&'r str, Vec<Link>> {
    let mut all = HashMap::<_, Vec<_>>::default();
    for Reference { entry, offset, key, birth } in references {
        let link = Link { offset: *offset, target: keys.add_born(key, *birth) };
        all.entry(entry.as_str()).or_default().push(link);
    }
    for links in all.values_mut() {
        links.sort_by_key(|link| link.offset);
        links.dedup_by_key(|link| link.offset);
    }
    all
}

/// Fills in `lacks` and `is_hidden`. Each save recomputes which components of its prefab, and which required
/// ones, an entity lacks. So only the names that this build would not write again stay in the unknown data.
fn note_lacks(
    likeness: &mut Likeness,
    prefab: Option<PrefabId>,
    names: &mut BTreeSet<String>,
    remarks: &mut Vec<Remark>,
    schema: &Schema,
) {
    let Likeness { components, lacks, place, .. } = likeness;
    let (prefab, is_scene) = (prefab.map(|id| schema.prefabs.get(id)), place.scene_id != 0);
    if prefab.is_none() && names.is_empty() {
        return;
    }
    let insertions = || components.iter().map(|&id| &schema.component(id).insertion);
    let would_replicate = prefab.is_some_and(|prefab| prefab.is_replicated)
        || insertions().any(|insertion| insertion.replicates);
    likeness.is_hidden = would_replicate && names.remove(Prefabs::REPLICATED);
    let of_prefab = prefab.map_or(&[][..], |prefab| &prefab.components);
    names.retain(|name| {
        let Some(id) = schema.persisted_component(name) else {
            return true;
        };
        let is_given = of_prefab.contains(&id)
            || insertions().any(|insertion| insertion.requires.contains(&id));
        if (is_given || is_scene) && !components.contains(&id) {
            lacks.push(id);
        }
        !is_given
    });
    for id in of_prefab.iter().filter(|&&id| schema.component(id).persist) {
        if !components.contains(id) && !lacks.contains(id) {
            remarks.push(Remark::new(NoteKind::Defaulted, &schema.component(*id).name, ""));
            likeness.is_changed = true;
        }
    }
}

/// Refuses an entity that would be too large to save again, since it would fail every checkpoint.
fn check_size(checked: &Checked, schema: &Schema) -> Result<(), Unreadable> {
    let (mut blob, unknown_data) = (Builder::new(), &checked.unknown_data);
    let fields = checked.likeness.components.iter().flat_map(|&id| schema.component(id).fields());
    for (id, field) in fields.map(|id| (id, schema.field(id))).filter(|(_, field)| field.persist) {
        let saved = checked.likeness.fields.iter().position(|&other| other == id);
        let value = saved.map_or(&field.fresh, |index| &checked.values[index]);
        let nested = unknown_data.nested.iter().find(|(other, _)| *other == id);
        let merged = nested.map(|(_, extras)| extras.merge(value.get()));
        let merged = merged.transpose().map_err(|cause| Unreadable::Field {
            component: schema.component(field.component).name.clone(),
            field: field.own_name().to_owned(),
            cause,
        })?;
        blob.push(&field.name, merged.as_ref().map_or(value, |(merged, _)| merged).get().bytes);
    }
    for (_, name, entry) in unknown_data.rest.entries() {
        blob.push(&name, entry.value.get().bytes);
    }
    blob.finish().map(drop).map_err(Unreadable::TooLarge)
}
