//! What a client does when the server disagrees, and that it does nothing when the server agrees.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_time::{Time, Virtual};
use everstate_bevy::prelude::*;
use glam::Vec2;

use crate::fixture::*;

#[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
struct Door {
    #[sync(predict, event = Swung(new))]
    is_open: bool,
    #[sync]
    knocks: u32,
}

#[derive(Component, Stateful, Default)]
#[sync(predict)]
struct Dashing;

#[derive(Component, Stateful, Default)]
#[sync]
struct Famous;

/// The push that the server gives each player in each step, and for how many more steps.
#[derive(Resource)]
struct Wind(Vec2, u32);

fn windy(app: &mut App) {
    let blow = |mut wind: ResMut<Wind>, bodies: Query<&mut Body, With<Player>>| {
        if let Some(left) = wind.1.checked_sub(1) {
            wind.1 = left;
            bodies.into_iter().for_each(|mut body| body.position += wind.0);
        }
    };
    app.add_systems(FixedUpdate, blow.run_if(resource_exists::<Wind>));
}

#[test]
fn a_player_that_is_pushed_walks_the_whole_way_and_is_never_drawn_going_back() {
    for (push, link) in [(0.01, round_trip(150)), (-0.01, round_trip(150)), (-0.01, bad_link())] {
        let mut play = Match::new(link, windy);
        play.set_step_rate(30.0);
        let ada = play.join("ada");
        play.game.run(60);
        play.game.set_frame_rate(ada.peer, 120.0);
        play.forget_frames(ada.peer);
        play.keys(ada.peer).walk = Vec2::X;
        play.game.run(3);
        play.game[play.server].insert_resource(Wind(Vec2::X * push, 60));
        play.game.run(57);
        let slowest = play
            .velocities(ada.peer, ada.own)
            .into_iter()
            .map(|velocity| velocity.x)
            .fold(0.0, f32::min);
        assert!(slowest >= 0.0, "{slowest} in a push of {push}");
        play.keys(ada.peer).walk = Vec2::ZERO;
        play.game.run(40);
        let end = play.position(play.server, ada.real);
        assert!((end.x - (10.0 + 60.0 * push)).abs() < 0.2, "{end} in a push of {push}");
        assert_eq!(play.position(ada.peer, ada.own), end);
    }
}

#[test]
fn a_body_that_rests_or_walks_with_a_packed_field_causes_no_rollback() {
    let mut play = Match::new(round_trip(150), |_| {});
    let [resting, walking] = ["ada", "bob"].map(|name| play.join(name));
    play.edit(resting.real, |body: &mut Body| body.position.y = 1.23456);
    play.game.run(20);
    play.game
        .network()
        .set_conditions_towards(everstate_bevy::testing::Direction::ToClient, bad_link());
    play.keys(walking.peer).walk = Vec2::new(0.6, 0.7777);
    let before = [resting, walking].map(|seat| play.stats(seat.peer).rollbacks);
    play.game.run(1800);
    assert_eq!([resting, walking].map(|seat| play.stats(seat.peer).rollbacks), before);
    assert!(play.position(play.server, walking.real).x > 170.0);
    assert_eq!(play.position(resting.peer, resting.own).y, 1.23456);
}

/// A client's hop opens each door and knocks on it, and the server's does neither.
fn doors(app: &mut App) {
    let open = |keys: Single<&Input<Keys>>, doors: Query<&mut Door>| {
        for mut door in doors.into_iter().filter(|_| keys.hop.just_pressed()) {
            *door = Door { is_open: true, knocks: door.knocks + 1 };
        }
    };
    app.add_systems(Simulate, open.run_if(not(has_authority)));
    log(app, |swung: &Swung| format!("open: {}", swung.new));
}

#[test]
fn a_door_that_only_the_client_has_opened_closes_again() {
    let mut play = Match::new(round_trip(150), doors);
    play.game[play.server].spawn((Door::default(), Replicated));
    let ada = play.join("ada");
    let door = play.game.single::<Door>(ada.peer);
    play.game[ada.peer].entity_mut(door).insert(Predicted);
    play.game.run(15);
    play.take_log(ada.peer);
    play.keys(ada.peer).hop.tap();
    play.game.step();
    assert_eq!(play.get::<Door>(ada.peer, door), Door { is_open: true, knocks: 0 });
    play.game.run(12);
    assert_eq!(play.get::<Door>(ada.peer, door), Door::default());
    let mut log = play.take_log(ada.peer);
    log.retain(|line| line.starts_with("open"));
    assert_eq!(log, ["open: true", "open: false"]);
    assert_eq!(play.stats(ada.peer).causes, [("Door.is_open".to_owned(), 1)].into());
}

