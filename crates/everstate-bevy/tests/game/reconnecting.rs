//! A client that loses its connection keeps its world, and tries again.

mod repair;

use DisconnectKind::*;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::{
    endings::{Connect, ending, game, secs},
    fixture::{Chest, Disk, Look, Player, accounts, chest, log},
};

fn begin_outage(game: &mut TestGame) {
    game.network().set_reachable(false);
    game.network().cut(game.last_link());
    game.run(3);
}

fn end_outage(game: &mut TestGame, client: Peer) {
    game.network().set_reachable(true);
    game.until(|game| game.everstate(client).is_caught_up());
    game.run(2);
}

#[test]
fn an_owner_writes_on_after_a_reconnect_and_a_restart_and_old_packets_do_nothing() {
    let (disk, mut game) = (Disk::default(), game(accounts));
    let (mut server, client) = (game.serve(disk.server()), game.join_for_good("ada"));
    let player = game.single::<Player>(client);
    game.network().record();
    // The first connection's ticks are far ahead of those of the server's second run.
    game.run(500);
    game.edit::<Player>(client, player).aim = 1;
    game.say(client, To::Server, "once");
    game[server].spawn((chest(1), Replicated));
    game.run(2);
    let original = game.single::<Player>(server);
    game.edit::<Player>(server, original).level = 1;
    game.run(2);
    assert_eq!((game.only::<Player>(server).aim, game.take_log(server).len()), (1, 1));
    let old_packets = game.network().record();

    for round in [2, 3] {
        begin_outage(&mut game);
        if round == 3 {
            server = game.restart(server, &disk);
        }
        end_outage(&mut game, client);
        let original = game.single::<Player>(server);
        game.edit::<Player>(server, original).level = round as u32;
        game.edit::<Player>(client, player).aim = round;
        game.run(2);
        for mut packet in old_packets.iter().cloned() {
            packet.link = game.last_link();
            game.network().inject(packet);
        }
        game.run(3);
        let expected = Player { level: round as u32, aim: round, items: vec![] };
        assert_eq!(
            (&game.only::<Player>(server), game.get(client, player)),
            (&expected, &expected)
        );
        assert_eq!((game.take_log(server), game.everstate(client).is_connected()), (vec![], true));
    }
}

#[test]
fn a_client_gives_up_after_its_time_and_waits_longer_between_attempts() {
    let mut game = game(|_| {});
    let (_, client) = (game.serve(WorldSetup::server()), game.add());
    game.open(client, game.joining().reconnect_for(secs(10)));
    begin_outage(&mut game);
    game.run(295);
    assert_eq!(game.status(client), Status::Open);
    assert_eq!(game.endings(client), ending(Lost, "the link was cut"));
    game.run(5);
    assert_eq!(game.status(client), Status::Closed);
    assert_eq!(game.endings(client), ending(Lost, "the server is unreachable"));
    assert!((8..16).contains(&game.network().links().len()));
}

#[test]
fn a_client_does_not_retry_a_first_connection_or_a_kick() {
    let mut game = game(|_| {});
    let (server, kicked) = (game.serve(WorldSetup::server()), game.join_for_good("ada"));
    let id = game.client_id(server, "ada");
    game.commands(server, |commands| commands.disconnect(id, "go away"));
    game.network().set_reachable(false);
    let stranger = game.join_for_good("bo");
    game.run(60);
    assert_eq!([game.status(kicked), game.status(stranger)], [Status::Closed; 2]);
    assert_eq!(game.network().links().len(), 2);
}

#[test]
fn a_client_that_froze_in_a_busy_world_comes_back() {
    let mut game = game(|_| {});
    let (server, client) = (game.serve(WorldSetup::server()), game.join_for_good("ada"));
    for _ in 0..930 {
        game[server].spawn((chest(1), Replicated));
        game.run_only(server, 1);
    }
    assert_eq!(game.endings(server), ending(Timeout, "the client has not answered for 30s"));
    game.run(30);
    assert_eq!((game.everstate(client).is_caught_up(), game.coins(client)), (true, 930));
}

#[test]
fn a_client_comes_back_with_its_renewed_login_and_closes_if_that_is_refused() {
    let mut game = game(|app| {
        app.add_observer(
            |on: On<LoginRequested>, mut commands: Commands, mut used: Local<Vec<String>>| {
                match used.contains(&on.login) {
                    true => commands.refuse(on.client, "this token is spent"),
                    false => commands.admit(on.client, "ada"),
                }
                used.push(on.login.clone());
            },
        );
    });
    let (_, client) = (game.serve(WorldSetup::server()), game.join_for_good("first"));
    begin_outage(&mut game);
    game.commands(client, |commands| commands.renew_login("second"));
    end_outage(&mut game, client);
    game.network().cut(game.last_link());
    game.until(|game| game.status(client) == Status::Closed);
    assert_eq!(game.endings(client)[2..], ending(Refused, "this token is spent"));
}

#[test]
fn during_an_outage_the_world_stays_open_and_nothing_is_sent() {
    #[derive(Value, NetMessage)]
    #[net(reply = u8)]
    struct Ask(u8);

    let mut game = game(|app| {
        accounts(app.track_message::<Ask>());
        log(app, |reply: &Replied<Ask>| {
            format!("{}: {}", reply.request.0, reply.result.clone().unwrap_err())
        });
        log(app, |_: &FromClient<Ask>| "asked".into());
        log(app, |_: &Reconnected| "reconnected".into());
    });
    let (server, client) = (game.serve(Disk::default().server()), game.join_for_good("ada"));
    game[server].spawn((chest(5), Replicated));
    game.run(2);
    let answers = |game: &TestGame| {
        let everstate = game.everstate(client);
        let has_numbers =
            [everstate.link_stats(ClientId::LOCAL).is_some(), everstate.server_tick().is_some()];
        (everstate.status(), [everstate.is_connected(), everstate.is_caught_up()], has_numbers)
    };
    assert_eq!(answers(&game), (Status::Open, [true; 2], [true; 2]));
    game.commands(client, |commands| commands.send(To::Server, Ask(1)));
    game.step();
    game.commands(client, |commands| commands.send(To::Server, Ask(2)));
    begin_outage(&mut game);
    game.commands(client, |commands| commands.send(To::Server, Ask(3)));
    game.say(client, To::Server, "anyone?");
    let player = game.single::<Owned>(client);
    game.edit::<Player>(client, player).aim = 9;
    game.run(30);
    assert_eq!(answers(&game), (Status::Open, [false; 2], [false; 2]));
    assert_eq!(game.only::<Chest>(client).coins, 5);

    end_outage(&mut game, client);
    assert_eq!(answers(&game), (Status::Open, [true; 2], [true; 2]));
    let expected = [
        "1: the connection has ended",
        "2: the connection has ended",
        "3: Ask is not sent: there is no connection",
        "reconnected",
    ];
    assert_eq!(
        (game.take_log(client), game.take_log(server)),
        (expected.map(String::from).into(), vec![])
    );
    assert_eq!([game.only::<Player>(server).aim, game.only::<Player>(client).aim], [0, 0]);
}

#[test]
fn a_client_can_close_during_an_outage() {
    let mut game = game(|_| {});
    let (server, client) = (game.serve(WorldSetup::server()), game.join_for_good("ada"));
    begin_outage(&mut game);
    game.close(client);
    game.network().set_reachable(true);
    game.run(90);
    assert_eq!((game.endings(client).len(), game.everstate(server).clients()), (1, vec![]));
}
