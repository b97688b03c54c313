//! A page's connection to its server. `browser.js` has the calls to the browser.

use std::fmt;

use everstate::__private::printable;
use everstate::session::wall_clock;
use everstate::transport::{Bytes, ConnectionId, Transport, TransportEvent};
use wasm_bindgen::prelude::*;

use crate::{Fingerprint, pinning};

const ID: ConnectionId = ConnectionId(0);

/// The first byte of what a `Connection` sends and returns. The reason for its end starts with another.
const MESSAGE: u8 = 0;
const DATAGRAM: u8 = 1;

#[wasm_bindgen(module = "/src/browser.js")]
extern "C" {
    type Connection;

    /// `hashes` are the certificates to pin. Without them, the server's has to be from an authority.
    #[wasm_bindgen(constructor)]
    fn new(address: &str, path: &str, hashes: Option<Vec<u8>>) -> Connection;
    /// The host's name as the browser spells it.
    #[wasm_bindgen(method, getter)]
    fn host(this: &Connection) -> String;
    /// Returns no bytes when the connection opens.
    #[wasm_bindgen(method)]
    fn poll(this: &Connection) -> Option<Vec<u8>>;
    #[wasm_bindgen(method)]
    fn send(this: &Connection, kind: u8, bytes: &[u8]);
    #[wasm_bindgen(method)]
    fn flush(this: &Connection);
    #[wasm_bindgen(method)]
    fn room(this: &Connection) -> usize;
    #[wasm_bindgen(method)]
    fn close(this: &Connection, reason: &str);
}

/// How a client knows that it has reached the right server: by its [`Fingerprint`], or by the browser's authorities.
#[derive(Debug, Clone)]
pub struct Trust(Option<Fingerprint>);

impl Trust {
    /// Trusts the authorities that the browser does.
    pub fn public_roots() -> Self {
        Self(None)
    }

    pub(crate) fn is_pin(&self) -> bool {
        self.0.is_some()
    }
}

impl From<Fingerprint> for Trust {
    fn from(fingerprint: Fingerprint) -> Self {
        Self(Some(fingerprint))
    }
}

/// A client's one connection to its server. To reconnect, make another.
pub struct QuicClient {
    /// `None` if no attempt could be made.
    connection: Option<Connection>,
    /// Why no attempt could be made, until that has been polled.
    refusal: Option<String>,
    binding: [u8; 32],
}

impl QuicClient {
    /// Starts connecting to `address`, which is `HOST:PORT`, and returns at once. The first event is `Connected`,
    /// or `Disconnected` with what went wrong.
    pub fn connect(address: &str, trust: impl Into<Trust>) -> Self {
        let key = match trust.into().0.map(|fingerprint| fingerprint.browser_key) {
            Some(None) => {
                let refusal = "untrusted: this fingerprint lacks the part after the dot, which a browser needs; use all of \
                    the one that the server logs once it lets browsers in, or the public roots if it has a certificate from an authority";
                return Self { connection: None, refusal: Some(refusal.into()), binding: [0; 32] };
            }
            key => key.flatten(),
        };
        let hashes = key.map(|key| pinning::hashes(&key, wall_clock()));
        let query = key.map(|key| format!("?{}", pinning::query(&key))).unwrap_or_default();
        let connection = Connection::new(address, &(pinning::PATH.to_owned() + &query), hashes);
        let binding =
            pinning::binding(&key.map_or_else(|| connection.host().into_bytes(), Vec::from));
        Self { connection: Some(connection), refusal: None, binding }
    }

    fn with<R: Default>(&self, work: impl FnOnce(&Connection) -> R) -> R {
        self.connection.as_ref().map_or_else(R::default, work)
    }
}

impl Transport for QuicClient {
    fn poll(&mut self) -> Option<TransportEvent> {
        if let Some(refusal) = self.refusal.take() {
            return Some(TransportEvent::Disconnected(ID, refusal));
        }
        let frame = Bytes::from(self.with(Connection::poll)?);
        Some(match frame.first() {
            None => TransportEvent::Connected(ID),
            Some(&MESSAGE) => TransportEvent::Message(ID, frame.slice(1..)),
            Some(&DATAGRAM) => TransportEvent::Datagram(ID, frame.slice(1..)),
            Some(_) => {
                TransportEvent::Disconnected(ID, printable(&String::from_utf8_lossy(&frame[1..])))
            }
        })
    }

    fn send_message(&mut self, _: ConnectionId, message: Bytes) {
        self.with(|connection| connection.send(MESSAGE, &message));
    }

    fn send_datagram(&mut self, _: ConnectionId, datagram: Bytes) {
        self.with(|connection| connection.send(DATAGRAM, &datagram));
    }

    fn room(&self, _: ConnectionId) -> usize {
        self.with(Connection::room)
    }

    fn disconnect(&mut self, _: ConnectionId, reason: &str) {
        self.with(|connection| connection.close(&reason[..reason.floor_char_boundary(1000)]));
    }

    fn flush(&mut self) {
        self.with(Connection::flush);
    }

    fn binding(&self, _: ConnectionId) -> Option<[u8; 32]> {
        Some(self.binding)
    }
}

impl Drop for QuicClient {
    fn drop(&mut self) {
        self.disconnect(ID, "the client left");
    }
}

impl fmt::Debug for QuicClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuicClient").finish_non_exhaustive()
    }
}
