//! Entities that go by post.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{everywhere, install, visit};
use crate::fixture::{
    Chest, Look, Tag, chest,
    land::{Roam, chunk, middle, thing},
    site::{on_each_shared_store, on_each_store},
    tags,
};

#[derive(Component, Stateful)]
#[relationship(relationship_target = Bag)]
struct InBag(
    #[persist]
    #[sync]
    Entity,
);

impl Default for InBag {
    fn default() -> Self {
        Self(Entity::PLACEHOLDER)
    }
}

#[derive(Component)]
#[relationship_target(relationship = InBag, linked_spawn)]
struct Bag(Vec<Entity>);

fn with_bags(app: &mut App) {
    install(app.track::<InBag>());
}

/// The tags of what is in an entity's bag, none of which may be a child too.
fn bag(game: &TestGame, peer: Peer, owner: Entity) -> Vec<u32> {
    let items = game[peer].get::<Bag>(owner).map_or(&[][..], |bag| &bag.0);
    assert!(items.iter().all(|&item| game[peer].get::<ChildOf>(item).is_none()));
    items.iter().map(|&item| game.get::<Tag>(peer, item).0).collect()
}

fn send(game: &mut TestGame, server: Peer, tag: u32, to: &str) {
    let item = game.tagged(server, tag);
    game.commands(server, |commands| _ = commands.entity(item).send_to(to));
}

#[test]
fn an_item_goes_into_an_offline_players_bag_or_comes_back_to_its_own() {
    everywhere(with_bags, |game, venue| {
        let server = venue.serve(game);
        visit(game, server, "alice");
        let (client, bob) = (game.join("bob"), game.meet(server, "player:bob"));
        for tag in 1..=2 {
            let made_by = Chest { opened_by: Some(bob), ..chest(0) };
            game[server]
                .spawn((Tag(tag), made_by, InBag(bob), Persistent, Replicated))
                .with_child((Tag(tag + 10), Persistent));
        }
        game[server].spawn((Tag(3), Persistent, ChildOf(bob)));
        for (tag, to) in [(1, "player:alice"), (2, "player:nobody"), (3, "player:alice")] {
            send(game, server, tag, to);
        }
        game.run(60);
        let own = game.single::<Bag>(client);
        assert_eq!(
            (tags(game, server), bag(game, server, bob), bag(game, client, own)),
            (vec![2, 12], vec![2], vec![2])
        );

        // Neither a close nor a logout in the same frame keeps an item.
        send(game, server, 2, "player:alice");
        game.crash(client);
        let server = venue.restart(game, server);
        game.run(60);
        let (_, alice) = (game.join("alice"), game.meet(server, "player:alice"));
        assert_eq!(
            (tags(game, server), bag(game, server, alice)),
            (vec![1, 2, 3, 11, 12], vec![1, 2])
        );
        let [first, child] = [1, 3].map(|tag| game.tagged(server, tag));
        assert_eq!(game.get::<ChildOf>(server, child).parent(), alice);
        assert_eq!(
            game.key(server, game.get::<Chest>(server, first).opened_by.unwrap()),
            "player:bob"
        );
    });
}

#[test]
fn an_item_crosses_to_another_worker_by_its_key_or_by_a_stand_in() {
    on_each_shared_store(with_bags, |game, site| {
        let [a, b] = ["a", "b"].map(|name| site.start(game, name));
        game.pin(a, chunk(0));
        game.pin(b, chunk(1));
        let mule = game[a].spawn(thing(1, middle(0))).id();
        let keeper = game[a].spawn((Chest { opened_by: Some(mule), ..chest(0) }, Persistent)).id();
        let [_, given] =
            [2, 3].map(|tag| game[a].spawn((Tag(tag), InBag(keeper), Persistent)).id());
        game.run(40);
        let key = game.key(a, mule);
        game.walk(a, mule, middle(1));
        game.until(|game| tags(game, b) == [1]);

        send(game, a, 2, &key);
        game[a].entity_mut(given).insert(InBag(mule));
        game.run(60);
        let mule = game.tagged(b, 1);
        assert_eq!((tags(game, a), bag(game, b, mule)), (vec![], vec![2, 3]));
    });
}

#[test]
fn a_rewind_of_the_recipient_to_when_an_item_was_in_the_post_delivers_it_again() {
    on_each_store(with_bags, |game, site| {
        let server = game.serve(site.server());
        visit(game, server, "alice");
        let keeper = game[server].spawn(Persistent).id();
        game[server].spawn((Tag(1), InBag(keeper), Persistent));
        send(game, server, 1, "player:alice");
        game.until(|_| site.records().len() == 4);
        let in_the_post = site.latest_point();
        game.run(45);
        game.commands(server, |commands| {
            commands.rewind(Rewind::to(in_the_post).keys(["player:alice"]))
        });
        game.run(150);
        let (_, alice) = (game.join("alice"), game.meet(server, "player:alice"));
        assert_eq!(bag(game, server, alice), [1]);
    });
}
