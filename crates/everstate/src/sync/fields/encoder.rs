//! Writes fields, and keeps count of their bytes.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{Bases, DELTA, LONG, Numbering, PLAIN, View, bare_size, is_long, versions::Versions};
use crate::{
    Handle,
    ledger::{NetId, Slot, Tables},
    schema::{Field, FieldId, MessageId},
    sync::{SendError, packets::MAX_FIELDS_SIZE, wire::Put},
    value::{Encoded, Link, bytes},
};

/// A field that keeps going wrong is reported this often, whichever entity has it.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// What became of some fields that were meant for a datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::sync) enum Written {
    Nothing,
    Fields,
    /// The fields need the stream, and nothing was written.
    Long,
}

#[derive(Debug)]
pub(in crate::sync) struct Encoder {
    pub(in crate::sync) numbering: Arc<Numbering>,
    is_client: bool,
    pub(in crate::sync) size_limit: usize,
    /// On a server, the secret for the keyed hash of entities' keys.
    pub(in crate::sync) secret: [u8; 16],
    versions: Versions,
    form: Vec<u8>,
    /// For each field of the last write, its component's index in `tally` and its size in bytes.
    pub(in crate::sync) spent: Vec<(u32, u32)>,
    /// Whether the last write had a packed field.
    pub(in crate::sync) has_packed: bool,
    pub(in crate::sync) tally: Vec<u64>,
    /// Like `tally`, in bits, for the fields that were sent in groups.
    pub(in crate::sync) group_bits: Vec<u64>,
    /// On a client, the bytes that the server will expand deltas and packed values to.
    pub(in crate::sync) expanded: usize,
    now: Duration,
    reported_at: HashMap<FieldId, Duration>,
    pub(in crate::sync) errors: Vec<SendError>,
}

impl Encoder {
    pub(in crate::sync) fn new(numbering: Arc<Numbering>, is_client: bool, limit: usize) -> Self {
        Self {
            tally: numbering.new_tally(),
            group_bits: numbering.new_tally(),
            numbering,
            is_client,
            size_limit: limit,
            secret: [0; 16],
            versions: Versions::default(),
            form: Vec::new(),
            spent: Vec::new(),
            has_packed: false,
            expanded: 0,
            now: Duration::ZERO,
            reported_at: HashMap::default(),
            errors: Vec::new(),
        }
    }

    pub(in crate::sync) fn begin_tick(&mut self, now: Duration) {
        self.now = now;
    }

    pub(in crate::sync) fn end_tick(&mut self) {
        self.versions.end_tick();
    }

    /// Writes those of `fields` that the entity has and that the view sends, if they fit a datagram.
    #[inline]
    pub(in crate::sync) fn for_datagram(
        &mut self,
        out: &mut Vec<u8>,
        source: (&Tables, &impl View),
        slot: Slot,
        fields: impl Iterator<Item = FieldId>,
    ) -> Written {
        let start = out.len();
        let written = self.write(out, source, slot, fields, None);
        if written == Written::Long || out.len() - start > MAX_FIELDS_SIZE {
            out.truncate(start);
            return Written::Long;
        }
        written
    }

    /// Like `for_datagram`, but updates `bases`, so the output must be sent. Returns whether it wrote a field.
    pub(in crate::sync) fn for_stream(
        &mut self,
        out: &mut Vec<u8>,
        source: (&Tables, &impl View),
        (slot, wire_slot): (Slot, u32),
        fields: impl Iterator<Item = FieldId>,
        bases: &mut Bases,
    ) -> bool {
        let written = self.write(out, source, slot, fields, Some((wire_slot, bases)));
        self.count();
        written == Written::Fields
    }

    /// Adds the last write to the traffic counters.
    #[inline]
    pub(in crate::sync) fn count(&mut self) {
        for &(index, bytes) in &self.spent {
            self.tally[index as usize] += u64::from(bytes);
        }
    }

    pub(in crate::sync) fn count_message(&mut self, id: MessageId, bytes: usize) {
        self.tally[self.numbering.tally_index(id)] += bytes as u64;
    }

