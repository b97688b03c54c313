//! Numbers and byte strings on the wire. Numbers are LEB128.

use std::time::Duration;

use super::Violation;
use crate::{Tick, varint};

pub(super) trait Put {
    fn number(&mut self, number: impl Into<u64>);
    fn prefixed(&mut self, bytes: &[u8]);

    /// Writes a number zigzagged, so that one near zero is short whatever its sign.
    #[inline]
    fn signed(&mut self, number: i32) {
        self.number(((number << 1) ^ (number >> 31)) as u32);
    }

    fn millis(&mut self, time: Duration) {
        self.number(time.as_millis() as u64);
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn number(&mut self, number: impl Into<u64>) {
        varint::put(self, number.into());
    }

    #[inline]
    fn prefixed(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

/// The most bytes that a `u32` and a `u64` take on the wire.
pub(super) const MAX_U32_SIZE: usize = 5;
pub(super) const MAX_U64_SIZE: usize = 10;

/// A connection's token. It follows the first byte of every frame and datagram, so that another connection's
/// packets are ignored. Packets that clients share have a token that differs in each run of the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ConnectionToken(pub(super) u32);

impl ConnectionToken {
    pub(super) const SIZE: usize = 4;

    /// The token on a hello, which is sent before the connection has its own.
    pub(super) const NONE: Self = Self(0);

    pub(super) fn begin(self, first_byte: u8, out: &mut Vec<u8>) {
        out.push(first_byte);
        out.extend_from_slice(&self.0.to_le_bytes());
    }

    pub(super) fn read(cursor: &mut Cursor<'_>) -> Result<Self, Violation> {
        cursor.array().map(|bytes| Self(u32::from_le_bytes(bytes)))
    }
}

#[derive(Debug, Clone)]
pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Violation> {
        self.0.split_off(..count).ok_or(Violation::Malformed("the bytes end early"))
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8, Violation> {
        Ok(self.bytes(1)?[0])
    }

    #[inline]
    pub(super) fn number<N: TryFrom<u64>>(&mut self) -> Result<N, Violation> {
        if let [byte @ ..0x80, rest @ ..] = self.0
            && let Ok(number) = N::try_from(u64::from(*byte))
        {
            self.0 = rest;
            return Ok(number);
        }
        let number =
            varint::take(&mut self.0).ok_or(Violation::Malformed("a number does not end"))?;
        N::try_from(number).map_err(|_| Violation::Malformed("a number is too large"))
    }

    #[inline]
    pub(super) fn signed(&mut self) -> Result<i32, Violation> {
        self.number().map(|zigzag: u32| ((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()) as i32)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Violation> {
        let mut array = [0; N];
        array.copy_from_slice(self.bytes(N)?);
        Ok(array)
    }

    pub(super) fn millis(&mut self) -> Result<Duration, Violation> {
        self.number().map(Duration::from_millis)
    }

    #[inline]
    pub(super) fn tick(&mut self) -> Result<Tick, Violation> {
        self.number().map(Tick)
    }

    #[inline]
    pub(super) fn prefixed(&mut self) -> Result<&'a [u8], Violation> {
        let length = self.number()?;
        self.bytes(length)
    }

    pub(super) fn text(&mut self) -> Result<&'a str, Violation> {
        str::from_utf8(self.prefixed()?).map_err(|_| Violation::Malformed("text is not UTF-8"))
    }
}
