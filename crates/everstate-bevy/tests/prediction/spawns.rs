//! What a step spawns and despawns on a client is matched with what the server's step does.

use std::collections::BTreeSet;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Direction, Peer},
};
use glam::Vec2;

use crate::fixture::*;

fn lives(app: &mut App) {
    let started =
        |started: On<StartClient>, bullets: Query<(), With<Bullet>>, mut log: ResMut<Log>| {
            log.0.extend(bullets.contains(started.entity).then(|| "start".to_owned()));
        };
    app.add_observer(started);
}

/// Every entity that has been drawn, besides the first `players`.
fn drawn_bullets(play: &Match, peer: Peer) -> Vec<Entity> {
    let frames = play.game[peer].resource::<Drawn>().0.iter();
    let all = BTreeSet::from_iter(frames.flat_map(|frame| &frame.1).map(|body| body.0));
    all.into_iter().filter(|&entity| play.game[peer].get::<Player>(entity).is_none()).collect()
}

#[test]
fn two_like_bullets_are_one_entity_each_from_the_press_to_their_end() {
    // The server's copies come with its state, long after it, or before it because that is lost.
    for (message_delay, loss) in [(0, 0.0), (300, 0.0), (0, 0.7)] {
        for is_pushed in [false, true] {
            let mut play = Match::new(round_trip(150), lives);
            let ada = play.join("ada");
            play.edit(ada.real, |player: &mut Player| (player.barrels, player.range) = (2, 64));
            play.game.run(10);
            play.game.network().set_conditions_towards(
                Direction::ToClient,
                round_trip(150).message_delay(millis(message_delay)).loss(loss),
            );
            play.forget_frames(ada.peer);
            play.keys(ada.peer).fire.tap();
            play.game.step();
            let bullets = play.game.all::<Bullet>(ada.peer);
            for _ in 0..60 {
                play.edit(ada.real, |player: &mut Player| player.hops += u32::from(is_pushed));
                play.game.step();
            }
            let case = format!("{message_delay} ms, {loss} lost, pushed: {is_pushed}");
            assert_eq!(bullets.len(), 2, "{case}");
            assert_eq!(
                BTreeSet::from_iter(drawn_bullets(&play, ada.peer)),
                BTreeSet::from_iter(bullets.clone()),
                "{case}"
            );
            for bullet in bullets {
                let velocities = play.velocities(ada.peer, bullet);
                assert!(velocities.len() >= 28, "{case}");
                assert!(
                    velocities[1..].iter().all(|velocity| (velocity.y - FLIGHT).abs() < 0.4),
                    "{case}: {velocities:?}"
                );
            }
            let mut log = play.take_log(ada.peer);
            log.retain(|line| !line.starts_with("hops"));
            assert_eq!(log, ["start", "start", "bang"], "{case}");
            assert_eq!(
                play.stats(ada.peer).rollbacks > 0,
                is_pushed,
                "{case}: {:?}",
                play.stats(ada.peer)
            );
            assert_eq!(play.game.all::<Replicated>(ada.peer), [ada.own], "{case}");
            assert_eq!(play.game.all::<Absent>(ada.peer), [], "{case}");
        }
    }
}

#[test]
fn a_bullet_that_dies_within_a_round_trip_is_shown_once() {
    for (range, is_pushed) in [(1, false), (2, false), (3, true), (5, false), (5, true), (9, true)]
    {
        let mut play = Match::new(round_trip(200), lives);
        let ada = play.join("ada");
        play.edit(ada.real, |player: &mut Player| player.range = range);
        play.game.run(10);
        play.keys(ada.peer).fire.tap();
        for frame in 0..30 {
            play.edit(ada.real, |player: &mut Player| player.hops += u32::from(is_pushed));
            play.game.step();
            assert!(
                frame * 2 < range || play.game.all::<Bullet>(ada.peer).is_empty(),
                "{range} in frame {frame}"
            );
        }
        let log = play.take_log(ada.peer);
        assert!(
            log.iter().filter(|line| *line == "start").count() <= 1
                && !log.iter().any(|line| line.starts_with("no")),
            "{range}: {log:?}"
        );
        assert_eq!(play.game.all::<Absent>(ada.peer), [], "{range}");
        assert_eq!(
            play.stats(ada.peer).rollbacks > 0,
            is_pushed,
            "{range}: {:?}",
            play.stats(ada.peer)
        );
    }
}

