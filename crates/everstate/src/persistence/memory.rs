//! The back end of a world with no store. Its unloaded records are in memory, and go into its file with the rest.

use std::{mem, time::Duration};

#[cfg(feature = "files")]
use super::autosave::AutosaveFile;
use crate::{
    Tick,
    account::records::{self as accounts, Entry},
    ledger::Ledger,
    place::Container,
    record::{Record, SCENE_PREFIX},
    records::{
        CascadeWrites, FetchReply, FetchRequest, Fetcher, Selection, UnloadedRecords,
        note_chunk_size,
    },
    store::{Checkpoint, Store, StoreError},
};

#[derive(Default)]
pub(super) struct Memory {
    unloaded: UnloadedRecords,
    /// Deletes and moves that still have to be applied to the unloaded records.
    cascade: CascadeWrites,
    #[cfg(feature = "files")]
    file: Option<AutosaveFile>,
}

impl Memory {
    pub(super) fn fetch(&mut self, ledger: &Ledger, request: FetchRequest) -> FetchReply {
        let mut fetcher = Fetcher {
            store: &mut self.unloaded,
            schema: &ledger.tables.schema,
            geography: &ledger.tables.geography,
            is_held: &|key| ledger.is_present(key),
            is_leaving: &|_| false,
            is_deleted: &|_| false,
            is_worker: false,
            unused: &mut Default::default(),
        };
        fetcher.answer(request)
    }

    /// A copy of the chosen records.
    pub(super) fn select(&mut self, selection: &Selection) -> UnloadedRecords {
        selection.take_from(&mut self.unloaded)
    }

    /// A scene entity needs no record to exist.
    pub(super) fn may_have(&self, key: &str) -> bool {
        key.starts_with(SCENE_PREFIX) || self.unloaded.records.contains_key(key)
    }

    pub(super) fn take(&mut self, key: &str) {
        self.unloaded.take(key);
    }

    pub(super) fn forget_target(&mut self, key: &str) {
        self.unloaded.forget_target(key);
    }

    pub(super) fn put_all(&mut self, records: Vec<Record>) {
        for record in records {
            self.unloaded.put(record);
            // The entity may have come within this very tick, and then the ledger shows no change.
            self.note_change();
        }
    }

    pub(super) fn retire(&mut self, container: Container) {
        self.cascade.retired.push(container);
    }

    /// Does at once what a checkpoint would for the carriers and the containers that this tick has ended.
    pub(super) fn settle(&mut self, ledger: &Ledger) {
        let has_destroyed = !ledger.destroyed.is_empty()
            && (ledger.has_placements || !self.unloaded.records.is_empty());
        if !has_destroyed && self.cascade.is_settled() {
            return;
        }
        let (mut checkpoint, geography) = (Checkpoint::default(), &ledger.tables.geography);
        let mut cascade = mem::take(&mut self.cascade);
        for destroyed in &ledger.destroyed {
            cascade.destroy(destroyed, geography, &mut checkpoint);
        }
        // `UnloadedRecords` never fails.
        let _ = cascade.settle(&mut checkpoint, &mut self.unloaded, geography);
        note_chunk_size(&mut checkpoint.saves, geography.chunk_size);
        let _ = self.unloaded.commit(&checkpoint);
        self.note_change();
    }

    pub(super) fn look_up_accounts(
        &mut self,
        entries: Vec<Entry>,
    ) -> Result<Vec<Entry>, StoreError> {
        let before = self.unloaded.records.len();
        let stored = accounts::get_or_save(&mut self.unloaded, entries);
        if self.unloaded.records.len() > before {
            self.note_change();
        }
        stored
    }

    pub(super) fn reset_account(&mut self, name: &str) {
        self.unloaded.take(&accounts::key_of(name));
        self.note_change();
    }

    pub(super) fn set_undoable(&mut self, is_undoable: bool) {
        self.unloaded.set_undoable(is_undoable);
    }

    pub(super) fn undo(&mut self) {
        self.unloaded.undo();
    }
}

#[cfg(feature = "files")]
impl Memory {
    pub(super) fn run_on(&mut self, file: AutosaveFile) {
        self.file = Some(file);
    }

    pub(super) fn file(&mut self) -> Option<&mut AutosaveFile> {
        self.file.as_mut()
    }

    pub(super) fn unloaded(&self) -> &UnloadedRecords {
        &self.unloaded
    }

    /// Takes the records that a file came with, and leaves those that they replace.
    pub(super) fn swap(&mut self, records: &mut UnloadedRecords) {
        mem::swap(&mut self.unloaded, records);
    }

    /// Keeps the accounts of a replaced world that its successor lacks, since their players may be playing on.
    /// Returns the names that now belong to another key.
    pub(super) fn carry_accounts_over(&mut self, replaced: &mut UnloadedRecords) -> Vec<String> {
        use crate::account::Account;

        let mut revoked = Vec::new();
        for record in replaced.select(Account::SELECT) {
            match (self.unloaded.records.get(&record.key), Account::of(&record)) {
                (Some(loaded), Some(account)) if loaded.name != account.public_key => {
                    revoked.push(account.name)
                }
                _ => self.unloaded.put(record),
            }
        }
        revoked
    }

    pub(super) fn saved_tick(&self) -> Option<Tick> {
        self.file.as_ref().map(AutosaveFile::saved)
    }

    pub(super) fn unsaved_since(&self) -> Option<Duration> {
        self.file.as_ref()?.unsaved_since()
    }

    pub(super) fn request_save(&mut self) {
        if let Some(file) = &mut self.file {
            file.request();
        }
    }

    /// Notes that the world differs from its file in a way that the ledger may not show.
    pub(super) fn note_change(&mut self) {
        if let Some(file) = &mut self.file {
            file.note_change();
        }
    }
}

#[cfg(not(feature = "files"))]
impl Memory {
    pub(super) fn saved_tick(&self) -> Option<Tick> {
        None
    }

    pub(super) fn unsaved_since(&self) -> Option<Duration> {
        None
    }

    pub(super) fn request_save(&mut self) {}

    fn note_change(&mut self) {}
}
