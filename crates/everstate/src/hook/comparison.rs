//! Finds the items that differ between two values of a collection, by their bytes.

use std::{cmp::Ordering, marker::PhantomData};

use foldhash::HashMap;

use super::{
    ItemChange,
    alignment::{Step, align},
};
use crate::value::{Buffer, Handle, Value};

/// Compares two values of a collection. Each method takes the old items and then the new.
#[doc(hidden)]
#[derive(Debug)]
pub struct Comparison<'a, E> {
    /// The entities that have arrived or left, sorted. An item that refers to one counts as changed.
    moved: &'a [Handle],
    buffer: Buffer,
    engine: PhantomData<fn() -> E>,
}

/// The order in which the changes to a map or a set are given.
#[derive(Clone, Copy)]
enum Order {
    Own,
    Bytes,
}

impl<'a, E> Comparison<'a, E> {
    pub(super) fn new(moved: &'a [Handle]) -> Self {
        Self { moved, buffer: Buffer::canonical(), engine: PhantomData }
    }

    pub fn lists<T: Value<E>>(mut self, [old, new]: [Vec<T>; 2]) -> Vec<ItemChange<usize, T>> {
        let spellings = [self.spell(&old), self.spell(&new)];
        let mut numbers = HashMap::default();
        let [old_numbers, new_numbers] = spellings.each_ref().map(|items| {
            Vec::from_iter((0..items.len()).map(|index| {
                let next = numbers.len() as u32;
                *numbers.entry(items.get(index)).or_insert(next)
            }))
        });
        let (mut old, mut new, mut key) = (old.into_iter(), new.into_iter(), 0);
        let mut changes = Vec::new();
        for step in align(&old_numbers, &new_numbers) {
            let old = (step != Step::Insert).then(|| old.next()).flatten();
            let new = (step != Step::Remove).then(|| new.next()).flatten();
            if step != Step::Keep || spellings[1].has_moved[key] {
                changes.extend(change(key, old, new));
            }
            key += usize::from(step != Step::Remove);
        }
        changes
    }

    pub fn sorted_maps<K: Value<E>, V: Value<E>>(
        self,
        maps: [Vec<(K, V)>; 2],
    ) -> Vec<ItemChange<K, V>> {
        self.maps(maps, Order::Own)
    }

    pub fn hashed_maps<K: Value<E>, V: Value<E>>(
        self,
        maps: [Vec<(K, V)>; 2],
    ) -> Vec<ItemChange<K, V>> {
        self.maps(maps, Order::Bytes)
    }

    pub fn sorted_sets<T: Value<E>>(self, sets: [Vec<T>; 2]) -> Vec<ItemChange<T>> {
        self.maps(sets.map(as_map), Order::Own)
    }

    pub fn hashed_sets<T: Value<E>>(self, sets: [Vec<T>; 2]) -> Vec<ItemChange<T>> {
        self.maps(sets.map(as_map), Order::Bytes)
    }

    /// Returns the changes between two maps, with the removals first.
    fn maps<K: Value<E>, V: Value<E>>(
        mut self,
        maps: [Vec<(K, V)>; 2],
        order: Order,
    ) -> Vec<ItemChange<K, V>> {
        let [old_keys, new_keys] =
            maps.each_ref().map(|map| self.spell(map.iter().map(|(key, _)| key)));
        let [old_values, new_values] =
            maps.each_ref().map(|map| self.spell(map.iter().map(|(_, value)| value)));
        let (mut removed, mut rest) = (Vec::new(), Vec::new());
        for pair in join(&old_keys, &new_keys) {
            match pair {
                (Some(old), Some(new))
                    if old_values.get(old) == new_values.get(new)
                        && !(new_keys.has_moved[new] || new_values.has_moved[new]) => {}
                (_, None) => removed.push(pair),
                _ => rest.push(pair),
            }
        }
        if let Order::Own = order {
            removed.sort_unstable();
            rest.sort_unstable_by_key(|&(_, new)| new);
        }
        let [mut old, mut new] = maps.map(|map| Vec::from_iter(map.into_iter().map(Some)));
        let take = |(old_index, new_index): (Option<usize>, Option<usize>)| {
            let (old_key, old) = old_index.and_then(|index| old[index].take()).unzip();
            let (new_key, new) = new_index.and_then(|index| new[index].take()).unzip();
            change(new_key.or(old_key)?, old, new)
        };
        removed.into_iter().chain(rest).filter_map(take).collect()
    }

    fn spell<'v, T: Value<E>>(&mut self, items: impl IntoIterator<Item = &'v T>) -> Spellings {
        let mut spellings = Spellings { bytes: Vec::new(), bounds: vec![0], has_moved: Vec::new() };
        for item in items {
            // The whole field was encoded before, so an item fails only if its encoding is nondeterministic.
            let encoded = self.buffer.encode(|writer| item.write(writer)).unwrap_or_default();
            spellings.bytes.extend_from_slice(encoded.bytes);
            for link in encoded.links {
                let parts = [link.offset, link.target.index, link.target.generation];
                spellings.bytes.extend(parts.into_iter().flat_map(u32::to_be_bytes));
            }
            spellings.bounds.push(spellings.bytes.len());
            let mut links = encoded.links.iter();
            let has_moved = links.any(|link| self.moved.binary_search(&link.target).is_ok());
            spellings.has_moved.push(has_moved);
        }
        spellings
    }
}

/// For each item of a collection, bytes that are equal if the items are: its encoding, then its targets.
struct Spellings {
    bytes: Vec<u8>,
    bounds: Vec<usize>,
    /// For each item: whether it refers to an entity that has arrived or left.
    has_moved: Vec<bool>,
}

impl Spellings {
    fn len(&self) -> usize {
        self.has_moved.len()
    }

    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.bounds[index]..self.bounds[index + 1]]
    }
}

/// The old and the new index of every key, in the order of the keys' bytes.
fn join(old: &Spellings, new: &Spellings) -> impl Iterator<Item = (Option<usize>, Option<usize>)> {
    let [mut left, mut right] = [old, new].map(|keys| {
        let mut indices = Vec::from_iter(0..keys.len());
        indices.sort_by_key(|&index| keys.get(index));
        indices.into_iter().peekable()
    });
    std::iter::from_fn(move || {
        let first = match (left.peek(), right.peek()) {
            (Some(&left), Some(&right)) => old.get(left).cmp(new.get(right)),
            (None, None) => return None,
            _ => Ordering::Equal,
        };
        Some((left.next_if(|_| first.is_le()), right.next_if(|_| first.is_ge())))
    })
}

fn change<K, V>(key: K, old: Option<V>, new: Option<V>) -> Option<ItemChange<K, V>> {
    match (old, new) {
        (Some(old), Some(new)) => Some(ItemChange::Changed { key, old, new }),
        (Some(old), None) => Some(ItemChange::Removed { key, old }),
        (None, new) => new.map(|new| ItemChange::Inserted { key, new }),
    }
}

fn as_map<T>(set: Vec<T>) -> Vec<(T, ())> {
    set.into_iter().map(|item| (item, ())).collect()
}
