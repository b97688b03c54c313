//! The ways in which a level places its scene entities, and what play does to them.

use bevy_app::App;
use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{
    on_disk,
    players::{enter, inn},
    reopen,
    scenes::level,
    with_no_store,
};
use crate::fixture::{
    Chest, Look, Tag, chest,
    land::{self, Roam, at, chunk, middle, thing},
    site::game_on_land,
    tags,
};

/// In play or not.
fn scene_entities(game: &mut TestGame, server: Peer) -> usize {
    game[server].query_filtered::<&SceneId, Allow<Disabled>>().iter(&game[server]).count()
}

/// Places a chest 7 each time that the chunk 1 loads.
fn streamed_level(app: &mut App) {
    app.add_observer(|on: On<ContainerLoaded>, mut commands: Commands| {
        if on.container == chunk(1) {
            commands.spawn((thing(7, middle(1)), SceneId(7)));
        }
    });
}

#[cfg(feature = "files")]
fn quicksave(game: &mut TestGame, server: Peer) -> impl Fn(&mut TestGame) + use<> {
    let folder = tempfile::tempdir().unwrap();
    game.commands(server, |commands| commands.save_world(SaveFile::to(folder.path().join("slot"))));
    game.run(5);
    move |game| {
        game.commands(server, |commands| {
            commands.load_world(LoadFile::at(folder.path().join("slot")))
        });
        game.run(20);
    }
}

#[test]
#[cfg(feature = "files")]
fn a_level_that_is_torn_down_when_its_container_unloads_survives_a_quickload() {
    let (mut game, server) = with_no_store(|app| {
        streamed_level(app);
        app.add_observer(
            |on: On<ContainerUnloaded>,
             level: Query<Entity, (With<SceneId>, Allow<Disabled>)>,
             mut commands: Commands| {
                if on.container == chunk(1) {
                    level.iter().for_each(|entity| commands.entity(entity).despawn());
                }
            },
        );
    });
    game.pin(server, chunk(1));
    game.meet(server, "scene:7");
    quicksave(&mut game, server)(&mut game);
    assert_eq!(tags(&mut game, server), [7]);
}

#[test]
fn a_level_that_is_placed_at_each_load_piles_nothing_up_with_no_store() {
    let (mut game, server) = with_no_store(streamed_level);
    for _ in 0..4 {
        game.pin(server, chunk(1));
        game.meet(server, "scene:7");
        game.commands(server, |commands| commands.release_container(chunk(1)));
        game.idle();
    }
    assert!(scene_entities(&mut game, server) <= 1, "{}", scene_entities(&mut game, server));
}

#[test]
#[cfg(feature = "files")]
fn a_player_returns_aboard_a_scene_entity_with_no_store() {
    let folder = tempfile::tempdir().unwrap();
    let setup = WorldSetup::server().places(land::places()).file(folder.path().join("world"));
    let mut game = game_on_land(1, |app: &mut App| {
        inn(app);
        streamed_level(app);
    });
    let server = game.serve(setup.clone());
    let (_, player) = enter(&mut game, server);
    game.pin(server, chunk(1));
    let lift = game.meet(server, "scene:7");
    game[server].entity_mut(player).insert((ChildOf(lift), at(2.0), Tag(5)));
    game.step();
    game.close(server);
    let server = game.serve(setup);
    enter(&mut game, server);
    assert_eq!(game.carrier(server, 5), Some(7));
}

#[test]
fn a_part_that_the_level_gives_a_scene_entity_is_there_once_after_each_restart() {
    let (mut game, disk, mut server) = on_disk(|app| {
        app.add_observer(|_: On<WorldOpened>, mut commands: Commands| {
            commands.spawn((Tag(7), SceneId(7), children![(Tag(8), chest(8), Persistent)]));
        });
    });
    for _ in 0..2 {
        game.meet(server, "scene:7");
        server = reopen(&mut game, server, &disk);
    }
    game.meet(server, "scene:7");
    assert_eq!(tags(&mut game, server), [7, 8]);
}

