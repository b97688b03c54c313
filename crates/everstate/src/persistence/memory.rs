//! The back end of a world with no store. Its unloaded records are in memory, and go into its file with the rest.

use std::{mem, time::Duration};

#[cfg(feature = "files")]
use super::autosave::AutosaveFile;
use crate::{
    Tick,
    account::records::{self as accounts, Entry},
    ledger::{Key, Ledger, Slot, Tables},
    mail::{Collected, Round},
    place::Container,
    record::{Record, SCENE_PREFIX},
    records::{
        CascadeWrites, ColumnChecker, Encoder, FetchReply, FetchRequest, Fetcher, Packer, Piece,
        SavedEntities, Selection, UnloadedRecords, is_destroyed, note_chunk_size,
    },
    store::{Checkpoint, Store, StoreError},
};

/// A fetch ends with the container that takes it to this many records, apart from the packed ones.
const RECORDS_PER_FETCH: usize = 1024;

#[derive(Default)]
pub(super) struct Memory {
    unloaded: UnloadedRecords,
    packer: Packer,
    checker: ColumnChecker,
    /// Deletes and moves that still have to be applied to the unloaded records.
    cascade: CascadeWrites,
    #[cfg(feature = "files")]
    file: Option<AutosaveFile>,
}

impl Memory {
    fn with_fetcher<T>(&mut self, ledger: &Ledger, work: impl FnOnce(&mut Fetcher<'_>) -> T) -> T {
        work(&mut Fetcher {
            store: &mut self.unloaded,
            schema: &ledger.tables.schema,
            geography: &ledger.tables.geography,
            is_held: &|key| ledger.is_present(key),
            is_leaving: &|_| false,
            is_deleted: &|_| false,
            is_worker: false,
            unused: &mut Default::default(),
        })
    }

    pub(super) fn collect(
        &mut self,
        ledger: &Ledger,
        round: &Round,
    ) -> Result<Collected, StoreError> {
        self.with_fetcher(ledger, |fetcher| round.run(fetcher))
    }

    pub(super) fn delete(&mut self, key: &str) {
        self.unloaded.take(key);
        self.note_change();
    }

    #[cfg(feature = "files")]
    pub(super) fn clock(&self) -> Option<crate::clock::SavedClock> {
        crate::clock::SavedClock::of(self.unloaded.shared().records.get(crate::clock::CLOCK_KEY)?)
    }

    /// The record alone is no reason to save a file.
    pub(super) fn set_clock(&mut self, record: Record) {
        self.unloaded.put(record);
    }

    pub(super) fn fetch(&mut self, ledger: &Ledger, request: FetchRequest) -> FetchReply {
        let mut reply = self.with_fetcher(ledger, |fetcher| fetcher.answer(request));
        if let FetchReply::Containers(containers, Ok(all)) = &mut reply {
            for (container, fetched) in containers.iter().zip(all) {
                if let Some(packed) = self.unloaded.shared().packed.get(container) {
                    let records = mem::replace(&mut fetched.entities, SavedEntities::clone(packed));
                    fetched.entities.append(records);
                }
            }
        }
        reply
    }

    pub(super) fn fetch_size(&self, containers: &[Container]) -> usize {
        let mut records = 0;
        let is_last = |container| {
            records += self.unloaded.count_records(container);
            records >= RECORDS_PER_FETCH
        };
        containers.iter().position(is_last).map_or(containers.len(), |last| last + 1)
    }

    /// Packs those of the families that need no records, and returns their entities.
    pub(super) fn pack(
        &mut self,
        tables: &Tables,
        encoder: &mut Encoder,
        container: &Container,
        families: &[&[Slot]],
    ) -> Option<Vec<Slot>> {
        if self.unloaded.shared().packed.contains_key(container) {
            return None;
        }
        let needs_records = |&slot: &Slot| {
            tables.relations(slot).is_player
                || tables
                    .row(slot)
                    .key
                    .as_ref()
                    .is_some_and(|key| self.unloaded.has_dependents(key))
        };
        let slots = families
            .iter()
            .filter(|family| !family.iter().any(needs_records))
            .copied()
            .flatten()
            .copied();
        let slots = slots.filter(|&slot| tables.row(slot).marks.persistent);
        let (pieces, _) = self.packer.sort(tables, encoder, slots, |_| true).ok()?;
        let check = |piece: &Piece| {
            self.checker.check(piece.columns(tables, |_| false), &piece.group, &tables.schema).ok()
        };
        let batches = pieces
            .iter()
            .map(check)
            .collect::<Option<Vec<_>>>()
            .filter(|batches| !batches.is_empty())?;
        self.unloaded.put_packed(container.clone(), SavedEntities::of_families(batches).ok()?);
        self.note_change();
        Some(pieces.into_iter().flat_map(|piece| piece.slots).collect())
    }

    pub(super) fn shared(&self) -> &crate::records::Unloaded {
        self.unloaded.shared()
    }

    /// A copy of the chosen records.
    pub(super) fn select(&mut self, selection: &Selection) -> UnloadedRecords {
        selection.take_from(&mut self.unloaded)
    }

    /// A scene entity needs no record to exist, and has one if it is destroyed.
    pub(super) fn may_have(&self, key: &Key) -> bool {
        match key.has_prefix(SCENE_PREFIX) {
            true => self
                .unloaded
                .shared()
                .records
                .get(&key.to_string())
                .is_none_or(|record| !is_destroyed(record)),
            false => self.unloaded.contains(key),
        }
    }

    pub(super) fn take_all(&mut self, entities: &SavedEntities) {
        self.unloaded.take_all(entities);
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
            && (ledger.has_placements || !self.unloaded.shared().records.is_empty());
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
        let before = self.unloaded.shared().records.len();
        let stored = accounts::get_or_save(&mut self.unloaded, entries);
        if self.unloaded.shared().records.len() > before {
            self.note_change();
        }
        stored
    }

    pub(super) fn reset_account(&mut self, name: &str) {
        self.delete(&accounts::key_of(name));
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
            match (self.unloaded.shared().records.get(&record.key), Account::of(&record)) {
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
