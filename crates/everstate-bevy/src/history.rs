//! A store's past: its points, and rewinds to them.

use bevy_ecs::prelude::*;
pub use everstate::history::{History, Imbalance, Point, Rewind, RewindError, RewindReport, When};

/// The world has been rewound, by this game or by an operator, and the entities are back. The players among them
/// follow, each with a [`Loaded`](crate::events::Loaded). It is triggered on every worker.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct Rewound {
    /// What the rewind has done.
    pub report: RewindReport,
}

/// A rewind that this game asked for has changed nothing.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct RewindFailed {
    /// Why it has failed.
    pub error: RewindError,
}
