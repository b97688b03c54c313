//! A client is dropped for going over a rate, and never for what is not its fault.

use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction},
};

use super::{Drawing, assert_dropped, give, play};
use crate::{
    endings::{Connect, Puppet, game, secs},
    fixture::{Look, Player, log},
};

#[test]
fn a_client_can_send_messages_at_the_rate_and_in_one_burst() {
    let (mut game, server, client) = play(Limits::default().client_message_rate(30), |_| {});
    (0..118).for_each(|_| game.say(client, To::Server, "burst"));
    for _ in 0..300 {
        game.say(client, To::Server, "steady");
        game.step();
    }
    game.run(150);
    assert_eq!(game.take_log(server).len(), 418);
    (0..200).for_each(|_| game.say(client, To::Server, "flood"));
    let text = "the client sends more than the limit of 30 messages a second";
    assert_dropped(&mut game, [server, client], DisconnectKind::Limit, text);
    assert_eq!(game.take_log(server).len(), 120);
}

#[test]
fn a_client_that_ignores_the_byte_rate_is_dropped() {
    let mut game = game(|_| {});
    let server =
        game.serve(WorldSetup::server().limits(Limits::default().client_byte_rate(300_000)));
    let mut puppet = Puppet::join(&mut game, server);
    let over = "limit: the client sends more than the limit of 300000 bytes a second";
    // Each has 1,000 bytes with its header and with what a packet counts for.
    let padded = [0; 963];
    for (each_tick, steps, end) in [(10, 300, None), (20, 115, None), (20, 10, Some(over))] {
        for _ in 0..steps {
            (0..each_tick).for_each(|_| puppet.datagram(Puppet::PONG, &padded));
            puppet.step(&mut game);
        }
        assert_eq!(puppet.end.as_deref(), end);
    }
}

#[test]
fn a_client_that_writes_all_it_can_is_not_dropped_for_bytes() {
    let (mut game, server, client) =
        play(Limits::default().client_byte_rate(200_000), |app| _ = app.track::<Drawing>());
    let [original, copy] = give(&mut game, [server, client], Drawing::default());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        random.fill(&mut game.edit::<Drawing>(client, copy).0);
        game.edit::<Drawing>(client, copy).0.resize(50_000, 0);
        game.step();
    }
    game.run(60);
    assert_eq!(game.endings(client), []);
    assert!(game.get::<Drawing>(server, original).0 == game.get::<Drawing>(client, copy).0);
}

#[test]
fn a_client_that_sends_tiny_packets_is_not_dropped_for_bytes() {
    #[derive(Value, NetMessage)]
    #[net(unreliable)]
    struct Nudge(u8);

    let limits = Limits::default().client_byte_rate(100_000).client_message_rate(10_000);
    let (mut game, server, client) = play(limits, |app| {
        log(app.track_message::<Nudge>(), |_: &FromClient<Nudge>| String::new());
    });
    for _ in 0..400 {
        game.commands(client, |commands| {
            (0..150).for_each(|_| commands.send(To::Server, Nudge(0)))
        });
        game.step();
    }
    assert_eq!(game.endings(client), []);
    assert!(game.take_log(server).len() > 10_000);
}

#[test]
fn a_client_that_keeps_editing_a_long_value_is_not_dropped_for_bytes() {
    let (mut game, server, client) =
        play(Limits::default().client_byte_rate(60_000), |app| _ = app.track::<Drawing>());
    let [original, copy] = give(&mut game, [server, client], Drawing(vec![0; 1_000_000]));
    // The first write is sent whole, and the rest as deltas of a few bytes.
    game.edit::<Drawing>(client, copy).0[0] = 1;
    game.run(1100);
    for step in 0..420 {
        game.edit::<Drawing>(client, copy).0[100] = step as u8;
        game.step();
    }
    game.run(60);
    assert_eq!(game.endings(client), []);
    assert!(game.get::<Drawing>(server, original).0 == game.get::<Drawing>(client, copy).0);
}

#[test]
fn the_least_byte_rate_leaves_a_client_room_to_answer_and_to_write() {
    let (mut game, server, client) = play(Limits::default().client_byte_rate(0), |_| {});
    let [original, copy] = give(&mut game, [server, client], Player::default());
    for aim in 1..=60 {
        game.edit::<Player>(server, original).level += 1;
        game.edit::<Player>(client, copy).aim = aim;
        game.step();
    }
    game.run(2);
    assert_eq!(game.get::<Player>(server, original).aim, 60);
}

#[test]
fn a_server_that_stood_still_blames_nobody() {
    let limits = Limits::default().client_message_rate(40).client_byte_rate(100_000);
    let (mut game, server, client) = play(limits.stall_time(secs(5)), |_| {});
    // Most of what piles up comes some frames after the first, as from a transport with a small window.
    for step in 0..600 {
        let delay = if step == 10 { secs(20) } else { secs(0) };
        let conditions = Conditions::default().message_delay(delay);
        game.network().set_conditions_towards(Direction::ToServer, conditions);
        game.say(client, To::Server, "x".repeat(1500));
        game.run_only(client, 1);
    }
    game.run(30);
    assert_eq!((game.endings(server), game.take_log(server).len()), (vec![], 600));
}

#[test]
fn messages_that_a_stalled_link_held_back_are_not_a_flood() {
    let (mut game, server, client) = play(Limits::default().client_message_rate(40), |_| {});
    game.network().set_conditions(Conditions::default().bandwidth(0));
    for _ in 0..210 {
        game.say(client, To::Server, "steady");
        game.step();
    }
    game.network().set_conditions(Conditions::default());
    game.run(5);
    assert_eq!((game.endings(server), game.take_log(server).len()), (vec![], 210));
}
