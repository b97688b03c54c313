//! What the clients' process and a server say to each other, as lines of JSON.
//!
//! The server begins with its library's invitation, and then answers each [`Request`].

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::{Outcome, meter::ProcessorTime};
use crate::standard::Snapshot;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Request {
    /// A tick with no change. The answer is a [`Progress`].
    Rest,
    /// A tick in which the world is spawned, and each client gets a viewer. The answer is a [`Progress`].
    Spawn { entities: usize },
    /// A tick in which some entities move. The answer is a [`Progress`].
    Move,
    /// No tick. The answer is a [`Source`].
    Describe,
}

/// A server's counts at the end of a tick.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) clients: usize,
    pub(super) tick: u64,
    pub(super) time: ProcessorTime,
}

impl Progress {
    pub(super) fn ticks_since(self, earlier: Self) -> f64 {
        (self.tick - earlier.tick) as f64
    }
}

/// What the clients are checked against.
#[derive(Serialize, Deserialize)]
pub(super) struct Source {
    pub(super) world: Snapshot,
    /// The position of each client's viewer.
    pub(super) viewpoints: Vec<[f32; 3]>,
}

pub(super) fn send(output: &mut impl Write, value: &impl Serialize) -> Outcome<()> {
    output.write_all((serde_json::to_string(value)? + "\n").as_bytes())?;
    Ok(output.flush()?)
}
