use std::env;
use std::process::{self, Child, Command, Stdio};

use everstate::transport::{MAX_MESSAGE_SIZE, Transport, TransportEvent};
use everstate_quic::{Fingerprint, Identity, QuicClient, QuicServer};

use crate::pair::{Side, connected, dial, drain, listen, next, numbered, pair, reason};

#[test]
fn the_reason_follows_the_last_messages() {
    let (mut server, mut client) = pair();
    server.transport.send_message(server.id, "unflushed".into());
    server.transport.disconnect(server.id, "banned: ünfair play");
    server.send("too late");
    client.expect("unflushed");
    assert_eq!(client.reason(), "banned: ünfair play");
    assert_eq!(drain(&mut client.transport), []);
    assert_eq!(drain(&mut server.transport), []);
}

#[test]
fn nothing_is_heard_after_disconnect() {
    let (mut server, mut client) = pair();
    client.transport.send_message(client.id, "first".into());
    client.send("second");
    server.expect("first");
    server.transport.disconnect(server.id, "enough");
    assert_eq!(client.reason(), "enough");
    assert_eq!(drain(&mut server.transport), []);
}

#[test]
fn a_long_reason_is_cut_between_characters() {
    let (mut server, mut client) = pair();
    client.transport.disconnect(client.id, &"€".repeat(5000));
    assert_eq!(server.reason(), "€".repeat(333));
}

#[test]
fn control_characters_are_escaped() {
    let (mut server, mut client) = pair();
    client.transport.disconnect(client.id, "it's\n\u{1b}[2J\u{202e}");
    assert_eq!(server.reason(), r"it's\n\u{1b}[2J\u{202e}");
}

#[test]
fn a_dropped_server_tells_everyone_and_frees_its_port() {
    let (mut server, identity) = listen();
    let address = server.local_addr().to_string();
    for _ in 0..10 {
        // The server has not polled these, and may not have finished their handshakes.
        let clients = [(); 3].map(|()| Side::connected(dial(&server, &identity)));
        drop(server);
        server = QuicServer::listen(&address, &identity, 1024).unwrap();
        for mut client in clients {
            assert_eq!(client.reason(), "the server closed");
        }
    }
}

#[test]
fn the_reason_gets_past_a_full_path() {
    let (mut server, mut client) = pair();
    for number in 0..1000 {
        server.transport.send_datagram(server.id, numbered(number, 1000));
        server.transport.send_message(server.id, numbered(0, MAX_MESSAGE_SIZE / 8));
    }
    drop(server);
    let reason = loop {
        if let TransportEvent::Disconnected(_, reason) = next(&mut client.transport) {
            break reason;
        }
    };
    assert_eq!(reason, "the server closed");
}

/// Runs [`client_process`] against `server`. It joins, and exits when it gets a message.
fn spawn_client(server: &QuicServer, identity: &Identity) -> Child {
    Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", "closing::client_process"])
        .env("TEST_SERVER", format!("{} {}", server.local_addr(), identity.fingerprint()))
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

#[test]
#[ignore = "other tests run this as a process of its own"]
fn client_process() {
    let Ok(server) = env::var("TEST_SERVER") else {
        return;
    };
    let (address, fingerprint) = server.split_once(' ').unwrap();
    let mut client =
        Side::connected(QuicClient::connect(address, fingerprint.parse::<Fingerprint>().unwrap()));
    client.expect("go");
    client.transport.send_message(client.id, "last words".into());
    drop(client);
    process::exit(0);
}

#[test]
fn a_process_that_exits_right_after_the_drop_is_heard() {
    let (server, identity) = listen();
    let mut child = spawn_client(&server, &identity);
    let mut server = Side::connected(server);
    server.send("go");
    assert!(child.wait().unwrap().success());
    server.expect("last words");
    assert_eq!(server.reason(), "the client left");
}

#[test]
fn a_killed_peer_times_out_and_a_quiet_one_does_not() {
    let (server, identity) = listen();
    let mut quiet = Side::connected(dial(&server, &identity));
    let mut child = spawn_client(&server, &identity);
    let mut server = Side::connected(server);
    connected(&mut server.transport);
    child.kill().unwrap();
    child.wait().unwrap();

    assert_eq!(reason(&mut server.transport), "timed out: nothing arrived for 8s");
    quiet.send("still here");
    server.expect("still here");
}
