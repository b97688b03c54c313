//! Puts fetched records into the ledger and the engine's world.

use std::collections::BTreeMap;

use super::{Marks, Session, Sink};
use crate::{
    evolution::{Note, Unreadable},
    ledger::{Key, Ledger, Slot},
    record::{Epoch, SCENE_PREFIX},
    records::{self, Fetched},
};

/// One line for each cause, since a patch can give a million records the same one.
fn log_held_back(records: &[(String, Unreadable)]) {
    let mut causes = BTreeMap::new();
    for (key, cause) in records {
        causes.entry(cause.to_string()).or_insert((key, 0usize)).1 += 1;
    }
    for (cause, (key, count)) in causes {
        match count - 1 {
            0 => tracing::error!("{key:?} is held back, and left as it is: {cause}"),
            more => tracing::error!(
                "{key:?} and {more} more are held back, and left as they are: {cause}"
            ),
        }
    }
}

impl<E> Session<E> {
    pub(super) fn restore(
        &mut self,
        fetched: &Fetched,
        sink: &mut dyn Sink,
    ) -> (Vec<Slot>, Vec<Note>) {
        let _busy = self.begin_spell(fetched.records.len());
        log_held_back(&fetched.unreadable);
        let exists = |ledger: &Ledger, key: &str| match &self.checkpointer {
            _ if fetched.is_copy => false,
            Some(checkpointer) => checkpointer.exists(key, fetched, ledger),
            None if fetched.missing.contains(key) => false,
            None => key.starts_with(SCENE_PREFIX) || self.unloaded.records.contains_key(key),
        };
        let (slots, notes) = records::spawn(fetched, &exists, &mut self.ledger, sink);
        let (column_batches, others) = fetched.split(&slots);
        for (record, &slot) in fetched.records.iter().zip(others) {
            self.unloaded.take(&record.key);
            let tables = &self.ledger.tables;
            if (self.checkpointer.is_none() || fetched.is_copy)
                && !record.components.iter().all(|&id| tables.has(slot, id))
            {
                self.loads.torn.push(tables.row(slot).handle);
            }
            if self
                .checkpointer
                .as_mut()
                .is_some_and(|checkpointer| checkpointer.take_pending(&record.key))
            {
                self.ledger.mark_placed(slot, true);
            }
            let saved_size = record.saved_placement.as_ref().and_then(|it| it.chunk_size);
            if saved_size.is_some_and(|it| Some(it) != self.ledger.tables.geography.chunk_size) {
                self.placing.stale.push(slot);
            }
        }
        for (column_batch, own) in column_batches {
            let tables = &self.ledger.tables;
            let is_torn =
                |&&slot: &&Slot| !column_batch.components.iter().all(|&id| tables.has(slot, id));
            self.loads.torn.extend(own.iter().filter(is_torn).map(|&slot| tables.row(slot).handle));
        }
        // A copy is put wherever the game might have spawned it.
        for &slot in slots
            .iter()
            .filter(|_| fetched.is_copy && self.ledger.has_placements)
            .collect::<Vec<_>>()
        {
            self.want(&self.ledger.tables.placement(slot).container());
            self.placing.stale.push(slot);
        }
        (slots, notes.finish())
    }

    /// Like [`arrive`](Self::arrive), for what may have had column batches in it.
    pub(super) fn arrive_with(&self, fetched: &Fetched, slots: &[Slot], sink: &mut dyn Sink) {
        let (column_batches, others) = fetched.split(slots);
        column_batches
            .into_iter()
            .for_each(|(column_batch, own)| column_batch.arrive(own, &self.ledger, sink));
        self.arrive(others, sink);
    }

    pub(super) fn arrive(&self, slots: &[Slot], sink: &mut dyn Sink) {
        for row in slots.iter().map(|&slot| self.ledger.tables.row(slot)) {
            sink.arrive(row.handle, row.marks);
        }
    }

    /// Tracks the singletons that were not restored.
    pub(super) fn add_singletons(&mut self, fetched: &Fetched, sink: &mut dyn Sink) {
        let schema = self.ledger.tables.schema.clone();
        for (key, id) in schema.singletons() {
            if fetched.records.iter().any(|record| record.key == *key) {
                continue;
            }
            let claim = fetched.vacant.iter().find(|(vacant, _)| vacant == key);
            let slot = self.ledger.singleton(id);
            let slot =
                slot.unwrap_or_else(|| self.ledger.admit_singleton(Key::parse(key), id, sink));
            let component = schema.component(id);
            self.ledger.set_marks(slot, Marks::new(component.persist, component.sync));
            self.ledger.set_epoch(slot, claim.map_or(Epoch::FIRST, |&(_, epoch)| epoch));
            self.arrive(&[slot], sink);
        }
    }
}
