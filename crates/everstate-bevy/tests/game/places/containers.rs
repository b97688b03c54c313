use bevy_ecs::prelude::*;
use everstate_bevy::{place::MAX_NAME_SIZE, prelude::*, record::Record};

use super::{on_disk, reopen, watch};
use crate::fixture::{
    Chest, Look, Player, Tag, chest, coins_of,
    land::{self, At, CHUNK, Roam, at, chunk, middle, thing, walkers},
    log,
    site::{game_on_land, on_each_store},
    tags,
};

#[test]
fn each_kind_of_container_unloads_when_idle_and_comes_back_when_asked_for() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn((Tag(0), Persistent));
        game[server].spawn(thing(1, middle(-3)));
        game[server].spawn((thing(2, 5.0), InContainer::named("cellar")));
        game[server].spawn((thing(3, 5.0), InContainer::runtime(7)));
        game[server].spawn((thing(4, middle(2)), Scope::new("cave")));
        game[server].spawn((Tag(5), Persistent, Scope::new("cave")));
        game.run(30);
        assert_eq!(tags(game, server), [0, 1, 2, 3, 4, 5]);
        game.idle();
        assert_eq!(tags(game, server), [0]);
        assert_eq!(game.everstate(server).containers(), [Container::root()]);

        let server = site.restart(game, server);
        assert_eq!(game.take_log(server), ["+: 1"]);
        let all = [
            chunk(-3),
            Container::named("cellar"),
            Container::runtime(7),
            chunk(2).in_scope("cave"),
            Container::root().in_scope("cave"),
        ];
        for (tag, container) in (1..).zip(all) {
            game.pin(server, container.clone());
            assert_eq!(tags(game, server), Vec::from_iter(0..=tag));
            let entity = game.tagged(server, tag);
            assert_eq!(game.everstate(server).container(entity), Some(container));
        }
        let [far, cellar, cave] = [1, 2, 4].map(|tag| game.tagged(server, tag));
        assert_eq!(game.x(server, far), middle(-3));
        assert_eq!(game[server].get::<InContainer>(far), None);
        assert_eq!(game.get::<InContainer>(server, cellar), &InContainer::named("cellar"));
        assert_eq!(game.get::<Scope>(server, cave).name(), "cave");
    });
}

#[test]
fn the_game_is_told_once_of_each_load_and_of_an_empty_container_too() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn_batch([thing(1, middle(1)), thing(2, middle(1))]);
        game.idle();
        assert_eq!(game.take_log(server), ["+: 0", "+:c/1/0/0 0", "-:c/1/0/0"]);
        for x in [1, 2, 1, 2] {
            game.commands(server, |commands| commands.load_container(chunk(x)));
            game.step();
        }
        game.idle();
        assert_eq!(game.take_log(server), ["+:c/1/0/0 2", "+:c/2/0/0 0"]);
        game.commands(server, |commands| commands.release_container(chunk(2)));
        game.idle();
        assert_eq!(game.take_log(server), ["-:c/2/0/0"]);
    });
}

#[test]
fn memory_holds_only_the_chunks_around_a_player() {
    on_each_store(walkers, |game, site| {
        let setup = site.server().places(land::places().load_range(CHUNK));
        let server = game.serve(setup);
        game[server].spawn_batch((0..20).map(|x| thing(x, middle(x as i32))));
        game.idle();
        assert_eq!(tags(game, server), [0; 0]);
        let alice = game.join("alice");
        let player = game.meet(server, "player:alice");
        for x in [0, 1, 2, 9, 19] {
            game.walk(server, player, middle(x as i32));
            game.idle();
            let near = Vec::from_iter((0..20).filter(|other: &u32| other.abs_diff(x) <= 1));
            assert_eq!((tags(game, server), tags(game, alice)), (near.clone(), near));
        }
        game.close(alice);
        game.idle();
        assert_eq!(game.everstate(server).containers(), [Container::root()]);
        assert_eq!(site.records().len(), 21);
    });
}

