use std::net::UdpSocket;
use std::time::Duration;

use quinn::{Connection, ConnectionError};
use tokio::time::timeout;

use crate::pair::{Side, pair};
use crate::raw_peer::{ALPN, RawClients, any_port, meanwhile, run};

/// The server's reason for ending a connection on which a client does this.
fn outcome(misbehave: impl AsyncFnOnce(&Connection)) -> String {
    let mut outcome = String::new();
    run(async {
        let raw = RawClients::new(ALPN);
        let connection = raw.connect().await.unwrap();
        let mut server = meanwhile(|| Side::connected(raw.server)).await;
        misbehave(&connection).await;
        let end = connection.closed().await;
        outcome = meanwhile(move || server.reason()).await;
        if let ConnectionError::ApplicationClosed(close) = end {
            assert_eq!(close.reason, outcome);
        }
    });
    outcome
}

async fn send_stream(connection: &Connection, bytes: &[u8]) {
    connection.open_uni().await.unwrap().write_all(bytes).await.unwrap();
}

#[test]
fn an_oversized_frame_is_refused_by_its_length_alone() {
    let reason = outcome(async |peer| send_stream(peer, &u32::MAX.to_le_bytes()).await);
    assert_eq!(reason, "a message of 4294967295 bytes is over the limit of 65536");
}

#[test]
fn an_oversized_datagram_is_refused() {
    let reason = outcome(async |peer| peer.send_datagram(vec![0; 1101].into()).unwrap());
    assert_eq!(reason, "a datagram of 1101 bytes is over the limit of 1100");
}

#[test]
fn half_a_message_is_not_delivered() {
    let reason = outcome(async |peer| send_stream(peer, &[9, 0, 0, 0, 1, 2]).await);
    assert_eq!(reason, "the message stream ended without a reason");
}

#[test]
fn an_oversized_reason_is_not_read() {
    let reason = outcome(async |peer| {
        let (mut stream, _) = peer.open_bi().await.unwrap();
        stream.write_all(&[b'a'; 1001]).await.unwrap();
    });
    assert!(reason.starts_with("the peer left, and its reason is unreadable"), "{reason}");
}

#[test]
fn the_reason_in_a_closing_packet_is_escaped() {
    let reason = outcome(async |peer| peer.close(0_u8.into(), b"bad\xff\x07"));
    assert_eq!(reason, "bad\u{fffd}\\u{7}");
}

#[test]
fn a_second_message_stream_is_not_granted() {
    run(async {
        let raw = RawClients::new(ALPN);
        let connection = raw.connect().await.unwrap();
        let _first = connection.open_uni().await.unwrap();
        assert!(timeout(Duration::from_millis(50), connection.open_uni()).await.is_err());
    });
}

#[test]
fn stray_packets_do_no_harm() {
    let (mut server, mut client) = pair();
    let stranger = UdpSocket::bind(any_port()).unwrap();
    for byte in 0..=u8::MAX {
        let packet = vec![byte; usize::from(byte) * 5];
        stranger.send_to(&packet, server.transport.local_addr()).unwrap();
    }
    client.send("unharmed");
    server.expect("unharmed");
}
