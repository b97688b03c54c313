//! The cells of a grid, and their ids.

use std::{fmt, str::FromStr};

use sha2::{Digest, Sha256};

const BITS: u32 = 21;
const MASK: u64 = (1 << BITS) - 1;

/// A cell of the grid. A chunk displays as its part id, `c/x/y/z`, and parses from that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Chunk([i32; 3]);

/// A text that is not the part id of a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a part id is c/X/Y/Z, with whole numbers from {} to {}", Chunk::MIN, Chunk::MAX)]
#[non_exhaustive]
pub struct ParseChunkError;

impl Chunk {
    /// The least coordinate.
    pub const MIN: i32 = -(1 << (BITS - 1));

    /// The greatest coordinate.
    pub const MAX: i32 = (1 << (BITS - 1)) - 1;

    /// The chunk at these coordinates, each clamped to between [`MIN`](Self::MIN) and [`MAX`](Self::MAX).
    pub fn new(x: i32, y: i32, z: i32) -> Self {
        Self([x, y, z].map(|coordinate| coordinate.clamp(Self::MIN, Self::MAX)))
    }

    /// The chunk's x, y and z.
    pub fn coordinates(self) -> [i32; 3] {
        self.0
    }

    /// Returns the number in the id of this chunk's container in `scope`.
    pub(super) fn number(self, scope: &str) -> u64 {
        if scope.is_empty() {
            return self.0.iter().fold(0, |bits, &part| bits << BITS | (part as u64 & MASK));
        }
        let digest = Sha256::digest(format!("{scope}/{self}"));
        digest[..8].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)).max(1)
    }

    /// The chunk of the public world that has this number.
    pub(super) fn unpack(number: u64) -> Self {
        let spare = i32::BITS - BITS;
        Self([2, 1, 0].map(|field| ((number >> (field * BITS)) as i32) << spare >> spare))
    }
}

impl fmt::Display for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "c/{x}/{y}/{z}")
    }
}

impl FromStr for Chunk {
    type Err = ParseChunkError;

    fn from_str(part: &str) -> Result<Self, ParseChunkError> {
        let mut numbers = part.strip_prefix("c/").ok_or(ParseChunkError)?.split('/');
        let mut coordinates = [0; 3];
        for coordinate in &mut coordinates {
            let number = numbers.next().and_then(|text| text.parse().ok());
            let number = number.filter(|number| (Self::MIN..=Self::MAX).contains(number));
            *coordinate = number.ok_or(ParseChunkError)?;
        }
        numbers.next().is_none().then_some(Self(coordinates)).ok_or(ParseChunkError)
    }
}
