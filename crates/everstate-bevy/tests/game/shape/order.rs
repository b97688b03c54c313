//! The order of children.

use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, testing::Conditions};

use super::{join, leave, listed, on_each_save, restart, tagged_players, thing};
use crate::fixture::{Look, Tag, bytes_to_clients, game};

#[test]
fn children_have_the_servers_order_everywhere() {
    on_each_save(
        |_| {},
        |game, save| {
            let server = game.serve(save());
            let early = join(game, "early");
            let parent = game[server].spawn(thing(100)).id();
            let children = [1, 2, 3, 4, 5, 6]
                .map(|tag| game[server].spawn((thing(tag), ChildOf(parent))).id());
            game.run(3);
            assert_eq!(listed::<Children>(game, early, 100), [1, 2, 3, 4, 5, 6]);
            game.network().set_conditions(Conditions::default().loss(0.3));
            game[server].entity_mut(parent).insert_children(0, &[children[5]]);
            game.step();
            game.edit::<Children>(server, parent).swap(1, 4);
            game.run(60);
            let late = join(game, "late");
            for peer in [early, late] {
                assert_eq!(listed::<Children>(game, peer, 100), [6, 4, 2, 3, 1, 5]);
            }
            let server = restart(game, server, save);
            assert_eq!(listed::<Children>(game, server, 100), [6, 4, 2, 3, 1, 5]);
        },
    );
}

#[test]
fn children_below_ancestors_that_lack_a_marker_keep_the_order_of_the_hierarchy() {
    on_each_save(
        |_| {},
        |game, save| {
            let server = game.serve(save());
            let world = &mut game[server];
            let [d, c, b, a] = [4, 3, 2, 1].map(|tag| world.spawn(thing(tag)).id());
            let unmarked = world.spawn_empty().add_child(a).id();
            let unsaved = world.spawn(Replicated).add_child(c).id();
            world.spawn(thing(100)).add_children(&[unmarked, b, unsaved, d]);
            let server = restart(game, server, save);
            assert_eq!(listed::<Children>(game, server, 100), [1, 2, 3, 4]);
        },
    );
}

#[test]
fn a_rider_who_was_away_comes_back_to_their_place() {
    on_each_save(tagged_players, |game, save| {
        let server = game.serve(save());
        let client = join(game, "2");
        let (rider, first) = (game.tagged(server, 2), game[server].spawn(thing(1)).id());
        game[server].spawn(thing(100)).add_children(&[first, rider]);
        game.step();
        leave(game, client);
        let server = restart(game, server, save);
        let cart = game.tagged(server, 100);
        game[server].spawn((thing(3), ChildOf(cart)));
        game.step();
        let client = join(game, "2");
        for peer in [server, client] {
            assert_eq!(listed::<Children>(game, peer, 100), [1, 2, 3]);
        }
    });
}

#[test]
fn moving_one_of_many_children_sends_only_that_one() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "ada");
    let parent = game[server].spawn((Tag(5000), Replicated)).id();
    let children = Vec::from_iter(
        game[server].spawn_batch((0..1000).map(move |tag| (Tag(tag), Replicated, ChildOf(parent)))),
    );
    game.run(30);
    bytes_to_clients(&game);
    game[server].entity_mut(parent).insert_children(1, &children[999..]);
    game.run(3);
    assert!((1..100).contains(&bytes_to_clients(&game)));
    assert_eq!(listed::<Children>(&mut game, client, 5000)[..3], [0, 999, 1]);
}
