//! Changes that need no code, or one attribute.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    fmt::Debug,
};

use bevy_ecs::prelude::*;
use everstate_bevy::{Bevy, prelude::*};

use super::{Build, component, saved};
use crate::fixture::Disk;
use crate::fixture::timeless;

#[derive(Component, Stateful)]
#[stateful(name = "Slot")]
struct Slot<T: Default + Send + Sync + 'static>(#[persist] T);

impl<T: Default + Send + Sync + 'static> Default for Slot<T> {
    fn default() -> Self {
        Self(T::default())
    }
}

/// Saves a value in a field, and loads it in a build where that field has another type.
fn reread<Old, New>(old: Old) -> Result<New, String>
where
    Old: Value<Bevy> + Default + Send + Sync,
    New: Value<Bevy> + Default + Clone + Send + Sync,
{
    let name = |record: &everstate_bevy::record::Record| {
        everstate_bevy::blob::entries(&record.state).unwrap()[0].name.to_owned()
    };
    // A generic component has its arguments in its name, so the record is given the new one.
    let mut record = saved(Slot(old)).record("it");
    let (from, to) = (name(&record), name(&saved(Slot(New::default())).record("it")));
    let payload = everstate_bevy::blob::entry(&record.state, &from).unwrap().to_vec();
    let size = |bytes: usize| u16::try_from(bytes).unwrap().to_le_bytes();
    record.state =
        [&[1, 1, 0], &size(to.len() + 1)[..], to.as_bytes(), &size(payload.len()), &payload]
            .concat();
    let layout =
        record.layout.unwrap().as_json().replace(&from[..from.len() - 2], &to[..to.len() - 2]);
    record.layout = Some(everstate_bevy::record::Layout::from_json(&layout).unwrap());
    let disk = Disk::default();
    disk.import([record]);
    let mut build = Build::of::<Slot<New>>(&disk);
    match build.game.all::<Slot<New>>(build.server).len() {
        0 => Err(build.report().remove(0).split_once(">.0").unwrap().1.to_owned()),
        _ => Ok(build.get::<Slot<New>>("it").unwrap().0.clone()),
    }
}

#[track_caller]
fn assert_becomes<Old, New>(old: Old, new: New)
where
    Old: Value<Bevy> + Default + Send + Sync,
    New: Value<Bevy> + Default + Clone + Debug + PartialEq + Send + Sync,
{
    assert_eq!(reread(old), Ok(new));
}

#[test]
fn numbers_keep_their_value_or_are_held_back() {
    assert_becomes(200u8, 200i16);
    assert_becomes(i8::MIN, -128i128);
    assert_becomes(u32::MAX, 4_294_967_295f64);
    assert_becomes(0.1f32, f64::from(0.1f32));
    assert_becomes(255u64, 255u8);
    assert_eq!(
        reread::<u64, u8>(256).unwrap_err(),
        " cannot be read: it was saved as u64 and holds 256, which does not fit in u8"
    );
    assert!(reread::<i8, u64>(-1).is_err() && reread::<u32, f32>((1 << 24) + 1).is_err());
    assert!(reread::<f64, f32>(0.1).is_err() && reread::<f32, u32>(1.0).is_err());
    assert!(reread::<u8, bool>(1).is_err() && reread::<Vec<u8>, String>(vec![]).is_err());
}

#[test]
fn a_value_can_gain_an_option_a_list_or_a_wrapper() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Coins(u64);

    assert_becomes(7u8, Some(7u16));
    assert_becomes(String::new(), Some(String::new()));
    assert_becomes("a".to_owned(), vec!["a".to_owned()]);
    assert_becomes(None::<String>, Vec::<String>::new());
    assert_becomes(Some(1u8), vec![1u8]);
    assert_becomes(None::<u8>, vec![None::<u8>]);
    assert_becomes(Vec::<u8>::new(), Some(Vec::<u8>::new()));
    assert_becomes([1u8, 2], vec![[1u8, 2]]);
    assert_becomes(vec![5u32], vec![Coins(5)]);
    assert_becomes(Coins(5), Some(5u64));
    assert!(reread::<Vec<u8>, Vec<Vec<u8>>>(vec![1, 2]).is_err());
    assert!(reread::<Option<u8>, u8>(None).is_err());
}

