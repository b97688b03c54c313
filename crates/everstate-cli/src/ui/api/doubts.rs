//! Why conditions find nothing, if that is because no record of the world could meet them.

use std::{collections::HashSet, ops::ControlFlow};

use everstate::inspect::Inspector;
use serde_json::json;

use super::{Answer, Failure, json};
use crate::{
    filter::{Filter, FilterCheck},
    output::component_of,
    ui::{
        index::{Index, RowId},
        world::World,
    },
};

/// How many records are read at a time. Most conditions are settled by the first few.
const BATCH: usize = 512;

pub(super) fn doubts(world: &World, pairs: Vec<(String, String)>) -> Answer {
    let mut filter = Filter::default();
    for (_, text) in pairs.iter().filter(|(name, _)| name == "where") {
        filter.conditions.push(text.parse().map_err(Failure::asked_wrongly)?);
    }
    let (index, mut inspector) = (world.latest().index, Inspector::default());
    let mut doubts = FilterCheck::new(&filter);
    for batch in sample_rows(&index, &filter).chunks(BATCH) {
        if doubts.are_conditions_settled() {
            break;
        }
        world.fetch(&index, batch, &mut |record| {
            doubts.observe(&record, &mut inspector);
            ControlFlow::Continue(())
        })?;
    }
    json(&json!(doubts.finish()))
}

/// The rows that may have a condition's subject, and one row of every other layout, to suggest names from.
fn sample_rows(index: &Index, filter: &Filter) -> Vec<RowId> {
    let may_have_subject = Vec::from_iter(index.layouts.iter().map(|(layout, usage)| {
        // An imported record has entries that no layout lists.
        let Some(layout) = layout.as_ref().filter(|_| !usage.components.is_empty()) else {
            return true;
        };
        filter.conditions.iter().any(|condition| {
            let component = component_of(condition.name());
            usage.components.iter().any(|name| name == component)
                && layout.as_json().contains(&json!(condition.name()).to_string())
        })
    }));
    let mut sampled = HashSet::new();
    let rows = (0..).zip(&index.rows);
    let rows =
        rows.filter(|(_, row)| may_have_subject[row.layout as usize] || sampled.insert(row.layout));
    rows.map(|(id, _)| id).collect()
}
