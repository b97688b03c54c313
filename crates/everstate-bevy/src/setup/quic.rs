//! Listening and joining over QUIC.

use std::{error::Error, fs, num::NonZeroU16, path::PathBuf};

use everstate::{__private::config_folder, Role};
use everstate_quic::{Identity, QuicClient, QuicServer, Trust};

use super::{Endpoint, Listener, Listening, WorldSetup};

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
        self.listener = Some(Listener::Quic(address.into()));
        self
    }

    /// The file with the server's self-signed certificate and key, which is created if it is missing.
    ///
    /// Unless this is called, a dedicated server with a store keeps the file beside that store's file as
    /// `PATH.identity`, or else in the current folder as `everstate.identity`. Players pass saves around,
    /// so a host, and a world on a world file, keep it in the user's configuration folder, unless such a
    /// file already exists where a dedicated server would keep it.
    pub fn identity(mut self, path: impl Into<PathBuf>) -> Self {
        self.certificate = Some(Certificate::SelfSigned(path.into()));
        self
    }

    /// Uses a certificate from an authority in place of an [identity](Self::identity) file.
    ///
    /// Both files are PEM, as for [`Identity::from_pem_files`]. A renewed certificate is picked up
    /// while the server runs, and one that has expired keeps the world from opening.
    pub fn certificate(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.certificate = Some(Certificate::Issued { chain: chain.into(), key: key.into() });
        self
    }

    fn default_identity(&self) -> Result<PathBuf, String> {
        let beside = self.store_file.as_ref().map(|file| file.with_added_extension("identity"));
        let beside = beside.unwrap_or_else(|| "everstate.identity".into());
        let is_world_file = self.store_file.is_some() && self.store.is_none();
        if !(self.role == Role::Host || is_world_file) || beside.exists() {
            return Ok(beside);
        }
        let folder =
            config_folder().and_then(|folder| fs::create_dir_all(&folder).map(|()| folder));
        folder.map(|folder| folder.join("server.identity")).map_err(|error| {
            format!("the server's identity cannot be kept in the configuration folder ({error}); choose a file with `identity`")
        })
    }

    pub(super) fn listen_on_quic(&self, address: &str) -> Result<Listening, Box<dyn Error>> {
        let advertised = self.advertised()?;
        let is_port = |port: &str| port.parse::<NonZeroU16>().is_ok();
        let has_port = |text: &str| text.rsplit_once(':').is_some_and(|(_, port)| is_port(port));
        if let Some(text) = advertised.filter(|text| !has_port(text) || text.contains('#')) {
            return Err(format!("the advertised address {text:?} is not HOST:PORT").into());
        }
        let identity = match &self.certificate {
            Some(Certificate::Issued { chain, key }) => Identity::from_pem_files(chain, key),
            Some(Certificate::SelfSigned(path)) => Identity::load_or_create(path),
            None => Identity::load_or_create(self.default_identity()?),
        }?;
        // The session keeps an eighth free, for the connections that arrive between two frames.
        let capacity = self.limits.max_connections() + self.limits.max_connections() / 4;
        let listen = |address: &str| QuicServer::listen(address, &identity, capacity);
        // A worker that rejoins keeps the port that was picked for it, unless that has been taken.
        let server = match self.last_endpoint.map(|last| listen(&last.address.to_string())) {
            Some(Ok(server)) => server,
            _ => listen(address)?,
        };
        let (address, fingerprint) = (server.local_addr(), identity.fingerprint());
        tracing::info!("listening on {address} fingerprint {fingerprint}");
        let text = fingerprint.advertise(advertised.unwrap_or(&address.to_string()));
        Ok((self.degrader()(Box::new(server)), Some(Endpoint { address, fingerprint }), text))
    }
}
