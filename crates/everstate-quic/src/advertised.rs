//! The text by which one server tells a client of another.

use std::net::SocketAddr;

use crate::trust::Anchor;
use crate::{Fingerprint, QuicClient, Trust};

impl Fingerprint {
    /// The text by which other servers send clients to the one with this fingerprint at `address`:
    /// `HOST:PORT#FINGERPRINT`.
    pub fn advertise(&self, address: &str) -> String {
        format!("{address}#{self}")
    }
}

impl QuicClient {
    /// Starts connecting to an [advertised](Fingerprint::advertise) server, which one that passed
    /// `trust` has told of. Never give it a text from anywhere else.
    ///
    /// If `trust` is a fingerprint, the one in the text takes its place. Roots stay as they are.
    pub fn connect_advertised(text: &str, trust: &Trust) -> Self {
        let (address, fingerprint) = text.split_once('#').unwrap_or((text, ""));
        match (&trust.0, fingerprint.parse::<Fingerprint>()) {
            (Anchor::Pin(_), Ok(fingerprint)) => Self::connect(address, fingerprint),
            _ => Self::connect(address, trust.clone()),
        }
    }

    /// Gives an [advertised](Fingerprint::advertise) text whose IP is unspecified the host of `via`,
    /// by which the server that told of it was reached.
    pub fn resolve_advertised(text: &str, via: &str) -> String {
        let [address, via] = [text, via].map(|it| it.split_once('#').map_or(it, |it| it.0));
        match (address.parse::<SocketAddr>(), via.rsplit_once(':')) {
            (Ok(socket), Some((host, _))) if socket.ip().is_unspecified() => {
                format!("{host}:{}{}", socket.port(), &text[address.len()..])
            }
            _ => text.to_owned(),
        }
    }
}
