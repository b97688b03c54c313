//! The delay of one direction of a link.

use std::collections::VecDeque;

/// Delivers packets in order and without loss, a fixed number of frames after they were sent.
pub(crate) struct DelayLine<Packet> {
    /// The packets of each frame, oldest first.
    in_flight: VecDeque<Vec<Packet>>,
}

impl<Packet> DelayLine<Packet> {
    pub(crate) fn new(frames: u32) -> Self {
        Self { in_flight: (0..frames).map(|_| Vec::new()).collect() }
    }

    /// Takes the packets that were sent in this frame, and returns the packets that arrive in it.
    pub(crate) fn advance(&mut self, sent: Vec<Packet>) -> Vec<Packet> {
        self.in_flight.push_back(sent);
        self.in_flight.pop_front().unwrap_or_default()
    }
}
