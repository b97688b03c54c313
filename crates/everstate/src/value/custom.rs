//! What `#[value(write = …, read = …)]` puts around the bytes of a type that is encoded by hand.
//!
//! The length prefix lets a build that does not have the type skip its bytes.

use super::{Custom, ReadError, Reader, Type, Types, Value, Writer};

#[doc(hidden)]
pub fn describe_custom(name: &str, version: u16, was: &[&str]) -> Type {
    let was = was.iter().map(|&name| name.to_owned()).collect();
    Type::Custom(Custom { name: name.to_owned(), version, was })
}

/// Describes a type of `bitflags!` by its bits.
#[doc(hidden)]
pub fn describe_bits<T, Bits: Value<E>, E>(_: fn(&T) -> Bits, types: &mut Types) -> Type {
    Bits::describe(types)
}

#[doc(hidden)]
pub fn write_custom<T, E>(
    (value, version): (&T, u16),
    writer: &mut Writer<'_, E>,
    write: fn(&T, &mut Writer<'_, E>),
) {
    writer.prefixed(|writer| {
        writer.write(&version);
        writer.nested::<()>(0, |writer| write(value, writer));
    });
}

#[doc(hidden)]
pub fn read_custom<T, E>(
    newest: u16,
    reader: &mut Reader<'_, E>,
    read: fn(&mut Reader<'_, E>) -> Result<T, ReadError>,
) -> Result<T, ReadError> {
    reader.prefixed(|reader| match reader.read()? {
        version if version > newest => Err(ReadError::invalid(format_args!(
            "it holds version {version} of a value, and this build reads up to version {newest}"
        ))),
        version => reader.nested::<(), _>(0, |reader| reader.at_version(version, read)),
    })
}
