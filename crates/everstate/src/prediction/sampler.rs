//! Turns what the game writes in each frame into one input for each step.

use std::{any::TypeId, mem, sync::Arc, time::Duration};

use super::{PATIENCE, StepInput, View};
use crate::{
    Value,
    schema::{InputValue, MAX_INPUT_SIZE, Schema},
    value::{Buffer, MAX_DEPTH, ReadError, Reader, Strictness, WriteError},
};

/// A frame that is longer than this is a stall, and the presses that wait do not age by more.
const LONGEST_FRAME: Duration = Duration::from_millis(100);

/// How many presses of a button can wait for steps. A game that taps in every frame then stops soon after it lets go.
const MAX_WAITING: u8 = 16;

/// An input that keeps being refused is reported this often.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// Why the default has taken the place of an input. Its presses still count.
#[derive(Debug)]
pub(crate) enum InputRefusal {
    NotFinite,
    TooLarge(usize),
    Unwritable(WriteError),
}

#[derive(Debug, Clone, Copy, Default)]
struct Button {
    was_down: bool,
    /// The presses that no step has had yet.
    waiting: u8,
}

#[derive(Debug)]
struct Latest {
    value: InputValue,
    buttons: Vec<Button>,
}

#[derive(Debug)]
pub(crate) struct Sampler {
    /// By type of input.
    latest: Vec<Latest>,
    last_taken: Option<Arc<StepInput>>,
    sampled_at: Duration,
    taken_at: Duration,
    /// How long the game has been running with no step, as it does while it is paused.
    idle: Duration,
    period: Duration,
    reported_at: Option<Duration>,
    buffer: Buffer,
}

impl Sampler {
    pub(crate) fn new(schema: &Schema) -> Self {
        let latest = schema.inputs.iter().map(|kind| Latest {
            value: kind.neutral.clone(),
            buttons: vec![Button::default(); kind.neutral.presses().count()],
        });
        let (last_taken, sampled_at, taken_at, idle, period, reported_at, buffer) =
            Default::default();
        Self {
            latest: latest.collect(),
            last_taken,
            sampled_at,
            taken_at,
            idle,
            period,
            reported_at,
            buffer,
        }
    }

    /// Takes this frame's input, and clears its taps. Returns the input's name if it is refused, at most once
    /// a second.
    pub(crate) fn sample<'s, I: Value<E>, E>(
        &mut self,
        now: Duration,
        schema: &'s Schema,
        input: &mut I,
    ) -> Option<(&'s str, InputRefusal)> {
        let index = schema.inputs.iter().position(|kind| kind.type_id == TypeId::of::<I>())?;
        self.forget_stale_presses(now);
        let (kind, latest) = (&schema.inputs[index], &mut self.latest[index]);
        let checked = InputValue::of(input, &mut self.buffer).map_err(InputRefusal::Unwritable);
        let checked = checked.and_then(|mut value| {
            let mut was_tapped = false;
            for (button, (is_down, taps)) in latest.buttons.iter_mut().zip(value.presses()) {
                let went_down = !mem::replace(&mut button.was_down, is_down) && is_down;
                button.waiting = (button.waiting + taps.max(went_down.into())).min(MAX_WAITING);
                was_tapped |= taps > 0;
            }
            value.set_presses(|_, _| false);
            if was_tapped && let Ok(untapped) = Reader::new(value.get()).read() {
                *input = untapped;
            }
            match (kind.check)(value.get(), Strictness { nesting: MAX_DEPTH }, &mut self.buffer) {
                Err(ReadError::NotFinite) => Err(InputRefusal::NotFinite),
                Err(error) => Err(InputRefusal::Unwritable(WriteError::Failed(error.to_string()))),
                Ok(value) => Ok(value),
            }
        });
        // Each other input has room for its default too, so that any can be refused in turn.
        let others =
            self.latest.iter().zip(&schema.inputs).enumerate().filter(|(other, _)| *other != index);
        let others: usize = others
            .map(|(_, (own, kind))| own.value.wire_size().max(kind.neutral.wire_size()))
            .sum();
        let checked = checked.and_then(|value| match others + value.wire_size() {
            size if size > MAX_INPUT_SIZE => Err(InputRefusal::TooLarge(size)),
            _ => Ok(value),
        });
        let refusal = match checked {
            Ok(value) => {
                self.latest[index].value = value;
                return None;
            }
            Err(refusal) => refusal,
        };
        self.latest[index].value = kind.neutral.clone();
        let is_due = self.reported_at.is_none_or(|at| now >= at + REPORT_INTERVAL);
        is_due.then(|| {
            self.reported_at = Some(now);
            (kind.name.as_str(), refusal)
        })
    }

    /// When the last input was made.
    pub(super) fn taken_at(&self) -> Duration {
        self.taken_at
    }

    /// Makes the input with this number. `shown` is the moment of the server's time that the player sees.
    pub(crate) fn take(
        &mut self,
        now: Duration,
        number: u64,
        period: Duration,
        shown: Option<Duration>,
    ) -> Arc<StepInput> {
        (self.taken_at, self.idle, self.period) = (now, Duration::ZERO, period);
        let values = self.latest.iter_mut().map(|Latest { value, buttons }| {
            let mut value = value.clone();
            value.set_presses(|index, _| {
                let left = buttons
                    .get_mut(index)
                    .and_then(|button| Some((button.waiting.checked_sub(1)?, button)));
                left.map(|(left, button)| button.waiting = left).is_some()
            });
            value
        });
        let input =
            StepInput { values: values.collect(), view: shown.map(|time| View::new(time, number)) };
        let keeps_view = |last: &StepInput| match (last.view, shown) {
            (Some(view), Some(time)) => view.time(number, period, time).abs_diff(time) <= period,
            (view, time) => view.is_none() && time.is_none(),
        };
        let last = self.last_taken.take();
        let repeat = last
            .filter(|last| last.values == input.values && !input.has_press() && keeps_view(last));
        self.last_taken.insert(repeat.unwrap_or_else(|| input.into())).clone()
    }

    /// Drops the presses that have waited for long, so that clicks in a pause menu do not all fire afterwards.
    fn forget_stale_presses(&mut self, now: Duration) {
        self.idle += now.saturating_sub(mem::replace(&mut self.sampled_at, now)).min(LONGEST_FRAME);
        if self.idle > PATIENCE + self.period {
            self.latest
                .iter_mut()
                .flat_map(|latest| &mut latest.buttons)
                .for_each(|button| button.waiting = 0);
        }
    }
}
