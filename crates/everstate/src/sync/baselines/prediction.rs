//! Predicts a field's scalars from its baselines. Both sides must get the same, so the arithmetic is on integers.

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
#[derive(Debug)]
pub(super) struct Samples<'a> {
    predictor: &'a Predictor,
    values: [&'a [i64]; MAX_BASELINES],
    /// The baseline of each value.
    indices: [usize; MAX_BASELINES],
    count: usize,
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

    /// Collects a field's values, except those whose tags differ from the newest's.
    #[inline]
    pub(super) fn samples(&self, number: usize, layout: &Layout) -> Samples<'_> {
        let mut samples = Samples {
            predictor: self,
            values: [&[]; MAX_BASELINES],
            indices: [0; MAX_BASELINES],
            count: 0,
        };
        for (index, update) in self.updates.iter().enumerate() {
            if let Some(part) = update.parts().iter().find(|part| part.number == number)
                && let Some(values) = update.values(part)
                && (samples.count == 0 || layout.have_same_tags(samples.values[0], values))
            {
                (samples.values[samples.count], samples.indices[samples.count]) = (values, index);
                samples.count += 1;
            }
        }
        samples
    }
}

impl<'a> Samples<'a> {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn newest(&self) -> &'a [i64] {
        self.values[0]
    }

    /// Returns a function from a scalar's index to its prediction by the newest `used` samples, which is at
    /// least 1. The arithmetic wraps, which costs only bits.
    #[inline]
    pub(super) fn predict(&self, used: usize) -> impl Fn(usize) -> i64 {
        let [first, second, third] = self.values;
        let (weights, older) = match used {
            1 => ([0, 0], [first, first]),
            2 => {
                ([self.predictor.lines[self.indices[0] + self.indices[1] - 1], 0], [second, first])
            }
            _ => (self.predictor.parabola, [second, third]),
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
