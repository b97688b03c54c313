//! Makes any store fail or stall.

use std::{
    ops::ControlFlow,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
};

use crate::{
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError},
};

#[derive(Debug, Default)]
struct State {
    is_failing: bool,
    is_forgetful: bool,
    is_blocked: bool,
    commits: usize,
    saves: usize,
}

/// The controls of one or more [`FaultyStore`]s. A clone controls the same ones.
#[derive(Debug, Clone, Default)]
pub struct Faults(Arc<(Mutex<State>, Condvar)>);

impl Faults {
    /// Puts a store under these controls.
    pub fn wrap(&self, store: impl Store) -> FaultyStore {
        FaultyStore { store: Box::new(store), faults: self.clone() }
    }

    /// While this is on, every call fails and changes nothing.
    pub fn set_failing(&self, is_failing: bool) {
        self.state().is_failing = is_failing;
    }

    /// While this is on, a commit takes effect and then reports a failure, as when a reply is lost.
    pub fn set_losing_replies(&self, is_losing: bool) {
        self.state().is_forgetful = is_losing;
    }

    /// While this is on, every call waits. Turn it off before the session is dropped.
    pub fn set_blocked(&self, is_blocked: bool) {
        self.state().is_blocked = is_blocked;
        self.0.1.notify_all();
    }

    /// How many checkpoints have committed.
    pub fn commits(&self) -> usize {
        self.state().commits
    }

    /// How many records those checkpoints saved.
    pub fn saves(&self) -> usize {
        self.state().saves
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pass(&self) -> Result<(), StoreError> {
        let state = self.0.1.wait_while(self.state(), |state| state.is_blocked);
        match state.unwrap_or_else(PoisonError::into_inner).is_failing {
            true => Err(StoreError::backend("the store is failing, as the test asked")),
            false => Ok(()),
        }
    }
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
        self.faults.pass()?;
        self.store.read_after(select, key, visit)
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.faults.pass()?;
        self.store.claim(claims)
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.faults.pass()?;
        self.store.commit(checkpoint)?;
        let mut state = self.faults.state();
        state.commits += 1;
        state.saves += checkpoint.saves.len();
        match state.is_forgetful {
            true => Err(StoreError::backend("the store's reply was lost, as the test asked")),
            false => Ok(()),
        }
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
}
