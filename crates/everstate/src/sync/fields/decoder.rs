//! Reads fields.

use std::sync::Arc;

use super::{Bases, DELTA, LONG, Numbering, PLAIN, bare_size};
use crate::{
    Handle, Tick,
    ledger::{FieldError, NetId},
    schema::{Field, FieldId, MessageId},
    sync::{Violation, delta, wire::Cursor},
    value::Link,
};

/// A value's bytes and its references.
#[derive(Debug, Clone)]
pub(in crate::sync) struct Form<'a> {
    pub(in crate::sync) bytes: &'a [u8],
    link_count: u32,
    links: Cursor<'a>,
}

impl<'a> Form<'a> {
    #[inline]
    pub(in crate::sync) fn read(bytes: &'a [u8], may_refer: bool) -> Result<Self, Violation> {
        let mut cursor = Cursor(bytes);
        let link_count = if may_refer { cursor.number()? } else { 0 };
        let links = cursor.clone();
        for _ in 0..link_count {
            read_link(&mut cursor)?;
        }
        Ok(Self { bytes: cursor.0, link_count, links })
    }

    /// The value's references, except those that `resolve` finds no target for.
    #[inline]
    pub(in crate::sync) fn links(
        &self,
        mut resolve: impl FnMut(NetId) -> Option<Handle>,
    ) -> impl Iterator<Item = Link> {
        let (mut cursor, mut offset) = (self.links.clone(), 0u32);
        (0..self.link_count).filter_map(move |_| {
            let (gap, id) = read_link(&mut cursor).ok()?;
            offset = offset.saturating_add(gap);
            Some(Link { offset, target: resolve(id)? })
        })
    }
}

fn read_link(cursor: &mut Cursor<'_>) -> Result<(u32, NetId), Violation> {
    let (gap, slot, generation) = (cursor.number()?, cursor.number()?, cursor.number()?);
    Ok((gap, NetId { slot, generation }))
}

#[derive(Debug)]
pub(in crate::sync) struct WireField<'a> {
    pub(in crate::sync) id: FieldId,
    pub(in crate::sync) server_tick: Option<Tick>,
    /// Whether the owner's value was out of the packing's range, and was sent clamped.
    pub(in crate::sync) is_clamped: bool,
    pub(in crate::sync) form: Form<'a>,
}

/// A field whose form has not been parsed.
struct Raw<'a> {
    id: FieldId,
    server_tick: Option<Tick>,
    is_clamped: bool,
    kind: usize,
    bytes: &'a [u8],
}

#[derive(Debug)]
pub(in crate::sync) struct Decoder {
    pub(in crate::sync) numbering: Arc<Numbering>,
    is_server: bool,
    size_limit: usize,
    unpacked: Vec<u8>,
    /// The bytes that deltas and packed values have expanded to, which a server charges to their sender.
    pub(in crate::sync) expanded: usize,
    pub(in crate::sync) tally: Vec<u64>,
    /// Like `tally`, in bits, for the fields that came in groups.
    pub(in crate::sync) group_bits: Vec<u64>,
    /// Whether the fields being read are from groups, and so have been counted at their size on the wire.
    pub(in crate::sync) is_in_groups: bool,
}

impl Decoder {
    pub(in crate::sync) fn new(numbering: Arc<Numbering>, is_server: bool, limit: usize) -> Self {
        Self {
            tally: numbering.new_tally(),
            group_bits: numbering.new_tally(),
            is_in_groups: false,
            numbering,
            is_server,
            size_limit: limit,
            unpacked: Vec::new(),
            expanded: 0,
        }
    }

