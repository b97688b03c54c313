//! Makes any store fail or stall.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    place::Container,
    record::{Epoch, Record},
    store::{
        Checkpoint, Claim, Handover, Heartbeat, Imported, Inbox, Joining, Roster, Select, Store,
        StoreError,
        journal::{Access, Journal, Work},
    },
};

#[derive(Debug, Default)]
struct State {
    is_failing: bool,
    is_losing_replies: bool,
    is_losing_claims: bool,
    is_blocked: bool,
    are_renewals_failing: bool,
    reads: usize,
    commits: usize,
    saves: usize,
}

/// The controls of one or more [`FaultyStore`]s. A clone controls the same stores.
#[derive(Debug, Clone, Default)]
pub struct Faults(Arc<Mutex<State>>);

impl Faults {
    /// Puts a store under these controls.
    pub fn wrap(&self, store: impl Store) -> FaultyStore {
        FaultyStore { store: Box::new(store), faults: self.clone() }
    }

    /// While this is on, every call fails and changes nothing, a heartbeat's too.
    pub fn set_failing(&self, is_failing: bool) {
        self.state().is_failing = is_failing;
    }

    /// While this is on, heartbeats fail and renew nothing. The stores go on working.
    pub fn set_renewals_failing(&self, are_failing: bool) {
        self.state().are_renewals_failing = are_failing;
    }

    /// While this is on, a commit takes effect and then reports a failure, as when a reply is lost.
    pub fn set_losing_replies(&self, is_losing: bool) {
        self.state().is_losing_replies = is_losing;
    }

    /// Like [`set_losing_replies`](Self::set_losing_replies), for claims.
    pub fn set_losing_claims(&self, is_losing: bool) {
        self.state().is_losing_claims = is_losing;
    }

    /// While this is on, every call blocks, except a heartbeat's. Turn it off before the session is dropped.
    pub fn set_blocked(&self, is_blocked: bool) {
        self.state().is_blocked = is_blocked;
    }

    /// How many calls have been made to read or to count records, whatever became of them.
    pub fn reads(&self) -> usize {
        self.state().reads
    }

    /// How many checkpoints have committed.
    pub fn commits(&self) -> usize {
        self.state().commits
    }

    /// How many records the committed checkpoints saved.
    pub fn saves(&self) -> usize {
        self.state().saves
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pass(&self) -> Result<(), StoreError> {
        while self.state().is_blocked {
            super::stall();
        }
        match self.state().is_failing {
            true => Err(StoreError::backend("the store is failing, as the test asked")),
            false => Ok(()),
        }
    }
}

fn lost_reply() -> StoreError {
    StoreError::backend("the store's reply was lost, as the test asked")
}

/// A store that fails or stalls as its [`Faults`] say.
pub struct FaultyStore {
    store: Box<dyn Store>,
    faults: Faults,
}

impl std::fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.faults.fmt(f)
    }
}

impl Store for FaultyStore {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.faults.state().reads += 1;
        self.faults.pass()?;
        self.store.read_after(select, key, visit)
    }

    fn count(&mut self, select: Select<'_>) -> Result<u64, StoreError> {
        self.faults.state().reads += 1;
        self.faults.pass()?;
        self.store.count(select)
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.faults.pass()?;
        let epochs = self.store.claim(claims)?;
        if self.faults.state().is_losing_claims { Err(lost_reply()) } else { Ok(epochs) }
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.faults.pass()?;
        self.store.commit(checkpoint)?;
        let mut state = self.faults.state();
        state.commits += 1;
        state.saves += checkpoint.saved();
        if state.is_losing_replies { Err(lost_reply()) } else { Ok(()) }
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        self.faults.pass()?;
        self.store.import(records)
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        self.faults.pass()?;
        self.store.purge()
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.faults.pass()?;
        self.store.hold(keys)
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.faults.pass()?;
        self.store.release(keys)
    }

    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        self.faults.pass()?;
        self.store.mend(saves, deletes)
    }

    fn join(&mut self, joining: &Joining) -> Result<Option<Box<dyn Heartbeat>>, StoreError> {
        self.faults.pass()?;
        let wrap = |heartbeat| FaultyHeartbeat { heartbeat, faults: self.faults.clone() };
        Ok(self.store.join(joining)?.map(|heartbeat| Box::new(wrap(heartbeat)) as _))
    }

    fn lease(&mut self, containers: &[Container]) -> Result<Vec<Option<String>>, StoreError> {
        self.faults.pass()?;
        self.store.lease(containers)
    }

    fn handovers(&mut self, inbox: Inbox<'_>) -> Result<Vec<Handover>, StoreError> {
        self.faults.pass()?;
        self.store.handovers(inbox)
    }

    fn leave(&mut self) -> Result<(), StoreError> {
        self.faults.pass()?;
        self.store.leave()
    }

    fn roster(&mut self) -> Result<Roster, StoreError> {
        self.faults.pass()?;
        self.store.roster()
    }

    fn journal(&mut self) -> Option<&mut dyn Journal> {
        self.store.journal()?;
        Some(self)
    }
}

impl Journal for FaultyStore {
    fn transact(&mut self, access: Access, work: Work<'_>) -> Result<(), StoreError> {
        self.faults.pass()?;
        let journal =
            self.store.journal().ok_or_else(|| StoreError::backend("it has no journal"))?;
        journal.transact(access, work)
    }
}

struct FaultyHeartbeat {
    heartbeat: Box<dyn Heartbeat>,
    faults: Faults,
}

impl Heartbeat for FaultyHeartbeat {
    fn renew(&mut self, note: &str) -> Result<Roster, StoreError> {
        let state = self.faults.state();
        if state.is_failing || state.are_renewals_failing {
            return Err(StoreError::backend("the renewal is failing, as the test asked"));
        }
        drop(state);
        self.heartbeat.renew(note)
    }
}
