//! Starts a server's QUIC transport, with its identity.

use std::{error::Error, fs, num::NonZeroU16, path::PathBuf};

use everstate::{__private::config_folder, Role};
use everstate_quic::{Identity, QuicServer};

use super::Certificate;
use crate::setup::{Endpoint, Listening, WorldSetup};

impl WorldSetup {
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

    pub(in crate::setup) fn listen_on_quic(&self) -> Result<Option<Listening>, Box<dyn Error>> {
        let Some(address) = &self.quic.address else {
            return Ok(None);
        };
        let advertised = self.advertised()?;
        let is_port = |port: &str| port.parse::<NonZeroU16>().is_ok();
        let has_port = |text: &str| text.rsplit_once(':').is_some_and(|(_, port)| is_port(port));
        if let Some(text) = advertised.filter(|text| !has_port(text) || text.contains('#')) {
            return Err(format!("the advertised address {text:?} is not HOST:PORT").into());
        }
        let identity = match &self.quic.certificate {
            Some(Certificate::Issued { chain, key }) => Identity::from_pem_files(chain, key),
            Some(Certificate::SelfSigned(path)) => Identity::load_or_create(path),
            None => Identity::load_or_create(self.default_identity()?),
        }?;
        // The session keeps an eighth free, for the connections that arrive between two frames.
        let capacity = self.limits.max_connections() + self.limits.max_connections() / 4;
        let listen = |address: &str| {
            #[cfg(feature = "web")]
            if self.quic.has_browsers {
                return QuicServer::listen_for_browsers(address, &identity, capacity);
            }
            QuicServer::listen(address, &identity, capacity)
        };
        // A worker that rejoins keeps the port that was picked for it, unless that has been taken.
        let server = match self.last_endpoint.map(|last| listen(&last.address.to_string())) {
            Some(Ok(server)) => server,
            _ => listen(address)?,
        };
        let (address, fingerprint) = (server.local_addr(), server.fingerprint());
        tracing::info!("listening on {address} fingerprint {fingerprint}");
        let text = fingerprint.advertise(advertised.unwrap_or(&address.to_string()));
        let endpoint = Some(Endpoint { address, fingerprint });
        Ok(Some(Listening { transport: Box::new(server), endpoint, address: text }))
    }
}
