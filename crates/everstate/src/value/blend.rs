//! Interpolates, compares and shifts the floats of encoded values, using only their type.

use std::ops::Range;

use smallvec::SmallVec;

use super::{
    Type, bytes,
    float::{Float, normalize},
};

/// Above this cosine two rotations are blended along the chord, as the arc's sine is too near 0.
const NEARLY_PARALLEL: f64 = 1.0 - 1e-9;

/// How the values of one type are interpolated.
#[derive(Debug, Clone)]
pub(crate) struct Blend {
    size: usize,
    /// The floats and rotations to interpolate, each with its byte offset.
    parts: Vec<(usize, Part)>,
}

#[derive(Debug, Clone, Copy)]
enum Part {
    Float(Float),
    Rotation(Float),
}

impl Part {
    fn range(self, offset: usize) -> Range<usize> {
        match self {
            Self::Float(float) => offset..offset + float.size(),
            Self::Rotation(float) => offset..offset + 4 * float.size(),
        }
    }
}

/// How far one value is from another: a number for each float, and for each rotation the vector part of the
/// turn between the two. Scaling all of the numbers down brings the values together.
pub(crate) type Offset = SmallVec<[f64; 4]>;

impl Blend {
    /// An error tells the user why the type cannot be interpolated.
    pub(crate) fn new(ty: &Type) -> Result<Self, String> {
        let mut blend = Self { size: 0, parts: Vec::new() };
        if ty.fixed_size().and_then(|_| blend.add(ty)).is_none() {
            return Err(
                "only floats, vectors, rotations, and arrays, tuples and structs of a fixed \
                 size can be interpolated: move any option, collection, string, reference or enum \
                 with fields to a field of its own"
                    .to_owned(),
            );
        }
        if blend.parts.is_empty() {
            return Err("the field has no float or rotation to interpolate: \
                 make it a float, or do not interpolate it"
                .to_owned());
        }
        Ok(blend)
    }

    fn add(&mut self, ty: &Type) -> Option<()> {
        let part = match ty {
            Type::Tuple(fields) => return fields.iter().try_for_each(|ty| self.add(ty)),
            Type::Struct(fields) => return fields.iter().try_for_each(|field| self.add(&field.ty)),
            Type::Array(item, count) if ty.fixed_size()? > 0 => {
                return (0..*count).try_for_each(|_| self.add(item));
            }
            Type::Rotation(part) => Float::of(part).map(Part::Rotation),
            _ => Float::of(ty).map(Part::Float),
        };
        self.parts.extend(part.map(|part| (self.size, part)));
        self.size += ty.fixed_size()?;
        Some(())
    }

    /// Appends the value that lies `fraction` of the way from `from` to `to`. A part that cannot be blended,
    /// such as an integer or a NaN, stays at `from` until the fraction is 1.
    pub(crate) fn blend(&self, from: &[u8], to: &[u8], fraction: f32, out: &mut Vec<u8>) {
        let start = out.len();
        bytes::append(if fraction >= 1.0 { to } else { from }, out);
        if !(fraction > 0.0 && fraction < 1.0 && from.len() == self.size && to.len() == self.size) {
            return;
        }
        for &(offset, part) in &self.parts {
            let (from, to, out) = (&from[offset..], &to[offset..], &mut out[start + offset..]);
            match part {
                Part::Float(float) => {
                    if let Some(number) =
                        lerp(float.get(from, 0), float.get(to, 0), fraction.into())
                    {
                        float.set(out, 0, number);
                    }
                }
                Part::Rotation(float) => {
                    let (from, to) = (float.get_rotation(from), float.get_rotation(to));
                    if let Some(parts) = slerp(from, to, fraction.into()) {
                        float.set_rotation(out, parts);
                    }
                }
            }
        }
    }