    /// Skips one entity's fields, without keeping delta bases.
    pub(in crate::sync) fn skip(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Violation> {
        self.each_raw(cursor, |_, _| Ok(()))
    }

    /// Reads one entity's fields. From the stream, they come with the entity's slot and the bases.
    #[inline]
    pub(in crate::sync) fn read(
        &mut self,
        cursor: &mut Cursor<'_>,
        mut stream: Option<(u32, &mut Bases)>,
        mut each: impl FnMut(WireField<'_>) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        self.each_raw(cursor, |this, Raw { id, server_tick, is_clamped, kind, bytes }| {
            let long;
            let bytes = match (kind, &mut stream) {
                (PLAIN, _) => bytes,
                (LONG | DELTA, Some((slot, bases))) => {
                    long = this.rebase((*slot, id), kind, bytes, bases)?;
                    let Some(long) = &long else {
                        return Ok(());
                    };
                    long
                }
                _ => return Err(Violation::Malformed("a field is of no kind that it can be")),
            };
            let field = this.numbering.schema.field(id);
            let mut form = Form::read(bytes, field.may_refer)?;
            if let Some(packing) = &field.packing {
                this.unpacked.clear();
                packing
                    .unpack(form.bytes, &mut this.unpacked, this.size_limit)
                    .map_err(|cause| FieldError::new(&field.name, cause, None))?;
                form.bytes = &this.unpacked;
                this.expanded += form.bytes.len();
            }
            if form.bytes.len() > this.size_limit {
                return Err(too_large(field, this.size_limit));
            }
            each(WireField { id, server_tick, is_clamped, form })
        })
    }

    pub(in crate::sync) fn count_message(&mut self, id: MessageId, bytes: usize) {
        self.tally[self.numbering.tally_index(id)] += bytes as u64;
    }

    /// Decodes a long form or a delta, and keeps the result as the field's base.
    fn rebase(
        &mut self,
        key: (u32, FieldId),
        kind: usize,
        bytes: &[u8],
        bases: &mut Bases,
    ) -> Result<Option<Arc<Vec<u8>>>, Violation> {
        let mut form = Vec::new();
        match (kind, bases.0.get(&key)) {
            (LONG, _) => form.extend_from_slice(bytes),
            // A reference takes four bytes in a value, and up to fifteen more in its form.
            (_, Some(base)) => {
                delta::apply(base, bytes, &mut form, self.size_limit.saturating_mul(5))?
            }
            // The entity's owner has changed since, so this write would be refused anyway.
            (_, None) if self.is_server => return Ok(None),
            (_, None) => return Err(Violation::Malformed("a delta has no base")),
        }
        self.expanded += form.len();
        let form = Arc::new(form);
        bases.0.insert(key, form.clone());
        Ok(Some(form))
    }

    #[inline(always)]
    fn each_raw<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        mut each: impl FnMut(&mut Self, Raw<'a>) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        // No sender repeats a field, and the bound keeps a few bytes from costing much work.
        for _ in 0..self.numbering.fields.len() {
            let (size_before, header) = (cursor.0.len(), cursor.number::<usize>()?);
            let found = self.numbering.fields.get(header >> 1);
            let &id = found.ok_or(Violation::Malformed("a field is unknown"))?;
            let field = self.numbering.schema.field(id);
            if self.is_server && !field.is_from_owner() {
                return Err(Violation::Malformed("a client wrote a server's field"));
            }
            let server_tick = field.is_from_owner().then(|| cursor.tick()).transpose()?;
            let is_clamped = self.is_server && field.packing.is_some() && cursor.byte()? != 0;
            let sized = match bare_size(field) {
                Some(size) => size * 4 + PLAIN,
                None => cursor.number()?,
            };
            let bytes = cursor.bytes(sized / 4)?;
            if !self.is_in_groups {
                self.tally[field.component.index()] += (size_before - cursor.0.len()) as u64;
            }
            each(self, Raw { id, server_tick, is_clamped, kind: sized % 4, bytes })?;
            if header & 1 == 0 {
                return Ok(());
            }
        }
        Err(Violation::Malformed("an entity has too many fields"))
    }
}

fn too_large(field: &Field, limit: usize) -> Violation {
    Violation::Limit(format!("{} is over the limit of {limit} bytes", field.name))
}
