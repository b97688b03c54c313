//! How a tracked component's state is reached: in the component itself, or through a proxy.

use std::marker::PhantomData;

use everstate::{Stateful, session::Session};

use crate::{Bevy, Proxy, Writable, ecs::relation::Relation};

pub(super) trait Access: 'static {
    type Component: Writable;
    type State: Stateful<Bevy>;

    fn read(component: &Self::Component, read: impl FnOnce(&Self::State));
    fn change<R>(component: &mut Self::Component, change: impl FnOnce(&mut Self::State) -> R) -> R;
    fn build(state: Self::State) -> Self::Component;

    fn relation() -> Option<Relation> {
        Some(*Self::State::engine_data()?.downcast().ok()?)
    }
}

pub(super) struct Direct<T>(PhantomData<fn() -> T>);

impl<T: Writable + Stateful<Bevy>> Access for Direct<T> {
    type Component = T;
    type State = T;

    #[inline]
    fn read(component: &T, read: impl FnOnce(&T)) {
        read(component);
    }

    #[inline]
    fn change<R>(component: &mut T, change: impl FnOnce(&mut T) -> R) -> R {
        change(component)
    }

    fn build(state: T) -> T {
        state
    }
}

pub(super) struct Through<P>(PhantomData<fn() -> P>);

impl<P: Proxy> Access for Through<P> {
    type Component = P::Of;
    type State = P;

    fn read(component: &P::Of, read: impl FnOnce(&P)) {
        read(&P::capture(component));
    }

    fn change<R>(component: &mut P::Of, change: impl FnOnce(&mut P) -> R) -> R {
        let mut state = P::capture(component);
        let result = change(&mut state);
        state.apply(component);
        result
    }

    fn build(state: P) -> P::Of {
        state.build()
    }
}

/// The tracked fields of a component, with defaults for the others.
pub(super) fn copy_state<A: Access>(component: &A::Component) -> A::State {
    let mut copy = A::State::default();
    A::read(component, |state| Session::<Bevy>::copy_fields(state, &mut copy));
    copy
}
