//! What goes wrong on the sending side.

use crate::{Handle, value::WriteError};

/// Why a field or a message was not sent as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// A value is over a [limit](super::Limits::value_size). Receivers keep the last value of such a field.
    #[error("{name} is not sent: it has {size} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The name of the field or the message.
        name: String,
        /// The entity that has the field.
        entity: Option<Handle>,
        /// The encoded size, in bytes.
        size: usize,
        /// The largest size allowed, in bytes.
        limit: usize,
    },
    /// A number in a packed field is out of its range, and the nearest number in range was sent.
    #[error("{name} of {entity} is out of its range, and is sent clamped")]
    #[non_exhaustive]
    Clamped {
        /// The name of the field.
        name: String,
        /// The entity that has the field.
        entity: Handle,
    },
    /// A message cannot be encoded.
    #[error("{name} is not sent: {cause}")]
    #[non_exhaustive]
    Unwritable {
        /// The name of the message.
        name: String,
        /// Why the encoding failed.
        cause: WriteError,
    },
    /// A client's message has a NaN or an infinity, which a server does not take.
    #[error(
        "{name} is not sent: it holds a float that is not finite, in a field with no `#[value(non_finite)]`"
    )]
    #[non_exhaustive]
    NotFinite {
        /// The name of the message.
        name: String,
    },
    /// The type of a message was not registered when the world opened.
    #[error("{name} is not sent: it is not registered as a message")]
    #[non_exhaustive]
    Unregistered {
        /// The name of the message.
        name: String,
    },
    /// A client has sent a message to anyone but the server, or a dedicated server to the server.
    #[error("{name} is not sent: a client sends to the server, and a server to clients")]
    #[non_exhaustive]
    WrongRole {
        /// The name of the message.
        name: String,
    },
    /// There is no world open, or a client is reconnecting.
    #[error("{name} is not sent: there is no connection")]
    #[non_exhaustive]
    NotConnected {
        /// The name of the message.
        name: String,
    },
}

impl SendError {
    /// Creates the `NotConnected` error, for an adapter that has no session.
    pub fn not_connected(name: String) -> Self {
        Self::NotConnected { name }
    }
}
