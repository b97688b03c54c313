//! The trait of messages.

use crate::Value;

/// A value that a client and its server can send each other. It is implemented only with
/// `#[derive(NetMessage)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a message",
    label = "not a message",
    note = "add `#[derive(Value, NetMessage)]` to `{Self}`"
)]
pub trait NetMessage<E = ()>: Value<E> + Send + Sync {
    /// The type of the message's reply: `()` unless the message declares a `reply`.
    type Reply: Value<E> + Send + Sync;

    #[doc(hidden)]
    const DELIVERY: Delivery;

    #[doc(hidden)]
    fn name() -> String;
}

/// How a message is delivered.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Unreliable,
    Reliable,
    /// A reliable message that has a reliable reply.
    Request,
}
