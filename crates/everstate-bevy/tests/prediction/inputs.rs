//! Each input gets one step on the server, and a client gains nothing by its timing.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time, TimeUpdateStrategy, Virtual};
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction, TestGame},
};
use glam::Vec2;

use crate::fixture::*;

/// For each step that was no replay: its number, its `Time`, and the input's timing, aim and press.
#[derive(Resource, Default)]
struct Steps(Vec<(u64, f64, Timing, f32, bool)>);

fn noting_steps(app: &mut App) {
    let note = |keys: Single<&Input<Keys>>,
                everstate: Res<Everstate>,
                time: Res<Time>,
                mut steps: ResMut<Steps>| {
        if !everstate.is_replaying() {
            steps.0.push((
                everstate.step(),
                time.elapsed_secs_f64(),
                keys.timing(),
                keys.aim.x,
                keys.hop.just_pressed(),
            ));
        }
    };
    app.init_resource::<Steps>().add_systems(Simulate, note);
    app.add_systems(ReadInput, |mut keys: ResMut<LocalInput<Keys>>| keys.aim.x += 1.0);
}

#[test]
fn a_key_moves_its_owner_in_the_frame_in_which_it_is_pressed() {
    #[derive(Resource)]
    struct Held;

    let mut play = Match::new(bad_link(), |app| {
        let read = |mut keys: ResMut<LocalInput<Keys>>| keys.walk = Vec2::X;
        app.add_systems(ReadInput, read.run_if(resource_exists::<Held>));
    });
    let ada = play.join("ada");
    play.game[ada.peer].insert_resource(Held);
    play.game.step();
    let drawn = play.game[ada.peer].resource::<Drawn>().0.last().unwrap().1[0].1;
    assert!(drawn.x > 0.0 && play.position(play.server, ada.real).x == 0.0);
}

#[test]
fn a_hundred_taps_are_a_hundred_steps_on_a_bad_link() {
    for (seed, frame_rate, loss) in [(1, 30.0, 0.05), (2, 144.0, 0.05), (3, 500.0, 0.4)] {
        let mut play = Match::with(seed, WorldSetup::server(), bad_link(), |_| {});
        let ada = play.join("ada");
        play.game.network().set_conditions(bad_link().loss(loss).duplication(0.1));
        play.game.set_frame_rate(ada.peer, frame_rate);
        for _ in 0..25 {
            play.keys(ada.peer).hop.set(true);
            play.game.run(2);
            play.keys(ada.peer).hop.set(false);
            play.game.step();
            (0..3).for_each(|_| play.keys(ada.peer).hop.tap());
            play.game.step();
        }
        play.game.run(40);
        assert_eq!(play.get::<Player>(play.server, ada.real).hops, 100, "seed {seed}");
        assert_eq!(play.get::<Player>(ada.peer, ada.own).hops, 100, "seed {seed}");
    }
}

#[test]
fn every_input_is_applied_on_its_own_step_at_any_rate_and_delay() {
    for (rate, delay) in [(15.0, 0), (128.0, 300), (64.0, 100)] {
        let mut play = Match::new(round_trip(delay), noting_steps);
        play.set_step_rate(rate);
        let ada = play.join("ada");
        play.game.run(30);
        play.game[ada.peer].insert_resource(Steps::default());
        play.game.run(120);
        let own = play.game[ada.peer].remove_resource::<Steps>().unwrap().0;
        play.game[ada.peer].init_resource::<Steps>();
        play.game.run(30);
        assert!(
            (own.len() as f64 - 4.0 * rate).abs() < 0.03 * 4.0 * rate,
            "{} at {rate}",
            own.len()
        );
        assert!(
            play.game[play.server]
                .resource::<Steps>()
                .0
                .windows(own.len())
                .any(|steps| steps == own),
            "at {rate}"
        );
        assert_eq!(
            play.game[ada.peer].resource::<Time<Fixed>>().timestep(),
            play.game[play.server].resource::<Time<Fixed>>().timestep()
        );
    }
}

