//! The encoding of an enum component, which is free to derive `Value` too, or not to.

use super::{ReadError, Reader, Type, Types, Writer};

#[doc(hidden)]
pub trait Codec<T, E> {
    fn describe(types: &mut Types) -> Type;
    fn write(value: &T, writer: &mut Writer<'_, E>);
    fn read(reader: &mut Reader<'_, E>) -> Result<T, ReadError>;
}
