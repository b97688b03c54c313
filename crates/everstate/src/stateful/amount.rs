//! The types that `conserved` takes.

/// An integer of up to 64 bits.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`conserved` is for an amount that adds up exactly, and this is a `{Self}`",
    label = "not an integer",
    note = "use an integer of up to 64 bits, and count in the smallest unit"
)]
pub trait Amount {
    /// Returns the name of the total that a field of this type counts towards.
    fn of_total(name: &'static str) -> &'static str {
        name
    }
}

macro_rules! amounts {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Amount for $ty {}
    )*};
}

amounts!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
