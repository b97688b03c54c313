//! Data that passes through a build which does not know it.

use std::collections::{BTreeMap, HashSet};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Build, component, saved};
use crate::fixture::Disk;

#[derive(Value, Default, Debug, Clone, PartialEq, Eq, Hash)]
struct Full {
    rune: String,
    id: u8,
    maker: Option<Entity>,
}

#[derive(Value, Default, Debug, Clone, PartialEq, Eq, Hash)]
struct Plain {
    id: u8,
}

fn full(id: u8, rune: &str) -> Full {
    Full { rune: rune.into(), id, maker: None }
}

#[test]
fn a_component_a_field_and_a_nested_field_survive_a_build_without_them() {
    component!(Pet "Pet" { follows: Option<Entity> });
    component!(X "Player" { level: u8, title: String, sword: Full, bag: Vec<Full> });
    component!(Y "Player" { level: u8, sword: Plain, bag: Vec<Plain> });

    let (disk, x) =
        (Disk::default(), |disk| Build::open(disk, |app| app.track::<X>().track::<Pet>()));
    let player = |smith, level, id| {
        let item = Full { maker: Some(smith), ..full(1, "fire") };
        X {
            level,
            title: "Sir".into(),
            bag: vec![full(2, "ice"), item.clone()],
            sword: Full { id, ..item },
        }
    };
    let mut build = x(&disk);
    let smith = build.spawn("smith", ());
    let owner = build.spawn("it", (player(smith, 1, 1), Pet { follows: Some(smith) }));
    build.spawn("dog", Pet { follows: Some(owner) });
    build.close();

    for round in 2..4 {
        let mut build = Build::of::<Y>(&disk);
        let kept = [
            "Pet in dog it",
            "Player.bag[].maker in it",
            "Player.bag[].rune in it",
            "Player.sword.maker in it",
            "Player.sword.rune in it",
            "Player.title in it",
        ];
        assert_eq!(build.report(), kept.map(|field| format!("Kept {field}")));
        build.edit("it", |player: &mut Y| (player.level, player.sword.id) = (round, round));
        build.close();
    }

    let mut build = x(&disk);
    let (smith, owner) = (build.find("smith"), build.find("it"));
    assert_eq!(build.get("it"), Some(&player(smith, 3, 3)));
    assert_eq!(
        [build.get("it"), build.get("dog")],
        [smith, owner].map(|target| Pet { follows: Some(target) }).each_ref().map(Some)
    );
    assert_eq!(build.report(), [""; 0]);
}

#[test]
fn a_list_that_changes_loses_its_unknown_fields_and_says_so() {
    component!(X "Bag" { items: Vec<Full> });
    component!(Y "Bag" { items: Vec<Plain> });

    let disk = saved(X { items: vec![full(1, "fire"), full(2, "ice")] });
    let mut build = Build::of::<Y>(&disk);
    build.report();
    build.edit("it", |bag: &mut Y| bag.items.reverse());
    assert_eq!(build.report(), ["Lost Bag.items[].maker in it", "Lost Bag.items[].rune in it"]);
    build.close();
    assert_eq!(Build::of::<X>(&disk).get("it"), Some(&X { items: vec![full(2, ""), full(1, "")] }));
}

#[test]
fn unknown_fields_stay_with_their_key_or_their_item() {
    component!(X "Bag" { map: BTreeMap<Entity, Full>, set: HashSet<Full> });
    component!(Y "Bag" { map: BTreeMap<Entity, Plain>, set: HashSet<Plain> });

    let disk = Disk::default();
    let mut build = Build::of::<X>(&disk);
    let [a, b, _] = ["a", "b", "c"].map(|key| build.spawn(key, ()));
    let map = [(a, full(1, "fire")), (b, full(2, "ice"))].into();
    build.spawn("it", X { map, set: [full(1, "fire"), full(2, "ice")].into() });
    build.close();

    let mut build = Build::of::<Y>(&disk);
    let [a, b, c] = ["a", "b", "c"].map(|key| build.find(key));
    build.edit("it", |bag: &mut Y| {
        bag.map = [(b, Plain { id: 9 }), (c, Plain { id: 1 })].into();
        bag.set = [Plain { id: 2 }, Plain { id: 3 }].into();
    });
    build.edit("it", |bag: &mut Y| _ = bag.map.insert(a, Plain { id: 1 }));
    build.close();

    let build = Build::of::<X>(&disk);
    let [a, b, c] = ["a", "b", "c"].map(|key| build.find(key));
    let map = [(a, full(1, "")), (b, full(9, "ice")), (c, full(1, ""))].into();
    assert_eq!(build.get("it"), Some(&X { map, set: [full(2, "ice"), full(3, "")].into() }));
}

