use everstate::transport::Transport;
use everstate_quic::{Identity, QuicClient, Trust};

use crate::pair::{Side, connected, listen, numbered, pair, reason};

#[test]
fn only_an_unspecified_ip_takes_the_host_of_the_server_that_told_of_it() {
    for (text, via, resolved) in [
        ("0.0.0.0:2#ab", "play.example.com:1", "play.example.com:2#ab"),
        ("[::]:2#ab", "[::1]:1#cd:ef", "[::1]:2#ab"),
        ("0.0.0.0:2", "127.0.0.1:1", "127.0.0.1:2"),
        ("127.0.0.2:2#ab", "127.0.0.1:1", "127.0.0.2:2#ab"),
        ("b.example.com:2#ab", "a.example.com:1", "b.example.com:2#ab"),
        ("#", "", "#"),
    ] {
        assert_eq!(QuicClient::resolve_advertised(text, via), resolved);
    }
}

#[test]
fn a_client_with_a_pin_takes_the_advertised_fingerprint_and_no_other() {
    let ((server, identity), first) = (listen(), Identity::generate().unwrap().fingerprint());
    let (port, trust) = (server.local_addr().port(), Trust::from(first));
    let text = identity.fingerprint().advertise(&format!("0.0.0.0:{port}"));
    let text = QuicClient::resolve_advertised(&text, "127.0.0.1:1");
    connected(&mut QuicClient::connect_advertised(&text, &trust));

    let address = server.local_addr().to_string();
    for text in [first.advertise(&address), format!("{address}#nonsense"), address] {
        let mut client = QuicClient::connect_advertised(&text, &trust);
        assert!(reason(&mut client).starts_with("untrusted: "));
    }
}

#[test]
fn a_client_with_roots_ignores_the_advertised_fingerprint() {
    let (server, identity) = listen();
    let text = identity.fingerprint().advertise(&server.local_addr().to_string());
    let mut client = QuicClient::connect_advertised(&text, &Trust::public_roots());
    assert!(reason(&mut client).starts_with("untrusted: "));
}

#[test]
fn the_last_message_of_a_move_arrives_behind_a_megabyte() {
    let (Side { mut transport, id }, mut client) = pair();
    let messages: Vec<_> =
        (0..16).map(|number| numbered(number, 64 << 10)).chain(["go".into()]).collect();
    messages.iter().for_each(|message| transport.send_message(id, message.clone()));
    transport.disconnect(id, "moved: elsewhere");
    messages.into_iter().for_each(|message| client.expect(message));
    assert_eq!(client.reason(), "moved: elsewhere");
}
