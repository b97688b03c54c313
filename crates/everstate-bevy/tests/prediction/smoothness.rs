//! Steady motion looks steady at any frame rate.

use bevy_app::prelude::*;
use bevy_ecs::{prelude::*, schedule::ScheduleLabel};
use bevy_time::{Time, TimePlugin};
use bevy_transform::components::Transform;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, MemoryStore, Peer, TestGame},
};
use glam::Vec2;

use crate::fixture::*;

#[track_caller]
fn assert_steady(velocities: &[Vec2], within: f32, case: &str) {
    let worst =
        velocities.iter().map(|velocity| (velocity.x / WALK - 1.0).abs()).fold(0.0, f32::max);
    assert!(worst <= within, "{worst} {case}: {velocities:?}");
}

#[test]
fn a_walk_looks_steady_to_its_owner_to_others_and_to_a_host() {
    for (frame_rate, step_rate) in [(50.0, 64.0), (70.0, 64.0), (144.0, 64.0), (144.0, 15.0)] {
        let mut play =
            Match::with(1, WorldSetup::host(), round_trip(100).jitter(millis(10)), |_| {});
        play.set_step_rate(step_rate);
        let [ada, bob] = ["ada", "bob"].map(|name| play.join(name));
        let seen = play
            .game
            .all::<Player>(bob.peer)
            .into_iter()
            .find(|&player| player != bob.own)
            .unwrap();
        let views = [
            (ada.peer, ada.own, "the owner"),
            (bob.peer, seen, "another"),
            (play.server, ada.real, "the host"),
        ];
        views.iter().for_each(|view| play.game.set_frame_rate(view.0, frame_rate));
        play.game.run(90);
        play.keys(ada.peer).walk = Vec2::X;
        play.game.run(30);
        views.iter().for_each(|view| play.forget_frames(view.0));
        play.game.run(90);
        for (peer, entity, who) in views {
            assert_steady(
                &play.velocities(peer, entity),
                0.02,
                &format!("for {who} at {frame_rate} and {step_rate}"),
            );
        }
    }
}

