//! The text that says why a connection ended.

use everstate::__private::printable;
use quinn::{ConnectionError, TransportErrorCode};

use crate::limits::{IDLE_TIMEOUT, MAX_REASON_SIZE};

/// Has the same form as a session's own refusals, so that a game can handle both alike.
pub(crate) const FULL: &str = "full: the server is full";

/// A page that is closed or reloaded has no time to give a reason.
pub(crate) const PAGE_CLOSED: &str = "left: the page was closed";

/// The prefix of a reason that a session treats as final, and does not reconnect after.
pub(crate) const UNTRUSTED: &str = "untrusted: ";

/// The TLS alert for a handshake with no ALPN in common.
const NO_APPLICATION_PROTOCOL: u8 = 120;

/// Truncates `reason` to fit a packet.
pub(crate) fn cut(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MAX_REASON_SIZE)]
}

/// A peer's text, made safe for a log or a terminal.
pub(crate) fn escape(text: &[u8]) -> String {
    printable(cut(&String::from_utf8_lossy(text)))
}

/// Refuses a message or a datagram that is larger than `limit`.
pub(crate) fn check_size(kind: &str, size: usize, limit: usize) -> Result<(), String> {
    if size > limit {
        return Err(format!("a {kind} of {size} bytes is over the limit of {limit}"));
    }
    Ok(())
}

pub(crate) fn timed_out() -> String {
    format!("timed out: nothing arrived for {IDLE_TIMEOUT:?}")
}

pub(crate) fn describe(error: &ConnectionError) -> String {
    match error {
        ConnectionError::ApplicationClosed(close) => escape(&close.reason),
        ConnectionError::ConnectionClosed(close)
            if close.error_code == TransportErrorCode::CONNECTION_REFUSED =>
        {
            FULL.into()
        }
        ConnectionError::ConnectionClosed(close)
            if close.error_code == TransportErrorCode::crypto(NO_APPLICATION_PROTOCOL) =>
        {
            "the server does not speak this version of Everstate's transport".into()
        }
        ConnectionError::TimedOut => timed_out(),
        other => escape(format!("the connection failed: {other}").as_bytes()),
    }
}