    #[inline]
    fn write(
        &mut self,
        out: &mut Vec<u8>,
        (tables, view): (&Tables, &impl View),
        slot: Slot,
        fields: impl Iterator<Item = FieldId>,
        mut stream: Option<(u32, &mut Bases)>,
    ) -> Written {
        let mut previous = None;
        self.spent.clear();
        self.has_packed = false;
        for id in fields {
            let field = tables.schema.field(id);
            let is_sent = field.sync.is_some() && view.sends(tables, slot, id);
            let Some(value) = is_sent.then(|| tables.value(slot, id)).flatten() else {
                continue;
            };
            if value.bytes.len() > self.size_limit {
                self.report_size(tables, (slot, id), value.bytes.len());
                continue;
            }
            let is_long = is_long(field, value);
            if is_long && stream.is_none() {
                return Written::Long;
            }
            let start = out.len();
            if let Some(previous) = previous.replace(start) {
                out[previous] |= 1;
            }
            out.number(self.numbering.field_numbers[id.index()] << 1);
            if field.is_from_owner() {
                out.number(view.server_tick(tables, slot, id).0);
            }
            self.has_packed |= field.packing.is_some();
            let flag = (self.is_client && field.packing.is_some()).then(|| {
                self.expanded += value.bytes.len();
                out.push(0);
                out.len() - 1
            });
            let mut is_clamped = false;
            let mut write_form = |out: &mut Vec<u8>| {
                is_clamped = write_form(out, field, value, |handle| view.target(tables, handle));
            };
            match stream.as_mut().filter(|_| is_long) {
                Some((wire_slot, bases)) => {
                    let form = self.versions.form((slot, id), write_form);
                    self.expanded += if self.is_client { form.len() } else { 0 };
                    let base = bases.0.insert((*wire_slot, id), form.clone());
                    match base.map(|base| self.versions.delta(&base, &form)) {
                        Some(delta) if delta.len() < form.len() => write_sized(out, DELTA, delta),
                        _ => write_sized(out, LONG, &form),
                    }
                }
                None if bare_size(field).is_some() => write_form(out),
                None => {
                    self.form.clear();
                    write_form(&mut self.form);
                    write_sized(out, PLAIN, &self.form);
                }
            }
            if is_clamped {
                if let Some(flag) = flag {
                    out[flag] = 1;
                }
                self.report_clamping(tables, (slot, id));
            }
            self.spent.push((field.component.index() as u32, (out.len() - start) as u32));
        }
        previous.map_or(Written::Nothing, |_| Written::Fields)
    }

    #[cold]
    fn report_size(&mut self, tables: &Tables, site: (Slot, FieldId), size: usize) {
        let limit = self.size_limit;
        self.report(tables, site, |name, entity| SendError::TooLarge {
            name,
            entity: Some(entity),
            size,
            limit,
        });
    }

    #[cold]
    fn report_clamping(&mut self, tables: &Tables, site: (Slot, FieldId)) {
        self.report(tables, site, |name, entity| SendError::Clamped { name, entity });
    }

    fn report(
        &mut self,
        tables: &Tables,
        (slot, id): (Slot, FieldId),
        error: impl FnOnce(String, Handle) -> SendError,
    ) {
        if self.reported_at.get(&id).is_none_or(|&at| self.now >= at + REPORT_INTERVAL) {
            self.reported_at.insert(id, self.now);
            self.errors.push(error(tables.schema.field(id).name.clone(), tables.row(slot).handle));
        }
    }
}

fn write_sized(out: &mut Vec<u8>, kind: usize, bytes: &[u8]) {
    out.number((bytes.len() * 4 + kind) as u64);
    out.extend_from_slice(bytes);
}

/// Writes a value's references and bytes. Returns whether packing clamped anything.
#[inline]
fn write_form(
    out: &mut Vec<u8>,
    field: &Field,
    value: Encoded<'_>,
    target: impl Fn(Handle) -> Option<NetId>,
) -> bool {
    if field.may_refer {
        write_links(out, value.links, target);
    }
    match &field.packing {
        Some(packing) => packing.pack(value.bytes, out),
        None => {
            bytes::append(value.bytes, out);
            false
        }
    }
}

/// Writes references by the gaps between them, which unlike offsets survive an insert earlier in the value.
pub(in crate::sync) fn write_links(
    out: &mut Vec<u8>,
    links: &[Link],
    target: impl Fn(Handle) -> Option<NetId>,
) {
    let named = links.iter().filter_map(|link| Some((link.offset, target(link.target)?)));
    out.number(named.clone().count() as u64);
    let mut previous = 0;
    for (offset, target) in named {
        out.number(offset - std::mem::replace(&mut previous, offset));
        out.number(target.slot);
        out.number(target.generation);
    }
}
