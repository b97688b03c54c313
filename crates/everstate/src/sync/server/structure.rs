//! Builds structure messages: `STRUCTURE`, a tick, and steps.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::{
    audience::{self, is_named, remote_owner},
    updates::Updates,
    writes::Writes,
};
use crate::{
    ClientId,
    ledger::{Ledger, Slot, Tables, Touch},
    schema::{ComponentId, Field, FieldId},
    sync::{fields::Numbering, step, tag, wire::Put},
};

/// One message for all clients, each of which gets `shared` and then its own steps.
pub(super) struct Structure {
    pub(super) shared: Vec<u8>,
    pub(super) personal: HashMap<ClientId, Vec<u8>>,
    header_size: usize,
}

impl Structure {
    /// Everything that a client who has just joined needs.
    pub(super) fn of_world(ledger: &Ledger, numbering: &Numbering) -> Self {
        let mut builder = Builder::new(ledger, numbering);
        let visible = ledger.tables.rows().filter(|(_, row)| row.marks.replicated);
        builder.spawn(&visible.map(|(slot, _)| slot).collect::<Vec<_>>());
        builder.message
    }

    /// What this tick changed. The changes to an entity that is in the message are taken out of
    /// `updates` and put in it, so that the entity's update applies whole.
    pub(super) fn of_tick(
        ledger: &Ledger,
        numbering: &Numbering,
        writes: &Writes,
        updates: &mut Updates,
    ) -> Self {
        let (tables, mut builder) = (&ledger.tables, Builder::new(ledger, numbering));
        let is_visible = |slot| tables.row(slot).marks.replicated;
        let spawns = ledger.touches.iter().filter(|touch| !touch.before.marks.replicated);
        let spawns: Vec<_> =
            spawns.map(|touch| touch.slot).filter(|&slot| is_visible(slot)).collect();
        builder.spawn(&spawns);
        let spawns: HashSet<_> = spawns.into_iter().collect();

        let mut sets = BTreeMap::<Slot, BTreeSet<FieldId>>::new();
        for touch in &ledger.touches {
            let row = tables.row(touch.slot);
            match (touch.before.marks.replicated, row.marks.replicated) {
                (true, true) if builder.reshape(touch) => _ = sets.entry(touch.slot).or_default(),
                (true, false) => begin(&mut builder.message.shared, step::LEAVE, touch.slot),
                _ => {}
            }
            // A reference to it now reads differently on clients, though its bytes here are the same.
            if is_named(&touch.before) != is_named(row) {
                for (slot, field) in ledger.referrers(row.handle) {
                    if is_visible(slot) && !spawns.contains(&slot) {
                        sets.entry(slot).or_default().insert(field);
                    }
                }
            }
        }
        if !(spawns.is_empty() && sets.is_empty()) {
            updates.changed.retain(|&(slot, field)| match sets.get_mut(&slot) {
                // An owner's write stays in the datagrams, which know how to pass the owner by.
                Some(fields) if !writes.is_owners(slot, field) => {
                    fields.insert(field);
                    false
                }
                _ => !spawns.contains(&slot),
            });
        }
        for (slot, fields) in sets {
            builder.set(None, slot, fields.iter().copied(), |field| !field.is_to_owner());
            if let Some(owner) = remote_owner(tables.row(slot)) {
                builder.set(Some(owner), slot, fields.into_iter(), Field::is_to_owner);
            }
        }
        builder.message
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shared.len() == self.header_size && self.personal.values().all(Vec::is_empty)
    }
}

struct Builder<'a> {
    ledger: &'a Ledger,
    tables: &'a Tables,
    numbering: &'a Numbering,
    message: Structure,
}

impl<'a> Builder<'a> {
    fn new(ledger: &'a Ledger, numbering: &'a Numbering) -> Self {
        let mut shared = vec![tag::STRUCTURE];
        shared.number(ledger.tick.0);
        Self {
            ledger,
            tables: &ledger.tables,
            numbering,
            message: Structure { header_size: shared.len(), shared, personal: HashMap::default() },
        }
    }

