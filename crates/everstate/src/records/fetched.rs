//! What a load has found, ready to be spawned.

use foldhash::{HashMap, HashSet};

use super::{Checked, Checker, ColumnBatch};
use crate::{
    evolution::{Remark, Unreadable},
    ledger::Slot,
    record::{Epoch, Record},
    schema::Schema,
};

#[derive(Debug, Default)]
pub(crate) struct Fetched {
    /// They are spawned first.
    pub(crate) column_batches: Vec<ColumnBatch>,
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
    /// Whether the root is not where it was saved, since that place is gone.
    pub(crate) is_displaced: bool,
    /// Whether it is for a scene entity that was destroyed.
    pub(crate) is_destroyed: bool,
}

/// What the entity that a record hangs from means for that record.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Holder {
    /// The record is spawned along with it, or else is reported.
    Needed,
    /// It is not being loaded, and so neither is the record.
    Away,
    /// It is in play already, or no longer exists.
    NotNeeded,
}

/// A record that has been checked, or its key and why it cannot be spawned.
pub(crate) type Candidate = Result<Checked, (String, Unreadable)>;

impl Fetched {
    pub(crate) fn vacant(key: &str, epoch: Epoch) -> Self {
        Self { vacant: vec![(key.to_owned(), epoch)], ..Self::default() }
    }

    /// Takes the slots that its spawn gave. Gives each column batch with its own, and those of the records.
    pub(crate) fn split<'s>(
        &self,
        mut slots: &'s [Slot],
    ) -> (Vec<(&ColumnBatch, &'s [Slot])>, &'s [Slot]) {
        let mut take = |count| slots.split_off(..count).unwrap_or_default();
        (
            self.column_batches
                .iter()
                .map(|column_batch| (column_batch, take(column_batch.members.len())))
                .collect(),
            slots,
        )
    }

    /// Records that this process holds, so that there is nothing to claim. The first is the root.
    pub(crate) fn held(family: &[&Record], schema: &Schema) -> Self {
        let (mut fetched, mut checker) = (Self::default(), Checker::new(schema));
        let carrier =
            family.first().filter(|it| it.parent_key.is_empty()).map(|it| &*it.carrier_key);
        fetched.admit(family.iter().map(|record| checker.candidate(record)), |key| {
            if carrier == Some(key) { Holder::NotNeeded } else { Holder::Needed }
        });
        fetched
    }

    /// The keys that have been claimed for it.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        self.records.iter().map(|it| &it.key).chain(self.vacant.iter().map(|it| &it.0))
    }

    /// Takes in records. `holder` is asked about the keys that they hang from.
    pub(crate) fn admit(
        &mut self,
        candidates: impl IntoIterator<Item = Candidate>,
        holder: impl Fn(&str) -> Holder,
    ) {
        let (mut children, mut away) = (HashMap::<String, Vec<Checked>>::default(), Vec::new());
        for candidate in candidates {
            match candidate {
                Ok(root) if root.holder_key.is_empty() => self.records.push(root),
                Ok(child) => match holder(&child.holder_key) {
                    Holder::Needed => {
                        children.entry(child.holder_key.clone()).or_default().push(child)
                    }
                    Holder::Away => away.push(child),
                    Holder::NotNeeded => self.records.push(child),
                },
                Err(unreadable) => self.unreadable.push(unreadable),
            }
        }
        for records in [&mut self.records, &mut away] {
            let mut next = 0;
            while let Some(parent) = records.get(next).filter(|_| !children.is_empty()) {
                records.extend(children.remove(&parent.key).unwrap_or_default());
                next += 1;
            }
        }
        let held = children.into_values().flatten();
        self.unreadable.extend(held.map(|it| (it.key, Unreadable::Parent(it.holder_key))));
        self.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
    }
}

impl Checker<'_> {
    pub(crate) fn candidate(&mut self, record: &Record) -> Candidate {
        self.check(record).map_err(|cause| (record.key.clone(), cause))
    }
}