#[test]
fn unknown_data_never_passes_to_what_takes_the_place_of_its_owner() {
    component!(X "Hero" { title: String, hand: Option<Full> });
    component!(Y "Hero" { hand: Option<Plain> });

    let stick = || Y { hand: Some(Plain { id: 2 }) };
    for (is_removed, title) in [(false, "Sir"), (true, "")] {
        let disk = saved(X { title: "Sir".into(), hand: Some(full(1, "fire")) });
        let mut build = Build::of::<Y>(&disk);
        let entity = build.find("it");
        match is_removed {
            true => _ = build.world().entity_mut(entity).remove::<Y>(),
            false => _ = build.world().entity_mut(entity).insert(Y { hand: None }),
        }
        build.game.step();
        build.world().entity_mut(entity).insert(stick());
        build.close();
        assert_eq!(
            Build::of::<X>(&disk).get("it"),
            Some(&X { title: title.into(), hand: Some(full(2, "")) })
        );
    }
}

#[test]
fn an_unknown_field_can_be_of_the_type_that_holds_it_or_encoded_by_hand() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    #[value(write = write, read = read)]
    struct Secret(Option<Entity>);

    impl Secret {
        fn write(&self, writer: &mut Writer) {
            writer.write(&(7u8, self.0));
        }

        fn read(reader: &mut Reader) -> Result<Self, ReadError> {
            reader.read().map(|(_, entity): (u8, _)| Self(entity))
        }
    }

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Node {
        secret: Secret,
        spare: Option<Box<Node>>,
        id: u8,
        next: Option<Box<Node>>,
    }

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Link {
        next: Option<Box<Link>>,
        id: u8,
    }

    component!(X "Chain" { head: Node });
    component!(Y "Chain" { head: Link });

    let chain = |target, id| {
        let leaf = Node { secret: Secret(Some(target)), id: 5, ..Node::default() };
        let next = Node { spare: Some(leaf.clone().into()), id, ..leaf.clone() };
        X { head: Node { next: Some(next.into()), ..leaf } }
    };
    let disk = Disk::default();
    let mut build = Build::of::<X>(&disk);
    let target = build.spawn("target", ());
    build.spawn("it", chain(target, 1));
    build.close();
    let mut build = Build::of::<Y>(&disk);
    build.edit("it", |chain: &mut Y| chain.head.next.as_mut().unwrap().id = 2);
    build.close();
    let build = Build::of::<X>(&disk);
    assert_eq!(build.get("it"), Some(&chain(build.find("target"), 2)));
}

#[test]
fn an_item_of_a_set_keeps_its_unknown_fields_when_its_target_dies() {
    #[derive(Value, Default, Debug, Clone, PartialEq, Eq, Hash)]
    struct Made {
        id: u8,
        maker: Option<Entity>,
    }

    component!(X "Bag" { set: HashSet<Full>, level: u8 });
    component!(Y "Bag" { set: HashSet<Made>, level: u8 });

    for does_the_set_change in [false, true] {
        let disk = Disk::default();
        let mut build = Build::of::<X>(&disk);
        let maker = Some(build.spawn("smith", ()));
        build.spawn("it", X { set: [Full { maker, ..full(1, "fire") }].into(), level: 0 });
        build.close();

        let mut build = Build::of::<Y>(&disk);
        let smith = build.find("smith");
        build.world().despawn(smith);
        build.game.step();
        build.edit("it", |bag: &mut Y| match does_the_set_change {
            true => _ = bag.set.insert(Made::default()),
            false => bag.level = 1,
        });
        build.close();
        assert!(Build::of::<X>(&disk).get::<X>("it").unwrap().set.contains(&full(1, "fire")));
    }
}

#[test]
fn a_key_that_changes_as_it_loads_loses_its_unknown_fields_and_says_so() {
    component!(X "Bag" { map: BTreeMap<Entity, Full> });
    component!(Y "Bag" { map: BTreeMap<Entity, Plain> });

    let disk = Disk::default();
    let mut build = Build::of::<X>(&disk);
    let doomed = build.spawn("doomed", ());
    build.spawn("it", X { map: [(doomed, full(1, "fire"))].into() });
    build.world().despawn(doomed);
    build.close();
    let report = Build::of::<Y>(&disk).report();
    assert!(report.contains(&"Lost Bag.map[].rune in it".to_owned()), "{report:?}");
}

