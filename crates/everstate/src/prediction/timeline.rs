//! One predicted entity's state after each of its unconfirmed steps.

use std::collections::VecDeque;

use crate::{
    Handle,
    ledger::{Extent, State},
    schema::{FieldId, Schema},
    value::Cell,
};

#[derive(Debug)]
pub(super) struct Timeline {
    pub(super) extent: Extent,
    /// The number of the last input at which the server confirmed the entity, or at which it began to be predicted.
    pub(super) confirmed_at: u64,
    /// The number of the input after which the entity had the first of `states`.
    first: u64,
    /// Never empty.
    states: VecDeque<State>,
}

impl Timeline {
    pub(super) fn new(extent: Extent, input: u64, state: State) -> Self {
        Self { extent, confirmed_at: input, first: input, states: [state].into() }
    }

    pub(super) fn first(&self) -> (u64, &State) {
        (self.first, &self.states[0])
    }

    pub(super) fn at(&self, input: u64) -> Option<&State> {
        self.states.get(usize::try_from(input.checked_sub(self.first)?).ok()?)
    }

    pub(super) fn last(&self) -> &State {
        &self.states[self.states.len() - 1]
    }

    /// Returns an empty state after an input, for the caller to fill, and drops the states from there on.
    #[inline]
    pub(super) fn record(&mut self, input: u64) -> &mut State {
        let kept = input.checked_sub(self.first).filter(|&kept| kept <= self.states.len() as u64);
        self.first = if kept.is_some() { self.first } else { input };
        self.states.truncate(kept.unwrap_or(0) as usize);
        self.states.push_back_mut(State::default())
    }

    /// Makes the state after an input the only one.
    pub(super) fn restart(&mut self, input: u64, state: State) {
        self.first = input;
        self.states.clear();
        self.states.push_back(state);
    }

    /// Drops the states before this input, but never the last.
    pub(super) fn forget_before(&mut self, input: u64) {
        while self.first < input && self.states.len() > 1 {
            self.states.pop_front();
            self.first += 1;
        }
    }

    /// Replaces a field's value in all states, if it is the same in all. Returns whether it was.
    pub(super) fn replace_resting(&mut self, field: FieldId, value: &Cell) -> bool {
        let is_resting =
            self.states.iter().all(|state| state.get(field) == self.states[0].get(field));
        for own in
            self.states.iter_mut().filter(|_| is_resting).filter_map(|state| state.get_mut(field))
        {
            own.clone_from(value);
        }
        is_resting
    }

    /// Keeps only the predicted fields, for a spawn whose other fields now come from the server.
    pub(super) fn narrow(&mut self, schema: &Schema, is_owner: bool) {
        self.extent = Extent::Predicted;
        self.states.iter_mut().for_each(|state| state.narrow(schema, is_owner));
    }

    pub(super) fn redirect(&mut self, old: Handle, new: Handle) {
        self.states.iter_mut().for_each(|state| state.redirect(old, new));
    }
}
