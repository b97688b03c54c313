//! Another crate's component as one field, through serde or reflection.

#[cfg(feature = "reflect")]
mod hidden;
#[cfg(feature = "reflect")]
mod reflected;

use std::marker::PhantomData;

use bevy_utils::prelude::ShortName;
use everstate::{
    __private::{Declaration, Serde},
    Stateful,
    value::Types,
};
use serde::{Serialize, de::DeserializeOwned};

#[cfg(feature = "reflect")]
pub(super) use self::reflected::Reflected;
use crate::{Bevy, Proxy, ReadError, Reader, Writable, Writer, engine};

/// How the component `C` gets serde's traits.
pub(super) trait Form<C>: Serialize + DeserializeOwned + Default + 'static {
    fn new(component: C) -> Self;
    fn into_component(self) -> C;
}

impl<C: Serialize + DeserializeOwned + Default + 'static> Form<C> for C {
    fn new(component: C) -> Self {
        component
    }

    fn into_component(self) -> C {
        self
    }
}

/// The proxy of `C`, which has its name and the one field `value`.
pub(super) struct Foreign<C, F>(F, PhantomData<fn() -> C>);

impl<C, F: Default> Default for Foreign<C, F> {
    fn default() -> Self {
        Self(F::default(), PhantomData)
    }
}

impl<C: 'static, F: Form<C>> Stateful<Bevy> for Foreign<C, F> {
    const FIELDS: usize = 1;

    fn declare() -> Declaration {
        let ty = <F as Serde<Bevy>>::describe(&mut Types::default());
        engine::declaration(&ShortName::of::<C>().to_string(), vec![engine::field_of(".value", ty)])
    }

    fn write_field(&self, _: usize, writer: &mut Writer<'_>) {
        Serde::write(&self.0, writer);
    }

    fn read_field(&mut self, _: usize, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        Serde::read(reader).map(|value| self.0 = value)
    }
}

impl<C: Writable + Clone, F: Form<C>> Proxy for Foreign<C, F> {
    type Of = C;

    fn capture(component: &C) -> Self {
        Self(F::new(component.clone()), PhantomData)
    }

    fn build(self) -> C {
        self.0.into_component()
    }

    fn apply(self, component: &mut C) {
        *component = self.build();
    }
}