#[test]
fn a_step_leaves_no_trace_on_what_is_not_predicted() {
    let mut play = Match::new(round_trip(150), |app| {
        doors(app);
        let meddle = |doors: Query<Entity, With<Door>>, mut commands: Commands| {
            doors
                .iter()
                .for_each(|door| _ = commands.entity(door).insert(Dashing).remove::<Famous>());
        };
        app.add_systems(Simulate, meddle.run_if(not(has_authority)));
    });
    play.game[play.server].spawn((Door::default(), Famous, Replicated));
    let ada = play.join("ada");
    play.take_log(ada.peer);
    play.keys(ada.peer).hop.tap();
    play.game.step();
    let door = play.game.single::<Door>(ada.peer);
    assert_eq!(play.get::<Door>(ada.peer, door), Door::default());
    assert_eq!(
        (play.game.all::<Dashing>(ada.peer), play.game.all::<Famous>(ada.peer)),
        (vec![], vec![door])
    );
    assert_eq!(play.take_log(ada.peer), ["hops 0 to 1"]);
}

#[test]
fn a_step_starts_from_the_corrected_value_and_never_from_the_shown_one() {
    #[derive(Resource, Default)]
    struct Read(Vec<f32>);

    let mut play = Match::new(round_trip(100), |app| {
        let read = |body: Single<&Body>, mut read: ResMut<Read>| read.0.push(body.position.x);
        app.init_resource::<Read>().add_systems(Simulate, read).add_systems(FixedUpdate, read);
    });
    let ada = play.join("ada");
    play.forget_frames(ada.peer);
    play.edit(ada.real, |body: &mut Body| body.position.x = 1.0);
    play.game.run(30);
    let read = &mut play.game[ada.peer].resource_mut::<Read>().into_inner().0;
    read.dedup();
    assert_eq!(read, &[0.0, 1.0]);
    let drawn = Vec::from_iter(
        play.game[ada.peer].resource::<Drawn>().0.iter().map(|frame| frame.1[0].1.x),
    );
    assert!(drawn.is_sorted() && drawn.last() == Some(&1.0));
    assert!(drawn.iter().filter(|&&x| 0.05 < x && x < 0.95).count() > 5, "{drawn:?}");
}

#[test]
fn a_teleport_is_not_smoothed() {
    for message_delay in [0, 60] {
        let mut play = Match::new(round_trip(100).message_delay(millis(message_delay)), |_| {});
        let ada = play.join("ada");
        play.forget_frames(ada.peer);
        play.edit(ada.real, |body: &mut Body| body.position.x = 100.0);
        play.game.commands(play.server, |commands| _ = commands.entity(ada.real).teleport());
        play.game.run(20);
        let moving = play
            .velocities(ada.peer, ada.own)
            .into_iter()
            .filter(|velocity| velocity.x != 0.0)
            .count();
        assert_eq!(moving as u64, 1 + message_delay.div_ceil(34));
    }
}

#[test]
fn an_error_within_the_tolerance_needs_no_rollback_and_still_ends_exact() {
    let mut play = Match::new(round_trip(100), |_| {});
    let ada = play.join("ada");
    play.edit(ada.real, |body: &mut Body| body.position.x = 0.0007);
    play.game.run(20);
    assert_eq!((play.position(ada.peer, ada.own).x, play.stats(ada.peer).rollbacks), (0.0007, 0));
}

#[test]
fn a_predicted_component_is_inserted_and_removed_ahead_of_the_server() {
    let mut play = Match::new(round_trip(200), |app| {
        let dash = |players: Query<(Entity, &Input<Keys>, Has<Jammed>)>, mut commands: Commands| {
            for (player, keys, is_jammed) in players {
                match keys.hop.pressed() && !is_jammed {
                    true => commands.entity(player).insert(Dashing),
                    false => commands.entity(player).remove::<Dashing>(),
                };
            }
        };
        app.add_systems(Simulate, dash);
    });
    let ada = play.join("ada");
    for frame in 0..30 {
        play.keys(ada.peer).hop.set(frame < 3);
        play.game.step();
        assert_eq!(
            play.game.all::<Dashing>(ada.peer).len(),
            usize::from(frame < 3),
            "frame {frame}"
        );
    }
    assert_eq!(play.stats(ada.peer).rollbacks, 0);
    play.game[play.server].entity_mut(ada.real).insert(Jammed);
    play.keys(ada.peer).hop.set(true);
    play.game.run(15);
    assert_eq!(Vec::from_iter(play.stats(ada.peer).causes.into_keys()), ["Dashing"]);
}

