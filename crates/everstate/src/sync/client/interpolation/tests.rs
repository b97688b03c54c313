use std::mem;

use fastrand::Rng;

use super::{super::clock::Clock, *};
use crate::value::Type;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn key(slot: u32, field: u32) -> Key {
    (Slot::new(slot).unwrap(), FieldId(field))
}

/// One interpolated `f64` field, which starts at 0.
struct Mover {
    tracks: InterpolationBuffers,
    blend: Blend,
    interval: Duration,
    shown: f64,
}

impl Mover {
    fn new() -> Self {
        let blend = Blend::new(&Type::F64).unwrap();
        let mut mover =
            Self { tracks: InterpolationBuffers::default(), blend, interval: ms(0), shown: 0.0 };
        mover.push(0, 0.0);
        mover
    }

    fn push(&mut self, time: u64, value: f64) {
        let sample = Sample { time: ms(time), bytes: &value.to_le_bytes(), is_jump: false };
        self.tracks.push(key(1, 0), sample);
    }

    fn jump(&mut self, time: u64, value: f64) {
        let sample = Sample { time: ms(time), bytes: &value.to_le_bytes(), is_jump: true };
        self.tracks.push(key(1, 0), sample);
    }

    fn advance(&mut self, time: Duration) -> f64 {
        let show = |_, _, bytes: &[u8]| {
            let value = f64::from_le_bytes(bytes.try_into().unwrap());
            assert_ne!(mem::replace(&mut self.shown, value), value);
        };
        self.tracks.advance(time, |_| (&self.blend, self.interval), show);
        self.shown
    }

    #[track_caller]
    fn shows(&mut self, frames: &[(u64, f64)]) {
        for &(time, expected) in frames {
            let shown = self.advance(ms(time));
            assert!((shown - expected).abs() < 1e-3, "{shown} at {time}, not {expected}");
        }
    }
}

#[test]
fn a_lost_sample_is_bridged_and_the_last_is_held() {
    let mut mover = Mover::new();
    [30, 120, 150].into_iter().for_each(|time| mover.push(time, time as f64));
    mover.shows(&[(0, 0.0), (10, 10.0), (75, 75.0), (60, 75.0), (140, 140.0), (900, 150.0)]);
    mover.tracks.advance(ms(999), |_| panic!("it is at rest"), |_, _, _| {});
}

#[test]
fn a_motion_after_a_rest_starts_just_before_its_sample() {
    let mut mover = Mover::new();
    mover.shows(&[(599_000, 0.0)]);
    mover.push(600_000, 10.0);
    mover.shows(&[(599_010, 0.0), (599_900, 0.0), (599_950, 5.0), (600_000, 10.0)]);
}

#[test]
fn a_buffer_that_ran_dry_resumes_from_what_is_shown() {
    let mut mover = Mover::new();
    mover.push(30, 30.0);
    mover.shows(&[(110, 30.0)]);
    mover.push(210, 210.0);
    mover.shows(&[(110, 30.0), (120, 48.0), (210, 210.0), (400, 210.0)]);
    (8..=16).for_each(|tick| mover.push(tick * 30, tick as f64 * 30.0));
    mover.shows(&[(405, 234.0), (450, 450.0), (465, 465.0), (900, 480.0)]);
    mover.push(800, 580.0);
    mover.shows(&[(905, 490.0), (950, 580.0)]);
}

#[test]
fn a_jump_holds_and_then_snaps() {
    let mut mover = Mover::new();
    mover.push(30, 3.0);
    mover.jump(60, 400.0);
    mover.push(60, 500.0);
    mover.push(90, 503.0);
    mover.shows(&[(20, 2.0), (59, 3.0), (60, 500.0), (70, 501.0), (200, 503.0)]);
    mover.jump(120, 7.0);
    mover.shows(&[(201, 7.0)]);
}

#[test]
fn a_replaced_sample_turns_the_motion_where_it_is() {
    let mut mover = Mover::new();
    mover.push(200, 20.0);
    mover.shows(&[(100, 10.0)]);
    mover.push(200, 110.0);
    mover.shows(&[(101, 11.0), (200, 110.0)]);
    mover.push(200, 5.0);
    mover.shows(&[(201, 5.0)]);
}

#[test]
fn any_pace_and_delay_give_an_even_motion() {
    for (tick, interval, delay) in [(500, 0, 1100), (3000, 3000, 100), (4, 0, 1000), (33, 0, 100)] {
        let mut mover = Mover::new();
        mover.interval = ms(interval);
        for now in 1..10_000 {
            if now % tick == 0 {
                mover.push(now, now as f64);
            }
            let time = now.saturating_sub(delay);
            mover.shows(&[(time, time.saturating_sub(interval) as f64)]);
            assert!(mover.tracks.tracks[&key(1, 0)].waiting.len() <= MAX_SAMPLES);
        }
    }
}