#[test]
fn a_bullet_that_the_server_refuses_is_cancelled() {
    let mut play = Match::new(round_trip(150), |app| {
        app.add_observer(|cancelled: On<SpawnCancelled>, bullets: Query<&Bullet>| {
            assert!(bullets.contains(cancelled.entity))
        });
    });
    let ada = play.join("ada");
    play.game[play.server].entity_mut(ada.real).insert(Jammed);
    play.keys(ada.peer).fire.tap();
    play.game.run(3);
    assert_eq!(play.game.all::<Bullet>(ada.peer).len(), 1);
    play.game.run(9);
    assert_eq!(play.game.all::<Bullet>(ada.peer), []);
    assert_eq!(play.take_log(ada.peer), ["bang", "no bang", "no spawn"]);
    assert_eq!(play.stats(ada.peer).causes, [("spawn".to_owned(), 1)].into());
}

#[test]
fn a_bullet_whose_press_is_late_keeps_its_entity() {
    let mut play = Match::new(round_trip(100), lives);
    let ada = play.join("ada");
    play.keys(ada.peer).walk = Vec2::X;
    play.game.run(10);
    play.game.network().set_conditions_towards(Direction::ToServer, round_trip(100).loss(1.0));
    play.keys(ada.peer).fire.tap();
    play.game.run(4);
    let bullet = play.game.single::<Bullet>(ada.peer);
    play.game.network().set_conditions(round_trip(100));
    play.game.run(30);
    assert!(play.everstate(play.server).link_stats(ada.id).unwrap().late_inputs > 0);
    assert_eq!(
        (play.game.single::<Bullet>(ada.peer), play.take_log(ada.peer)),
        (bullet, vec!["start".into(), "bang".into()])
    );
}

#[test]
fn players_who_fire_in_the_same_steps_each_keep_their_own_bullets() {
    let mut play = Match::new(round_trip(100), |_| {});
    let seats = ["ada", "bob", "cyd"].map(|name| play.join(name));
    for (seat, x) in seats.into_iter().zip([0.0, 0.5, 1.0]) {
        play.edit(seat.real, |body: &mut Body| body.position.x = x);
    }
    play.game.run(20);
    for _ in 0..12 {
        seats.into_iter().for_each(|seat| (0..2).for_each(|_| play.keys(seat.peer).fire.tap()));
        play.game.step();
    }
    play.game.run(20);
    for seat in seats {
        let (bullets, own_x) =
            (play.game.all::<Bullet>(seat.peer), play.position(seat.peer, seat.own).x);
        assert_eq!(bullets.len(), 72);
        for bullet in bullets {
            assert_eq!(
                play.game[seat.peer].entity(bullet).contains::<Predicted>(),
                play.position(seat.peer, bullet).x == own_x
            );
        }
        assert_eq!(play.take_log(seat.peer), vec!["bang"; 72]);
    }
}

