//! Works out what a rewind would write.

use std::{collections::BTreeMap, ops::ControlFlow};

use foldhash::{HashMap, HashSet};

use super::{
    Imbalance, Rewind, RewindError,
    amendment::{Amendment, Edit},
    conserved::Gains,
    declaration::Declaration,
    past::{Comparison, Pair},
    relink,
    selection::Forest,
    timeline::Timeline,
};
use crate::{
    record::Record,
    records::{LastPlacement, anchor_key, is_destroyed, leave_destroyed, note_chunk_size},
    store::{
        Journal, Select, StoreError,
        journal::{Access, Note, PointInfo, Transaction},
    },
};

/// What a rewind would do to the world as it is at one moment.
#[derive(Debug)]
pub struct Plan {
    /// The point that the rewind goes back to.
    pub to: PointInfo,
    /// The totals that the rewind would change. A rewind of the whole world has none.
    pub imbalances: Vec<Imbalance>,
    /// The players who were or are in the places that the rewind names, and who are left as they are.
    pub spared_players: Vec<String>,
    /// The entities that the rewind names, without what hangs from them.
    pub(super) named: HashSet<String>,
    pub(super) amendment: Amendment,
}

impl Plan {
    /// Changes nothing. It reads every record that has changed since the point.
    pub fn of(journal: &mut dyn Journal, rewind: &Rewind) -> Result<Self, RewindError> {
        Self::among(journal, rewind, None)
    }

    /// The records that the rewind writes or deletes, in the order of their keys.
    pub fn edits(&self) -> &[Edit] {
        &self.amendment.edits
    }

    /// With `named`, the rewind is of those entities, whichever it would name now.
    pub(super) fn among(
        journal: &mut dyn Journal,
        rewind: &Rewind,
        named: Option<&HashSet<String>>,
    ) -> Result<Self, RewindError> {
        journal.run(Access::Read, |transaction| {
            match Timeline::read(transaction.tables)?.find(rewind.when()) {
                Ok(to) => Self::make(transaction, rewind, to, named).map(Ok),
                Err(error) => Ok(Err(error)),
            }
        })?
    }

    fn make(
        transaction: &mut Transaction<'_>,
        rewind: &Rewind,
        to: PointInfo,
        named: Option<&HashSet<String>>,
    ) -> Result<Self, StoreError> {
        let conserved = Declaration::read(transaction.tables)?.conserved;
        let mut past = Comparison::new(transaction, to.point, |_| true)?;

        // The first pass keeps little of each record, since most of a busy world has changed.
        let (mut forest, mut gains, mut unlinked) =
            (Forest::default(), Gains::new(&conserved), Vec::new());
        let mut keys = past.changed_keys()?;
        while !keys.is_empty() {
            past.pairs(&keys, |key, pair| {
                forest.add(key, &pair, rewind);
                gains.add(key, &pair);
                if let Pair { then: Some(then), now: Some(now) } = &pair {
                    unlinked.extend(relink::lost(then, now).next().map(|_| key.to_owned()));
                }
            })?;
            keys = forest.missing_anchors();
        }
        let named = named.cloned().unwrap_or_else(|| forest.named());
        let chosen = forest.closure(&named, rewind.is_of_deleted());
        let imbalances = if rewind.is_whole() {
            Vec::new()
        } else {
            gains.imbalances(|key| chosen.contains(key))
        };
        let mut spared_players =
            Vec::from_iter(forest.players_in_place().filter(|&key| !chosen.contains(key)).cloned());
        spared_players.sort();
        drop(forest);

        let mut draft = Draft { past, records: HashMap::default(), edited: BTreeMap::new() };
        draft.read(chosen.iter().chain(&unlinked))?;
        draft
            .edited
            .extend(chosen.into_iter().map(|key| (key.clone(), draft.records[&key].then.clone())));
        draft.relink(&unlinked);
        draft.read_anchors()?;
        draft.follow_anchors();
        draft.set_riders_down()?;
        let referrers = if rewind.is_whole() { Vec::new() } else { draft.referrers()? };
        draft.check_links()?;
        let mut amendment =
            Amendment { is_whole: rewind.is_whole(), to: Some(to.point), ..draft.finish() };
        let anchored =
            HashSet::from_iter(amendment.anchors.iter().map(|record| record.key.clone()));
        amendment
            .anchors
            .extend(referrers.into_iter().filter(|record| !anchored.contains(&record.key)));
        Ok(Self { to, imbalances, spared_players, named, amendment })
    }
}

