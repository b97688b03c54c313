//! A session's end of the network: a client's connection, or a server's clients.
//!
//! [`sync`](crate::sync) is the protocol. This module decides who gets in and where each message goes, and
//! turns what the protocol notices into the game's events.

mod client;
mod connections;
mod logins;
mod messages;
mod redirects;
mod routing;
mod server;
mod server_steps;

pub use self::messages::To;
pub(crate) use self::{
    client::ClientNet,
    messages::{MessageQueue, SendLimit},
    server::{Admission, ServerNet},
    server_steps::{Rewinding, ServerSteps},
};