    fn spawn(&mut self, slots: &[Slot]) {
        let tables = self.tables;
        for &slot in slots {
            let out = &mut self.message.shared;
            let singleton = self.ledger.singleton_of(slot);
            begin(out, singleton.map_or(step::SPAWN, |_| step::SPAWN_SINGLETON), slot);
            out.number(tables.row(slot).generation);
            if let Some(id) = singleton {
                self.numbering.write_component(out, id);
            }
        }
        for &slot in slots {
            self.prefab(slot);
            for component in tables.components(slot) {
                self.insert_or_remove(slot, component);
            }
            if tables.row(slot).parent.is_some() {
                self.parent(slot);
            }
            if let Some(owner) = remote_owner(tables.row(slot)) {
                self.own(owner, slot, Field::is_to_owner);
            }
        }
    }

    /// Writes what happened to an entity that clients already have. Says whether there was anything.
    fn reshape(&mut self, touch: &Touch) -> bool {
        let (slot, size) = (touch.slot, self.message.shared.len());
        let (old_owner, owner) = (remote_owner(&touch.before), remote_owner(self.tables.row(slot)));
        if touch.before.prefab != self.tables.row(slot).prefab {
            self.prefab(slot);
        }
        for &component in &touch.components {
            self.insert_or_remove(slot, component);
            if owner.is_some() && owner == old_owner {
                let fields = self.tables.schema.component(component).fields();
                self.set(owner, slot, fields, Field::is_to_owner);
            }
        }
        if touch.is_moved {
            self.parent(slot);
        }
        // Either client may hold a write that the server never took, so both get the server's values.
        if let Some(old) = old_owner.filter(|_| old_owner != owner) {
            begin(self.out(Some(old)), step::DISOWN, slot);
            let is_shown = |field: &Field| field.is_from_owner() && !field.is_to_owner();
            self.set(Some(old), slot, self.tables.fields(slot), is_shown);
        }
        if let Some(new) = owner.filter(|_| old_owner != owner) {
            self.own(new, slot, |field| field.is_from_owner() || field.is_to_owner());
        }
        old_owner != owner || self.message.shared.len() != size
    }

    fn insert_or_remove(&mut self, slot: Slot, id: ComponentId) {
        let (component, out) = (self.tables.schema.component(id), &mut self.message.shared);
        if !component.sync {
            return;
        }
        let is_there = self.tables.has(slot, id);
        begin(out, if is_there { step::INSERT } else { step::REMOVE }, slot);
        self.numbering.write_component(out, id);
        if is_there {
            let flag = out.len();
            out.push(0);
            let view = (self.tables, &audience::everyone());
            out[flag] = self.numbering.write_fields(out, view, slot, component.fields()).into();
        }
    }

    fn prefab(&mut self, slot: Slot) {
        if let Some(id) = self.tables.row(slot).prefab {
            begin(&mut self.message.shared, step::PREFAB, slot);
            self.message.shared.prefixed(self.tables.schema.prefabs.get(id).name.as_bytes());
        }
    }

    fn parent(&mut self, slot: Slot) {
        let parent = self.tables.ancestors(slot).find(|&it| self.tables.row(it).marks.replicated);
        begin(&mut self.message.shared, step::PARENT, slot);
        self.message.shared.number(parent.map_or(0, Slot::number));
    }

    fn own(&mut self, owner: ClientId, slot: Slot, picks: impl Fn(&Field) -> bool) {
        begin(self.out(Some(owner)), step::OWN, slot);
        self.set(Some(owner), slot, self.tables.fields(slot), picks);
    }

    fn set(
        &mut self,
        to: Option<ClientId>,
        slot: Slot,
        fields: impl Iterator<Item = FieldId>,
        picks: impl Fn(&Field) -> bool,
    ) {
        let (tables, numbering, out) = (self.tables, self.numbering, self.out(to));
        let start = out.len();
        begin(out, step::SET, slot);
        if !numbering.write_fields(out, (tables, &audience::only(picks)), slot, fields) {
            out.truncate(start);
        }
    }

    fn out(&mut self, to: Option<ClientId>) -> &mut Vec<u8> {
        match to {
            Some(client) => self.message.personal.entry(client).or_default(),
            None => &mut self.message.shared,
        }
    }
}

fn begin(out: &mut Vec<u8>, step: u8, slot: Slot) {
    out.push(step);
    out.number(slot.number());
}
