//! Steps, inputs, rollback, smoothing and lag compensation, with no socket and no clock.
//!
//! A client numbers its inputs, one for each step that it runs, and the server chooses which of its own steps
//! gets which number. So the client needs no shared clock to start, its numbers go on across connections, and
//! its history is kept by the numbers of its inputs.

mod effects;
mod entities;
mod hindsight;
mod input;
mod input_history;
mod input_queue;
mod predictor;
mod sampler;
mod sketch;
mod smoother;
mod spawns;
mod stats;
mod step_clock;
mod timeline;
mod undo;

use std::time::Duration;

pub(crate) use self::{
    effects::Effect,
    entities::{Replaced, States},
    hindsight::Hindsight,
    input::{StepInput, View},
    input_queue::InputQueue,
    predictor::{Confirmation, Predictor},
    sampler::{InputRefusal, Sampler},
    sketch::Sketch,
    smoother::Smoother,
    step_clock::StepClock,
};
pub use self::{
    input::Timing,
    stats::PredictionStats,
    step_clock::{Pace, Step},
};
use crate::Handle;

/// How long a client keeps its inputs and its predicted states. No replay is longer, and an input that has not
/// reached the server by then is given up.
const HISTORY: Duration = Duration::from_secs(2);

/// How long a client waits for the server to catch up on late inputs, before it is corrected regardless.
const PATIENCE: Duration = Duration::from_millis(250);

/// The most steps that any span of time counts for, which bounds the work and the memory at any rate of steps.
pub(crate) const MAX_STEPS: u64 = 512;

/// How many steps it takes to fill a span of time: at least one, and at most [`MAX_STEPS`].
fn steps_in(span: Duration, period: Duration) -> u64 {
    (span.as_nanos().div_ceil(period.as_nanos().max(1)) as u64).clamp(1, MAX_STEPS)
}

/// How many steps the server may lag behind a client's inputs before what they caused is called off.
pub(crate) fn patience(timestep: Duration) -> u64 {
    steps_in(PATIENCE, timestep)
}

/// What a client's prediction has to tell the game.
#[derive(Debug)]
pub(crate) enum Notice {
    Effect(Effect),
    EffectCancelled(Effect),
    SpawnCancelled(Handle),
    /// A step that was run twice has left this field or component different.
    Unrepeatable(Handle, String),
}
