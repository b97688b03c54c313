//! Numbers, and other values with no parts.

use std::{num::NonZero, time::Duration};

use super::{ReadError, Reader, Type, Types, Value, Writer};

macro_rules! numbers {
    ($($number:ty: $type:ident, |$value:ident, $writer:ident| $written:expr, $is_finite:expr, {$($extra:tt)*})*) => {$(
        impl<E> Value<E> for $number {
            fn describe(_: &mut Types) -> Type {
                Type::$type
            }

            #[inline]
            fn write(&self, $writer: &mut Writer<'_, E>) {
                let $value = *self;
                let written: Self = $written;
                $writer.array(written.to_le_bytes());
            }

            #[inline]
            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                let (number, is_finite) = (Self::from_le_bytes(reader.array()?), $is_finite);
                if reader.is_finite && !is_finite(number) { Err(ReadError::NotFinite) } else { Ok(number) }
            }

            $($extra)*
        }
    )*};
    (integers $($number:ty: $type:ident),*) => {
        numbers!($($number: $type, |value, writer| value, |_| true, { numbers!(items); })*);
    };
    (floats $($number:ty: $type:ident),*) => {
        numbers!($($number: $type, |value, writer| match writer.is_canonical() {
            false => value,
            true if writer.omits_floats() => 0.0,
            true if value.is_nan() => Self::NAN,
            true => value + 0.0,
        }, Self::is_finite, { numbers!(items); })*);
    };
    (items) => {
        // A value is compared in wide loads as soon as it is written, and those stall after narrower stores.
        #[inline]
        fn write_items(items: &[Self], writer: &mut Writer<'_, E>) {
            if cfg!(target_endian = "little") && !writer.is_canonical() {
                writer.short(bytemuck::cast_slice(items));
            } else {
                items.iter().for_each(|item| writer.write(item));
            }
        }
    };
}

numbers!(integers u16: U16, u32: U32, u64: U64, u128: U128);
numbers!(integers i8: I8, i16: I16, i32: I32, i64: I64, i128: I128);
numbers!(floats f32: F32, f64: F64);
numbers!(u8: U8, |value, writer| value, |_| true, {
    fn write_items(items: &[Self], writer: &mut Writer<'_, E>) {
        writer.raw(items);
    }

    fn read_items(count: usize, reader: &mut Reader<'_, E>) -> Result<Vec<Self>, ReadError> {
        reader.raw(count).map(<[u8]>::to_vec)
    }
});

/// Implements `Value` for types that are written as another type, and checked when they are read.
macro_rules! written_as {
    ($($value:ty as $stored:ty: $type:expr, $to:expr, $from:expr;)*) => {$(
        impl<E> Value<E> for $value {
            fn describe(_: &mut Types) -> Type {
                $type
            }

            #[inline]
            fn write(&self, writer: &mut Writer<'_, E>) {
                let to: fn(Self) -> $stored = $to;
                writer.write(&to(*self));
            }

            #[inline]
            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                let from: fn($stored) -> Option<Self> = $from;
                let stored = reader.read()?;
                from(stored).ok_or_else(|| {
                    ReadError::invalid(format!("{stored:?} is not a {}", stringify!($value)))
                })
            }
        }
    )*};
}

written_as! {
    bool as u8: Type::Bool, u8::from, |byte| Some(byte != 0);
    char as u32: Type::Char, u32::from, char::from_u32;
    usize as u64: Type::U64, |size| size as u64, |size| size.try_into().ok();
    isize as i64: Type::I64, |size| size as i64, |size| size.try_into().ok();
    NonZero<u8> as u8: Type::U8, NonZero::get, NonZero::new;
    NonZero<u16> as u16: Type::U16, NonZero::get, NonZero::new;
    NonZero<u32> as u32: Type::U32, NonZero::get, NonZero::new;
    NonZero<u64> as u64: Type::U64, NonZero::get, NonZero::new;
    Duration as (u64, u32): Type::Duration,
        |duration| (duration.as_secs(), duration.subsec_nanos()),
        |(seconds, nanos)| (nanos < 1_000_000_000).then(|| Duration::new(seconds, nanos));
}
