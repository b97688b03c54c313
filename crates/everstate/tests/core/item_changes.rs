//! What an item hook is told, given a collection's old and new value.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
};

use everstate::{
    Cause, ItemChange,
    ItemChange::{Changed, Inserted, Removed},
    Stateful, Value,
    blob::EntityState,
};
use fastrand::Rng;

use crate::fixture::{reload, write};

/// Defines a function that gives the changes between two values of a collection.
macro_rules! changes {
    ($($name:ident<$($parameter:ident $(: $bound:path)?),*>($collection:ty) -> $change:ty;)*) => {$(
        fn $name<$($parameter: Value + Send + Sync $(+ $bound)?),*>(
            old: $collection,
            new: $collection,
        ) -> Vec<$change> {
            #[derive(Stateful)]
            struct Holder<$($parameter),*>(#[persist(item_event = Told)] $collection);

            impl<$($parameter),*> Default for Holder<$($parameter),*> {
                fn default() -> Self {
                    Self(Default::default())
                }
            }

            let applied = EntityState::new().read(&write(&Holder(new)), &mut [&mut Holder(old)]);
            applied.unwrap().events.pop().map_or(Vec::new(), |event| {
                let told = event.downcast::<Told<$($parameter),*>>().unwrap();
                assert!(!told.changes.is_empty());
                told.changes
            })
        }
    )*};
}

changes! {
    of_list<T>(Vec<T>) -> ItemChange<usize, T>;
    of_queue<T>(VecDeque<T>) -> ItemChange<usize, T>;
    of_sorted_map<V>(BTreeMap<u16, V>) -> ItemChange<u16, V>;
    of_hashed_map<V>(HashMap<u16, V>) -> ItemChange<u16, V>;
    of_sorted_set<T: Ord>(BTreeSet<T>) -> ItemChange<T>;
    of_hashed_set<T: Key>(HashSet<T>) -> ItemChange<T>;
}

trait Key: Eq + std::hash::Hash {}

impl Key for char {}

/// How many changes lead from `old` to `new`, having checked that they do.
#[track_caller]
fn count(old: &[u32], new: &[u32]) -> usize {
    let changes = of_list(old.to_vec(), new.to_vec());
    // They come front to back, so the list is what is done and then what is left.
    let (mut done, mut left) = (Vec::new(), old.iter().copied());
    for &change in &changes {
        done.extend(left.by_ref().take(change.key() - done.len()));
        assert_eq!(done.len(), *change.key());
        if let Removed { old, .. } | Changed { old, .. } = change {
            assert_eq!(left.next(), Some(old));
        }
        if let Inserted { new, .. } | Changed { new, .. } = change {
            done.push(new);
        }
    }
    done.extend(left);
    assert!(done == new, "the changes do not give the new list");
    changes.len()
}

fn edit_distance(old: &[u32], new: &[u32]) -> usize {
    let mut row = Vec::from_iter(0..=new.len());
    for (index, old) in old.iter().enumerate() {
        let above = std::mem::replace(&mut row, vec![index + 1]);
        for (at, new) in new.iter().enumerate() {
            row.push((above[at] + usize::from(old != new)).min(above[at + 1].min(row[at]) + 1));
        }
    }
    row[new.len()]
}

fn list(random: &mut Rng, length: usize, kinds: u32) -> Vec<u32> {
    (0..length).map(|_| random.u32(..kinds)).collect()
}

fn edited(random: &mut Rng, list: &[u32], edits: usize, kinds: u32) -> Vec<u32> {
    let mut list = list.to_vec();
    for _ in 0..edits {
        let at = random.usize(..=list.len());
        match random.u8(..3) {
            0 if at < list.len() => list[at] = random.u32(..kinds),
            1 if at < list.len() => _ = list.remove(at),
            _ => list.insert(at, random.u32(..kinds)),
        }
    }
    list
}

#[test]
fn a_lists_changes_give_the_new_list_and_are_the_fewest_up_to_32() {
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let kinds = random.choice([2, 3, 20, 1000]).unwrap();
        let (length, edits) = (random.usize(..120), random.choice([1, 3, 10, 40, 150]).unwrap());
        let old = list(&mut random, length, kinds);
        let mut lists = [edited(&mut random, &old, edits, kinds), old];
        random.shuffle(&mut lists);
        let [old, new] = &lists;
        let (count, fewest) = (count(old, new), edit_distance(old, new));
        let equal = old.iter().zip(new).filter(|(old, new)| old == new).count();
        let most = if fewest <= 32 { fewest } else { old.len().max(new.len()) - equal };
        assert!(count <= most, "seed {seed}: {count} changes, and {most} would do");
    }
}

#[test]
fn one_edit_in_ten_thousand_is_one_change() {
    let old = Vec::from_iter(0..10_000u32);
    let mut new = old.clone();
    new.insert(5000, 7);
    assert_eq!(of_list(old.clone(), new.clone()), [Inserted { key: 5000, new: 7 }]);
    assert_eq!(of_queue(new.into(), old.into()), [Removed { key: 5000, old: 7 }]);
}