#[test]
fn what_wanders_into_a_chunk_that_is_not_loaded_is_there_when_that_loads() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        let wolf = game[server].spawn(thing(1, middle(0))).id();
        game.run(3);
        game.walk(server, wolf, middle(1));
        game.edit::<Chest>(server, wolf).coins = 9;
        game.step();
        assert_eq!(tags(game, server), [0; 0]);
        // Its save has not landed yet.
        game.pin(server, chunk(1));
        let wolf = game.tagged(server, 1);
        assert_eq!((game.x(server, wolf), game.coins(server)), (middle(1), 9));
    });
}

#[test]
fn an_entity_changes_chunks_only_once_it_is_past_the_margin() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        [0, 1].into_iter().for_each(|x| game.pin(server, chunk(x)));
        let wolf = game[server].spawn(thing(1, 150.0)).id();
        for (x, expected) in [(150.0, 0), (169.0, 0), (171.0, 1), (151.0, 1), (149.0, 0)] {
            game.walk(server, wolf, x);
            game.step();
            assert_eq!(game.everstate(server).container(wolf), Some(chunk(expected)), "at {x}");
        }
    });
}

#[test]
fn a_reference_into_a_container_outlasts_its_unloading() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        let far = game[server].spawn(thing(1, middle(5))).id();
        game[server].spawn((Tag(2), Chest { opened_by: Some(far), ..chest(0) }, Persistent));
        game.idle();
        assert!(game[server].get::<Absent>(far).is_some());
        let server = site.restart(game, server);
        game.pin(server, chunk(5));
        let [far, sign] = [1, 2].map(|tag| game.tagged(server, tag));
        assert_eq!(game.get::<Chest>(server, sign).opened_by, Some(far));
    });
}

#[test]
fn a_process_that_has_never_seen_a_chunk_places_its_records_by_their_part_id() {
    on_each_store(watch, |game, site| {
        let (container, mut record) = (chunk(-4).in_scope("cave"), Record::new("rock"));
        (record.scope_key, record.container_id) = ("cave".into(), container.id().into());
        (record.part_id, record.position) = ("c/-4/0/0".into(), [10.0, 2.0, 3.0]);
        site.import([record]);
        let server = game.serve(site.server());
        game.commands(server, |commands| commands.load("rock"));
        let rock = game.meet(server, "rock");
        assert_eq!(game.get::<At>(server, rock).position, [10.0 - 4.0 * CHUNK, 2.0, 3.0]);
        assert_eq!(game.everstate(server).container(rock), Some(container));
    });
}

#[test]
fn a_container_whose_read_fails_is_reported_once_and_is_never_taken_for_empty() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn(thing(1, middle(1)));
        game.idle();
        game.take_log(server);
        site.faults("").set_failing(true);
        game.commands(server, |commands| commands.load_container(chunk(1)));
        game.run(90);
        assert_eq!(game.take_log(server), ["!:c/1/0/0 the store is failing, as the test asked"]);
        site.faults("").set_failing(false);
        game.run(30);
        assert_eq!(game.take_log(server), ["+:c/1/0/0 1"]);
    });
}

#[test]
fn a_player_whose_read_fails_is_refused_once_and_is_never_made_anew() {
    let more = |app: &mut _| {
        walkers(app);
        log(app, |failed: &LoadFailed| format!("{} {}", failed.key, failed.error));
        log(app, |loaded: &Loaded| format!("{} new: {}", loaded.key, loaded.is_new));
    };
    on_each_store(more, |game, site| {
        let (server, alice) = (game.serve(site.server()), game.join("alice"));
        let player = game.meet(server, "player:alice");
        game[server].entity_mut(player).insert(chest(7));
        game.close(alice);
        game.idle();
        game.take_log(server);

        site.faults("").set_failing(true);
        let alice = game.join("alice");
        game.run(60);
        site.faults("").set_failing(false);
        game.idle();
        assert_eq!(game.take_log(server), ["player:alice the store is failing, as the test asked"]);
        assert_eq!(game.all::<Player>(server), []);
        assert_eq!(coins_of(&site.record("player:alice")), Some(7));
        game.close(alice);
        game.join("alice");
        game.meet(server, "player:alice");
        assert_eq!(game.take_log(server), ["player:alice new: false"]);
    });
}

