//! Packs entities' updates into datagrams.
//!
//! ```text
//! update: UPDATE | tick | index in that tick | tick of the structure that it needs | entities
//! entity: slot, less that of the entity before | fields
//! ```
//!
//! Nothing in a datagram names its receiver, so every client can be sent the very same one.

use super::{
    Violation, tag,
    wire::{Cursor, MAX_U32_SIZE, MAX_U64_SIZE, Put},
};
use crate::{
    Tick,
    ledger::Slot,
    transport::{Bytes, MAX_DATAGRAM_SIZE},
};

/// The most bytes of fields that one entity can have in a datagram.
pub(super) const MAX_FIELDS_SIZE: usize =
    MAX_DATAGRAM_SIZE - 1 - 2 * MAX_U64_SIZE - 2 * MAX_U32_SIZE;

#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    pub(super) tick: Tick,
    pub(super) index: u32,
    pub(super) needs: Tick,
}

impl Header {
    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.push(tag::UPDATE);
        out.number(self.tick.0);
        out.number(self.index);
        out.number(self.needs.0);
    }

    /// The cursor is past the tag.
    pub(super) fn read(cursor: &mut Cursor<'_>) -> Result<Self, Violation> {
        Ok(Self { tick: cursor.tick()?, index: cursor.number()?, needs: cursor.tick()? })
    }
}

/// Calls `each` with the slot of every entity of an update, and the cursor at its fields.
#[inline]
pub(super) fn read_entities<'a>(
    mut cursor: Cursor<'a>,
    mut each: impl FnMut(u32, &mut Cursor<'a>) -> Result<(), Violation>,
) -> Result<(), Violation> {
    let mut slot = 0u32;
    while !cursor.is_empty() {
        slot = slot.wrapping_add(cursor.number()?);
        each(slot, &mut cursor)?;
    }
    Ok(())
}

/// An entity in a datagram: it has the fields that changed from `since` on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub(super) slot: Slot,
    pub(super) since: Tick,
}

/// What a run of datagrams held, kept until each is acknowledged or lost.
#[derive(Debug, Default)]
pub(super) struct Manifest {
    entries: Vec<Entry>,
    /// Where each datagram's entries start.
    starts: Vec<usize>,
}

impl Manifest {
    pub(super) fn datagrams(&self) -> impl ExactSizeIterator<Item = &[Entry]> {
        self.starts.iter().enumerate().map(|(index, &start)| {
            &self.entries[start..self.starts.get(index + 1).copied().unwrap_or(self.entries.len())]
        })
    }
}

#[derive(Debug)]
pub(super) struct Packer {
    /// Of the next datagram.
    header: Header,
    bytes: Vec<u8>,
    /// Where each datagram starts.
    starts: Vec<usize>,
    previous: u32,
    manifest: Manifest,
}

impl Packer {
    pub(super) fn new(header: Header) -> Self {
        Self {
            header,
            bytes: Vec::new(),
            starts: Vec::new(),
            previous: 0,
            manifest: Manifest::default(),
        }
    }

    /// `fields` has at most [`MAX_FIELDS_SIZE`] bytes.
    #[inline]
    pub(super) fn push(&mut self, entry: Entry, wire_slot: u32, fields: &[u8]) {
        let end = self.bytes.len() + MAX_U32_SIZE + fields.len();
        if self.starts.last().is_none_or(|start| end - start > MAX_DATAGRAM_SIZE) {
            self.starts.push(self.bytes.len());
            self.manifest.starts.push(self.manifest.entries.len());
            self.header.write(&mut self.bytes);
            self.header.index += 1;
            self.previous = 0;
        }
        self.bytes.number(wire_slot.wrapping_sub(self.previous));
        self.bytes.extend_from_slice(fields);
        self.previous = wire_slot;
        self.manifest.entries.push(entry);
    }

    /// The header of whatever is packed after this.
    pub(super) fn next_header(&self) -> Header {
        self.header
    }

    pub(super) fn finish(self) -> Option<Batch> {
        if self.starts.is_empty() {
            return None;
        }
        let bytes = Bytes::from(self.bytes);
        let ends = self.starts.iter().skip(1).copied().chain([bytes.len()]);
        Some(Batch {
            datagrams: self
                .starts
                .iter()
                .zip(ends)
                .map(|(&start, end)| bytes.slice(start..end))
                .collect(),
            manifest: self.manifest.into(),
        })
    }
}

/// Datagrams that are ready to go, to one peer or to many.
#[derive(Debug)]
pub(super) struct Batch {
    pub(super) datagrams: Vec<Bytes>,
    pub(super) manifest: std::sync::Arc<Manifest>,
}
