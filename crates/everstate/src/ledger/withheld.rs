//! The server's values that a client keeps from its game, because it predicts others.
//!
//! A client's ledger has what the game has, so that hooks and references work alike for every entity. The
//! server's updates of a predicted entity go here instead, for when the prediction ends.

use std::mem;

use foldhash::HashMap;

use super::{Extent, Incoming, Ledger, Sink, Slot, State, paged::Paged};
use crate::{
    Handle,
    schema::{ComponentId, FieldId},
    value::Encoded,
};

/// How much of an entity is withheld.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Share {
    #[default]
    Nothing,
    Predicted,
    /// All of it, since the client predicts that the entity is despawned.
    All,
}

#[derive(Debug, Default)]
pub(super) struct Withheld {
    /// By slot. Every update and every write in a step asks for this, so it is kept apart from `states`.
    shares: Paged<Share>,
    /// The server's version of each entity's predicted components, with all of their fields, or of the whole entity.
    states: HashMap<Slot, State>,
    /// The entities that have left the ledger while they were withheld.
    ended: Vec<Slot>,
    buffer: Incoming,
}

impl Withheld {
    #[inline]
    pub(super) fn has(&self, slot: Slot) -> bool {
        self.share(slot) != Share::Nothing
    }

    #[inline]
    fn share(&self, slot: Slot) -> Share {
        *self.shares.get(slot.index())
    }

    fn insert(&mut self, slot: Slot, share: Share, state: State) {
        *self.shares.get_mut(slot.index()) = share;
        self.states.insert(slot, state);
    }

    fn remove(&mut self, slot: Slot) -> Option<State> {
        self.has(slot).then(|| *self.shares.get_mut(slot.index()) = Share::Nothing)?;
        self.states.remove(&slot)
    }

    pub(super) fn refers_to(&self, target: Handle) -> bool {
        self.states.values().any(|state| state.refers_to(target))
    }

    pub(super) fn redirect(&mut self, old: Handle, new: Handle) {
        self.states.values_mut().for_each(|state| state.redirect(old, new));
    }

    /// Forgets an entity that leaves the ledger.
    pub(super) fn end(&mut self, slot: Slot) {
        if self.remove(slot).is_some() {
            self.ended.push(slot);
        }
    }

    pub(super) fn lend_buffer(&mut self) -> Incoming {
        mem::take(&mut self.buffer)
    }

    pub(super) fn return_buffer(&mut self, buffer: Incoming) {
        self.buffer = buffer;
    }
}

impl Ledger {
    /// The server's version of what is withheld of an entity.
    pub(crate) fn withheld(&self, slot: Slot) -> Option<&State> {
        self.withheld.states.get(&slot)
    }

    pub(crate) fn is_hidden(&self, slot: Slot) -> bool {
        self.withheld.share(slot) == Share::All
    }

    /// Whether the server's insertions and removals of this component are withheld.
    pub(crate) fn withholds_component(&self, slot: Slot, component: ComponentId) -> bool {
        self.withheld.has(slot)
            && (self.tables.schema.component(component).is_predicted || self.is_hidden(slot))
    }

    #[inline]
    pub(crate) fn withholds_field(&self, slot: Slot, field: FieldId) -> bool {
        let is_owner = || self.tables.relations(slot).owner.is_some();
        self.withheld.has(slot)
            && (self.tables.schema.field(field).is_predicted_by(is_owner()) || self.is_hidden(slot))
    }

    /// Starts to withhold an entity's predicted components, whose present values count as the server's.
    pub(crate) fn withhold(&mut self, slot: Slot) {
        let (schema, mut state) = (&self.tables.schema, self.capture(slot, Extent::Whole));
        state.retain(schema, |id| schema.component(id).is_predicted);
        self.withheld.insert(slot, Share::Predicted, state);
    }

    /// Stops withholding an entity, and gives it the server's values.
    pub(crate) fn release(&mut self, slot: Slot, sink: &mut dyn Sink) {
        self.keep_own_fields(slot);
        if let Some(state) = self.withheld.remove(slot) {
            self.impose(slot, &state, sink);
        }
    }

    /// Withholds all of an entity that the game has despawned in a step, and empties its row.
    pub(crate) fn hide(&mut self, slot: Slot) {
        self.keep_own_fields(slot);
        let (held, mut state) = (self.withheld.remove(slot), State::default());
        for component in Vec::from_iter(self.tables.components(slot)) {
            if !(held.is_some() && self.tables.schema.component(component).is_predicted) {
                self.capture_component(slot, component, &mut state, |_| true);
            }
            self.remove(slot, component);
        }
        let held = held.unwrap_or_default();
        state.components.extend(held.components);
        state.values.extend(held.values);
        self.withheld.insert(slot, Share::All, state);
    }

    /// Gives a hidden entity the server's version of the components that are not predicted, and goes on
    /// withholding the others.
    pub(crate) fn unhide(&mut self, slot: Slot, sink: &mut dyn Sink) {
        let (schema, Some(mut held)) = (&self.tables.schema, self.withheld.remove(slot)) else {
            return;
        };
        let mut shown = held.clone();
        shown.retain(schema, |id| !schema.component(id).is_predicted);
        held.retain(schema, |id| schema.component(id).is_predicted);
        self.withheld.insert(slot, Share::Predicted, held);
        self.write_state(slot, &shown, sink);
    }

    /// Brings the withheld copies of the client's own fields up to date, since the server sends no changes of those.
    pub(super) fn keep_own_fields(&mut self, slot: Slot) {
        let Some(mut state) =
            self.withheld.has(slot).then(|| self.withheld.states.remove(&slot)).flatten()
        else {
            return;
        };
        for (field, kept) in
            state.values.iter_mut().filter(|(id, _)| self.is_clients_own(slot, *id))
        {
            self.tables.value(slot, *field).into_iter().for_each(|value| kept.set(value));
        }
        self.withheld.states.insert(slot, state);
    }

    /// Forgets the server's version of an entity, which the server is about to send whole.
    pub(crate) fn clear_withheld(&mut self, slot: Slot) {
        if let Some(state) = self.withheld.states.get_mut(&slot) {
            *state = State::default();
        }
    }

    /// Notes that the server has removed a withheld component, or has added it with its default values.
    pub(crate) fn set_withheld_component(&mut self, slot: Slot, id: ComponentId, is_there: bool) {
        let (schema, Some(state)) = (&self.tables.schema, self.withheld.states.get_mut(&slot))
        else {
            return;
        };
        state.retain(schema, |other| other != id);
        if is_there {
            let sent = schema.component(id).fields().filter(|&id| schema.field(id).sync.is_some());
            state.components.push(id);
            state.values.extend(sent.map(|id| (id, schema.field(id).fresh.clone())));
        }
    }

    /// Keeps a value from the server, and returns whether the game is not to get it.
    pub(super) fn divert(&mut self, slot: Slot, field: FieldId, value: Encoded<'_>) -> bool {
        if let Some(kept) =
            self.withheld.states.get_mut(&slot).and_then(|state| state.get_mut(field))
        {
            self.released.extend(kept.get().links.iter().map(|link| link.target));
            kept.set(value);
        }
        self.withholds_field(slot, field)
    }

    /// The entities that have left the ledger while they were withheld, since the last call.
    pub(crate) fn take_ended(&mut self) -> Vec<Slot> {
        mem::take(&mut self.withheld.ended)
    }
}
