//! Leaving a state unloads, and deletes nothing.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_state::{app::StatesPlugin, prelude::*, state_scoped::DisableOnExit};
use bevy_transform::components::Transform;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{
    despawns::MemberOf,
    join, listed, on_each_save,
    relationships::{Followers, Follows, Inventory, ItemOf, relationships},
    restart, thing,
};
use crate::fixture::{Chest, Look, Tag, chest, log, tags};

#[derive(States, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Screen {
    #[default]
    Playing,
    Menu,
}

fn screens(app: &mut App) {
    app.add_plugins(StatesPlugin).init_state::<Screen>().track::<Transform>();
    relationships(app);
    log(app, |stop: &StopServer| format!("destroyed: {}", stop.is_destroyed));
}

fn closing(app: &mut App) {
    screens(app);
    app.add_systems(OnEnter(Screen::Menu), |mut commands: Commands| commands.close_world());
}

fn go_to_menu(game: &mut TestGame, server: Peer) {
    game[server].resource_mut::<NextState<Screen>>().set(Screen::Menu);
    game.run(3);
}

/// A ship at x = 100 with a mast, the player 100 and a barrel on it, and a gull and a chest that name it.
fn populate(game: &mut TestGame, server: Peer) -> Vec<Entity> {
    let player = game.tagged(server, 100);
    let world = &mut game[server];
    let ship = world.spawn((thing(1), Transform::from_xyz(100.0, 0.0, 0.0))).id();
    let barrel = world.spawn((thing(2), Cargo, Transform::from_xyz(5.0, 0.0, 0.0))).id();
    let mast = world.spawn(thing(3)).id();
    world.entity_mut(ship).add_children(&[mast, player, barrel]);
    let sword = world.spawn((thing(4), ItemOf(player))).id();
    let gull = world.spawn((thing(5), Follows(ship))).id();
    let hoard = world.spawn((thing(6), Chest { opened_by: Some(ship), ..chest(1) })).id();
    game.run(3);
    // This has not been swept when the state changes.
    game.edit::<Chest>(server, hoard).coins = 2;
    vec![ship, barrel, mast, player, sword, gull, hoard]
}

fn assert_whole(game: &mut TestGame, server: Peer) {
    join(game, "100");
    assert_eq!(tags(game, server), [1, 2, 3, 4, 5, 6, 100]);
    assert_eq!(listed::<Inventory>(game, server, 100), [4]);
    assert_eq!(listed::<Followers>(game, server, 1), [5]);
    let ship = game.tagged(server, 1);
    assert_eq!(game.only::<Chest>(server), Chest { opened_by: Some(ship), ..chest(2) });
    let barrel = game.tagged(server, 2);
    let aboard = if game[server].get::<ChildOf>(barrel).is_some() { 100.0 } else { 0.0 };
    assert_eq!(game.get::<Transform>(server, barrel).translation.x + aboard, 105.0);
}

#[test]
fn a_world_that_is_scoped_to_a_state_comes_back_whole() {
    on_each_save(closing, |game, save| {
        let server = game.serve(save());
        join(game, "100");
        for entity in populate(game, server) {
            game[server].entity_mut(entity).insert(DespawnOnExit(Screen::Playing));
        }
        go_to_menu(game, server);
        assert_eq!(game.take_log(server), ["destroyed: false"; 7]);
        let server = restart(game, server, save);
        assert_whole(game, server);
        assert_eq!(listed::<Children>(game, server, 1), [3, 100, 2]);
    });
}

#[test]
fn leaving_a_state_in_an_open_world_unloads_what_is_scoped_and_sets_players_down() {
    for closes in [false, true] {
        on_each_save(if closes { closing } else { screens }, |game, save| {
            let server = game.serve(save());
            join(game, "100");
            let ship = populate(game, server)[0];
            let key = game.everstate(server).key(ship).unwrap();
            game[server].entity_mut(ship).insert(DespawnOnEnter(Screen::Menu));
            go_to_menu(game, server);
            if !closes {
                assert_eq!(tags(game, server), [4, 5, 6, 100]);
                game.commands(server, |commands| commands.load(key));
                game.until(|game| tags(game, server).contains(&1));
                assert_eq!(listed::<Followers>(game, server, 1), [5]);
            }
            let server = restart(game, server, save);
            assert_whole(game, server);
        });
    }
}