#[test]
fn a_replicated_child_of_a_scene_entity_sleeps_and_wakes_with_it() {
    let (mut game, _, server) = on_disk(|_| {});
    game[server].spawn((thing(7, middle(1)), SceneId(7), children![(Tag(8), Replicated)]));
    for _ in 0..2 {
        game.pin(server, chunk(1));
        game.meet(server, "scene:7");
        assert_eq!(tags(&mut game, server), [7, 8]);
        game.commands(server, |commands| commands.release_container(chunk(1)));
        game.idle();
    }
}

#[test]
fn a_component_that_was_taken_off_a_scene_entity_stays_off() {
    let (mut game, disk, server) = on_disk(level);
    game.pin(server, chunk(1));
    let entity = game.meet(server, "scene:7");
    game[server].entity_mut(entity).remove::<Chest>();
    let server = reopen(&mut game, server, &disk);
    game.pin(server, chunk(1));
    game.meet(server, "scene:7");
    assert_eq!(game.coins(server), 0);
}

#[test]
#[cfg(feature = "files")]
fn a_quickload_brings_back_a_scene_entity_that_was_destroyed_since() {
    let (mut game, server) = with_no_store(streamed_level);
    game.pin(server, chunk(1));
    let door = game.meet(server, "scene:7");
    let quickload = quicksave(&mut game, server);
    game[server].despawn(door);
    game.step();
    quickload(&mut game);
    assert_eq!(tags(&mut game, server), [7]);
}

#[test]
#[cfg(feature = "files")]
fn a_quickload_resets_a_scene_entity_that_was_first_met_since() {
    let (mut game, server) = with_no_store(level);
    let quickload = quicksave(&mut game, server);
    game.pin(server, chunk(1));
    let door = game.meet(server, "scene:7");
    game.edit::<Chest>(server, door).coins = 0;
    game.step();
    quickload(&mut game);
    assert_eq!((tags(&mut game, server), game.coins(server)), (vec![7], 7));
}

#[test]
fn a_retired_scope_leaves_no_scene_entities_behind() {
    let (mut game, _, server) = on_disk(|_| {});
    game.pin(server, Container::root().in_scope("cave"));
    game[server].spawn((chest(5), SceneId(1), Scope::new("cave")));
    game.meet(server, "scene:1@cave");
    game.commands(server, |commands| commands.retire_scope("cave"));
    game.idle();
    assert_eq!(scene_entities(&mut game, server), 0);
}

#[test]
fn a_scene_entity_that_a_player_has_picked_up_is_still_theirs_when_they_return() {
    let (mut game, disk, server) = on_disk(|app| {
        inn(app);
        level(app);
    });
    let (_, player) = enter(&mut game, server);
    game.pin(server, chunk(1));
    let sword = game.meet(server, "scene:7");
    game[server].entity_mut(sword).insert((Cargo, ChildOf(player), at(1.0)));
    game.step();
    let server = reopen(&mut game, server, &disk);
    let (_, player) = enter(&mut game, server);
    game.pin(server, chunk(1));
    game.run(5);
    let sword = game.tagged(server, 7);
    assert_eq!(scene_entities(&mut game, server), 0);
    let parent = game[server].get::<ChildOf>(sword).map(ChildOf::parent);
    assert_eq!((parent, game.x(server, sword)), (Some(player), 1.0));
}

#[test]
fn an_entity_that_is_given_a_scene_id_a_frame_late_is_there_once() {
    let (mut game, disk, mut server) = on_disk(|_| {});
    for _ in 0..2 {
        let door = game[server].spawn((Tag(7), Persistent)).id();
        game.step();
        game[server].entity_mut(door).insert(SceneId(7));
        game.run(5);
        assert_eq!(tags(&mut game, server), [7]);
        server = reopen(&mut game, server, &disk);
    }
}
