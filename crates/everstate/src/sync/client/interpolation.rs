//! Buffers the recent values of interpolated fields, and blends between them.

#[cfg(test)]
mod tests;

use std::{
    collections::{VecDeque, hash_map::Entry},
    time::Duration,
};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{
    ledger::Slot,
    schema::FieldId,
    value::{Blend, bytes},
};

/// How many samples of a field can wait to be shown.
const MAX_SAMPLES: usize = 64;

/// A gap between samples means that the field was at rest, and not that samples were lost, if it is longer than
/// this and than [`MAX_BRIDGED_SAMPLES`] at the field's pace (the usual time between its samples).
const MAX_BRIDGED: Duration = Duration::from_millis(250);
const MAX_BRIDGED_SAMPLES: u32 = 4;

/// A longer gap says nothing about the pace at which samples come.
const SLOWEST_PACE: Duration = Duration::from_secs(2);

/// How long before its first sample a motion starts after a rest, unless the field's pace is slower. This is
/// more than a tick, because an outage looks like a rest and has more distance to cover.
const LEAD: Duration = Duration::from_millis(100);

/// A motion that starts late takes at least this long, or half of its own time if that is less.
const CATCH_UP: Duration = Duration::from_millis(50);

type Key = (Slot, FieldId);

/// A field's value. A vector or a rotation needs no allocation, and so costs no cache miss of its own.
type Bytes = SmallVec<[u8; 16]>;

/// What has become of a sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pushed {
    /// The field has nothing to interpolate from, so the caller is to show the sample now.
    First,
    Waiting,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Sample<'a> {
    pub(super) time: Duration,
    pub(super) bytes: &'a [u8],
    /// Whether the previous value stays until this time, with no interpolation between the two.
    pub(super) is_jump: bool,
}

/// The samples of all interpolated fields. They must be from one server, since render time never goes back.
#[derive(Debug, Default)]
pub(super) struct InterpolationBuffers {
    tracks: HashMap<Key, Track>,
    /// Every field that has had a track, in order.
    fields: Vec<FieldId>,
    /// The keys of the tracks that have samples waiting, and maybe of some that have since been forgotten.
    moving: Vec<Key>,
    /// The render time of the last frame.
    time: Duration,
    blended: Vec<u8>,
}

impl InterpolationBuffers {
    /// Adds a sample. Samples come in order of time, and one with the same time as the last replaces it.
    pub(super) fn push(&mut self, key: Key, sample: Sample<'_>) -> Pushed {
        match self.tracks.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(Track::new(sample));
                if let Err(index) = self.fields.binary_search(&key.1) {
                    self.fields.insert(index, key.1);
                }
                Pushed::First
            }
            Entry::Occupied(entry) => {
                let track = entry.into_mut();
                if track.waiting.is_empty() {
                    self.moving.push(key);
                }
                track.push(sample);
                Pushed::Waiting
            }
        }
    }

    pub(super) fn forget(&mut self, slot: Slot, fields: impl Fn(FieldId) -> bool) {
        for &field in self.fields.iter().filter(|&&field| fields(field)) {
            self.tracks.remove(&(slot, field));
        }
    }

    /// Calls `show` with each value that has changed since the last frame, in order of slot and field. `field`
    /// returns a field's blend and its send interval, which is added to its delay.
    pub(super) fn advance<'b>(
        &mut self,
        time: Duration,
        field: impl Fn(FieldId) -> (&'b Blend, Duration),
        mut show: impl FnMut(Slot, FieldId, &[u8]),
    ) {
        let (before, now) = (self.time, time.max(self.time));
        self.time = now;
        self.moving.sort_unstable();
        self.moving.dedup();
        self.moving.retain(|&(slot, id)| {
            let Some(track) = self.tracks.get_mut(&(slot, id)) else {
                return false;
            };
            let (blend, interval) = field(id);
            let frame = [before, now].map(|time| time.saturating_sub(interval));
            self.blended.clear();
            match track.advance(frame, interval) {
                Some(fraction) => {
                    let to = &track.waiting[0].bytes;
                    blend.blend(&track.from, to, fraction, &mut self.blended);
                }
                None => bytes::append(&track.from, &mut self.blended),
            }
            if !bytes::same(&self.blended, &track.shown) {
                track.shown.clear();
                track.shown.extend_from_slice(&self.blended);
                show(slot, id, &track.shown);
            }
            !track.waiting.is_empty()
        });
    }
}

