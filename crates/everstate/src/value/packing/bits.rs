//! Streams of bits, lowest first. A varint is LEB128.

/// Why bytes are not the packed form of a value.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Fault {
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

pub(super) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// How many bits of the last byte are still unused.
    spare: u32,
}

impl<'a> BitWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, spare: 0 }
    }

    /// Writes a number that fits in `count` bits.
    #[inline]
    pub(super) fn bits(&mut self, mut number: u128, count: u32) {
        if let (1.., Some(last)) = (self.spare, self.out.last_mut()) {
            *last |= (number as u8) << (8 - self.spare);
            number >>= self.spare;
        }
        let bytes = count.saturating_sub(self.spare).div_ceil(8);
        self.out.extend_from_slice(&number.to_le_bytes()[..bytes as usize]);
        self.spare = self.spare + 8 * bytes - count;
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        match self.spare {
            0 => self.out.extend_from_slice(bytes),
            _ => bytes.iter().for_each(|&byte| self.bits(byte.into(), 8)),
        }
    }

    pub(super) fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bits((number as u8 | 0x80).into(), 8);
            number >>= 7;
        }
        self.bits(number.into(), 8);
    }

    pub(super) fn length(&mut self, length: usize) {
        self.align();
        self.varint(length as u64);
    }

    pub(super) fn align(&mut self) {
        self.spare = 0;
    }
}

pub(super) struct BitReader<'a> {
    rest: &'a [u8],
    /// The unread bits of the last byte that was taken, and their count.
    held: (u8, u32),
}

impl<'a> BitReader<'a> {
    pub(super) fn new(wire: &'a [u8]) -> Self {
        Self { rest: wire, held: (0, 0) }
    }

    /// The number of whole bytes that have not been read.
    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub(super) fn bits(&mut self, count: u32) -> Result<u128, Fault> {
        let (mut number, mut filled) = (0, 0);
        while filled < count {
            if self.held.1 == 0 {
                self.held = (*self.rest.split_off_first().ok_or(Fault::End)?, 8);
            }
            let (byte, left) = (u32::from(self.held.0), self.held.1);
            let taken = left.min(count - filled);
            number |= u128::from(byte & ((1 << taken) - 1)) << filled;
            self.held = ((byte >> taken) as u8, left - taken);
            filled += taken;
        }
        Ok(number)
    }

    pub(super) fn bytes(&mut self, into: &mut [u8]) -> Result<(), Fault> {
        if self.held.1 == 0 {
            into.copy_from_slice(self.rest.split_off(..into.len()).ok_or(Fault::End)?);
            return Ok(());
        }
        into.iter_mut().try_for_each(|byte| self.bits(8).map(|bits| *byte = bits as u8))
    }

    pub(super) fn varint(&mut self) -> Result<u64, Fault> {
        let mut number = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.bits(8)? as u64;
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
        self.held = (0, 0);
    }
}
