//! A layout that this build would have written itself, so that its records can skip schema evolution.

#[cfg(test)]
mod tests;

use crate::{
    blob::Entry,
    schema::{Code, ComponentId, Contents, FieldId, Schema},
    value::{Cell, Encoded, Link},
};

#[derive(Debug)]
pub(crate) struct Exact {
    /// The layout's components, in the order of their names.
    pub(crate) components: Vec<(ComponentId, Code)>,
    /// Every persisted field of `components`, in order.
    pub(crate) fields: Vec<FieldId>,
}

impl Exact {
    /// Returns `None` unless the layout is exact. A resource's layout never is.
    pub(crate) fn of(layout: &Contents, schema: &Schema) -> Option<Self> {
        let (mut components, mut fields) = (Vec::new(), Vec::new());
        for (name, listed) in &layout.components {
            let id = schema.persisted_component(name)?;
            let component = schema.component(id);
            let own = Vec::from_iter(component.fields().filter(|&id| schema.field(id).persist));
            let is_listed = |&id: &FieldId| {
                listed.types.get(&schema.field(id).name) == Some(&schema.field(id).ty)
            };
            // A migration can start even from the component's current version.
            if (&component.name, component.version, component.singleton)
                != (name, listed.version, false)
                || listed.handwritten_version.is_some()
                || own.len() != listed.types.len()
                || !own.iter().all(is_listed)
                || schema.catalog.sources(name).any(|source| source.version >= listed.version)
            {
                return None;
            }
            components.push((id, schema.catalog.tracked(name)?.code?));
            fields.extend(own);
        }
        layout.removed.is_empty().then_some(Self { components, fields })
    }

    /// Returns a blob's fields and values, if it has exactly these fields, in order, and each can be read. `links`
    /// returns the links of an entry.
    pub(super) fn read<'l>(
        &self,
        entries: &[Entry<'_>],
        links: impl Fn(&str) -> &'l [Link],
        schema: &Schema,
    ) -> Option<(Vec<FieldId>, Vec<Cell>)> {
        let (mut saved, mut values) =
            (Vec::with_capacity(entries.len()), Vec::with_capacity(entries.len()));
        let mut entries = entries.iter().peekable();
        let mut fields = self.fields.iter().map(|&id| (id, schema.field(id))).peekable();
        for &(component, code) in &self.components {
            let mut instance = (code.new)();
            while let Some((id, field)) = fields.next_if(|next| next.1.component == component) {
                let version = field.is_handwritten().then(|| schema.component(component).version);
                let Some(entry) = entries.next_if(|entry| entry.name == field.name) else {
                    // Hand-written state of zero bytes is never saved, so only that entry may be missing.
                    version?;
                    continue;
                };
                let value = Encoded { bytes: &entry.payload, links: links(entry.name) };
                (code.read)(&mut *instance, field.index, value, version).ok()?;
                saved.push(id);
                values.push(Cell::new(value));
            }
        }
        entries.next().is_none().then_some((saved, values))
    }
}
