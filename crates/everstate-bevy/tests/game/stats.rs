//! The numbers about connections and traffic, against what the network saw.

use std::time::Duration;

use bevy_app::Update;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    LinkStats,
    prelude::*,
    testing::{Conditions, Direction, Packet, Peer, TestGame},
    transport::ConnectionId,
};

use crate::{
    endings::{Connect, game},
    fixture::{Chest, Look, Player, chest},
};

/// A server whose ten chests change in each tick, and the clients "ada" and "bo".
fn play() -> (TestGame, Peer, [Peer; 2]) {
    let mut game = game(|app| {
        let pay =
            |mut all: Query<&mut Chest>| all.iter_mut().for_each(|mut chest| chest.coins += 1);
        app.add_systems(Update, pay.run_if(has_authority));
        #[cfg(feature = "diagnostics")]
        app.add_plugins(everstate_bevy::EverstateDiagnosticsPlugin);
    });
    game.network().record();
    let server = game.serve(WorldSetup::server());
    let clients = [game.join_for_good("ada"), game.join("bo")];
    (0..10).for_each(|_| _ = game[server].spawn((chest(0), Replicated)));
    game.run(3);
    (game, server, clients)
}

/// As the server sees the link, and as its client does.
fn stats(game: &TestGame, server: Peer, (login, client): (&str, Peer)) -> [LinkStats; 2] {
    [(server, game.client_id(server, login)), (client, ClientId::LOCAL)]
        .map(|(peer, id)| game.everstate(peer).link_stats(id).unwrap())
}

fn bytes(packets: &[Packet], link: u64, direction: Direction) -> u64 {
    let packets =
        packets.iter().filter(|packet| (packet.link.0, packet.direction) == (link, direction));
    packets.map(|packet| packet.bytes.len() as u64).sum()
}

fn traffic(game: &TestGame, peer: Peer, name: &str) -> [u64; 2] {
    let traffic =
        game.everstate(peer).traffic().into_iter().find(|traffic| traffic.name == name).unwrap();
    assert_eq!(traffic.is_message, name == "Chat");
    [traffic.bytes_sent, traffic.bytes_received]
}

/// Shared and private fields, an owner's writes, messages and a despawn, and then quiet.
fn play_everything() -> (TestGame, Peer, [Peer; 2]) {
    let (mut game, server, [ada, bo]) = play();
    let owner = Owner(game.client_id(server, "ada"));
    let player = game[server].spawn((Player::default(), Replicated, owner)).id();
    game.run(2);
    for step in 0..40 {
        game.edit::<Player>(server, player).items.push("a long name".into());
        let copy = game.single::<Player>(ada);
        game.edit::<Player>(ada, copy).aim = step;
        game.say(server, To::Everyone, "news");
        game.say(bo, To::Server, "hi");
        game.step();
    }
    game.all::<Chest>(server).into_iter().for_each(|chest| _ = game[server].despawn(chest));
    game.run(6);
    (game, server, [ada, bo])
}

#[test]
fn each_links_bytes_are_those_that_the_network_carried() {
    let (game, server, [ada, bo]) = play_everything();
    let packets = game.network().record();
    for (link, client) in [(0, ("ada", ada)), (1, ("bo", bo))] {
        let [down, up] = [Direction::ToClient, Direction::ToServer]
            .map(|direction| bytes(&packets, link, direction));
        let counted = stats(&game, server, client).map(|end| [end.bytes_sent, end.bytes_received]);
        assert_eq!(counted, [[down, up], [up, down]]);
    }
}

#[test]
fn what_the_server_sent_of_each_type_is_what_its_clients_received() {
    let (game, server, clients) = play_everything();
    for name in ["Chest", "Player", "Chat"] {
        let [ada, bo] = clients.map(|client| traffic(&game, client, name));
        assert_eq!(traffic(&game, server, name), [ada[1] + bo[1], ada[0] + bo[0]], "{name}");
        assert!(ada[1] > 0 && bo[1] > 0, "{name}");
    }
    assert_eq!(traffic(&game, server, "Tag"), [0, 0]);
}

#[test]
fn the_round_trip_and_the_loss_are_each_links_own() {
    let (mut game, server, [ada, bo]) = play();
    let slow = Conditions::default().delay(Duration::from_millis(90));
    game.network().set_conditions_of(ConnectionId(0), Direction::ToServer, slow);
    game.network().set_conditions_of(ConnectionId(0), Direction::ToClient, slow.loss(0.25));
    game.run(900);
    for (client, millis, loss) in
        [(("ada", ada), 180..250, 0.18..0.32), (("bo", bo), 0..35, 0.0..0.001)]
    {
        for link in stats(&game, server, client) {
            assert!(
                millis.contains(&link.round_trip.as_millis()) && loss.contains(&link.loss),
                "{link:?}"
            );
        }
    }
    game.network().set_conditions(Conditions::default());
    game.run(600);
    assert!(stats(&game, server, ("ada", ada)).iter().all(|link| link.loss < 0.01));
}

