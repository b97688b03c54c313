//! Coins by post, on virtual time.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use outpost::game::*;

use crate::rules::game;

#[derive(Resource, Default)]
struct Notices(Vec<String>);

fn join(game: &mut TestGame, name: &str) -> Peer {
    let peer = game.join(name);
    game.app(peer).init_resource::<Notices>().add_observer(
        |on: On<FromServer<Notice>>, mut all: ResMut<Notices>| {
            all.0.push(on.message.text.clone());
        },
    );
    game.run(4);
    peer
}

fn coins(game: &mut TestGame, peer: Peer) -> u32 {
    let me = game.single::<Owned>(peer);
    game[peer].get::<Purse>(me).unwrap().coins()
}

/// Returns the notices that follow.
fn say(game: &mut TestGame, peer: Peer, text: &str) -> Vec<String> {
    game.commands(peer, |commands| commands.send(To::Server, Say { text: text.into() }));
    game.run(45);
    std::mem::take(&mut game[peer].resource_mut::<Notices>().0)
}

#[test]
fn coins_reach_a_player_who_is_here_or_offline_and_come_back_from_nobody() {
    let mut game = game(0);
    let server = game.serve(with_rules(WorldSetup::server()));
    let [ada, grace, alan] = ["ada", "grace", "Alan T"].map(|name| join(&mut game, name));
    game.commands(alan, |commands| commands.close_world());
    let (chest, player) = (
        game.all::<Chest>(server)[0],
        game[server].resource::<Everstate>().find("player:ada").unwrap(),
    );
    let [mut chest, mut player] = game[server].entity_mut([chest, player]);
    assert_eq!(chest.get_mut::<Purse>().unwrap().pay(&mut player.get_mut().unwrap(), 100), 100);

    assert_eq!(say(&mut game, ada, "/pay 10 grace"), ["10 coins are on their way to grace"]);
    assert_eq!(game[grace].resource::<Notices>().0, ["ada has sent you 10 coins"]);
    say(&mut game, ada, " /PAY  20  Alan T ");
    assert_eq!(say(&mut game, ada, "/pay 30 alan")[1], "30 coins are back: nobody is called alan");
    assert_eq!(say(&mut game, ada, "/pay 71 grace"), ["You have only 70 coins"]);
    for text in
        ["/pay", "/pay grace 5", "/pay -5 grace", "/pay 0 grace", "/pay 5", "/pay 1,000 grace"]
    {
        assert!(say(&mut game, ada, text)[0].starts_with("To send coins"), "{text}");
    }
    assert_eq!(game[server].resource::<Roster>().names, ["ada", "grace"]);
    let alan = join(&mut game, "Alan T");
    assert_eq!([ada, grace, alan].map(|peer| coins(&mut game, peer)), [70, 10, 20]);
}
