//! Checks records that have been read, and claims those that can be spawned.

use std::{mem, ops::ControlFlow};

use foldhash::{HashMap, HashSet};

use super::Fetcher;
use crate::{
    evolution::Unreadable,
    record::{Epoch, Record, SCENE_PREFIX},
    records::{
        Checked, Checker, Fetched, Holder, anchor_key, handover_state::HandoverState, is_destroyed,
    },
    store::{Claim, Inbox, Select, StoreError},
};

/// Records that are to be spawned together.
#[derive(Debug, Default)]
pub(super) struct Batch {
    pub(super) records: Vec<Record>,
    /// The keys to claim that have no record.
    pub(super) vacant: Vec<String>,
    /// The keys that were skipped. Their descendants are skipped too.
    pub(super) away: HashSet<String>,
    /// The key of the carrier that these records are cargo of, if that carrier is in play.
    pub(super) carrier: String,
    pub(super) is_destroyed: bool,
}

impl Batch {
    pub(super) fn of_root(root: Record) -> Self {
        Self { records: vec![root], ..Self::default() }
    }
}

impl Fetcher<'_> {
    /// Checks and claims the batches, with one claim and at most two reads however many there are.
    pub(super) fn claim(&mut self, mut batches: Vec<Batch>) -> Result<Vec<Fetched>, StoreError> {
        let (mut handover_state, mut checker) =
            (self.handover_state(&batches)?, Checker::new(self.schema));
        let mut check = |record: &Record| {
            if record.epoch.next().is_none() {
                return Err((record.key.clone(), Unreadable::LastEpoch(record.epoch)));
            }
            let mut checked = checker.candidate(record)?;
            handover_state.unpack(&mut checked, self.schema);
            Ok(checked)
        };
        let candidates =
            batches.iter().map(|batch| Vec::from_iter(batch.records.iter().map(&mut check)));
        let candidates = Vec::from_iter(candidates);

        let vacant = Vec::from_iter(batches.iter_mut().map(|batch| mem::take(&mut batch.vacant)));
        let records = batches.iter().flat_map(|batch| &batch.records);
        let by_key = HashMap::from_iter(records.map(|record| (&*record.key, record)));
        let referred = candidates.iter().flatten().flatten();
        let referred = referred.flat_map(|record| record.targets().chain([&*record.anchor_key]));
        let outside = referred.filter(|key| !key.is_empty() && !by_key.contains_key(key));
        let missing = self.missing(HashSet::from_iter(outside))?;

        let mut all = Vec::new();
        for (batch, candidates) in batches.iter().zip(candidates) {
            let mut fetched = Fetched { is_destroyed: batch.is_destroyed, ..Fetched::default() };
            fetched.admit(candidates, |key| match batch.away.contains(key) {
                true => Holder::Away,
                false if key == batch.carrier || missing.contains(key) => Holder::NotNeeded,
                false => Holder::Needed,
            });
            let targets = fetched.records.iter().flat_map(Checked::targets);
            fetched.missing =
                targets.filter(|&key| missing.contains(key)).map(str::to_owned).collect();
            all.push(fetched);
        }

        let mut claims = Vec::new();
        for (fetched, vacant) in all.iter().zip(&vacant) {
            claims.extend(fetched.records.iter().map(|record| Claim::record(by_key[&*record.key])));
            claims.extend(vacant.iter().map(|key| Claim::vacant(key)));
        }
        let mut epochs = self.claim_keys(&claims)?.into_iter();
        for (fetched, vacant) in all.iter_mut().zip(vacant) {
            for (record, epoch) in fetched.records.iter_mut().zip(&mut epochs) {
                record.epoch = epoch;
            }
            fetched.vacant = vacant.into_iter().zip(&mut epochs).collect();
        }
        Ok(all)
    }

    fn claim_keys(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        let epochs = if claims.is_empty() { Ok(Vec::new()) } else { self.store.claim(claims) };
        let keys = claims.iter().map(|claim| claim.key);
        match epochs {
            Ok(_) if !self.unused.is_empty() => keys.for_each(|key| _ = self.unused.remove(key)),
            Err(StoreError::Backend(_)) => self.unused.extend(keys.map(str::to_owned)),
            _ => {}
        }
        epochs
    }

    /// Reads the handovers of these records. A handover is valid only until its record is next claimed.
    fn handover_state(&mut self, batches: &[Batch]) -> Result<HandoverState, StoreError> {
        let mut handover_state = HandoverState::default();
        let records = batches.iter().flat_map(|batch| &batch.records).filter(|_| self.is_worker);
        let roots = records.filter(|record| anchor_key(record).is_empty() || record.owned);
        let epochs = HashMap::from_iter(roots.map(|record| (record.key.clone(), record.epoch)));
        if !epochs.is_empty() {
            let keys = Vec::from_iter(epochs.keys().cloned());
            for handover in self.store.handovers(Inbox::Keys(&keys))? {
                if epochs.get(&handover.key) == Some(&handover.epoch) {
                    handover_state.add(&handover.key, &handover.state);
                }
            }
        }
        Ok(handover_state)
    }

    fn missing(&mut self, keys: HashSet<&str>) -> Result<HashSet<String>, StoreError> {
        let keys = keys.into_iter().filter(|key| !(self.is_held)(key) || (self.is_deleted)(key));
        let keys = Vec::from_iter(keys.map(str::to_owned));
        // A scene entity has no record until it has first been in play.
        let missing = keys.iter().filter(|key| !key.starts_with(SCENE_PREFIX));
        let mut missing = HashSet::from_iter(missing.cloned());
        if !keys.is_empty() {
            self.store.read(Select::Keys(&keys), &mut |record| {
                match is_destroyed(&record) {
                    true => missing.insert(record.key),
                    false => missing.remove(&record.key),
                };
                ControlFlow::Continue(())
            })?;
        }
        Ok(missing)
    }
}
