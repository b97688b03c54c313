//! A record is deleted only because the game despawned that entity, or the whole that it is a part of.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{
    join, leave, listed, on_each_save,
    relationships::{Followers, Follows, Inventory, ItemOf, relationships},
    restart, thing,
};
use crate::fixture::{Chest, Log, Look, Player, Tag, chest, game_with, tags};

/// A relationship that is not tracked.
#[derive(Component)]
#[relationship(relationship_target = Members)]
pub(super) struct MemberOf(pub(super) Entity);

#[derive(Component)]
#[relationship_target(relationship = MemberOf, linked_spawn)]
pub(super) struct Members(Vec<Entity>);

/// The player 100 at level 7 with the sword 1, and the barrel 2, for `attach` to hang from the cart 9.
fn riders(
    game: &mut TestGame,
    server: Peer,
    attach: fn(&mut EntityWorldMut<'_>, Entity),
) -> Entity {
    let (player, cart) = (game.tagged(server, 100), game[server].spawn(thing(9)).id());
    let barrel = game[server].spawn((thing(2), Cargo)).id();
    let wheel = game[server].spawn(thing(3)).id();
    for rider in [player, wheel, barrel] {
        attach(&mut game[server].entity_mut(rider), cart);
    }
    game.run(3);
    // These two have not been swept when the despawn comes.
    game.edit::<Player>(server, player).level = 7;
    game[server].spawn((thing(1), ChildOf(player)));
    cart
}

#[test]
fn no_despawn_of_something_else_deletes_a_player_or_cargo() {
    type Route = (fn(&mut EntityWorldMut<'_>, Entity), fn(EntityWorldMut<'_>));
    let child: fn(&mut EntityWorldMut<'_>, Entity) = |rider, cart| _ = rider.insert(ChildOf(cart));
    let item: fn(&mut EntityWorldMut<'_>, Entity) = |rider, cart| _ = rider.insert(ItemOf(cart));
    let member: fn(&mut EntityWorldMut<'_>, Entity) =
        |rider, cart| _ = rider.insert(MemberOf(cart));
    let routes: [Route; 7] = [
        (child, |cart| cart.despawn()),
        (child, |mut cart| _ = cart.despawn_children()),
        (child, |mut cart| {
            cart.despawn_children();
            cart.despawn();
        }),
        (item, |cart| cart.despawn()),
        (item, |mut cart| _ = cart.despawn_related::<Inventory>()),
        (member, |cart| cart.despawn()),
        (member, |mut cart| _ = cart.despawn_related::<Members>()),
    ];
    for (index, (attach, despawn)) in routes.into_iter().enumerate() {
        eprintln!("route {index}");
        on_each_save(relationships, |game, save| {
            let server = game.serve(save());
            let client = join(game, "100");
            let cart = riders(game, server, attach);
            despawn(game[server].entity_mut(cart));
            game.run(10);
            let is_whole = |game: &mut TestGame, peer| {
                assert_eq!(
                    Vec::from_iter(tags(game, peer).into_iter().filter(|&tag| tag != 9)),
                    [1, 2, 100]
                );
                assert_eq!(game.only::<Player>(peer).level, 7);
                assert_eq!(listed::<Children>(game, peer, 100), [1]);
            };
            is_whole(game, server);
            is_whole(game, client);
            assert_eq!(game.all::<Owned>(client).len(), 2);
            let server = restart(game, server, save);
            join(game, "100");
            is_whole(game, server);
        });
    }
}

#[test]
fn riders_that_went_with_their_siblings_are_back_aboard_and_still_referred_to() {
    on_each_save(relationships, |game, save| {
        let server = game.serve(save());
        join(game, "100");
        let cart = riders(game, server, |rider, cart| _ = rider.insert(ChildOf(cart)));
        let player = game.tagged(server, 100);
        game[server].spawn((
            thing(4),
            Follows(player),
            Chest { opened_by: Some(player), ..chest(1) },
        ));
        game.step();
        game.commands(server, |commands| _ = commands.entity(cart).despawn_children());
        game.run(10);
        assert_eq!(listed::<Children>(game, server, 9), [100, 2]);
        assert_eq!(listed::<Followers>(game, server, 100), [4]);
        assert_eq!(game.only::<Chest>(server).opened_by, Some(game.tagged(server, 100)));
    });
}

#[test]
fn a_despawn_of_the_rider_itself_deletes_it() {
    on_each_save(relationships, |game, save| {
        let server = game.serve(save());
        let client = join(game, "100");
        riders(game, server, |rider, cart| _ = rider.insert(ChildOf(cart)));
        let [player, barrel] = [100, 2].map(|tag| game.tagged(server, tag));
        game[server].despawn(player);
        game.commands(server, |commands| commands.entity(barrel).try_despawn());
        leave(game, client);
        let server = restart(game, server, save);
        join(game, "100");
        assert_eq!((tags(game, server), game.only::<Player>(server).level), (vec![3, 9, 100], 0));
    });
}

fn logging(app: &mut App) {
    app.add_observer(|on: On<Despawn<Tag>>, tags: Query<&Tag>, mut log: ResMut<Log>| {
        log.0.push(format!("despawn {}", tags.get(on.entity).unwrap().0));
    });
    app.add_observer(
        |on: On<Remove<Tag>>, tags: Query<(&Tag, Has<Detached>)>, mut log: ResMut<Log>| {
            let (Tag(tag), is_detached) = tags.get(on.entity).unwrap();
            log.0.push(format!("remove {tag}{}", if is_detached { ", detached" } else { "" }));
        },
    );
}

#[test]
fn the_games_observers_take_no_unload_or_change_of_view_for_a_deletion() {
    let mut game = game_with(1, logging);
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "ada");
    let [unloaded, hidden, killed] = [1, 2, 3].map(|tag| game[server].spawn(thing(tag)).id());
    game.run(3);

    game.unload(server, unloaded);
    game.run(3);
    for peer in [server, client] {
        assert_eq!(game.take_log(peer), ["remove 1, detached"]);
    }
    game[server].entity_mut(hidden).insert(Audience::only([]));
    game.run(3);
    assert_eq!(game.take_log(client), ["remove 2, detached"]);
    game[server].despawn(killed);
    game.run(3);
    for peer in [server, client] {
        assert_eq!(game.take_log(peer), ["despawn 3", "remove 3"]);
    }

    let next = game.serving(WorldSetup::server());
    game.close(server);
    game.open(server, next);
    assert_eq!(game.take_log(server), ["remove 2, detached"]);
}

#[test]
fn a_stop_event_runs_no_observer_of_the_game_twice() {
    let mut game = game_with(1, |app| {
        app.add_observer(
            |_: On<Remove<(Tag, Chest, Persistent, Replicated)>>, mut log: ResMut<Log>| {
                log.0.push("remove".into())
            },
        );
        app.add_observer(
            |_: On<Despawn<(Tag, Chest, Persistent, Replicated)>>, mut log: ResMut<Log>| {
                log.0.push("despawn".into())
            },
        );
        app.add_observer(|_: On<StopServer>, mut log: ResMut<Log>| log.0.push("stop".into()));
    });
    let server = game.serve(WorldSetup::server());
    let entity = game[server].spawn((thing(1), chest(1))).id();
    game.step();
    game[server].despawn(entity);
    assert_eq!(game.take_log(server), ["despawn", "stop", "remove"]);
}
