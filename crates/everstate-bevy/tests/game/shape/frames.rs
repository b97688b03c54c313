//! A despawn goes by the world as it is, though no tick has seen the rest of its frame.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{
    Save, join, leave, listed, on_each_save,
    relationships::{ItemOf, relationships},
    tagged_players, thing,
};
use crate::fixture::{Chest, Look, Tag, land::Roam};

fn build(app: &mut App) {
    relationships(app);
    app.track::<Transform>();
}

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 0.0)
}

/// Serves a world with the cart 1 at 10, which has the barrel 2 as cargo at 1 from it.
fn cart_and_barrel(game: &mut TestGame, save: Save<'_>) -> (Peer, Entity, Entity) {
    let server = game.serve(save());
    let cart = game[server].spawn((thing(1), at(10.0))).id();
    let barrel = game[server].spawn((thing(2), at(1.0), Cargo, ChildOf(cart))).id();
    (server, cart, barrel)
}

/// Unloads an entity, and gives its key.
fn stow(game: &mut TestGame, server: Peer, entity: Entity) -> String {
    game.run(2);
    let key = game.key(server, entity);
    game.unload(server, entity);
    game.save(server);
    key
}

fn load(game: &mut TestGame, server: Peer, key: &str) -> Entity {
    game.commands(server, |commands| commands.load(key));
    game.meet(server, key)
}

#[test]
fn cargo_that_is_despawned_with_its_siblings_keeps_its_new_parent_order_and_referrers() {
    on_each_save(build, |game, save| {
        let (server, cart, barrel) = cart_and_barrel(game, save);
        let first = game[server].spawn((thing(3), Cargo)).id();
        game[server].entity_mut(cart).insert_children(0, &[first]);
        let chest = Chest { opened_by: Some(barrel), ..Chest::default() };
        let chest = game[server].spawn((thing(4), chest)).id();
        game[server].entity_mut(cart).despawn_children();
        game.run(10);
        assert_eq!(listed::<Children>(game, server, 1), [3, 2]);
        let barrel = game.tagged(server, 2);
        assert_eq!(game.get::<Chest>(server, chest).opened_by, Some(barrel));
    });
}

#[test]
fn cargo_that_is_away_is_set_down_by_its_carriers_last_parent_and_pose() {
    type Move = fn(&mut EntityWorldMut<'_>, Entity);
    let cases: [(Move, Option<u32>); 2] = [
        (|cart, ship| _ = cart.insert(ChildOf(ship)), Some(3)),
        (|cart, ship| _ = cart.insert(ItemOf(ship)), None),
    ];
    for (hang, parent) in cases {
        on_each_save(build, |game, save| {
            let (server, cart, barrel) = cart_and_barrel(game, save);
            let key = stow(game, server, barrel);
            let ship = game[server].spawn((thing(3), at(100.0))).id();
            hang(game[server].entity_mut(cart).insert(at(20.0)), ship);
            game[server].despawn(cart);
            game.save(server);
            let barrel = load(game, server, &key);
            assert_eq!(game.carrier(server, 2), parent);
            assert_eq!(*game.get::<Transform>(server, barrel), at(21.0));
        });
    }
}

#[test]
fn a_carrier_that_is_loaded_before_it_was_saved_brings_the_cargo_that_left_earlier() {
    on_each_save(build, |game, save| {
        let (server, cart, barrel) = cart_and_barrel(game, save);
        stow(game, server, barrel);
        let key = game.key(server, cart);
        game.unload(server, cart);
        game.step();
        load(game, server, &key);
        assert_eq!(listed::<Children>(game, server, 1), [2]);
    });
}

#[test]
fn retain_leaves_a_child_its_place_ahead_of_one_that_is_away() {
    on_each_save(build, |game, save| {
        let (server, cart, barrel) = cart_and_barrel(game, save);
        let last = game[server].spawn((thing(3), Cargo, ChildOf(cart))).id();
        let key = stow(game, server, last);
        game[server].entity_mut(barrel).retain::<(Tag, Persistent, Replicated, ChildOf)>();
        game.run(2);
        load(game, server, &key);
        game.run(2);
        assert_eq!(listed::<Children>(game, server, 1), [2, 3]);
    });
}

#[test]
fn an_item_that_hangs_elsewhere_outlasts_a_despawn_that_its_target_comes_back_from() {
    on_each_save(build, |game, save| {
        let (server, cart, barrel) = cart_and_barrel(game, save);
        let shelf = game[server].spawn(thing(3)).id();
        let lid = game[server].spawn((thing(4), ChildOf(shelf), ItemOf(barrel))).id();
        game.run(2);
        game[server].entity_mut(cart).despawn_children();
        game.run(10);
        let barrel = game.tagged(server, 2);
        assert_eq!(game.get::<ItemOf>(server, lid).0, barrel);
    });
}

#[test]
fn a_player_who_joins_as_a_delete_commits_has_no_stand_in_for_what_was_deleted() {
    on_each_save(tagged_players, |game, save| {
        let (server, cart, _) = cart_and_barrel(game, save);
        let (client, target) = (join(game, "100"), game[server].spawn(thing(3)).id());
        let player = game.tagged(server, 100);
        let chest = Chest { opened_by: Some(target), ..Chest::default() };
        game[server].entity_mut(player).insert((chest, ChildOf(cart)));
        game.run(2);
        leave(game, client);
        game.save(server);
        game[server].despawn(cart);
        game[server].despawn(target);
        join(game, "100");
        let player = game.tagged(server, 100);
        assert_eq!(game.get::<Chest>(server, player).opened_by, None);
    });
}

#[test]
fn despawn_all_deletes_the_cargo_that_it_names_and_sets_the_rest_down_where_it_was() {
    #[derive(Component)]
    struct Doomed;

    // Bevy takes them in the order in which they were marked, or its reverse.
    for is_reversed in [false, true] {
        on_each_save(build, |game, save| {
            let (server, cart, _) = cart_and_barrel(game, save);
            let world = &mut game[server];
            let deck = world.spawn((thing(3), at(100.0))).add_child(cart).id();
            let ship = world.spawn((thing(4), at(1000.0))).add_child(deck).id();
            let keg = world.spawn((thing(5), at(2.0), Cargo, ChildOf(cart))).id();
            game.run(2);
            let mut doomed = [ship, cart, keg];
            doomed[..if is_reversed { 3 } else { 0 }].reverse();
            for entity in doomed {
                game[server].entity_mut(entity).insert(Doomed);
            }
            game[server].despawn_all::<With<Doomed>>();
            game.run(10);
            assert_eq!(crate::fixture::tags(game, server), [2]);
            let barrel = game.tagged(server, 2);
            assert_eq!(*game.get::<Transform>(server, barrel), at(1111.0));
        });
    }
}
