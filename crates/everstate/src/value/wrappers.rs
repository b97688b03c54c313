//! Options, boxes, tuples and references.

use std::marker::PhantomData;

use super::{Buffer, Handle, ReadError, Reader, Type, Types, Value, Writer};

impl<E, T: Value<E>> Value<E> for Option<T> {
    fn describe(types: &mut Types) -> Type {
        let mut buffer = Buffer::default();
        let none = buffer.encode(|writer| T::write_option(None, writer));
        let has_tag = none.is_ok_and(|none| none.bytes == [0]);
        Type::Option(Box::new(match T::describe(types) {
            // In a layout an optional string or reference has no tag, but a hand-written one does.
            inner @ (Type::String | Type::Reference) if has_tag => Type::Tuple(vec![inner]),
            inner => inner,
        }))
    }

    #[inline]
    fn write(&self, writer: &mut Writer<'_, E>) {
        T::write_option(self.as_ref(), writer);
    }

    #[inline]
    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        T::read_option(reader)
    }
}

/// A box leaves no trace in the bytes, so a field can gain or lose one.
impl<E, T: Value<E>> Value<E> for Box<T> {
    fn describe(types: &mut Types) -> Type {
        T::describe(types)
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        writer.nested::<T>(1, |writer| T::write(self, writer));
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        reader.nested::<T, _>(1, T::read).map(Self::new)
    }

    fn write_option(option: Option<&Self>, writer: &mut Writer<'_, E>) {
        match option {
            Some(boxed) => writer.nested::<T>(1, |writer| T::write_option(Some(boxed), writer)),
            None => writer.absent_box::<T>(),
        }
    }

    fn read_option(reader: &mut Reader<'_, E>) -> Result<Option<Self>, ReadError> {
        reader.optional_box()
    }
}

impl<E, T: ?Sized + 'static> Value<E> for PhantomData<T> {
    fn describe(_: &mut Types) -> Type {
        Type::Tuple(Vec::new())
    }

    fn write(&self, _: &mut Writer<'_, E>) {}

    fn read(_: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        Ok(Self)
    }
}

macro_rules! tuples {
    ($(($($field:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, reason = "the empty tuple has no field")]
        impl<E, $($field: Value<E>),*> Value<E> for ($($field,)*) {
            fn describe(types: &mut Types) -> Type {
                Type::Tuple(vec![$($field::describe(types)),*])
            }

            #[inline]
            fn write(&self, writer: &mut Writer<'_, E>) {
                $(self.$index.write(writer);)*
            }

            #[inline]
            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                Ok(($($field::read(reader)?,)*))
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, F 4)
    (A 0, B 1, C 2, D 3, F 4, G 5)
    (A 0, B 1, C 2, D 3, F 4, G 5, H 6)
    (A 0, B 1, C 2, D 3, F 4, G 5, H 6, I 7)
    (A 0, B 1, C 2, D 3, F 4, G 5, H 6, I 7, J 8)
    (A 0, B 1, C 2, D 3, F 4, G 5, H 6, I 7, J 8, K 9)
    (A 0, B 1, C 2, D 3, F 4, G 5, H 6, I 7, J 8, K 9, L 10)
    (A 0, B 1, C 2, D 3, F 4, G 5, H 6, I 7, J 8, K 9, L 10, M 11)
}

impl Handle {
    /// The value of a non-optional reference that has no target.
    pub const NONE: Self = Self { index: u32::MAX, generation: u32::MAX };
}

impl<E> Value<E> for Handle {
    fn describe(_: &mut Types) -> Type {
        Type::Reference
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        Self::write_option(Some(self), writer);
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        Ok(reader.reference()?.unwrap_or(Self::NONE))
    }

    fn write_option(option: Option<&Self>, writer: &mut Writer<'_, E>) {
        writer.reference(option.copied().filter(|&target| target != Self::NONE));
    }

    fn read_option(reader: &mut Reader<'_, E>) -> Result<Option<Self>, ReadError> {
        reader.reference()
    }
}