#[test]
fn the_server_can_tell_a_late_input_from_no_press() {
    let mut play = Match::new(round_trip(100), noting_steps);
    let ada = play.join("ada");
    play.game[play.server].insert_resource(Steps::default());
    play.game.network().set_conditions_towards(Direction::ToServer, round_trip(100).loss(1.0));
    play.keys(ada.peer).hop.tap();
    play.game.run(12);
    play.game.network().set_conditions(round_trip(100));
    play.game.run(20);

    let steps = &play.game[play.server].resource::<Steps>().0;
    let mut phases = Vec::from_iter(steps.iter().map(|step| (step.2, step.3 > 0.0, step.4)));
    phases.dedup();
    let (on_time, repeated, neutral) = (
        (Timing::OnTime, true, false),
        (Timing::Missing, true, false),
        (Timing::Missing, false, false),
    );
    assert_eq!(phases, [on_time, repeated, neutral, (Timing::Late, true, true), on_time]);
    let late = steps.iter().filter(|step| step.2 != Timing::OnTime).count() as u64;
    assert_eq!(play.everstate(play.server).link_stats(ada.id).unwrap().late_inputs, late);
    assert_eq!(play.everstate(ada.peer).link_stats(ClientId::LOCAL).unwrap().late_inputs, late);
}

#[test]
fn the_delay_returns_to_normal_after_either_side_stalls() {
    for is_client in [true, false] {
        let mut play = Match::new(round_trip(100), |_| {});
        let ada = play.join("ada");
        let (usual, stalled) =
            (play.stats(ada.peer).lead, if is_client { ada.peer } else { play.server });
        play.keys(ada.peer).walk = Vec2::X;
        play.game.set_paused(stalled, true);
        play.game.run(150);
        play.game.set_paused(stalled, false);
        play.game.run(90);
        assert!(
            play.stats(ada.peer).lead.abs_diff(usual) <= 4,
            "{} for {usual}",
            play.stats(ada.peer).lead
        );

        let late =
            |play: &Match| play.everstate(play.server).link_stats(ada.id).unwrap().late_inputs;
        let before = (late(&play), play.stats(ada.peer).rollbacks);
        play.game.run(60);
        assert_eq!((late(&play), play.stats(ada.peer).rollbacks), before);
    }
}

#[test]
fn a_client_that_runs_twice_as_fast_gets_no_further() {
    let mut play = Match::new(round_trip(60), |app| {
        let hurry = |mut strategy: ResMut<TimeUpdateStrategy>,
                     everstate: Res<Everstate>,
                     keys: Res<LocalInput<Keys>>| {
            if everstate.role() == Some(Role::Client) && keys.aim.x > 0.0 {
                *strategy = TimeUpdateStrategy::ManualDuration(2 * TestGame::STEP);
            }
        };
        app.add_systems(First, hurry.before(bevy_time::TimeSystems));
    });
    let [honest, cheat] = ["ada", "bob"].map(|name| play.join(name));
    play.keys(cheat.peer).aim.x = 1.0;
    [honest, cheat].into_iter().for_each(|seat| play.keys(seat.peer).walk = Vec2::X);
    for _ in 0..150 {
        play.game.step();
        assert!(
            play.position(play.server, cheat.real).x
                <= play.position(play.server, honest.real).x + 2.0 * WALK * STEP
        );
    }
    assert!(
        play.position(play.server, cheat.real).x > 20.0 && play.stats(cheat.peer).rollbacks > 0
    );
}

#[test]
fn an_input_that_is_not_finite_is_neutral_and_keeps_its_presses() {
    let mut play = Match::new(round_trip(60), |_| {});
    let ada = play.join("ada");
    play.keys(ada.peer).walk = Vec2::ZERO.normalize();
    play.keys(ada.peer).hop.tap();
    play.game.run(20);
    assert_eq!(play.position(play.server, ada.real), Vec2::ZERO);
    assert_eq!(play.get::<Player>(play.server, ada.real).hops, 1);
    let log = play.take_log(ada.peer);
    assert_eq!(
        log.iter()
            .filter(|line| line.contains("Input<Keys>") && line.contains("not finite"))
            .count(),
        1,
        "{log:?}"
    );
}

#[test]
fn an_input_can_name_an_entity() {
    let mut play = Match::new(round_trip(60), |_| {});
    let ada = play.join("ada");
    let real = play.game[play.server].spawn((Name::new("flag"), Replicated)).id();
    play.game[play.server].entity_mut(real).insert(Bullet::default());
    play.game.run(10);
    play.keys(ada.peer).target = Some(play.game.single::<Bullet>(ada.peer));
    play.game.run(10);
    assert_eq!(play.game[play.server].get::<Input<Keys>>(ada.real).unwrap().target, Some(real));
}

