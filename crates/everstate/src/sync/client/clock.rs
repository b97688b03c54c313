//! Estimates the server's clock from the times on arriving packets.

use std::{collections::VecDeque, time::Duration};

/// Nanoseconds, in a type that is wide enough for the difference between any two times.
type Nanos = i128;

const MILLISECOND: Nanos = 1_000_000;

/// Packets within this time make one reading, from the last packet, which has waited least to be polled. So the
/// backlog after a hitch counts once.
const SPACING: Nanos = 20 * MILLISECOND;

/// How far back the readings go.
const WINDOW: Nanos = 2000 * MILLISECOND;

/// A silence ages the readings by at most this, so that the first few after it do not decide the median.
const MAX_AGING: Nanos = 250 * MILLISECOND;

/// An error is corrected at the rate that would remove it in this time.
const SETTLING: Nanos = 1000 * MILLISECOND;

/// How much faster or slower than real time the clock can run while it corrects an error.
const MAX_SLEW_PERCENT: Nanos = 4;

/// A clock that is this far behind jumps, and one that is this far ahead waits.
const FAR_OFF: Nanos = 500 * MILLISECOND;

#[derive(Debug, Default)]
pub(super) struct Clock {
    readings: VecDeque<Reading>,
    /// The cached median offset. Each new reading clears it.
    estimate: Option<Nanos>,
    sorted: Vec<Nanos>,
    last: Option<Frame>,
}

#[derive(Debug, Clone, Copy)]
struct Reading {
    /// The local time of the reading's first packet.
    began: Nanos,
    /// Like `began`, on a timeline on which no silence is longer than `MAX_AGING`.
    stamp: Nanos,
    /// Server time less local time.
    offset: Nanos,
}

#[derive(Debug, Clone, Copy)]
struct Frame {
    now: Nanos,
    server_time: Nanos,
    is_waiting: bool,
}

impl Clock {
    /// Records the server time on a packet that is being polled.
    pub(super) fn observe(&mut self, server_time: Duration, now: Duration) {
        let (now, offset) = (nanos(now), nanos(server_time) - nanos(now));
        self.estimate = None;
        let aged = match self.readings.back_mut() {
            Some(last) if (now - last.began).abs() < SPACING => return last.offset = offset,
            Some(last) => last.stamp + (now - last.began).abs().min(MAX_AGING),
            None => 0,
        };
        while self.readings.pop_front_if(|oldest| aged - oldest.stamp > WINDOW).is_some() {}
        self.readings.push_back(Reading { began: now, stamp: aged, offset });
    }

    /// Returns the server time on a typical packet that arrives at `now`, or `None` before the first packet.
    /// The result never goes backwards.
    pub(super) fn advance(&mut self, now: Duration) -> Option<Duration> {
        let now = nanos(now).max(self.last.map_or(0, |last| last.now));
        let target = now + self.offset()?;
        let (server_time, is_waiting) = self.last.map_or((target, false), |last| {
            let elapsed = now - last.now;
            let unsteered = last.server_time + elapsed;
            let error = target - unsteered;
            if error.abs() > FAR_OFF || last.is_waiting {
                return (target.max(last.server_time), target < last.server_time);
            }
            let most = elapsed * MAX_SLEW_PERCENT / 100;
            (unsteered + (error * elapsed.min(SETTLING) / SETTLING).clamp(-most, most), false)
        });
        self.last = Some(Frame { now, server_time, is_waiting });
        Some(Duration::from_nanos_u128(server_time.clamp(0, nanos(Duration::MAX)) as u128))
    }

    fn offset(&mut self) -> Option<Nanos> {
        if self.estimate.is_none() && !self.readings.is_empty() {
            self.sorted.clear();
            self.sorted.extend(self.readings.iter().map(|reading| reading.offset));
            // Of two middle offsets this takes the greater, since a packet can be very late but not early.
            self.estimate = Some(*self.sorted.select_nth_unstable(self.readings.len() / 2).1);
        }
        self.estimate
    }
}

