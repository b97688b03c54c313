//! indexmap's collections. They are written as lists, since their order is a part of their value.

use std::hash::{BuildHasher, Hash};

use indexmap::{IndexMap, IndexSet};

use super::{ReadError, Reader, Type, Types, Value, Writer};

impl<E, T, S> Value<E> for IndexSet<T, S>
where
    T: Value<E> + Eq + Hash,
    S: BuildHasher + Default + 'static,
{
    fn describe(types: &mut Types) -> Type {
        <Vec<T> as Value<E>>::describe(types)
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        writer.length(self.len());
        writer.nested::<T>(self.len(), |writer| self.iter().for_each(|item| writer.write(item)));
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        reader.list::<T>().map(Self::from_iter)
    }
}

impl<E, K, V, S> Value<E> for IndexMap<K, V, S>
where
    K: Value<E> + Eq + Hash,
    V: Value<E>,
    S: BuildHasher + Default + 'static,
{
    fn describe(types: &mut Types) -> Type {
        <Vec<(K, V)> as Value<E>>::describe(types)
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        writer.length(self.len());
        writer.nested::<(K, V)>(self.len(), |writer| {
            for (key, value) in self {
                writer.write(key);
                writer.write(value);
            }
        });
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        reader.list::<(K, V)>().map(Self::from_iter)
    }
}
