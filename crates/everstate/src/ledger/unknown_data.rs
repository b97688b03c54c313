//! The data in an entity's record that this build does not know, and writes back in every save.

use std::sync::Arc;

use super::{Ledger, Slot, Tables, UnknownData};
use crate::{
    Handle,
    evolution::{NoteKind, Notes, Remark},
    schema::{FieldId, Prefabs},
};

impl UnknownData {
    pub(crate) fn is_empty(&self) -> bool {
        self.name.is_empty()
            && self.rest.components.is_empty()
            && self.rest.removed.is_empty()
            && self.nested.is_empty()
    }

    /// Follows a change to one field, or with `None` to the whole entity. Returns the data that was lost.
    fn follow(&mut self, tables: &Tables, slot: Slot, only: Option<FieldId>) -> Vec<Remark> {
        let (schema, keys, mut lost) = (&tables.schema, &self.keys, Vec::new());
        // A component's unknown data is dropped when the component is removed.
        let has = |name: &str| schema.persisted_component(name).map(|id| tables.has(slot, id));
        self.rest.components.retain(|name, _| has(name) != Some(false));
        self.rest.removed.retain(|name| match name.as_str() {
            Prefabs::REPLICATED => !tables.row(slot).marks.replicated,
            name => has(name) != Some(true),
        });
        let renumber = |target| {
            tables.key_of(target).map_or(Handle::NONE, |key| keys.handle(&key.to_string()))
        };
        self.nested.retain_mut(|(id, extras)| {
            let (field, mut paths) = (schema.field(*id), Vec::new());
            let is_kept = only.is_some_and(|only| only != *id)
                || tables
                    .value(slot, *id)
                    .is_some_and(|value| extras.follow(value, &renumber, &mut paths));
            let component = &schema.component(field.component).name;
            let remark = |path| {
                Remark::new(NoteKind::Lost, component, format!("{}{path}", field.own_name()))
            };
            lost.extend(paths.into_iter().map(remark));
            is_kept
        });
        lost
    }
}

impl Ledger {
    /// Attaches a record's unknown data to the entity that has just been loaded from it.
    pub(crate) fn keep_unknown_data(
        &mut self,
        slot: Slot,
        unknown_data: &UnknownData,
        notes: &mut Notes,
    ) {
        self.has_unknown_data = true;
        self.edit_relations(slot).unknown_data = Some(Arc::new(unknown_data.clone()));
        self.follow(slot, None, notes);
    }

    /// Drops the unknown data whose value was removed or replaced in this tick. Doing so each tick, and not
    /// at a save, keeps the data from being attached to the replacement.
    pub(crate) fn follow_unknown_data(&mut self) -> Notes {
        let mut notes = Notes::default();
        if self.has_unknown_data {
            let unknown_data = |slot| self.tables.relations(slot).unknown_data.as_deref();
            let is_nested = |slot, field| {
                unknown_data(slot)
                    .is_some_and(|data| data.nested.iter().any(|(id, _)| *id == field))
            };
            let edited = self.touches.iter().filter(|touch| touch.is_edited);
            let touched = edited.filter(|touch| unknown_data(touch.slot).is_some());
            let changed = self.changes.iter().filter(|change| is_nested(change.slot, change.field));
            let mut all: Vec<_> = touched.map(|touch| (touch.slot, None)).collect();
            all.extend(changed.map(|change| (change.slot, Some(change.field))));
            all.sort_unstable();
            all.dedup();
            all.into_iter().for_each(|(slot, only)| self.follow(slot, only, &mut notes));
        }
        notes
    }

    fn follow(&mut self, slot: Slot, only: Option<FieldId>, notes: &mut Notes) {
        let Some(mut data) = self.tables.relations.get_mut(slot.index()).unknown_data.take() else {
            return;
        };
        let lost = Arc::make_mut(&mut data).follow(&self.tables, slot, only);
        let row = self.tables.row(slot);
        for remark in &lost {
            notes.add(&row.key.as_ref().map(ToString::to_string).unwrap_or_default(), remark);
        }
        self.tables.relations.get_mut(slot.index()).unknown_data =
            Some(data).filter(|data| !data.is_empty());
    }
}