#[derive(Debug)]
struct Track {
    shown: Bytes,
    /// The value that the next motion starts from.
    from: Bytes,
    /// The time of the last sample that was reached.
    reached: Duration,
    /// The time between that sample and the one before it.
    last_gap: Duration,
    waiting: VecDeque<Point>,
    /// The motion to the first waiting sample, once it has begun.
    leg: Option<Leg>,
}

#[derive(Debug)]
struct Point {
    time: Duration,
    bytes: Bytes,
    is_jump: bool,
}

#[derive(Debug, Clone, Copy)]
struct Leg {
    start: Duration,
    end: Duration,
}

impl Track {
    fn new(sample: Sample<'_>) -> Self {
        Self {
            shown: Bytes::from_slice(sample.bytes),
            from: Bytes::from_slice(sample.bytes),
            reached: sample.time,
            last_gap: Duration::MAX,
            waiting: VecDeque::new(),
            leg: None,
        }
    }

    fn push(&mut self, sample: Sample<'_>) {
        let time = sample.time.max(self.waiting.back().map_or(self.reached, |last| last.time));
        let mut is_jump = sample.is_jump;
        if let Some(replaced) = self.waiting.pop_back_if(|last| last.time == time) {
            is_jump |= replaced.is_jump;

            if self.waiting.is_empty() && self.leg.take().is_some() {
                self.from.clone_from(&self.shown);
            }
        }
        if self.waiting.len() == MAX_SAMPLES {
            self.thin();
        }
        self.waiting.push_back(Point { time, bytes: Bytes::from_slice(sample.bytes), is_jump });
    }

    /// Drops the sample whose neighbours are closest in time, sparing jumps. If the oldest were dropped, a
    /// delay of more than `MAX_SAMPLES` samples would drop every sample before its time came.
    fn thin(&mut self) {
        let closest = (1..self.waiting.len() - 1).min_by_key(|&index| {
            let [before, this, after] = [index - 1, index, index + 1].map(|i| &self.waiting[i]);
            (this.is_jump || after.is_jump, after.time - before.time)
        });
        if let Some(index) = closest
            && let Some(dropped) = self.waiting.remove(index)
        {
            self.waiting[index].is_jump |= dropped.is_jump;
        }
    }

    /// Advances from the last frame's time to this frame's. Returns the fraction of the way to the first
    /// waiting sample, or `None` if the value is still `from`.
    fn advance(&mut self, [mut earliest, now]: [Duration; 2], interval: Duration) -> Option<f32> {
        loop {
            let leg = self.leg.take().or_else(|| self.plan(earliest, interval))?;
            if now < leg.end {
                // A leg is planned again until it begins, as later samples tell more about the pace.
                self.leg = (now > leg.start).then_some(leg);
                return self.leg.map(|_| (now - leg.start).div_duration_f32(leg.end - leg.start));
            }
            let point = self.waiting.pop_front()?;
            (self.last_gap, self.reached) = (point.time - self.reached, point.time);
            self.from = point.bytes;
            earliest = leg.end;
        }
    }

    /// Plans the motion to the next sample. It starts no sooner than `earliest`, up to which `from` has been
    /// shown, so that it never starts with a jump.
    fn plan(&mut self, earliest: Duration, interval: Duration) -> Option<Leg> {
        loop {
            let (next, after) = (self.waiting.front()?, self.waiting.get(1));
            if next.is_jump {
                return Some(Leg { start: next.time, end: next.time });
            }
            // The tick rate is not known here, but the gaps on either side show it.
            let gap = next.time - self.reached;
            let next_gap = after.map_or(Duration::MAX, |after| after.time - next.time);
            let nearby = self.last_gap.min(next_gap);
            let pace = if nearby > SLOWEST_PACE { interval } else { nearby.max(interval) };
            let has_rested = gap > MAX_BRIDGED.max(pace.saturating_mul(MAX_BRIDGED_SAMPLES));
            let start =
                earliest.max(if has_rested { next.time - pace.max(LEAD) } else { self.reached });
            let end = next.time.max(start.saturating_add(CATCH_UP.min(gap / 2)));
            if end == next.time || after.is_none_or(|after| after.is_jump) {
                return Some(Leg { start, end });
            }
            // The next sample cannot be reached on time, so it is skipped.
            self.waiting.pop_front();
        }
    }
}