#[test]
fn a_name_that_no_store_can_hold_is_refused_and_loses_nothing() {
    let more = |app: &mut _| {
        watch(app);
        log(app, |refused: &WriteRefused| refused.cause.to_string());
    };
    on_each_store(more, |game, site| {
        let (server, longest) = (game.serve(site.server()), "é".repeat(MAX_NAME_SIZE / 2));
        game.take_log(server);
        game.commands(server, |commands| commands.load_container(Container::named("a\0")));
        game.step();
        assert!(game.take_log(server)[0].ends_with("cannot contain a NUL character"));

        let entity = game[server].spawn((thing(1, 0.0), Scope::new(format!("{longest}x")))).id();
        game.step();
        let log = game.take_log(server);
        assert!(log[0].contains("at most 512 bytes"), "{}", log[0]);
        game[server]
            .entity_mut(entity)
            .insert((Scope::new(&longest), InContainer::named(&longest)));
        game.idle();
        assert_eq!(tags(game, server), [0; 0]);
        game.pin(server, Container::named(&longest).in_scope(&longest));
        assert_eq!(tags(game, server), [1]);
    });
}

#[test]
fn an_entity_at_no_finite_position_is_kept() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        game[server].spawn(thing(1, f32::NAN));
        let [lost, far] = [2, 3].map(|tag| game[server].spawn(thing(tag, 1.0)).id());
        game.step();
        game[server].entity_mut(lost).insert(at(f32::INFINITY));
        game[server].entity_mut(far).insert(at(f32::MAX));
        game.step();
        let server = site.restart(game, server);
        let containers = Vec::from_iter(site.records().iter().filter_map(Record::container));
        containers.into_iter().for_each(|container| game.pin(server, container));
        assert_eq!(tags(game, server), [1, 2, 3]);
    });
}

#[test]
fn an_entity_that_was_put_in_a_chunk_stays_there_after_a_restart_whatever_its_pose() {
    let (mut game, disk, server) = on_disk(|_| {});
    game[server].spawn((thing(1, middle(3)), InContainer::chunk(Chunk::new(1, 0, 0))));
    let server = reopen(&mut game, server, &disk);
    game.pin(server, chunk(1));
    let entity = game.tagged(server, 1);
    game.walk(server, entity, middle(3) + 1.0);
    game.run(3);
    assert_eq!(tags(&mut game, server), [1]);
}

#[test]
fn a_container_that_waits_for_a_failing_checkpoint_is_reported() {
    let (mut game, disk, server) = on_disk(watch);
    game[server].spawn(thing(1, middle(1)));
    game.run(3);
    disk.faults.set_failing(true);
    game.idle();
    game.take_log(server);
    game.commands(server, |commands| commands.load_container(chunk(1)));
    game.run(60);
    assert_eq!(game.take_log(server), ["!:c/1/0/0 the store is failing, as the test asked"]);
    disk.faults.set_failing(false);
    game.run(30);
    assert_eq!(game.take_log(server), ["+:c/1/0/0 1"]);
}

#[test]
fn a_read_or_a_load_of_a_container_with_no_world_fails() {
    let mut game = game_on_land(1, |app| {
        watch(app);
        log(app, |_: &ReadFailed| "failed".into());
    });
    let server = game.add();
    game.commands(server, |commands| {
        commands.count_records(Selection::Scope(String::new()));
        commands.load_container(chunk(1));
    });
    game.run(3);
    assert_eq!(game.take_log(server).len(), 2);
}

#[test]
fn a_marker_has_each_chunk_generated_once() {
    let more = |app: &mut bevy_app::App| {
        app.add_observer(
            |on: On<ContainerLoaded>, markers: Query<&Tag>, mut commands: Commands| {
                if on.container.as_chunk().is_some() && markers.iter_many(&on.entities).count() == 0
                {
                    commands.spawn((Tag(1), Persistent, InContainer::of(&on.container)));
                }
            },
        );
    };
    on_each_store(more, |game, site| {
        let mut server = game.serve(site.server());
        for _ in 0..2 {
            [chunk(1), chunk(1).in_scope("cave")]
                .into_iter()
                .for_each(|container| game.pin(server, container));
            assert_eq!(tags(game, server), [1, 1]);
            server = site.restart(game, server);
        }
        let containers = Vec::from_iter(site.records().iter().filter_map(Record::container));
        assert!(containers.contains(&chunk(1)) && containers.contains(&chunk(1).in_scope("cave")));
    });
}
