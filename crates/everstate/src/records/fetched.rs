//! What a load has found, ready to be spawned.

use foldhash::{HashMap, HashSet};

use super::{Checked, Checker, SavedEntities};
use crate::{
    clock::SavedClock,
    evolution::{Remark, Unreadable},
    ledger::Key,
    record::{Epoch, Record},
    schema::Schema,
};

/// While a load is being put together its entities are checked records, and then they become column batches.
#[derive(Debug, Default)]
pub(crate) struct Fetched<Entities = SavedEntities> {
    /// The entities to spawn, with each parent before its children.
    pub(crate) entities: Entities,
    pub(crate) unreadable: Vec<(String, Unreadable)>,
    /// The keys that are known to have no record, each claimed at this epoch.
    pub(crate) vacant: Vec<(String, Epoch)>,
    /// The keys that the records refer to and that had no record in the store.
    pub(crate) missing: HashSet<String>,
    /// The records that are claimed only to be deleted.
    pub(crate) obsolete: Vec<(String, Epoch)>,
    /// Remarks about records, spawned or not, each with the record's key.
    pub(crate) remarks: Vec<(String, Remark)>,
    /// A resource's record that cannot be loaded, which keeps the world from opening.
    pub(crate) unreadable_resource: Option<(String, Unreadable)>,
    pub(crate) is_store_empty: bool,
    /// Whether the records have fresh keys, under which nothing is stored yet.
    pub(crate) is_copy: bool,
    /// Whether the root is not where it was saved, since that place is gone.
    pub(crate) is_displaced: bool,
    /// Whether the load was of a scene entity that has been destroyed.
    pub(crate) is_destroyed: bool,
    /// When a store last saved one of the records, or 0 if that is not known.
    pub(crate) saved_at: i64,
    /// The record of the world's clock, which comes with the root.
    pub(crate) clock: Option<SavedClock>,
}

/// How a record's parent or carrier affects loading that record.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Holder {
    /// The record is spawned with its parent or carrier. If that is not spawned, the record is reported.
    Needed,
    /// The parent or carrier is not being loaded, so the record is not either.
    Away,
    /// The parent or carrier is in play already, or does not exist.
    NotNeeded,
}

/// A record that has been checked, or its key and why it cannot be spawned.
pub(crate) type Candidate = Result<Checked, (String, Unreadable)>;

impl Fetched {
    pub(crate) fn vacant(key: &str, epoch: Epoch) -> Self {
        Self { vacant: vec![(key.to_owned(), epoch)], ..Self::default() }
    }

    /// Checks records that this process holds already, and so need no claim. The first record is the root.
    pub(crate) fn held(family: &[&Record], schema: &Schema) -> Self {
        let (mut fetched, mut checker) = (Unbatched::default(), Checker::new(schema));
        let root = family.first().filter(|root| root.parent_key.is_empty());
        let carrier = root.map(|root| &*root.carrier_key);
        fetched.admit(family.iter().map(|record| checker.candidate(record)), |key| {
            if carrier == Some(key) { Holder::NotNeeded } else { Holder::Needed }
        });
        fetched.into_batches()
    }

    /// Yields the keys that this load has claimed.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        let vacant = self.vacant.iter().map(|(key, _)| Key::parse(key));
        self.entities.iter().map(|entity| entity.key().clone()).chain(vacant)
    }
}

pub(crate) type Unbatched = Fetched<Vec<Checked>>;

impl Unbatched {
    pub(crate) fn into_batches(mut self) -> Fetched {
        for record in &mut self.entities {
            self.remarks
                .extend(record.remarks.drain(..).map(|remark| (record.key.clone(), remark)));
        }
        Fetched {
            entities: SavedEntities::of_records(self.entities),
            unreadable: self.unreadable,
            vacant: self.vacant,
            missing: self.missing,
            obsolete: self.obsolete,
            remarks: self.remarks,
            unreadable_resource: self.unreadable_resource,
            is_store_empty: self.is_store_empty,
            is_copy: self.is_copy,
            is_displaced: self.is_displaced,
            is_destroyed: self.is_destroyed,
            saved_at: self.saved_at,
            clock: self.clock,
        }
    }

    /// Adds records, parents first. `holder` is called with the key of each record's parent or carrier.
    pub(crate) fn admit(
        &mut self,
        candidates: impl IntoIterator<Item = Candidate>,
        holder: impl Fn(&str) -> Holder,
    ) {
        let (mut children, mut away) = (HashMap::<String, Vec<Checked>>::default(), Vec::new());
        for candidate in candidates {
            match candidate {
                Ok(root) if root.anchor_key().is_empty() => self.entities.push(root),
                Ok(child) => match holder(child.anchor_key()) {
                    Holder::Needed => {
                        children.entry(child.anchor_key().to_owned()).or_default().push(child)
                    }
                    Holder::Away => away.push(child),
                    Holder::NotNeeded => self.entities.push(child),
                },
                Err(unreadable) => self.unreadable.push(unreadable),
            }
        }
        for records in [&mut self.entities, &mut away] {
            let mut next = 0;
            while let Some(parent) = records.get(next).filter(|_| !children.is_empty()) {
                records.extend(children.remove(&parent.key).unwrap_or_default());
                next += 1;
            }
        }
        let orphans = children.into_values().flatten();
        self.unreadable.extend(
            orphans.map(|child| {
                (child.key.clone(), Unreadable::Parent(child.anchor_key().to_owned()))
            }),
        );
        self.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
    }
}

impl Checker<'_> {
    pub(crate) fn candidate(&mut self, record: &Record) -> Candidate {
        self.check(record).map_err(|cause| (record.key.clone(), cause))
    }
}
