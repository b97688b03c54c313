//! Takes in the entities that other workers hand over, on the store's thread.

use foldhash::{HashMap, HashSet};

use crate::{
    ledger::Key,
    place::Container,
    record::Epoch,
    records::{FetchReply, Fetched, Fetcher, KeyFetch},
    store::{Checkpoint, Claim, Inbox, Select, StoreError},
};

#[derive(Debug, Default)]
pub(super) struct Arrivals {
    /// The containers that have been read. A handover to any other container is found when that container is read.
    open: HashSet<Container>,
    /// The handovers that are finished, until a checkpoint has dropped them.
    received: HashMap<String, Epoch>,
    /// The handovers whose claim failed, and may have raised their epochs all the same.
    attempted: HashSet<(String, Epoch)>,
    /// The keys whose load failed, and may have claimed them all the same. Each says whether that
    /// load was to create its entity.
    doubted: HashMap<String, bool>,
    /// Whether an arriving entity is waiting until its own departure from this worker is known to have committed.
    pub(super) has_put_off: bool,
}

impl Arrivals {
    pub(super) fn note(&mut self, found: &FetchReply) {
        if let FetchReply::Containers(containers, Ok(_)) = found {
            self.open.extend(containers.iter().cloned());
        }
        if !self.attempted.is_empty() || !self.doubted.is_empty() {
            let claimed = HashSet::from_iter(found.fetched().iter().flat_map(Fetched::keys));
            self.attempted.retain(|(key, _)| !claimed.contains(&Key::parse(key)));
            self.doubted.retain(|key, _| !claimed.contains(&Key::parse(key)));
        }
    }

    pub(super) fn doubt(&mut self, fetch: &KeyFetch) {
        *self.doubted.entry(fetch.key.clone()).or_default() |= fetch.may_create;
    }

    /// Adds the finished handovers to a checkpoint, which drops them, and forgets the containers that it gives up.
    pub(super) fn add_to(&mut self, checkpoint: &mut Checkpoint) {
        checkpoint.received = self.received.clone().into_iter().collect();
        checkpoint.received.sort();
        for (container, _) in &checkpoint.released_leases {
            self.open.remove(container);
        }
    }

    pub(super) fn note_committed(&mut self, checkpoint: &Checkpoint) {
        for (key, epoch) in &checkpoint.received {
            if self.received.get(key) == Some(epoch) {
                self.received.remove(key);
            }
        }
    }

    /// Claims each entity that has come, with its cargo. It also claims each key again that a failed load
    /// may have left claimed with no record, so that the session can give it up.
    pub(super) fn take(&mut self, fetcher: &mut Fetcher<'_>) -> Result<Vec<Fetched>, StoreError> {
        let mut all = self.take_handovers(fetcher)?;
        self.doubted.retain(|key, may_create| {
            let is_due = *may_create && !(fetcher.is_held)(key);
            match is_due.then(|| fetcher.store.claim(&[Claim::vacant(key)])) {
                Some(Ok(epochs)) => {
                    all.extend(epochs.first().map(|&epoch| Fetched::vacant(key, epoch)))
                }
                Some(Err(StoreError::Backend(_))) => return true,
                Some(Err(_)) | None => {}
            }
            false
        });
        Ok(all)
    }

    fn take_handovers(&mut self, fetcher: &mut Fetcher<'_>) -> Result<Vec<Fetched>, StoreError> {
        let mut handovers = fetcher.store.handovers(Inbox::Leased)?;
        handovers.retain(|handover| {
            handover.to.as_ref().is_some_and(|to| self.open.contains(to))
                && self.received.get(&handover.key) != Some(&handover.epoch)
        });
        self.has_put_off = false;
        if handovers.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter(handovers.iter().map(|handover| handover.key.clone()));
        let records = fetcher.read(Select::Keys(&keys))?.into_iter();
        let mut records = HashMap::from_iter(records.map(|record| (record.key.clone(), record)));
        let (mut roots, mut taken) = (Vec::new(), Vec::new());
        for handover in handovers {
            let id = (handover.key, handover.epoch);
            // A later epoch means that the entity has been claimed already, along with its container or by its key.
            let is_doubted = self.attempted.contains(&id) || self.doubted.contains_key(&id.0);
            let is_due = |epoch| epoch == id.1 || is_doubted;
            let root = records.remove(&id.0).filter(|root| root.container() == handover.to);
            match root.filter(|root| is_due(root.epoch) && !root.owned) {
                None => _ = self.received.insert(id.0, id.1),
                // The level places a scene entity, which finds its handover when it asks for its state.
                Some(root) if root.scene_id != 0 => {}
                Some(_) if (fetcher.is_held)(&id.0) => self.has_put_off = true,
                Some(root) => {
                    roots.push(root);
                    taken.push(id);
                }
            }
        }
        self.attempted.extend(taken.iter().cloned());
        let arrived = fetcher.families(roots);
        self.has_put_off |= matches!(arrived, Err(StoreError::Changed(_)));
        let arrived = arrived?;
        self.attempted.clear();
        self.received.extend(taken);
        Ok(arrived)
    }
}
