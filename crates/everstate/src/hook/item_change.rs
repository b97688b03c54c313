//! The argument of a hook on the items of a collection.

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
    /// The item is new. In a list, the items from its index on have moved up.
    Inserted {
        /// The item's index or key.
        key: K,
        /// The item's value.
        new: V,
    },
    /// The item is gone. In a list, the items after it have moved down.
    Removed {
        /// The index or key that the item had.
        key: K,
        /// The item's last value.
        old: V,
    },
    /// The item has another value, or an entity that it refers to has arrived or left.
    Changed {
        /// The item's index or key.
        key: K,
        /// The item's previous value.
        old: V,
        /// The item's current value.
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
