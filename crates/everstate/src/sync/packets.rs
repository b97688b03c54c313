//! Packs entities' updates into datagrams.
//!
//! ```text
//! update: UPDATE | token | header | entities
//! groups: GROUPS | token | header | the size of the entities | entities | groups, as in `baselines`
//! header: tick | times, if any field is interpolated | index in that tick |
//!         how many pieces of the stream must have been applied first
//! times:  the server's time in ms × 2, + 1 if the µs from then to the time of its last step follow, zigzagged
//! entity: slot, less that of the entity before, zigzagged | fields
//! ```
//!
//! Nothing in a zone's datagram names its receiver, so every client can be sent the very same one.

use std::{sync::Arc, time::Duration};

use super::{
    Violation,
    baselines::{self, EncodedGroup, Group, MAX_EXPANDED_SIZE},
    tag,
    wire::{ConnectionToken, Cursor, MAX_U32_SIZE, MAX_U64_SIZE, Put},
};
use crate::{
    Tick,
    ledger::Slot,
    transport::{Bytes, MAX_DATAGRAM_SIZE},
};

/// The most bytes of entities in a datagram.
const MAX_BODY_SIZE: usize =
    MAX_DATAGRAM_SIZE - 1 - ConnectionToken::SIZE - 3 * MAX_U64_SIZE - MAX_U32_SIZE;

/// The most bytes of fields that one entity can have in a datagram.
pub(super) const MAX_FIELDS_SIZE: usize = MAX_BODY_SIZE - MAX_U32_SIZE;

/// The most bytes that the size of a datagram's entities takes.
const SIZE_PREFIX: usize = 2;

/// The most bytes of one group, without its first slot.
pub(super) const MAX_GROUP_SIZE: usize = MAX_FIELDS_SIZE - SIZE_PREFIX;

/// The size of a header in a game that has run for a day, in bytes.
const USUAL_HEADER_SIZE: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct Moment {
    pub(super) tick: Tick,
    pub(super) time: Option<Duration>,
    /// The time of the server's last step, if any entity moves in steps.
    pub(super) step_time: Option<Duration>,
}

impl Moment {
    /// The two times take at most [`MAX_U64_SIZE`] bytes within these bounds.
    const MAX_MILLIS: u128 = (1 << 41) - 1;
    const MAX_LEAD: i128 = (1 << 27) - 1;

    pub(super) fn untimed(tick: Tick) -> Self {
        Self { tick, time: None, step_time: None }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.number(self.tick.0);
        let Some(millis) = self.time.map(|time| time.as_millis().min(Self::MAX_MILLIS)) else {
            return;
        };
        out.number(millis as u64 * 2 + u64::from(self.step_time.is_some()));
        if let Some(step_time) = self.step_time {
            let lead = step_time.as_micros() as i128 - millis as i128 * 1000;
            out.signed(lead.clamp(-Self::MAX_LEAD, Self::MAX_LEAD) as i32);
        }
    }

    pub(super) fn read(cursor: &mut Cursor<'_>, has_time: bool) -> Result<Self, Violation> {
        let tick = cursor.tick()?;
        if !has_time {
            return Ok(Self::untimed(tick));
        }
        let number: u64 = cursor.number()?;
        let (time, lead) = (
            Duration::from_millis(number / 2),
            (number % 2 == 1).then(|| cursor.signed()).transpose()?,
        );
        let step_time = lead.map(|lead| match Duration::from_micros(lead.unsigned_abs().into()) {
            distance if lead < 0 => time.saturating_sub(distance),
            distance => time + distance,
        });
        Ok(Self { tick, time: Some(time), step_time })
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    pub(super) sent: Moment,
    pub(super) index: u32,
    pub(super) needs: u64,
}

impl Header {
    pub(super) fn write(self, out: &mut Vec<u8>) {
        self.sent.write(out);
        out.number(self.index);
        out.number(self.needs);
    }

    pub(super) fn read(cursor: &mut Cursor<'_>, has_time: bool) -> Result<Self, Violation> {
        let sent = Moment::read(cursor, has_time)?;
        Ok(Self { sent, index: cursor.number()?, needs: cursor.number()? })
    }
}

/// Writes an entity's slot as its difference from `previous`, which is 0 at the start of a datagram.
#[inline]
pub(super) fn write_slot(out: &mut Vec<u8>, previous: &mut u32, slot: u32) {
    out.signed(slot.wrapping_sub(std::mem::replace(previous, slot)) as i32);
}

/// Calls `each` with the slot of every entity of an update, and the cursor at its fields.
#[inline]
pub(super) fn read_entities<'a>(
    mut cursor: Cursor<'a>,
    mut each: impl FnMut(u32, &mut Cursor<'a>) -> Result<(), Violation>,
) -> Result<(), Violation> {
    let mut slot = 0u32;
    while !cursor.is_empty() {
        slot = slot.wrapping_add_signed(cursor.signed()?);
        each(slot, &mut cursor)?;
    }
    Ok(())
}

/// An entity's update, which has the fields that changed in or after the tick `since`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub(super) slot: Slot,
    pub(super) since: Tick,
}

/// The contents of a run of datagrams, kept until each is acknowledged or lost.
#[derive(Debug, Default)]
pub(super) struct Manifest {
    pub(super) entries: Vec<Entry>,
    /// The groups, whose updates have the fields that changed in the datagram's own tick.
    groups: Vec<Group>,
    starts: Vec<Start>,
    /// The earliest `since` of the entries.
    pub(super) since: Option<Tick>,
}

