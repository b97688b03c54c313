//! The layouts of the records that a session writes.

use foldhash::HashMap;

use crate::{
    ledger::{Slot, Tables},
    place::Container,
    record::{Layout, LayoutError},
    schema::{ChunkSize, ComponentId, Contents, FieldId, Listed, Prefabs, Schema, Traits},
    value::Spelling,
};

/// All that an entity's layout depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Outline {
    /// The persisted components, in the order of their names.
    pub(super) components: Vec<ComponentId>,
    /// The types of the fields that contain unknown nested fields.
    pub(super) merged: Vec<(FieldId, Spelling)>,
    /// The unknown entries and components, the components that a load must remove, and the placement's traits.
    rest: Contents,
}

impl Outline {
    /// Returns the entity's outline, with `merged` left empty.
    pub(super) fn of(tables: &Tables, slot: Slot) -> Self {
        let (relations, schema, mut rest) =
            (tables.relations(slot), &tables.schema, Contents::default());
        let placement = tables.placement(slot);
        rest.traits = traits(tables, slot);
        let is_persisted = |&id: &ComponentId| schema.component(id).persist;
        if let Some(saved) = relations.unknown_data.as_ref().map(|data| &data.rest) {
            let versions =
                saved.components.iter().filter_map(|(name, kept)| Some((name, kept.version?)));
            let listed = versions.map(|(name, version)| (name.to_string(), Listed::new(version)));
            rest.components.extend(listed);
            for (component, name, entry) in saved.entries() {
                if let Some(listed) = rest.components.get_mut(component) {
                    listed.types.extend(entry.ty.clone().map(|ty| (name, ty)));
                    listed.handwritten_version = listed.handwritten_version.or(entry.version);
                }
            }
            rest.removed.extend(saved.removed.iter().cloned());
        }
        let placed = placement.original.iter().flat_map(|original| original.components.keys());
        let lacking = placed.filter(|&&id| !tables.has(slot, id));
        rest.removed.extend(lacking.map(|&id| schema.component(id).name.clone()));
        let components = Vec::from_iter(tables.components(slot).filter(is_persisted));
        let prefab = relations.prefab.map(|id| schema.prefabs.get(id));
        let (is_hidden, name) =
            (!tables.row(slot).marks.replicated, |id| schema.component(id).name.clone());
        let lacking = |given: &[ComponentId], replicates: bool| {
            let lacking =
                given.iter().copied().filter(|id| is_persisted(id) && !tables.has(slot, *id));
            let marker = (replicates && is_hidden).then(|| Prefabs::REPLICATED.to_owned());
            Vec::from_iter(lacking.map(name).chain(marker))
        };
        if let Some(prefab) = prefab {
            rest.removed.extend(lacking(&prefab.components, prefab.is_replicated));
        }
        for insertion in components.iter().map(|&id| &schema.component(id).insertion) {
            for name in lacking(&insertion.requires, insertion.replicates) {
                rest.lacks_required |= rest.removed.insert(name);
            }
        }
        Self { components, merged: Vec::new(), rest }
    }
}

/// What an entity's layout says of its place.
#[inline]
pub(super) fn traits(tables: &Tables, slot: Slot) -> Traits {
    let placement = tables.placement(slot);
    let (pose, velocity) = (placement.motion.pose.is_some(), placement.motion.velocity.is_some());
    let chunk = placement.container.as_ref().and_then(Container::as_chunk);
    let is_in_chunk = chunk.is_some() && tables.holder(slot).is_none();
    Traits {
        cargo: placement.is_cargo && !tables.relations(slot).is_player,
        chunk: tables.geography.chunk_size.filter(|_| is_in_chunk && pose).map(ChunkSize::new),
        destroyed: false,
        fixed: is_in_chunk && placement.declared == placement.container,
        linked: placement.is_linked,
        pose,
        velocity,
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Layouts(HashMap<Outline, Layout>);

impl Layouts {
    pub(super) fn get(&mut self, schema: &Schema, outline: Outline) -> Result<Layout, LayoutError> {
        if let Some(layout) = self.0.get(&outline) {
            return Ok(layout.clone());
        }
        let mut contents = outline.rest.clone();
        for component in outline.components.iter().map(|&id| schema.component(id)) {
            let listed =
                contents.components.entry(component.name.clone()).or_insert(Listed::new(1));
            listed.version = component.version;
            let fields = component.fields().map(|id| (id, schema.field(id)));
            for (id, field) in fields.filter(|(_, field)| field.persist) {
                let merged = outline.merged.iter().find(|(other, _)| *other == id);
                let ty = merged.map_or(&field.ty, |(_, ty)| ty);
                listed.types.insert(field.name.clone(), ty.clone());
            }
        }
        let layout = contents.to_layout()?;
        self.0.insert(outline, layout.clone());
        Ok(layout)
    }
}
