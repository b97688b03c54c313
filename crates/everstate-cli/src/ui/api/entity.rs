//! One entity's page, and editing it.
//!
//! Values are sent and received as strings of JSON, and so is any number that can have over 53 bits.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use everstate::{inspect::Inspector, record::Record};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Answer, Failure, json};
use crate::{
    name::name_of,
    output::part_id,
    presence::{self, Presence},
    set::{Edit, Outdated},
    ui::{
        index::{Index, clip},
        world::{Latest, World},
    },
};

/// The most JSON that is shown of one value, and of all of an entity's.
const MAX_VALUE_SIZE: usize = 256 << 10;
const MAX_VALUES_SIZE: usize = 2 << 20;

/// The most entries, components and targets of references that are shown.
const MAX_ITEMS: usize = 2000;

#[derive(Deserialize)]
pub(super) struct Key {
    pub(super) key: String,
}

pub(super) fn entity(world: &World, Key { key }: Key) -> Answer {
    let latest = world.latest();
    let (index, mut inspector) = (&latest.index, Inspector::default());
    let Some(record) = world.get(index, &key)? else {
        return Err(Failure(StatusCode::NOT_FOUND, format!("there is no record {key:?}")));
    };
    let mut shown = summary(index, &record);
    let mut faults = Vec::new();
    let components = inspector.components(&record).map_err(|error| faults.push(error.to_string()));
    let components = components.unwrap_or_default().iter().take(MAX_ITEMS);
    shown["components"] = Value::from_iter(components.map(|name| clip(name)));

    let entries = inspector.entries(&record).map_err(|error| faults.push(error.to_string()));
    let (entries, mut room) = (entries.unwrap_or_default(), MAX_VALUES_SIZE);
    shown["entryCount"] = entries.len().into();
    shown["entries"] = Value::from_iter(entries.iter().take(MAX_ITEMS).map(|entry| {
        let fits = entry.json.len() <= MAX_VALUE_SIZE.min(room);
        room -= if fits { entry.json.len() } else { 0 };
        json!({
            "name": clip(&entry.name),
            "size": entry.size,
            "type": entry.type_name.as_deref().map(clip),
            "json": fits.then_some(&entry.json),
            "fault": entry.fault.as_ref().map(ToString::to_string),
        })
    }));
    shown["faults"] = faults.into();
    shown["record"] = json!({
        "position": record.position.map(|axis| axis.to_string()),
        "rotation": record.rotation.map(|axis| axis.to_string()),
        "velocity": record.velocity.map(|axis| axis.to_string()),
        "epoch": record.epoch.0,
        "version": record.version.to_string(),
        "sceneId": record.scene_id,
        "serverDriven": record.server_driven,
        "replicated": record.replicated,
        "layout": record.layout.as_ref().and_then(|_| index.layouts.get(&record.layout)).map(|usage| &usage.id),
    });
    shown["links"] = links(index, &record);
    shown["whereabouts"] = location(&latest, &key).into();
    let holder = world.holder(&key)?;
    shown["presence"] = json!({
        "label": presence::label(&record, &holder),
        "isHeld": matches!(holder, Presence::Server | Presence::Worker(_)),
        "worker": if let Presence::Worker(name) = &holder { Some(clip(name)) } else { None },
    });
    json(&shown)
}

/// Answers with the value that was replaced. A conflict answers with the value as it is now.
pub(super) fn set(world: &World, edit: &Edit) -> Answer {
    let status = match world.why_read_only() {
        Some(_) => StatusCode::FORBIDDEN,
        None => StatusCode::UNPROCESSABLE_ENTITY,
    };
    let shown = |json: &Option<String>| json.clone().filter(|json| json.len() <= MAX_VALUE_SIZE);
    match world.set(edit) {
        Ok(edited) => json(&json!({"old": shown(&edited.old), "new": shown(&edited.new)})),
        Err(error) => Err(match error.downcast_ref::<Outdated>() {
            Some(Outdated { current, .. }) => {
                Failure(StatusCode::CONFLICT, json!({"current": shown(current)}).to_string())
            }
            None => Failure(status, format!("{error:#}")),
        }),
    }
}

/// The properties of a record that both the list and the entity's page show.
pub(super) fn summary(index: &Index, record: &Record) -> Value {
    let kind = if record.prefab_name.is_empty() { kind(index, &record.key) } else { None };
    json!({
        "key": clip(&record.key),
        "name": clip(&name_of(record)),
        "prefab": clip(&record.prefab_name),
        "kind": kind.unwrap_or(clip(&record.prefab_name)),
        "scopeKey": clip(&record.scope_key),
        "containerId": clip(&record.container_id),
        "partId": clip(&part_id(record)),
        "carrierKey": clip(&record.carrier_key),
        "parentKey": clip(&record.parent_key),
        "owned": record.owned,
        "size": record.state.len(),
        "savedAt": record.saved_at.to_string(),
        "savedBy": clip(&record.saved_by),
    })
}

fn kind<'a>(index: &'a Index, key: &str) -> Option<&'a str> {
    index.find(key).map(|row| &*index.kinds[index.rows[row as usize].kind as usize].label)
}

/// The kind of each entity that a record names, or null for one that has no record.
fn links(index: &Index, record: &Record) -> Value {
    let targets = record.references.iter().map(|reference| &reference.key);
    let keys = [&record.parent_key, &record.carrier_key].into_iter().chain(targets.take(MAX_ITEMS));
    let keys = BTreeSet::from_iter(keys.map(|key| clip(key)).filter(|key| !key.is_empty()));
    Map::from_iter(keys.into_iter().map(|key| (key.to_owned(), kind(index, key).into()))).into()
}

/// The entity's position on the map and the worker that leases its container, as of the latest index.
fn location(Latest { index, roster, .. }: &Latest, key: &str) -> Option<Value> {
    let row = &index.rows[index.find(key)? as usize];
    let home = &index.homes[row.home as usize];
    let ((scope, container), _) = index.areas.get_index(home.area as usize)?;
    let worker = roster.workers.iter().find(|worker| worker.leases.contains(&home.container));
    Some(json!({
        "scope": scope,
        "container": container,
        "at": row.is_placed.then(|| index.position(row)),
        "holder": worker.map(|worker| &worker.name),
    }))
}
