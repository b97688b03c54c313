//! Listening and joining over QUIC.

#[cfg(not(target_family = "wasm"))]
mod server;

use std::path::PathBuf;

use everstate_quic::{QuicClient, Trust};

use super::WorldSetup;

/// How a server listens on QUIC.
#[derive(Clone, Default)]
pub(super) struct Options {
    address: Option<String>,
    certificate: Option<Certificate>,
    #[cfg(feature = "web")]
    has_browsers: bool,
}

/// Where a server's certificate and key are kept.
#[derive(Clone)]
#[cfg_attr(target_family = "wasm", expect(dead_code))]
enum Certificate {
    SelfSigned(PathBuf),
    Issued { chain: PathBuf, key: PathBuf },
}

impl WorldSetup {
    /// A client of the server at `address`, which is `HOST:PORT`.
    ///
    /// `trust` is the server's [`Fingerprint`](crate::Fingerprint), or a [`Trust`] in the authority
    /// that issued its [certificate](Self::certificate). The client follows that server to the others
    /// of its world, and takes its word for their fingerprints.
    pub fn client(address: impl Into<String>, trust: impl Into<Trust>) -> Self {
        let (configured, trust): (String, Trust) = (address.into(), trust.into());
        let first = configured.clone();
        // Only a server can vouch for a fingerprint, so none is read from the game's own address.
        let connect = move |address: &str| match address == first {
            true => QuicClient::connect(address, trust.clone()),
            false => QuicClient::connect_advertised(address, &trust),
        };
        Self::roaming(configured, connect, QuicClient::resolve_advertised)
    }

    /// Lets clients in over QUIC, on this UDP address, once the world is restored. Port 0 picks one,
    /// which a worker keeps when it rejoins.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.quic.address = Some(address.into());
        self
    }

    /// Lets browsers in too, at the address that the server [listens](Self::listen) on: by WebTransport on its UDP port,
    /// and by WebSocket on the TCP port of that number.
    #[cfg(feature = "web")]
    pub fn browsers(mut self) -> Self {
        self.quic.has_browsers = true;
        self
    }

    /// The file with the server's self-signed certificate and key, which is created if it is missing.
    ///
    /// Unless this is called, a dedicated server with a store keeps the file beside that store's file as
    /// `PATH.identity`, or else in the current folder as `everstate.identity`. Players pass saves around,
    /// so a host, and a world on a world file, keep it in the user's configuration folder, unless such a
    /// file already exists where a dedicated server would keep it.
    pub fn identity(mut self, path: impl Into<PathBuf>) -> Self {
        self.quic.certificate = Some(Certificate::SelfSigned(path.into()));
        self
    }

    /// Uses a certificate from an authority in place of an [identity](Self::identity) file.
    ///
    /// Both files are PEM, as for [`Identity::from_pem_files`](crate::quic::Identity::from_pem_files). A renewed certificate is picked up
    /// while the server runs, and one that has expired keeps the world from opening.
    pub fn certificate(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.quic.certificate = Some(Certificate::Issued { chain: chain.into(), key: key.into() });
        self
    }

    #[cfg(target_family = "wasm")]
    pub(super) fn listen_on_quic(&self) -> Result<Option<super::Listening>, &str> {
        self.quic.address.as_ref().map_or(Ok(None), |_| {
            Err("a browser cannot host other players: it can join a server, or play alone")
        })
    }
}
