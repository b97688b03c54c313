//! The `HOST:PORT#FINGERPRINT` text with which one server redirects a client to another.

use std::net::SocketAddr;

use crate::{Fingerprint, QuicClient, Trust};

impl Fingerprint {
    /// The text by which other servers send clients to the one with this fingerprint at `address`:
    /// `HOST:PORT#FINGERPRINT`.
    pub fn advertise(&self, address: &str) -> String {
        format!("{address}#{self}")
    }
}

impl QuicClient {
    /// Starts connecting to an [advertised](Fingerprint::advertise) server. `text` must come from a server
    /// that passed `trust`, and never from anywhere else.
    ///
    /// If `trust` is a fingerprint, the fingerprint in the text replaces it. Roots are used unchanged.
    pub fn connect_advertised(text: &str, trust: &Trust) -> Self {
        let (address, fingerprint) = text.split_once('#').unwrap_or((text, ""));
        match fingerprint.parse::<Fingerprint>() {
            Ok(fingerprint) if trust.is_pin() => Self::connect(address, fingerprint),
            _ => Self::connect(address, trust.clone()),
        }
    }

    /// Replaces an unspecified IP (such as `0.0.0.0`) in an [advertised](Fingerprint::advertise) text with
    /// the host of `via`, the address of the server that sent the text.
    pub fn resolve_advertised(text: &str, via: &str) -> String {
        let [address, via] = [text, via].map(|all| all.split_once('#').map_or(all, |pair| pair.0));
        match (address.parse::<SocketAddr>(), via.rsplit_once(':')) {
            (Ok(socket), Some((host, _))) if socket.ip().is_unspecified() => {
                format!("{host}:{}{}", socket.port(), &text[address.len()..])
            }
            _ => text.to_owned(),
        }
    }
}
