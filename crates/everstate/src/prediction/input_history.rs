//! A client's recent inputs, for replays and for the server.

use std::{collections::VecDeque, sync::Arc};

use super::StepInput;

#[derive(Debug, Default)]
pub(crate) struct InputHistory {
    inputs: VecDeque<Arc<StepInput>>,
    /// The number of the newest input. The first has the number 1.
    newest: u64,
    /// The server of this connection has the inputs up to this one.
    received: u64,
    /// An earlier server has used the inputs up to this one, or may have.
    spent: u64,
}

impl InputHistory {
    pub(crate) fn newest(&self) -> u64 {
        self.newest
    }

    /// The number before that of the oldest input. A replay can start from the state after it.
    pub(super) fn horizon(&self) -> u64 {
        self.newest - self.inputs.len() as u64
    }

    pub(super) fn get(&self, number: u64) -> Option<&Arc<StepInput>> {
        self.inputs.get(usize::try_from(number.checked_sub(self.horizon() + 1)?).ok()?)
    }

    /// Adds the next input, and keeps at most `length`.
    pub(super) fn push(&mut self, input: Arc<StepInput>, length: u64) {
        self.newest += 1;
        self.inputs.push_back(input);
        self.inputs.drain(..self.inputs.len().saturating_sub(length as usize));
    }

    /// The inputs that the server may lack, oldest first, with their numbers.
    pub(crate) fn unacknowledged(&self) -> impl Iterator<Item = (u64, &Arc<StepInput>)> {
        let first = self.received.max(self.horizon()) + 1;
        (first..=self.newest).filter_map(|number| Some((number, self.get(number)?)))
    }

    pub(crate) fn acknowledge(&mut self, received: u64) {
        self.received = self.received.max(received.min(self.newest));
    }

    /// Starts over for another connection. If the last server has not said which inputs it has `used`, none is
    /// sent again, since it could be applied twice.
    pub(crate) fn end_connection(&mut self, used: Option<u64>) {
        self.spent = self.spent.max(used.unwrap_or(u64::MAX).min(self.newest));
        self.received = self.spent;
    }
}
