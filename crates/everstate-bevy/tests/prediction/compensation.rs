//! The server judges a shot by what its shooter saw.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction, Peer},
};
use glam::Vec2;

use crate::fixture::*;

/// For each shot: how far its aim was from the target as the shooter saw it, and as it really was.
#[derive(Resource, Default)]
struct Misses(Vec<[f32; 2]>);

/// The player aims at the target on their screen.
fn range(app: &mut App) {
    let aim = |target: Single<&Body, With<Bullet>>, mut keys: ResMut<LocalInput<Keys>>| {
        keys.aim = target.position
    };
    let judge = |shots: Query<&Input<Keys>>,
                 target: Single<(Entity, &Body), With<Bullet>>,
                 seen: LagCompensated<Body>,
                 mut misses: ResMut<Misses>| {
        for keys in shots.iter().filter(|keys| keys.hop.just_pressed()) {
            misses.0.push(
                [seen.get(keys, target.0).unwrap(), *target.1]
                    .map(|body| body.position.distance(keys.aim)),
            );
        }
    };
    app.init_resource::<Misses>()
        .add_systems(ReadInput, aim)
        .add_systems(Simulate, judge.before(Rules));
}

fn with_target(setup: WorldSetup, link: Conditions) -> Match {
    let mut play = Match::with(1, setup, link, range);
    let running = Bullet { velocity: Vec2::X * WALK, steps_left: u32::MAX };
    play.game[play.server].spawn((running, Body::default(), Replicated));
    play
}

fn shoot(play: &mut Match, shooter: Peer, count: usize) -> Vec<[f32; 2]> {
    for _ in 0..count {
        play.keys(shooter).hop.tap();
        play.game.run(7);
    }
    play.game.run(40);
    let misses = std::mem::take(&mut play.game[play.server].resource_mut::<Misses>().0);
    assert_eq!(misses.len(), count);
    misses
}

#[test]
fn a_shot_hits_what_the_shooter_saw_and_not_where_the_target_is() {
    for (link, frame_rate) in [(round_trip(0), 30.0), (round_trip(150), 144.0), (bad_link(), 70.0)]
    {
        let mut play = with_target(WorldSetup::server(), link);
        let ada = play.join("ada");
        play.game.set_frame_rate(ada.peer, frame_rate);
        for [seen, real] in shoot(&mut play, ada.peer, 20) {
            assert!(
                seen < 0.1 * WALK * STEP && real > 8.0 * WALK * STEP,
                "{seen} and {real} at {frame_rate}"
            );
        }
    }
}

#[test]
fn a_late_shot_is_judged_by_its_own_aim_and_moment() {
    let mut play = with_target(WorldSetup::server(), round_trip(60));
    let ada = play.join("ada");
    play.game.network().set_conditions_towards(Direction::ToServer, round_trip(60).loss(1.0));
    play.keys(ada.peer).hop.tap();
    play.game.run(5);
    play.game.network().set_conditions(round_trip(60));
    play.game.run(10);
    assert!(play.everstate(play.server).link_stats(ada.id).unwrap().late_inputs > 0);
    let [[seen, _]] = play.game[play.server].resource::<Misses>().0[..] else { panic!() };
    assert!(seen < 0.1 * WALK * STEP, "{seen}");
}

#[test]
fn a_client_that_claims_a_long_delay_gains_nothing() {
    let mut play =
        with_target(WorldSetup::server().max_lag_compensation(millis(5000)), round_trip(20));
    let ada = play.join_with("ada", |setup| setup.interpolation_delay(millis(1000)));
    play.game.run(30);
    for [seen, real] in shoot(&mut play, ada.peer, 5) {
        assert!((real - seen) / WALK < 0.42 && seen / WALK > 0.7, "{seen} and {real}");
    }
}

#[test]
fn the_server_goes_back_no_further_than_its_cap() {
    let mut play = with_target(WorldSetup::server(), round_trip(800));
    let ada = play.join("ada");
    for [seen, real] in shoot(&mut play, ada.peer, 5) {
        assert!(((real - seen) / WALK - 0.5).abs() < 2.0 * STEP, "{seen} and {real}");
    }
}

#[test]
fn a_hosts_own_player_is_judged_by_the_present() {
    let mut play = with_target(WorldSetup::host(), round_trip(0));
    let host = play.server;
    play.game[host].spawn((Player::armed(), Replicated, Owner(ClientId::LOCAL)));
    assert!(shoot(&mut play, host, 5).iter().all(|[seen, real]| seen == real));
}
