//! A browser's handshake, and what follows it, at a self-signed server that this process runs on loopback.
//!
//! Each input is one connection. The server's key differs in each run, so a request has [`KEY`] in its place.

mod any_certificate;
pub mod websocket;
pub mod webtransport;

use std::{
    net::SocketAddr,
    sync::{LazyLock, Mutex, MutexGuard},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use everstate::{
    __private::is_unsafe,
    transport::{MAX_DATAGRAM_SIZE, MAX_MESSAGE_SIZE, Transport, TransportEvent},
};
use everstate_quic::{Identity, QuicServer};

const PATH: &str = "/everstate/1";

const KEY: &str = "0123456789abcdef";

struct Server {
    transport: QuicServer,
    /// The query by which a page names the server's key.
    query: String,
    visit: Visit,
}

/// What the game has heard of one connection.
#[derive(Debug, Default, PartialEq, Eq)]
struct Visit {
    stage: Stage,
    messages: usize,
    datagrams: usize,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Stage {
    #[default]
    Unheard,
    Connected,
    Ended,
}

impl Server {
    /// Locks the process's server for the next connection.
    fn lock() -> MutexGuard<'static, Self> {
        static SERVER: LazyLock<Mutex<Server>> = LazyLock::new(|| Server::listen().into());
        let mut server = SERVER.lock().unwrap();
        server.visit = Visit::default();
        assert_eq!(server.poll(), Stage::Unheard, "a connection that was refused has got in");
        server
    }

    fn listen() -> Self {
        let identity = Identity::generate().unwrap();
        let transport = QuicServer::listen_for_browsers("127.0.0.1:0", &identity, 4).unwrap();
        let fingerprint = transport.fingerprint().to_string();
        let key = URL_SAFE_NO_PAD.decode(fingerprint.split_once('.').unwrap().1).unwrap();
        let query = String::from_iter(key[..8].iter().map(|byte| format!("{byte:02x}")));
        Self { transport, query, visit: Visit::default() }
    }

    fn address(&self) -> SocketAddr {
        self.transport.local_addr()
    }

    /// Replaces the first [`KEY`] in a request with the server's own, which is as long.
    fn with_key(&self, request: &[u8]) -> Vec<u8> {
        let mut request = request.to_vec();
        if let Some(start) = find(&request, KEY.as_bytes()) {
            request[start..][..KEY.len()].copy_from_slice(self.query.as_bytes());
        }
        request
    }

    /// Takes the events that have come, and checks what `Transport` promises of them.
    fn poll(&mut self) -> Stage {
        while let Some(event) = self.transport.poll() {
            match (self.visit.stage, event) {
                (Stage::Unheard, TransportEvent::Connected(id)) => {
                    assert!(self.transport.binding(id).is_some());
                    self.visit.stage = Stage::Connected;
                }
                (Stage::Connected, TransportEvent::Message(_, message)) => {
                    assert!(message.len() <= MAX_MESSAGE_SIZE);
                    self.visit.messages += 1;
                }
                (Stage::Connected, TransportEvent::Datagram(_, datagram)) => {
                    assert!(datagram.len() <= MAX_DATAGRAM_SIZE);
                    self.visit.datagrams += 1;
                }
                (Stage::Connected, TransportEvent::Disconnected(_, reason)) => {
                    assert!(!reason.contains(is_unsafe), "{reason:?}");
                    self.visit.stage = Stage::Ended;
                }
                (stage, event) => panic!("{event:?} has come at {stage:?}"),
            }
        }
        self.visit.stage
    }
}

fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window[0] == wanted[0] && window == wanted)
}
