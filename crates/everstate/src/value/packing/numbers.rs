//! Integers within a range, and floats on a grid.

use std::fmt;

use super::{
    Number,
    bits::{BitReader, BitWriter, Fault, bits_for, unzigzag, zigzag},
};
use crate::value::{Type, float::Float};

/// How many steps a float can be from 0. Up to here, `f64` arithmetic never loses a step.
const MAX_STEPS: f64 = (1u64 << 48) as f64;

/// The finest precision without a range. [`MAX_STEPS`] of it still reach 281,474.
const FINEST_WITHOUT_RANGE: f64 = 1e-9;

impl Number {
    fn to_float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    fn to_integer(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Float(float) => (float.fract() == 0.0).then_some(float as i128),
        }
    }
}

/// A range whose ends are finite and in order.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ends(Number, Number);

impl Ends {
    pub(super) fn new((least, most): (Number, Number)) -> Result<Self, String> {
        let ends = Self(least, most);
        if !least.to_float().is_finite() || !most.to_float().is_finite() {
            return Err(format!("the range {ends} is not finite: write a number at each end"));
        }
        let is_ordered = match ends {
            Self(Number::Integer(least), Number::Integer(most)) => least < most,
            _ => least.to_float() < most.to_float(),
        };
        is_ordered.then_some(ends).ok_or_else(|| ends.too_narrow())
    }

    fn too_narrow(self) -> String {
        format!("the range {self} holds one value or none: write a start that is below its end")
    }
}

impl fmt::Display for Ends {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        [(self.0, "..="), (self.1, "")].into_iter().try_for_each(|(end, after)| match end {
            Number::Integer(integer) => write!(f, "{integer}{after}"),
            Number::Float(float) => write!(f, "{float:?}{after}"),
        })
    }
}

/// Packs an integer as its distance from the start of its range.
#[derive(Debug, Clone)]
pub(super) struct Integer {
    pub(super) size: usize,
    pub(super) bits: u32,
    is_signed: bool,
    least: i128,
    most: i128,
}

impl Integer {
    pub(super) fn new(ty: &Type, size: usize, ends: Ends) -> Result<Self, String> {
        let is_signed = matches!(ty, Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::I128);
        let unused = 128 - 8 * size;
        let (letter, floor, ceiling) = match is_signed {
            true => ('i', i128::MIN >> unused, i128::MAX >> unused),
            false => ('u', 0, (u128::MAX >> unused).try_into().unwrap_or(i128::MAX)),
        };
        match (ends.0.to_integer(), ends.1.to_integer()) {
            (Some(least), Some(most)) if floor <= least && most <= ceiling => {
                Ok(Self { size, bits: bits_for(most.abs_diff(least)), is_signed, least, most })
            }
            _ => Err(format!(
                "the range {ends} does not fit the field's `{letter}{}`: \
                 write whole numbers within {floor}..={ceiling}",
                8 * size
            )),
        }
    }

    /// Returns whether the integer was clamped.
    pub(super) fn pack(&self, bytes: &[u8], wire: &mut BitWriter<'_>) -> bool {
        let is_negative = self.is_signed && bytes[self.size - 1] >= 0x80;
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..self.size].copy_from_slice(bytes);
        let number = i128::from_le_bytes(wide);
        let is_past_i128 = number < 0 && !is_negative;
        let kept = if is_past_i128 { self.most } else { number.clamp(self.least, self.most) };
        wire.bits(kept.abs_diff(self.least), self.bits);
        kept != number
    }

    pub(super) fn unpack(&self, wire: &mut BitReader<'_>, into: &mut [u8]) -> Result<(), Fault> {
        let number = self.least.saturating_add_unsigned(wire.bits(self.bits)?).min(self.most);
        into.copy_from_slice(&number.to_le_bytes()[..self.size]);
        Ok(())
    }
}

