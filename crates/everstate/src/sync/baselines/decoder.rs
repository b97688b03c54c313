//! Expands a datagram's groups to plain updates, and keeps those as baselines. The input is untrusted.

use std::{array, ops::Range};

use super::{
    AGE_BITS, MAX_BASELINES, MAX_EXPANDED_SIZE, MAX_UPDATE_SIZE, SPACING, WINDOW,
    group::PAGE,
    history::History,
    prediction::{MAX_RICE_BITS, Predictor},
    update::{Layout, Update},
};
use crate::{
    Tick,
    sync::{
        Violation,
        fields::Numbering,
        packets::write_slot,
        wire::{Cursor, Put},
    },
    value::packing::{BitReader, Fault, unzigzag},
};

const MALFORMED: Violation = Violation::Malformed("a group of updates cannot be read");

/// Why a group does not expand.
enum Failure {
    Violation(Violation),
    NoBaseline,
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl From<Fault> for Failure {
    fn from(_: Fault) -> Self {
        MALFORMED.into()
    }
}

#[derive(Debug)]
pub(in crate::sync) struct GroupDecoder {
    history: History,
    member: MemberDecoder,
    output: Output,
}

#[derive(Debug, Default)]
struct MemberDecoder {
    layouts: Vec<Layout>,
    predictor: Predictor,
    whole: Update,
    numbers: Vec<usize>,
    values: Vec<i64>,
}

/// What a datagram has expanded to so far.
#[derive(Debug, Default)]
struct Output {
    bytes: Vec<u8>,
    previous: u32,
    /// The slot of each update, and where its fields are in `bytes`.
    updates: Vec<(u32, Range<usize>)>,
}

impl Output {
    fn add(
        &mut self,
        slot: u32,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        write_slot(&mut self.bytes, &mut self.previous, slot);
        let start = self.bytes.len();
        write(&mut self.bytes)?;
        self.updates.push((slot, start..self.bytes.len()));
        require(self.bytes.len() <= MAX_EXPANDED_SIZE)
    }
}

impl GroupDecoder {
    pub(in crate::sync) fn new(numbering: &Numbering) -> Self {
        let member = MemberDecoder { layouts: Layout::all(numbering), ..MemberDecoder::default() };
        Self { history: History::default(), member, output: Output::default() }
    }

    /// Returns the updates of a datagram's groups, or `None` if a baseline is no longer kept. Adds their bits on
    /// the wire to the traffic counters in `tally`.
    pub(in crate::sync) fn expand(
        &mut self,
        tick: Tick,
        mut cursor: Cursor<'_>,
        tally: &mut [u64],
    ) -> Result<Option<Vec<u8>>, Violation> {
        self.output.bytes.clear();
        self.output.updates.clear();
        self.output.previous = 0;
        while !cursor.is_empty() {
            match self.read_group(tick, &mut cursor, tally) {
                Ok(()) => {}
                Err(Failure::NoBaseline) => return Ok(None),
                Err(Failure::Violation(violation)) => return Err(violation),
            }
        }
        for (slot, range) in self.output.updates.drain(..) {
            self.history.add(tick, slot, &self.output.bytes[range]);
        }
        Ok(Some(self.output.bytes.clone()))
    }

