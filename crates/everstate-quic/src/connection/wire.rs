//! The streams and datagrams of a connection, which for a browser are inside a WebTransport session.

use std::ops::Deref;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use quinn::{Connection, ConnectionError, RecvStream, SendStream, WriteError};

/// What a WebTransport session puts around a connection's traffic.
pub(crate) trait Envelope: Send + Sync {
    /// The bytes at the start of each of this side's unidirectional streams, bidirectional streams and datagrams.
    fn headers(&self) -> &[Vec<u8>; 3];
    /// Waits for the peer's stream of messages, and reads its header.
    fn accept_messages(&self) -> BoxFuture<'_, Result<RecvStream, ConnectionError>>;
    /// Likewise for its reason. Returns `None` if the session ends without one.
    fn accept_reason(&self) -> BoxFuture<'_, Result<Option<RecvStream>, ConnectionError>>;
}

pub(crate) struct Wire {
    connection: Connection,
    envelope: Option<Box<dyn Envelope>>,
    binding: Option<[u8; 32]>,
}

/// The label of the TLS exporter whose output a login signs. RFC 5705 leaves this prefix to applications.
const BINDING_LABEL: &[u8] = b"EXPERIMENTAL everstate login";

impl Wire {
    pub(crate) fn native(connection: Connection) -> Self {
        let mut binding = [0; 32];
        let is_bound = connection.export_keying_material(&mut binding, BINDING_LABEL, &[]).is_ok();
        Self { connection, envelope: None, binding: is_bound.then_some(binding) }
    }

    #[cfg(feature = "web")]
    pub(crate) fn enveloped(
        connection: Connection,
        envelope: Box<dyn Envelope>,
        binding: [u8; 32],
    ) -> Self {
        Self { connection, envelope: Some(envelope), binding: Some(binding) }
    }

    pub(super) fn binding(&self) -> Option<[u8; 32]> {
        self.binding
    }

    pub(super) fn is_browser(&self) -> bool {
        self.envelope.is_some()
    }

    fn headers(&self) -> [&[u8]; 3] {
        self.envelope
            .as_ref()
            .map_or([&[]; 3], |envelope| envelope.headers().each_ref().map(Vec::as_slice))
    }

    pub(super) async fn open_messages(&self) -> Result<SendStream, WriteError> {
        let mut stream = self.connection.open_uni().await?;
        stream.write_all(self.headers()[0]).await.map(|()| stream)
    }

    pub(super) async fn open_reason(&self) -> Result<SendStream, WriteError> {
        let (mut stream, _) = self.connection.open_bi().await?;
        stream.set_priority(1)?;
        stream.write_all(self.headers()[1]).await.map(|()| stream)
    }

    pub(super) async fn accept_messages(&self) -> Result<RecvStream, ConnectionError> {
        match &self.envelope {
            Some(envelope) => envelope.accept_messages().await,
            None => self.connection.accept_uni().await,
        }
    }

    /// Returns `None` if a browser has left with no reason.
    pub(super) async fn accept_reason(&self) -> Result<Option<RecvStream>, ConnectionError> {
        match &self.envelope {
            Some(envelope) => envelope.accept_reason().await,
            None => Ok(Some(self.connection.accept_bi().await?.1)),
        }
    }

    pub(super) fn wrap(&self, datagram: Bytes) -> Bytes {
        match self.headers()[2] {
            [] => datagram,
            header => [header, &datagram].concat().into(),
        }
    }

    /// Returns `None` for a datagram of another session.
    pub(super) fn unwrap<'a>(&self, datagram: &'a [u8]) -> Option<&'a [u8]> {
        datagram.strip_prefix(self.headers()[2])
    }
}

impl Deref for Wire {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}
