//! A world on a file keeps its unloaded containers as columns, and behaves as one on a store of records does.

use std::{collections::HashMap, time::Duration};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::{
    blob,
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};
use fastrand::Rng;

use crate::{
    files::{format::sections, records},
    fixture::{
        Chest, Disk, Look, Tag, chest, game_with,
        land::{self, Roam},
        log, seeds, timeless,
    },
};

const CHUNKS: i32 = 4;

fn install(app: &mut App) {
    app.track::<Transform>().place_by_transform();
    app.prefab("crate", || chest(5)).prefab("barrel", || (chest(6), ServerDriven));
    log(app, |counted: &RecordsCounted| format!("{} records", counted.count));
}

fn places() -> Places {
    let places = land::places().idle_time(Duration::from_millis(100));
    places.origin(&Container::named("inn"), Pose::at([3.0, 0.0, 9.0]))
}

fn container(random: &mut Rng) -> Container {
    match random.i32(0..CHUNKS + 2) {
        CHUNKS => Container::named("inn"),
        x if x > CHUNKS => land::chunk(0).in_scope("crypt"),
        x => land::chunk(x),
    }
}

/// A position that a chunk's origin can be taken from and added to again with no rounding.
fn somewhere(random: &mut Rng) -> Transform {
    Transform::from_xyz(land::middle(random.i32(0..CHUNKS)), 0.0, f32::from(random.u8(..8)) / 4.0)
}

fn in_play(game: &mut TestGame, server: Peer) -> Vec<(u32, Entity)> {
    let mut query = game[server].query::<(&Tag, Entity)>();
    let mut all = Vec::from_iter(query.iter(&game[server]).map(|(tag, entity)| (tag.0, entity)));
    all.sort();
    all
}

fn spawn(world: &mut World, tag: u32, others: &[(u32, Entity)], random: &mut Rng) {
    let other = |random: &mut Rng| random.choice(others).map(|other| other.1);
    let (target, parent) = (other(random).filter(|_| random.bool()), other(random));
    let items = vec!["x".repeat(random.usize(..40)); random.usize(..2)];
    let mut entity = world.spawn((Tag(tag), somewhere(random), Persistent));
    if random.bool() {
        entity.insert(Chest { opened_by: target, items, ..chest(tag) });
    }
    match (random.u8(..8), parent) {
        (0 | 1, Some(parent)) => {
            entity.insert((ChildOf(parent), Transform::from_xyz(0.0, 1.0, 0.0)))
        }
        (2, Some(parent)) => entity.insert((ChildOf(parent), Cargo, Transform::IDENTITY)),
        (3, _) => entity.insert(InContainer::of(&container(random))),
        (4, _) => entity.insert(Replicated),
        _ => &mut entity,
    };
    if let Some(name) = random.choice([None, Some("crate"), Some("barrel")]).flatten() {
        entity.insert(Prefab::new(name));
    }
}

/// Plays a seeded script, and returns what was in play and what was counted after each step.
fn play(seed: u64, setup: impl Fn() -> WorldSetup) -> Vec<String> {
    let (mut game, mut random, mut seen) =
        (game_with(seed, install), Rng::with_seed(seed), Vec::new());
    let mut server = game.serve(setup().places(places()));
    for step in 0..60 {
        let (all, place) = (in_play(&mut game, server), container(&mut random));
        let one = random.choice(&all).map(|one| one.1);
        let root = one.filter(|&one| game[server].get::<ChildOf>(one).is_none());
        match random.u8(..16) {
            0..4 => game.commands(server, |commands| commands.load_container(place)),
            4..8 => (0..6)
                .for_each(|index| spawn(&mut game[server], step * 6 + index, &all, &mut random)),
            8 | 9 => game.commands(server, |commands| commands.release_container(place)),
            10 if let Some(root) = root => {
                _ = game[server].entity_mut(root).insert(somewhere(&mut random))
            }
            11 if let Some(one) = one => _ = game[server].despawn(one),
            12 if let Some(one) = one.filter(|&one| game[server].get::<Cargo>(one).is_some()) => {
                game.unload(server, one)
            }
            13 if random.bool() => {
                game.commands(server, |commands| commands.retire_container(place))
            }
            14 => {
                game.close(server);
                server = game.serve(setup().places(places()));
            }
            _ => game.commands(server, |commands| {
                commands.count_records(Selection::Containers(vec![place]))
            }),
        }
        // A save takes longer on one than on the other, so whatever is idle has to unload before the next step.
        game.run(24);
        game.save(server);
        let tags = Vec::from_iter(in_play(&mut game, server).into_iter().map(|(tag, entity)| {
            let world = &game[server];
            let parent = world.get::<ChildOf>(entity).and_then(|of| world.get::<Tag>(of.parent()));
            (
                tag,
                world.get::<Transform>(entity).map(|own| own.translation),
                parent.map(|tag| tag.0),
            )
        }));
        seen.push(format!("{step}: {tags:?} {:?}", game.take_log(server)));
    }
    game.close(server);
    seen
}

