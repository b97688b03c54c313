//! The messages that a client's steps have sent in the server's place, until the server's own come.

use std::mem;

use super::Notice;
use crate::{Handle, schema::MessageId, value::Cell};

/// A message that a step has addressed through an entity.
#[derive(Debug, Clone)]
pub(crate) struct Effect {
    pub(crate) id: MessageId,
    pub(crate) entity: Handle,
    pub(crate) value: Cell,
    /// Two effects are the same if they differ only in floats, which a small misprediction changes.
    pub(crate) outline: u64,
    /// Whether the server's copy is sure to come if there is one.
    pub(crate) is_reliable: bool,
}

impl Effect {
    fn key(&self) -> (MessageId, Handle, u64) {
        (self.id, self.entity, self.outline)
    }
}

#[derive(Debug)]
struct Shown {
    effect: Effect,
    /// The number of the input of the step that sent it.
    input: u64,
    is_confirmed: bool,
    /// Whether a replay has gone back to before the effect, and has not repeated it yet.
    is_undone: bool,
}

#[derive(Debug, Default)]
pub(super) struct Effects {
    /// The effects of the step that is running.
    new: Vec<Effect>,
    shown: Vec<Shown>,
}

impl Effects {
    pub(super) fn add(&mut self, effect: Effect) {
        self.new.push(effect);
    }

    /// Shows those of a step's effects that do not repeat an undone one, and whose entities are predicted.
    pub(super) fn end_step(
        &mut self,
        input: u64,
        is_predicted: impl Fn(Handle) -> bool,
        notices: &mut Vec<Notice>,
    ) {
        for effect in
            mem::take(&mut self.new).into_iter().filter(|effect| is_predicted(effect.entity))
        {
            let is_repeated =
                |shown: &&mut Shown| shown.is_undone && shown.effect.key() == effect.key();
            match self
                .shown
                .iter_mut()
                .filter(is_repeated)
                .min_by_key(|shown| shown.input.abs_diff(input))
            {
                Some(shown) => (shown.input, shown.is_undone) = (input, false),
                None => {
                    notices.push(Notice::Effect(effect.clone()));
                    self.shown.push(Shown { effect, input, is_confirmed: false, is_undone: false });
                }
            }
        }
    }

    /// Returns whether a message from the server has been shown already.
    pub(super) fn confirm(
        &mut self,
        id: MessageId,
        entity: Handle,
        outline: impl FnOnce() -> u64,
    ) -> bool {
        if self.shown.is_empty() {
            return false;
        }
        let key = (id, entity, outline());
        let is_awaited = |shown: &&mut Shown| !shown.is_confirmed && shown.effect.key() == key;
        let first = self.shown.iter_mut().filter(is_awaited).min_by_key(|shown| shown.input);
        first.map(|shown| shown.is_confirmed = true).is_some()
    }

    /// Undoes the effects of the steps after this input, which are about to be replayed.
    pub(super) fn undo_after(&mut self, input: u64) {
        self.shown.iter_mut().for_each(|shown| shown.is_undone |= shown.input > input);
    }

    /// Undoes the effects up to `decided` that the server has not sent, and forgets those that it has. An
    /// unreliable one may only have been lost, so it is forgotten `patience` steps later.
    pub(super) fn decide(&mut self, decided: u64, patience: u64) {
        self.shown.retain_mut(|shown| {
            let is_awaited = !shown.is_confirmed && shown.effect.is_reliable;
            shown.is_undone |= is_awaited && shown.input <= decided;
            is_awaited || shown.input + if shown.is_confirmed { 0 } else { patience } > decided
        });
    }

    /// Cancels the undone effects, but for those that the server has confirmed.
    pub(super) fn cancel_undone(&mut self, notices: &mut Vec<Notice>) {
        let undone = self
            .shown
            .extract_if(.., |shown| mem::take(&mut shown.is_undone) && !shown.is_confirmed);
        notices.extend(undone.map(|shown| Notice::EffectCancelled(shown.effect)));
    }

    /// Forgets the effects of a spawn that ended before the server could tell of it.
    pub(super) fn forget(&mut self, entity: Handle) {
        self.shown.retain(|shown| shown.effect.entity != entity);
    }

    pub(super) fn redirect(&mut self, old: Handle, new: Handle) {
        let all = self.new.iter_mut().chain(self.shown.iter_mut().map(|shown| &mut shown.effect));
        all.filter(|effect| effect.entity == old).for_each(|effect| effect.entity = new);
    }
}
