//! The method that `#[sync(check = …)]` names, and the owner's write that it checks.

use std::convert::Infallible;

use super::Never;
use crate::value::{Buffer, Cell, Encoded, ReadError, Reader, Strictness, Writer};

/// A value that a remote owner has sent for one field.
#[doc(hidden)]
#[derive(Debug)]
pub struct OwnerWrite<'a, E> {
    reader: Reader<'a, E>,
    buffer: &'a mut Buffer,
    checked: Option<Cell>,
}

impl<'a, E> OwnerWrite<'a, E> {
    pub(crate) fn new(
        value: Encoded<'a>,
        strictness: Option<Strictness>,
        buffer: &'a mut Buffer,
    ) -> Self {
        Self { reader: Reader::strict(value, strictness), buffer, checked: None }
    }

    /// The reader of the sent bytes, for a field that has no check.
    pub fn reader(&mut self) -> &mut Reader<'a, E> {
        &mut self.reader
    }

    /// Decodes the sent value for a check, and keeps its local encoding for a later comparison.
    pub fn value<V>(
        &mut self,
        write: fn(&V, &mut Writer<'_, E>),
        read: fn(&mut Reader<'_, E>) -> Result<V, ReadError>,
    ) -> Result<V, ReadError> {
        let value = read(&mut self.reader)?;
        // Encode again, since the owner's bytes cannot be compared: the owner sorts a set by its own handles.
        let encoded = self.buffer.encode(|writer| write(&value, writer));
        self.checked = Some(Cell::new(encoded.map_err(ReadError::unwritable)?));
        Ok(value)
    }

    /// The value that was passed to a check, if one ran, as the ledger would encode it.
    pub(crate) fn into_checked(self) -> Option<Cell> {
        self.checked
    }
}

/// A method of `T` that can check a write to a field of type `V`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this method cannot check a field of type `{V}`",
    label = "wrong signature for a check",
    note = "write `fn check(&self, new: {V}) -> Option<{V}>`, which returns the value to store, or `None` to reject the write"
)]
pub trait Check<T, V, Shape> {
    fn call(self, component: &T, new: V) -> Option<V>;
}

#[diagnostic::do_not_recommend]
impl<T, V, F: FnOnce(&T, V) -> Option<V>> Check<T, V, ()> for F {
    fn call(self, component: &T, new: V) -> Option<V> {
        self(component, new)
    }
}

#[diagnostic::do_not_recommend]
impl<T, V, F: Never> Check<T, V, Infallible> for F {
    fn call(self, _: &T, _: V) -> Option<V> {
        unreachable!("nothing is `Never`")
    }
}
