//! Cuts a piece of the stream into frames that a transport takes, and joins them again.
//!
//! Within a piece, frames that many clients share can lie between the frames made for one client.

use std::collections::VecDeque;

use crate::{
    sync::{Violation, wire::ConnectionToken},
    transport::{Bytes, MAX_MESSAGE_SIZE},
};

const MORE: u8 = 0;
const LAST: u8 = 1;

const HEADER_SIZE: usize = 1 + ConnectionToken::SIZE;

/// A frame is not split into less than this, however little room there is.
const MIN_SPLIT_SIZE: usize = 200;

/// Cuts bytes into frames, none of which ends its piece.
pub(in crate::sync) fn opening(
    token: ConnectionToken,
    bytes: &[u8],
) -> impl Iterator<Item = Bytes> {
    bytes.chunks(MAX_MESSAGE_SIZE - HEADER_SIZE).map(move |part| frame(MORE, token, part))
}

fn frame(kind: u8, token: ConnectionToken, bytes: &[u8]) -> Bytes {
    let mut frame = Vec::with_capacity(HEADER_SIZE + bytes.len());
    token.begin(kind, &mut frame);
    frame.extend_from_slice(bytes);
    frame.into()
}

/// The frames that wait for room.
#[derive(Debug, Default)]
pub(in crate::sync) struct Queue {
    frames: VecDeque<Bytes>,
    size: usize,
    /// How many whole pieces have been queued, and how many have been popped to their last frame.
    pub(in crate::sync) pieces_in: u64,
    pub(in crate::sync) pieces_out: u64,
}

impl Queue {
    pub(in crate::sync) fn size(&self) -> usize {
        self.size
    }

    pub(in crate::sync) fn push(&mut self, frame: Bytes) {
        self.size += frame.len();
        self.frames.push_back(frame);
    }

    /// Queues the rest of a piece, which may be all of it.
    pub(in crate::sync) fn close(&mut self, token: ConnectionToken, bytes: &[u8]) {
        let (most, last) =
            bytes.split_at(bytes.len().saturating_sub(MAX_MESSAGE_SIZE - HEADER_SIZE));
        opening(token, most).for_each(|frame| self.push(frame));
        self.push(frame(LAST, token, last));
        self.pieces_in += 1;
    }

    /// The next frame, or as much of it as there is room for.
    pub(super) fn pop(&mut self, token: ConnectionToken, room: usize) -> Option<Bytes> {
        let (first, size) = (self.frames.front_mut()?, room.max(MIN_SPLIT_SIZE));
        if first.len() > size {
            let head = frame(MORE, token, &first[HEADER_SIZE..size]);
            *first = frame(first[0], token, &first[size..]);
            self.size -= size - HEADER_SIZE;
            return Some(head);
        }
        self.size -= first.len();
        self.pieces_out += u64::from(first[0] == LAST);
        self.frames.pop_front()
    }
}

#[derive(Debug)]
pub(in crate::sync) struct Joiner {
    partial: Vec<u8>,
    pub(in crate::sync) limit: usize,
}

impl Joiner {
    pub(super) fn new(limit: usize) -> Self {
        Self { partial: Vec::new(), limit }
    }

    pub(super) fn is_inside_a_piece(&self) -> bool {
        !self.partial.is_empty()
    }

    /// Appends a frame, and returns the piece if the frame completes it.
    pub(super) fn push(&mut self, kind: u8, bytes: &[u8]) -> Result<Option<Vec<u8>>, Violation> {
        if !matches!(kind, MORE | LAST) {
            return Err(Violation::Malformed("a frame is of no known kind"));
        }
        if self.partial.len() + bytes.len() > self.limit {
            let limit = self.limit;
            return Err(Violation::Limit(format!("a message is over the limit of {limit} bytes")));
        }
        self.partial.extend_from_slice(bytes);
        Ok((kind == LAST).then(|| std::mem::take(&mut self.partial)))
    }
}