    /// The floats of a value, with four for each rotation.
    pub(crate) fn floats<'a>(&'a self, value: &'a [u8]) -> impl Iterator<Item = f64> {
        self.parts_of([value]).flat_map(move |(offset, part)| {
            let (Part::Float(float) | Part::Rotation(float)) = part;
            let count = part.range(0).len() / float.size();
            (0..count).map(move |index| float.get(&value[offset..], index))
        })
    }

    /// Whether two values differ only in their floats, and in each by at most `tolerance`.
    pub(crate) fn are_close(&self, one: &[u8], other: &[u8], tolerance: f64) -> bool {
        let mut end = 0;
        let is_close = |(offset, part): (usize, Part)| {
            let (range, gap) = (part.range(offset), end..offset);
            end = range.end;
            let (a, b) = (&one[range.clone()], &other[range]);
            let are_floats_close = || match part {
                Part::Float(float) => (float.get(a, 0) - float.get(b, 0)).abs() <= tolerance,
                Part::Rotation(float) => turn(float.get_rotation(a), float.get_rotation(b))
                    .is_some_and(|turn| turn.iter().all(|part| part.abs() <= tolerance)),
            };
            one[gap.clone()] == other[gap] && (a == b || are_floats_close())
        };
        self.parts_of([one, other]).all(is_close) && one[end..] == other[end..]
    }

    /// Returns the offset that takes `from` to `to`. It is zero for what is not finite.
    pub(crate) fn offset(&self, from: &[u8], to: &[u8]) -> Offset {
        let mut all = Offset::new();
        for (offset, part) in self.parts_of([from, to]) {
            let (from, to) = (&from[offset..], &to[offset..]);
            match part {
                Part::Float(float) => {
                    let distance = float.get(to, 0) - float.get(from, 0);
                    all.push(if distance.is_finite() { distance } else { 0.0 });
                }
                Part::Rotation(float) => all.extend(
                    turn(float.get_rotation(from), float.get_rotation(to)).unwrap_or_default(),
                ),
            }
        }
        all
    }

    /// Moves a value by an [offset](Self::offset).
    pub(crate) fn shift(&self, value: &mut [u8], by: &[f64]) {
        let mut by = by.iter().copied();
        for (offset, part) in self.parts_of([value]) {
            let (value, mut next) = (&mut value[offset..], || by.next().unwrap_or(0.0));
            match part {
                Part::Float(float) => float.set(value, 0, float.get(value, 0) + next()),
                Part::Rotation(float) => {
                    let [x, y, z] = [next(), next(), next()];
                    let w = (1.0 - x * x - y * y - z * z).max(0.0).sqrt();
                    float.set_rotation(value, product([x, y, z, w], float.get_rotation(value)));
                }
            }
        }
    }

    /// Puts the floats and rotations of `real` into `value`, wherever that still has those of `shown`.
    pub(crate) fn put_back(&self, value: &mut [u8], shown: &[u8], real: &[u8]) {
        if value == shown && value.len() == real.len() {
            return value.copy_from_slice(real);
        }
        let untouched =
            self.parts_of([value, shown, real]).map(|(offset, part)| part.range(offset));
        for range in untouched {
            if value[range.clone()] == shown[range.clone()] {
                value[range.clone()].copy_from_slice(&real[range]);
            }
        }
    }

    /// The parts with their offsets, or none unless all of the values have the type's size.
    fn parts_of<const N: usize>(
        &self,
        values: [&[u8]; N],
    ) -> impl Iterator<Item = (usize, Part)> + use<'_, N> {
        let have_size = values.iter().all(|value| value.len() == self.size);
        self.parts.iter().copied().filter(move |_| have_size)
    }
}

/// The vector part of the shorter turn that takes one rotation to another.
fn turn(from: [f64; 4], to: [f64; 4]) -> Option<[f64; 3]> {
    let [x, y, z, w] = normalize(from)?;
    let [x, y, z, w] = product(normalize(to)?, [-x, -y, -z, w]);
    Some([x, y, z].map(|part| part * w.signum()))
}

/// The product of two quaternions: the rotation `first`, and after it `second`.
fn product(second: [f64; 4], first: [f64; 4]) -> [f64; 4] {
    let ([a, b, c, d], [x, y, z, w]) = (second, first);
    [
        d * x + a * w + b * z - c * y,
        d * y - a * z + b * w + c * x,
        d * z + a * y - b * x + c * w,
        d * w - a * x - b * y - c * z,
    ]
}

/// Returns `None` if the result should stay at `from`.
fn lerp(from: f64, to: f64, fraction: f64) -> Option<f64> {
    (from != to && from.is_finite() && to.is_finite()).then(|| match to - from {
        distance if distance.is_finite() => from + distance * fraction,
        _ => from * (1.0 - fraction) + to * fraction,
    })
}

