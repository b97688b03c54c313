//! Packs a quaternion as its three smallest parts and the index of the omitted one.

use std::{f64::consts::FRAC_1_SQRT_2, ops::RangeInclusive};

use super::bits::{BitReader, BitWriter, Fault};
use crate::value::float::{Float, normalize};

pub(super) const BITS: RangeInclusive<u8> = 4..=16;

const IDENTITY: [f64; 4] = [0.0, 0.0, 0.0, 1.0];

/// Parts that differ by no more than this count as equally large, as two do in a quarter turn.
const TIE: f64 = 1e-6;

#[derive(Debug, Clone)]
pub(crate) struct Rotation {
    pub(super) float: Float,
    pub(super) part_bits: u32,
}

impl Rotation {
    pub(super) fn bits(&self) -> u32 {
        2 + 3 * self.part_bits
    }

    /// Returns whether the quaternion was zero or not finite, in which case the identity is packed.
    pub(super) fn pack(&self, bytes: &[u8], wire: &mut BitWriter<'_>) -> bool {
        let unit = normalize(self.float.get_rotation(bytes));
        let parts = unit.unwrap_or(IDENTITY);
        let omitted = largest(parts);
        let scale = parts[omitted].signum() * f64::from(self.reach()) / FRAC_1_SQRT_2;
        let mut steps = parts.map(|part| (part * scale).round() as i32);
        steps[omitted] = 0;
        // Rounding can make another part the largest. A peer that relays the value would then omit that part
        // and round again, so shrink that part until the omitted one is the largest.
        loop {
            let received = self.parts(omitted, steps).map(|part| self.float.round(part));
            match largest(normalize(received).unwrap_or(IDENTITY)) {
                rival if steps[rival] != 0 => steps[rival] -= steps[rival].signum(),
                _ => break,
            }
        }
        wire.bits(omitted as u128, 2);
        for index in (0..4).filter(|&index| index != omitted) {
            wire.bits((steps[index] + self.reach()) as u128, self.part_bits);
        }
        unit.is_none()
    }

    pub(super) fn unpack(&self, wire: &mut BitReader<'_>, into: &mut [u8]) -> Result<(), Fault> {
        let omitted = wire.bits(2)? as usize;
        let mut steps = [0; 4];
        for index in (0..4).filter(|&index| index != omitted) {
            steps[index] = wire.bits(self.part_bits)? as i32 - self.reach();
        }
        let parts = self.parts(omitted, steps);
        self.float.set_rotation(into, parts);
        Ok(())
    }

    /// Restates the three packed parts of a rotation that omits the part `from` as if it omitted `to`. The result
    /// can be out of range. The arithmetic is on integers, so that every machine gets the same.
    pub(crate) fn restate(&self, parts: &mut [i64], from: usize, to: usize) {
        let (reach, mut steps) = (i64::from(self.reach()), [0; 4]);
        let others = |omitted: usize| (0..4).filter(move |&index| index != omitted);
        others(from)
            .zip(&*parts)
            .for_each(|(index, part)| steps[index] = (part - reach).clamp(-2 * reach, 2 * reach));
        let square = 2 * reach * reach - steps.iter().map(|step| step * step).sum::<i64>();
        steps[from] = ((4 * square.max(0)).isqrt() + 1) / 2;
        let sign = if steps[to] < 0 { -1 } else { 1 };
        others(to).zip(parts).for_each(|(index, part)| *part = sign * steps[index] + reach);
    }

    /// The number of steps on either side of 0. One code goes unused, so that 0 has a step of its own.
    fn reach(&self) -> i32 {
        (1 << (self.part_bits - 1)) - 1
    }

    fn parts(&self, omitted: usize, steps: [i32; 4]) -> [f64; 4] {
        let mut parts = steps.map(|step| f64::from(step) / f64::from(self.reach()) * FRAC_1_SQRT_2);
        parts[omitted] = (1.0 - parts.iter().map(|part| part * part).sum::<f64>()).max(0.0).sqrt();
        normalize(parts).unwrap_or(IDENTITY)
    }
}

fn largest(parts: [f64; 4]) -> usize {
    let most = parts.iter().fold(0.0, |most, part| part.abs().max(most));
    parts.iter().position(|part| part.abs() >= most - TIE).unwrap_or(3)
}
