//! The constants that `range` and `precision` take.

use crate::value::Number;

/// An integer or a float of any width.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`range` and `precision` take numbers, and this is a `{Self}`",
    label = "not a number",
    note = "write an integer or a float; for a vector, it applies to each part"
)]
pub trait Numeric: Sized {
    fn number(self) -> Number;

    fn float(self) -> f64 {
        match self.number() {
            Number::Integer(integer) => integer as f64,
            Number::Float(float) => float,
        }
    }
}

macro_rules! numbers {
    ($($ty:ty),* => $variant:ident as $wide:ty) => {$(
        #[diagnostic::do_not_recommend]
        impl Numeric for $ty {
            fn number(self) -> Number {
                Number::$variant(self as $wide)
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize => Integer as i128);
numbers!(f32, f64 => Float as f64);

#[diagnostic::do_not_recommend]
impl Numeric for u128 {
    fn number(self) -> Number {
        Number::Integer(self.try_into().unwrap_or(i128::MAX))
    }
}
