//! The encoding of an enum component. A separate trait leaves the enum free to derive `Value` or not.

use super::{ReadError, Reader, Type, Types, Writer};

#[doc(hidden)]
pub trait Codec<T, E> {
    fn describe(types: &mut Types) -> Type;
    fn write(value: &T, writer: &mut Writer<'_, E>);
    fn read(reader: &mut Reader<'_, E>) -> Result<T, ReadError>;
}