/// Where a datagram begins in a list of entities and in a list of groups.
#[derive(Debug, Clone, Copy)]
struct Start {
    entities: usize,
    groups: usize,
}

impl Manifest {
    pub(super) fn datagrams(&self) -> impl ExactSizeIterator<Item = (&[Entry], &[Group])> {
        parts(&self.entries, &self.groups, &self.starts)
    }

    /// The groups of the datagram with this index.
    pub(super) fn groups(&self, datagram: usize) -> &[Group] {
        let end = self.starts.get(datagram + 1).map_or(self.groups.len(), |next| next.groups);
        &self.groups[self.starts[datagram].groups..end]
    }
}

/// Cuts two lists into each datagram's part of both.
fn parts<'a, E, G>(
    entities: &'a [E],
    groups: &'a [G],
    starts: &'a [Start],
) -> impl ExactSizeIterator<Item = (&'a [E], &'a [G])> {
    let last = Start { entities: entities.len(), groups: groups.len() };
    starts.iter().enumerate().map(move |(index, start)| {
        let end = starts.get(index + 1).unwrap_or(&last);
        (&entities[start.entities..end.entities], &groups[start.groups..end.groups])
    })
}

/// Datagrams that have no headers yet.
#[derive(Debug, Default)]
pub(super) struct Packer {
    bytes: Vec<u8>,
    group_bytes: Vec<u8>,
    starts: Vec<Start>,
    open: OpenDatagram,
    manifest: Manifest,
}

/// The datagram that a packer is filling.
#[derive(Debug, Default)]
struct OpenDatagram {
    room: usize,
    /// The slot of the last entity, and of the last member of a group.
    previous: u32,
    previous_member: u32,
    /// The most bytes that the groups expand to.
    expanded: usize,
}

impl Packer {
    /// `fields` has at most [`MAX_FIELDS_SIZE`] bytes.
    #[inline]
    pub(super) fn push(&mut self, entry: Entry, wire_slot: u32, fields: &[u8]) {
        if MAX_U32_SIZE + fields.len() > self.open.room {
            self.begin_datagram();
        }
        let start = self.bytes.len();
        write_slot(&mut self.bytes, &mut self.open.previous, wire_slot);
        self.bytes.extend_from_slice(fields);
        self.open.room -= self.bytes.len() - start;
        self.manifest.entries.push(entry);
    }

    pub(super) fn push_group(&mut self, encoded: EncodedGroup<'_>) {
        let EncodedGroup { group, is_whole, bytes, expanded } = encoded;
        if SIZE_PREFIX + MAX_U32_SIZE + bytes.len() > self.open.room
            || self.open.expanded + expanded > MAX_EXPANDED_SIZE
        {
            self.begin_datagram();
        }
        let (start, open) = (self.group_bytes.len(), &mut self.open);
        baselines::write_start(
            &mut self.group_bytes,
            open.previous_member,
            group.first(),
            is_whole,
        );
        self.group_bytes.extend_from_slice(bytes);
        open.room -=
            self.group_bytes.len() - start + if open.expanded == 0 { SIZE_PREFIX } else { 0 };
        open.previous_member = group.last();
        open.expanded += expanded;
        self.manifest.groups.push(group);
    }

    fn begin_datagram(&mut self) {
        let Manifest { entries, groups, starts, .. } = &mut self.manifest;
        starts.push(Start { entities: entries.len(), groups: groups.len() });
        self.starts.push(Start { entities: self.bytes.len(), groups: self.group_bytes.len() });
        self.open = OpenDatagram { room: MAX_BODY_SIZE, ..OpenDatagram::default() };
    }

    /// The approximate size of the datagrams with their headers, in bytes.
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + self.group_bytes.len() + USUAL_HEADER_SIZE * self.starts.len()
    }

    pub(super) fn count(&self) -> u32 {
        self.starts.len() as u32
    }

    /// Takes the list of what has been packed. The datagrams stay until [`clear`](Self::clear).
    pub(super) fn take_manifest(&mut self) -> Arc<Manifest> {
        let next = Manifest {
            entries: Vec::with_capacity(self.manifest.entries.len()),
            groups: Vec::with_capacity(self.manifest.groups.len()),
            ..Manifest::default()
        };
        self.manifest.since = self.manifest.entries.iter().map(|entry| entry.since).min();
        std::mem::replace(&mut self.manifest, next).into()
    }

    /// Builds the datagrams. `header` is the first one's, and its index counts up from there.
    pub(super) fn datagrams(&self, token: ConnectionToken, mut header: Header) -> Vec<Bytes> {
        let mut bytes = Vec::with_capacity(self.size());
        let ends = parts(&self.bytes, &self.group_bytes, &self.starts).map(|(entities, groups)| {
            token.begin(if groups.is_empty() { tag::UPDATE } else { tag::GROUPS }, &mut bytes);
            header.write(&mut bytes);
            header.index += 1;
            if !groups.is_empty() {
                bytes.number(entities.len() as u64);
            }
            bytes.extend_from_slice(entities);
            bytes.extend_from_slice(groups);
            bytes.len()
        });
        let ends: Vec<_> = ends.collect();
        let mut rest = Bytes::from(bytes);
        let mut start = 0;
        ends.into_iter()
            .map(|end| rest.split_to(end - std::mem::replace(&mut start, end)))
            .collect()
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.group_bytes.clear();
        self.starts.clear();
        self.open = OpenDatagram::default();
        self.manifest.groups.clear();
        self.manifest.entries.clear();
        self.manifest.starts.clear();
    }
}
