//! Change hooks: where they run, and how one is called.

mod alignment;
mod comparison;
mod item_change;
mod items;

use std::{marker::PhantomData, ops::Deref};

pub use comparison::Comparison;
pub use item_change::ItemChange;
pub use items::{Collection, ItemMethod};

use crate::{
    Role,
    value::{Buffer, Encoded, Handle, ReadError, Reader, Value, Writer},
};

/// Why a hook runs. A hook can take this as its last argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// This process set the field.
    Set,
    /// The server sent a new value, or the owner did.
    Update,
    /// The component has just arrived on this client. The old value is the default.
    Spawn,
    /// The value comes from a save. The old value is the default.
    Restore,
    /// An entity that the field refers to has arrived or left. The field itself has not changed.
    Target,
}

/// Where a hook runs in addition to the default: on the owning client, or on the server.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HookFlags {
    pub on_owner: bool,
    pub on_server: bool,
}

impl HookFlags {
    pub(crate) fn runs(self, role: Role, is_owner: bool, cause: Cause) -> bool {
        match (cause, role) {
            (Cause::Restore, _) | (Cause::Set | Cause::Target, Role::Host) => true,
            (Cause::Set, Role::Client) => is_owner && self.on_owner,
            (_, Role::Client) => true,
            (Cause::Spawn, _) => false,
            (Cause::Set | Cause::Target | Cause::Update, _) => self.on_server,
        }
    }
}

/// A change that is to be passed to a hook.
#[doc(hidden)]
#[derive(Debug)]
pub struct HookCall<'a, E> {
    entity: Handle,
    cause: Cause,
    /// The field's targets that have arrived or left, sorted. If any, the hook runs even for equal values.
    moved: &'a [Handle],
    old: Encoded<'a>,
    new: Encoded<'a>,
    engine: PhantomData<fn() -> E>,
}

impl<'a, E> HookCall<'a, E> {
    pub(crate) fn new(
        entity: Handle,
        cause: Cause,
        moved: &'a [Handle],
        [old, new]: [Encoded<'a>; 2],
    ) -> Self {
        Self { entity, cause, moved, old, new, engine: PhantomData }
    }

    pub fn entity(&self) -> Handle {
        self.entity
    }

    /// Returns the old value, the new one and the cause, or `None` if the hook should not run.
    pub fn change<V>(
        &self,
        write: fn(&V, &mut Writer<'_, E>),
        read: fn(&mut Reader<'_, E>) -> Result<V, ReadError>,
    ) -> Option<(V, V, Cause)> {
        let is_untouched = self.old == self.new;
        if is_untouched && self.moved.is_empty() {
            return None;
        }
        let read = |value| {
            read(&mut Reader::new(value))
                .inspect_err(|error| tracing::error!("a hook's value cannot be read back: {error}"))
                .ok()
        };
        let (old, new) = (read(self.old)?, read(self.new)?);
        let (mut left, mut right) = (Buffer::canonical(), Buffer::canonical());
        let is_same = is_untouched
            || left.encode(|writer| write(&old, writer))
                == right.encode(|writer| write(&new, writer));
        match (is_same, self.moved) {
            (false, _) => Some((old, new, self.cause)),
            (true, []) => None,
            (true, _) => Some((old, new, Cause::Target)),
        }
    }

    /// Returns the changes to a collection's items and the cause, or `None` if no item changed.
    pub fn items<C: Collection<E, Key = K, Item = V>, K: Value<E>, V: Value<E>>(
        &self,
        write: fn(&C, &mut Writer<'_, E>),
        read: fn(&mut Reader<'_, E>) -> Result<C, ReadError>,
    ) -> Option<(Vec<ItemChange<K, V>>, Cause)> {
        let (old, new, cause) = self.change(write, read)?;
        let changes = C::compare([old, new], Comparison::new(self.moved));
        (!changes.is_empty()).then_some((changes, cause))
    }
}

/// A method of `T` that can be the hook of a field of type `V`. `Shape` tells the signatures apart.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this method cannot be the hook of a field of type `{V}`",
    label = "wrong signature for a hook",
    note = "write `fn hook(&mut self)`, `fn hook(&mut self, new: {V})` or `fn hook(&mut self, old: {V}, new: {V})`",
    note = "the values can be references, and `cause: Cause` can come last"
)]
pub trait Method<T, V, Shape> {
    fn call(self, component: &mut T, change: (V, V, Cause));
}

#[doc(hidden)]
#[derive(Debug)]
pub struct Shape<const RECEIVER: u8, const ARGUMENTS: u8>;

macro_rules! methods {
    (|$old:ident, $new:ident, $cause:ident| $($shape:literal $($bound:ident)?: $arguments:tt => $passed:tt;)*) => {$(
        methods!(0, &mut T, |$old, $new, $cause| $shape $($bound)?: $arguments => $passed);
        methods!(1, &T, |$old, $new, $cause| $shape $($bound)?: $arguments => $passed);
    )*};
    ($kind:literal, $receiver:ty, |$old:ident, $new:ident, $cause:ident|
        $shape:literal $($bound:ident)?: ($($argument:ty),*) => ($($passed:expr),*)
    ) => {
        #[diagnostic::do_not_recommend]
        impl<T, V $(: $bound)?, F: FnOnce($receiver, $($argument),*)> Method<T, V, Shape<$kind, $shape>> for F {
            #[allow(unused_variables, reason = "most shapes take only some of them")]
            fn call(self, component: &mut T, ($old, $new, $cause): (V, V, Cause)) {
                self(component, $($passed),*);
            }
        }
    };
}

methods! { |old, new, cause|
    0: () => ();
    1: (V) => (new);
    2: (&V) => (&new);
    3: (V, V) => (old, new);
    4: (&V, &V) => (&old, &new);
    5: (Cause) => (cause);
    6: (V, Cause) => (new, cause);
    7: (&V, Cause) => (&new, cause);
    8: (V, V, Cause) => (old, new, cause);
    9: (&V, &V, Cause) => (&old, &new, cause);
    10 Deref: (&V::Target) => (&new);
    11 Deref: (&V::Target, &V::Target) => (&old, &new);
    12 Deref: (&V::Target, Cause) => (&new, cause);
    13 Deref: (&V::Target, &V::Target, Cause) => (&old, &new, cause);
}

/// What a generated setter takes, so that it can run its field's hook at once.
///
/// A notifier knows the role of this process and the entity that the component is on. The Bevy plugin's
/// `Hooks` gives one, and the trait is not to be implemented elsewhere. On another engine, assign the field:
/// its hook is [due](crate::session::Session::next_hook) once the component has been published.
pub trait Notify<T, E = ()> {
    /// Reports that the tracked field at `index` has just been assigned.
    #[doc(hidden)]
    fn notify(self, component: &mut T, index: usize);
}
