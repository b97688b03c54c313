//! A worker's line to the store. All that passes is audited, and single calls can fail or stall.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard},
};

use everstate::store::{
    Journal,
    journal::{Access, Work},
};
use everstate_bevy::{
    prelude::*,
    record::{Epoch, Record},
    store::{
        Checkpoint, Claim, Handover, Heartbeat, Imported, Inbox, Joining, Select, Store, StoreError,
    },
    testing::stall,
};
use fastrand::Rng;

use super::books::{Books, Shared, Writer, all_records};

#[derive(Default)]
struct State {
    /// Decides which requests and replies are lost.
    noise: Option<Rng>,
    /// How many more of them pass before one is held up.
    stalls_in: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Line(Arc<Mutex<State>>);

impl Line {
    pub(super) fn set_noise(&self, noise: Option<Rng>) {
        self.state().noise = noise;
    }

    pub(super) fn set_stall(&self, stalls_in: Option<usize>) {
        self.state().stalls_in = stalls_in;
    }

    pub(super) fn wrap(
        &self,
        store: Box<dyn Store>,
        name: &'static str,
        books: &Shared,
    ) -> Audited {
        let (line, writer) = (self.clone(), books.lock().fresh() as Writer);
        Audited { store, line, books: books.clone(), name, writer, last_number: 0 }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Carries one request or one reply.
    fn carry(&self) -> Result<(), StoreError> {
        while self.state().stalls_in == Some(0) {
            stall();
        }
        let mut state = self.state();
        state.stalls_in = state.stalls_in.map(|count| count - 1);
        match state.noise.as_mut().is_some_and(|noise| noise.usize(..6) == 0) {
            true => Err(StoreError::backend("the line is noisy")),
            false => Ok(()),
        }
    }
}

pub(super) struct Audited {
    store: Box<dyn Store>,
    line: Line,
    books: Shared,
    name: &'static str,
    writer: Writer,
    last_number: u64,
}

impl Audited {
    /// The books are held throughout, so that they have each call in the order of the store.
    fn call<T>(
        &mut self,
        if_lost: &'static str,
        work: impl FnOnce(&mut Self, &mut Books) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let books = self.books.clone();
        self.line.carry()?;
        let reply = work(self, &mut books.lock())?;
        self.line.carry().inspect_err(|_| {
            let mut books = books.lock();
            books.count(if_lost);
            books.note(format!("{} has a {if_lost}", self.name));
        })?;
        Ok(reply)
    }
}

impl Store for Audited {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.call("lost read", |this, _| this.store.read_after(select, key, visit))
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.call("lost claim reply", |this, books| {
            let epochs = this.store.claim(claims);
            let names = Vec::from_iter(claims.iter().map(|claim| books.name(claim.key)));
            books.note(format!("{} claims {names:?}: {epochs:?}", this.name));
            if let Err(StoreError::Held { .. }) = epochs {
                books.count("contested key");
            }
            for (claim, &epoch) in claims.iter().zip(epochs.iter().flatten()) {
                books.audit_claim(this.writer, claim.key, epoch);
            }
            epochs
        })
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.call("lost commit reply", |this, books| {
            let outcome = this.store.commit(checkpoint);
            match &outcome {
                Ok(()) if (1..=this.last_number).contains(&checkpoint.number) => {
                    books.count("repeated checkpoint");
                    books.note(format!("{} repeats a commit", this.name));
                }
                Ok(()) => {
                    this.last_number = checkpoint.number;
                    books.audit_commit(
                        (this.name, this.writer),
                        checkpoint,
                        all_records(&mut *this.store),
                    );
                    books.note_point(&mut *this.store);
                }
                // Whether the worker had a reason to lose its lease is checked when it notices the loss.
                Err(StoreError::LeaseLost) => books.count("refused checkpoint"),
                Err(StoreError::Stale { key, offered, stored }) => books.breach(format!(
                    "{} has its lease, and yet {} is refused at {offered} for {stored}",
                    this.name,
                    books.name(key)
                )),
                Err(error) => books.breach(format!("{} is refused: {error}", this.name)),
            }
            outcome
        })
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        self.store.import(records)
    }

    /// A worker mends only to send letters back.
    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        self.call("lost mend reply", |this, books| {
            this.store.mend(saves, deletes)?;
            books.note(format!("{} sends {} letters back", this.name, saves.len()));
            let before = books.records.clone();
            books.audit_mending(before, all_records(&mut *this.store));
            books.note_point(&mut *this.store);
            Ok(())
        })
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        self.call("lost purge reply", |this, books| {
            this.store.purge().inspect(|()| books.audit_purge())
        })
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.call("lost hold reply", |this, _| this.store.hold(keys))
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.call("lost release reply", |this, _| this.store.release(keys))
    }

    fn join(&mut self, joining: &Joining) -> Result<Option<Box<dyn Heartbeat>>, StoreError> {
        self.call("lost join reply", |this, _| this.store.join(joining))
    }

    fn lease(&mut self, containers: &[Container]) -> Result<Vec<Option<String>>, StoreError> {
        self.call("lost lease reply", |this, books| {
            let holders = this.store.lease(containers)?;
            for (container, _) in
                containers.iter().zip(&holders).filter(|(_, holder)| holder.is_none())
            {
                books.note(format!("{} leases {container}", this.name));
                books.audit_lease(this.writer, container);
            }
            Ok(holders)
        })
    }

    fn handovers(&mut self, inbox: Inbox<'_>) -> Result<Vec<Handover>, StoreError> {
        self.call("lost read", |this, _| this.store.handovers(inbox))
    }

    fn leave(&mut self) -> Result<(), StoreError> {
        self.call("lost leave reply", |this, _| this.store.leave())
    }

    fn journal(&mut self) -> Option<&mut dyn Journal> {
        Some(self)
    }
}

impl Journal for Audited {
    fn transact(&mut self, access: Access, work: Work<'_>) -> Result<(), StoreError> {
        // Polls are so many that they would take most of the stalls and the noise from the calls that matter.
        if access == Access::Read {
            let books = self.books.lock();
            let is_lost = self.line.state().noise.is_some() && books.now.is_multiple_of(4);
            let journal = self.store.journal().filter(|_| !is_lost);
            return journal.ok_or(StoreError::backend("the line is noisy"))?.transact(access, work);
        }
        self.call("lost upkeep reply", |this, _| {
            this.store.journal().unwrap().transact(access, work)
        })
    }
}
