//! A component with its type erased.

use std::any::Any;

use crate::{
    Stateful,
    hook::HookCall,
    stateful::Declaration,
    value::{ReadError, Reader, Writer},
};

pub(super) type Event = Box<dyn Any + Send>;

/// Any [`Stateful`] component, with its type erased so that several fit in one slice.
pub trait AnyStateful<E = ()>: Fields<E> {}

impl<E, T: Stateful<E>> AnyStateful<E> for T {}

/// This trait cannot be named from outside the crate, which seals [`AnyStateful`].
pub trait Fields<E> {
    fn declaration(&self) -> Declaration;
    fn write_at(&self, index: usize, writer: &mut Writer<'_, E>);
    fn read_at(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError>;
    fn hook_at(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<Event>;
}

impl<E, T: Stateful<E>> Fields<E> for T {
    fn declaration(&self) -> Declaration {
        T::declare()
    }

    fn write_at(&self, index: usize, writer: &mut Writer<'_, E>) {
        self.write_field(index, writer);
    }

    fn read_at(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError> {
        self.read_field(index, reader)
    }

    fn hook_at(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<Event> {
        self.run_hook(index, call)
    }
}