#[test]
fn a_ball_is_ahead_while_it_is_predicted_and_switches_with_no_jump() {
    let mut play = Match::new(round_trip(150), |_| {});
    let ada = play.join("ada");
    let rolling = Bullet { velocity: Vec2::X * 4.0, steps_left: u32::MAX };
    let real = play.game[play.server].spawn((rolling, Body::default(), Replicated)).id();
    play.game.set_frame_rate(ada.peer, 120.0);
    play.game.run(30);
    let ball = play.game.single::<Bullet>(ada.peer);
    let lead = |play: &Match| play.position(ada.peer, ball).x - play.position(play.server, real).x;
    assert!(lead(&play) < -0.5);
    play.forget_frames(ada.peer);
    play.game[ada.peer].entity_mut(ball).insert(Predicted);
    play.game.run(30);
    assert!(lead(&play) > 0.3, "{}", lead(&play));
    let rollbacks = play.stats(ada.peer).rollbacks;
    play.game.run(30);
    assert_eq!(play.stats(ada.peer).rollbacks, rollbacks);
    play.game[ada.peer].entity_mut(ball).remove::<Predicted>();
    play.game.run(90);
    assert!(lead(&play) < -0.5);
    let speeds =
        Vec::from_iter(play.velocities(ada.peer, ball).into_iter().map(|velocity| velocity.x));
    assert_eq!(speeds.iter().find(|speed| !(0.0..20.0).contains(*speed)), None);
}

#[test]
fn local_state_is_rolled_back_on_request() {
    #[derive(Component, Clone, Default)]
    struct Stride(u32);

    #[derive(Resource, Clone, Default)]
    struct Count(u64);

    let mut play = Match::new(round_trip(150), |app| {
        windy(app);
        let count = |strides: Query<&mut Stride>, mut count: ResMut<Count>| {
            strides.into_iter().for_each(|mut stride| stride.0 += 1);
            count.0 += 1;
        };
        app.init_resource::<Count>()
            .roll_back::<Stride>()
            .roll_back::<Count>()
            .add_systems(Simulate, count);
    });
    let ada = play.join("ada");
    play.game[play.server].insert_resource(Wind(Vec2::X, 1000));
    play.game.run(10);
    let before = (play.everstate(ada.peer).step(), play.game[ada.peer].resource::<Count>().0);
    play.game[ada.peer].entity_mut(ada.own).insert(Stride(0));
    play.game.run(30);
    let steps = play.everstate(ada.peer).step() - before.0;
    assert!(play.stats(ada.peer).rollbacks > 30);
    assert_eq!(play.game[ada.peer].resource::<Count>().0 - before.1, steps);
    assert_eq!(u64::from(play.get::<Stride>(ada.peer, ada.own).0), steps);
}

#[test]
fn past_the_end_of_its_history_a_client_snaps() {
    let mut play = Match::new(round_trip(100), |_| {});
    let ada = play.join("ada");
    play.game.network().set_conditions(round_trip(2600));
    play.game.run(150);
    play.forget_frames(ada.peer);
    let before = play.stats(ada.peer);
    play.edit(ada.real, |body: &mut Body| body.position.x = 9.0);
    play.game.run(60);
    assert_eq!(
        play.velocities(ada.peer, ada.own).into_iter().filter(|velocity| velocity.x != 0.0).count(),
        1
    );
    let after = play.stats(ada.peer);
    assert_eq!(
        (play.position(ada.peer, ada.own).x, after.snaps - before.snaps, after.replayed_steps),
        (9.0, 1, before.replayed_steps)
    );
}

#[test]
fn many_predicted_entities_converge_on_any_budget() {
    for budget in [None, Some(20_000), Some(2_500)] {
        let mut play = Match::new(bad_link(), |app| {
            let roll = |balls: Query<(&mut Body, &mut Door)>, time: Res<Time>| {
                for (mut body, mut door) in balls.into_iter().filter(|(_, door)| door.knocks > 0) {
                    (body.position.x, door.knocks) =
                        (body.position.x + time.delta_secs(), door.knocks - 1);
                }
            };
            app.add_systems(FixedUpdate, roll.run_if(has_authority));
            app.add_observer(|added: On<Add<Door>>, mut commands: Commands| {
                _ = commands.entity(added.entity).insert(Predicted)
            });
        });
        let ada = play.join("ada");
        play.game[play.server].spawn_batch(
            (0..200).map(|knocks| (Door { is_open: true, knocks }, Body::default(), Replicated)),
        );
        play.game.run(10);
        play.game.commands(play.server, |commands| commands.set_bandwidth(ada.id, budget));
        play.game.run(330);
        let [real, own] = [play.server, ada.peer].map(|peer| {
            let mut all = Vec::from_iter(
                play.game.all::<Door>(peer).into_iter().map(|door| play.position(peer, door).x),
            );
            all.sort_by(f32::total_cmp);
            all
        });
        assert!(
            own.len() == 200 && own.iter().zip(&real).all(|(own, real)| (own - real).abs() < 0.001),
            "with {budget:?}: {own:?}"
        );
    }
}

