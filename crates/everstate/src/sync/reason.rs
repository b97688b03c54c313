//! Why a connection ended.

use std::fmt;

use crate::text::printable;

/// The longest text of a reason, in bytes.
const MAX_SIZE: usize = 900;

/// Why a connection ended, or was not made. Both sides get the same reason, which displays as its text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DisconnectReason {
    kind: DisconnectKind,
    text: String,
}

/// What kind of thing ended a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DisconnectKind {
    /// The client closed its world.
    Left,
    /// The server closed its world.
    ServerClosed,
    /// The game dropped the client.
    Kicked,
    /// The game did not accept the client's login.
    Refused,
    /// The same account has logged in again.
    Replaced,
    /// The client and the server are different builds.
    Mismatch,
    /// The server is not the one that the client trusts: its fingerprint or its certificate is wrong.
    Untrusted,
    /// The server has all the connections that it allows.
    Full,
    /// The other side did not answer in time.
    Timeout,
    /// The client could not keep up with what it had to be sent.
    TooSlow,
    /// The other side went over a [limit](crate::session::Limits).
    Limit,
    /// The other side sent bytes that make no sense.
    Protocol,
    /// The transport lost the connection, or could not make it.
    Lost,
    /// The client was sent to another server of the same world.
    Moved,
}

/// A transport carries a reason as its word, a colon, a space and its text.
const WORDS: [(DisconnectKind, &str); 13] = [
    (DisconnectKind::Left, "left"),
    (DisconnectKind::ServerClosed, "closed"),
    (DisconnectKind::Kicked, "kicked"),
    (DisconnectKind::Refused, "refused"),
    (DisconnectKind::Replaced, "replaced"),
    (DisconnectKind::Mismatch, "mismatch"),
    (DisconnectKind::Untrusted, "untrusted"),
    (DisconnectKind::Full, "full"),
    (DisconnectKind::Timeout, "timeout"),
    (DisconnectKind::TooSlow, "slow"),
    (DisconnectKind::Limit, "limit"),
    (DisconnectKind::Protocol, "protocol"),
    (DisconnectKind::Moved, "moved"),
];

impl DisconnectReason {
    pub(crate) fn new(kind: DisconnectKind, text: impl fmt::Display) -> Self {
        let mut text = printable(&text.to_string());
        text.truncate(text.floor_char_boundary(MAX_SIZE));
        Self { kind, text }
    }

    /// What kind of thing happened.
    pub fn kind(&self) -> DisconnectKind {
        self.kind
    }

    /// What happened, in at most 900 bytes. Control characters are escaped, so it is safe to print.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn spelled(&self) -> String {
        match WORDS.iter().find(|(kind, _)| *kind == self.kind) {
            Some((_, word)) => format!("{word}: {}", self.text),
            None => self.text.clone(),
        }
    }

    pub(super) fn parse(spelled: &str) -> Self {
        let known = spelled.split_once(": ").and_then(|(word, text)| {
            Some(Self::new(WORDS.iter().find(|(_, known)| *known == word)?.0, text))
        });
        known.unwrap_or_else(|| Self::new(DisconnectKind::Lost, spelled))
    }

    /// Like `parse`, but a kind that only a server can give becomes `Left`, so that a client cannot forge it.
    pub(super) fn parse_from_client(spelled: &str) -> Self {
        use DisconnectKind::{Left, Limit, Lost, Protocol, Timeout};
        match Self::parse(spelled) {
            reason @ Self { kind: Left | Limit | Lost | Protocol | Timeout, .. } => reason,
            _ => Self::new(Left, spelled),
        }
    }

    /// Whether trying again can help.
    pub(super) fn is_transient(&self) -> bool {
        use DisconnectKind::{Full, Lost, Moved, ServerClosed, Timeout};
        matches!(self.kind, Full | Lost | Moved | ServerClosed | Timeout)
    }
}

impl fmt::Display for DisconnectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