#[derive(Component, Stateful, Default)]
struct Cloud(#[sync(interpolate)] f32);

#[derive(Component, Stateful, Default)]
#[sync]
struct InSteps;

fn drift<F: bevy_ecs::query::QueryFilter>(clouds: Query<&mut Cloud, F>, time: Res<Time>) {
    clouds.into_iter().for_each(|mut cloud| cloud.0 += WALK * time.delta_secs());
}

#[test]
fn a_game_that_predicts_nothing_has_steady_motion_from_both_schedules_and_sends_no_inputs() {
    for frame_rate in [50.0, 70.0, 144.0] {
        let mut game = TestGame::new(1, |app| {
            let draw =
                |clouds: Query<(Entity, &Cloud)>, time: Res<Time>, mut drawn: ResMut<Drawn>| {
                    drawn.0.push((
                        time.elapsed_secs_f64(),
                        clouds.iter().map(|(entity, cloud)| (entity, Vec2::X * cloud.0)).collect(),
                    ));
                };
            app.add_plugins(TimePlugin)
                .track_explicitly()
                .track::<Cloud>()
                .track::<InSteps>()
                .init_resource::<Drawn>();
            app.add_systems(FixedUpdate, drift::<With<InSteps>>.run_if(has_authority))
                .add_systems(Update, drift::<Without<InSteps>>.run_if(has_authority))
                .add_systems(PostUpdate, draw);
        });
        let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
        game.network().set_conditions(round_trip(60));
        game.set_frame_rate(client, frame_rate);
        game[server].spawn((Cloud(0.0), Replicated));
        game[server].spawn((Cloud(0.0), InSteps, Replicated));
        let mut play = Match { game, server };
        play.game.run(150);
        play.forget_frames(client);
        play.game.run(90);
        let in_steps = play.game.single::<InSteps>(client);
        for cloud in play.game.all::<Cloud>(client) {
            // A tick's own time is sent in whole milliseconds.
            let within = if cloud == in_steps { 0.02 } else { 0.04 };
            assert_steady(
                &play.velocities(client, cloud),
                within,
                &format!("at {frame_rate}, within {within}"),
            );
        }
        assert_eq!(play.everstate(client).step(), 0);
    }
}

#[test]
fn a_host_runs_its_rules_on_real_values_and_saves_those() {
    #[derive(Resource, Default)]
    struct Read([Vec2; 2]);

    let store = MemoryStore::new();
    let setup = || {
        let store = store.clone();
        WorldSetup::host().store_with(move || Ok(store.clone()))
    };
    let mut play = Match::with(1, setup(), Conditions::default(), |app| {
        let read = |index: usize| {
            move |body: Single<&Body>, mut read: ResMut<Read>| read.0[index] = body.position
        };
        let ground = |mut body: Single<&mut Body>| body.position.y = 3.0;
        app.init_resource::<Read>()
            .add_systems(FixedLast, read(0))
            .add_systems(Update, read(1))
            .add_systems(PostUpdate, ground);
    });
    let host: Peer = play.server;
    let own = play.game[host].spawn((Player::armed(), Persistent, Owner(ClientId::LOCAL))).id();
    play.keys(host).walk = Vec2::X;
    let first = play.everstate(host).step();
    play.game.run(20);
    let real = Vec2::new((play.everstate(host).step() - first) as f32 * WALK * STEP, 3.0);
    assert_eq!((play.position(host, own), play.game[host].resource::<Read>().0), (real, [real; 2]));
    assert!(play.game[host].resource::<Drawn>().0.last().unwrap().1[0].1.x < real.x);

    play.game.app(host).add_systems(PostUpdate, |mut commands: Commands| commands.close_world());
    play.game.step();
    let real = play.game[host].resource::<Read>().0[0];
    play.game.run(5);
    let next = play.game.serve(setup());
    let own = play.game.single::<Player>(next);
    assert_eq!(play.position(next, own), real);
}

#[test]
fn a_predicted_transform_turns_smoothly_through_a_correction_and_ends_exact() {
    #[derive(Resource, Default)]
    struct Angles(Vec<f32>);

    let mut play = Match::new(round_trip(150), |app| {
        let turn = |players: Query<(&mut Transform, &Input<Keys>)>, time: Res<Time>| {
            players
                .into_iter()
                .for_each(|(mut at, keys)| at.rotate_z(keys.aim.x * time.delta_secs()));
        };
        let draw = |at: Single<&Transform>, mut angles: ResMut<Angles>| {
            angles.0.push(at.rotation.to_scaled_axis().z)
        };
        app.track_as::<PredictedTransform>().init_resource::<Angles>();
        app.add_systems(Simulate, turn).add_systems(PostUpdate, draw);
    });
    let ada = play.join("ada");
    play.game[play.server].entity_mut(ada.real).insert(Transform::default());
    play.game.set_frame_rate(ada.peer, 120.0);
    play.game.run(15);
    play.keys(ada.peer).aim.x = 1.0;
    play.game.run(15);
    play.edit(ada.real, |at: &mut Transform| at.rotate_z(0.5));
    play.game.run(15);
    play.keys(ada.peer).aim.x = 0.0;
    play.game.run(40);
    assert_eq!(
        play.get::<Transform>(ada.peer, ada.own),
        play.get::<Transform>(play.server, ada.real)
    );
    let angles = &play.game[ada.peer].resource::<Angles>().0;
    assert!(
        angles.array_windows().all(|[from, to]| (-1e-5..0.06).contains(&(to - from))),
        "{angles:?}"
    );
    assert!(angles.last().is_some_and(|end| (end - 1.5).abs() < 0.05), "{angles:?}");
}

#[test]
fn a_host_keeps_what_any_schedule_writes_to_a_body_that_is_being_smoothed() {
    for schedule in [FixedUpdate.intern(), Update.intern(), PostUpdate.intern(), Last.intern()] {
        let mut play = Match::with(1, WorldSetup::host(), Conditions::default(), move |app| {
            let lift = |mut body: Single<&mut Body>, mut lifts: Local<u32>| {
                *lifts += 1;
                body.position.y += f32::from(*lifts <= 20);
            };
            app.add_systems(schedule, lift);
        });
        let host = play.server;
        let own = play.game[host].spawn((Player::armed(), Replicated, Owner(ClientId::LOCAL))).id();
        play.keys(host).walk = Vec2::X;
        let first = play.everstate(host).step();
        play.game.run(25);
        let walked = (play.everstate(host).step() - first) as f32 * WALK * STEP;
        assert_eq!(play.position(host, own), Vec2::new(walked, 20.0), "{schedule:?}");
    }
}

#[test]
fn each_field_of_a_component_is_smoothed_and_none_takes_its_drawn_value_for_real() {
    #[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
    #[sync(interpolate, predict)]
    struct Place {
        x: f32,
        y: f32,
    }

    #[derive(Resource, Default)]
    struct Shown(Vec<Place>);

    let mut play = Match::with(1, WorldSetup::host(), round_trip(100), |app| {
        let walk = |places: Query<(&mut Place, &Input<Keys>)>| {
            for (mut place, keys) in places {
                (place.x, place.y) = (place.x + keys.walk.x, place.y + keys.walk.x);
            }
        };
        let draw =
            |place: Single<&Place, With<Owned>>, mut shown: ResMut<Shown>| shown.0.push(**place);
        app.track::<Place>().init_resource::<Shown>();
        app.add_systems(Simulate, walk).add_systems(PostUpdate, draw);
    });
    let (host, ada) = (play.server, play.join("ada"));
    let own = play.game[host].spawn((Player::armed(), Replicated, Owner(ClientId::LOCAL))).id();
    for entity in [own, ada.real] {
        play.game[host].entity_mut(entity).insert(Place::default());
    }
    play.game.run(30);
    [host, ada.peer].into_iter().for_each(|peer| play.keys(peer).walk = Vec2::X);
    play.game.run(15);
    play.edit(ada.real, |place: &mut Place| (place.x, place.y) = (place.x + 9.0, place.y + 9.0));
    play.game.run(15);
    [host, ada.peer].into_iter().for_each(|peer| play.keys(peer).walk = Vec2::ZERO);
    play.game.run(60);

    assert_eq!(play.get::<Place>(ada.peer, ada.own), play.get::<Place>(host, ada.real));
    for peer in [host, ada.peer] {
        let shown = &play.game[peer].resource::<Shown>().0;
        assert!(shown.iter().all(|place| place.x == place.y), "{shown:?}");
        assert!(shown.iter().any(|place| place.x.fract() != 0.0), "{shown:?}");
        assert!(shown.last().is_some_and(|end| end.x > 0.0 && end.x.fract() == 0.0), "{shown:?}");
    }
}
