//! What the rows need from a library.

use std::time::Duration;

use bevy::prelude::World;

use crate::workload::Scenario;

/// A server and one client that run the workload, linked in memory.
pub(crate) trait Game {
    /// The client may still be connecting when this returns: every round starts with a warm-up.
    fn new(scenario: Scenario) -> Self
    where
        Self: Sized;

    /// Updates the server once and the client once, and carries their packets.
    fn frame(&mut self) -> FrameReport;

    fn server_world(&mut self) -> &mut World;

    fn client_world(&mut self) -> &mut World;

    /// How many entities the library predicts on the client.
    fn predicted_count(&mut self) -> usize;
}

/// What the client did in one frame.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FrameReport {
    /// The time of the client's `App::update`.
    pub(crate) client_time: Duration,
    /// Steps that were simulated for the first time.
    pub(crate) new_steps: u32,
    /// Steps that were simulated again. Zero if the frame had no rollback.
    pub(crate) replayed_steps: u32,
    /// Everything that the client handed to its link, without UDP or QUIC headers.
    pub(crate) sent_bytes: usize,
    /// The bytes of the input messages alone. They may be counted in the frame of their arrival.
    pub(crate) input_bytes: usize,
}
