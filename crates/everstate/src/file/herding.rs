//! Takes the entities of a chunk that need none of a record's generality straight from its columns.

use std::sync::Arc;

use super::{
    FileErrorKind,
    chunk::{Columns, Group},
};
use crate::{
    archive::{Checker, Herd},
    ledger::Key,
    record::{Record, SCENE_PREFIX},
    schema::{ComponentId, Contents, FieldId, SINGLETON_PREFIX, Schema},
    value::{NO_TARGET, Sizes},
};

/// A value of this size or less is nowhere near any limit of a blob, beside any number of others.
fn largest_value(fields: usize) -> usize {
    crate::blob::MAX_SIZE / 2 / fields.max(1)
}

/// Gives the herd, and shows `visit` the records of the entities that are left out of it.
pub(super) fn herd(
    mut chunk: Columns<'_>,
    keys: &Arc<Vec<Key>>,
    schema: &Schema,
    visit: &mut dyn FnMut(Record),
) -> Result<Option<Herd>, FileErrorKind> {
    let count = chunk.keys.len();
    let Some((components, fields)) =
        as_declared(chunk.group, schema).filter(|_| is_settled(&chunk, schema))
    else {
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
    for &id in &components {
        let own = columns.extract_if(.., |it| schema.field(*it.0).component == id);
        let own = Vec::from_iter(own.map(|(&field, series)| (schema.field(field).index, series)));
        let code = schema.catalog.tracked(&schema.component(id).name).and_then(|it| it.code);
        code.into_iter().for_each(|code| (code.find_unreadable)(&own, &mut is_odd));
    }

    let members = (chunk.first..).zip(&is_odd).filter(|it| !it.1).map(|it| it.0).collect();
    if is_odd.contains(&true) {
        chunk.records(&is_odd, visit)?;
        let is_wanted = Vec::from_iter(is_odd.iter().map(|it| !it));
        chunk.values.iter_mut().for_each(|series| *series = series.filtered(&is_wanted));
    }
    let (replicated, keys) = (chunk.group.replicated, keys.clone());
    let values = fields.into_iter().zip(chunk.values).collect();
    Ok(Some(Herd { keys, members, replicated, components, values }))
}

/// The components and the fields of a group, if this build would have written the very same one.
fn as_declared(group: &Group, schema: &Schema) -> Option<(Vec<ComponentId>, Vec<FieldId>)> {
    let contents = Contents::parse(group.layout.as_ref()?).ok()?;
    let (mut components, mut fields) = (Vec::new(), Vec::new());
    for (name, listed) in &contents.components {
        let id = schema.persisted_component(name)?;
        let component = schema.component(id);
        let own = Vec::from_iter(component.fields().filter(|&it| schema.field(it).persist));
        let is_listed =
            |&it: &FieldId| listed.types.get(&schema.field(it).name) == Some(&schema.field(it).ty);
        if (&component.name, component.version, component.singleton)
            != (name, listed.version, false)
            || own.len() != listed.types.len()
            || !own.iter().all(is_listed)
        {
            return None;
        }
        components.push(id);
        fields.extend(own);
    }
    let is_plain = contents.removed.is_empty()
        && contents.traits == Default::default()
        && (group.prefab_id, &*group.prefab_name) == (Record::NO_PREFAB, "")
        && fields.iter().map(|&it| &schema.field(it).name).eq(&group.entries);
    is_plain.then_some((components, fields))
}

/// Whether a load leaves such entities as they are. A migration can apply even to today's version.
fn is_settled(chunk: &Columns<'_>, schema: &Schema) -> bool {
    let mut checker = Checker::new(schema);
    let mut samples = (0..chunk.keys.len().min(16)).filter_map(|row| chunk.record(row).ok());
    samples.any(|record| checker.check(&record).is_ok_and(|it| it.remarks.is_empty()))
}
