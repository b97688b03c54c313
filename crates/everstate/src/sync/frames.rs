//! Cuts a message of any size into frames that a transport takes, and joins them again.
//!
//! A message can start with frames that many clients share, and end with one client's own.

use super::Violation;
use crate::transport::{Bytes, MAX_MESSAGE_SIZE};

const MORE: u8 = 0;
const LAST: u8 = 1;

/// The start of a message.
pub(super) fn opening(bytes: &[u8]) -> impl Iterator<Item = Bytes> {
    bytes.chunks(MAX_MESSAGE_SIZE - 1).map(|chunk| frame(MORE, chunk))
}

/// The end of a message, or all of one.
pub(super) fn closing(bytes: &[u8]) -> impl Iterator<Item = Bytes> {
    let (most, last) = bytes.split_at(bytes.len().saturating_sub(MAX_MESSAGE_SIZE - 1));
    opening(most).chain([frame(LAST, last)])
}

fn frame(kind: u8, bytes: &[u8]) -> Bytes {
    [&[kind], bytes].concat().into()
}

#[derive(Debug)]
pub(super) struct Joiner {
    partial: Vec<u8>,
    limit: usize,
}

impl Joiner {
    pub(super) fn new(limit: usize) -> Self {
        Self { partial: Vec::new(), limit }
    }

    /// Gives the message once this frame completes it.
    pub(super) fn push(&mut self, frame: &[u8]) -> Result<Option<Vec<u8>>, Violation> {
        let Some((&kind @ (MORE | LAST), bytes)) = frame.split_first() else {
            return Err(Violation::Malformed("a frame is of no known kind"));
        };
        if self.partial.len() + bytes.len() > self.limit {
            return Err(Violation::TooLarge(self.limit));
        }
        self.partial.extend_from_slice(bytes);
        Ok((kind == LAST).then(|| std::mem::take(&mut self.partial)))
    }
}
