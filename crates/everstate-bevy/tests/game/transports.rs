//! A server on several transports, and a client that is away.

use std::time::Duration;

use everstate_bevy::{prelude::*, testing::Network};

use crate::fixture::{Chest, Log, Look, Tag, chest, game, game_with, log, tags};

#[derive(Value, NetMessage)]
struct News(Vec<u8>);

#[test]
fn a_server_listens_on_several_transports_that_number_their_connections_alike() {
    let (mut game, other) = (game(), Network::new(2));
    let (listening, connecting) = (other.clone(), other.clone());
    let server = game.serve(WorldSetup::server().listen_with(move || Ok(listening.listen())));
    let (ada, bo) = (game.join("ada"), game.add());
    let setup = WorldSetup::client_with(move || connecting.connect()).login("bo");
    game.open(bo, setup.player_key(PlayerKey::generate()));
    for (tag, login) in (1..).zip(["ada", "bo"]) {
        let client = game.client_id(server, login);
        game[server].spawn((Tag(tag), Replicated, Audience::only([client])));
    }
    game.run(3);
    assert_eq!([tags(&mut game, ada), tags(&mut game, bo)], [[1], [2]]);
    other.cut(other.links()[0]);
    game.run(3);
    assert_eq!(game.everstate(server).clients(), [game.client_id(server, "ada")]);
}

#[test]
fn a_client_that_is_away_is_sent_only_what_cannot_wait_and_stays_until_it_takes_no_more() {
    let mut game = game_with(1, |app| {
        app.track_message::<News>();
        log(app, |_: &FromServer<News>| "news".into());
        log(app, |left: &ClientDisconnected| format!("{:?}", left.reason.kind()));
    });
    let limits = Limits::default().stall_time(Duration::from_secs(1));
    let (server, client) = (game.serve(WorldSetup::server().limits(limits)), game.join("ada"));
    let (id, link) = (game.client_id(server, "ada"), game.network().links()[0]);
    let [kept, gone] = [1, 2].map(|tag| game[server].spawn((Tag(tag), chest(0), Replicated)).id());
    game[server].entity_mut(gone).remove::<Chest>();
    game.run(3);
    let set_away = |game: &mut everstate_bevy::testing::TestGame, is_away| {
        game.network().set_away(link, is_away);
        game.set_paused(client, is_away);
    };

    set_away(&mut game, true);
    let sent = game.everstate(server).link_stats(id).unwrap().bytes_sent;
    game[server].despawn(gone);
    game.commands(server, |commands| commands.send(To::Client(id), News(Vec::new())));
    for coins in 1..=300 {
        game[server].entity_mut(kept).insert(chest(coins));
        let brief = game[server].spawn((Tag(9), Replicated)).id();
        game.step();
        game[server].despawn(brief);
    }
    game[server].spawn((Tag(3), Replicated));
    assert!(game.everstate(server).link_stats(id).unwrap().bytes_sent - sent < 50);
    set_away(&mut game, false);
    game.run(10);
    let copy = game.single::<Chest>(client);
    assert_eq!(game[client].get(copy), Some(&chest(300)));
    assert_eq!(
        (tags(&mut game, client), &game[client].resource::<Log>().0),
        (vec![1, 3], &vec!["news".to_owned()])
    );

    set_away(&mut game, true);
    game.commands(server, |commands| commands.send(To::Client(id), News(vec![7; 5 << 20])));
    game.run(60);
    assert_eq!(game[server].resource::<Log>().0, ["Timeout"]);
}
