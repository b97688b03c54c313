//! The limit on connections.

use std::net::UdpSocket;

use everstate::transport::Transport;
use everstate_quic::{Identity, QuicClient, QuicServer};

use crate::pair::{HANG, connected, dial, next, reason};
use crate::raw_peer::any_port;

fn listen_for(max_connections: usize) -> (QuicServer, Identity) {
    let identity = Identity::generate().unwrap();
    (QuicServer::listen("127.0.0.1:0", &identity, max_connections).unwrap(), identity)
}

#[test]
fn a_full_server_refuses_until_a_departure_is_polled() {
    for limit in [1, 5] {
        let (mut server, identity) = listen_for(limit);
        // These come and go unpolled, which must take up their slots as staying would.
        for _ in 0..limit {
            connected(&mut dial(&server, &identity));
        }
        assert_eq!(reason(&mut dial(&server, &identity)), "full: the server is full");

        (0..2 * limit).for_each(|_| drop(next(&mut server)));
        connected(&mut dial(&server, &identity));
    }
}

#[test]
fn the_limit_can_be_any_number() {
    let (server, identity) = listen_for(0);
    assert_eq!(reason(&mut dial(&server, &identity)), "full: the server is full");
    let (server, identity) = listen_for(usize::MAX);
    connected(&mut dial(&server, &identity));
}

#[test]
fn handshakes_that_never_answer_take_no_place() {
    let (server, identity) = listen_for(4);
    let mut packet = [0; 2048];
    for _ in 0..8 {
        // Passes on a client's first packet, and never the server's answer.
        let [front, back] = [(); 2].map(|()| UdpSocket::bind(any_port()).unwrap());
        front.set_read_timeout(Some(HANG)).unwrap();
        back.set_read_timeout(Some(HANG)).unwrap();
        let address = front.local_addr().unwrap().to_string();
        let _client = QuicClient::connect(&address, identity.fingerprint());
        let size = front.recv(&mut packet).unwrap();
        back.send_to(&packet[..size], server.local_addr()).unwrap();
        back.recv(&mut packet).unwrap();
    }
    for _ in 0..4 {
        connected(&mut dial(&server, &identity));
    }
}

#[test]
fn a_connection_that_the_game_has_ended_frees_its_place_at_once() {
    let (mut server, identity) = listen_for(1);
    let mut clients = Vec::new();
    for _ in 0..3 {
        clients.push(dial(&server, &identity));
        let id = connected(&mut server);
        server.disconnect(id, "next, please");
    }
}

#[test]
fn both_ends_of_a_connection_have_a_binding_that_no_other_has() {
    let (mut server, identity) = listen_for(2);
    let bindings = [(); 2].map(|()| {
        let mut client = dial(&server, &identity);
        let (near, far) = (connected(&mut client), connected(&mut server));
        assert_eq!(server.address(far), Some([127, 0, 0, 1].into()));
        assert_eq!(client.binding(near), server.binding(far));
        (client.binding(near).unwrap(), client)
    });
    assert_ne!(bindings[0].0, bindings[1].0);
}
