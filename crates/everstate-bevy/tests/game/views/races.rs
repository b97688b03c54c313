//! Orders of events that few seeds come upon.

use std::time::Duration;

use bevy_app::Update;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use super::{
    mail,
    state::{self, Input, Label, Stats},
};
use crate::fixture::{Look, game_with};

/// A server, and a client that owns its one entity.
struct Pair {
    game: TestGame,
    server: Peer,
    client: Peer,
    entity: Entity,
    copy: Entity,
}

fn pair() -> Pair {
    let mut game = game_with(1, |app| {
        state::track(app);
        mail::track(app);
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.add());
    game.open(client, game.joining().login("a").reconnect_for(Duration::from_secs(60)));
    let owner = Owner(game.client_id(server, "a"));
    let parts = (Label::default(), Stats::default(), Input::default());
    let entity = game[server].spawn((parts, Replicated, owner)).id();
    game.run(3);
    Pair { copy: game.single::<Label>(client), game, server, client, entity }
}

#[test]
fn a_change_of_owner_that_is_nothing_to_a_client_holds_up_no_update() {
    let Pair { mut game, server, entity, .. } = pair();
    let bystander = game.join("b");
    game[server].entity_mut(entity).remove::<Owner>();
    game.run(3);
    game.edit::<Label>(server, entity).mark = 7;
    game.run(3);
    assert_eq!(game.only::<Label>(bystander).mark, 7);
}

#[test]
fn a_repair_replaces_a_write_that_no_tick_has_swept() {
    let Pair { mut game, client, copy, .. } = pair();
    game.network().cut(game.network().links()[0]);
    game.step();
    // It is written between each tick and the next frame's receiving, and undone before each tick.
    game.app(client).add_systems(
        Update,
        |everstate: Res<Everstate>, mut input: Single<&mut Input>| {
            if !everstate.is_connected() {
                input.aim = 0;
            }
        },
    );
    while !game.everstate(client).is_connected() {
        game.edit::<Input>(client, copy).aim = 9;
        game.step();
    }
    assert!(game[client].get::<Owned>(copy).is_none());
    assert_eq!(game.get::<Input>(client, copy).aim, 0);
}

#[test]
fn a_teleport_does_not_undo_an_owners_write_that_is_on_its_way() {
    let Pair { mut game, server, client, entity, copy } = pair();
    game.network().set_conditions(Conditions::default().delay(Duration::from_millis(100)));
    game.edit::<Input>(client, copy).lean = 5.0;
    game.commands(server, |commands| _ = commands.entity(entity).teleport());
    game.run(30);
    assert_eq!(game.get::<Input>(server, entity).lean, 5.0);
    assert_eq!(game.get::<Input>(client, copy).lean, 5.0);
}

#[test]
fn an_interpolated_field_moves_on_an_owner_that_lost_it_in_a_reconnect() {
    let Pair { mut game, server, client, entity, copy } = pair();
    game.network().cut(game.network().links()[0]);
    game.run(30);
    game.edit::<Input>(server, entity).lean = 5.0;
    game.run(30);
    assert_eq!(game.get::<Input>(client, copy).lean, 5.0);
}
