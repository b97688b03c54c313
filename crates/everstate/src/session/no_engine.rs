//! The sink of a session that is closing, and takes no more notice of its engine's world.

use std::any::Any;

use crate::{
    Handle,
    ledger::{Patch, Sink},
    schema::ComponentId,
};

pub(super) struct NoEngine;

impl Sink for NoEngine {
    fn reserve(&mut self) -> Handle {
        Handle::NONE
    }

    fn exists(&self, _: Handle) -> bool {
        false
    }

    fn patch(&mut self, _: Handle, _: Patch<'_>) {}
    fn remove(&mut self, _: Handle, _: ComponentId) {}
    fn create(&mut self, _: Handle, _: Box<dyn Any + Send>) {}
    fn vacate(&mut self, _: Handle) {}
    fn despawn(&mut self, _: Handle) {}
}
