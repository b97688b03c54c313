//! Reads the part of a world that is not in play, as it is at one tick, for a world file.
//!
//! The read takes its turn among the store's jobs, so it sees every checkpoint that was cut before that tick and
//! none that is cut after it. The writes that are still owed at that tick are applied to the copy. With workers,
//! the result is what the store would contain had this worker committed at the time of the read.

use std::{
    ops::ControlFlow,
    sync::mpsc::{self, Receiver, Sender},
};

use foldhash::HashSet;

use super::{Cut, Write};
use crate::{
    Tick,
    checkpoint::Checkpointer,
    ledger::{Key, Ledger, Slot},
    records::{Encoder, NotInPlay, UnloadedRecords, note_chunk_size},
    store::{Select, Store, StoreError, WORLD_KEY},
};

#[derive(Debug)]
pub(crate) struct Export {
    /// The writes of the last cut, unless the tick knew it to have committed.
    unconfirmed: Cut,
    /// The writes that no cut has taken yet.
    owed: Cut,
    /// The resources, if this worker has given up the root or never had it.
    mirrored: Vec<Slot>,
    reply: Sender<Result<NotInPlay, StoreError>>,
}

impl Checkpointer {
    /// Asks the store's thread to read all that is not in play at this tick. The ledger contains the tick's
    /// changes, which have not been collected yet.
    pub(crate) fn export(
        &mut self,
        ledger: &mut Ledger,
    ) -> Receiver<Result<NotInPlay, StoreError>> {
        let last_cut = self.attempt.as_ref().map(|attempt| attempt.tick);
        let unconfirmed = self.writes(ledger, |tick| Some(tick) <= last_cut);
        let mut owed = self.writes(ledger, |tick| Some(tick) > last_cut);
        let destroyed = ledger.destroyed.iter().cloned();
        owed.pending_writes.extend(destroyed.map(|entity| Write::Destroy(entity.into())));
        let mirrored = ledger.singletons().filter(|_| self.is_mirror).collect();
        let (reply, receiver) = mpsc::channel();
        self.send(Export { unconfirmed, owed, mirrored, reply }.into());
        receiver
    }

    /// A cut of no entities in play, with the pending writes and the releases of the chosen ticks.
    fn writes(&self, ledger: &mut Ledger, is_chosen: impl Fn(Tick) -> bool) -> Cut {
        let pending_writes = self.pending_writes.values().filter(|(_, tick)| is_chosen(*tick));
        let releases = self.releases.iter().filter(|(.., tick)| is_chosen(*tick));
        Cut {
            tables: ledger.tables.cut(),
            entities: Vec::new(),
            pending_writes: pending_writes.map(|(write, _)| write.clone()).collect(),
            releases: releases.cloned().map(|(container, how, _)| (container, how)).collect(),
        }
    }
}

impl Export {
    pub(in crate::checkpoint) fn fail(self, error: StoreError) {
        // The file's thread is gone if the session was dropped.
        let _ = self.reply.send(Err(error));
    }

    /// `has_committed` says whether the last cut is known by now to be in the store.
    pub(in crate::checkpoint) fn run(
        self,
        store: &mut dyn Store,
        encoder: &mut Encoder,
        has_committed: bool,
        is_worker: bool,
    ) {
        let reply = self.reply.clone();
        let result = self.read(store, encoder, has_committed).and_then(|rest| {
            // If the lease ran out before the read, others may have changed what is in play here.
            if is_worker {
                store.lease(&[])?;
            }
            Ok(rest)
        });
        let _ = reply.send(result);
    }

    fn read(
        self,
        store: &mut dyn Store,
        encoder: &mut Encoder,
        has_committed: bool,
    ) -> Result<NotInPlay, StoreError> {
        let Self { unconfirmed, owed, mut mirrored, .. } = self;
        let unconfirmed = (!has_committed).then_some(unconfirmed);
        // The resources are this worker's until the cut that gives up the root has committed.
        let gives_up_root =
            |cut: &Cut| cut.releases.iter().any(|(container, _)| container.is_root());
        if unconfirmed.iter().chain([&owed]).any(gives_up_root) {
            mirrored.clear();
        }
        let rows = owed.tables.rows();
        let rows = rows.filter(|(slot, row)| row.marks.persistent && !mirrored.contains(slot));
        let in_play = HashSet::from_iter(rows.filter_map(|(_, row)| row.key.clone()));
        let is_wanted = |key: &str| key != WORLD_KEY && !in_play.contains(&Key::parse(key));
        let geography = owed.tables.geography.clone();
        // Encoding lets go of the ledger's pages, so it comes before the long read.
        let writes = unconfirmed.into_iter().chain([owed]).map(|cut| cut.encode(encoder, None));
        let writes = writes.collect::<Result<Vec<_>, _>>().map_err(StoreError::backend)?;

        let mut unloaded = UnloadedRecords::default();
        store.read(Select::All, &mut |record| {
            if is_wanted(&record.key) {
                unloaded.put(record);
            }
            ControlFlow::Continue(())
        })?;
        for (mut checkpoint, mut cascade) in writes {
            checkpoint.saves.retain(|record| is_wanted(&record.key));
            cascade.settle(&mut checkpoint, &mut unloaded, &geography)?;
            note_chunk_size(&mut checkpoint.saves, geography.chunk_size);
            unloaded.commit(&checkpoint)?;
        }
        Ok(NotInPlay { unloaded: unloaded.shared().clone(), mirrored })
    }
}
