//! The layouts in use.

use everstate::{
    inspect::Inspector,
    record::{Layout, Record},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, greatest, json};
use crate::ui::{
    index::{Usage, clip},
    world::World,
};

const MAX_LAYOUTS: usize = 100;

/// A layout with more JSON is only counted.
const MAX_LAYOUT_SIZE: usize = 64 << 10;

#[derive(Deserialize)]
pub(super) struct Choice {
    id: Option<String>,
}

pub(super) fn layouts(world: &World, Choice { id }: Choice) -> Answer {
    let index = world.latest().index;
    let chosen = index.layouts.iter().filter(|it| id.as_ref().is_none_or(|id| *id == it.1.id));
    let mut inspector = Inspector::default();
    let shown =
        greatest(chosen, MAX_LAYOUTS, |it| it.1.records).into_iter().map(|(layout, usage)| {
            let Usage { id, records, bytes, .. } = usage;
            let mut shown = json!({"id": id, "records": records, "bytes": bytes});
            match layout.as_ref().map(|it| (it, it.check())) {
                None => shown["isMissing"] = true.into(),
                Some((layout, _)) if layout.as_json().len() > MAX_LAYOUT_SIZE => {
                    shown["fault"] = "it is over 64 KiB; see it with `everstate export`".into();
                }
                Some((layout, checked)) => {
                    shown["fault"] = checked.err().map(|it| it.to_string()).into();
                    shown["json"] = layout.as_json().into();
                    shown["components"] = components(layout, usage, &mut inspector);
                }
            }
            shown
        });
    json(&json!({"count": index.layouts.len(), "layouts": Value::from_iter(shown)}))
}

fn components(layout: &Layout, usage: &Usage, inspector: &mut Inspector) -> Value {
    let parsed: Value = layout.as_json().parse().unwrap_or_default();
    Value::from_iter(usage.components.iter().map(|name| {
        let names = parsed["components"][name].as_object().into_iter().flat_map(|it| it.keys());
        let entries = inspector.entries(&blank(layout, names)).unwrap_or_default().into_iter();
        let entries = entries.map(|it| json!({"name": it.name, "type": it.type_name}));
        let version = parsed["versions"][name].as_u64().unwrap_or(1);
        json!({"name": name, "version": version, "entries": Value::from_iter(entries)})
    }))
}

/// A record with these entries and no bytes in them, which is enough to be told their types.
fn blank<'a>(layout: &Layout, names: impl Iterator<Item = &'a String>) -> Record {
    let (mut record, names) = (Record::new("blank"), Vec::from_iter(names.map(|it| clip(it))));
    record.layout = Some(layout.clone());
    record.state = [&[1][..], &(names.len() as u16).to_le_bytes()].concat();
    for name in names {
        record
            .state
            .extend([&(name.len() as u16 + 1).to_le_bytes(), name.as_bytes(), &[0, 0]].concat());
    }
    record
}
