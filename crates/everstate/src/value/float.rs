//! Encoded floats of either width, worked on as `f64`.

use super::Type;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Float {
    F32,
    F64,
}

impl Float {
    pub(super) fn of(ty: &Type) -> Option<Self> {
        match ty {
            Type::F32 => Some(Self::F32),
            Type::F64 => Some(Self::F64),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// Rounds to the nearest number that this width can represent.
    #[inline]
    pub(super) fn round(self, number: f64) -> f64 {
        match self {
            Self::F32 => f64::from(number as f32),
            Self::F64 => number,
        }
    }

    /// Reads the float at `index`, counted in floats. Panics if `bytes` is too short.
    #[inline]
    pub(super) fn get(self, bytes: &[u8], index: usize) -> f64 {
        match self {
            Self::F32 => f32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::F64 => f64::from_le_bytes(bytes.as_chunks().0[index]),
        }
    }

    #[inline]
    pub(super) fn set(self, bytes: &mut [u8], index: usize, number: f64) {
        match self {
            Self::F32 => bytes.as_chunks_mut().0[index] = (number as f32).to_le_bytes(),
            Self::F64 => bytes.as_chunks_mut().0[index] = number.to_le_bytes(),
        }
    }

    pub(super) fn get_rotation(self, bytes: &[u8]) -> [f64; 4] {
        std::array::from_fn(|index| self.get(bytes, index))
    }

    pub(super) fn set_rotation(self, bytes: &mut [u8], parts: [f64; 4]) {
        parts.into_iter().enumerate().for_each(|(index, part)| self.set(bytes, index, part));
    }
}

/// Scales a quaternion to a length of 1. Returns `None` if it is zero or not finite.
pub(super) fn normalize(parts: [f64; 4]) -> Option<[f64; 4]> {
    // The squares could overflow or vanish without this first scaling.
    let largest = parts.iter().fold(0.0, |largest, part| part.abs().max(largest));
    let parts = parts.map(|part| part / largest);
    let length = parts.iter().map(|part| part * part).sum::<f64>().sqrt();
    length.is_finite().then(|| parts.map(|part| part / length))
}
