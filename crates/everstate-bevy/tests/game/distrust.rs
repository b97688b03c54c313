//! What a client cannot do to a server's world, or learn of it.

use std::{collections::BTreeSet, net::UdpSocket};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    quic::QuicClient,
    testing::{Direction, TestGame},
    transport::{Transport, TransportEvent},
};
use serde::{Deserialize, Serialize};

use crate::{
    endings::{Connect, game, secs},
    fixture::{Disk, Look, Player, accounts, chest, log},
    sockets::{open, wait},
};

#[derive(Serialize, Deserialize, Default, Debug, Clone, PartialEq)]
struct Trim(f32);

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[require(Replicated)]
#[sync(from = owner)]
struct Helm {
    speed: f32,
    course: Vec<(u8, Option<f64>)>,
    #[value(serde)]
    trim: Trim,
    #[value(non_finite)]
    range: f32,
    targets: Vec<Entity>,
}

#[derive(Value, NetMessage, Debug)]
struct Fire {
    angle: f32,
    #[value(non_finite)]
    range: f32,
}

#[test]
fn an_owners_write_that_is_not_finite_is_undone_unless_its_field_asks_for_those() {
    let mut game = game(|app| _ = app.track::<Helm>());
    let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
    let owner = Owner(game.client_id(server, "ada"));
    game[server].spawn((Helm::default(), owner));
    game.run(2);
    let helm = game.single::<Helm>(client);
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let course = vec![(1, Some(1.0)), (2, Some(bad.into()))];
        *game.edit(client, helm) =
            Helm { speed: bad, course, trim: Trim(bad), range: f32::INFINITY, targets: vec![] };
        game.run(5);
        let kept = Helm { range: f32::INFINITY, ..Helm::default() };
        assert_eq!([server, client].map(|peer| game.only::<Helm>(peer)), [kept.clone(), kept]);
    }
}

