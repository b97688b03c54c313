//! What a game does to a stand-in reaches the entity that it stands for.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{Score, chest_of, everywhere, install};
use crate::fixture::{
    Chest, Look, Player, Tag, chest,
    land::{Roam, chunk, middle, thing},
    site::{Site, on_each_shared_store},
    tags,
};

/// Leaves a stand-in for Alice, who has 77 coins.
fn absent_alice(game: &mut TestGame, server: Peer) -> Entity {
    let (client, player) = (game.join("alice"), game.meet(server, "player:alice"));
    game.edit::<Chest>(server, player).coins = 77;
    game[server].spawn((Tag(0), Chest { opened_by: Some(player), ..chest(0) }, Persistent));
    game.close(client);
    game.until(|game| game[server].get::<Absent>(player).is_some());
    game.step();
    player
}

/// Starts two workers, and returns them with the first one's stand-in for a wolf that has walked to the second.
fn handed_over_wolf(game: &mut TestGame, site: &Site<'_>) -> ([Peer; 2], Entity) {
    let [a, b] = ["a", "b"].map(|name| site.start(game, name));
    game.pin(a, chunk(0));
    game.pin(b, chunk(1));
    let wolf = game[a].spawn(thing(1, middle(0))).id();
    game[a].spawn((Chest { opened_by: Some(wolf), ..chest(0) }, Persistent));
    game.run(40);
    game.walk(a, wolf, middle(1));
    game.until(|game| tags(game, b) == [1]);
    ([a, b], wolf)
}

fn come_back(game: &mut TestGame, server: Peer) -> Entity {
    game.join("alice");
    game.meet(server, "player:alice")
}

#[test]
fn k2_a_child_of_a_stand_in_becomes_one_of_the_real_entity() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let stand_in = absent_alice(game, server);
        let bag = game[server].spawn((Tag(1), Persistent, Replicated, ChildOf(stand_in))).id();
        game[server].spawn((Tag(2), chest(5), Persistent, ChildOf(bag)));
        let old = game[server].spawn((Tag(3), Persistent)).id();
        game.run(20);
        game[server].entity_mut(old).insert(ChildOf(stand_in));
        game.run(45);
        assert_eq!(tags(game, server), [0]);

        let server = venue.restart(game, server);
        let player = come_back(game, server);
        let children = game.get::<Children>(server, player).to_vec();
        assert_eq!(children, [1, 3].map(|tag| game.tagged(server, tag)));
        assert_eq!((game.carrier(server, 2), game.coins(server)), (Some(1), 82));
    });
}

#[test]
fn k2_a_component_on_a_stand_in_goes_to_the_real_entity() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let stand_in = absent_alice(game, server);
        let score = Score { points: 3, name: "Alice".into() };
        game[server]
            .entity_mut(stand_in)
            .insert((score.clone(), Player { level: 9, ..Player::default() }));
        game.run(2);
        assert!(game[server].get::<Score>(stand_in).is_none());

        let server = venue.restart(game, server);
        game.run(45);
        let player = come_back(game, server);
        assert_eq!(
            (game.get::<Score>(server, player), game.get::<Player>(server, player).level),
            (&score, 9)
        );
        assert_eq!(game.get::<Chest>(server, player).coins, 77);
    });
}

#[test]
fn a_component_that_another_only_requires_does_not_replace_the_real_one() {
    #[derive(Component, Stateful, Default)]
    #[require(Chest, Score)]
    #[persist]
    struct Knighted;

    everywhere(
        |app| install(app.track::<Knighted>()),
        |game, venue| {
            let server = venue.serve(game);
            let stand_in = absent_alice(game, server);
            game[server].entity_mut(stand_in).insert(Knighted);
            game.run(45);
            let player = come_back(game, server);
            assert!(
                game[server].get::<Knighted>(player).is_some()
                    && game[server].get::<Score>(player).is_some()
            );
            assert_eq!(game.get::<Chest>(server, player).coins, 77);
        },
    );
}