#[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
struct Coin(#[sync] u32);

#[derive(Component, Stateful, Default, Clone)]
struct Map(#[sync] Option<Entity>);

#[derive(Component, Clone, PartialEq, Debug)]
struct Sparkle(u32);

/// A hop picks up each coin, unless the player is jammed.
fn coins(app: &mut App) {
    let take = |player: Single<(&Input<Keys>, &mut Body), Without<Jammed>>,
                coins: Query<(Entity, &Coin)>,
                mut commands: Commands| {
        let (keys, mut body) = player.into_inner();
        for (coin, value) in coins.iter().filter(|_| keys.hop.just_pressed()) {
            body.position.y += value.0 as f32;
            commands.entity(coin).despawn();
        }
    };
    app.roll_back::<Sparkle>().add_systems(Simulate, take.after(Rules));
}

#[test]
fn what_a_step_despawns_is_gone_at_once_and_is_there_for_each_replay() {
    let mut play = Match::new(round_trip(200), coins);
    play.game[play.server].spawn((Coin(7), Replicated));
    let ada = play.join("ada");
    play.keys(ada.peer).hop.tap();
    for _ in 0..20 {
        play.edit(ada.real, |body: &mut Body| body.position.x += 1.0);
        play.game.step();
        assert_eq!(
            (play.game.all::<Coin>(ada.peer), play.position(ada.peer, ada.own).y),
            (vec![], 7.0)
        );
    }
    assert!(play.stats(ada.peer).rollbacks > 10 && play.game.all::<Absent>(ada.peer).is_empty());
}

#[test]
fn what_only_the_client_has_despawned_comes_back_whole() {
    let mut play = Match::new(round_trip(200), coins);
    let real = play.game[play.server].spawn((Coin(7), Replicated)).id();
    play.game[play.server].spawn((Map(Some(real)), Replicated));
    let part = play.game[play.server].spawn((Body::default(), Replicated, ChildOf(real))).id();
    let ada = play.join("ada");
    let coin = play.game.single::<Coin>(ada.peer);
    play.game[ada.peer].entity_mut(coin).insert(Sparkle(3));
    play.game[play.server].entity_mut(ada.real).insert(Jammed);
    play.keys(ada.peer).hop.tap();
    play.game.step();
    assert_eq!(play.game.all::<Coin>(ada.peer), []);
    play.edit(real, |coin: &mut Coin| coin.0 = 8);
    play.edit(part, |body: &mut Body| body.position.x = 2.0);
    play.game.run(25);

    let [coin, map] = [play.game.single::<Coin>(ada.peer), play.game.single::<Map>(ada.peer)];
    assert_eq!((play.get(ada.peer, coin), play.get(ada.peer, coin)), (Coin(8), Sparkle(3)));
    assert_eq!(play.get::<Map>(ada.peer, map).0, Some(coin));
    let part = play.game[ada.peer].get::<Children>(coin).unwrap()[0];
    assert_eq!((play.position(ada.peer, part).x, play.position(ada.peer, ada.own).y), (2.0, 0.0));
    play.edit(real, |coin: &mut Coin| coin.0 = 9);
    play.game.run(10);
    assert_eq!(play.get::<Coin>(ada.peer, coin), Coin(9));
}

#[derive(Component, Stateful)]
#[relationship(relationship_target = Guards)]
struct Guarding(#[sync] Entity);

impl Default for Guarding {
    fn default() -> Self {
        Self(Entity::PLACEHOLDER)
    }
}

#[derive(Component)]
#[relationship_target(relationship = Guarding)]
struct Guards(Vec<Entity>);

#[test]
fn a_relationship_outlasts_the_wrong_despawn_of_its_target() {
    let mut play = Match::new(round_trip(200), coins);
    let real = play.game[play.server].spawn((Coin(7), Replicated)).id();
    play.game[play.server].spawn((Guarding(real), Replicated));
    let ada = play.join("ada");
    play.game[play.server].entity_mut(ada.real).insert(Jammed);
    play.keys(ada.peer).hop.tap();
    play.game.run(2);
    assert_eq!(play.game.all::<Coin>(ada.peer), []);
    play.game.run(25);
    let [coin, guard] =
        [play.game.single::<Coin>(ada.peer), play.game.single::<Guarding>(ada.peer)];
    assert_eq!(play.game[ada.peer].get::<Guards>(coin).unwrap().0, [guard]);
}

#[test]
fn a_world_that_closes_inside_a_replay_leaves_nothing_hidden() {
    let mut play = Match::new(round_trip(200), |app| {
        let close = |everstate: Res<Everstate>, player: Single<&Player>, mut commands: Commands| {
            if everstate.is_replaying() && player.hops == 5 {
                commands.close_world();
            }
        };
        app.add_systems(Simulate, close);
    });
    let ada = play.join("ada");
    play.edit(ada.real, |player: &mut Player| player.hops = 5);
    play.game.step();
    play.keys(ada.peer).fire.tap();
    play.game.run(10);
    assert_eq!(play.everstate(ada.peer).status(), Status::Closed);
    assert_eq!(
        (play.game.all::<Bullet>(ada.peer).len(), play.game.all::<Predicted>(ada.peer)),
        (1, vec![])
    );
}
