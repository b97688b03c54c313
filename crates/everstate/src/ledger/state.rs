//! A copy of some of an entity's components, which can be compared with another and put back.

use smallvec::SmallVec;

use super::{Ledger, Sink, Slot, Source};
use crate::{
    Handle,
    schema::{ComponentId, FieldId, Schema},
    value::Cell,
};

/// Which of an entity's components and fields a state covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// The predicted components, with the fields that this client predicts.
    Predicted,
    Whole,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct State {
    pub(crate) components: SmallVec<[ComponentId; 4]>,
    pub(crate) values: SmallVec<[(FieldId, Cell); 3]>,
}

impl State {
    #[inline]
    pub(crate) fn get(&self, field: FieldId) -> Option<&Cell> {
        self.values.iter().find(|(id, _)| *id == field).map(|(_, value)| value)
    }

    pub(crate) fn get_mut(&mut self, field: FieldId) -> Option<&mut Cell> {
        self.values.iter_mut().find(|(id, _)| *id == field).map(|(_, value)| value)
    }

    /// Keeps only the components for which `keep` is true.
    pub(crate) fn retain(&mut self, schema: &Schema, keep: impl Fn(ComponentId) -> bool) {
        self.components.retain(|&mut component| keep(component));
        self.values.retain(|(field, _)| keep(schema.field(*field).component));
    }

    /// Keeps only what [`Extent::Predicted`] covers.
    pub(crate) fn narrow(&mut self, schema: &Schema, is_owner: bool) {
        self.components.retain(|&mut component| schema.component(component).is_predicted);
        self.values.retain(|(field, _)| schema.field(*field).is_predicted_by(is_owner));
    }

    pub(super) fn refers_to(&self, target: Handle) -> bool {
        self.values
            .iter()
            .flat_map(|(_, value)| value.get().links)
            .any(|link| link.target == target)
    }

    /// Makes the references to `old` refer to `new`.
    pub(crate) fn redirect(&mut self, old: Handle, new: Handle) {
        self.values.iter_mut().for_each(|(_, value)| value.redirect(old, new));
    }

    /// The name of the first component that only one of two states has, or else of the first field in which this
    /// state is not within the tolerance of the other.
    pub(crate) fn difference<'s>(&self, other: &Self, schema: &'s Schema) -> Option<&'s str> {
        if self.components != other.components {
            let is_shared = |id: &&_| self.components.contains(id) && other.components.contains(id);
            if let Some(&id) =
                self.components.iter().chain(&other.components).find(|id| !is_shared(id))
            {
                return Some(&schema.component(id).name);
            }
        }
        let differs = |(id, value): &&(FieldId, Cell)| {
            !self.get(*id).is_some_and(|own| schema.field(*id).tolerates(own, value))
        };
        other.values.iter().find(differs).map(|(id, _)| schema.field(*id).name.as_str())
    }
}

impl Ledger {
    pub(crate) fn capture(&self, slot: Slot, extent: Extent) -> State {
        let mut state = State::default();
        self.capture_into(slot, extent, &mut state);
        state
    }

    /// Like [`capture`](Self::capture), into an empty state.
    #[inline]
    pub(crate) fn capture_into(&self, slot: Slot, extent: Extent, state: &mut State) {
        let (schema, is_owner) = (&self.tables.schema, self.tables.relations(slot).owner.is_some());
        let is_whole = extent == Extent::Whole;
        for component in self.tables.components(slot) {
            if is_whole || schema.component(component).is_predicted {
                self.capture_component(slot, component, state, |field| {
                    is_whole || schema.field(field).is_predicted_by(is_owner)
                });
            }
        }
    }

    /// Adds a component to a state, with the fields for which `is_wanted` is true.
    #[inline]
    pub(super) fn capture_component(
        &self,
        slot: Slot,
        component: ComponentId,
        state: &mut State,
        is_wanted: impl Fn(FieldId) -> bool,
    ) {
        let Some(row) = self.tables.place(slot, component) else {
            return;
        };
        state.components.push(component);
        for field in self.tables.schema.component(component).fields().filter(|&id| is_wanted(id)) {
            state.values.push((field, Cell::new(self.tables.columns[field.index()].get(row))));
        }
    }

    /// Gives an entity a state, and removes the predicted components that the state lacks.
    pub(crate) fn impose(&mut self, slot: Slot, state: &State, sink: &mut dyn Sink) {
        let is_surplus = |id: &ComponentId| {
            self.tables.schema.component(*id).is_predicted && !state.components.contains(id)
        };
        for component in Vec::from_iter(self.tables.components(slot).filter(is_surplus)) {
            self.remove(slot, component);
            sink.remove(self.tables.row(slot).handle, component);
        }
        self.write_state(slot, state, sink);
    }

    /// Writes a state's values, and adds its components. An added component has the server's value in each
    /// field that the state does not cover.
    pub(crate) fn write_state(&mut self, slot: Slot, state: &State, sink: &mut dyn Sink) {
        let mut incoming = self.withheld.lend_buffer();
        for &component in &state.components {
            let is_new = !self.tables.has(slot, component);
            let servers = self.withheld(slot).filter(|_| is_new);
            for field in self.tables.schema.component(component).fields() {
                if let Some(value) = state.get(field).or_else(|| servers?.get(field)) {
                    incoming.push(field, value.get().bytes, value.get().links.iter().copied());
                }
            }
            let result = match is_new {
                true => incoming.insert((self, sink), slot, component, Source::Spawn),
                false => incoming.update((self, sink), slot, Source::Prediction),
            };
            if let Err(error) = result {
                tracing::error!("a predicted entity is not corrected: {error}");
            }
        }
        self.withheld.return_buffer(incoming);
    }

    /// Writes one field of a component that the entity has.
    pub(crate) fn write_value(
        &mut self,
        slot: Slot,
        field: FieldId,
        value: Cell,
        sink: &mut dyn Sink,
    ) {
        let component = self.tables.schema.field(field).component;
        if self.tables.has(slot, component) {
            let state = State {
                components: [component][..].into(),
                values: [(field, value)].into_iter().collect(),
            };
            self.write_state(slot, &state, sink);
        }
    }
}