fn clear_away(mut commands: Commands, all: Query<Entity, With<Tag>>) {
    for entity in &all {
        commands.entity(entity).try_despawn();
    }
}

#[test]
fn a_world_that_is_cleared_by_hand_on_the_way_to_the_menu_comes_back() {
    let clearing = |app: &mut App| {
        closing(app);
        app.add_systems(OnExit(Screen::Playing), clear_away);
    };
    on_each_save(clearing, |game, save| {
        let server = game.serve(save());
        join(game, "100");
        populate(game, server);
        go_to_menu(game, server);
        assert!(tags(game, server).is_empty());
        let server = restart(game, server, save);
        assert_whole(game, server);
    });
}

#[test]
fn a_despawn_in_a_change_of_state_deletes_if_the_world_stays_open() {
    let sinking = |app: &mut App| {
        screens(app);
        app.add_systems(
            OnExit(Screen::Playing),
            |mut commands: Commands, ships: Query<Entity, With<Followers>>| {
                for ship in &ships {
                    commands.entity(ship).insert(DespawnOnExit(Screen::Menu)).try_despawn();
                }
            },
        );
    };
    on_each_save(sinking, |game, save| {
        let server = game.serve(save());
        join(game, "100");
        populate(game, server);
        go_to_menu(game, server);
        assert_eq!(game.all::<Follows>(server), []);
        let server = restart(game, server, save);
        join(game, "100");
        assert_eq!(tags(game, server), [2, 4, 5, 6, 100]);
    });
}

#[test]
fn what_a_state_has_disabled_is_not_saved_so() {
    on_each_save(closing, |game, save| {
        let server = game.serve(save());
        game[server].spawn((thing(1), DisableOnExit(Screen::Playing))).with_child(thing(2));
        game.step();
        go_to_menu(game, server);
        assert!(tags(game, server).is_empty());
        let server = restart(game, server, save);
        assert_eq!(tags(game, server), [1, 2]);
    });
}

#[test]
fn clearing_by_hand_keeps_cargo_aboard_and_leaves_no_loot() {
    let clearing = |app: &mut App| {
        closing(app);
        app.add_systems(OnExit(Screen::Playing), |world: &mut World| {
            let mut all = Vec::from_iter(
                world.query::<(&Tag, Entity)>().iter(world).map(|(tag, entity)| (tag.0, entity)),
            );
            all.sort();
            all.into_iter().for_each(|(_, entity)| _ = world.try_despawn(entity));
        });
        app.add_observer(|stop: On<StopServer>, mut commands: Commands| {
            if stop.is_destroyed {
                commands.spawn(thing(50));
            }
        });
    };
    on_each_save(clearing, |game, save| {
        let server = game.serve(save());
        join(game, "100");
        populate(game, server);
        go_to_menu(game, server);
        let server = restart(game, server, save);
        assert_whole(game, server);
        assert_eq!(listed::<Children>(game, server, 1), [3, 100, 2]);
    });
}

#[test]
fn a_despawn_in_a_change_of_state_stands_though_the_world_closes_later_in_that_frame() {
    let dying = |app: &mut App| {
        screens(app);
        let close = |mut commands: Commands| commands.close_world();
        app.add_systems(OnEnter(Screen::Menu), clear_away);
        app.add_systems(bevy_app::Update, close.run_if(in_state(Screen::Menu)));
    };
    on_each_save(dying, |game, save| {
        let server = game.serve(save());
        game[server].spawn(thing(1));
        game.run(3);
        go_to_menu(game, server);
        let server = restart(game, server, save);
        assert!(tags(game, server).is_empty());
    });
}

#[test]
fn a_state_deletes_nothing_that_is_linked_to_what_it_takes() {
    type Link = fn(&mut EntityWorldMut<'_>, Entity);
    let links: [Link; 2] = [
        |entity, level| _ = entity.insert(ItemOf(level)),
        |entity, level| _ = entity.insert(MemberOf(level)),
    ];
    for link in links {
        on_each_save(screens, |game, save| {
            let server = game.serve(save());
            let level = game[server].spawn(DespawnOnExit(Screen::Playing)).id();
            link(game[server].spawn(thing(1)).with_child(thing(2)), level);
            game.run(3);
            go_to_menu(game, server);
            assert!(tags(game, server).is_empty());
            let server = restart(game, server, save);
            assert_eq!(tags(game, server), [1, 2]);
        });
    }
}
