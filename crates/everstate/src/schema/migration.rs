//! Turns a game's typed migration into a step over erased components.

use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
};

use super::catalog::{Code, Described};
use crate::Stateful;

/// A type-erased migration. Takes the old component and the components to change, `None` where absent.
pub(crate) type Run =
    dyn Fn(Box<dyn Any>, &mut [Option<Box<dyn Any>>]) -> Result<(), MigrationError> + Send + Sync;

/// A function that brings a saved component from one version to the next.
///
/// The first argument is the component as it was saved: a `Stateful` type with the component's `name`
/// and the old `version`. One to four more follow, each `&mut T` or `&mut Option<T>`: the component
/// at its next version, and any others of the same entity. It returns nothing, or a `Result<(), E>`
/// where `E: Display`. `Shape` is inferred.
#[diagnostic::on_unimplemented(
    message = "this is not a migration",
    label = "wrong signature",
    note = "write `fn migrate(old: HealthV1, new: &mut Health)`, where both types derive `Stateful`",
    note = "it can take more `&mut T` or `&mut Option<T>`, and return `Result<(), E>` where `E: Display`"
)]
pub trait Migration<E, Shape>: sealed::Erase<E, Shape> {}

#[diagnostic::do_not_recommend]
impl<F: sealed::Erase<E, Shape>, E, Shape> Migration<E, Shape> for F {}

/// A migration's error that names the field at fault. With any other error, the report names all the
/// fields that the migration reads.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct MigrationError {
    pub(crate) field: Option<String>,
    pub(crate) cause: String,
}

impl MigrationError {
    /// Makes an error that says that the saved value of `field` cannot be migrated, and why.
    pub fn new(field: &str, cause: impl fmt::Display) -> Self {
        Self { field: Some(field.to_owned()), cause: cause.to_string() }
    }
}

pub(super) mod sealed {
    use super::{Any, Arc, Described, MigrationError, Run, TypeId};

    #[derive(Clone)]
    pub struct Erased {
        pub(crate) from: Described,
        pub(crate) to: Vec<(TypeId, Described)>,
        pub(crate) run: Arc<Run>,
    }

    pub trait Erase<E, Shape>: Send + Sync + 'static {
        fn erase(self) -> Erased;
    }

    /// What a `&mut` argument refers to.
    pub trait Argument<E, Shape>: Sized {
        type Component: crate::Stateful<E>;

        fn take(instance: Option<Box<dyn Any>>) -> Self;
        fn put(self) -> Option<Box<dyn Any>>;
    }

    pub trait Outcome {
        fn result(self) -> Result<(), MigrationError>;
    }
}

use sealed::{Argument, Erase, Erased, Outcome};

fn unbox<T: 'static>(instance: Box<dyn Any>) -> T {
    *instance.downcast().expect("an instance is of the type whose code made it")
}

fn describe<T: Stateful<E>, E>() -> Described {
    Described::new(&T::declare(), Code::of::<T, E>())
}

impl<E, T: Stateful<E>> Argument<E, ()> for T {
    type Component = T;

    fn take(instance: Option<Box<dyn Any>>) -> Self {
        instance.map(unbox).unwrap_or_default()
    }

    fn put(self) -> Option<Box<dyn Any>> {
        Some(Box::new(self))
    }
}

impl<E, T: Stateful<E>> Argument<E, Option<()>> for Option<T> {
    type Component = T;

    fn take(instance: Option<Box<dyn Any>>) -> Self {
        instance.map(unbox)
    }

    fn put(self) -> Option<Box<dyn Any>> {
        self.and_then(Argument::<E, ()>::put)
    }
}

impl Outcome for () {
    fn result(self) -> Result<(), MigrationError> {
        Ok(())
    }
}

impl<F: fmt::Display + 'static> Outcome for Result<(), F> {
    fn result(self) -> Result<(), MigrationError> {
        self.map_err(|error| {
            let named = (&error as &dyn Any).downcast_ref().cloned();
            named.unwrap_or_else(|| MigrationError { field: None, cause: error.to_string() })
        })
    }
}

macro_rules! arities {
    ($(($($argument:ident $shape:ident $index:tt),*))*) => {$(
        impl<F, E, Old, R, $($argument, $shape),*> Erase<E, (Old, R, $(($argument, $shape)),*)> for F
        where
            F: Fn(Old, $(&mut $argument),*) -> R + Send + Sync + 'static,
            Old: Stateful<E>,
            R: Outcome,
            $($argument: Argument<E, $shape>,)*
        {
            fn erase(self) -> Erased {
                Erased {
                    from: describe::<Old, E>(),
                    to: vec![$((TypeId::of::<$argument::Component>(), describe::<$argument::Component, E>())),*],
                    run: Arc::new(move |old, instances| {
                        let mut values = ($($argument::take(instances[$index].take()),)*);
                        self(unbox(old), $(&mut values.$index),*).result()?;
                        $(instances[$index] = values.$index.put();)*
                        Ok(())
                    }),
                }
            }
        }
    )*};
}

arities! {
    (A SA 0)
    (A SA 0, B SB 1)
    (A SA 0, B SB 1, C SC 2)
    (A SA 0, B SB 1, C SC 2, D SD 3)
}
