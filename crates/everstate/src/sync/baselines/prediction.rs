//! Predicts a field's scalars from its baselines. Both sides must get the same, so the arithmetic is on integers.

use std::ops::Range;

use super::{
    MAX_BASELINES,
    update::{Layout, Update},
};

/// The fractional bits of a weight.
const FRACTION: u32 = 12;

/// One entity's updates in a group's baselines.
#[derive(Debug, Default)]
pub(super) struct Predictor {
    /// The newest first. An update is empty if the entity is not in that baseline.
    pub(super) updates: [Update; MAX_BASELINES],
    /// The weight of the older of two baselines, by the sum of their indices, less 1.
    lines: [i64; 3],
    /// The weights of the second and the third of three baselines.
    parabola: [i64; 2],
}

/// The values of one field that a prediction can use, the newest first.
#[derive(Debug, Default)]
pub(super) struct Samples {
    /// The baseline of each value, and where its scalars are in that update's.
    found: [(usize, Range<usize>); MAX_BASELINES],
    count: usize,
}

impl Samples {
    pub(super) fn count(&self) -> usize {
        self.count
    }
}

impl Predictor {
    /// Works out the weights of Lagrange's polynomials at the age 0. `ages` are ascending, and in the window.
    pub(super) fn set_ages(&mut self, ages: &[usize]) {
        let age = |index: usize| ages[index] as i32;
        let ratio = |above: i32, below: i32| i64::from((above << FRACTION) / below);
        for older in 1..ages.len() {
            for newer in 0..older {
                self.lines[newer + older - 1] = ratio(age(newer), age(newer) - age(older));
            }
        }
        if ages.len() == MAX_BASELINES {
            let [a, b, c] = [0, 1, 2].map(age);
            self.parabola = [ratio(a * c, (b - a) * (b - c)), ratio(a * b, (c - a) * (c - b))];
        }
    }

    /// The entity's update in the newest baseline that it is in.
    #[inline]
    pub(super) fn newest(&self) -> Option<&Update> {
        self.updates.iter().find(|update| !update.parts().is_empty())
    }

    /// Finds a field's values, except those whose tags differ from the newest's.
    #[inline]
    pub(super) fn samples(&self, number: usize, layout: &Layout) -> Samples {
        let mut samples = Samples::default();
        for (index, update) in self.updates.iter().enumerate() {
            if let Some(part) = update.parts().iter().find(|part| part.number == number)
                && part.has_scalars()
                && (samples.count == 0
                    || layout.have_same_tags(
                        self.sample(&samples, 0),
                        &update.values[part.values.clone()],
                    ))
            {
                samples.found[samples.count] = (index, part.values.clone());
                samples.count += 1;
            }
        }
        samples
    }

    #[inline]
    pub(super) fn sample(&self, samples: &Samples, which: usize) -> &[i64] {
        let (index, range) = &samples.found[which];
        &self.updates[*index].values[range.clone()]
    }

    /// Restates the samples' rotations to omit the same parts as those in `like`.
    #[inline]
    pub(super) fn align(&mut self, samples: &Samples, layout: &Layout, like: &[i64]) {
        for (index, range) in &samples.found[..samples.count] {
            layout.align(&mut self.updates[*index].values[range.clone()], like);
        }
    }

    /// Returns a function from a scalar's index to its prediction by the newest `used` samples, which is at
    /// least 1. The arithmetic wraps, which costs only bits.
    #[inline]
    pub(super) fn predict(&self, samples: &Samples, used: usize) -> impl Fn(usize) -> i64 {
        let sample = |which: usize| self.sample(samples, which.min(used - 1));
        let (first, older) = (sample(0), [sample(1), sample(2)]);
        let weights = match used {
            1 => [0, 0],
            2 => [self.lines[samples.found[0].0 + samples.found[1].0 - 1], 0],
            _ => self.parabola,
        };
        move |index| {
            let term = |which: usize| {
                older[which][index].wrapping_sub(first[index]).wrapping_mul(weights[which])
            };
            let change =
                term(0).wrapping_add(term(1)).wrapping_add(1 << (FRACTION - 1)) >> FRACTION;
            first[index].wrapping_add(change)
        }
    }
}

/// The largest parameter of the Rice code, in which an error is its high bits in unary, and then its low bits.
pub(super) const MAX_RICE_BITS: u32 = 48;