#[test]
fn a_wrapper_is_told_from_the_tuples_inside_it() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Wrapper<T>(T);

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Both<T>(T, u8);

    fn both_ways<T: Value<Bevy> + Default + Clone + Debug + PartialEq + Send + Sync>(value: T) {
        assert_becomes(value.clone(), Wrapper(value.clone()));
        assert_becomes(Wrapper(value.clone()), value);
    }

    both_ways(Both(Wrapper(1u8), 2));
    both_ways(BTreeMap::from([(1u8, 2u8)]));
    both_ways(vec![Wrapper(1u8), Wrapper(2)]);
    both_ways((1u8, 2u8));
}

#[test]
fn keys_that_become_equal_are_never_merged_in_silence() {
    #[derive(Value, Default, Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
    struct Old {
        below: BTreeSet<Old>,
        id: u8,
    }

    #[derive(Value, Default, Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
    #[value(dropped = "id")]
    struct New {
        below: BTreeSet<New>,
    }

    let twins = [1, 2].map(|id| Old { id, ..Old::default() });
    assert!(reread::<_, Vec<New>>(vec![Old { below: twins.into(), id: 0 }]).is_err());
    let recipes = BTreeMap::from([(vec![1u8, 2], 1u8), (vec![2, 1], 2)]);
    assert!(reread::<_, BTreeMap<BTreeSet<u8>, u8>>(recipes).is_err());
}

#[test]
fn one_collection_becomes_another() {
    assert_becomes([3u8, 1], VecDeque::from([3u16, 1]));
    assert_becomes(vec![3u8, 1, 3], HashSet::from([1u8, 3]));
    assert_becomes(BTreeSet::from([3u8, 1]), vec![1u8, 3]);
    assert_becomes(HashMap::from([(1u8, 2u8)]), BTreeMap::from([(1u32, Some(2u8))]));
    assert_becomes(BTreeMap::from([(1u8, 2u8), (3, 4)]), vec![(1u8, 2u8), (3, 4)]);
    assert_becomes(vec![(1u8, 2u8)], BTreeMap::from([(1u8, 2u8)]));
    assert!(reread::<_, BTreeMap<u8, u8>>(vec![(1u8, 2u8), (1, 3)]).is_err());
    assert!(reread::<_, [u8; 3]>(vec![1u8, 2]).is_err());
}

#[test]
fn a_new_nested_field_takes_the_nearest_default() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Old {
        id: u8,
    }

    #[derive(Value, Debug, Clone, PartialEq)]
    struct Lock {
        #[value(default = 1)]
        chosen: u8,
        id: u8,
        tries: u8,
    }

    impl Default for Lock {
        fn default() -> Self {
            Self { chosen: 2, id: 2, tries: 2 }
        }
    }

    #[derive(Value, Debug, Clone, PartialEq)]
    struct Bare {
        id: u8,
        label: String,
    }

    #[derive(Value, Debug, Clone, PartialEq)]
    struct Bound {
        id: u8,
        owner: Entity,
    }

    #[derive(Component, Stateful, Debug, PartialEq)]
    #[persist]
    struct Door {
        lock: Lock,
        spares: Vec<Lock>,
        bare: Option<Bare>,
    }

    impl Default for Door {
        fn default() -> Self {
            Self { lock: Lock { chosen: 3, id: 3, tries: 3 }, spares: vec![], bare: None }
        }
    }

    component!(OldDoor "Door" { lock: Old, spares: Vec<Old>, bare: Option<Old> });
    let disk = saved(OldDoor {
        lock: Old { id: 7 },
        spares: vec![Old { id: 8 }],
        bare: Some(Old { id: 9 }),
    });
    let door = Door {
        lock: Lock { chosen: 1, id: 7, tries: 3 },
        spares: vec![Lock { chosen: 1, id: 8, tries: 2 }],
        bare: Some(Bare { id: 9, label: String::new() }),
    };
    assert_eq!(Build::of::<Door>(&disk).get("it"), Some(&door));
    assert_eq!(
        reread::<_, Vec<Bound>>(vec![Old { id: 1 }]).unwrap_err(),
        "[].owner cannot be read: it was not saved, and has no default"
    );
}

