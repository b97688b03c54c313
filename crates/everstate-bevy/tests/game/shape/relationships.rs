//! Relationships of the game's own.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use super::{join, leave, listed, on_each_save, restart, tagged_players, thing};
use crate::fixture::{
    Look, Tag, game_with,
    land::{Roam, at, chunk, middle},
    site::on_each_shared_store,
    tags,
};

macro_rules! relationship {
    ($source:ident, $target:ident($list:ty) $(, $option:ident)?) => {
        #[derive(Component, Stateful)]
        #[relationship(relationship_target = $target)]
        pub(super) struct $source(#[persist] #[sync] pub(super) Entity);

        impl Default for $source {
            fn default() -> Self {
                Self(Entity::PLACEHOLDER)
            }
        }

        #[derive(Component)]
        #[relationship_target(relationship = $source $(, $option)?)]
        pub(super) struct $target($list);
    };
}

relationship!(ItemOf, Inventory(Vec<Entity>), linked_spawn);
relationship!(Follows, Followers(Vec<Entity>));
relationship!(SitsOn, Sitter(Entity));

pub(super) fn relationships(app: &mut App) {
    app.track::<ItemOf>().track::<Follows>().track::<SitsOn>();
    tagged_players(app);
}

fn is_absent(game: &TestGame, peer: Peer, entity: Entity) -> bool {
    game[peer].get::<Absent>(entity).is_some()
}

#[test]
fn a_link_to_a_player_who_is_away_is_kept_with_its_order() {
    on_each_save(relationships, |game, save| {
        let server = game.serve(save());
        let client = join(game, "100");
        let player = game.tagged(server, 100);
        let pets = [1, 2, 3].map(|tag| game[server].spawn((thing(tag), Follows(player))).id());
        game[server].entity_mut(player).insert_related::<Follows>(0, &pets[2..]);
        game.step();
        leave(game, client);
        assert_eq!(game.get::<Follows>(server, pets[0]).0, player);
        assert!(is_absent(game, server, player));
        let server = restart(game, server, save);
        let client = join(game, "100");
        for peer in [server, client] {
            assert_eq!(listed::<Followers>(game, peer, 100), [3, 1, 2]);
        }
    });
}

#[test]
fn a_link_outlasts_its_target_leaving_a_clients_view() {
    let mut game = game_with(1, relationships);
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "100");
    let leader = game[server].spawn(thing(9)).id();
    for tag in [2, 1] {
        game[server].spawn((thing(tag), Follows(leader)));
    }
    game.run(3);
    game[server].entity_mut(leader).insert(Audience::only([]));
    game.run(3);
    let follower = game.tagged(client, 1);
    assert!(is_absent(&game, client, game.get::<Follows>(client, follower).0));
    game[server].entity_mut(leader).remove::<Audience>();
    game.run(3);
    assert_eq!(listed::<Followers>(&mut game, client, 9), [2, 1]);
}

#[test]
fn a_link_reaches_a_client_once_its_target_is_replicated() {
    let mut game = game_with(1, relationships);
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "100");
    let leader = game[server].spawn((Tag(9), Persistent)).id();
    game[server].spawn((thing(1), Follows(leader)));
    game.run(30);
    assert_eq!(game.all::<Follows>(client), []);
    game[server].entity_mut(leader).insert(Replicated);
    game.run(3);
    assert_eq!(listed::<Followers>(&mut game, client, 9), [1]);
}

#[test]
fn items_with_linked_spawn_leave_and_return_with_their_player_and_are_no_children() {
    on_each_save(relationships, |game, save| {
        let server = game.serve(save());
        let client = join(game, "100");
        let player = game.tagged(server, 100);
        let items = [1, 2, 3].map(|tag| game[server].spawn((thing(tag), ItemOf(player))).id());
        game[server].spawn((thing(4), ItemOf(items[0])));
        game[server].entity_mut(player).replace_related::<ItemOf>(&[items[1], items[2], items[0]]);
        game.step();
        leave(game, client);
        assert!(tags(game, server).is_empty());
        let server = restart(game, server, save);
        assert!(tags(game, server).is_empty());
        let client = join(game, "100");
        for peer in [server, client] {
            assert_eq!(listed::<Inventory>(game, peer, 100), [2, 3, 1]);
            assert_eq!(listed::<Inventory>(game, peer, 1), [4]);
            assert_eq!(game.all::<ChildOf>(peer), []);
        }

        let dropped = game.tagged(server, 3);
        game[server].entity_mut(dropped).remove::<ItemOf>();
        let player = game.tagged(server, 100);
        game[server].despawn(player);
        let server = restart(game, server, save);
        assert_eq!(tags(game, server), [3]);
    });
}

#[test]
fn items_with_linked_spawn_are_handed_over_with_their_target() {
    on_each_shared_store(relationships, |game, site| {
        let [west, east] = ["west", "east"].map(|name| site.start(game, name));
        game.pin(west, chunk(0));
        game.pin(east, chunk(1));
        let mule = game[west].spawn((thing(9), at(middle(0)))).id();
        for tag in [3, 1, 2] {
            game[west].spawn((thing(tag), ItemOf(mule)));
        }
        game.run(3);
        game.walk(west, mule, middle(1));
        game.until(|game| tags(game, east) == [1, 2, 3, 9]);
        assert_eq!((tags(game, west), listed::<Inventory>(game, east, 9)), (vec![], vec![3, 1, 2]));
    });
}