fn nanos(time: Duration) -> Nanos {
    time.as_nanos() as Nanos
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use fastrand::Rng;

    use super::*;

    const FRAME: f64 = 1.0 / 144.0;

    /// A link, in seconds. `arrival` gives the local time at which a packet of a server time arrives.
    struct Link<F> {
        rate: f64,
        hitch: Range<f64>,
        arrival: F,
    }

    /// The local time and the clock's, at each frame of 40 seconds.
    fn run(link: Link<impl Fn(f64) -> f64>) -> Vec<(f64, f64)> {
        let mut rng = Rng::with_seed(1);
        let sent = (0..(41.0 * link.rate) as u32).flat_map(|tick| [f64::from(tick) / link.rate; 3]);
        let jittered = sent.map(|time| ((link.arrival)(time) + (rng.f64() - 0.5) * 0.04, time));
        let mut packets: Vec<_> = jittered.collect();
        packets.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut clock = Clock::default();
        let frames = (0..40 * 144).map(|frame| f64::from(frame) * FRAME);
        let frames = frames.filter(|now| !link.hitch.contains(now)).filter_map(|now| {
            let local = Duration::from_secs_f64(now + 5000.0);
            while let Some((_, time)) = packets.pop_if(|packet| packet.0 <= now) {
                clock.observe(Duration::from_millis((time * 1000.0) as u64), local);
            }
            Some((now, clock.advance(local)?.as_secs_f64()))
        });
        frames.collect()
    }

    fn assert_steady(frames: &[(f64, f64)]) {
        for [before, after] in frames.array_windows() {
            let speed = (after.1 - before.1) / (after.0 - before.0);
            assert!((speed - 1.0).abs() < 0.041, "{speed} at {}", after.0);
        }
    }

    fn assert_lag(frames: &[(f64, f64)], since: f64, lag: impl Fn(f64) -> f64) {
        for &(now, time) in frames.iter().filter(|frame| frame.0 >= since) {
            assert!((now - time - lag(now)).abs() < 0.02, "{} behind at {now}", now - time);
        }
    }

    #[test]
    fn it_follows_drift_at_any_rate_of_packets() {
        for (rate, drift) in [(2.0, 0.001), (30.0, -0.002), (500.0, 0.002)] {
            let frames =
                run(Link { rate, hitch: 0.0..0.0, arrival: |time| time * (1.0 + drift) + 0.08 });
            assert_steady(&frames);
            assert_lag(&frames, 4.0, |now| 0.08 + now * drift);
        }
    }

    #[test]
    fn it_slews_to_a_new_latency_either_way() {
        for (rate, before, after) in [(30.0, 0.05, 0.35), (30.0, 0.35, 0.05), (2.0, 0.05, 0.35)] {
            let arrival = |time| time + if time < 10.0 { before } else { after };
            let frames = run(Link { rate, hitch: 0.0..0.0, arrival });
            assert_steady(&frames);
            assert_lag(&frames, 23.0, |_| after);
        }
    }

    #[test]
    fn a_hitch_or_a_stall_does_not_move_it() {
        for rate in [2.0, 30.0] {
            let stalled =
                |time: f64| if (20.0..23.0).contains(&time) { 23.05 } else { time + 0.05 };
            let frames = run(Link { rate, hitch: 10.0..15.0, arrival: stalled });
            assert_steady(&frames);
            assert_lag(&frames, 4.0, |_| 0.05);
        }
    }

    #[test]
    fn far_off_it_jumps_forward_or_waits() {
        for (before, after) in [(3.0, 0.05), (0.05, 3.0)] {
            let arrival = |time| time + if time < 10.0 { before } else { after };
            let frames = run(Link { rate: 30.0, hitch: 0.0..0.0, arrival });
            assert!(frames.is_sorted_by_key(|frame| frame.1));
            assert_lag(&frames, 18.0, |_| after);
        }
    }

    #[test]
    fn hostile_times_never_turn_it_back() {
        let mut rng = Rng::with_seed(2);
        let mut time = || match rng.u8(..8) {
            0 => Duration::MAX,
            _ => Duration::from_millis(rng.u64(..) >> rng.u32(..64)),
        };
        for _ in 0..500 {
            let (mut clock, mut last) = (Clock::default(), None);
            assert_eq!(clock.advance(time()), None);
            for _ in 0..30 {
                clock.observe(time(), time());
                let next = clock.advance(time());
                assert!(next.is_some() && next >= last);
                last = next;
            }
        }
    }
}
