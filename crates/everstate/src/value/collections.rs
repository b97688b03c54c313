//! Arrays, lists, sets and maps.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use smallvec::{Array, SmallVec};

use super::{ReadError, Reader, Type, Types, Value, Writer};

impl<E, T: Value<E>, const N: usize> Value<E> for [T; N] {
    fn describe(types: &mut Types) -> Type {
        Type::Array(T::describe(types).into(), N)
    }

    #[inline]
    fn write(&self, writer: &mut Writer<'_, E>) {
        T::write_items(self, writer);
    }

    #[inline]
    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        // Building an array on the stack takes several copies of it, so a large one would overflow the stack.
        if size_of::<Self>() > 256 {
            return Self::try_from(T::read_items(N, reader)?)
                .map_err(|_| ReadError::invalid("it holds an array of another length"));
        }
        let mut failure = None;
        let items: [Option<T>; N] = std::array::from_fn(|_| match failure {
            None => reader.read().map_err(|error| failure = Some(error)).ok(),
            Some(_) => None,
        });
        match failure {
            None => Ok(items.map(|item| item.expect("no item failed"))),
            Some(error) => Err(error),
        }
    }
}

macro_rules! slices {
    ($($slice:ty $(where [$($more:tt)*])?),*) => {$(
        impl<E, T: Value<E>, $($($more)*)?> Value<E> for $slice {
            fn describe(types: &mut Types) -> Type {
                Type::List(T::describe(types).into())
            }

            fn write(&self, writer: &mut Writer<'_, E>) {
                write_slice(self, writer);
            }

            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                reader.list().map(Self::from)
            }
        }
    )*};
}

slices!(Vec<T>, Box<[T]>, Arc<[T]>, SmallVec<A> where [A: Array<Item = T> + 'static]);

impl<E, T: Value<E> + Clone> Value<E> for Cow<'static, [T]> {
    fn describe(types: &mut Types) -> Type {
        Type::List(T::describe(types).into())
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        write_slice(self, writer);
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        reader.list().map(Self::Owned)
    }
}

fn write_slice<E, T: Value<E>>(items: &[T], writer: &mut Writer<'_, E>) {
    writer.length(items.len());
    writer.nested::<T>(items.len(), |writer| T::write_items(items, writer));
}

macro_rules! ordered {
    ($($collection:ident<T $(: $bound:ident)?>: $type:ident),*) => {$(
        impl<E, T: Value<E> $(+ $bound)?> Value<E> for $collection<T> {
            fn describe(types: &mut Types) -> Type {
                Type::$type(T::describe(types).into())
            }

            fn write(&self, writer: &mut Writer<'_, E>) {
                writer.length(self.len());
                writer.nested::<T>(self.len(), |writer| {
                    self.iter().for_each(|item| item.write(writer));
                });
            }

            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                reader.list::<T>().map(Self::from_iter)
            }
        }
    )*};
}

ordered!(VecDeque<T>: List, BTreeSet<T: Ord>: Set);

impl<E, T, S> Value<E> for HashSet<T, S>
where
    T: Value<E> + Eq + Hash,
    S: BuildHasher + Default + 'static,
{
    fn describe(types: &mut Types) -> Type {
        Type::Set(T::describe(types).into())
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        writer.set(self.iter());
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        reader.list::<T>().map(Self::from_iter)
    }
}

impl<E, K: Value<E> + Ord, V: Value<E>> Value<E> for BTreeMap<K, V> {
    fn describe(types: &mut Types) -> Type {
        Type::Map(K::describe(types).into(), V::describe(types).into())
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        writer.map_header(self.len());
        writer.nested::<(K, V)>(self.len(), |writer| {
            self.iter().for_each(|item| writer.map_item(item));
        });
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        let mut map = Self::new();
        reader.map(|key, value| match value {
            Some(value) => _ = map.insert(key, value),
            None => _ = map.remove(&key),
        })?;
        Ok(map)
    }
}

impl<E, K, V, S> Value<E> for HashMap<K, V, S>
where
    K: Value<E> + Eq + Hash,
    V: Value<E>,
    S: BuildHasher + Default + 'static,
{
    fn describe(types: &mut Types) -> Type {
        Type::Map(K::describe(types).into(), V::describe(types).into())
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        writer.map(self.iter());
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        let mut map = Self::default();
        reader.map(|key, value| match value {
            Some(value) => _ = map.insert(key, value),
            None => _ = map.remove(&key),
        })?;
        Ok(map)
    }
}
