//! What an entity's record held that this build has no use for, and puts back in every save.

use std::sync::Arc;

use super::{Ledger, Slot, Tables};
use crate::{
    Handle,
    evolution::{Extras, Keys, NoteKind, Notes, Remark, Saved},
    schema::{FieldId, Prefabs},
};

#[derive(Debug, Clone, Default)]
pub(crate) struct UnknownData {
    /// The record's cosmetic name.
    pub(crate) name: String,
    /// What the references in the rest stand for.
    pub(crate) keys: Keys,
    /// Whole entries and components.
    pub(crate) rest: Saved<'static>,
    /// The unknown fields inside known ones.
    pub(crate) nested: Vec<(FieldId, Extras)>,
}

impl UnknownData {
    pub(crate) fn is_empty(&self) -> bool {
        self.name.is_empty()
            && self.rest.components.is_empty()
            && self.rest.removed.is_empty()
            && self.nested.is_empty()
    }

    /// Follows one field, or with none the whole entity. Gives what was lost.
    fn follow(&mut self, tables: &Tables, slot: Slot, only: Option<FieldId>) -> Vec<Remark> {
        let (schema, keys, mut lost) = (&tables.schema, &self.keys, Vec::new());
        // What is unknown of a component goes when the component is removed.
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
            let is_left = only.is_some_and(|only| only != *id)
                || tables
                    .value(slot, *id)
                    .is_some_and(|it| extras.follow(it, &renumber, &mut paths));
            let component = &schema.component(field.component).name;
            let remark = |path| {
                Remark::new(NoteKind::Lost, component, format!("{}{path}", field.own_name()))
            };
            lost.extend(paths.into_iter().map(remark));
            is_left
        });
        lost
    }
}

impl Ledger {
    /// Gives an entity that has just been loaded what is to be kept for it.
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

    /// Lets go of the kept data that this tick's changes leave no place for. Doing so each tick, and
    /// not at a save, means that data never passes to a value that has taken the place of its own.
    pub(crate) fn follow_unknown_data(&mut self) -> Notes {
        let mut notes = Notes::default();
        if self.has_unknown_data {
            let unknown_data = |slot| self.tables.relations(slot).unknown_data.as_deref();
            let is_nested = |slot, field| {
                unknown_data(slot).is_some_and(|it| it.nested.iter().any(|it| it.0 == field))
            };
            let touched =
                self.touches.iter().filter(|it| it.is_edited && unknown_data(it.slot).is_some());
            let changed = self.changes.iter().filter(|it| is_nested(it.slot, it.field));
            let mut all: Vec<_> = touched.map(|it| (it.slot, None)).collect();
            all.extend(changed.map(|it| (it.slot, Some(it.field))));
            all.sort_unstable();
            all.dedup();
            all.into_iter().for_each(|(slot, only)| self.follow(slot, only, &mut notes));
        }
        notes
    }

    fn follow(&mut self, slot: Slot, only: Option<FieldId>, notes: &mut Notes) {
        let Some(mut unknown_data) =
            self.tables.relations.get_mut(slot.index()).unknown_data.take()
        else {
            return;
        };
        let lost = Arc::make_mut(&mut unknown_data).follow(&self.tables, slot, only);
        let row = self.tables.row(slot);
        for remark in &lost {
            notes.add(&row.key.as_ref().map(ToString::to_string).unwrap_or_default(), remark);
        }
        self.tables.relations.get_mut(slot.index()).unknown_data =
            Some(unknown_data).filter(|unknown_data| !unknown_data.is_empty());
    }
}
