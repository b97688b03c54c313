//! Strings, and the types that are written as one.

use std::{borrow::Cow, path::PathBuf, sync::Arc};

use super::{ReadError, Reader, Type, Types, Value, Writer};

/// The length prefix is the number of bytes plus 1, which leaves 0 to mean `None`.
#[inline]
fn write<E>(text: &str, writer: &mut Writer<'_, E>) {
    writer.length(text.len() + 1);
    writer.raw(text.as_bytes());
}

fn read<'a, E>(reader: &mut Reader<'a, E>) -> Result<Option<&'a str>, ReadError> {
    let Some(length) = reader.length()?.checked_sub(1) else {
        return Ok(None);
    };
    let text = str::from_utf8(reader.raw(length)?);
    text.map(Some).map_err(|_| ReadError::invalid("it holds text that is not UTF-8"))
}

macro_rules! texts {
    ($($text:ty: $write:expr, $parse:expr;)*) => {$(
        impl<E> Value<E> for $text {
            fn describe(_: &mut Types) -> Type {
                Type::String
            }

            #[inline]
            fn write(&self, writer: &mut Writer<'_, E>) {
                $write(self, writer);
            }

            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                Self::read_option(reader).map(Option::unwrap_or_default)
            }

            fn write_option(option: Option<&Self>, writer: &mut Writer<'_, E>) {
                match option {
                    Some(text) => writer.write(text),
                    None => writer.length(0),
                }
            }

            fn read_option(reader: &mut Reader<'_, E>) -> Result<Option<Self>, ReadError> {
                let parse: fn(&str) -> Result<Self, ReadError> = $parse;
                read(reader)?.map(parse).transpose()
            }
        }
    )*};
}

texts! {
    String: write, |text| Ok(text.into());
    Box<str>: write, |text| Ok(text.into());
    Arc<str>: write, |text| Ok(text.into());
    Cow<'static, str>: write, |text| Ok(text.to_owned().into());
    PathBuf: write_path, |text| Ok(text.into());
}

/// Every system takes a slash as a separator, except in a verbatim path on Windows.
fn write_path<E>(path: &std::path::Path, writer: &mut Writer<'_, E>) {
    match path.to_str() {
        Some(text) if cfg!(windows) && !text.starts_with(r"\\?\") => {
            write(&text.replace('\\', "/"), writer)
        }
        Some(text) => write(text, writer),
        None => writer.fail(format_args!("the path {path:?} is not UTF-8")),
    }
}

// As text, an id can be read and searched for in a store.
#[cfg(feature = "uuid")]
texts! {
    uuid::Uuid:
        |id: &uuid::Uuid, writer| write(id.hyphenated().encode_lower(&mut [0; 36]), writer),
        |text| uuid::Uuid::try_parse(text).map_err(|_| ReadError::invalid("it holds text that is not a UUID"));
}