/// The records that a rewind writes, while they are being made to fit the rest of the world.
struct Draft<'t, 'a> {
    past: Comparison<'t, 'a>,
    records: HashMap<String, Pair>,
    /// What each key that is written is to have.
    edited: BTreeMap<String, Option<Record>>,
}

impl Draft<'_, '_> {
    /// Reads those of the keys that are not read yet, and returns whether there were any.
    fn read<'k>(&mut self, keys: impl Iterator<Item = &'k String>) -> Result<bool, StoreError> {
        let keys = HashSet::from_iter(
            keys.filter(|key| !key.is_empty() && !self.records.contains_key(*key)),
        );
        let keys = Vec::from_iter(keys.into_iter().cloned());
        self.past.pairs(&keys, |key, pair| _ = self.records.insert(key.to_owned(), pair))?;
        Ok(!keys.is_empty())
    }

    /// A key's record once the rewind is done.
    fn outcome(&self, key: &str) -> Option<&Record> {
        let record = self.edited.get(key).or_else(|| Some(&self.records.get(key)?.now))?;
        record.as_ref().filter(|record| !is_destroyed(record))
    }

    fn relink(&mut self, unlinked: &[String]) {
        let outside = unlinked.iter().filter(|&key| !self.edited.contains_key(key));
        let relinked = Vec::from_iter(outside.filter_map(|key| {
            let Pair { then, now } = &self.records[key];
            relink::relinked(then.as_ref()?, now.as_ref()?, |key| self.is_revived(key))
        }));
        self.edited.extend(relinked.into_iter().map(|record| (record.key.clone(), Some(record))));
    }

    /// Reads all that the records read so far hang from, at either time.
    fn read_anchors(&mut self) -> Result<(), StoreError> {
        loop {
            let records = self.records.values().flat_map(|pair| pair.then.iter().chain(&pair.now));
            let anchors = records.flat_map(|record| [&record.parent_key, &record.carrier_key]);
            let anchors = Vec::from_iter(anchors.filter(|key| !key.is_empty()).cloned());
            if !self.read(anchors.iter())? {
                return Ok(());
            }
        }
    }

    /// Files each part and each piece of cargo where its root is, which may have moved since the point.
    fn follow_anchors(&mut self) {
        let depth = |record: &Record| {
            let line =
                std::iter::successors(Some(record), |record| self.outcome(anchor_key(record)));
            line.take(self.records.len()).count()
        };
        let hanging =
            self.edited.values().flatten().filter(|record| !anchor_key(record).is_empty());
        let mut keys = Vec::from_iter(hanging.map(|record| (depth(record), record.key.clone())));
        keys.sort_unstable();
        for (_, key) in keys {
            let Some(mut record) = self.outcome(&key).cloned() else { continue };
            let Some(anchor) = self.outcome(anchor_key(&record)) else { continue };
            record.scope_key.clone_from(&anchor.scope_key);
            if !record.parent_key.is_empty() {
                record.container_id.clone_from(&anchor.container_id);
                record.part_id.clone_from(&anchor.part_id);
                record.carrier_key.clone_from(&anchor.carrier_key);
                record.owned = anchor.owned;
            }
            self.edited.insert(key, Some(record));
        }
    }

    /// Sets down the players whose carrier will not exist, as a despawn of that carrier would.
    fn set_riders_down(&mut self) -> Result<(), StoreError> {
        let deleted =
            Vec::from_iter(self.edited.keys().filter(|key| self.outcome(key).is_none()).cloned());
        let mut riders = Vec::new();
        self.past.transaction.read(Select::CarriedBy(&deleted), "", &mut |record| {
            riders.extend((!self.edited.contains_key(&record.key)).then_some(record));
            ControlFlow::Continue(())
        })?;
        for rider in riders {
            self.records.entry(rider.key.clone()).or_default().now = Some(rider.clone());
            self.edited.insert(rider.key.clone(), Some(rider));
        }
        let gone = self.records.iter().filter(|(key, _)| self.outcome(key).is_none());
        let gone =
            gone.filter_map(|(key, pair)| Some((key, pair.now.as_ref().or(pair.then.as_ref())?)));
        let chunk_size = gone
            .clone()
            .filter(|(_, last)| last.chunk().is_some())
            .find_map(|(_, last)| last.chunk_size());
        let gone = HashMap::from_iter(
            gone.map(|(key, last)| (key.clone(), LastPlacement::of_stored(last))),
        );
        for record in self
            .edited
            .values_mut()
            .flatten()
            .filter(|record| gone.contains_key(&record.carrier_key))
        {
            leave_destroyed(record, &gone);
            note_chunk_size(std::slice::from_mut(record), chunk_size);
        }
        Ok(())
    }

    /// The other records that name a revived entity. One that was loaded while that was gone has lost the reference
    /// in play, and has to be loaded again.
    fn referrers(&mut self) -> Result<Vec<Record>, StoreError> {
        let revived = HashSet::from_iter(self.edited.keys().filter(|key| self.is_revived(key)));
        let mut referrers = Vec::new();
        if !revived.is_empty() {
            self.past.transaction.read(Select::All, "", &mut |record| {
                let refers =
                    record.references.iter().any(|reference| revived.contains(&reference.key));
                referrers
                    .extend((refers && !self.edited.contains_key(&record.key)).then_some(record));
                ControlFlow::Continue(())
            })?;
        }
        Ok(referrers)
    }

    /// Fails if an entity would hang from itself, or be a part of one that is deleted.
    fn check_links(&mut self) -> Result<(), StoreError> {
        for record in self.edited.values().flatten() {
            let line =
                std::iter::successors(Some(record), |record| self.outcome(anchor_key(record)));
            let line =
                Vec::from_iter(line.skip(1).take(self.records.len()).map(|above| &above.key));
            if line.contains(&&record.key)
                && let Some(other) = line.iter().find(|&&key| !self.edited.contains_key(key))
            {
                let key = &record.key;
                return Err(StoreError::backend(format!(
                    "the rewind would put {key:?} under {other:?}, which is under it now; choose both"
                )));
            }
        }
        let deleted = Vec::from_iter(
            self.edited.iter().filter(|(_, new)| new.is_none()).map(|(key, _)| key.clone()),
        );
        let mut orphan = None;
        self.past.transaction.read(Select::ChildrenOf(&deleted), "", &mut |part| {
            orphan = Some(part).filter(|part| !self.edited.contains_key(&part.key));
            if orphan.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        orphan.map_or(Ok(()), |Record { key, parent_key, .. }| {
            Err(StoreError::backend(format!(
                "the rewind would delete {parent_key:?}, whose part {key:?} cannot go back to a forgotten entity; \
                 delete that part first"
            )))
        })
    }

    fn is_revived(&self, key: &str) -> bool {
        let is_gone = |pair: &Pair| pair.now.as_ref().is_none_or(is_destroyed);
        self.records.get(key).is_some_and(is_gone) && self.outcome(key).is_some()
    }

    fn finish(self) -> Amendment {
        // A holder finds what has been put under one of its entities only by loading that entity again.
        let hanging = self
            .edited
            .values()
            .flatten()
            .filter(|record| !(record.owned && record.parent_key.is_empty()));
        let anchors = hanging.map(anchor_key).filter(|&key| !self.edited.contains_key(key));
        let anchors =
            BTreeMap::from_iter(anchors.filter_map(|key| Some((key, self.outcome(key)?.clone()))));
        let (anchors, mut records) = (anchors.into_values().collect(), self.records);
        let edit = |(key, new): (String, _)| Edit {
            old: records.remove(&key).and_then(|pair| pair.now),
            new,
            key,
        };
        Amendment {
            edits: self.edited.into_iter().map(edit).collect(),
            anchors,
            ..Amendment::default()
        }
    }
}
