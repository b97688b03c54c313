//! Finding entities. The index picks the candidates, and their records decide.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use everstate::{
    inspect::{Entry, Inspector},
    place::Container,
    record::Record,
};
use serde_json::{Value, json};

use super::{Answer, Failure, Nothing, entity, greatest, json};
use crate::{
    filter::Filter,
    ui::{
        index::{Index, Row, RowId, clip, digest},
        world::World,
    },
};

const PAGE: usize = 50;

/// How many records are read at a time, to test their values.
const BATCH: usize = 2048;

/// After this long a search returns its results so far, and the page asks it to continue.
const PATIENCE: Duration = Duration::from_millis(500);

/// A row previews this many values, of this many bytes each, unless its state has more than this many bytes.
const PREVIEWED: usize = 8;
const PREVIEW_SIZE: usize = 40;
const MAX_PREVIEWED_STATE: usize = 64 << 10;

const MAX_CHOICES: usize = 200;

#[derive(Default)]
struct Query {
    /// The filters that `everstate list` has too.
    filter: Filter,
    /// The container of one of the scope's maps.
    area: Option<String>,
    /// A container of the scope, with the cargo of whatever is in it, as the map counts it.
    within: Option<String>,
    parent: Option<String>,
    refers_to: Option<String>,
    kind: Option<String>,
    component: Option<String>,
    layout: Option<String>,
    saved_by: Option<String>,
    /// Whether the entity must have, or must lack, a position on the map.
    is_placed: Option<bool>,
    after: Option<String>,
}

pub(super) fn entities(world: &World, pairs: Vec<(String, String)>) -> Answer {
    let (query, index) = (Query::parse(pairs)?, world.latest().index);
    let mut inspector = Inspector::default();
    let candidates = query.candidates(&index, &mut inspector);
    let index_after = |key: &str| candidates.partition_point(|&row| row < index.after(key));
    let mut done = query.after.as_deref().map_or(0, index_after);

    let (mut rows, start) = (Vec::new(), Instant::now());
    let size = if query.filter.conditions.is_empty() { PAGE } else { BATCH };
    for batch in candidates[done..].chunks(size) {
        done += batch.len();
        world.fetch(&index, batch, &mut |record| {
            if query.filter.accepts(&record, &mut inspector) {
                let mut row = entity::summary(&index, &record);
                row["values"] = query.preview(&record, &mut inspector);
                rows.push(row);
            }
            if rows.len() < PAGE {
                return ControlFlow::Continue(());
            }
            done = index_after(&record.key);
            ControlFlow::Break(())
        })?;
        if rows.len() == PAGE || start.elapsed() > PATIENCE {
            break;
        }
    }
    let last = done.checked_sub(1).filter(|_| done < candidates.len());
    let next = last.map(|at| index.texts(candidates[at]).key);
    json(&json!({"rows": rows, "candidates": candidates.len(), "done": done, "next": next}))
}

/// Returns the options of the filter menus: the most common kinds, scopes and components.
pub(super) fn choices(world: &World, _: Nothing) -> Answer {
    fn most_common<'a>(items: impl Iterator<Item = (&'a str, u32)>) -> Vec<&'a str> {
        let mut counts = BTreeMap::<_, u64>::new();
        items.for_each(|(name, count)| *counts.entry(clip(name)).or_default() += u64::from(count));
        let common = greatest(counts, MAX_CHOICES, |pair| pair.1).into_iter().map(|pair| pair.0);
        BTreeMap::from_iter(common.map(|name| (name, ()))).into_keys().collect()
    }

    let index = world.latest().index;
    let components = index.layouts.values();
    let components =
        components.flat_map(|usage| usage.components.iter().map(|name| (&**name, usage.records)));
    let kinds = greatest(&index.kinds, MAX_CHOICES, |pair| pair.1.records).into_iter();
    json(&json!({
        "kinds": Value::from_iter(kinds.map(|(id, kind)| json!({"id": id, "label": kind.label}))),
        "scopes": most_common(index.areas.iter().map(|((scope, _), area)| (&**scope, area.records))),
        "components": most_common(components),
    }))
}