#[test]
fn k2_despawning_a_stand_in_deletes_the_real_entity() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let stand_in = absent_alice(game, server);
        game[server].spawn((Tag(1), chest(5), Persistent, ChildOf(stand_in)));
        game.run(45);
        game[server].despawn(stand_in);
        let server = venue.restart(game, server);
        game.run(45);
        let chests = super::read(game, server, ReadQuery::<Chest>::all());
        assert_eq!(Vec::from_iter(chests.into_iter().map(|(_, chest)| chest)), [chest(0)]);
    });
}

#[test]
fn a_close_and_a_clients_despawn_of_a_stand_in_delete_nothing() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        absent_alice(game, server);
        let holder = game.tagged(server, 0);
        game[server].entity_mut(holder).insert(Replicated);
        let bob = game.join("bob");
        game.run(5);
        let stand_in = game.single::<Absent>(bob);
        game[bob].despawn(stand_in);
        game.run(30);
        let server = venue.restart(game, server);
        game.run(30);
        assert_eq!(chest_of(game, server, "player:alice").unwrap().coins, 77);
    });
}

#[test]
fn k2_all_three_reach_an_entity_on_another_worker() {
    on_each_shared_store(install, |game, site| {
        let ([a, b], wolf) = handed_over_wolf(game, site);

        game[a].entity_mut(wolf).insert(chest(9)).with_child((Tag(2), Persistent));
        game.run(60);
        assert_eq!((game.coins(b), game.carrier(b, 2), tags(game, a)), (9, Some(1), vec![]));
        game[a].despawn(wolf);
        game.run(60);
        assert_eq!((tags(game, b), site.records().len()), (vec![], 1));
    });
}

#[test]
fn a_child_whose_parent_is_deleted_first_stays_in_the_world() {
    on_each_shared_store(install, |game, site| {
        let ([a, b], wolf) = handed_over_wolf(game, site);

        let real = game.tagged(b, 1);
        game[b].despawn(real);
        game[a].spawn((Tag(2), chest(5), Persistent, ChildOf(wolf)));
        game.run(240);
        assert_eq!((tags(game, a), game.coins(a), site.records().len()), (vec![2], 5, 2));
    });
}

#[test]
fn ordinary_clean_up_after_a_logout_or_a_letter_changes_nothing() {
    let tidy = |app: &mut bevy_app::App| {
        install(app);
        app.add_observer(|on: On<Remove<Player>>, mut commands: Commands| {
            _ = commands.entity(on.entity).try_insert(chest(0))
        });
        app.add_systems(
            bevy_app::Update,
            |mut removed: RemovedComponents<Score>, mut commands: Commands| {
                removed.read().for_each(|entity| {
                    _ = commands.get_entity(entity).map(|mut entity| entity.try_despawn())
                });
            },
        );
    };
    everywhere(tidy, |game, venue| {
        let server = venue.serve(game);
        let stand_in = absent_alice(game, server);
        game.run(45);
        // The letter's visit ends with the removal of the score.
        game[server].entity_mut(stand_in).insert(Score::default());
        game.run(45);
        assert!(game[server].get_entity(stand_in).is_err());
        assert_eq!(chest_of(game, server, "player:alice").unwrap().coins, 77);
    });
}

#[test]
fn a_stand_in_that_goes_with_its_parent_deletes_nothing() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let stand_in = absent_alice(game, server);
        let cart = game[server].spawn(Persistent).add_child(stand_in).id();
        game.run(5);
        game[server].despawn(cart);
        game.run(45);
        assert_eq!(chest_of(game, server, "player:alice").unwrap().coins, 77);
    });
}

#[test]
fn a_mount_that_is_given_to_its_own_offline_rider_stays_in_the_world() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let (client, player) = (game.join("alice"), game.meet(server, "player:alice"));
        let horse = game[server]
            .spawn((Tag(1), Chest { opened_by: Some(player), ..chest(0) }, Persistent))
            .id();
        game[server].entity_mut(player).insert((Cargo, ChildOf(horse)));
        game.close(client);
        game.run(30);
        game[server].entity_mut(horse).insert(ChildOf(player));
        game.run(90);
        let player = come_back(game, server);
        assert_eq!(game.get::<ChildOf>(server, player).parent(), game.tagged(server, 1));
    });
}
