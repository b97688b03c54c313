//! An engine's own entity type as a value.

/// Makes an engine's entity type a [`Value`](trait@crate::Value), so that a field can refer to an entity.
///
/// `engine` is any type of your own crate, which then is the `E` of your
/// [`Registry`](crate::session::Registry) and [`Session`](crate::session::Session). The entity type has to
/// be `Copy` and `PartialEq`, and is saved and sent just as a [`Handle`](crate::Handle) is. If the type has
/// serde's traits, an entity is a reference inside a `#[value(serde)]` field too.
///
/// A reference with no target is `None` in an option. Elsewhere it is what `from_handle` makes of
/// [`Handle::NONE`](crate::Handle::NONE), which must be no live entity.
///
/// ```
/// use everstate::{Handle, Stateful, session::Registry};
///
/// # #[derive(Clone, Copy, PartialEq)]
/// # struct Entity(u32, u32);
/// enum MyEngine {}
///
/// everstate::entity_value!(
///     Entity,
///     engine = MyEngine,
///     to_handle = |Entity(index, generation)| Handle { index, generation },
///     from_handle = |Handle { index, generation }| Entity(index, generation),
/// );
///
/// #[derive(Stateful, Default)]
/// struct Pet {
///     #[persist]
///     master: Option<Entity>,
/// }
///
/// Registry::<MyEngine>::default().register::<Pet>()?;
/// # Ok::<(), everstate::session::RegisterError>(())
/// ```
#[macro_export]
macro_rules! entity_value {
    (
        $(#[$attribute:meta])*
        $entity:ty, engine = $engine:ty, to_handle = $to:expr, from_handle = $from:expr $(,)?
    ) => {
        $(#[$attribute])*
        impl $crate::value::Value<$engine> for $entity {
            fn describe(_: &mut $crate::value::Types) -> $crate::value::Type {
                $crate::__serde_entity!($entity, $engine, $to, $from);
                $crate::value::Type::Reference
            }

            #[inline]
            fn write(&self, writer: &mut $crate::value::Writer<'_, $engine>) {
                let option = ::core::option::Option::Some(self);
                <Self as $crate::value::Value<$engine>>::write_option(option, writer);
            }

            fn read(
                reader: &mut $crate::value::Reader<'_, $engine>,
            ) -> ::core::result::Result<Self, $crate::value::ReadError> {
                reader.read::<$crate::Handle>().map($from)
            }

            #[inline]
            fn write_option(
                option: ::core::option::Option<&Self>,
                writer: &mut $crate::value::Writer<'_, $engine>,
            ) {
                let from: fn($crate::Handle) -> Self = $from;
                writer.reference(option.copied().filter(|&entity| entity != from($crate::Handle::NONE)).map($to));
            }

            fn read_option(
                reader: &mut $crate::value::Reader<'_, $engine>,
            ) -> ::core::result::Result<::core::option::Option<Self>, $crate::value::ReadError> {
                reader.reference().map(|target| target.map($from))
            }
        }
    };
}

/// Makes serde fields treat an entity type as a reference, if the type has serde's traits.
#[cfg(feature = "serde")]
#[doc(hidden)]
#[macro_export]
macro_rules! __serde_entity {
    ($entity:ty, $engine:ty, $to:expr, $from:expr) => {
        $crate::__private::inventory::submit! {
            $crate::__private::SerdeEntity(|| {
                #[allow(unused_imports, reason = "only a type without serde's traits needs it")]
                use $crate::__private::NoSerde as _;
                let make = $crate::__private::SerdeProbe::<$entity>::CODEC?;
                ::core::option::Option::Some(make(::core::any::TypeId::of::<$engine>(), $to, $from))
            })
        }
    };
}

#[cfg(not(feature = "serde"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __serde_entity {
    ($($unused:tt)*) => {};
}
