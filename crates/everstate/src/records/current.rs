//! Records whose state a game reads by itself: it must never take the bytes of one type for another.

use super::{Checker, StateBuilder};
use crate::{
    blob::{AnyStateful, Applied, EntityState, StateError},
    record::Record,
    schema::{Contents, Listed, Schema},
};

impl Checker<'_> {
    /// Gives a record the state that this build would save after loading it. One that cannot be read loses its state.
    pub(super) fn make_current(&mut self, record: &mut Record, schema: &Schema) {
        let prefab = (
            std::mem::take(&mut record.prefab_name),
            std::mem::replace(&mut record.prefab_id, Record::NO_PREFAB),
        );
        let checked = self.check(record);
        (record.prefab_name, record.prefab_id) = prefab;
        let converted = checked.ok().and_then(|checked| {
            if checked.remarks.is_empty() {
                return Some(());
            }
            let (mut state, unknown) = (StateBuilder::new(), &checked.unknown_data);
            let name_of =
                |target| (unknown.keys.key(target).to_owned(), unknown.keys.birth(target));
            let old = record
                .layout
                .as_ref()
                .and_then(|layout| Contents::parse(layout).ok())
                .unwrap_or_default();
            let versions =
                unknown.rest.components.iter().filter_map(|(name, kept)| {
                    Some((name.to_string(), Listed::new(kept.version?)))
                });
            state.contents = Contents { components: versions.collect(), ..old };
            for component in
                checked.likeness.components.iter().filter_map(|&id| checked.component(id, schema))
            {
                state.push_component(schema, &component, name_of);
            }
            for (_, name, entry) in unknown.rest.entries() {
                state.push(&name, entry.ty.clone(), entry.value.get(), name_of);
            }
            state.finish(record).ok()
        });
        if converted.is_none() {
            (record.state, record.references) = Default::default();
        }
    }
}

impl<E> EntityState<E> {
    /// Like [`read`](Self::read), for the state of a record that has come straight from a store or a file, and that
    /// another build may have saved.
    ///
    /// # Errors
    ///
    /// Also fails, and changes nothing, if the record is damaged or has one of the components at another version, or a
    /// field with another type. A session's [reads](crate::read) convert such a record.
    pub fn read_record(
        &mut self,
        record: &Record,
        components: &mut [&mut dyn AnyStateful<E>],
    ) -> Result<Applied, StateError> {
        let contents = record.layout.as_ref().map(Contents::parse).transpose();
        let contents = contents
            .map_err(|error| StateError::SavedOtherwise(error.to_string()))?
            .unwrap_or_default();
        for declaration in components.iter().map(|component| component.declaration()) {
            for (name, listed) in declaration
                .names()
                .iter()
                .filter_map(|name| contents.components.get_key_value(name))
            {
                if listed.version != declaration.version {
                    return Err(StateError::SavedOtherwise(format!(
                        "it has {name} at version {}",
                        listed.version
                    )));
                }
                for field in declaration.fields.iter().filter(|field| field.persist) {
                    let mut saved = declaration
                        .entry_names(field)
                        .filter_map(|entry| listed.types.get_key_value(&entry));
                    if let Some((entry, ty)) = saved.find(|(_, ty)| **ty != field.ty.spelling()) {
                        return Err(StateError::SavedOtherwise(format!("it has {entry} as {ty}")));
                    }
                }
            }
        }
        self.read(&record.state, components)
    }
}
