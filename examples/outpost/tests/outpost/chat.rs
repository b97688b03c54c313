//! What the server lets a player say, on virtual time.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use outpost::game::*;

use crate::rules::game;

#[derive(Resource, Default)]
struct Log {
    heard: Vec<Said>,
    replies: Vec<bool>,
}

/// Two clients of a dedicated server.
fn players() -> (TestGame, [Peer; 2]) {
    let mut game = game(0);
    game.serve(with_rules(WorldSetup::server()));
    let peers = ["ada", "grace"].map(|name| game.join(name));
    for peer in peers {
        game.app(peer)
            .init_resource::<Log>()
            .add_observer(|said: On<FromServer<Said>>, mut log: ResMut<Log>| {
                log.heard.push(said.message.clone());
            })
            .add_observer(|replied: On<Replied<Say>>, mut log: ResMut<Log>| {
                log.replies.push(replied.result == Ok(true));
            });
    }
    (game, peers)
}

fn say(game: &mut TestGame, peer: Peer, text: &str) {
    game.commands(peer, |commands| commands.send(To::Server, Say { text: text.into() }));
}

#[test]
fn a_line_reaches_distant_players_under_its_speakers_name_and_is_cut_to_length() {
    let (mut game, [ada, grace]) = players();
    game.commands(grace, |commands| commands.send(To::Server, Travel { village: 23 }));
    game.run(10);
    let longest = "😀".repeat(MAX_CHAT_LENGTH);
    for text in [" ", &"x".repeat(MAX_CHAT_LENGTH + 1), &longest] {
        say(&mut game, ada, text);
    }
    game.run(6);
    let expected =
        ["x".repeat(MAX_CHAT_LENGTH), longest].map(|text| Said { name: "ada".into(), text });
    for peer in [ada, grace] {
        assert_eq!(game[peer].resource::<Log>().heard, expected);
    }
    assert_eq!(game[ada].resource::<Log>().replies, [false, true, true]);
}

#[test]
fn a_flood_is_cut_to_a_burst_and_then_to_a_line_a_second() {
    let (mut game, [ada, grace]) = players();
    for heard in [CHAT_BURST, CHAT_BURST + 1] {
        (0..50).for_each(|_| say(&mut game, ada, "again"));
        game.run(35);
        assert_eq!(game[grace].resource::<Log>().heard.len(), heard as usize);
    }
    assert_eq!(game[ada].resource::<Log>().replies.len(), 100);
}
