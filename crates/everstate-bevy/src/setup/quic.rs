//! Listening and joining over QUIC.

use std::{error::Error, path::PathBuf};

use everstate_quic::{Identity, QuicClient, QuicServer, Trust};

use super::{Listener, Listening, WorldSetup};
use crate::info::Endpoint;

/// Where a server's certificate and key are kept.
#[derive(Clone)]
pub(super) enum Certificate {
    SelfSigned(PathBuf),
    Issued { chain: PathBuf, key: PathBuf },
}

impl WorldSetup {
    /// A client of the server at `address`, which is `HOST:PORT`.
    ///
    /// `trust` is the server's [`Fingerprint`](crate::Fingerprint), or a [`Trust`] in the authority
    /// that issued its [certificate](Self::certificate).
    pub fn client(address: impl Into<String>, trust: impl Into<Trust>) -> Self {
        let (address, trust) = (address.into(), trust.into());
        Self::client_with(move || QuicClient::connect(&address, trust.clone()))
    }

    /// Lets clients in over QUIC, on this UDP address, once the world is restored. Port 0 picks one.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.listener = Some(Listener::Quic(address.into()));
        self
    }

    /// The file with the server's self-signed certificate and key, which is created if it is missing.
    ///
    /// Unless this is called it is `PATH.identity` beside the store's file or the world file, or else
    /// `everstate.identity` in the current folder.
    pub fn identity(mut self, path: impl Into<PathBuf>) -> Self {
        self.certificate = Some(Certificate::SelfSigned(path.into()));
        self
    }

    /// Uses a certificate from an authority in place of an [identity](Self::identity) file.
    ///
    /// Both files are PEM, as for [`Identity::from_pem_files`]. They are read each time the world
    /// opens, so a renewed certificate takes effect then.
    pub fn certificate(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.certificate = Some(Certificate::Issued { chain: chain.into(), key: key.into() });
        self
    }

    pub(super) fn listen_on_quic(
        &self,
        address: &str,
        max_connections: usize,
    ) -> Result<Listening, Box<dyn Error>> {
        let identity = match (&self.certificate, &self.store_file) {
            (Some(Certificate::Issued { chain, key }), _) => Identity::from_pem_files(chain, key),
            (Some(Certificate::SelfSigned(path)), _) => Identity::load_or_create(path),
            (None, Some(store)) => Identity::load_or_create(store.with_added_extension("identity")),
            (None, None) => Identity::load_or_create("everstate.identity"),
        }?;
        // A connection that is ending keeps its place in the transport for a moment.
        let server =
            QuicServer::listen(address, &identity, max_connections + max_connections / 4 + 16)?;
        let (address, fingerprint) = (server.local_addr(), identity.fingerprint());
        tracing::info!("listening on {address} fingerprint {fingerprint}");
        Ok((Box::new(server), Some(Endpoint { address, fingerprint })))
    }
}