#[test]
fn what_is_made_during_a_rollback_is_read_under_its_old_name() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Before {
        id: u8,
        name: String,
    }

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct After {
        id: u8,
        #[value(was = "name")]
        title: String,
    }

    component!(X "Pets" { all: BTreeMap<u8, After> });
    component!(Y "Pets" { all: BTreeMap<u8, Before> });

    let pet = |id, title: &str| (id, After { id, title: title.into() });
    let disk = saved(X { all: [pet(1, "Rex")].into() });
    let mut build = Build::of::<Y>(&disk);
    build.edit("it", |pets: &mut Y| _ = pets.all.insert(2, Before { id: 2, name: "Tom".into() }));
    build.close();
    let all = [pet(1, "Rex"), pet(2, "Tom")].into();
    assert_eq!(Build::of::<X>(&disk).get("it"), Some(&X { all }));
}

#[test]
fn an_edit_that_is_made_as_a_list_loads_is_saved() {
    component!(X "Bag" { items: Vec<Full> });
    component!(Y "Bag" { items: Vec<Plain> });

    let disk = saved(X { items: vec![full(1, "fire")] });
    let mut build = Build::open(&disk, |app| {
        app.track::<Y>().add_observer(|on: On<Add<Y>>, mut bags: Query<&mut Y>| {
            bags.get_mut(on.entity).unwrap().items.push(Plain { id: 2 });
        })
    });
    build.game.run(2);
    build.close();
    assert_eq!(Build::of::<X>(&disk).get::<X>("it").unwrap().items.len(), 2);
}

#[test]
fn an_unknown_chunk_keeps_the_version_that_wrote_it() {
    /// Declares a component that writes its build's version, to compare with the version that its reader reports.
    macro_rules! dial {
        ($type:ident, $version:literal) => {
            #[derive(Component, Stateful, Default)]
            #[stateful(name = "Dial", version = $version)]
            #[state(persist, write = write, read = read)]
            struct $type {
                is_read: bool,
            }

            impl $type {
                fn write(&self, writer: &mut Writer) {
                    writer.write::<u16>(&$version);
                }

                fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
                    self.is_read = true;
                    match (reader.read::<u16>()?, reader.version()) {
                        (written, told) if written == told => Ok(()),
                        other => Err(ReadError::invalid(format!("{other:?}"))),
                    }
                }
            }
        };
    }

    dial!(First, 2);
    dial!(Last, 4);
    component!(V2 "Dial", version = 2 {});
    component!(V3 "Dial", version = 3 {});
    component!(V4 "Dial", version = 4 {});
    component!(Tally "Tally" { saves: u8 });

    type Register = fn(&mut App) -> &mut App;
    let none: Register = |app| app;
    let raising: Register = |app| app.track::<V3>().migrate(|_: V2, _: &mut V3| {});
    let again: Register = |app| app.track::<V4>().migrate(|_: V3, _: &mut V4| {});
    let retiring: Register = |app| app.migrate(|_: V2, _: &mut Tally| {});
    let last: Register = |app| app.track::<Last>();
    let all: [&[Register]; 5] =
        [&[none], &[raising], &[raising, raising, none], &[raising, again], &[retiring, none]];
    for (case, between) in all.into_iter().enumerate() {
        let (folder, disk) = (tempfile::tempdir().unwrap(), Disk::default());
        for setup in [disk.server(), WorldSetup::server().file(folder.path().join("world"))] {
            let open = |register: Register| {
                Build::open_with(setup.clone(), move |app| register(app.track::<Tally>()))
            };
            let mut build = open(|app| app.track::<First>());
            build.spawn("it", (First::default(), Tally::default()));
            build.close();
            for &register in between.iter().chain(&[last, last]) {
                let mut build = open(register);
                let report = build.report();
                assert!(report.iter().all(|line| !line.starts_with("it:")), "{case}: {report:?}");
                build.edit("it", |tally: &mut Tally| tally.saves += 1);
                build.close();
            }
            assert!(open(last).get::<Last>("it").unwrap().is_read, "{case}");
        }
    }
}
