//! Decides, as a world opens, what becomes of each resource's record.
//!
//! Such a record is keyed by its resource's name, so a rename moves it to another key.

use super::{Unbatched, check::Checker};
use crate::{
    evolution::{Remark, Unreadable},
    record::Record,
    schema::{SINGLETON_PREFIX, Schema},
};

#[derive(Debug, Default)]
pub(crate) struct Resources {
    /// The records to claim.
    pub(crate) records: Vec<Record>,
    /// The keys of this build's resources that have no record.
    pub(crate) vacant: Vec<String>,
    /// The keys whose records are deleted, each with the key that takes over its state, if any.
    retired: Vec<(String, Option<String>)>,
    unreadable: Vec<(String, Unreadable)>,
    remarks: Vec<(String, Remark)>,
}

impl Resources {
    /// The keys of this build's persisted resources.
    pub(crate) fn keys(schema: &Schema) -> Vec<String> {
        let persisted = schema.singletons().filter(|&(_, id)| schema.component(id).persist);
        persisted.map(|(key, _)| key.clone()).collect()
    }

    /// Classifies the records. Fails with the key of an unreadable record that the world cannot open without.
    pub(crate) fn sort(
        records: Vec<Record>,
        schema: &Schema,
    ) -> Result<Self, (String, Unreadable)> {
        let mut keys = Self::keys(schema);
        keys.retain(|key| records.iter().all(|record| record.key != *key));
        let (mut all, mut checker) = (Self::default(), Checker::new(schema));
        let key_of = |name: &str| format!("{SINGLETON_PREFIX}{name}");
        let mut unclaimed = keys.clone();
        for record in records {
            let key = record.key.clone();
            let own = schema.singleton(&key).filter(|&id| schema.component(id).persist);
            let checked = checker.check(&record).and_then(|checked| match checked.singleton {
                Some(id) if own != Some(id) => {
                    let name = &schema.component(id).name;
                    let new_key =
                        unclaimed.iter().position(|free| own.is_none() && *free == key_of(name));
                    let new_key = new_key.ok_or_else(|| Unreadable::Resource(name.clone()))?;
                    all.retired.push((key.clone(), Some(unclaimed.remove(new_key))));
                    Ok(checked)
                }
                _ => Ok(checked),
            });
            match checked {
                Err(cause) => {
                    let name = &key[SINGLETON_PREFIX.len()..];
                    let is_needed = match schema.catalog.tracked(name) {
                        Some(described) => keys.contains(&key_of(&described.name)),
                        None => schema.catalog.known(name).is_some(),
                    };
                    if own.is_some() || is_needed {
                        return Err((key, cause));
                    }
                    all.unreadable.push((key, cause));
                }
                Ok(checked) if own.is_some() || !checked.likeness.components.is_empty() => {
                    all.records.push(record)
                }
                // The record has no component to spawn. It stays as it is, unless this build drops its data.
                Ok(checked) => {
                    if checked.likeness.is_changed
                        && checked.unknown_data.rest.components.is_empty()
                    {
                        all.retired.push((key.clone(), None));
                        all.records.push(record);
                    }
                    all.remarks
                        .extend(checked.remarks.into_iter().map(|remark| (key.clone(), remark)));
                }
            }
        }
        Ok(Self { vacant: keys, ..all })
    }

    /// Moves and deletes records, once both their old and their new keys are claimed.
    pub(crate) fn settle(self, fetched: &mut Unbatched, schema: &Schema) {
        fetched.unreadable.extend(self.unreadable);
        fetched.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
        // A readable record may still be refused, because of its parent or its epoch.
        let needed = Self::keys(schema);
        fetched.unreadable_resource =
            fetched.unreadable.iter().find(|(key, _)| needed.contains(key)).cloned();
        fetched.remarks = self.remarks;
        for (key, new_key) in self.retired {
            let Some(index) = fetched.entities.iter().position(|record| record.key == key) else {
                continue;
            };
            let record = &mut fetched.entities[index];
            fetched.obsolete.push((key, record.epoch));
            match fetched.vacant.iter().position(|(key, _)| Some(key) == new_key.as_ref()) {
                Some(at) => {
                    ((record.key, record.epoch), record.likeness.is_changed) =
                        (fetched.vacant.remove(at), true)
                }
                None => _ = fetched.entities.remove(index),
            }
        }
    }
}
