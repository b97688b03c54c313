//! One direction of a link between two apps, on virtual time.

use std::collections::VecDeque;

use everstate_bevy::transport::Bytes;
use fastrand::Rng;

pub(super) struct Packet {
    /// The library's own number for it.
    pub(super) channel: usize,
    pub(super) is_reliable: bool,
    pub(super) bytes: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Conditions {
    loss: f32,
    /// In ticks. With none, an answer is read in the server's next tick.
    delay: u64,
}

impl Conditions {
    pub(super) const PERFECT: Self = Self { loss: 0.0, delay: 0 };

    /// A round trip of three ticks, which is 100 ms.
    pub(super) const LOSSY: Self = Self { loss: 0.05, delay: 1 };
}

pub(super) struct Lane {
    conditions: Conditions,
    rng: Rng,
    /// The unreliable packets and the reliable ones, each with the tick at which it is due.
    queues: [VecDeque<(u64, Packet)>; 2],
}

impl Lane {
    pub(super) fn new(conditions: Conditions, seed: u64) -> Self {
        Self { conditions, rng: Rng::with_seed(seed), queues: Default::default() }
    }

    /// A reliable packet that is lost comes a round trip later, and holds up those behind it.
    pub(super) fn send(&mut self, packet: Packet, tick: u64) {
        let Conditions { loss, delay } = self.conditions;
        let mut due = tick + delay;
        while self.rng.f32() < loss {
            if !packet.is_reliable {
                return;
            }
            due += 2 * delay + 1;
        }
        self.queues[usize::from(packet.is_reliable)].push_back((due, packet));
    }

    pub(super) fn receive(&mut self, tick: u64) -> Option<Packet> {
        let mut queues = self.queues.iter_mut().rev();
        queues
            .find_map(|queue| queue.pop_front_if(|queued| queued.0 <= tick))
            .map(|(_, packet)| packet)
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[test]
    fn a_lossy_lane_drops_datagrams_and_delays_the_stream() {
        let mut lane = Lane::new(Conditions::LOSSY, 1);
        for (channel, is_reliable) in
            (0..2000).flat_map(|channel| [(channel, false), (channel, true)])
        {
            lane.send(Packet { channel, is_reliable, bytes: Bytes::new() }, 0);
        }
        assert!(lane.receive(0).is_none());
        let [mut early, late] =
            [1, 99].map(|at| Vec::from_iter(iter::from_fn(|| lane.receive(at))));
        let datagrams = early.extract_if(.., |packet| !packet.is_reliable).count();
        assert!((1860..1940).contains(&datagrams), "{datagrams}");
        assert!(
            !late.is_empty() && early.iter().chain(&late).map(|packet| packet.channel).eq(0..2000)
        );
    }
}
