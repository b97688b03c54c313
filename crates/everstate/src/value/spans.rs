//! Ranges and points in time.

use std::{
    ops::{Range, RangeInclusive},
    time::Duration,
};

use super::{Field, ReadError, Reader, Type, Types, Value, Writer};

macro_rules! ranges {
    ($($range:ident: |$own:ident| $ends:expr, $make:expr;)*) => {$(
        impl<E, T: Value<E>> Value<E> for $range<T> {
            fn describe(types: &mut Types) -> Type {
                Type::Struct(["start", "end"].map(|name| Field::new(name, T::describe(types))).into())
            }

            fn write(&self, writer: &mut Writer<'_, E>) {
                let $own = self;
                $ends.into_iter().for_each(|end| writer.write(end));
            }

            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                reader.read().map($make)
            }
        }
    )*};
}

ranges! {
    Range: |range| [&range.start, &range.end], |(start, end)| start..end;
    RangeInclusive: |range| [range.start(), range.end()], |(start, end)| start..=end;
}

const NANOS: i128 = 1_000_000_000;

/// A time is its whole seconds since the Unix epoch, rounded down, and the nanoseconds after those.
macro_rules! times {
    ($time:ty) => {
        impl<E> Value<E> for $time {
            fn describe(_: &mut Types) -> Type {
                Type::Struct(vec![Field::new("seconds", Type::I64), Field::new("nanos", Type::U32)])
            }

            fn write(&self, writer: &mut Writer<'_, E>) {
                let nanos = match self.duration_since(Self::UNIX_EPOCH) {
                    Ok(after) => after.as_nanos() as i128,
                    Err(before) => -(before.duration().as_nanos() as i128),
                };
                match i64::try_from(nanos.div_euclid(NANOS)) {
                    Ok(seconds) => writer.write(&(seconds, nanos.rem_euclid(NANOS) as u32)),
                    Err(_) => writer.fail("the time is too far from the present"),
                }
            }

            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                let (seconds, nanos): (i64, u32) = reader.read()?;
                let whole = Duration::from_secs(seconds.unsigned_abs());
                let second = if seconds < 0 {
                    Self::UNIX_EPOCH.checked_sub(whole)
                } else {
                    Self::UNIX_EPOCH.checked_add(whole)
                };
                let second = second.filter(|_| i128::from(nanos) < NANOS);
                let time = second.and_then(|second| second.checked_add(Duration::new(0, nanos)));
                time.ok_or_else(|| {
                    ReadError::invalid("it holds a time that this system cannot represent")
                })
            }
        }
    };
}

times!(std::time::SystemTime);
// Elsewhere this is the same type.
#[cfg(target_family = "wasm")]
times!(web_time::SystemTime);