#[test]
fn of_two_sitters_that_were_never_here_together_the_later_has_the_seat() {
    for first_back in ["1", "2"] {
        let mut game = game_with(1, relationships);
        let server = game.serve(WorldSetup::server());
        let chair = game[server].spawn(thing(9)).id();
        for tag in [1, 2] {
            let client = join(&mut game, &tag.to_string());
            let player = game.tagged(server, tag);
            game[server].entity_mut(player).insert(SitsOn(chair));
            leave(&mut game, client);
        }
        join(&mut game, first_back);
        join(&mut game, if first_back == "1" { "2" } else { "1" });
        assert_eq!(listed::<Sitter>(&mut game, server, 9), [2]);
        assert_eq!(game.all::<SitsOn>(server).len(), 1);
    }
}

#[test]
fn a_sitter_who_was_away_has_lost_a_seat_that_another_took_and_left() {
    on_each_save(relationships, |game, save| {
        let mut server = game.serve(save());
        let client = join(game, "1");
        let (player, chair) = (game.tagged(server, 1), game[server].spawn(thing(9)).id());
        game[server].entity_mut(player).insert(SitsOn(chair));
        leave(game, client);
        for (has_rival, sitters) in [(false, &[1][..]), (true, &[])] {
            if has_rival {
                let chair = game.tagged(server, 9);
                game[server].spawn(SitsOn(chair)).despawn();
            }
            server = restart(game, server, save);
            let client = join(game, "1");
            for peer in [server, client] {
                assert_eq!(listed::<Sitter>(game, peer, 9), sitters);
            }
            leave(game, client);
        }
    });
}

#[test]
fn cargo_that_is_despawned_in_the_frame_in_which_it_sat_down_keeps_its_seat() {
    let mut game = game_with(1, relationships);
    let server = game.serve(WorldSetup::server());
    let [cart, chair] = [8, 9].map(|tag| game[server].spawn(thing(tag)).id());
    let rider = game[server].spawn((thing(1), Cargo, ChildOf(cart))).id();
    game.step();
    game[server].entity_mut(rider).insert(SitsOn(chair));
    game[server].entity_mut(cart).despawn_children();
    game.run(5);
    assert_eq!(listed::<Sitter>(&mut game, server, 9), [1]);
}

#[test]
fn a_sitter_that_the_level_places_keeps_its_seat_at_every_start() {
    on_each_save(relationships, |game, save| {
        let mut server = game.serve(save());
        game[server].spawn(thing(9));
        for _ in 0..3 {
            let chair = game.tagged(server, 9);
            game[server].spawn((thing(1), SceneId(1), SitsOn(chair)));
            game.run(5);
            assert_eq!(listed::<Sitter>(game, server, 9), [1]);
            server = restart(game, server, save);
        }
    });
}

#[test]
fn a_sitter_that_is_moved_as_it_loads_keeps_a_seat_that_others_had_while_it_was_away() {
    let mut game = game_with(1, relationships);
    let server = game.serve(WorldSetup::server());
    let clients = [join(&mut game, "1"), join(&mut game, "9")];
    let [sitter, horse] = [1, 9].map(|tag| game.tagged(server, tag));
    let chair = game[server].spawn(thing(8)).id();
    game[server].entity_mut(sitter).insert(SitsOn(chair));
    leave(&mut game, clients[0]);
    game[server].spawn(SitsOn(horse)).despawn();
    game[server].spawn((thing(7), Follows(horse)));
    leave(&mut game, clients[1]);
    game[server].add_observer(move |on: On<Loaded>, mut commands: Commands| {
        if on.key == "player:1" {
            commands.entity(on.entity).insert(SitsOn(horse));
        }
    });
    join(&mut game, "1");
    join(&mut game, "9");
    assert_eq!(listed::<Sitter>(&mut game, server, 9), [1]);
}

#[test]
fn a_source_that_was_away_comes_back_between_its_untracked_neighbours() {
    let mut game = game_with(1, relationships);
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "2");
    let (player, leader) = (game.tagged(server, 2), game[server].spawn(thing(9)).id());
    let [first, third] = [1, 3].map(|tag| game[server].spawn(Tag(tag)).id());
    game[server].entity_mut(leader).add_related::<Follows>(&[first, player, third]);
    leave(&mut game, client);
    game[server].spawn((Tag(4), Follows(leader)));
    join(&mut game, "2");
    assert_eq!(listed::<Followers>(&mut game, server, 9), [1, 2, 3, 4]);
}

#[test]
fn sitters_that_change_seats_converge_on_a_bad_network() {
    let mut game = game_with(7, relationships);
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "100");
    let chairs = [10, 11, 12].map(|tag| game[server].spawn(thing(tag)).id());
    let sitters = [0, 1].map(|at| game[server].spawn((thing(at as u32), SitsOn(chairs[at]))).id());
    game.network().set_conditions(Conditions::default().loss(0.4));
    for round in 0..20 {
        for at in [1, 0] {
            game[server].entity_mut(sitters[at]).insert(SitsOn(chairs[(round + at + 1) % 3]));
            game.step();
        }
    }
    game.run(90);
    for chair in [10, 11, 12] {
        assert_eq!(
            listed::<Sitter>(&mut game, client, chair),
            listed::<Sitter>(&mut game, server, chair)
        );
    }
    assert_eq!(game.all::<SitsOn>(client).len(), 2);
}

#[test]
#[should_panic(expected = "Crew` is the target of a relationship")]
fn a_tracked_list_of_sources_is_refused_by_name() {
    #[derive(Component)]
    #[relationship(relationship_target = Crew)]
    struct Aboard(Entity);

    #[derive(Component, Stateful, Default)]
    #[relationship_target(relationship = Aboard)]
    struct Crew(#[persist] Vec<Entity>);

    App::new().track::<Crew>();
}
