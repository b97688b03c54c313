//! The kinds of type that can be a component, and the names of their entries.

use std::{collections::BTreeMap, marker::PhantomData};

use everstate::{Stateful, Value, blob::EntityState};

use crate::fixture::{Chest, blob_of, names, read, reload, write};

#[test]
fn a_tuple_struct_names_its_fields_by_position() {
    #[derive(Stateful, Default, Debug, PartialEq)]
    struct Span(#[persist] u8, u8, #[persist] u8);

    assert_eq!(write(&Span(1, 2, 3)), blob_of(&[("Span.0", &[1]), ("Span.2", &[3])]));
    assert_eq!(reload(&Span(1, 2, 3)), Span(1, 0, 3));
}

#[test]
fn an_attribute_on_the_type_covers_each_field_that_is_not_skipped() {
    #[derive(Stateful, Value, Default, Debug, PartialEq)]
    #[persist]
    struct Stats {
        level: u8,
        #[value(skip)]
        cached: u8,
        #[persist(name = "xp")]
        experience: u8,
    }

    let stats = Stats { level: 1, cached: 2, experience: 3 };
    assert_eq!(write(&stats), blob_of(&[("Stats.level", &[1]), ("Stats.xp", &[3])]));
}

#[test]
fn a_marker_has_no_entry() {
    #[derive(Stateful, Default)]
    #[persist]
    struct Locked;

    assert_eq!(write(&Locked), [1, 0, 0]);
}

#[test]
fn an_enum_is_one_field() {
    #[derive(Stateful, Value, Default, Debug, PartialEq)]
    #[persist(was = "state")]
    enum Task {
        #[default]
        Idle,
        Walk {
            steps: u8,
        },
        Then(Box<Self>, Vec<Self>),
    }

    let walk = || Task::Walk { steps: 9 };
    assert_eq!(write(&walk()), blob_of(&[("Task.value", &[1, 0, 0, 0, 9])]));
    assert_eq!(read::<Task>(&blob_of(&[("Task.state", &[1, 0, 0, 0, 9])])).0, walk());
    let plan = Task::Then(walk().into(), vec![Task::Idle, walk()]);
    assert_eq!(reload(&plan), plan);
}

#[test]
fn raw_identifiers_lose_their_prefix() {
    #[derive(Stateful, Default)]
    #[expect(non_camel_case_types)]
    struct r#match {
        #[persist(hook = r#fn)]
        r#type: u8,
        #[persist(hook = r#fn)]
        _hidden: u8,
        calls: u8,
    }

    impl r#match {
        fn r#fn(&mut self) {
            self.calls += 1;
        }
    }

    let saved = r#match { r#type: 1, _hidden: 0, calls: 0 };
    assert_eq!(names(&write(&saved)), ["match.type", "match._hidden"]);
    assert_eq!(reload(&saved).calls, 1);
}

#[test]
fn there_is_no_limit_of_64_fields() {
    macro_rules! wide {
        ($($field:ident)*) => {
            #[derive(Stateful, Default, Debug, PartialEq)]
            #[persist]
            struct Wide { $($field: String,)* }

            fn named() -> Wide {
                Wide { $($field: stringify!($field).to_owned(),)* }
            }
        };
    }
    wide!(
        a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 c0 c1 c2 c3 c4 c5 c6 c7 c8 c9
        d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 e0 e1 e2 e3 e4 e5 e6 e7 e8 e9 f0 f1 f2 f3 f4 f5 f6 f7 f8 f9
        g0 g1 g2 g3 g4 g5 g6 g7 g8 g9
    );

    let (mut state, mut wide) = (EntityState::new(), named());
    assert_eq!(names(&state.write(&[&wide]).unwrap()).len(), 70);
    assert_eq!(reload(&wide), wide);
    wide.g9.clear();
    assert!(state.is_dirty(&[&wide]));
}

#[derive(Stateful)]
#[stateful(was = "Counter")]
struct Stat<Kind = u8>(#[persist] u8, PhantomData<Kind>);

impl<Kind> Default for Stat<Kind> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

#[test]
fn a_generic_name_has_its_arguments_without_their_paths() {
    fn name<Kind: 'static>() -> String {
        names(&write(&Stat::<Kind>::default()))[0].to_owned()
    }
    struct Local;

    assert_eq!(name::<u8>(), "Stat<u8>.0");
    assert_eq!(name::<Local>(), "Stat<Local>.0");
    assert_eq!(name::<BTreeMap<String, [Chest; 2]>>(), "Stat<BTreeMap<String, [Chest; 2]>>.0");
    assert_eq!(name::<(Chest, fn(Chest) -> u8)>(), "Stat<(Chest, fn(Chest) -> u8)>.0");
}

#[test]
fn the_old_name_of_a_generic_type_has_its_arguments_too() {
    let blob = blob_of(&[("Counter<u8>.0", &[1]), ("Counter<Chest>.0", &[2])]);
    let (mut small, mut large) = <(Stat<u8>, Stat<Chest>)>::default();
    EntityState::new().read(&blob, &mut [&mut small, &mut large]).unwrap();
    assert_eq!((small.0, large.0), (1, 2));
}

#[test]
fn fields_can_have_generic_types_and_sizes() {
    #[derive(Stateful, Default, Debug, PartialEq)]
    #[stateful(name = "Grid")]
    struct Rows<T: Copy, const N: usize>(#[persist] Vec<[T; N]>)
    where
        T: Ord;

    #[derive(Stateful, Default, Debug, PartialEq)]
    #[persist]
    enum Slot<T> {
        #[default]
        Empty,
        Full(T),
    }

    let rows = Rows(vec![[1u8, 2]]);
    assert_eq!(write(&rows), blob_of(&[("Grid<u8, 2>.0", &[1, 0, 1, 2])]));
    assert_eq!(reload(&rows), rows);
    assert_eq!(write(&Slot::Full(true)), blob_of(&[("Slot<bool>.value", &[1, 0, 0, 0, 1])]));
    assert_eq!(reload(&Slot::Full(true)), Slot::Full(true));
}
