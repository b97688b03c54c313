//! Interpolates between two encoded values, using only their type.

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
