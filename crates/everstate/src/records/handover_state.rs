//! What a handover carries besides the records: the fields that are replicated and not saved.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::Checked;
use crate::{
    ledger::{Key, Slot, Tables},
    schema::{Field, Schema},
    value::{Cell, Encoded, Link},
};

/// One entity's unsaved fields, by component name and then by field name.
type Pieces = BTreeMap<String, BTreeMap<String, Piece>>;

/// The unsaved fields of each entity, by its key.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct HandoverState(BTreeMap<String, Pieces>);

/// A hash of a field's type, its bytes in base64, and the offset and the key of each reference.
#[derive(Debug, Serialize, Deserialize)]
struct Piece(u32, String, Vec<(u32, String)>);

fn type_hash(field: &Field) -> u32 {
    xxhash_rust::xxh3::xxh3_64(field.ty.as_bytes()) as u32
}

/// Follows the name of a component that has been removed, so that the receiver does not add it as a default.
const REMOVED: &str = "#removed";

pub(crate) fn pack(tables: &Tables, slots: impl Iterator<Item = Slot>) -> Vec<u8> {
    let (schema, mut handover_state) = (&tables.schema, HandoverState::default());
    let key_of = |handle| tables.key_of(handle).map(Key::to_string).unwrap_or_default();
    for slot in slots.filter(|&slot| tables.row(slot).marks.persistent) {
        let mut pieces = Pieces::new();
        for id in tables.components(slot) {
            let component = schema.component(id);
            let fields = component.fields().filter(|&id| !schema.field(id).persist);
            let fields = BTreeMap::from_iter(fields.filter_map(|id| {
                let (field, value) = (schema.field(id), tables.value(slot, id)?);
                let links = value.links.iter().map(|link| (link.offset, key_of(link.target)));
                let piece =
                    Piece(type_hash(field), BASE64_STANDARD.encode(value.bytes), links.collect());
                Some((field.name.clone(), piece))
            }));
            if !(fields.is_empty() && component.persist) {
                pieces.insert(component.name.clone(), fields);
            }
        }
        let prefab = tables.relations(slot).prefab.map(|id| schema.prefabs.get(id));
        let given = tables.components(slot).flat_map(|id| &schema.component(id).insertion.requires);
        let given = given.chain(prefab.iter().flat_map(|prefab| &prefab.components));
        for &id in given.filter(|&&id| !tables.has(slot, id)) {
            pieces.insert(format!("{}{REMOVED}", schema.component(id).name), BTreeMap::new());
        }
        if !pieces.is_empty() {
            handover_state.0.insert(key_of(tables.row(slot).handle), pieces);
        }
    }
    serde_json::to_vec(&handover_state).expect("maps by text can be written to memory")
}

impl HandoverState {
    /// Adds the output of `pack`. The records are complete without it, so unreadable input is only logged.
    pub(super) fn add(&mut self, key: &str, packed: &[u8]) {
        match serde_json::from_slice::<Self>(packed) {
            Ok(more) => self.0.extend(more.0),
            Err(error) => tracing::warn!("{key:?} arrives without its unsaved fields: {error}"),
        }
    }

    /// Gives an entity the unsaved fields that this build declares with the same type as the sender's build.
    pub(super) fn unpack(&mut self, checked: &mut Checked, schema: &Schema) {
        let Some(pieces) = self.0.remove(&checked.key) else {
            return;
        };
        let mut values =
            Vec::from_iter(checked.likeness.fields.drain(..).zip(checked.values.drain(..)));
        for (name, pieces) in &pieces {
            let removed = name.strip_suffix(REMOVED);
            let id = schema.component_named(removed.unwrap_or(name));
            let Some(id) = id.filter(|&id| !schema.component(id).singleton) else {
                continue;
            };
            if removed.is_some() {
                if !checked.likeness.components.contains(&id) {
                    checked.likeness.lacks.push(id);
                }
                continue;
            }
            let component = schema.component(id);
            match checked.likeness.components.contains(&id) {
                true => {}
                false if component.persist => continue,
                false => checked.likeness.components.push(id),
            }
            for (id, field) in component.fields().map(|id| (id, schema.field(id))) {
                if let Some(Piece(hash, bytes, links)) = pieces.get(&field.name)
                    && (*hash == type_hash(field) && !field.persist)
                    && let Ok(bytes) = BASE64_STANDARD.decode(bytes)
                {
                    let keys = &mut checked.unknown_data.keys;
                    let links =
                        links.iter().map(|(at, key)| Link { offset: *at, target: keys.add(key) });
                    let links = Vec::from_iter(links);
                    values.push((id, Cell::new(Encoded { bytes: &bytes, links: &links })));
                }
            }
        }
        let components = &checked.likeness.components;
        let rank = |field| components.iter().position(|&id| id == schema.field(field).component);
        values.sort_by_key(|&(field, _)| rank(field));
        (checked.likeness.fields, checked.values) = values.into_iter().unzip();
    }
}
