//! What a hook on the items of a collection is told.

/// What happened to one item of a list, a map or a set.
///
/// | Field | Type | `key` |
/// |---|---|---|
/// | A list of `T` | `ItemChange<usize, T>` | The index, once the changes before this one have been applied |
/// | A map from `K` to `V` | `ItemChange<K, V>` | The key |
/// | A set of `T` | `ItemChange<T>` | The item itself |
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ItemChange<K, V = ()> {
    /// It is new. In a list, the items from its index on have moved up.
    Inserted {
        /// Where it is.
        key: K,
        /// Its value.
        new: V,
    },
    /// It is gone. In a list, the items after it have moved down.
    Removed {
        /// Where it was.
        key: K,
        /// Its last value.
        old: V,
    },
    /// It has another value, or an entity that it refers to has arrived or left.
    Changed {
        /// Where it is.
        key: K,
        /// The value that it had.
        old: V,
        /// The value that it has.
        new: V,
    },
}

impl<K, V> ItemChange<K, V> {
    /// The index, the key, or the item of a set.
    pub fn key(&self) -> &K {
        let (Self::Inserted { key, .. } | Self::Removed { key, .. } | Self::Changed { key, .. }) =
            self;
        key
    }
}