#[test]
fn slots_that_are_filled_among_empty_ones_are_changed_in_place() {
    let mut new = vec![None; 1000];
    (new[10], new[500]) = (Some('a'), Some('b'));
    let filled = |key, item| Changed { key, old: None, new: Some(item) };
    assert_eq!(of_list(vec![None; 1000], new), [filled(10, 'a'), filled(500, 'b')]);
}

#[test]
fn scattered_edits_and_long_runs_cost_about_what_was_done() {
    for kinds in [2, 20, u32::MAX] {
        let mut random = Rng::with_seed(kinds.into());
        let old = list(&mut random, 10_000, kinds);
        assert!(count(&old, &edited(&mut random, &old, 8, kinds)) <= 8);
        assert!(count(&old, &edited(&mut random, &old, 200, kinds)) <= 220);
        let scrolled = [&old[500..], &list(&mut random, 500, kinds)].concat();
        assert!(count(&old, &edited(&mut random, &scrolled, 8, kinds)) <= 1100, "{kinds} kinds");
    }
}

/// A quadratic search would take a billion steps over each of these.
#[test]
fn long_lists_with_little_in_common_are_compared_quickly() {
    const LENGTH: u32 = 30_000;
    let mut random = Rng::with_seed(1);
    let mut noise = || list(&mut random, LENGTH as usize, 4);
    let cycle = |period| Vec::from_iter((0..LENGTH).map(|index| index % period));
    let reversed = Vec::from_iter((0..LENGTH).rev());
    for (old, new) in [(noise(), noise()), (cycle(LENGTH), reversed), (cycle(50), cycle(51))] {
        assert!(count(&old, &new) <= LENGTH as usize);
    }
}

#[test]
fn a_maps_changes_are_its_removals_and_then_the_rest_each_in_order() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let [old, new] = [(); 2].map(|()| {
            let entries = (0..random.u8(..30)).map(|_| (random.u16(240..270), random.u8(..2)));
            BTreeMap::from_iter(entries)
        });
        let gone = old.iter().filter(|(key, _)| !new.contains_key(key));
        let rest = new.iter().filter_map(|(&key, &new)| match old.get(&key) {
            None => Some(Inserted { key, new }),
            Some(&old) => (old != new).then_some(Changed { key, old, new }),
        });
        let mut expected =
            Vec::from_iter(gone.map(|(&key, &old)| Removed { key, old }).chain(rest));
        assert_eq!(of_sorted_map(old.clone(), new.clone()), expected);
        expected
            .sort_by_key(|change| (!matches!(change, Removed { .. }), change.key().to_le_bytes()));
        assert_eq!(of_hashed_map(HashMap::from_iter(old), HashMap::from_iter(new)), expected);
    }
}

#[test]
fn a_sets_item_is_the_key() {
    let (old, new) = (['b', 'c', 'd'], ['a', 'c']);
    let removed = |key| Removed { key, old: () };
    let expected = [removed('b'), removed('d'), Inserted { key: 'a', new: () }];
    assert_eq!(of_sorted_set(old.into(), new.into()), expected);
    assert_eq!(of_hashed_set(old.into(), new.into()), expected);
}

#[test]
fn every_nan_is_equal_and_so_are_both_zeros() {
    let (old, new) = ([f32::NAN, 0.0, 1.0], [f32::from_bits(0xffc0_1234), -0.0, 2.0]);
    assert_eq!(of_list(old[..2].to_vec(), new[..2].to_vec()), []);
    assert_eq!(of_list(old.to_vec(), new.to_vec()), [Changed { key: 2, old: 1.0, new: 2.0 }]);
    let [old, new] = [old, new].map(|floats| (0..).zip(floats).collect());
    assert_eq!(of_hashed_map(old, new), [Changed { key: 2, old: 1.0, new: 2.0 }]);
}

#[test]
fn a_method_runs_for_each_item_and_the_items_need_no_other_trait() {
    #[derive(Value)]
    struct Card(char);

    #[derive(Stateful, Default)]
    struct Table {
        #[persist(item_hook = by_value)]
        hand: Vec<Card>,
        #[persist(item_hook = by_reference)]
        pile: Box<[Card]>,
        told: RefCell<Vec<(usize, char, Cause)>>,
    }

    impl Table {
        fn by_value(&mut self, change: ItemChange<usize, Card>) {
            self.by_reference(&change, Cause::Set);
        }

        fn by_reference(&self, change: &ItemChange<usize, Card>, cause: Cause) {
            let Inserted { key, new } = change else { panic!("a restore only inserts") };
            self.told.borrow_mut().push((*key, new.0, cause));
        }
    }

    let table =
        Table { hand: vec![Card('a'), Card('b')], pile: [Card('c')].into(), ..Table::default() };
    let expected = [(0, 'a', Cause::Set), (1, 'b', Cause::Set), (0, 'c', Cause::Restore)];
    assert_eq!(reload(&table).told.into_inner(), expected);
}