#[test]
fn a_client_that_asks_to_predict_is_sent_nothing_that_it_may_not_see() {
    #[derive(Component, Stateful, Default)]
    struct Secret(#[sync(predict, to = owner)] u64);

    const SECRET: u64 = 0x5ec2_e75e_c2e7_5ec2;
    let mut play = Match::new(round_trip(60), |_| {});
    let ada = play.join("ada");
    let real = play.game[play.server].spawn((Secret(SECRET), Door::default(), Replicated)).id();
    play.game.network().record();
    play.game.run(10);
    let copy = play.game.single::<Secret>(ada.peer);
    play.game[ada.peer].entity_mut(copy).insert(Predicted);
    play.game.run(10);
    play.game[play.server].entity_mut(real).insert((
        Body { position: Vec2::splat(f32::from_bits(SECRET as u32)) },
        Audience::only([]),
    ));
    play.game.run(10);
    let has_secret =
        |bytes: &[u8]| bytes.windows(4).any(|four| four == (SECRET as u32).to_le_bytes());
    assert!(play.game.all::<Secret>(ada.peer).is_empty());
    assert!(!play.game.network().record().iter().any(|packet| has_secret(&packet.bytes)));
    play.game[play.server].entity_mut(real).insert(Owner(ada.id));
    play.game.run(10);
    assert!(play.game.network().record().iter().any(|packet| has_secret(&packet.bytes)));
}

#[derive(Component, Stateful, Default, Clone, Debug, PartialEq)]
struct Shield {
    #[sync(predict)]
    charge: u32,
    #[sync]
    colour: u32,
    #[sync(from = owner)]
    angle: u32,
}

#[test]
fn the_other_fields_of_a_predicted_component_stay_the_servers_and_the_owners() {
    let mut play = Match::new(round_trip(100), |app| {
        let toggle = |player: Single<(Entity, &Input<Keys>)>, mut commands: Commands| match (
            player.1.hop.just_pressed(),
            player.1.fire.just_pressed(),
        ) {
            (true, _) => _ = commands.entity(player.0).remove::<Shield>(),
            (_, true) => {
                _ = commands.entity(player.0).insert(Shield { charge: 1, colour: 5, angle: 9 })
            }
            _ => {}
        };
        app.add_systems(Simulate, toggle.run_if(not(has_authority)));
    });
    let ada = play.join("ada");
    play.game[play.server].entity_mut(ada.real).insert(Shield { charge: 1, colour: 7, angle: 0 });
    play.game.run(10);
    let expected = Shield { charge: 1, colour: 7, angle: 9 };
    play.game[ada.peer].get_mut::<Shield>(ada.own).unwrap().angle = 9;
    for phase in 0..4 {
        play.game.run(15);
        assert_eq!(
            [play.get::<Shield>(ada.peer, ada.own), play.get(play.server, ada.real)],
            [expected.clone(), expected.clone()],
            "phase {phase}"
        );
        match phase {
            0 => play.keys(ada.peer).hop.tap(),
            1 => {
                play.keys(ada.peer).hop.tap();
                play.game.step();
                play.keys(ada.peer).fire.tap();
            }
            _ => _ = play.game[ada.peer].entity_mut(ada.own).remove::<Predicted>(),
        }
    }
}

#[test]
fn a_step_cannot_change_a_parent_that_the_server_has_not() {
    let mut play = Match::new(round_trip(100), |app| {
        let grab = |player: Single<Entity, With<Player>>,
                    doors: Query<(Entity, Has<ChildOf>), With<Door>>,
                    mut commands: Commands| {
            for (door, is_held) in doors {
                match is_held {
                    true => commands.entity(door).remove::<ChildOf>(),
                    false => commands.entity(door).insert(ChildOf(*player)),
                };
            }
        };
        app.add_systems(Simulate, grab.run_if(not(has_authority)));
    });
    let ada = play.join("ada");
    play.game[play.server].spawn((Door::default(), Replicated));
    play.game[play.server].spawn((Door::default(), Famous, Replicated, ChildOf(ada.real)));
    play.game.run(10);
    for _ in 0..10 {
        play.game.step();
        assert_eq!(play.game.all::<ChildOf>(ada.peer), [play.game.single::<Famous>(ada.peer)]);
    }
}

#[test]
fn a_client_that_has_never_had_a_step_confirmed_still_follows_the_server() {
    for paused in [Role::Server, Role::Client] {
        let mut play = Match::new(round_trip(100), move |app| {
            let pause = move |everstate: Res<Everstate>, mut time: ResMut<Time<Virtual>>| {
                if everstate.role() == Some(paused) {
                    time.pause();
                }
            };
            app.add_systems(Update, pause);
        });
        let ada = play.join("ada");
        play.edit(ada.real, |body: &mut Body| body.position.x = 4.0);
        play.game.run(15);
        assert_eq!(play.position(ada.peer, ada.own).x, 4.0, "{paused:?}");
    }
}
