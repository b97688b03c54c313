//! The test kit's network.

use std::time::Duration;

use everstate::{
    testing::{Conditions, Direction, Endpoint, Network},
    transport::{ConnectionId, MAX_MESSAGE_SIZE, Transport, TransportEvent},
};

const LINK: ConnectionId = ConnectionId(0);
const MS: Duration = Duration::from_millis(1);

fn drain(endpoint: &mut Endpoint) -> Vec<TransportEvent> {
    std::iter::from_fn(|| endpoint.poll()).collect()
}

fn ended(link: ConnectionId, reason: &str) -> TransportEvent {
    TransportEvent::Disconnected(link, reason.into())
}

/// A network, its server and a client, which have both heard of their link.
fn linked(conditions: Conditions) -> (Network, Endpoint, Endpoint) {
    let network = Network::new(1);
    network.set_conditions(conditions);
    let (mut server, mut client) = (network.listen(), network.connect());
    for end in [&mut server, &mut client] {
        assert_eq!(drain(end), [TransportEvent::Connected(LINK)]);
    }
    (network, server, client)
}

#[test]
fn packets_leave_one_after_another_at_the_bandwidth() {
    let (network, mut server, mut client) =
        linked(Conditions::default().bandwidth(10_000).delay(5 * MS));
    // An idle link saves nothing up.
    network.advance(1000 * MS);
    assert_eq!(server.room(LINK), 1000);
    server.send_message(LINK, vec![0; 300].into());
    server.send_datagram(LINK, vec![0; 500].into());
    assert_eq!((server.room(LINK), client.room(LINK)), (200, 1000));

    for (wait, arrived, room) in [(34, 0, 500), (1, 1, 500), (49, 0, 1000), (1, 1, 1000)] {
        network.advance(wait * MS);
        assert_eq!((drain(&mut client).len(), server.room(LINK)), (arrived, room));
    }
}

#[test]
fn a_stalled_link_keeps_everything_until_it_moves_again() {
    let (network, mut server, mut client) = linked(Conditions::default());
    let _other = network.connect();
    network.set_conditions_of(LINK, Direction::ToClient, Conditions::default().bandwidth(0));
    assert_eq!([server.room(LINK), server.room(ConnectionId(1))], [0, 4 << 20]);
    server.send_message(LINK, "held".into());
    server.disconnect(LINK, "slow");
    network.advance(60_000 * MS);
    assert_eq!(drain(&mut client), []);

    network.set_conditions(Conditions::default().bandwidth(1000));
    network.advance(3 * MS);
    assert_eq!(drain(&mut client), []);
    network.advance(MS);
    let held = TransportEvent::Message(LINK, "held".into());
    assert_eq!(drain(&mut client), [held, ended(LINK, "slow")]);
}

#[test]
fn unpolled_messages_use_up_the_room() {
    let (_network, mut server, mut client) = linked(Conditions::default());
    for left in (0..64).rev() {
        server.send_message(LINK, vec![0; MAX_MESSAGE_SIZE].into());
        assert_eq!(server.room(LINK), left * MAX_MESSAGE_SIZE);
    }
    drain(&mut client);
    assert_eq!(server.room(LINK), 4 << 20);
    server.disconnect(LINK, "done");
    assert_eq!(server.room(LINK), 0);
}

#[test]
fn a_cut_loses_what_is_on_its_way_and_tells_both_ends() {
    let (network, mut server, mut client) = linked(Conditions::default().delay(10 * MS));
    let mut other = network.connect();
    let newest = *network.links().last().unwrap();
    server.send_message(LINK, "lost".into());
    client.send_datagram(LINK, "lost".into());
    other.send_message(newest, "kept".into());
    network.cut(LINK);
    client.send_message(LINK, "late".into());
    assert_eq!(client.room(LINK), 0);

    network.advance(10 * MS);
    let cut = || ended(LINK, "the link was cut");
    assert_eq!(drain(&mut client), [cut()]);
    let kept = TransportEvent::Message(newest, "kept".into());
    assert_eq!(drain(&mut server), [TransportEvent::Connected(newest), cut(), kept]);
}

#[test]
fn an_unreachable_server_never_hears_of_the_attempt() {
    let network = Network::new(1);
    let mut server = network.listen();
    network.set_reachable(false);
    assert_eq!(drain(&mut network.connect()), [ended(LINK, "the server is unreachable")]);
    network.set_reachable(true);
    let _client = network.connect();
    assert_eq!(drain(&mut server), [TransportEvent::Connected(ConnectionId(1))]);
}

#[test]
fn a_new_server_sees_no_link_of_the_last() {
    let (network, server, mut client) = linked(Conditions::default().delay(10 * MS));
    let unseen = network.connect();
    client.send_message(LINK, "for the old one".into());
    drop(server);
    let mut server = network.listen();
    drop(unseen);
    network.advance(10 * MS);
    assert_eq!((drain(&mut server), server.room(LINK)), (vec![], 0));
    assert_eq!(drain(&mut client), [ended(LINK, "the other side has gone")]);
}
