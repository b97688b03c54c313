//! Marked children follow their root.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{Chest, Disk, Look, Player, Tag, accounts, chest, game, game_with};

/// Each tag, with that of its parent.
fn tree(game: &mut TestGame, peer: Peer) -> Vec<(u32, Option<u32>)> {
    let entities = game.all::<Tag>(peer);
    let tag = |entity| game[peer].get::<Tag>(entity).map(|tag| tag.0);
    let parent = |entity| game[peer].get::<ChildOf>(entity).and_then(|of| tag(of.parent()));
    let mut tree: Vec<_> =
        entities.into_iter().map(|entity| (tag(entity).unwrap(), parent(entity))).collect();
    tree.sort_unstable();
    tree
}

fn marked(tag: u32) -> impl Bundle {
    (Tag(tag), Persistent, Replicated)
}

#[test]
fn a_tree_replicates_and_persists_as_it_is_rearranged() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    let root = game[server]
        .spawn((marked(1), children![(marked(2), children![marked(3)]), Name::new("mesh")]))
        .id();
    game.save(server);
    assert_eq!(tree(&mut game, client), [(1, None), (2, Some(1)), (3, Some(2))]);

    let leaf = game.tagged(server, 3);
    game[server].entity_mut(leaf).remove::<ChildOf>();
    game[server].entity_mut(root).insert(ChildOf(leaf));
    let server = game.restart(server, &disk);
    assert_eq!(
        [client, server].map(|peer| tree(&mut game, peer)),
        [[(1, Some(3)), (2, Some(1)), (3, None)]; 2]
    );
}

#[test]
fn a_child_that_is_moved_away_outlives_its_old_parent_everywhere() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    let root = game[server].spawn((marked(1), children![marked(2), marked(3)])).id();
    game.save(server);
    let saved = game.tagged(server, 3);
    game[server].entity_mut(saved).remove::<ChildOf>();
    game[server].despawn(root);
    let server = game.restart(server, &disk);
    assert_eq!([client, server].map(|peer| tree(&mut game, peer)), [[(3, None)]; 2]);
}

#[test]
fn a_players_children_leave_and_return_with_them_even_below_an_unmarked_one() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    game[server].entity_mut(player).insert((
        Tag(1),
        children![(Name::new("hand"), children![(marked(2), children![marked(3)])])],
    ));
    game.close(alice);
    game.run(2);
    assert_eq!((tree(&mut game, server), game.all::<Name>(server)), (vec![], vec![]));

    let server = game.restart(server, &disk);
    assert_eq!((tree(&mut game, server), disk.records().len()), (vec![], 3));
    let alice = game.join("alice");
    game.run(2);
    assert_eq!(
        [alice, server].map(|peer| tree(&mut game, peer)),
        [[(1, None), (2, Some(1)), (3, Some(2))]; 2]
    );
}

#[test]
fn a_bag_that_a_player_drops_is_restored_with_what_is_in_it() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, _alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    let bag = game[server].spawn((marked(1), ChildOf(player), children![marked(2)])).id();
    game.save(server);
    game[server].entity_mut(bag).remove::<ChildOf>();
    let server = game.restart(server, &disk);
    assert_eq!(tree(&mut game, server), [(1, None), (2, Some(1))]);
}

#[test]
fn a_player_who_rides_on_what_is_unloaded_stays() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let (player, cart) = (game.single::<Player>(server), game[server].spawn(marked(1)).id());
    game[server].entity_mut(player).insert((Tag(2), ChildOf(cart)));
    game.step();
    game.unload(server, cart);
    game.save(server);
    assert_eq!([alice, server].map(|peer| tree(&mut game, peer)), [[(2, None)]; 2]);
    assert_eq!(disk.records().len(), 2);
}

#[test]
fn a_child_is_not_unloaded_without_its_root() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((marked(1), children![marked(2)]));
    let child = game.tagged(server, 2);
    game.unload(server, child);
    game.run(2);
    assert_eq!(tree(&mut game, server), [(1, None), (2, Some(1))]);
}

#[test]
fn a_child_that_is_dropped_as_its_root_leaves_is_an_ordinary_entity() {
    let disk = Disk::default();
    let mut game = game_with(1, |app| {
        app.add_observer(|on: On<StopServer>, mut commands: Commands| {
            commands.entity(on.entity).try_remove::<ChildOf>();
        });
    });
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    let root = game[server].spawn((marked(1), children![marked(2)])).id();
    game.unload(server, root);
    game.step();
    let (child, owner) = (game.tagged(server, 2), Owner(game.client_id(server, "a")));
    game[server].entity_mut(child).insert(owner);
    game.step();
    assert_eq!((tree(&mut game, client), game.all::<Owned>(client).len()), (vec![(2, None)], 1));
}

#[test]
fn an_unload_deletes_no_record_through_a_relationship_of_the_games() {
    #[derive(Component)]
    #[relationship(relationship_target = Inventory)]
    struct ItemOf(Entity);

    #[derive(Component)]
    #[relationship_target(relationship = ItemOf, linked_spawn)]
    struct Inventory(Vec<Entity>);

    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    game[server].spawn((chest(10), Persistent, ItemOf(player)));
    game.save(server);
    game.close(alice);
    game.run(3);
    game.save(server);
    assert_eq!(disk.records().len(), 2);
}

#[test]
fn a_child_given_to_a_stand_in_belongs_to_the_player_who_arrives() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    game[server].spawn((Chest { opened_by: Some(player), ..chest(0) }, Persistent));
    game.close(alice);
    game.run(3);
    game[server].spawn((Tag(1), Persistent, Replicated, ChildOf(player)));
    let alice = game.join("alice");
    game.run(5);
    game.save(server);
    let gift = game.tagged(server, 1);
    assert_eq!(game.get::<ChildOf>(server, gift).parent(), player);
    let (copy, key) = (game.tagged(alice, 1), game.everstate(server).key(gift).unwrap());
    let seen = (game[alice].get::<ChildOf>(copy).is_some(), disk.record(&key).parent_key);
    assert_eq!(seen, (true, "player:alice".to_owned()));
}
