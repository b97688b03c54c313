//! How the plugin reaches the state of any component: another crate's, or an immutable one.

use bevy_ecs::prelude::*;
use everstate::Stateful;

use crate::Bevy;

/// Declares the state of a component that you cannot add a derive to.
///
/// ```
/// # use {bevy_app::prelude::*, bevy_ecs::prelude::*, everstate_bevy::prelude::*};
/// #[derive(Stateful, Default)]
/// #[stateful(name = "Name")]
/// struct NameState(#[persist] String);
///
/// impl Proxy for NameState {
///     type Of = Name;
///
///     fn capture(name: &Name) -> Self {
///         Self(name.to_string())
///     }
///
///     fn build(self) -> Name {
///         Name::new(self.0)
///     }
///
///     fn apply(self, name: &mut Name) {
///         name.set(self.0);
///     }
/// }
/// ```
pub trait Proxy: Stateful<Bevy> {
    /// The component.
    type Of: Writable;

    /// Takes the state from a component.
    fn capture(component: &Self::Of) -> Self;

    /// Makes a component with this state.
    fn build(self) -> Self::Of;

    /// Gives a component this state, and leaves alone what the state does not cover.
    fn apply(self, component: &mut Self::Of);
}

/// Any component or resource. An immutable one is changed as if it were inserted again.
pub trait Writable: Component + sealed::Modify {}

impl<T: Component + sealed::Modify> Writable for T {}

pub(crate) mod sealed {
    use bevy_ecs::{
        component::{Immutable, Mutable},
        prelude::*,
    };

    pub trait Modify: Sized {
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut Self) -> R,
        ) -> Option<R>;
    }

    #[diagnostic::do_not_recommend]
    impl<T: Component<Mutability: Mode<T>>> Modify for T {
        #[inline]
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut Self) -> R,
        ) -> Option<R> {
            T::Mutability::modify(entity, change)
        }
    }

    pub trait Mode<T> {
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut T) -> R,
        ) -> Option<R>;
    }

    impl<T: Component<Mutability = Mutable>> Mode<T> for Mutable {
        #[inline]
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut T) -> R,
        ) -> Option<R> {
            entity.get_mut::<T>().map(|mut component| change(&mut component))
        }
    }

    impl<T: Component> Mode<T> for Immutable {
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut T) -> R,
        ) -> Option<R> {
            entity.modify_component(change)
        }
    }
}
