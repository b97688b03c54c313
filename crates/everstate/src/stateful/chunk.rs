//! The functions that `#[state(…)]` names.

use std::convert::Infallible;

use super::Never;
use crate::value::{ReadError, Reader, Writer};

/// A function that writes the hand-written `#[state]` entry of `T`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this method cannot write the state of `{T}`",
    label = "wrong signature for `write`",
    note = "write `fn write(&self, writer: &mut Writer)`"
)]
pub trait WriteHandwritten<T, E, Shape> {
    fn call(self, component: &T, writer: &mut Writer<'_, E>);
}

#[diagnostic::do_not_recommend]
impl<T, E, F: FnOnce(&T, &mut Writer<'_, E>)> WriteHandwritten<T, E, ()> for F {
    fn call(self, component: &T, writer: &mut Writer<'_, E>) {
        self(component, writer);
    }
}

/// A function that reads the hand-written `#[state]` entry of `T`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this method cannot read the state of `{T}`",
    label = "wrong signature for `read`",
    note = "write `fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError>`"
)]
pub trait ReadHandwritten<T, E, Shape> {
    fn call(self, component: &mut T, reader: &mut Reader<'_, E>) -> Result<(), ReadError>;
}

#[diagnostic::do_not_recommend]
impl<T, E, F: FnOnce(&mut T, &mut Reader<'_, E>) -> Result<(), ReadError>> ReadHandwritten<T, E, ()>
    for F
{
    fn call(self, component: &mut T, reader: &mut Reader<'_, E>) -> Result<(), ReadError> {
        // An empty entry is never saved, so a function that works on every load may still not expect one. An
        // empty entry can be sent, though.
        let is_empty = reader.remaining() == 0;
        match self(component, reader) {
            Err(ReadError::End { .. }) if is_empty => Ok(()),
            result => result,
        }
    }
}

/// Reads the `#[state]` entry of a component that this build declares at `version`.
#[doc(hidden)]
pub fn read_handwritten<E, R>(
    version: u16,
    reader: &mut Reader<'_, E>,
    read: impl FnOnce(&mut Reader<'_, E>) -> R,
) -> R {
    reader.at_most_version(version, read)
}

#[diagnostic::do_not_recommend]
impl<T, E, F: Never> WriteHandwritten<T, E, Infallible> for F {
    fn call(self, _: &T, _: &mut Writer<'_, E>) {
        unreachable!("nothing is `Never`")
    }
}

#[diagnostic::do_not_recommend]
impl<T, E, F: Never> ReadHandwritten<T, E, Infallible> for F {
    fn call(self, _: &mut T, _: &mut Reader<'_, E>) -> Result<(), ReadError> {
        unreachable!("nothing is `Never`")
    }
}
