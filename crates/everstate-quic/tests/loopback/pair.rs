//! A server and a client that are connected, and waiting for their events.

use std::thread::sleep;
use std::time::{Duration, Instant};

use everstate::transport::{Bytes, ConnectionId, Transport, TransportEvent};
use everstate_quic::{Identity, QuicClient, QuicServer};

pub(crate) const HANG: Duration = Duration::from_secs(60);

/// A transport and one of its connections.
pub(crate) struct Side<T> {
    pub(crate) transport: T,
    pub(crate) id: ConnectionId,
}

impl<T: Transport> Side<T> {
    pub(crate) fn connected(mut transport: T) -> Self {
        let id = connected(&mut transport);
        Self { transport, id }
    }

    pub(crate) fn send(&mut self, message: impl Into<Bytes>) {
        self.transport.send_message(self.id, message.into());
        self.transport.flush();
    }

    pub(crate) fn room(&self) -> usize {
        self.transport.room(self.id)
    }

    #[track_caller]
    pub(crate) fn expect(&mut self, message: impl Into<Bytes>) {
        assert_eq!(next(&mut self.transport), TransportEvent::Message(self.id, message.into()));
    }

    #[track_caller]
    pub(crate) fn reason(&mut self) -> String {
        reason(&mut self.transport)
    }
}

pub(crate) fn listen() -> (QuicServer, Identity) {
    let identity = Identity::generate().unwrap();
    (QuicServer::listen("127.0.0.1:0", &identity, 1024).unwrap(), identity)
}

pub(crate) fn dial(server: &QuicServer, identity: &Identity) -> QuicClient {
    QuicClient::connect(&server.local_addr().to_string(), identity.fingerprint())
}

pub(crate) fn pair() -> (Side<QuicServer>, Side<QuicClient>) {
    let (server, identity) = listen();
    let client = dial(&server, &identity);
    (Side::connected(server), Side::connected(client))
}

#[track_caller]
pub(crate) fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < HANG, "the test hangs");
        sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub(crate) fn next(transport: &mut impl Transport) -> TransportEvent {
    wait_for(|| transport.poll())
}

/// Everything that has arrived, even if a round of polling is under way.
pub(crate) fn drain(transport: &mut impl Transport) -> Vec<TransportEvent> {
    let mut events: Vec<_> = std::iter::from_fn(|| transport.poll()).collect();
    events.extend(std::iter::from_fn(|| transport.poll()));
    events
}

#[track_caller]
pub(crate) fn connected(transport: &mut impl Transport) -> ConnectionId {
    match next(transport) {
        TransportEvent::Connected(id) => id,
        other => panic!("expected a connection, got {other:?}"),
    }
}

#[track_caller]
pub(crate) fn reason(transport: &mut impl Transport) -> String {
    match next(transport) {
        TransportEvent::Disconnected(_, reason) => reason,
        other => panic!("expected the end of a connection, got {other:?}"),
    }
}

/// `size` bytes that start with `number`, as far as it fits.
pub(crate) fn numbered(number: u32, size: usize) -> Bytes {
    let mut bytes = number.to_le_bytes().to_vec();
    bytes.resize(size, number as u8);
    bytes.into()
}
