//! A predicted player goes to another worker, reconnects, or takes the wheel of a cart.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{MemoryStore, Peer, TestGame},
};
use glam::Vec2;

use crate::fixture::*;

fn players(app: &mut App) {
    app.place_by(
        |body: &Body| Pose::at(body.position.extend(0.0)),
        |body, pose| body.position = Vec2::from_slice(&pose.position),
    );
    app.add_observer(|joined: On<ClientConnected>, mut commands: Commands| {
        commands.load_player(
            joined.client,
            format!("player:{}", joined.account),
            (Player::armed(), Replicated),
        );
    });
    log(app, |_: &Moved| "moved".into());
    log(app, |_: &Reconnected| "reconnected".into());
}

/// Hops in every third frame, and returns how often.
fn hop_along(play: &mut Match, peer: Peer, frames: u32) -> u32 {
    for _ in 0..frames / 3 {
        play.keys(peer).hop.tap();
        play.game.run(3);
    }
    frames / 3
}

#[test]
fn a_player_crosses_to_another_worker_with_every_input_applied_once_and_no_jump() {
    let mut game = TestGame::new(1, |app| {
        shooter(app);
        players(app);
    });
    let network = game.network().clone();
    let store = MemoryStore::shared(move || network.now());
    let [west, east] = [("west", 0), ("east", 1)].map(|(name, x)| {
        let store = store.clone();
        let setup =
            WorldSetup::server().worker(name).places(Places::default().chunks([20.0, 20.0, 20.0]));
        let peer = game.serve_at(name, setup.store_with(move || Ok(store.clone())));
        game.commands(peer, |commands| {
            commands.pin_container(Container::chunk(Chunk::new(x, 0, 0)))
        });
        game.run(40);
        peer
    });
    game.network().set_conditions(round_trip(80));
    let client = game.join_at("west", "ada");
    let mut play = Match { game, server: west };
    play.game.run(90);
    let own = play.game.single::<Owned>(client);
    play.game.set_frame_rate(client, 120.0);
    play.keys(client).walk = Vec2::X;
    play.game.run(10);
    play.forget_frames(client);
    play.take_log(client);
    let rollbacks = play.stats(client).rollbacks;
    let hops = hop_along(&mut play, client, 150);
    let speeds =
        Vec::from_iter(play.velocities(client, own).into_iter().map(|velocity| velocity.x / WALK));
    assert!(speeds.iter().all(|speed| (0.85..1.05).contains(speed)), "{speeds:?}");
    play.keys(client).walk = Vec2::ZERO;
    play.game.run(40);

    let real = play.game.single::<Player>(east);
    assert_eq!(
        (play.get::<Player>(east, real).hops, play.position(east, real)),
        (hops, play.position(client, own))
    );
    assert_eq!(play.take_log(client).iter().filter(|line| *line == "moved").count(), 1);
    assert_eq!(play.stats(client).rollbacks, rollbacks);
}

#[test]
fn a_player_reconnects_with_no_input_applied_twice_and_no_jump() {
    let mut play = Match::new(round_trip(100), players);
    let client = play.game.add();
    play.game.open(client, play.game.joining().login("ada").reconnect_for(millis(10_000)));
    play.game.run(45);
    let own = play.game.single::<Owned>(client);
    play.game.set_frame_rate(client, 120.0);
    play.keys(client).walk = Vec2::X;
    let before = hop_along(&mut play, client, 30);
    play.forget_frames(client);
    play.game.network().cut(play.game.network().links()[0]);
    play.game.run(45);
    assert!(play.take_log(client).contains(&"reconnected".to_owned()));
    let real = play.game.single::<Player>(play.server);
    let kept = play.get::<Player>(play.server, real).hops;
    assert!((before - 2..=before).contains(&kept), "{kept} of {before}");
    let after = hop_along(&mut play, client, 30);
    assert!(play.velocities(client, own).iter().all(|velocity| velocity.x.abs() < 2.0 * WALK));
    play.keys(client).walk = Vec2::ZERO;
    play.game.run(30);
    assert_eq!(
        (play.get::<Player>(play.server, real).hops, play.position(play.server, real)),
        (kept + after, play.position(client, own))
    );
}

#[test]
fn a_player_takes_the_wheel_of_a_cart_and_leaves_it() {
    let mut play = Match::new(round_trip(150), |_| {});
    let real = play.game[play.server].spawn((Player::default(), Replicated)).id();
    let ada = play.join("ada");
    let cart =
        play.game.all::<Player>(ada.peer).into_iter().find(|&player| player != ada.own).unwrap();
    play.game.set_frame_rate(ada.peer, 120.0);
    play.keys(ada.peer).walk = Vec2::X;
    play.forget_frames(ada.peer);
    let mut hops = 0;
    for [from, to] in [[real, ada.real], [ada.real, real], [real, ada.real]] {
        play.game[play.server].entity_mut(from).remove::<Owner>();
        play.game[play.server].entity_mut(to).insert(Owner(ada.id));
        hops += hop_along(&mut play, ada.peer, 45);
        assert_eq!(play.game.all::<Predicted>(ada.peer), [if to == real { cart } else { ada.own }]);
    }
    play.keys(ada.peer).walk = Vec2::ZERO;
    play.game.run(120);
    for (own, real) in [(cart, real), (ada.own, ada.real)] {
        let speeds = Vec::from_iter(
            play.velocities(ada.peer, own).into_iter().map(|velocity| velocity.x / WALK),
        );
        assert!(speeds.iter().all(|speed| (-1.0..4.0).contains(speed)), "{speeds:?}");
        assert!(play.position(ada.peer, own).distance(play.position(play.server, real)) < 0.001);
        hops -= play.get::<Player>(ada.peer, own).hops;
    }
    assert_eq!(hops, 0);
}
