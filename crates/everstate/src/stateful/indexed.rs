//! Fields that reads can filter and order by with no scan, and their values as an index has them.

use std::{fmt, marker::PhantomData, time::Duration};

use crate::value::{Encoded, Reader, Type};

/// The field of the component `C` that has `#[persist(indexed)]`, and whose type is `T`. The derive makes a constant for
/// each, named as the field in capitals: `Score::POINTS`.
pub struct Indexed<C, T> {
    /// The field's index among the component's tracked fields.
    pub(crate) index: usize,
    types: PhantomData<fn(&C) -> T>,
}

impl<C, T> Indexed<C, T> {
    #[doc(hidden)]
    pub const fn new(index: usize) -> Self
    where
        T: Ordered,
    {
        Self { index, types: PhantomData }
    }
}

impl<C, T> Clone for Indexed<C, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C, T> Copy for Indexed<C, T> {}

impl<C, T> fmt::Debug for Indexed<C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Indexed").field(&self.index).finish()
    }
}

/// A type that reads can order by, and that can be indexed: an integer of up to 64 bits, a float, `bool`, `Duration`
/// or `String`.
#[diagnostic::on_unimplemented(
    message = "reads cannot order by a `{Self}`",
    label = "not a number or a text",
    note = "use an integer of up to 64 bits, a float, `bool`, `Duration` or `String`"
)]
pub trait Ordered: Send + Sync + 'static {
    #[doc(hidden)]
    fn rank(&self) -> Rank;
}

/// A value of an [`Ordered`] type. Only values of the same type are ever compared.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Rank {
    Integer(i128),
    Float(f64),
    Time(Duration),
    Text(String),
}

macro_rules! ordered {
    ($($variant:ident: $($ty:ty),* => $convert:expr;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Ordered for $ty {
            fn rank(&self) -> Rank {
                Rank::$variant($convert(self.to_owned()))
            }
        }
    )*)*};
}

ordered! {
    Integer: bool, i8, i16, i32, i64, u8, u16, u32, u64 => i128::from;
    Integer: isize, usize => |number| number as i128;
    Float: f32, f64 => f64::from;
    Time: Duration => Duration::from;
    Text: String => String::from;
}

impl Rank {
    /// Decodes a value. A NaN has no place in an order.
    pub(crate) fn read(ty: &Type, bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::<()>::new(Encoded { bytes, links: &[] });
        macro_rules! read {
            ($($variant:ident $ty:ty),*) => {
                match ty {
                    $(Type::$variant => reader.read::<$ty>().ok()?.rank(),)*
                    _ => return None,
                }
            };
        }
        let rank = read!(Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64, Duration Duration, String String);
        rank.filter_nan()
    }

    pub(crate) fn filter_nan(self) -> Option<Self> {
        (!matches!(self, Self::Float(float) if float.is_nan())).then_some(self)
    }
}
