//! What a load has found, ready to be spawned.

use foldhash::{HashMap, HashSet};

use super::{Checked, Checker};
use crate::{
    evolution::{Remark, Unreadable},
    record::{Epoch, Record},
    schema::Schema,
};

#[derive(Debug, Default)]
pub(crate) struct Fetched {
    /// With each parent before its children.
    pub(crate) records: Vec<Checked>,
    pub(crate) unreadable: Vec<(String, Unreadable)>,
    /// The keys that are known to have no record, each claimed at this epoch.
    pub(crate) vacant: Vec<(String, Epoch)>,
    /// The keys that the records refer to and that had no record in the store.
    pub(crate) missing: HashSet<String>,
    /// The records that are claimed only to be deleted.
    pub(crate) obsolete: Vec<(String, Epoch)>,
    /// About records that are not spawned.
    pub(crate) remarks: Vec<(String, Remark)>,
    /// A resource's record that is held back, so that the world is not to open.
    pub(crate) obstacle: Option<(String, Unreadable)>,
    pub(crate) is_store_empty: bool,
    /// Whether the records have fresh keys, under which nothing is stored yet.
    pub(crate) is_copy: bool,
}

/// A record that has been checked, or its key and why it cannot be spawned.
pub(crate) type Candidate = Result<Checked, (String, Unreadable)>;

impl Fetched {
    pub(crate) fn vacant(key: &str, epoch: Epoch) -> Self {
        Self { vacant: vec![(key.to_owned(), epoch)], ..Self::default() }
    }

    /// Records that this process holds, so that there is nothing to claim.
    pub(crate) fn held<'r>(family: impl IntoIterator<Item = &'r Record>, schema: &Schema) -> Self {
        let (mut fetched, mut checker) = (Self::default(), Checker::new(schema));
        fetched.admit(family.into_iter().map(|record| checker.candidate(record)), |_| true);
        fetched
    }

    /// Takes in records. A child is spawned only along with its parent, unless that parent no longer
    /// `exists`.
    pub(crate) fn admit(
        &mut self,
        candidates: impl IntoIterator<Item = Candidate>,
        exists: impl Fn(&str) -> bool,
    ) {
        let mut children = HashMap::<String, Vec<Checked>>::default();
        for candidate in candidates {
            match candidate {
                Ok(root) if root.parent_key.is_empty() || !exists(&root.parent_key) => {
                    self.records.push(root)
                }
                Ok(child) => children.entry(child.parent_key.clone()).or_default().push(child),
                Err(unreadable) => self.unreadable.push(unreadable),
            }
        }
        let mut next = 0;
        while let Some(parent) = self.records.get(next).filter(|_| !children.is_empty()) {
            self.records.extend(children.remove(&parent.key).unwrap_or_default());
            next += 1;
        }
        let held = children.into_values().flatten();
        self.unreadable.extend(held.map(|it| (it.key, Unreadable::Parent(it.parent_key))));
        self.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
    }
}

impl Checker<'_> {
    pub(crate) fn candidate(&mut self, record: &Record) -> Candidate {
        self.check(record).map_err(|cause| (record.key.clone(), cause))
    }
}
