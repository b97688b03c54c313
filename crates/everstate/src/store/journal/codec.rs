//! The numbers, byte strings and keys that entries and pieces are made of.

use std::iter;

use crate::{record::MAX_KEY_SIZE, store::StoreError, varint};

/// Bytes of the journal or the history that cannot be decoded, or that do not fit their record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Malformed;

impl From<Malformed> for StoreError {
    fn from(_: Malformed) -> Self {
        Self::backend("the store's history is damaged at this depth; choose a later point")
    }
}

#[inline]
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    varint::put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Writes `number` as its zigzagged difference from `base`, which it then replaces.
#[inline]
pub(super) fn put_difference(out: &mut Vec<u8>, base: &mut i64, number: i64) {
    let difference = number.wrapping_sub(std::mem::replace(base, number));
    varint::put(out, ((difference << 1) ^ (difference >> 63)).cast_unsigned());
}

/// Writes a key as the length of the start that it shares with the `last` one, and then the rest.
#[inline]
pub(super) fn put_key(out: &mut Vec<u8>, last: &mut Vec<u8>, key: &str) {
    let shared = iter::zip(&*last, key.as_bytes()).take_while(|(a, b)| a == b).count();
    let rest = &key.as_bytes()[shared..];
    varint::put(out, shared as u64);
    put_bytes(out, rest);
    last.truncate(shared);
    last.extend_from_slice(rest);
}

#[derive(Debug, Clone)]
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn number<N: TryFrom<u64>>(&mut self) -> Result<N, Malformed> {
        varint::take(&mut self.0).and_then(|number| number.try_into().ok()).ok_or(Malformed)
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length: usize = self.number()?;
        self.0.split_off(..length).ok_or(Malformed)
    }

    pub(super) fn text(&mut self) -> Result<&'a str, Malformed> {
        text(self.bytes()?)
    }

    #[inline]
    pub(super) fn difference(&mut self, base: &mut i64) -> Result<i64, Malformed> {
        let zigzag: u64 = self.number()?;
        *base = base.wrapping_add(((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()).cast_signed());
        Ok(*base)
    }

    #[inline]
    pub(super) fn key<'k>(&mut self, last: &'k mut Vec<u8>) -> Result<&'k str, Malformed> {
        let (shared, rest): (usize, _) = (self.number()?, self.bytes()?);
        if shared > last.len() || !(1..=MAX_KEY_SIZE).contains(&(shared + rest.len())) {
            return Err(Malformed);
        }
        last.truncate(shared);
        last.extend_from_slice(rest);
        text(last)
    }
}

pub(super) fn text(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|_| Malformed)
}
