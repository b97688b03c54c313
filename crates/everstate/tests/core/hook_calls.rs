//! The signatures that a hook can have, and what it counts as a change.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    fmt::Debug,
};

use everstate::{Cause, Notify, Stateful, Value, blob::EntityState};
use glam::Vec2;

use crate::fixture::{blob_of, entity, read, reload, write};

/// Gives the hook to a field, changes the field from "" to "a", and compares what the hook was told.
macro_rules! assert_told {
    ($(($($argument:ident: $ty:ty),*) => $told:expr;)*) => {$({
        #[derive(Stateful, Default)]
        struct Sign {
            #[persist(hook = exclusive)]
            front: String,
            #[persist(hook = shared)]
            back: String,
            told: RefCell<Vec<String>>,
        }

        #[allow(clippy::ptr_arg, reason = "it is one of the signatures")]
        impl Sign {
            fn exclusive(&mut self, $($argument: $ty),*) {
                self.shared($($argument),*);
            }

            fn shared(&self, $($argument: $ty),*) {
                self.told.borrow_mut().push(format!("{:?}", ($($argument,)*)));
            }
        }

        let (sign, _) = read::<Sign>(&blob_of(&[("Sign.front", b"\x02\0a"), ("Sign.back", b"\x02\0a")]));
        assert_eq!(sign.told.into_inner(), vec![format!("{:?}", $told); 2]);
    })*};
}

#[test]
fn a_method_takes_nothing_the_new_value_or_both_and_then_the_cause() {
    assert_told! {
        () => ();
        (new: String) => ("a",);
        (new: &String) => ("a",);
        (new: &str) => ("a",);
        (old: String, new: String) => ("", "a");
        (old: &String, new: &String) => ("", "a");
        (old: &str, new: &str) => ("", "a");
        (cause: Cause) => (Cause::Restore,);
        (new: String, cause: Cause) => ("a", Cause::Restore);
        (new: &String, cause: Cause) => ("a", Cause::Restore);
        (new: &str, cause: Cause) => ("a", Cause::Restore);
        (old: String, new: String, cause: Cause) => ("", "a", Cause::Restore);
        (old: &String, new: &String, cause: Cause) => ("", "a", Cause::Restore);
        (old: &str, new: &str, cause: Cause) => ("", "a", Cause::Restore);
    }
}

#[derive(Stateful, Default)]
struct Hand(#[persist(hook = self::count_cards)] Vec<u8>, usize);

fn count_cards(hand: &mut Hand, new: &[u8]) {
    hand.1 = new.len();
}

#[test]
fn a_longer_path_names_a_free_function() {
    assert_eq!(reload(&Hand(vec![1, 2], 0)).1, 2);
}

#[derive(Stateful, Default)]
struct Door<T> {
    #[persist(event = Opened)]
    open: bool,
    #[persist(event = Painted(new))]
    color: T,
    #[persist(event = Linked(old, new))]
    rooms: Vec<u8>,
}

#[test]
fn an_event_has_the_entity_the_cause_and_the_values_that_it_names() {
    let blob = write(&Door { open: true, color: 'r', rooms: vec![4] });
    let applied = EntityState::<()>::of(entity(7)).read(&blob, &mut [&mut Door::<char>::default()]);
    let [opened, painted, linked] = &applied.unwrap().events[..] else { panic!("three events") };
    let opened: &Opened<char> = opened.downcast_ref().unwrap();
    assert_eq!((opened.entity, opened.cause), (entity(7), Cause::Restore));
    assert_eq!(painted.downcast_ref::<Painted<char>>().unwrap().new, 'r');
    let linked: &Linked<char> = linked.downcast_ref().unwrap();
    assert_eq!((&linked.old, &linked.new), (&vec![], &vec![4]));
}

#[test]
fn an_event_can_hold_the_components_own_type() {
    #[derive(Stateful, Value, Default, Debug, PartialEq)]
    struct Folder(#[persist(event = Filled(new))] Vec<Self>);

    let (_, applied) = read::<Folder>(&write(&Folder(vec![Folder(vec![])])));
    assert_eq!(applied.events[0].downcast_ref::<Filled>().unwrap().new, [Folder(vec![])]);
}

#[test]
fn a_setter_notifies_once_the_field_holds_the_value() {
    struct Spy<'a>(&'a mut Vec<(usize, char)>);

    impl Notify<Door<char>> for Spy<'_> {
        fn notify(self, door: &mut Door<char>, index: usize) {
            self.0.push((index, door.color));
        }
    }

    let mut seen = Vec::new();
    Door::default().set_color('r', Spy(&mut seen));
    assert_eq!(seen, [(1, 'r')]);
}

#[derive(Stateful, Default)]
struct Watched<T> {
    #[persist(hook = notice)]
    value: T,
    has_changed: bool,
}

impl<T> Watched<T> {
    fn notice(&mut self) {
        self.has_changed = true;
    }
}

fn is_change<T: Value + Default>(old: T, new: T) -> bool {
    let mut live = Watched { value: old, has_changed: false };
    let blob = write(&Watched { value: new, has_changed: false });
    assert_eq!(EntityState::new().read(&blob, &mut [&mut live]).unwrap().failed, []);
    live.has_changed
}

#[derive(Value, Default, Debug)]
struct Via<T>(#[value(serde)] T);

#[track_caller]
fn assert_compares_floats<T: Value + Default + Debug>(wrap: fn(f32) -> T) {
    let other_nan = f32::from_bits(0xffc0_1234);
    assert!(!is_change(wrap(f32::NAN), wrap(other_nan)));
    assert!(!is_change(wrap(0.0), wrap(-0.0)));
    assert!(is_change(wrap(0.0), wrap(f32::NAN)));
    assert!(is_change(wrap(1.0), wrap(-1.0)));
}

#[test]
fn every_nan_is_equal_and_so_are_both_zeros_at_any_depth() {
    #[derive(Value, Default, Debug)]
    struct Body(Option<Box<f32>>);

    assert_compares_floats(|float| float);
    assert_compares_floats(f64::from);
    assert_compares_floats(Vec2::splat);
    assert_compares_floats(|float| vec![Body(Some(float.into()))]);
    assert_compares_floats(|float| HashMap::from([(1u8, [float]), (2, [float])]));
    assert_compares_floats(|float| Via(BTreeMap::from([(1u8, vec![float])])));
}

#[test]
fn the_order_of_a_hashed_collection_is_no_change() {
    let map = || (0..40u8).map(|key| (key, key)).collect::<HashMap<_, _>>();
    assert!(!is_change(map(), map()));
    assert!(!is_change(Via(map()), Via(map())));
    assert!(!is_change(map().into_keys().collect::<HashSet<_>>(), map().into_keys().collect()));
}