/// Describes each record, with tags for keys. A reference to a deleted entity counts as none.
fn contents(records: Vec<Record>) -> Vec<String> {
    let tag = |record: &Record| format!("{:?}", blob::entry(&record.state, "Tag.0"));
    let tags =
        HashMap::<_, _>::from_iter(records.iter().map(|record| (record.key.clone(), tag(record))));
    let mut lines = Vec::from_iter(records.into_iter().map(timeless).map(|record| {
        let names = [&record.key, &record.parent_key, &record.carrier_key].map(|key| tags.get(key));
        let targets = Vec::from_iter(record.references.iter().filter_map(|reference| tags.get(&reference.key)));
        let values = ["Chest.coins", "Chest.items"].map(|entry| blob::entry(&record.state, entry));
        let Record { prefab_name, replicated, server_driven, part_id, layout, .. } = &record;
        format!("{names:?} {targets:?} {values:?} {:?} {part_id} {prefab_name} {replicated} {server_driven} {layout:?}", record.location())
    }));
    lines.sort();
    lines
}

#[test]
fn a_world_on_a_file_equals_one_on_a_store() {
    for seed in 0..seeds() {
        let (folder, disk) = (tempfile::tempdir().unwrap(), Disk::default());
        let path = folder.path().join("world");
        let on_file = play(seed, || WorldSetup::server().file(&path));
        for (file, store) in on_file.iter().zip(play(seed, || disk.server())) {
            assert_eq!(*file, store, "seed {seed}");
        }
        let [file, store] = [records(&path), disk.records()].map(contents);
        assert_eq!(file.len(), store.len(), "seed {seed}");
        file.iter().zip(&store).for_each(|(file, store)| assert_eq!(file, store, "seed {seed}"));
    }
}

#[test]
fn a_container_stays_in_columns_while_it_is_unloaded_and_through_a_restart() {
    let (folder, mut game) = (tempfile::tempdir().unwrap(), game_with(1, install));
    let path = folder.path().join("world");
    let setup = || WorldSetup::server().file(&path).places(places());
    let mut server = game.serve(setup());
    let cart =
        (Tag(1), Prefab::new("crate"), Transform::from_xyz(land::middle(2), 0.0, 0.0), Persistent);
    game[server].spawn(cart).with_child((Tag(2), Transform::IDENTITY, Cargo));
    game.run(3);
    game.idle();
    for tag in 3..5 {
        assert_eq!(game.all::<Transform>(server), []);
        game[server].spawn((Tag(tag), Persistent));
        game.close(server);
        let blocks = sections(&std::fs::read(&path).unwrap()).concat();
        assert!(
            !String::from_utf8_lossy(&blocks).contains("Key\":"),
            "some entity is a whole record"
        );
        assert_eq!(records(&path).len(), tag as usize);
        server = game.serve(setup());
    }
}

#[test]
fn a_reference_to_a_scene_entity_that_has_no_record_is_saved() {
    let (folder, mut game) = (tempfile::tempdir().unwrap(), game_with(1, install));
    let path = folder.path().join("world");
    let server = game.serve(WorldSetup::server().file(&path).places(places()));
    let gate = game[server].spawn((SceneId(7), Tag(1), InContainer::named("far"))).id();
    game[server].spawn((Chest { opened_by: Some(gate), ..chest(1) }, Persistent));
    game.run(3);
    game.close(server);
    let [record] = records(&path).try_into().unwrap();
    assert_eq!(record.references[0].key, "scene:7");
}

#[test]
fn a_packed_reference_to_a_scene_entity_that_is_destroyed_meanwhile_loads_as_none() {
    let mut game = game_with(1, install);
    let server = game.serve(WorldSetup::server().places(places()));
    let gate = game[server].spawn((SceneId(7), Tag(1))).id();
    game[server].spawn((
        Chest { opened_by: Some(gate), ..chest(1) },
        InContainer::named("inn"),
        Persistent,
    ));
    game.idle();
    game[server].despawn(gate);
    game.run(2);
    game.pin(server, Container::named("inn"));
    assert_eq!(game.only::<Chest>(server).opened_by, None);
}

#[test]
fn a_reference_in_columns_keeps_its_targets_birth() {
    let (folder, disk, mut game) =
        (tempfile::tempdir().unwrap(), Disk::default(), game_with(1, install));
    let (server, path) = (game.serve(disk.server().places(places())), folder.path().join("world"));
    game.commands(server, |commands| commands.load_or_spawn("mayor", Tag(1)));
    let mayor = game.meet(server, "mayor");
    game[server].spawn((Chest { opened_by: Some(mayor), ..chest(1) }, Persistent));
    game.commands(server, |commands| commands.save_world(SaveFile::to(&path)));
    game.close(server);
    let references = |records: Vec<Record>| {
        Vec::from_iter(records.into_iter().flat_map(|record| record.references))
    };
    let saved = references(records(&path));
    assert!(saved[0].birth > Some(0) && saved == references(disk.records()), "{saved:?}");
}
