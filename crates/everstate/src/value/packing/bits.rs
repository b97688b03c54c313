//! Streams of bits, lowest first. A varint is LEB128.

/// Why bytes are not the packed form of a value.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum Fault {
    #[error("its packed bytes end early")]
    End,
    #[error("it has spare bytes after its packed value")]
    Spare,
    #[error("it holds a packed number or length that is too large")]
    Number,
    #[error("it holds a variant that its enum does not have")]
    Variant,
    #[error("it nests too deeply to unpack")]
    Depth,
    #[error("it unpacks to more bytes than are allowed")]
    Size,
}

/// The number of bits needed for every number up to `most`. Never 0, so that unpacking any part of a value
/// consumes some input.
pub(super) fn bits_for(most: u128) -> u32 {
    most.max(1).ilog2() + 1
}

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3, so that a number near 0 has few bits.
#[inline]
pub(crate) fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline]
pub(crate) fn unzigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

/// The most bits that one word can move, wherever in a byte they start.
pub(super) const WORD_BITS: u32 = 56;

pub(crate) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// How many bits of the last byte are used, or 0 at a byte boundary.
    used: u32,
}

impl<'a> BitWriter<'a> {
    pub(crate) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, used: 0 }
    }

    /// Writes the lowest `count` bits of a number. `count` is at most 56.
    #[inline]
    pub(crate) fn word(&mut self, number: u64, count: u32) {
        let begun = if self.used > 0 { self.out.pop().unwrap_or(0) } else { 0 };
        let word = u64::from(begun) | (number & ((1 << count) - 1)) << self.used;
        let (start, bits) = (self.out.len(), self.used + count);
        // A copy of a fixed size is one store, where a copy of just the bytes needed is a call.
        self.out.extend_from_slice(&word.to_le_bytes());
        self.out.truncate(start + bits.div_ceil(8) as usize);
        self.used = bits % 8;
    }

    /// How many bits the output has.
    #[inline]
    pub(crate) fn position(&self) -> u64 {
        8 * self.out.len() as u64 - u64::from(self.used.wrapping_neg() % 8)
    }

    /// Writes `count` zeros and a one. `count` is below 56.
    #[inline]
    pub(crate) fn unary(&mut self, count: u32) {
        self.word(1 << count, count + 1);
    }

    /// Writes a number in the exponential-Golomb code, which takes 1 bit for 0, 3 up to 2, and 5 up to 6.
    #[inline]
    pub(crate) fn golomb(&mut self, number: u32) {
        let code = u64::from(number) + 1;
        self.unary(code.ilog2());
        self.word(code, code.ilog2());
    }

    /// Writes a number that fits in `count` bits.
    #[inline]
    pub(super) fn bits(&mut self, mut number: u128, mut count: u32) {
        while count > WORD_BITS {
            self.word(number as u64, WORD_BITS);
            (number, count) = (number >> WORD_BITS, count - WORD_BITS);
        }
        self.word(number as u64, count);
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        match self.used {
            0 => self.out.extend_from_slice(bytes),
            _ => bytes.iter().for_each(|&byte| self.word(byte.into(), 8)),
        }
    }

    pub(super) fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.word(number | 0x80, 8);
            number >>= 7;
        }
        self.word(number, 8);
    }

    pub(super) fn length(&mut self, length: usize) {
        self.align();
        self.varint(length as u64);
    }

    pub(super) fn align(&mut self) {
        self.used = 0;
    }
}

pub(crate) struct BitReader<'a> {
    wire: &'a [u8],
    /// How many bits have been read.
    position: u64,
}

impl<'a> BitReader<'a> {
    pub(crate) fn new(wire: &'a [u8]) -> Self {
        Self { wire, position: 0 }
    }

    /// The number of whole bytes that have not been read.
    pub(crate) fn remaining(&self) -> usize {
        self.wire.len() - self.position.div_ceil(8) as usize
    }

    /// Reads `count` bits, which is at most 56.
    #[inline]
    pub(crate) fn word(&mut self, count: u32) -> Result<u64, Fault> {
        let (word, end) = (self.peek(), self.position + u64::from(count));
        if end > 8 * self.wire.len() as u64 {
            return Err(Fault::End);
        }
        self.position = end;
        Ok(word & ((1 << count) - 1))
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    #[inline]
    pub(crate) fn unary(&mut self) -> Result<u32, Fault> {
        let count = self.peek().trailing_zeros();
        if count >= WORD_BITS {
            return Err(Fault::Number);
        }
        self.word(count + 1).map(|_| count)
    }

    #[inline]
    pub(crate) fn golomb(&mut self) -> Result<u32, Fault> {
        let count = self.unary()?;
        u32::try_from((1 << count | self.word(count)?) - 1).map_err(|_| Fault::Number)
    }

    #[inline]
    pub(super) fn bits(&mut self, count: u32) -> Result<u128, Fault> {
        let (mut number, mut filled) = (0, 0);
        while count - filled > WORD_BITS {
            number |= u128::from(self.word(WORD_BITS)?) << filled;
            filled += WORD_BITS;
        }
        Ok(number | u128::from(self.word(count - filled)?) << filled)
    }

    pub(crate) fn bytes(&mut self, into: &mut [u8]) -> Result<(), Fault> {
        if self.position.is_multiple_of(8) {
            let rest = &self.wire[(self.position / 8) as usize..];
            into.copy_from_slice(rest.get(..into.len()).ok_or(Fault::End)?);
            self.position += 8 * into.len() as u64;
            return Ok(());
        }
        into.iter_mut().try_for_each(|byte| self.word(8).map(|bits| *byte = bits as u8))
    }

    pub(super) fn varint(&mut self) -> Result<u64, Fault> {
        let mut number = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.word(8)?;
            number |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Fault::Number)
    }

    pub(super) fn length(&mut self) -> Result<u32, Fault> {
        self.align();
        self.varint()?.try_into().map_err(|_| Fault::Number)
    }

    pub(super) fn align(&mut self) {
        self.position = self.position.next_multiple_of(8);
    }

    /// The next 56 bits or more, with zeros beyond the end.
    #[inline]
    fn peek(&self) -> u64 {
        let rest = &self.wire[(self.position / 8) as usize..];
        // Most values are short, so their ends are read by loads that overlap, and not in a loop.
        let at = |index: usize| u64::from(rest[index]) << (8 * index);
        let word = match (rest.first_chunk(), rest.first_chunk().zip(rest.last_chunk())) {
            (Some(&bytes), _) => u64::from_le_bytes(bytes),
            (_, Some((&low, &high))) => {
                let [low, high] = [low, high].map(u32::from_le_bytes).map(u64::from);
                low | high << (8 * (rest.len() - 4))
            }
            _ if rest.is_empty() => 0,
            _ => at(0) | at(rest.len() / 2) | at(rest.len() - 1),
        };
        word >> (self.position % 8)
    }
}
