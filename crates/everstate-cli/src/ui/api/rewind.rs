//! The preview of a rewind.

use everstate::{
    history::{
        Imbalance,
        tools::{Edit, Plan, Timeline},
    },
    inspect::Inspector,
};
use serde_json::{Value, json};

use super::{Answer, Failure, history::spell, json};
use crate::{
    diff::changes::changes,
    rewind::Part,
    ui::{index::clip, world::World},
    when,
};

/// How many of the entities are listed.
const MAX_EDITS: usize = 200;

/// Each parameter is an option of `everstate rewind`.
pub(super) fn preview(world: &World, pairs: Vec<(String, String)>) -> Answer {
    let (mut part, mut to) = (Part::default(), String::new());
    for (name, value) in pairs {
        match &*name {
            "to" => to = value,
            "key" => part.keys.push(value),
            "deleted" => part.deleted = true,
            "scope" => part.filter.scope = Some(value),
            "container" => part.filter.containers.push(value),
            "prefab" => part.filter.prefab = Some(value),
            "where" => part.filter.conditions.push(value.parse().map_err(Failure::asked_wrongly)?),
            _ => return Err(Failure::asked_wrongly(format!("there is no filter {name:?}"))),
        }
    }
    let timeline = world.with_journal(|journal| Ok(Timeline::of(journal)?))?;
    let point = when::find(&timeline, &to).map_err(Failure::asked_wrongly)?.point;
    let plan = world.with_journal(|journal| Ok(Plan::of(journal, &part.rewind_to(point))?))?;

    let shape = |edit: &Edit| match edit.exists() {
        [_, false] if !edit.is_to_be_placed() => "deleted",
        [false, _] => "revived",
        _ => "changed",
    };
    let count = |wanted| plan.edits().iter().filter(|edit| shape(edit) == wanted).count();
    let mut inspector = Inspector::default();
    let edits = plan.edits().iter().take(MAX_EDITS).map(|edit| {
        let both = edit.old.as_ref().zip(edit.new.as_ref());
        let changes = both.map(|(old, new)| changes(old, new, &mut inspector)).unwrap_or_default();
        let prefab = edit.new.iter().chain(&edit.old).next().map(|record| clip(&record.prefab_name));
        json!({"key": edit.key, "prefab": prefab, "change": shape(edit), "changes": spell(&changes)})
    });
    json(&json!({
        "point": plan.to.point.0,
        "at": plan.to.at.to_string(),
        "revived": count("revived"),
        "changed": count("changed"),
        "deleted": count("deleted"),
        "edits": Value::from_iter(edits),
        "imbalances": Vec::from_iter(plan.imbalances.iter().map(Imbalance::to_string)),
        "sparedPlayers": plan.spared_players.len(),
    }))
}
