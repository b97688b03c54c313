//! A tracked value whose type is erased.

use std::any::Any;

use super::{OwnerWrite, Stateful};
use crate::{
    hook::HookCall,
    value::{Buffer, ReadError, Reader, Writer},
};

/// The methods of [`Stateful`] that work on a value. Code that takes a `dyn Fields` is compiled once, and not
/// once for each of a game's hundreds of types.
pub(crate) trait Fields<E> {
    fn write(&self, index: usize, writer: &mut Writer<'_, E>);

    fn read(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError>;

    fn take(&mut self, index: usize, write: &mut OwnerWrite<'_, E>) -> Result<(), ReadError>;

    fn hook(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<Box<dyn Any + Send>>;

    /// A default value of the same type.
    fn fresh(&self) -> Box<dyn Fields<E>>;
}

impl<T: Stateful<E>, E> Fields<E> for T {
    #[inline]
    fn write(&self, index: usize, writer: &mut Writer<'_, E>) {
        self.write_field(index, writer);
    }

    #[inline]
    fn read(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError> {
        self.read_field(index, reader)
    }

    fn take(&mut self, index: usize, write: &mut OwnerWrite<'_, E>) -> Result<(), ReadError> {
        self.take_write(index, write)
    }

    fn hook(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<Box<dyn Any + Send>> {
        self.run_hook(index, call)
    }

    fn fresh(&self) -> Box<dyn Fields<E>> {
        Box::new(T::default())
    }
}

/// Copies the first `count` fields. A field that cannot be encoded stays as it is.
#[inline(never)]
pub(crate) fn copy_fields<E>(count: usize, from: &dyn Fields<E>, to: &mut dyn Fields<E>) {
    let mut buffer = Buffer::default();
    for index in 0..count {
        if let Ok(encoded) = buffer.encode(|writer| from.write(index, writer)) {
            _ = to.read(index, &mut Reader::new(encoded));
        }
    }
}
