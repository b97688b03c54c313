//! The layouts in use.

use everstate::__private::{Outline, outline};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, greatest, json};
use crate::ui::{
    index::{Usage, clip},
    world::World,
};

const MAX_LAYOUTS: usize = 100;

/// A layout with more bytes of JSON than this is counted, but not shown.
const MAX_LAYOUT_SIZE: usize = 64 << 10;

#[derive(Deserialize)]
pub(super) struct Choice {
    id: Option<String>,
}

pub(super) fn layouts(world: &World, Choice { id }: Choice) -> Answer {
    let index = world.latest().index;
    let chosen =
        index.layouts.iter().filter(|(_, usage)| id.as_ref().is_none_or(|id| *id == usage.id));
    let chosen = greatest(chosen, MAX_LAYOUTS, |(_, usage)| usage.records);
    let shown = chosen.into_iter().map(|(layout, usage)| {
        let Usage { id, records, bytes, .. } = usage;
        let mut shown = json!({"id": id, "records": records, "bytes": bytes});
        match layout.as_ref().map(|layout| (layout, layout.check())) {
            None => shown["isMissing"] = true.into(),
            Some((layout, _)) if layout.as_json().len() > MAX_LAYOUT_SIZE => {
                shown["fault"] = "it is over 64 KiB; see it with `everstate export`".into();
            }
            Some((layout, checked)) => {
                shown["fault"] = checked.err().map(|error| error.to_string()).into();
                shown["json"] = layout.as_json().into();
                shown["components"] =
                    outline(layout).into_iter().flatten().map(component).collect();
            }
        }
        shown
    });
    json(&json!({"count": index.layouts.len(), "layouts": Value::from_iter(shown)}))
}

fn component(Outline { name, version, entries }: Outline) -> Value {
    let entries = entries.iter().map(|(name, ty)| json!({"name": clip(name), "type": ty}));
    json!({"name": name, "version": version, "entries": Value::from_iter(entries)})
}
