//! Item hooks: which fields can have one, and which methods can be one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::{Cause, Comparison, Shape, item_change::ItemChange};
use crate::Value;

/// The type of a field that can have an item hook.
///
/// The impls have no bounds, so that an event type can name `Key` and `Item` without an engine.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` cannot have an item hook",
    label = "not a list, a map or a set",
    note = "use a `Vec`, a `VecDeque`, a map or a set, or write `hook = method` or `event = Name`"
)]
pub trait Collection<E>: Sized {
    type Key;
    type Item;

    fn compare(
        old_and_new: [Self; 2],
        comparison: Comparison<'_, E>,
    ) -> Vec<ItemChange<Self::Key, Self::Item>>
    where
        Self::Key: Value<E>,
        Self::Item: Value<E>;
}

/// Implements [`Collection`] through a method of [`Comparison`].
#[doc(hidden)]
#[macro_export]
macro_rules! __collections {
    ($engine:ty; $([$($parameters:tt)*] $collection:ty: $method:ident($key:ty, $item:ty);)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($parameters)*> $crate::__private::Collection<$engine> for $collection {
            type Key = $key;
            type Item = $item;

            fn compare(
                old_and_new: [Self; 2],
                comparison: $crate::__private::Comparison<'_, $engine>,
            ) -> Vec<$crate::ItemChange<$key, $item>>
            where
                $key: Value<$engine>,
                $item: Value<$engine>,
            {
                comparison.$method(old_and_new.map(Vec::from_iter))
            }
        }
    )*};
}

__collections! { E;
    [E, T] Vec<T>: lists(usize, T);
    [E, T] Box<[T]>: lists(usize, T);
    [E, T] VecDeque<T>: lists(usize, T);
    [E, T, A: smallvec::Array<Item = T>] smallvec::SmallVec<A>: lists(usize, T);
    [E, K, V] BTreeMap<K, V>: sorted_maps(K, V);
    [E, K, V, S] HashMap<K, V, S>: hashed_maps(K, V);
    [E, T] BTreeSet<T>: sorted_sets(T, ());
    [E, T, S] HashSet<T, S>: hashed_sets(T, ());
}

/// A method of `T` that can be the item hook of a field. `Shape` tells the signatures apart.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this method cannot be the item hook of this field",
    label = "wrong signature for an item hook",
    note = "write `fn hook(&mut self, change: ItemChange<{K}, {V}>)`",
    note = "the change can be a reference, and `cause: Cause` can come last"
)]
pub trait ItemMethod<T, K, V, Shape> {
    fn call(self, component: &mut T, changes: (Vec<ItemChange<K, V>>, Cause));
}

macro_rules! item_methods {
    (|$change:ident, $cause:ident| $($shape:literal: $arguments:tt => $passed:tt;)*) => {$(
        item_methods!(0, &mut T, |$change, $cause| $shape: $arguments => $passed);
        item_methods!(1, &T, |$change, $cause| $shape: $arguments => $passed);
    )*};
    ($kind:literal, $receiver:ty, |$change:ident, $cause:ident|
        $shape:literal: ($($argument:ty),*) => ($($passed:expr),*)
    ) => {
        #[diagnostic::do_not_recommend]
        impl<T, K, V, F: Fn($receiver, $($argument),*)> ItemMethod<T, K, V, Shape<$kind, $shape>> for F {
            #[allow(unused_variables, reason = "some shapes take no cause")]
            fn call(self, component: &mut T, (changes, $cause): (Vec<ItemChange<K, V>>, Cause)) {
                for $change in changes {
                    self(component, $($passed),*);
                }
            }
        }
    };
}

item_methods! { |change, cause|
    0: (ItemChange<K, V>) => (change);
    1: (&ItemChange<K, V>) => (&change);
    2: (ItemChange<K, V>, Cause) => (change, cause);
    3: (&ItemChange<K, V>, Cause) => (&change, cause);
}
