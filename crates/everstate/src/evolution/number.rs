//! Converts a number from one type to another, if that preserves its value exactly.

use crate::value::{Type, Writer};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
    Unsigned { bits: u32 },
    Signed { bits: u32 },
    Float { digits: u32 },
}

impl Number {
    /// The two types as numbers, if some values of the first are values of the second. A float never
    /// becomes an integer: that is a change of meaning, even where it happens to be whole.
    pub(super) fn pair(from: &Type, to: &Type) -> Option<(Self, Self)> {
        match (Self::of(from)?, Self::of(to)?) {
            (Self::Float { .. }, Self::Unsigned { .. } | Self::Signed { .. }) => None,
            pair => Some(pair),
        }
    }

    fn of(ty: &Type) -> Option<Self> {
        let bits = || ty.fixed_size().map(|size| 8 * size as u32);
        Some(match ty {
            Type::U8 | Type::U16 | Type::U32 | Type::U64 | Type::U128 => {
                Self::Unsigned { bits: bits()? }
            }
            Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::I128 => {
                Self::Signed { bits: bits()? }
            }
            Type::F32 => Self::Float { digits: f32::MANTISSA_DIGITS },
            Type::F64 => Self::Float { digits: f64::MANTISSA_DIGITS },
            _ => return None,
        })
    }

    /// Whether the `other` type can represent every value of this one.
    pub(super) fn widens_to(self, other: Self) -> bool {
        let is_signed = |number| !matches!(number, Self::Unsigned { .. });
        self.digits() <= other.digits() && is_signed(self) <= is_signed(other)
    }

    fn digits(self) -> u32 {
        match self {
            Self::Unsigned { bits: digits } | Self::Float { digits } => digits,
            Self::Signed { bits } => bits - 1,
        }
    }

    /// `bytes` must be exactly one value. If `to` cannot represent it, the error is the value as text.
    pub(super) fn convert(
        self,
        to: Self,
        bytes: &[u8],
        writer: &mut Writer<'_>,
    ) -> Result<(), String> {
        let is_negative = matches!(self, Self::Signed { .. }) && bytes.last() >= Some(&0x80);
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        let bits = u128::from_le_bytes(wide);
        if let Self::Float { .. } = self {
            let value = match bytes.len() {
                4 => f32::from_bits(bits as u32).into(),
                _ => f64::from_bits(bits as u64),
            };
            return to.write_float(value, writer);
        }
        let size = if is_negative { bits.wrapping_neg() } else { bits };
        // Two's complement has one more value below zero than above it.
        let length =
            (if is_negative { !bits } else { bits }).checked_ilog2().map_or(0, |log| log + 1);
        match to {
            Self::Float { digits } if size >> size.trailing_zeros().min(127) >> digits == 0 => {
                to.write_float(if is_negative { -(size as f64) } else { size as f64 }, writer)
            }
            Self::Unsigned { bits } | Self::Signed { bits }
                if length <= to.digits() && !(is_negative && bits == to.digits()) =>
            {
                writer.raw(&wide[..bits as usize / 8]);
                Ok(())
            }
            _ => Err(format!("{}{size}", if is_negative { "-" } else { "" })),
        }
    }

    fn write_float(self, value: f64, writer: &mut Writer<'_>) -> Result<(), String> {
        match value as f32 {
            _ if self.digits() == f64::MANTISSA_DIGITS => writer.write(&value),
            narrow if f64::from(narrow) == value || value.is_nan() => writer.write(&narrow),
            _ => return Err(format!("{value:?}")),
        }
        Ok(())
    }
}