#[test]
fn fields_are_shown_in_order_until_they_are_forgotten() {
    let (mut tracks, blend) = (InterpolationBuffers::default(), Blend::new(&Type::F32).unwrap());
    let mut push = |key, time, value: f32| {
        tracks.push(key, Sample { time: ms(time), bytes: &value.to_le_bytes(), is_jump: false });
    };
    for key in [key(2, 1), key(1, 1), key(2, 0), key(1, 0), key(1, 2)] {
        push(key, 0, 0.0);
        push(key, 30, 1.0);
    }
    tracks.forget(key(1, 0).0, |field| field.0 > 0);
    tracks.push(key(1, 1), Sample { time: ms(5), bytes: &[9; 4], is_jump: false });
    let mut shown = Vec::new();
    tracks.advance(ms(10), |_| (&blend, ms(0)), |slot, field, _| shown.push((slot, field)));
    assert_eq!(shown, [key(1, 0), key(2, 0), key(2, 1)]);
}

#[test]
fn hostile_samples_still_end_on_the_last() {
    let (mut rng, blend) = (Rng::with_seed(1), Blend::new(&Type::F32).unwrap());
    let time = |rng: &mut Rng| match rng.u8(..100) {
        0 => Duration::MAX,
        _ => ms(rng.u64(..) >> rng.u32(48..64)),
    };
    for _ in 0..500 {
        let (mut tracks, mut last, mut shown) =
            (InterpolationBuffers::default(), vec![0; 4], vec![0; 4]);
        let mut show = |_, _, bytes: &[u8]| shown = bytes.to_vec();
        tracks.push(key(1, 0), Sample { time: time(&mut rng), bytes: &last, is_jump: false });
        for step in 0..100 {
            last = (0..rng.usize(3..6)).map(|_| rng.u8(..)).collect();
            let at = time(&mut rng).saturating_add(ms(step * 700));
            tracks.push(key(1, 0), Sample { time: at, bytes: &last, is_jump: rng.u8(..5) == 0 });
            let interval = time(&mut rng);
            tracks.advance(time(&mut rng), |_| (&blend, interval), &mut show);
        }
        tracks.advance(Duration::MAX, |_| (&blend, ms(0)), &mut show);
        assert_eq!(shown, last);
    }
}

#[test]
fn steady_use_does_not_allocate() {
    let mut mover = Mover::new();
    let mut run = |ticks: std::ops::Range<u64>| {
        for time in ticks.map(|tick| tick * 33) {
            mover.push(time + 100, time as f64);
            mover.advance(ms(time));
        }
    };
    run(1..20);
    assert_eq!(allocation_counter::measure(|| run(20..200)).count_total, 0);
}

/// The speed in each frame of a mover that goes at 1 from second 2 to 12, at 30 ticks and 144 frames a second.
fn speeds(seed: u64, jitter: f64, loss: f64) -> Vec<f64> {
    let mut rng = Rng::with_seed(seed);
    let mut packets = Vec::new();
    for time in (0..14 * 30).map(|tick| f64::from(tick) / 30.0) {
        // The last value is sent again until it arrives.
        let position = (time > 2.0).then_some(time.min(12.0) - 2.0);
        if rng.f64() >= loss {
            packets.push((time + 0.05 + rng.f64() * jitter, (time * 1000.0) as u64, position));
        }
    }
    packets.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut clock, mut mover, mut newest) = (Clock::default(), Mover::new(), 0);
    let mut speeds = Vec::new();
    for now in (0..14 * 144).map(|frame| f64::from(frame) / 144.0) {
        let local = Duration::from_secs_f64(now + 77.0);
        while let Some((_, time, position)) = packets.pop_if(|packet| packet.0 <= now) {
            clock.observe(ms(time), local);
            if let Some(position) = position.filter(|_| time > newest) {
                mover.push(time, position);
                newest = time;
            }
        }
        let (before, time) = (mover.shown, clock.advance(local).unwrap_or_default());
        let speed = (mover.advance(time.saturating_sub(ms(100))) - before) * 144.0;
        assert!(speed >= 0.0 && (now > 2.0 || speed == 0.0));
        speeds.extend((2.5..12.0).contains(&now).then_some(speed));
    }
    assert_eq!(mover.shown, 10.0);
    speeds
}

#[test]
fn a_mover_is_smooth_under_jitter_and_loss() {
    for (jitter, loss, least_even, fastest) in
        [(0.04, 0.0, 1.0, 1.06), (0.03, 0.05, 0.99, 1.2), (0.06, 0.2, 0.9, 2.5)]
    {
        let speeds: Vec<f64> = (0..10).flat_map(|seed| speeds(seed, jitter, loss)).collect();
        let even = speeds.iter().filter(|speed| (*speed - 1.0).abs() < 0.06).count();
        let (even, most) =
            (even as f64 / speeds.len() as f64, speeds.into_iter().fold(0.0, f64::max));
        println!("jitter {jitter}, loss {loss}: {even:.4} of frames within 6%, at most {most:.2}");
        assert!(even >= least_even && most <= fastest);
    }
}
