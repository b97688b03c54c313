//! Takes the entities of a chunk that need none of a record's generality straight from its columns.

use std::sync::Arc;

use super::{FileErrorKind, chunk::Columns, group::Group};
use crate::{
    ledger::Key,
    record::{Record, SCENE_PREFIX},
    records::{ColumnBatch, Exact},
    schema::{Contents, FieldId, SINGLETON_PREFIX, Schema},
    value::{NO_TARGET, Sizes},
};

/// A value of this size or less is nowhere near any limit of a blob, beside any number of others.
fn largest_value(fields: usize) -> usize {
    crate::blob::MAX_SIZE / 2 / fields.max(1)
}

/// Gives the column batch, and shows `visit` the records of the entities that are left out of it.
pub(super) fn column_batch(
    mut chunk: Columns<'_>,
    keys: &Arc<Vec<Key>>,
    schema: &Schema,
    visit: &mut dyn FnMut(Record),
) -> Result<Option<ColumnBatch>, FileErrorKind> {
    let count = chunk.keys.len();
    let Some(Exact { components, fields }) = as_declared(chunk.group, schema) else {
        return chunk.records(&vec![true; count], visit).map(|()| None);
    };
    let is_special = |key: &Key| match key {
        Key::Chosen(text) => text.starts_with(SINGLETON_PREFIX) || text.starts_with(SCENE_PREFIX),
        _ => false,
    };
    let rows = chunk.keys.iter().zip(&chunk.parents);
    let mut is_odd =
        Vec::from_iter(rows.map(|(key, &parent)| parent != NO_TARGET || is_special(key)));
    let mut columns = Vec::from_iter(fields.iter().zip(&chunk.values));
    for &(&id, series) in &columns {
        // A record has no entry for a chunk of no bytes.
        let sizes = usize::from(schema.field(id).is_chunk())..=largest_value(fields.len());
        if !matches!(series.sizes, Sizes::Same(size) if sizes.contains(&size)) {
            (0..count).for_each(|row| is_odd[row] |= !sizes.contains(&series.range(row).len()));
        }
    }
    for &(id, code) in &components {
        let own = columns.extract_if(.., |it| schema.field(*it.0).component == id);
        let own = Vec::from_iter(own.map(|(&field, series)| (schema.field(field).index, series)));
        (code.find_unreadable)(&own, &mut is_odd);
    }

    let members = (chunk.first..).zip(&is_odd).filter(|it| !it.1).map(|it| it.0).collect();
    if is_odd.contains(&true) {
        chunk.records(&is_odd, visit)?;
        let is_wanted = Vec::from_iter(is_odd.iter().map(|it| !it));
        chunk.values.iter_mut().for_each(|series| *series = series.filtered(&is_wanted));
    }
    let (replicated, keys) = (chunk.group.replicated, keys.clone());
    let values = fields.into_iter().zip(chunk.values).collect();
    let components = components.into_iter().map(|(id, _)| id).collect();
    Ok(Some(ColumnBatch { keys, members, replicated, components, values }))
}

/// Gives none unless this build would have written the very same group.
fn as_declared(group: &Group, schema: &Schema) -> Option<Exact> {
    let contents = Contents::parse(group.layout.as_ref()?).ok()?;
    Exact::of(&contents, schema).filter(|exact| {
        // Only records are filled in the order of their references.
        let is_followed = |&id: &FieldId| {
            let field = schema.field(id);
            field.may_refer && schema.component(field.component).insertion.is_observed
        };
        contents.traits == Default::default()
            && !exact.fields.iter().any(is_followed)
            && (group.prefab_id, &*group.prefab_name) == (Record::NO_PREFAB, "")
            && exact.fields.iter().map(|&it| &schema.field(it).name).eq(&group.entries)
    })
}