#[test]
fn variants_go_by_name() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    enum Old {
        #[default]
        Idle,
        Walk {
            steps: u8,
            pace: u8,
        },
        Run,
        Swim,
    }

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    enum New {
        Fly,
        #[value(was = "Walk", was = "Run", dropped = "pace")]
        Go {
            to: Option<Entity>,
            steps: u32,
        },
        #[default]
        Idle,
    }

    assert_becomes(
        vec![Old::Idle, Old::Walk { steps: 3, pace: 1 }, Old::Run],
        vec![New::Idle, New::Go { to: None, steps: 3 }, New::Go { to: None, steps: 0 }],
    );
    assert_eq!(
        reread::<_, New>(Old::Swim).unwrap_err(),
        ".Swim cannot be read: this build has no such variant"
    );
}

#[test]
fn one_release_with_five_changes_equals_five_releases() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    enum OldJob {
        #[default]
        Idle,
        Haul(Option<Entity>),
    }

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    enum Job {
        #[default]
        Idle,
        Rest,
        Haul(Option<Entity>),
    }

    component!(V0 "Hero" { name: String, gold: u16, mood: u8, job: OldJob });
    component!(V1 "Hero" { name: String, level: u8, gold: u16, mood: u8, job: OldJob });
    component!(V2 "Hero" { #[persist(was = "name")] title: String, level: u8, gold: u16, mood: u8, job: OldJob });
    component!(V3 "Hero" { title: String, level: u8, gold: u64, mood: u8, job: OldJob });
    component!(V4 "Hero" { title: String, level: u8, gold: u64, job: OldJob });
    component!(V5 "Hero" { #[persist(was = "name")] title: String, level: u8, gold: u64, job: Job });

    let [at_once, stepwise] = [(); 2].map(|()| {
        let disk = Disk::default();
        let mut build = Build::of::<V0>(&disk);
        let job = OldJob::Haul(Some(build.spawn("cart", ())));
        build.spawn("it", V0 { name: "Ann".into(), gold: 60_000, mood: 4, job });
        build.close();
        disk
    });
    Build::of::<V1>(&stepwise).close();
    Build::of::<V2>(&stepwise).close();
    Build::of::<V3>(&stepwise).close();
    Build::of::<V4>(&stepwise).close();

    let mut reports = Vec::new();
    for disk in [&at_once, &stepwise, &at_once, &stepwise] {
        let mut build = Build::of::<V5>(disk);
        let job = Job::Haul(Some(build.find("cart")));
        assert_eq!(build.get("it"), Some(&V5 { title: "Ann".into(), level: 0, gold: 60_000, job }));
        reports.push(build.report());
        build.edit("it", |hero: &mut V5| hero.level = 1);
        build.edit("it", |hero: &mut V5| hero.level = 0);
        build.close();
    }
    let first = [
        "Converted Hero.gold in it",
        "Defaulted Hero.level in it",
        "Kept Hero.mood in it",
        "Converted Hero.title in it",
    ];
    assert_eq!(reports[0], first);
    assert_eq!(reports[2], ["Kept Hero.mood in it"]);
    assert_eq!(timeless(at_once.record("it")).state, timeless(stepwise.record("it")).state);
}

#[test]
fn a_renamed_component_starts_fresh_unless_it_gives_its_old_name() {
    component!(Old "Crate" { coins: u32 });
    component!(Fresh "Chest" { coins: u32 });
    component!(Renamed "Chest", was = "Box", was = "Crate" { #[persist(was = "cash", was = "coins")] gold: u32 });

    let disk = saved(Old { coins: 5 });
    let mut build = Build::of::<Fresh>(&disk);
    assert_eq!(
        (build.get::<Fresh>("it").cloned(), build.report()),
        (None, vec!["Kept Crate in it".into()])
    );
    build.close();
    assert_eq!(Build::of::<Renamed>(&disk).get("it"), Some(&Renamed { gold: 5 }));
}

#[test]
fn what_is_dropped_leaves_the_store() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct OldItem {
        id: u8,
        icon: String,
    }

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    #[value(dropped = "icon")]
    struct Item {
        id: u8,
    }

    component!(Old "Bag" { items: Vec<OldItem>, weight: u8 });
    component!(Pet "Pet" { age: u8 });
    component!(Bag "Bag", dropped = "weight" { items: Vec<Item> });

    let disk = Disk::default();
    let mut build = Build::open(&disk, |app| app.track::<Old>().track::<Pet>());
    build.spawn(
        "it",
        (Old { items: vec![OldItem { id: 1, icon: "a".into() }], weight: 2 }, Pet { age: 3 }),
    );
    build.close();

    let mut build = Build::open(&disk, |app| app.track::<Bag>().drop_component("Pet"));
    assert_eq!(
        build.report(),
        ["Dropped Bag.items[].icon in it", "Dropped Bag.weight in it", "Dropped Pet in it"]
    );
    build.close();
    let fresh = saved(Bag { items: vec![Item { id: 1 }] });
    let [record, fresh] = [disk, fresh].map(|disk| timeless(disk.record("it")));
    assert_eq!((record.state, record.layout), (fresh.state, fresh.layout));
}

#[test]
fn a_five_megabyte_field_is_saved_loaded_and_converted() {
    component!(Narrow "Map" { tiles: Vec<u8> });
    component!(Optional "Map" { tiles: Option<Vec<u8>> });

    let tiles: Vec<u8> = (0..5_000_000u32).map(|index| (index % 251) as u8).collect();
    let disk = saved(Narrow { tiles: tiles.clone() });
    assert!(Build::of::<Narrow>(&disk).get::<Narrow>("it").unwrap().tiles == tiles);
    assert!(Build::of::<Optional>(&disk).get::<Optional>("it").unwrap().tiles == Some(tiles));
}

#[test]
fn a_record_that_would_outgrow_a_blob_is_held_back() {
    component!(Narrow "Map" { a: Vec<u8>, b: Vec<u8> });
    component!(Wide "Map" { a: Vec<u8>, b: Vec<u128> });

    let disk = saved(Narrow { a: vec![0; 15 << 20], b: vec![0; 100_000] });
    let mut build = Build::of::<Wide>(&disk);
    assert!(build.report()[0].starts_with("it: it could not be saved again: the state takes 17"));
}

#[test]
fn a_reference_whose_target_is_gone_is_reported() {
    component!(Turret "Turret" { target: Option<Entity> });

    let disk = Disk::default();
    let mut build = Build::of::<Turret>(&disk);
    let (spark, doomed) = (build.world().spawn_empty().id(), build.spawn("doomed", ()));
    build.spawn("a", Turret { target: Some(spark) });
    build.spawn("b", Turret { target: Some(doomed) });
    build.spawn("c", Turret { target: None });
    build.world().despawn(doomed);
    build.close();
    assert_eq!(Build::of::<Turret>(&disk).report(), ["Dangling Turret.target in a b"]);
}

#[test]
fn the_deepest_value_is_converted() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Link<T> {
        number: T,
        next: Option<Box<Self>>,
    }

    fn chain<T: From<u8> + Default>() -> Link<T> {
        let link = |next, number| Link { number: T::from(number), next: Some(Box::new(next)) };
        (1..=128).fold(Link::default(), link)
    }

    assert_becomes(chain::<u8>(), chain::<u16>());
}

#[test]
fn a_conversion_takes_only_so_many_items_of_no_bytes() {
    let length = |count| reread::<_, Vec<Option<()>>>(vec![(); count]).map(|items| items.len());
    assert_eq!(length(1 << 20), Ok(1 << 20));
    let error = length((1 << 20) + 1).unwrap_err();
    assert!(error.contains("to convert"), "{error}");
}
