//! Rules about a player follow their parts and their account.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{
    join, leave, on_each_save,
    relationships::{ItemOf, relationships},
    restart, tagged_players, thing,
};
use crate::fixture::{
    Look, Player, Tag, game_with,
    land::{self, Roam, at, chunk, middle},
    site::on_each_shared_store,
    tags,
};

#[derive(Component, Stateful, Default)]
struct Gun {
    #[persist]
    #[sync(to = owner)]
    ammo: u32,
}

fn guns(app: &mut App) {
    relationships(app);
    app.track::<Gun>();
}

/// The ammo that a peer knows of the gun 1, and whether it owns that.
fn gun(game: &mut TestGame, peer: Peer) -> (u32, bool) {
    let gun = game.tagged(peer, 1);
    (game.get::<Gun>(peer, gun).ammo, game[peer].get::<Owned>(gun).is_some())
}

#[test]
fn a_part_has_its_roots_owner_and_follows_a_trade() {
    let holds: [fn(&mut EntityWorldMut<'_>, Entity); 2] =
        [|gun, hand| _ = gun.insert(ChildOf(hand)), |gun, hand| _ = gun.insert(ItemOf(hand))];
    for hold in holds {
        let mut game = game_with(1, guns);
        let server = game.serve(WorldSetup::server());
        let [ada, bo] = ["100", "200"].map(|login| join(&mut game, login));
        let hands = [100, 200].map(|tag| {
            let player = game.tagged(server, tag);
            game[server].spawn((Replicated, ChildOf(player))).id()
        });
        let held = game[server].spawn((thing(1), Gun { ammo: 6 })).id();
        hold(&mut game[server].entity_mut(held), hands[0]);
        game.run(3);
        assert_eq!([gun(&mut game, ada), gun(&mut game, bo)], [(6, true), (0, false)]);
        hold(&mut game[server].entity_mut(held), hands[1]);
        game.run(3);
        assert_eq!([gun(&mut game, ada), gun(&mut game, bo)], [(0, false), (6, true)]);

        let own = Owner(game.client_id(server, "100"));
        game[server].entity_mut(held).insert(own);
        game.run(3);
        assert_eq!([gun(&mut game, ada), gun(&mut game, bo)], [(6, true), (0, false)]);
        game[server].entity_mut(held).remove::<Owner>().insert(Cargo);
        game.run(3);
        assert_eq!([gun(&mut game, ada), gun(&mut game, bo)], [(0, false); 2]);
    }
}

#[test]
fn a_part_is_owned_again_when_its_player_returns_and_on_a_host() {
    on_each_save(guns, |game, save| {
        let server = game.serve(save());
        join(game, "100");
        let player = game.tagged(server, 100);
        game[server].spawn((thing(1), Gun { ammo: 6 }, ChildOf(player)));
        restart(game, server, save);
        let client = join(game, "100");
        assert_eq!(gun(game, client), (6, true));
    });

    let mut game = game_with(1, guns);
    let host = game.serve(WorldSetup::host().login("100"));
    game.run(3);
    let (player, held) =
        (game.single::<Player>(host), game[host].spawn((thing(1), Gun { ammo: 6 })).id());
    let bag = game[host].spawn(Replicated).add_child(held).id();
    game.step();
    game[host].entity_mut(bag).insert(ChildOf(player));
    game.step();
    assert_eq!(gun(&mut game, host), (6, true));
    game[host].entity_mut(bag).remove::<ChildOf>();
    game.step();
    assert_eq!(gun(&mut game, host), (6, false));
}

#[test]
fn an_audience_follows_an_account_through_logins_and_restarts() {
    on_each_save(tagged_players, |game, save| {
        let server = game.serve(save());
        let [ada, _] = ["100", "200"].map(|login| join(game, login));
        let her = game.client_id(server, "100");
        game[server].spawn((thing(1), Audience::except([her])));
        game[server].spawn((thing(2), Audience::only([her])));
        let shown_later = game[server].spawn((thing(3), Audience::except([her]))).id();
        game.step();
        leave(game, ada);
        let ada = join(game, "100");
        assert_eq!(tags(game, ada), [2, 100, 200]);

        let her = game.client_id(server, "100");
        game.edit::<Audience>(server, shown_later).reset(her);
        restart(game, server, save);
        let [ada, bo] = ["100", "200"].map(|login| join(game, login));
        assert_eq!([tags(game, ada), tags(game, bo)], [[2, 3, 100, 200], [1, 3, 100, 200]]);
    });
}

#[test]
fn an_audience_follows_an_account_to_another_worker() {
    on_each_shared_store(land::walkers, |game, site| {
        let [west, east] = ["west", "east"].map(|name| site.start(game, name));
        game.pin(west, chunk(0));
        game.pin(east, chunk(1));
        let ada = game.join_at("west", "ada");
        let player = game.meet(west, "player:ada");
        let hidden = Audience::except([game.client_id(west, "ada")]);
        let secret = game[west].spawn((thing(1), at(middle(0)), hidden)).id();
        game[east].spawn((thing(2), at(middle(1))));
        game.step();
        game.walk(west, secret, middle(1));
        game.walk(west, player, middle(1));
        game.until(|game| tags(game, east) == [1, 2] && tags(game, ada).contains(&2));
        game.run(5);
        assert_eq!(tags(game, ada), [2]);
    });
}

#[test]
fn the_owner_of_a_whole_is_not_sent_a_part_that_is_hidden_from_them() {
    let mut game = game_with(1, guns);
    let server = game.serve(WorldSetup::server());
    let [victim, spy] = ["100", "200"].map(|login| join(&mut game, login));
    let (player, audience) =
        (game.tagged(server, 100), Audience::only([game.client_id(server, "200")]));
    let bug = game[server].spawn((thing(1), audience, ChildOf(player))).with_child(thing(2)).id();
    game.run(3);
    assert_eq!(
        [tags(&mut game, victim), tags(&mut game, spy)],
        [vec![100, 200], vec![1, 2, 100, 200]]
    );

    let own = Owner(game.client_id(server, "100"));
    game[server].entity_mut(bug).insert(own);
    game.run(3);
    assert_eq!(tags(&mut game, victim), [1, 2, 100, 200]);
}

#[test]
fn a_linked_part_is_seen_in_its_own_scope_and_place_and_else_with_its_target() {
    let mut game = game_with(1, guns);
    let server = game.serve(WorldSetup::server().view_range(10.0, 1.0));
    let [outside, inside] = ["100", "200"].map(|login| join(&mut game, login));
    let [ada, bo] = [100, 200].map(|tag| game.tagged(server, tag));
    let (world, at) =
        (&mut game[server], |x| bevy_transform::components::Transform::from_xyz(x, 0.0, 0.0));
    world.entity_mut(ada).insert(at(0.0));
    world.entity_mut(bo).insert((at(0.0), Scope::new("cave")));
    let faction = world.spawn((Tag(1), Replicated)).id();
    let chest = world.spawn((Persistent, Scope::new("cave"))).id();
    world.spawn((Tag(2), Replicated, ItemOf(faction), Scope::new("cave")));
    world.spawn((Tag(3), Replicated, ItemOf(faction), at(50.0)));
    world.spawn((Tag(4), Replicated, ItemOf(faction), at(5.0)));
    world.spawn((Tag(5), Replicated, ItemOf(chest)));
    world.spawn((Tag(6), Replicated, ItemOf(bo)));
    world.spawn((Tag(7), Replicated, ItemOf(bo), at(5.0)));
    world.spawn((Tag(8), Replicated, ItemOf(bo), at(50.0)));
    game.run(5);
    assert_eq!(tags(&mut game, outside), [1, 4, 100]);
    assert_eq!(tags(&mut game, inside), [2, 5, 6, 7, 8, 200]);

    game[server].entity_mut(bo).remove::<Scope>();
    game.run(5);
    assert_eq!(tags(&mut game, outside), [1, 4, 6, 7, 100, 200]);
}
