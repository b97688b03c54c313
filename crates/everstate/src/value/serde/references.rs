//! References inside CBOR: a tag, and then the usual four bytes as a byte string.

use std::{borrow::Cow, iter, ops::Range};

use ciborium::Value as Cbor;

use super::to_bytes;
use crate::value::NO_TARGET;

const TAG: u16 = 0xe5e0;

/// Marks a reference that is directly inside an option, and so reads as null if it has no target.
const OPTIONAL_TAG: u16 = 0xe5e1;

/// The bytes of the tag and of the byte string's header.
const HEADER_SIZE: usize = 4;

/// One reference in the bytes of a serde field.
#[derive(Debug)]
pub(crate) struct Reference {
    start: usize,
    is_optional: bool,
    number: i32,
}

impl Reference {
    /// The range of the reference's four bytes, after the header.
    pub(crate) fn payload(&self) -> Range<usize> {
        self.start + HEADER_SIZE..self.start + HEADER_SIZE + 4
    }

    pub(crate) fn is_optional(&self) -> bool {
        self.is_optional
    }

    pub(crate) fn has_target(&self) -> bool {
        self.number != NO_TARGET
    }

    pub(super) fn number(&self) -> i32 {
        self.number
    }
}

/// Makes the CBOR of a reference whose four bytes are `number`.
pub(crate) fn tagged(number: i32, is_optional: bool) -> Cbor {
    let tag = if is_optional { OPTIONAL_TAG } else { TAG };
    Cbor::Tag(tag.into(), Cbor::Bytes(number.to_le_bytes().into()).into())
}

/// The kinds of CBOR item that `scan` distinguishes.
#[derive(Debug)]
pub(super) enum Item {
    Reference(Reference),
    Unsigned(u64),
    /// The tag of an unsigned integer that is encoded as a byte string.
    BigNumber,
    Other,
}

/// Iterates over the headers of all items, at any depth, and stops at damage. See RFC 8949, section 3.
pub(super) fn scan(bytes: &[u8]) -> impl Iterator<Item = Item> {
    let mut rest = bytes;
    iter::from_fn(move || {
        if let &[0xd9, high, low, 0x44, a, b, c, d, ref after @ ..] = rest
            && let tag @ (TAG | OPTIONAL_TAG) = u16::from_be_bytes([high, low])
        {
            let (start, number) = (bytes.len() - rest.len(), i32::from_le_bytes([a, b, c, d]));
            rest = after;
            let is_optional = tag == OPTIONAL_TAG;
            return Some(Item::Reference(Reference { start, is_optional, number }));
        }
        let first = *rest.split_off_first()?;
        let argument = match first & 31 {
            small @ ..24 => small.into(),
            width @ 24..28 => {
                let digits = rest.split_off(..1 << (width - 24))?;
                digits.iter().fold(0, |number, &digit| number << 8 | u64::from(digit))
            }
            // The parts of an item of indefinite length have headers of their own.
            _ => 0,
        };
        Some(match (first >> 5, argument) {
            (0, number) => Item::Unsigned(number),
            (2 | 3, size) => rest.split_off(..usize::try_from(size).ok()?).map(|_| Item::Other)?,
            (6, 2) => Item::BigNumber,
            _ => Item::Other,
        })
    })
}

pub(crate) fn find(bytes: &[u8]) -> impl Iterator<Item = Reference> {
    scan(bytes).filter_map(|item| match item {
        Item::Reference(reference) => Some(reference),
        _ => None,
    })
}

/// Returns the CBOR with each reference replaced by the result of `item`.
pub(crate) fn replace(bytes: &[u8], mut item: impl FnMut(&Reference) -> Cbor) -> Cow<'_, [u8]> {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for reference in find(bytes) {
        replaced.extend_from_slice(&bytes[done..reference.start]);
        replaced.extend(to_bytes(&item(&reference)));
        done = reference.payload().end;
    }
    if done == 0 {
        return bytes.into();
    }
    replaced.extend_from_slice(&bytes[done..]);
    replaced.into()
}
