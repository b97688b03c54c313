//! The addresses by which a client goes from one server of a world to another.

use std::sync::Arc;

use everstate::{Role, session::Settings, transport::Transport};

use super::{Maker, WorldSetup};

type Connect = Arc<dyn Fn(&str) -> Box<dyn Transport> + Send + Sync>;

/// How a client reaches its servers.
#[derive(Clone)]
pub(super) enum Connector {
    Fixed(Maker<Box<dyn Transport>>),
    Roaming { first: String, connect: Connect, resolve: fn(&str, &str) -> String },
}

impl Connector {
    pub(super) fn settings(
        self,
        wrap: impl Fn(Box<dyn Transport>) -> Box<dyn Transport> + Send + 'static,
    ) -> Settings {
        match self {
            Self::Fixed(connect) => Settings::client(move || wrap(connect())),
            Self::Roaming { first, connect, resolve } => {
                Settings::connect_to(first, move |to| wrap(connect(to))).resolve_addresses(resolve)
            }
        }
    }
}

impl WorldSetup {
    /// A client on a transport of your own, which can go from one server of a world to another.
    /// `connect` gets `first`, or what a server [advertises](Self::advertise).
    pub fn roaming_client_with<T: Transport>(
        first: impl Into<String>,
        connect: impl Fn(&str) -> T + Send + Sync + 'static,
    ) -> Self {
        Self::roaming(first.into(), connect, |told, _| told.to_owned())
    }

    /// The address to which other servers of this world send clients, in at most 300 bytes.
    ///
    /// On QUIC the address is `HOST:PORT`, and is the listening address unless this is called. For an unspecified IP, a
    /// client uses the host by which it reached the server that sent it. With [`listen_with`](Self::listen_with) the
    /// address is any text, which a client's [connector](Self::roaming_client_with) gets unchanged.
    pub fn advertise(mut self, address: impl Into<String>) -> Self {
        self.advertised = Some(address.into());
        self
    }

    pub(super) fn roaming<T: Transport>(
        first: String,
        connect: impl Fn(&str) -> T + Send + Sync + 'static,
        resolve: fn(&str, &str) -> String,
    ) -> Self {
        let connect: Connect = Arc::new(move |address| Box::new(connect(address)));
        let connector = Some(Connector::Roaming { first, connect, resolve });
        Self { connector, ..Self::new(Role::Client) }
    }

    pub(super) fn advertised(&self) -> Result<Option<&str>, String> {
        const MAX_SIZE: usize = 300;
        match self.advertised.as_deref() {
            Some(address) if address.len() > MAX_SIZE => {
                Err(format!("the advertised address is over the limit of {MAX_SIZE} bytes"))
            }
            address => Ok(address),
        }
    }
}
