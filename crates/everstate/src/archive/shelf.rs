//! The records of a world with no store that are not in play: unloaded entities, players who are
//! away, and what cannot be read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Fetched;
use crate::{
    record::{Epoch, Record},
    schema::Schema,
};

#[derive(Debug, Default)]
pub(crate) struct Shelf {
    /// By key. A save shares it.
    pub(crate) records: Arc<BTreeMap<String, Arc<Record>>>,
    /// The key of each parent, with that of each of its children.
    children: BTreeSet<(String, String)>,
}

impl Shelf {
    pub(crate) fn put(&mut self, record: Record) {
        self.take(&record.key);
        if !record.parent_key.is_empty() {
            self.children.insert((record.parent_key.clone(), record.key.clone()));
        }
        Arc::make_mut(&mut self.records).insert(record.key.clone(), record.into());
    }

    pub(crate) fn take(&mut self, key: &str) {
        if self.records.contains_key(key)
            && let Some((key, record)) = Arc::make_mut(&mut self.records).remove_entry(key)
        {
            self.children.remove(&(record.parent_key.clone(), key));
        }
    }

    /// One entity and its descendants. They stay here until they are taken.
    pub(crate) fn fetch(&self, key: &str, schema: &Schema) -> Fetched {
        let Some(root) = self.records.get(key) else {
            return Fetched::vacant(key, Epoch::FIRST);
        };
        let (mut family, mut next) = (vec![&**root], 0);
        while let Some(&parent) = family.get(next) {
            let below = self.children.range((parent.key.clone(), String::new())..);
            // Only a cycle of parents leads back to the root.
            let below = below.take_while(|it| it.0 == parent.key).filter(|it| it.1 != key);
            family.extend(below.map(|(_, child)| &*self.records[child]));
            next += 1;
        }
        Fetched::held(family, schema)
    }
}
