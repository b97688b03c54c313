//! Many clients, and the limit on them.

use std::net::UdpSocket;

use everstate::transport::{Transport, TransportEvent};
use everstate_quic::{Identity, QuicClient, QuicServer};

use crate::pair::{HANG, Side, connected, dial, drain, next, reason};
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
fn handshakes_that_never_answer_leave_half_the_places() {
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
    for _ in 0..2 {
        connected(&mut dial(&server, &identity));
    }
}

#[test]
fn two_hundred_clients_run_in_one_process() {
    let (mut server, identity) = listen_for(usize::MAX);
    // In waves, so that a busy machine's handshakes do not time out.
    let wave = |_| [(); 20].map(|()| dial(&server, &identity)).map(Side::connected);
    let mut clients: Vec<_> = (0..10).flat_map(wave).collect();
    for (number, client) in clients.iter_mut().enumerate() {
        client.send(number.to_string());
    }
    let mut echoed = 0;
    while echoed < clients.len() {
        if let TransportEvent::Message(id, message) = next(&mut server) {
            server.send_message(id, message);
            echoed += 1;
        }
    }
    server.flush();
    for (number, client) in clients.iter_mut().enumerate() {
        client.expect(number.to_string());
    }
    assert_eq!(drain(&mut server), []);
}