impl Query {
    fn parse(pairs: Vec<(String, String)>) -> Result<Self, Failure> {
        let mut query = Self::default();
        for (name, value) in pairs {
            let filter = &mut query.filter;
            match &*name {
                "search" => filter.search = Some(value),
                "scope" => filter.scope = Some(value),
                "container" => filter.containers.push(value),
                "carrier" => filter.carrier = Some(value),
                "prefab" => filter.prefab = Some(value),
                "owned" => filter.owned = true,
                "where" => filter.conditions.push(value.parse().map_err(Failure::asked_wrongly)?),
                "area" => query.area = Some(value),
                "within" => query.within = Some(value),
                "parent" => query.parent = Some(value),
                "refersTo" => query.refers_to = Some(value),
                "kind" => query.kind = Some(value),
                "component" => query.component = Some(value),
                "layout" => query.layout = Some(value),
                "savedBy" => query.saved_by = Some(value),
                "placed" => query.is_placed = Some(true),
                "unplaced" => query.is_placed = Some(false),
                "after" => query.after = Some(value),
                _ => return Err(Failure::asked_wrongly(format!("there is no filter {name:?}"))),
            }
        }
        Ok(query)
    }

    /// Returns the rows that pass every filter except the conditions on values, in order.
    fn candidates(&self, index: &Index, inspector: &mut Inspector) -> Vec<RowId> {
        let mut rows = match self.refers_to.as_deref().map(digest) {
            Some(target) => {
                index.references.iter().filter(|link| link.0 == target).map(|link| link.1).collect()
            }
            None => Vec::from_iter(0..index.rows.len() as RowId),
        };
        rows.dedup();

        let layouts = Vec::from_iter(index.layouts.values().map(|usage| {
            self.layout.as_ref().is_none_or(|id| *id == usage.id)
                && self.component.as_ref().is_none_or(|name| usage.components.contains(name))
        }));
        let kind = self.kind.as_ref().map(|id| index.kinds.get_index_of(id));
        let saver = self.saved_by.as_ref().map(|name| index.savers.get_index_of(name));
        let scope = || self.filter.scope.clone().unwrap_or_default();
        let area = self.area.clone().map(|id| index.areas.get_index_of(&(scope(), id)));
        let home =
            self.within.as_ref().map(|id| index.home_of(&Container::from_ids(&scope(), id, "")));
        rows.retain(|&id| {
            let row = &index.rows[id as usize];
            layouts[row.layout as usize]
                && kind.is_none_or(|kind| kind == Some(row.kind as usize))
                && saver.is_none_or(|saver| saver == Some(row.saver as usize))
                && area.is_none_or(|at| at == Some(index.homes[row.home as usize].area as usize))
                && home.is_none_or(|home| home == Some(row.home as usize))
                && self.is_placed.is_none_or(|is_placed| is_placed == row.is_placed)
                && self.parent.as_ref().is_none_or(|key| key == index.texts(id).parent)
        });

        let mut filter = self.filter.clone();
        filter.conditions.clear();
        if filter.asks_where() || filter.asks_what() {
            let mut record = Record::new("");
            rows.retain(|&id| {
                outline(index, id, &mut record);
                filter.accepts(&record, inspector)
            });
        }
        rows
    }

    /// Returns a few of a record's values, truncated. Values that a condition names come first, then strings.
    fn preview(&self, record: &Record, inspector: &mut Inspector) -> Value {
        let entries =
            (record.state.len() <= MAX_PREVIEWED_STATE).then(|| inspector.entries(record));
        let entries = entries.and_then(Result::ok).unwrap_or_default();
        let is_asked =
            |name: &str| self.filter.conditions.iter().any(|test| test.subject.starts_with(name));
        let rank = |Entry { name, json, .. }: &Entry| {
            (is_asked(name), json.starts_with('"'), !json.starts_with(['{', '[']))
        };
        Value::from_iter(greatest(entries, PREVIEWED, rank).iter().map(|entry| {
            let start = &entry.json[..entry.json.floor_char_boundary(PREVIEW_SIZE)];
            let ending = if start.len() < entry.json.len() { "…" } else { "" };
            json!([clip(&entry.name), format!("{start}{ending}")])
        }))
    }
}

/// Fills in as much of a record as the index has.
fn outline(index: &Index, id: RowId, record: &mut Record) {
    let (&Row { container, kind, is_owned, .. }, texts) =
        (&index.rows[id as usize], index.texts(id));
    let container = &index.homes[container as usize].container;
    for (field, text) in [
        (&mut record.key, texts.key),
        (&mut record.name, texts.name),
        (&mut record.carrier_key, texts.carrier),
        (&mut record.prefab_name, &index.kinds[kind as usize].prefab),
        (&mut record.scope_key, container.scope()),
        (&mut record.container_id, container.id()),
        (&mut record.part_id, container.part()),
    ] {
        text.clone_into(field);
    }
    record.owned = is_owned;
}