#[test]
fn a_part_has_no_input_unless_it_has_an_owner_of_its_own() {
    let mut play = Match::new(round_trip(60), |_| {});
    let ada = play.join("ada");
    let hat = play.game[play.server].spawn((Body::default(), Replicated, ChildOf(ada.real))).id();
    for (owner, count) in [(None, 1), (Some(Owner(ada.id)), 2), (None, 1)] {
        match owner {
            Some(owner) => play.game[play.server].entity_mut(hat).insert(owner),
            None => play.game[play.server].entity_mut(hat).remove::<Owner>(),
        };
        play.game.run(10);
        assert_eq!(play.game.all::<Predicted>(ada.peer).len(), 2);
        assert_eq!(
            [play.server, ada.peer].map(|peer| play.game.all::<Input<Keys>>(peer).len()),
            [count; 2]
        );
    }
}

#[test]
fn an_input_delay_shortens_replays_and_stays_within_the_round_trip() {
    let mut play = Match::new(round_trip(200), |_| {});
    let seats = [("ada", 0), ("bob", 100), ("cyd", 900)]
        .map(|(name, delay)| play.join_with(name, |setup| setup.input_delay(millis(delay))));
    let before = seats.map(|seat| play.stats(seat.peer).rollbacks);
    seats.into_iter().for_each(|seat| play.keys(seat.peer).walk = Vec2::X);
    play.game.run(3);
    assert_eq!(
        seats.map(|seat| play.position(seat.peer, seat.own).x > 2.0 * WALK * STEP),
        [true, false, false]
    );
    play.game.run(30);
    let [none, some, most] = seats.map(|seat| play.stats(seat.peer).lead);
    assert!((5..=8).contains(&(none - some)) && most <= 4, "{none} {some} {most}");
    assert_eq!(seats.map(|seat| play.stats(seat.peer).rollbacks), before);
    assert!(
        play.position(play.server, seats[2].real).x
            > play.position(play.server, seats[0].real).x - 0.5
    );
}

#[test]
fn clients_follow_a_server_that_slows_down_or_pauses() {
    let mut play = Match::new(round_trip(60), |_| {});
    let ada = play.join("ada");
    play.keys(ada.peer).walk = Vec2::X;
    for speed in [0.5, 0.0, 1.0] {
        play.game[play.server].resource_mut::<Time<Virtual>>().set_relative_speed(speed);
        play.game.run(45);
        let before = play.position(ada.peer, ada.own).x;
        play.game.run(30);
        let walked = play.position(ada.peer, ada.own).x - before;
        assert!((walked - WALK * speed).abs() < 0.6, "{walked} at {speed}");
    }
}

#[test]
fn a_host_plays_by_the_same_system_and_loses_the_clicks_of_a_pause() {
    let mut play = Match::with(1, WorldSetup::host(), Conditions::default(), |_| {});
    let (host, own) = (
        play.server,
        play.game[play.server].spawn((Player::armed(), Replicated, Owner(ClientId::LOCAL))).id(),
    );
    play.keys(host).hop.tap();
    play.game.step();
    assert_eq!(play.get::<Player>(host, own).hops, 1);
    play.game[host].resource_mut::<Time<Virtual>>().pause();
    play.keys(host).hop.tap();
    play.game.run(30);
    play.game[host].resource_mut::<Time<Virtual>>().unpause();
    play.keys(host).fire.tap();
    play.game.run(5);
    assert_eq!((play.get::<Player>(host, own).hops, play.game.all::<Bullet>(host).len()), (1, 1));
    assert_eq!(play.take_log(host), ["hops 0 to 1", "bang"]);
}

#[test]
#[should_panic = "a `Press` cannot be inside an option"]
fn a_press_that_not_every_input_has_is_refused() {
    App::new().add_plugins(EverstatePlugin).track_input::<Option<Press>>();
}

#[test]
fn a_client_with_other_inputs_is_refused_by_name() {
    let mut play = Match::new(Conditions::default(), |app| {
        log(app, |closed: &WorldClosed| closed.error.as_ref().unwrap().to_string());
    });
    let peer = play.game.add();
    play.game.app(peer).track_input::<Vec2>();
    play.game.open(peer, play.game.joining());
    assert!(play.take_log(peer)[0].contains("Input<Vec2> is replicated only by the client"));
}
