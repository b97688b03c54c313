//! The mailbox: letters that wait, as records, for the entities that they are addressed to.
//!
//! The sender's checkpoint saves a letter. A server claims it only while it has the recipient, and the checkpoint
//! that saves the letter's effects deletes it. The recipient passes to another server only through such a
//! checkpoint, so a letter takes effect exactly once.

mod collection;
pub(crate) mod edit;
mod envelope;

pub(crate) use self::{
    collection::{Claimed, Collected, Handlers, Round, Visitor},
    envelope::{Envelope, Kind, Party, enclose, return_cause, send_back, set_aside},
};

/// The most bytes that a letter's fields may have, together.
pub const MAX_LETTER_SIZE: usize = 1 << 20;

/// Why a letter has come back to its sender.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReturnCause {
    /// No entity has the key, or the entity that was addressed has been deleted.
    #[error("there is no such entity")]
    NotFound,
    /// The recipient's server panicked, hung or exited while it handled the letter, and saved nothing of that.
    #[error("the recipient's server has failed to handle it")]
    Failed,
    /// This many letters are waiting already, which is the limit.
    #[error("{0} letters are waiting already")]
    Full(u64),
    /// The letter has this many bytes.
    #[error("a letter has at most {MAX_LETTER_SIZE} bytes, and this one has {0}")]
    TooLarge(usize),
    /// The letter cannot be saved, for this reason.
    #[error("{0}")]
    Invalid(String),
    /// The world is not open, or this is a client.
    #[error("only a server or a host can post a letter, while its world is open")]
    NotOpen,
}
