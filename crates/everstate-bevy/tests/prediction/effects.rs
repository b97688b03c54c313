//! Messages and hooks that a client's steps cause come once, and never inside a replay.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use crate::fixture::*;

#[test]
fn a_shot_is_heard_at_once_by_its_shooter_and_once_by_everyone() {
    let mut play = Match::new(bad_link(), |_| {});
    let [ada, bob] = ["ada", "bob"].map(|name| play.join(name));
    for _ in 0..10 {
        play.keys(ada.peer).fire.tap();
        play.game.step();
        assert_eq!(play.take_log(ada.peer), ["bang"]);
        for _ in 0..4 {
            play.edit(ada.real, |body: &mut Body| body.position.x += 0.1);
            play.game.step();
        }
    }
    play.game.run(30);
    assert!(play.stats(ada.peer).rollbacks > 20);
    assert_eq!(play.take_log(ada.peer), [""; 0]);
    assert_eq!(play.take_log(bob.peer), ["bang"; 10]);
}

#[test]
fn a_sound_that_starts_inside_a_replay_plays_once_and_one_that_a_replay_lacks_is_cancelled() {
    for (barrels, expected) in [([0, 1], &["bang"][..]), ([1, 0], &["bang", "no bang", "no spawn"])]
    {
        let mut play = Match::new(round_trip(300), |_| {});
        let ada = play.join("ada");
        play.edit(ada.real, |player: &mut Player| player.barrels = barrels[0]);
        play.game.run(15);
        play.edit(ada.real, |player: &mut Player| player.barrels = barrels[1]);
        play.keys(ada.peer).fire.tap();
        for frame in 0..30 {
            play.edit(ada.real, |body: &mut Body| body.position.x += 0.1);
            play.game.step();
            // By now the client has the new gun, and the server has not even had the press.
            if frame == 6 {
                assert_eq!(play.take_log(ada.peer), expected);
            }
        }
        assert_eq!(play.take_log(ada.peer), [""; 0]);
        assert_eq!(play.game.all::<Bullet>(ada.peer).len(), usize::from(barrels[1]));
    }
}

#[test]
fn a_hook_runs_for_the_net_change_of_a_replay() {
    let mut play = Match::new(round_trip(200), |_| {});
    let ada = play.join("ada");
    play.keys(ada.peer).hop.tap();
    play.edit(ada.real, |player: &mut Player| player.hops = 10);
    for _ in 0..20 {
        play.edit(ada.real, |body: &mut Body| body.position.x += 0.1);
        play.game.step();
    }
    assert_eq!(play.take_log(ada.peer), ["hops 0 to 1", "hops 1 to 11"]);
}

#[test]
fn a_message_to_the_server_is_not_sent_again_by_a_replay() {
    let mut play = Match::new(round_trip(200), |app| {
        let ask = |keys: Single<&Input<Keys>, With<Owned>>, mut commands: Commands| {
            if keys.hop.just_pressed() {
                commands.send(To::Server, Bang);
            }
        };
        app.add_systems(Simulate, ask);
        log(app, |_: &FromClient<Bang>| "asked".into());
    });
    let ada = play.join("ada");
    play.keys(ada.peer).hop.tap();
    for _ in 0..20 {
        play.edit(ada.real, |body: &mut Body| body.position.x += 0.1);
        play.game.step();
    }
    assert_eq!(play.take_log(play.server), ["asked"]);
}

#[test]
fn an_effect_stands_only_for_a_message_that_differs_in_no_more_than_its_floats() {
    #[derive(Value, NetMessage, Debug)]
    enum Sound {
        Jump(f32),
        Hurt,
    }

    let mut play = Match::new(round_trip(200), |app| {
        let jump = |player: Single<(Entity, &Body, &Input<Keys>)>, mut commands: Commands| {
            if player.2.hop.just_pressed() {
                commands.send(To::Observers(player.0), Sound::Jump(player.1.position.x));
            }
        };
        app.add_systems(Simulate, jump);
        log(app, |heard: &FromServer<Sound>| format!("{:?}", heard.message));
        log(app, |_: &EffectCancelled<Sound>| "cancelled".into());
    });
    let ada = play.join("ada");
    play.keys(ada.peer).hop.tap();
    play.edit(ada.real, |body: &mut Body| body.position.x = 3.0);
    play.game.commands(play.server, |commands| commands.send(To::Observers(ada.real), Sound::Hurt));
    play.game.run(20);
    assert_eq!(play.take_log(ada.peer), ["hops 0 to 1", "Jump(0.0)", "Hurt"]);
}