    fn read_group(
        &mut self,
        tick: Tick,
        cursor: &mut Cursor<'_>,
        tally: &mut [u64],
    ) -> Result<(), Failure> {
        let start: u64 = cursor.number()?;
        let first = self.output.previous.wrapping_add(unzigzag(start >> 1) as u32);
        if start & 1 == 1 {
            let MemberDecoder { layouts, whole, .. } = &mut self.member;
            let update = cursor.bytes(whole.read(layouts, cursor.0)?)?;
            whole.count_whole(layouts, |component, bits| tally[component] += bits);
            return self.output.add(first, |out| {
                out.extend_from_slice(update);
                Ok(())
            });
        }
        let wire = &mut BitReader::new(cursor.0);
        let (ages, baseline_count) = read_ages(wire)?;
        let ages = &ages[..baseline_count];
        self.member.predictor.set_ages(ages);
        ages.iter().for_each(|&age| self.history.sort(Tick(tick.0.saturating_sub(age as u64))));
        let mut scans: [_; MAX_BASELINES] =
            array::from_fn(|index| ages.get(index).map(|&age| self.history.scan(tick, age, first)));
        let later_members = wire.golomb()?;
        let are_consecutive = wire.word(later_members.min(1))? == 1;
        let (are_usual, mut offset) = (wire.word(1)? == 1, 0u32);
        for member in 0..=later_members {
            if member > 0 {
                let skipped = if are_consecutive { 0 } else { wire.golomb()? };
                offset = skipped.saturating_add(offset + 1);
                require(offset < PAGE - first % PAGE)?;
            }
            let (slot, is_usual) = (first + offset, are_usual || wire.word(1)? == 1);
            let present = if is_usual {
                (1 << baseline_count) - 1
            } else {
                wire.word(baseline_count as u32)?
            };
            let MemberDecoder { layouts, predictor, .. } = &mut self.member;
            for (index, (scan, update)) in scans.iter_mut().zip(&mut predictor.updates).enumerate()
            {
                update.clear();
                if present >> index & 1 == 1 {
                    let earlier = scan.as_mut().and_then(|scan| scan.find(slot));
                    update.read(layouts, earlier.ok_or(Failure::NoBaseline)?)?;
                }
            }
            self.member.read_numbers(is_usual, wire)?;
            self.output.add(slot, |out| self.member.read_fields(wire, out, tally))?;
        }
        cursor.bytes(cursor.0.len() - wire.remaining())?;
        Ok(())
    }
}

impl MemberDecoder {
    /// Reads which fields the member has.
    fn read_numbers(&mut self, is_usual: bool, wire: &mut BitReader<'_>) -> Result<(), Failure> {
        self.numbers.clear();
        if let Some(newest) = self.predictor.newest()
            && (is_usual || wire.word(1)? == 1)
        {
            self.numbers.extend(newest.numbers());
            return Ok(());
        }
        let later_fields = wire.golomb()? as usize;
        require(later_fields < MAX_UPDATE_SIZE)?;
        for _ in 0..=later_fields {
            self.numbers.push(wire.golomb()? as usize);
        }
        Ok(())
    }

    fn read_fields(
        &mut self,
        wire: &mut BitReader<'_>,
        out: &mut Vec<u8>,
        tally: &mut [u64],
    ) -> Result<(), Failure> {
        let limit = out.len() + MAX_UPDATE_SIZE;
        for (index, &number) in self.numbers.iter().enumerate() {
            let (layout, position) = (self.layouts.get(number).ok_or(MALFORMED)?, wire.position());
            out.number((number as u64) << 1 | u64::from(index + 1 < self.numbers.len()));
            let samples = self.predictor.samples(number, layout);
            let mut used = read_used(samples.count(), wire)?;
            if samples.count() > 0 {
                self.predictor.sample(&samples, 0).clone_into(&mut self.values);
                if used == 0 && layout.omitted().len() > 0 && wire.word(1)? == 1 {
                    for index in layout.omitted() {
                        self.values[index] = wire.word(2)? as i64;
                    }
                    used = read_used(samples.count(), wire)?;
                }
            }
            if used == 0 {
                let size = layout
                    .body_size()
                    .map_or_else(|| wire.golomb().map(|size| size as usize), Ok)?;
                require(size <= MAX_UPDATE_SIZE)?;
                let start = out.len();
                out.resize(start + size, 0);
                wire.bytes(&mut out[start..])?;
            } else {
                let low_bits = wire.golomb()?.saturating_mul(2) | wire.word(1)? as u32;
                require(low_bits <= MAX_RICE_BITS)?;
                self.predictor.align(&samples, layout, &self.values);
                let predict = self.predictor.predict(&samples, used);
                for &index in &layout.quantities {
                    let error = u64::from(wire.unary()?) << low_bits | wire.word(low_bits)?;
                    self.values[index] = predict(index).wrapping_add(unzigzag(error));
                }
                layout.write_body(&self.values, out);
            }
            require(out.len() <= limit)?;
            tally[layout.component] += wire.position() - position;
        }
        Ok(())
    }
}

/// Returns the ages of a group's baselines, and how many there are.
fn read_ages(wire: &mut BitReader<'_>) -> Result<([usize; MAX_BASELINES], usize), Failure> {
    let (count, mut ages) =
        (wire.word(2)? as usize, [wire.word(AGE_BITS)? as usize; MAX_BASELINES]);
    require(count > 0 && ages[0] > 0)?;
    for index in 1..count {
        ages[index] = (wire.golomb()? as usize).saturating_add(ages[index - 1] + SPACING);
        require(ages[index] < WINDOW)?;
    }
    Ok((ages, count))
}

/// Returns how many of a field's samples its prediction uses.
#[inline]
fn read_used(mut count: usize, wire: &mut BitReader<'_>) -> Result<usize, Fault> {
    while count > 0 && wire.word(1)? == 0 {
        count -= 1;
    }
    Ok(count)
}

fn require(is_valid: bool) -> Result<(), Failure> {
    if is_valid { Ok(()) } else { Err(MALFORMED.into()) }
}
