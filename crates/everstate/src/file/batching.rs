//! Loads the plain entities of a block straight from its columns, without making records of them.

use std::sync::Arc;

use super::{FileErrorKind, block::Columns, group::Group};
use crate::{
    ledger::Key,
    record::{Record, SCENE_PREFIX},
    records::{ColumnBatch, Exact},
    schema::{Contents, FieldId, SINGLETON_PREFIX, Schema},
    value::{NO_TARGET, Sizes},
};

/// A size at which this many values together are still far below the limits of a blob.
fn largest_value(fields: usize) -> usize {
    crate::blob::MAX_SIZE / 2 / fields.max(1)
}

/// Returns the column batch, and calls `visit` with the record of each entity that is left out of it.
pub(super) fn column_batch(
    mut block: Columns<'_>,
    keys: &Arc<Vec<Key>>,
    schema: &Schema,
    visit: &mut dyn FnMut(Record),
) -> Result<Option<ColumnBatch>, FileErrorKind> {
    let count = block.keys.len();
    let Some(Exact { components, fields }) = as_declared(block.group, schema) else {
        return block.records(&vec![true; count], visit).map(|()| None);
    };
    let is_special = |key: &Key| match key {
        Key::Chosen(text) => text.starts_with(SINGLETON_PREFIX) || text.starts_with(SCENE_PREFIX),
        _ => false,
    };
    let rows = block.keys.iter().zip(&block.parents);
    let mut excluded =
        Vec::from_iter(rows.map(|(key, &parent)| parent != NO_TARGET || is_special(key)));
    let mut columns = Vec::from_iter(fields.iter().zip(&block.values));
    for &(&id, series) in &columns {
        // A record has no entry for a component's hand-written state if that state is empty.
        let sizes = usize::from(schema.field(id).is_handwritten())..=largest_value(fields.len());
        if !matches!(series.sizes, Sizes::Same(size) if sizes.contains(&size)) {
            (0..count).for_each(|row| excluded[row] |= !sizes.contains(&series.range(row).len()));
        }
    }
    for &(id, code) in &components {
        let own = columns.extract_if(.., |column| schema.field(*column.0).component == id);
        let own = Vec::from_iter(own.map(|(&field, series)| (schema.field(field).index, series)));
        (code.find_unreadable)(&own, &mut excluded);
    }

    let members = (block.first..).zip(&excluded).filter(|row| !row.1).map(|row| row.0).collect();
    if excluded.contains(&true) {
        block.records(&excluded, visit)?;
        let is_wanted = Vec::from_iter(excluded.iter().map(|is_excluded| !is_excluded));
        block.values.iter_mut().for_each(|series| *series = series.filtered(&is_wanted));
    }
    let (replicated, keys) = (block.group.replicated, keys.clone());
    let values = fields.into_iter().zip(block.values).collect();
    let components = components.into_iter().map(|(id, _)| id).collect();
    Ok(Some(ColumnBatch { keys, members, replicated, components, values }))
}

/// Returns `None` unless this build would have written exactly the same group.
fn as_declared(group: &Group, schema: &Schema) -> Option<Exact> {
    let contents = Contents::parse(group.layout.as_ref()?).ok()?;
    Exact::of(&contents, schema).filter(|exact| {
        // Observers need entities filled in the order of their references, which only a load of records does.
        let needs_order = |&id: &FieldId| {
            let field = schema.field(id);
            field.may_refer && schema.component(field.component).insertion.is_observed
        };
        contents.traits == Default::default()
            && !exact.fields.iter().any(needs_order)
            && (group.prefab_id, &*group.prefab_name) == (Record::NO_PREFAB, "")
            && exact.fields.iter().map(|&id| &schema.field(id).name).eq(&group.entries)
    })
}
