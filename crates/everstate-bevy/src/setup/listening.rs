//! The transports through which a server lets clients in.

use std::{error::Error, net::SocketAddr, sync::Arc};

use everstate::transport::{Combined, Transport};

use super::{Maker, WorldSetup};

pub(super) type Listener = Maker<Result<Box<dyn Transport>, Box<dyn Error + Send + Sync>>>;

/// A server that listens.
pub(crate) struct Listening {
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) endpoint: Option<Endpoint>,
    /// The address to which other servers send clients.
    pub(crate) address: String,
}

/// Where a server can be reached.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    #[cfg(feature = "quic")]
    pub(crate) fingerprint: crate::Fingerprint,
}

impl WorldSetup {
    /// Lets clients in through a transport of your own, as well as through any other that the server has. An error
    /// from `listen` closes the world.
    pub fn listen_with<T: Transport>(
        mut self,
        listen: impl Fn() -> Result<T, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        self.listeners.push(Arc::new(move || Ok(Box::new(listen()?))));
        self
    }

    pub(crate) fn start_listening(&self) -> Result<Option<Listening>, String> {
        if !self.role.is_authority() {
            return Ok(None);
        }
        let mut all = Vec::<Listening>::new();
        #[cfg(feature = "quic")]
        all.extend(self.listen_on_quic().map_err(|error| error.to_string())?);
        for listen in &self.listeners {
            let address = self.advertised()?.unwrap_or_default().to_owned();
            let transport = listen().map_err(|error| error.to_string())?;
            all.push(Listening { transport, endpoint: None, address });
        }
        let mut all = all.into_iter();
        let Some(mut first) = all.next() else {
            return Ok(None);
        };
        if all.len() > 0 {
            let transports = [first.transport].into_iter().chain(all.map(|other| other.transport));
            first.transport = Box::new(Combined::from_iter(transports));
        }
        Ok(Some(Listening { transport: self.degrader()(first.transport), ..first }))
    }
}