#[test]
fn a_message_that_is_not_finite_is_not_sent_and_is_not_taken() {
    let mut game = game(|app| {
        app.track_message::<Fire>();
        log(app, |fire: &FromClient<Fire>| format!("{:?}", fire.message));
        log(app, |failed: &SendFailed| failed.error.to_string());
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
    game.network().record();
    for angle in [f32::NAN, 1.5] {
        game.commands(client, |commands| {
            commands.send(To::Server, Fire { angle, range: f32::NAN })
        });
    }
    game.run(2);
    assert_eq!(game.take_log(server), ["Fire { angle: 1.5, range: NaN }"]);
    assert!(
        game.take_log(client)[0]
            .starts_with("Fire is not sent: it holds a float that is not finite")
    );

    let sent = game.network().record().into_iter();
    let mut forged = sent
        .rev()
        .find(|packet| packet.is_reliable && packet.direction == Direction::ToServer)
        .unwrap();
    let angle = forged.bytes.len() - 8;
    forged.bytes = [&forged.bytes[..angle], &f32::NAN.to_le_bytes(), &[0; 4]].concat().into();
    game.network().inject(forged);
    game.run(2);
    assert!(game.take_log(server).is_empty() && game.endings(server)[0].1.contains("not finite"));
}

#[test]
fn an_owner_cannot_refer_to_what_it_does_not_see_but_keeps_the_references_that_it_was_given() {
    let mut game = game(|app| _ = app.track::<Helm>());
    let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
    let owner = Owner(game.client_id(server, "ada"));
    let [given, guessed] = [1, 2]
        .map(|coins| game[server].spawn((chest(coins), Replicated, Scope::new("vault"))).id());
    let own = game[server].spawn((Helm { targets: vec![given], ..Helm::default() }, owner)).id();
    // The client learns the other's name from an entity that is not its own.
    game[server].spawn(Helm { targets: vec![guessed], ..Helm::default() });
    game.run(2);
    let helm = game.single::<Owned>(client);
    let other = game.all::<Helm>(client).into_iter().find(|&entity| entity != helm).unwrap();
    let stand_in = game.get::<Helm>(client, other).targets[0];
    game.edit::<Helm>(client, helm).targets.insert(0, stand_in);
    game.run(5);
    assert_eq!(game.get::<Helm>(server, own).targets, [Entity::PLACEHOLDER, given]);
}

#[test]
fn the_hash_of_a_key_is_the_same_after_a_restart_and_another_in_another_world() {
    /// The eight bytes after the step that names the only entity.
    fn hash_of_ada(game: &mut TestGame, disk: &Disk) -> Vec<u8> {
        let server = game.serve(disk.server());
        game.network().record();
        let client = game.join("ada");
        let packets = game.network().record();
        let frame = packets
            .iter()
            .rfind(|packet| packet.is_reliable && packet.direction == Direction::ToClient);
        let bytes = &frame.unwrap().bytes[5..];
        let step = bytes.windows(2).position(|pair| pair == [14, 1]).unwrap();
        assert_eq!(game.all::<Player>(client).len(), 1);
        game.close(server);
        bytes[step + 2..step + 10].to_vec()
    }
    let (mut game, [one, other]) = (game(accounts), [(); 2].map(|()| Disk::default()));
    let [first, again, elsewhere] = [&one, &one, &other].map(|disk| hash_of_ada(&mut game, disk));
    assert!(first == again && first != elsewhere, "{first:?} {again:?} {elsewhere:?}");
}

#[test]
fn clients_with_no_login_do_not_all_reconnect_at_the_same_moment() {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server());
    (0..16).for_each(|_| _ = game.join_for_good(""));
    game.network().set_reachable(false);
    game.crash(server);
    game.run(150);
    let mut busy_steps = BTreeSet::new();
    for step in 0..60 {
        let before = game.network().links().len();
        game.step();
        busy_steps.extend((game.network().links().len() > before).then_some(step));
    }
    assert!(busy_steps.len() >= 10, "{busy_steps:?}");
}

#[test]
fn connections_that_never_log_in_keep_no_player_out_and_stay_bounded() {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server().limits(Limits::default().connections(8)));
    let mut idlers = Vec::new();
    for number in 0..8 {
        idlers.extend((0..100).map(|_| game.network().connect()));
        let player = game.join(&format!("player {number}"));
        assert_eq!(game.status(player), Status::Open);
    }
    let is_dropped = |idler: &mut dyn Transport| {
        std::iter::from_fn(|| idler.poll())
            .any(|event| matches!(event, TransportEvent::Disconnected(..)))
    };
    assert_eq!(
        idlers.iter_mut().map(|idler| is_dropped(idler)).filter(|&is_dropped| !is_dropped).count(),
        255
    );
    let late = game.join("late");
    assert_eq!(
        game.endings(late),
        [(DisconnectKind::Full, "the server is full: it takes 8 connections".into())]
    );
    assert_eq!(game.everstate(server).clients().len(), 8);
}

#[test]
fn over_quic_idle_connections_keep_no_player_out_and_one_address_has_a_limit() {
    let folder = tempfile::tempdir().unwrap();
    let limits =
        Limits::default().connections(16).connections_per_address(3).handshake_time(secs(600));
    let setup = WorldSetup::server().limits(limits).identity(folder.path().join("identity"));
    // With both families, one machine has two addresses.
    let has_ipv6 = UdpSocket::bind("[::1]:0").is_ok();
    let mut game = game(|_| {});
    let server = open(&mut game, setup.listen(if has_ipv6 { "[::]:0" } else { "127.0.0.1:0" }));
    let (port, trust) = (
        game.everstate(server).address().unwrap().port(),
        game.everstate(server).fingerprint().unwrap(),
    );
    let address = format!("127.0.0.1:{port}");
    let mut idlers = Vec::from_iter((0..18).map(|_| QuicClient::connect(&address, trust)));
    for idler in &mut idlers {
        wait(&mut game, |_| matches!(idler.poll(), Some(TransportEvent::Connected(_))));
    }
    let players = [(); 4].map(|()| open(&mut game, WorldSetup::client(&address, trust)));
    assert_eq!(players.map(|peer| game.status(peer) == Status::Open), [true, true, true, false]);
    assert!(game.endings(players[3])[0].1.contains("3 connections from one address"));
    if has_ipv6 {
        let neighbour = open(&mut game, WorldSetup::client(format!("[::1]:{port}"), trust));
        assert_eq!(game.status(neighbour), Status::Open);
    }
}
