//! Writes a group.

use std::{array, mem};

use super::{
    AGE_BITS, MAX_BASELINES, SPACING,
    group::{Group, bit},
    history::History,
    prediction::{MAX_RICE_BITS, Predictor},
    update::{Layout, Update},
    write_start,
};
use crate::{
    Tick,
    value::packing::{BitWriter, zigzag},
};

/// The members of a group whose updates of one earlier tick the client has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Baseline {
    pub(super) age: usize,
    pub(super) members: u64,
}

/// What a group is encoded from. The history has each member's update of `tick`.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) layouts: &'a [Layout],
    pub(super) history: &'a History,
    pub(super) tick: Tick,
    pub(super) group: Group,
}

impl<'a> Source<'a> {
    /// Each member's slot and update.
    pub(super) fn updates(self) -> impl Iterator<Item = (u32, &'a [u8])> {
        let mut scan = self.history.scan(self.tick, 0, self.group.first());
        self.group.slots().map(move |slot| {
            (slot.number(), scan.find(slot.number()).expect("a member's update has been kept"))
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct GroupEncoder {
    update: Update,
    predictor: Predictor,
    /// A field's errors by the prediction that is being tried, and by the best so far.
    errors: Vec<u64>,
    best_errors: Vec<u64>,
}

/// A member is not in every baseline, or has other fields than in the first.
#[derive(Debug)]
pub(super) struct Unusual;

const VALID: &str = "a kept update has been read before";

impl GroupEncoder {
    /// Writes each update whole. `count` is told each field's component and bits.
    pub(super) fn write_whole(
        &mut self,
        source: Source<'_>,
        out: &mut Vec<u8>,
        mut count: impl FnMut(usize, u64),
    ) {
        let mut previous = None;
        for (slot, bytes) in source.updates() {
            if let Some(previous) = previous.replace(slot) {
                write_start(out, previous, slot, true);
            }
            out.extend_from_slice(bytes);
            self.update.read(source.layouts, bytes).expect(VALID);
            self.update.count_whole(source.layouts, &mut count);
        }
    }

    /// Writes the updates as differences from at least one baseline. `count` is as for `write_whole`.
    /// With `are_usual`, stops part of the way if a member is not.
    pub(super) fn write_differences(
        &mut self,
        source: Source<'_>,
        baselines: &[Baseline],
        are_usual: bool,
        out: &mut Vec<u8>,
        mut count: impl FnMut(usize, u64),
    ) -> Result<(), Unusual> {
        let Source { layouts, history, tick, group } = source;
        let wire = &mut BitWriter::new(out);
        let ages: [_; MAX_BASELINES] =
            array::from_fn(|index| baselines.get(index).map_or(0, |baseline| baseline.age));
        self.predictor.set_ages(&ages[..baselines.len()]);
        wire.word(baselines.len() as u64, 2);
        wire.word(ages[0] as u64, AGE_BITS);
        baselines
            .windows(2)
            .for_each(|pair| wire.golomb((pair[1].age - pair[0].age - SPACING) as u32));
        let later_members = group.members().count_ones() - 1;
        let are_consecutive = group.last() - group.first() == later_members;
        wire.golomb(later_members);
        wire.word(are_consecutive.into(), later_members.min(1));
        wire.word(are_usual.into(), 1);

        let mut scans: [_; MAX_BASELINES] = array::from_fn(|index| {
            baselines
                .get(index)
                .map(|baseline| (baseline.members, history.scan(tick, baseline.age, group.first())))
        });
        let mut previous = None;
        for (slot, bytes) in source.updates() {
            if let Some(previous) = previous.replace(slot).filter(|_| !are_consecutive) {
                wire.golomb(slot - previous - 1);
            }
            let mut present = 0;
            for (index, (scan, update)) in
                scans.iter_mut().zip(&mut self.predictor.updates).enumerate()
            {
                update.clear();
                if let Some((members, scan)) = scan
                    && *members & bit(slot) != 0
                    && let Some(earlier) = scan.find(slot)
                {
                    update.read(layouts, earlier).expect(VALID);
                    present |= 1 << index;
                }
            }
            self.update.read(layouts, bytes).expect(VALID);
            self.write_outline(present, baselines.len() as u32, are_usual, wire)?;
            for index in 0..self.update.parts().len() {
                let (layout, start) =
                    (&layouts[self.update.parts()[index].number], wire.position());
                self.write_field(index, layout, bytes, wire);
                count(layout.component, wire.position() - start);
            }
        }
        Ok(())
    }

    /// Writes which baselines a member is in, and which fields it has.
    fn write_outline(
        &self,
        present: u64,
        baseline_count: u32,
        are_usual: bool,
        wire: &mut BitWriter<'_>,
    ) -> Result<(), Unusual> {
        let has_same_fields = self
            .predictor
            .newest()
            .is_some_and(|newest| newest.numbers().eq(self.update.numbers()));
        let is_usual = has_same_fields && present.count_ones() == baseline_count;
        if are_usual {
            return if is_usual { Ok(()) } else { Err(Unusual) };
        }
        wire.word(is_usual.into(), 1);
        if !is_usual {
            wire.word(present, baseline_count);
            wire.word(has_same_fields.into(), (present != 0).into());
        }
        if !has_same_fields {
            wire.golomb(self.update.parts().len() as u32 - 1);
            self.update.numbers().for_each(|number| wire.golomb(number as u32));
        }
        Ok(())
    }

    /// Writes a field by the prediction that takes the fewest bits, or else whole.
    fn write_field(
        &mut self,
        index: usize,
        layout: &Layout,
        bytes: &[u8],
        wire: &mut BitWriter<'_>,
    ) {
        let part = &self.update.parts()[index];
        let (samples, body) =
            (self.predictor.samples(part.number, layout), &bytes[part.body.clone()]);
        let (mut best, mut least_bits) = (None, 8 * body.len() as u64 + samples.count() as u64);
        let (values, mut omits_others) = (&self.update.values[part.values.clone()], false);
        if part.has_scalars()
            && samples.count() > 0
            && let newest = self.predictor.sample(&samples, 0)
            && layout.have_same_tags(values, newest)
        {
            omits_others = layout.omitted().any(|index| values[index] != newest[index]);
            self.predictor.align(&samples, layout, values);
            for unused in 0..samples.count() {
                let predict = self.predictor.predict(&samples, samples.count() - unused);
                let error = |&index: &usize| zigzag(values[index].wrapping_sub(predict(index)));
                self.errors.clear();
                self.errors.extend(layout.quantities.iter().map(error));
                let Some((low_bits, bits)) = fit_rice(&self.errors) else {
                    continue;
                };
                if bits + (unused as u64) < least_bits {
                    (best, least_bits) = (Some((unused as u32, low_bits)), bits + unused as u64);
                    mem::swap(&mut self.errors, &mut self.best_errors);
                }
                // Errors this small come from rounding, which no other prediction escapes.
                if low_bits <= 1 {
                    break;
                }
            }
        }
        if best.is_none() || omits_others {
            wire.word(0, samples.count() as u32);
            wire.word(
                best.is_some().into(),
                (samples.count() > 0 && layout.omitted().len() > 0).into(),
            );
        }
        let Some((unused, low_bits)) = best else {
            if layout.body_size().is_none() {
                wire.golomb(body.len() as u32);
            }
            return wire.bytes(body);
        };
        if omits_others {
            layout.omitted().for_each(|index| wire.word(values[index] as u64, 2));
        }
        wire.unary(unused);
        wire.golomb(low_bits / 2);
        wire.word(low_bits.into(), 1);
        for &error in &self.best_errors {
            wire.unary((error >> low_bits) as u32);
            wire.word(error, low_bits);
        }
    }
}

/// Returns a Rice parameter for some errors and the bits that they then take, unless they are too large.
#[inline]
fn fit_rice(errors: &[u64]) -> Option<(u32, u64)> {
    let (sum, count) =
        (errors.iter().fold(0u64, |sum, &error| sum.saturating_add(error)), errors.len() as u64);
    // Dividing by 8 at most keeps each unary part below 32 bits, with either parameter.
    let of_mean = (sum / count.clamp(1, 8)).max(1).ilog2();
    let fit = |low_bits: u32| {
        let high_bits: u64 = errors.iter().map(|error| error >> low_bits).sum();
        let parameter_bits = 2 * (low_bits / 2 + 1).ilog2() + 3;
        (low_bits, high_bits + count * u64::from(low_bits + 1) + u64::from(parameter_bits))
    };
    let fits = (of_mean <= MAX_RICE_BITS).then(|| [of_mean, of_mean.saturating_sub(1)].map(fit))?;
    fits.into_iter().min_by_key(|&(_, bits)| bits)
}