#[test]
fn what_waits_for_a_stalled_link_is_counted() {
    let (mut game, server, [ada, _]) = play();
    game.network().set_conditions(Conditions::default().bandwidth(0));
    game[server].spawn((Player::default(), Replicated));
    game.say(server, To::Everyone, "x".repeat(5000));
    game.run(3);
    let [stalled, _] = stats(&game, server, ("ada", ada));
    assert!((5000..5100).contains(&stalled.backlog) && stalled.waiting == 11, "{stalled:?}");
    game.network().set_conditions(Conditions::default());
    game.run(3);
    let [flowing, _] = stats(&game, server, ("ada", ada));
    assert_eq!((flowing.backlog, flowing.waiting), (0, 0));
}

#[cfg(feature = "diagnostics")]
mod diagnostics {
    use bevy_diagnostic::{Diagnostic, DiagnosticPath, DiagnosticsStore};

    use super::*;

    fn value(game: &TestGame, peer: Peer, path: &str) -> Option<f64> {
        let path = DiagnosticPath::new(format!("everstate/{path}"));
        game[peer].resource::<DiagnosticsStore>().get(&path)?.value()
    }

    #[test]
    fn they_are_the_plain_numbers_for_each_second() {
        let (mut game, server, [ada, _]) = play();
        let slow = Conditions::default().delay(Duration::from_millis(90));
        game.network().set_conditions_of(ConnectionId(0), Direction::ToClient, slow);
        game.network().set_conditions_of(ConnectionId(1), Direction::ToClient, slow.loss(0.25));
        game.run(300);
        game.network().record();
        for _ in 0..300 {
            game.say(ada, To::Server, "hello");
            game.step();
        }
        let packets = game.network().record();
        let rate = |link, direction| bytes(&packets, link, direction) as f64 / 10.0;
        let (down, up) = (rate(0, Direction::ToClient), rate(0, Direction::ToServer));
        let round_trip = stats(&game, server, ("ada", ada))[0].round_trip.as_secs_f64() * 1000.0;
        let second = |name| value(&game, server, &format!("client/2/{name}")).unwrap();
        assert!((15.0..35.0).contains(&second("loss")));
        let expected = [
            (server, "client/1/sent", down),
            (server, "client/1/received", up),
            (server, "client/1/round_trip", round_trip),
            (server, "client/1/loss", 0.0),
            (server, "sent", down + second("sent")),
            (server, "received", up + second("received")),
            (server, "round_trip", (round_trip + second("round_trip")) / 2.0),
            (server, "loss", second("loss") / 2.0),
            (server, "message/Chat/received", 30.0 * 11.0),
            (ada, "message/Chat/sent", 30.0 * 11.0),
            (ada, "component/Chest/received", 30.0 * 10.0 * 5.0),
            (ada, "component/Chest/sent", 0.0),
            (ada, "sent", up),
            (ada, "received", down),
            (ada, "round_trip", round_trip),
        ];
        for (peer, path, expected) in expected {
            let value = value(&game, peer, path).unwrap();
            assert!(
                (value - expected).abs() <= expected * 0.03 + 0.1,
                "{path} is {value}, not {expected}"
            );
        }
    }

    #[test]
    fn paths_go_with_their_client_and_their_world_and_the_games_own_stay() {
        let (mut game, server, [ada, _]) = play();
        let own = Diagnostic::new(DiagnosticPath::new("own")).with_suffix("kept");
        game[server].resource_mut::<DiagnosticsStore>().add(own);
        let count = |game: &TestGame| game[server].resource::<DiagnosticsStore>().iter().count();
        game.run(35);
        let before = count(&game);
        for link in [0, 2, 3] {
            game.network().cut(ConnectionId(link));
            game.run(70);
            assert_eq!(count(&game), before);
            assert!(value(&game, ada, "received").unwrap() > 1500.0);
        }
        assert_eq!(
            ["1", "5"].map(|id| value(&game, server, &format!("client/{id}/loss"))),
            [None, Some(0.0)]
        );
        game.close(server);
        game.step();
        let store = game[server].resource::<DiagnosticsStore>();
        assert_eq!(Vec::from_iter(store.iter().map(|diagnostic| &*diagnostic.suffix)), ["kept"]);
    }
}
