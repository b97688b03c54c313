//! Entities below parents that are not saved.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{
    on_disk,
    players::{enter, inn},
    reopen,
};
use crate::fixture::{
    Look,
    land::{Roam, at, chunk, middle, thing},
    tags,
};

#[test]
fn a_player_who_leaves_aboard_an_unsaved_vehicle_returns_where_they_were() {
    let (mut game, _, server) = on_disk(inn);
    let (alice, player) = enter(&mut game, server);
    let mount = game[server].spawn((at(middle(4)), Replicated)).id();
    game[server].entity_mut(player).insert((ChildOf(mount), at(2.0)));
    game.run(3);
    game.walk(server, mount, middle(5));
    game.run(3);
    assert_eq!(game.everstate(server).container(player), Some(chunk(5)));
    game.close(alice);
    game.idle();
    let (_, player) = enter(&mut game, server);
    assert_eq!(game.x(server, player), middle(5) + 2.0);
}

#[test]
fn an_entity_under_an_unmarked_parent_is_in_the_chunk_where_it_stands() {
    let (mut game, _, server) = on_disk(|_| {});
    game.pin(server, chunk(5));
    let village = game[server].spawn(at(middle(5))).id();
    game[server].spawn((thing(1, 2.0), ChildOf(village)));
    game.idle();
    assert_eq!(tags(&mut game, server), [1]);
}

#[test]
fn cargo_on_an_unmarked_deck_is_restored_where_it_was_on_the_ship() {
    let (mut game, disk, server) = on_disk(|_| {});
    let ship = game[server].spawn(thing(1, middle(0))).id();
    let deck = game[server].spawn((at(30.0), ChildOf(ship))).id();
    game[server].spawn((thing(2, 1.0), Cargo, ChildOf(deck)));
    let server = reopen(&mut game, server, &disk);
    game.pin(server, chunk(0));
    let load = game.tagged(server, 2);
    assert_eq!((game.carrier(server, 2), game.x(server, load)), (Some(1), 31.0));
}

#[test]
fn cargo_stays_in_its_carriers_place_when_an_unmarked_parent_of_that_is_despawned() {
    let (mut game, _, server) = on_disk(|_| {});
    let (group, dock) = (game[server].spawn(()).id(), Container::named("dock").in_scope("sea"));
    let place = (Scope::new("sea"), InContainer::named("dock"));
    let ship = game[server].spawn((thing(1, 0.0), place, ChildOf(group))).id();
    let load = game[server].spawn((thing(2, 1.0), Cargo, ChildOf(ship))).id();
    game.save(server);
    assert_eq!(game.everstate(server).container(load), Some(dock.clone()));
    game[server].despawn(group);
    game.run(2);
    assert_eq!(game.everstate(server).container(load), Some(dock));
}

#[test]
fn a_scene_entity_below_the_root_of_its_level_gets_its_own_pose_back() {
    let (mut game, disk, mut server) = on_disk(|app| {
        app.add_observer(|_: On<WorldOpened>, mut commands: Commands| {
            commands.spawn((at(middle(2)), children![(thing(7, 1.0), SceneId(7))]));
        });
    });
    for x in [1.0, 2.0] {
        game.pin(server, chunk(2));
        let door = game.meet(server, "scene:7");
        assert_eq!(game.x(server, door), x);
        game.walk(server, door, x + 1.0);
        server = reopen(&mut game, server, &disk);
    }
    assert_eq!(disk.record("scene:7").position[0], middle(0) + 3.0);
}
