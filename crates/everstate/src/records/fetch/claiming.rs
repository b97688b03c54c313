//! Checks records that have been read, and claims those that can be spawned.

use std::{mem, ops::ControlFlow};

use foldhash::{HashMap, HashSet};

use super::Fetcher;
use crate::{
    evolution::Unreadable,
    ledger::Key,
    record::{Epoch, Record, SCENE_PREFIX},
    records::{
        Checked, Checker, Fetched, Holder, Unbatched, anchor_key, handover_state::HandoverState,
        is_destroyed,
    },
    store::{Claim, Inbox, Select, StoreError},
};

/// Fewer keys than this are read at once, since a count that falls short is a wasted round trip.
const WORTH_COUNTING: usize = 256;

/// Records that are to be spawned together.
#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) records: Vec<Record>,
    /// The keys to claim that have no record.
    pub(crate) vacant: Vec<String>,
    /// The keys that were skipped. Their descendants are skipped too.
    pub(crate) away: HashSet<String>,
    /// The key of the carrier that these records are cargo of, if that carrier is in play.
    pub(crate) carrier: String,
    pub(crate) is_destroyed: bool,
}

impl Found {
    pub(crate) fn of_root(root: Record) -> Self {
        Self { records: vec![root], ..Self::default() }
    }
}

impl Fetcher<'_> {
    /// Checks and claims the loads, with one claim and a few reads however many there are.
    pub(super) fn claim(&mut self, loads: Vec<Found>) -> Result<Vec<Fetched>, StoreError> {
        Ok(self.claim_records(loads)?.into_iter().map(Unbatched::into_batches).collect())
    }

    /// Like [`claim`](Self::claim), for a caller that has more to do with the records.
    pub(crate) fn claim_records(
        &mut self,
        mut loads: Vec<Found>,
    ) -> Result<Vec<Unbatched>, StoreError> {
        let (mut handover_state, mut checker) =
            (self.handover_state(&loads)?, Checker::new(self.schema));
        let mut check = |record: &Record| {
            if record.epoch.next().is_none() {
                return Err((record.key.clone(), Unreadable::LastEpoch(record.epoch)));
            }
            let mut checked = checker.candidate(record)?;
            handover_state.unpack(&mut checked, self.schema);
            Ok(checked)
        };
        let candidates =
            loads.iter().map(|load| Vec::from_iter(load.records.iter().map(&mut check)));
        let candidates = Vec::from_iter(candidates);

        let vacant = Vec::from_iter(loads.iter_mut().map(|load| mem::take(&mut load.vacant)));
        let records = loads.iter().flat_map(|load| &load.records);
        let by_key = HashMap::from_iter(records.map(|record| (&*record.key, record)));
        let referred = candidates.iter().flatten().flatten();
        let referred = referred.flat_map(|record| record.targets().chain([record.anchor_key()]));
        let outside = referred.filter(|key| !key.is_empty() && !by_key.contains_key(key));
        let missing = self.missing(HashSet::from_iter(outside))?;

        let mut all = Vec::new();
        for (load, candidates) in loads.iter().zip(candidates) {
            let saved_at = load.records.iter().map(|record| record.saved_at).max().unwrap_or(0);
            let mut fetched =
                Unbatched { is_destroyed: load.is_destroyed, saved_at, ..Unbatched::default() };
            fetched.admit(candidates, |key| match load.away.contains(key) {
                true => Holder::Away,
                false if key == load.carrier || missing.contains(key) => Holder::NotNeeded,
                false => Holder::Needed,
            });
            let targets = fetched.entities.iter().flat_map(Checked::targets);
            fetched.missing =
                targets.filter(|&key| missing.contains(key)).map(str::to_owned).collect();
            all.push(fetched);
        }

        let mut claims = Vec::new();
        for (fetched, vacant) in all.iter().zip(&vacant) {
            claims
                .extend(fetched.entities.iter().map(|record| Claim::record(by_key[&*record.key])));
            claims.extend(vacant.iter().map(|key| Claim::vacant(key)));
        }
        let mut epochs = self.claim_keys(&claims)?.into_iter();
        for (fetched, vacant) in all.iter_mut().zip(vacant) {
            for (record, epoch) in fetched.entities.iter_mut().zip(&mut epochs) {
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
    fn handover_state(&mut self, loads: &[Found]) -> Result<HandoverState, StoreError> {
        let mut handover_state = HandoverState::default();
        let records = loads.iter().flat_map(|load| &load.records).filter(|_| self.is_worker);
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
        let (mut keys, chosen): (Vec<_>, Vec<_>) =
            keys.map(str::to_owned).partition(|key| Key::parse(key).bits().is_some());
        // Usually every target exists, which a count shows without reading one. Only a scene entity, whose key is not
        // generated, can have a record and yet be destroyed.
        if keys.len() >= WORTH_COUNTING
            && self.store.count(Select::Keys(&keys))? == keys.len() as u64
        {
            keys.clear();
        }
        keys.extend(chosen);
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
