//! What a session tells its game about messages and their replies.

use std::any::Any;

use crate::{ClientId, Handle, schema::MessageId, sync::SendError};

/// Names the request that a reply is to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId {
    /// The client that sent the request, or `None` for the server.
    pub(crate) sender: Option<ClientId>,
    pub(crate) number: u64,
    pub(crate) epoch: u64,
}

/// A message that has arrived.
#[derive(Debug)]
#[non_exhaustive]
pub struct Received {
    /// The message's type.
    pub id: MessageId,
    /// The client that sent the message, or `None` if the server did.
    pub from: Option<ClientId>,
    /// The entity that the message was addressed through.
    pub entity: Option<Handle>,
    /// The request to reply to, if the message's type has a reply.
    pub request: Option<RequestId>,
    /// The message.
    pub value: Box<dyn Any + Send>,
}

/// What has become of a request to one recipient.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The request's type.
    pub id: MessageId,
    /// The client that the request was sent to, or `None` for the server.
    pub from: Option<ClientId>,
    /// A copy of the request.
    pub request: Box<dyn Any + Send>,
    /// The reply.
    pub result: Result<Box<dyn Any + Send>, ReplyError>,
}

/// Why a request got no reply. A request that was sent may have been handled all the same.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The recipient is not connected, or the world has closed.
    #[error("the connection has ended")]
    Disconnected,
    /// No reply came within the [limit](crate::session::Limits::reply_time).
    #[error("no reply came in time")]
    TimedOut,
    /// The request was not sent.
    #[error(transparent)]
    NotSent(SendError),
}