/// Packs a float as the nearest multiple of its precision, or the nearest end of its range.
///
/// Steps are counted from 0 and not from an end, so that 0 is exact and an entity at rest does not drift.
#[derive(Debug, Clone)]
pub(super) struct Grid {
    pub(super) float: Float,
    /// The bits of a packed step. `None` if there is no range, and the step is then a zigzag varint.
    pub(super) bits: Option<u32>,
    /// The precision, as a numerator and a denominator. In floating point 3 / 10 is 0.3, and 3 × 0.1 is not.
    step: (f64, f64),
    least: f64,
    most: f64,
    /// The steps that stand for `least` and `most`.
    first: i64,
    last: i64,
}

impl Grid {
    /// `precision` must be positive and finite.
    pub(super) fn new(float: Float, precision: f64, ends: Option<Ends>) -> Result<Self, String> {
        let (name, largest, most_bits) = match float {
            Float::F32 => ("f32", f32::MAX.into(), 32),
            Float::F64 => ("f64", f64::MAX, 64),
        };
        let reach = (MAX_STEPS * precision).min(largest);
        let (least, most) =
            ends.map_or((-reach, reach), |ends| (ends.0.to_float(), ends.1.to_float()));
        let per_unit = precision.recip().round();
        // An end that is a multiple but for rounding needs no step beyond it.
        let step_at = |end: f64, outwards: fn(f64) -> f64| {
            let steps = end / precision;
            let is_multiple = (steps - steps.round()).abs() <= steps.abs() * 2.0 * f64::EPSILON;
            (if is_multiple { steps.round() } else { outwards(steps) }) as i64
        };
        let (first, last) = (step_at(least, f64::floor), step_at(most, f64::ceil));
        let grid = Self {
            float,
            bits: ends.map(|_| bits_for(last.abs_diff(first).into())),
            step: if per_unit.recip() == precision { (1.0, per_unit) } else { (precision, 1.0) },
            least: float.round(least),
            most: float.round(most),
            first,
            last,
        };
        match ends {
            None if precision < FINEST_WITHOUT_RANGE => Err(format!(
                "the precision {precision:?} is too fine: write {FINEST_WITHOUT_RANGE:?} or more, \
                 or add a `range`"
            )),
            Some(ends) if grid.least.is_infinite() || grid.most.is_infinite() => Err(format!(
                "the range {ends} does not fit the field's `{name}`: write a narrower one"
            )),
            Some(ends) if most.max(-least) > reach || grid.bits > Some(most_bits) => Err(format!(
                "the precision {precision:?} is too fine for an `{name}` in {ends}: \
                 write a coarser one, or leave the field unpacked"
            )),
            Some(ends) if grid.least == grid.most || first == last => Err(ends.too_narrow()),
            _ => Ok(grid),
        }
    }

    /// Returns whether the float was clamped.
    pub(super) fn pack(&self, bytes: &[u8], wire: &mut BitWriter<'_>) -> bool {
        let number = self.float.get(bytes, 0);
        let kept = if number.is_nan() { 0.0 } else { number }.clamp(self.least, self.most);
        let step = self.nearest(kept);
        match self.bits {
            Some(bits) => wire.bits(step.abs_diff(self.first).into(), bits),
            None => wire.varint(zigzag(step)),
        }
        kept != number
    }

    pub(super) fn unpack(&self, wire: &mut BitReader<'_>, into: &mut [u8]) -> Result<(), Fault> {
        let step = match self.bits {
            Some(bits) => self.first + wire.bits(bits)? as i64,
            None => unzigzag(wire.varint()?),
        };
        self.float.set(into, 0, self.number(step));
        Ok(())
    }

    fn nearest(&self, number: f64) -> i64 {
        let step =
            ((number * self.step.1 / self.step.0).round() as i64).clamp(self.first, self.last);
        // An end of the range wins a tie, so that it has one encoding even if a multiple rounds to it.
        let (below, above) = (number - self.least, self.most - number);
        match (number - self.number(step)).abs() {
            error if error < below.min(above) => step,
            _ if below <= above => self.first,
            _ => self.last,
        }
    }

    fn number(&self, step: i64) -> f64 {
        if step <= self.first {
            return self.least;
        }
        if step >= self.last {
            return self.most;
        }
        self.float.round(step as f64 * self.step.0 / self.step.1).clamp(self.least, self.most)
    }
}
