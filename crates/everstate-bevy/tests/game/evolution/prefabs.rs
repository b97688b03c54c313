//! Entities that are instances of a named bundle.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, record::Record};

use super::{Build, component};
use crate::fixture::{Chest, Disk, Look, Tag, chest, game_with};

component!(Lock "Lock" { code: u8 });
component!(Trap "Trap" { damage: u8 });

#[derive(Component, Debug, PartialEq)]
struct Mesh(u8);

fn tracking(app: &mut App) -> &mut App {
    app.track::<Chest>().track::<Lock>().track::<Trap>().track::<Tag>()
}

fn first(app: &mut App) -> &mut App {
    tracking(app)
        .prefab("rock", || Mesh(9))
        .prefab("chest", || (Chest { glow: 4, ..chest(10) }, Lock { code: 1 }, Mesh(1), Replicated))
}

fn two_chests() -> Disk {
    let disk = Disk::default();
    let mut build = Build::open(&disk, first);
    build.spawn("whole", (Prefab::new("chest"), chest(20)));
    let picked = build.spawn("picked", Prefab::new("chest"));
    build.world().entity_mut(picked).remove::<(Lock, Replicated)>();
    build.close();
    disk
}

#[test]
fn a_newer_prefab_adds_its_parts_and_what_was_removed_stays_removed() {
    let disk = two_chests();
    let newer = |app: &mut App| {
        let bundle = || {
            (
                Chest { glow: 5, ..chest(0) },
                Lock { code: 2 },
                Trap { damage: 3 },
                Mesh(2),
                Replicated,
            )
        };
        tracking(app).prefab("chest", bundle).prefab("rock", || Mesh(9));
    };
    for report in [&["Defaulted Trap in picked whole"][..], &[]] {
        let mut build = Build::open(&disk, move |app| (newer(app), app).1);
        assert_eq!(build.report(), report);
        assert_eq!(build.get("whole"), Some(&Chest { glow: 5, ..chest(20) }));
        assert_eq!([build.get("whole"), build.get("picked")], [Some(&Lock { code: 1 }), None]);
        assert_eq!(
            (build.get("picked"), build.get("picked")),
            (Some(&Trap { damage: 3 }), Some(&Mesh(2)))
        );
        assert_eq!(
            ["whole", "picked"].map(|key| build.get::<Replicated>(key).is_some()),
            [true, false]
        );
        build.close();
    }
    assert_eq!((disk.record("whole").prefab_id, &*disk.record("whole").prefab_name), (0, "chest"));
}

#[test]
fn a_removal_outlasts_a_build_whose_prefab_lacks_the_component() {
    let disk = two_chests();
    let mut build = Build::open(&disk, |app| app.track::<Chest>().prefab("chest", Chest::default));
    build.edit("picked", |chest: &mut Chest| chest.coins += 1);
    build.close();
    assert_eq!(Build::open(&disk, first).get::<Lock>("picked"), None);
}

#[test]
fn a_component_that_is_removed_as_it_spawns_stays_removed() {
    let disk = Disk::default();
    let mut build = Build::open(&disk, first);
    build.game.commands(build.server, |commands| {
        _ = commands.spawn((Prefab::new("chest"), Persistent)).remove::<Lock>()
    });
    build.close();
    let mut build = Build::open(&disk, first);
    assert_eq!(
        (build.game.all::<Mesh>(build.server).len(), build.game.all::<Lock>(build.server).len()),
        (1, 0)
    );
}

#[test]
fn a_prefab_is_found_by_id_or_name_and_otherwise_reported() {
    let disk = Disk::default();
    let cases = [
        ("a", 0, ""),
        ("b", 0, "chest"),
        ("c", Record::NO_PREFAB, "rock"),
        ("d", 2, ""),
        ("e", 0, "tree"),
    ];
    disk.import(cases.map(|(key, id, name)| {
        let mut record = Record::new(key);
        (record.prefab_id, record.prefab_name) = (id, name.into());
        record
    }));
    let before = disk.records().split_off(3);
    let mut build = Build::open(&disk, first);
    assert_eq!(
        ["a", "b", "c"].map(|key| build.get::<Prefab>(key).unwrap().name()),
        ["rock", "chest", "rock"]
    );
    assert_eq!(
        build.report()[1],
        "e: it is an instance of the prefab \"tree\", number 0, which this build does not have"
    );
    build.close();
    assert_eq!(disk.records().split_off(3), before);
}

#[test]
fn clients_get_the_parts_and_no_child_comes_twice() {
    let disk = Disk::default();
    let mut game = game_with(1, |app| {
        let parts = || children![Mesh(2), (Tag(2), Persistent, Replicated)];
        app.prefab("cart", move || (chest(1), Tag(1), Mesh(1), Persistent, Replicated, parts()));
    });
    let server = game.serve(disk.server());
    let cart = game[server].spawn(Prefab::new("cart")).remove::<Chest>().id();
    assert!(game[server].entity(cart).contains::<Mesh>());
    let server = game.restart(server, &disk);
    let client = game.join("a");
    game.run(2);
    for peer in [server, client] {
        let counts = [game.all::<Mesh>(peer), game.all::<Tag>(peer), game.all::<Chest>(peer)]
            .map(|found| found.len());
        assert_eq!(counts, [2, 2, 0]);
    }
    assert_eq!(disk.records().len(), 2);
}

#[test]
fn a_removed_component_stays_removed_though_another_requires_it() {
    #[derive(Component, Stateful, Default)]
    #[require(Lock)]
    struct Door(#[persist] u8);

    #[derive(Component, Stateful, Default)]
    #[require(Trap)]
    struct Curse(#[persist] u8);

    let register: fn(&mut App) -> &mut App = |app| {
        tracking(app).track::<Door>().track::<Curse>().prefab("door", || (Door(1), Trap::default()))
    };
    let disk = Disk::default();
    let mut build = Build::open(&disk, register);
    let door = build.spawn("it", (Prefab::new("door"), Curse(1)));
    build.world().entity_mut(door).remove::<(Lock, Trap)>();
    build.close();
    let build = Build::open(&disk, register);
    assert_eq!((build.get::<Lock>("it"), build.get::<Trap>("it")), (None, None));
}

#[test]
fn an_instance_that_is_unloaded_and_loaded_has_each_part_once() {
    let register: fn(&mut App) -> &mut App = |app| {
        let parts = || children![Mesh(2), (Tag(2), Persistent)];
        tracking(app).prefab("cart", move || (chest(1), Lock::default(), Mesh(1), parts()))
    };
    let mut build = Build::open(&Disk::default(), register);
    let cart = build.spawn("cart", Prefab::new("cart"));
    // The reference keeps a stand-in while the cart is away.
    build.spawn("owner", Chest { opened_by: Some(cart), ..chest(0) });
    build.world().entity_mut(cart).remove::<Lock>();
    for _ in 0..2 {
        build.game.unload(build.server, cart);
        build.game.run(3);
        assert_eq!(build.game.all::<Mesh>(build.server), []);
        assert_eq!(build.spawn("cart", Prefab::new("cart")), cart);
        let (game, server) = (&mut build.game, build.server);
        let all = [game.all::<Mesh>(server), game.all::<Tag>(server), game.all::<Lock>(server)];
        assert_eq!(all.map(|found| found.len()), [2, 1, 0]);
    }
}