/// Returns `None` if the result should stay at `from`.
fn slerp(from: [f64; 4], to: [f64; 4], fraction: f64) -> Option<[f64; 4]> {
    if from == to {
        return None;
    }
    let (from, to) = (normalize(from)?, normalize(to)?);
    let cosine: f64 = from.iter().zip(to).map(|(from, to)| from * to).sum();
    let weights = match cosine.abs() {
        NEARLY_PARALLEL.. => [1.0 - fraction, fraction],
        cosine => [1.0 - fraction, fraction].map(|share| (share * cosine.acos()).sin()),
    };
    // A quaternion and its negative are the same rotation, and the nearer gives the shorter arc.
    let toward = weights[1].copysign(cosine);
    normalize(std::array::from_fn(|index| from[index] * weights[0] + to[index] * toward))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use glam::{DQuat, Quat, Vec3};

    use super::*;
    use crate::value::{Buffer, Encoded, Handle, Reader, Types, Value};

    fn of<T: Value>() -> Result<Blend, String> {
        Blend::new(&T::describe(&mut Types::default()))
    }

    fn between<T: Value>(from: T, to: T, fraction: f32) -> T {
        let [from, to] = [from, to].map(|value| {
            Buffer::default().encode(|writer| value.write(writer)).unwrap().bytes.to_vec()
        });
        let mut out = vec![7];
        of::<T>().unwrap().blend(&from, &to, fraction, &mut out);
        Reader::new(Encoded { bytes: &out[1..], links: &[] }).read().unwrap()
    }

    #[test]
    fn a_type_needs_a_fixed_size_and_a_float() {
        for refused in [of::<Option<f32>>(), of::<Vec<f32>>(), of::<(f32, Handle)>()] {
            assert!(refused.unwrap_err().contains("fixed size"));
        }
        for refused in [of::<u32>(), of::<([f32; 0], bool)>()] {
            assert!(refused.unwrap_err().contains("no float"));
        }
    }

    #[test]
    fn floats_move_and_the_rest_waits() {
        let from = (1u8, [(Vec3::ZERO, false); 2], 0.1f64);
        let to = (9u8, [(Vec3::new(4.0, -8.0, 0.0), true); 2], 0.1f64);
        assert_eq!(between(from, to, 0.25), (1, [(Vec3::new(1.0, -2.0, 0.0), false); 2], 0.1));
        for (fraction, end) in [(0.0, from), (-1.0, from), (f32::NAN, from), (1.0, to), (2.0, to)] {
            assert_eq!(between(from, to, fraction), end);
        }
    }

    #[test]
    fn extremes_do_not_overflow_and_infinities_step() {
        assert_eq!(between((f32::MIN, f64::MIN), (f32::MAX, f64::MAX), 0.5), (0.0, 0.0));
        assert_eq!(between([1.0, f32::INFINITY], [f32::NAN, 2.0], 0.9), [1.0, f32::INFINITY]);
        assert_eq!(between(Quat::IDENTITY, Quat::from_array([0.0; 4]), 0.9), Quat::IDENTITY);
    }

    #[test]
    fn rotations_turn_evenly_by_the_shorter_arc() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..1000 {
            let from = DQuat::from_array([0; 4].map(|_| rng.f64() - 0.5)).normalize();
            let (angle, fraction) = (3.1 * rng.f64().powi(rng.i32(1..9)), rng.f32());
            let to = from * DQuat::from_rotation_x(angle) * if rng.bool() { 1.0 } else { -1.0 };
            let expected = from * DQuat::from_rotation_x(angle * f64::from(fraction));
            assert!(between(from, to, fraction).abs_diff_eq(expected, 1e-9));
            let single = between(from.as_quat(), to.as_quat(), fraction);
            assert!(single.abs_diff_eq(expected.as_quat(), 1e-6));
            assert_eq!(between(from, from, fraction), from);
        }
    }

    fn encode<T: Value>(value: T) -> Vec<u8> {
        Buffer::default().encode(|writer| value.write(writer)).unwrap().bytes.to_vec()
    }

    #[test]
    fn an_offset_takes_one_value_to_another() {
        let (mut rng, blend) = (Rng::with_seed(3), of::<(u8, f32, DQuat)>().unwrap());
        for _ in 0..200 {
            let [mut from, to] = [0; 2].map(|_| {
                let rotation = DQuat::from_array([0; 4].map(|_| rng.f64() - 0.5)).normalize();
                encode((7u8, rng.f32() * 9.0, rotation))
            });
            assert!(!blend.are_close(&from, &to, 1e-5));
            let offset = blend.offset(&from, &to);
            blend.shift(&mut from, &offset);
            assert!(blend.are_close(&from, &to, 1e-5));
        }
    }

    #[test]
    fn only_floats_have_a_tolerance() {
        let blend = of::<(u8, f32, u8)>().unwrap();
        let is_close = |other| blend.are_close(&encode((1u8, 1.0f32, 1u8)), &encode(other), 0.5);
        assert!(is_close((1u8, 1.5f32, 1u8)));
        for far in [(2, 1.0, 1), (1, 1.0, 2), (1, 1.6, 1), (1, f32::NAN, 1)] {
            assert!(!is_close(far), "{far:?}");
        }
    }

    #[test]
    fn any_bytes_blend_without_allocating() {
        let (mut rng, blend) = (Rng::with_seed(2), of::<(f32, u8, Quat, f64)>().unwrap());
        let (mut from, mut to, mut out) = ([0; 30], [0; 30], Vec::with_capacity(30));
        let counted = allocation_counter::measure(|| {
            for _ in 0..5000 {
                rng.fill(&mut from);
                rng.fill(&mut to);
                let (from, to) = (&from[rng.usize(..3)..], &to[rng.usize(..3)..]);
                out.clear();
                blend.blend(from, to, rng.f32(), &mut out);
                assert_eq!(out.len(), from.len());
            }
        });
        assert_eq!(counted.count_total, 0);
    }
}
