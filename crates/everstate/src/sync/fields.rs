//! An entity's fields on the wire.
//!
//! ```text
//! field: number × 2, + 1 if another field follows
//!        a server tick, if the owner writes the field
//!        its bytes, after their length unless the type has a fixed size
//!        if the type may refer: a count, then the offset, slot and generation of each reference
//! ```

use std::sync::Arc;

use super::{
    Violation,
    wire::{Cursor, Put},
};
use crate::{
    Handle, Tick,
    ledger::{NetId, Slot, Tables},
    schema::{ComponentId, FieldId, Schema},
    value::Link,
};

/// How one side's ledger looks to the peer that it is sending to.
pub(super) trait View {
    /// The entity's slot on the wire, unless the peer is to hear nothing of it.
    fn entity(&self, tables: &Tables, slot: Slot) -> Option<u32>;

    /// Whether this replicated field goes to the peer.
    fn sends(&self, tables: &Tables, slot: Slot, field: FieldId) -> bool;

    /// The server tick that goes with a field that the owner writes. From the server, that is when
    /// the field changed. From the owner, it is the latest such tick that it has been sent.
    fn server_tick(&self, tables: &Tables, slot: Slot, field: FieldId) -> Tick;

    /// The name that the peer has for the target of a reference.
    fn target(&self, tables: &Tables, handle: Handle) -> Option<NetId>;
}

/// Numbers the replicated components and fields by their names alone.
#[derive(Debug)]
pub(super) struct Numbering {
    schema: Arc<Schema>,
    components: Vec<ComponentId>,
    fields: Vec<FieldId>,
    component_numbers: Vec<u32>,
    field_numbers: Vec<u32>,
}

/// One field as it was received.
#[derive(Debug)]
pub(super) struct WireField<'a> {
    pub(super) id: FieldId,
    pub(super) server_tick: Option<Tick>,
    pub(super) bytes: &'a [u8],
    link_count: u32,
    links: Cursor<'a>,
}

impl WireField<'_> {
    /// Its references, less those that `resolve` has no target for.
    pub(super) fn links(
        &self,
        mut resolve: impl FnMut(NetId) -> Option<Handle>,
    ) -> impl Iterator<Item = Link> {
        let mut cursor = self.links.clone();
        (0..self.link_count).filter_map(move |_| {
            let (offset, id) = read_link(&mut cursor).ok()?;
            Some(Link { offset, target: resolve(id)? })
        })
    }
}

fn read_link(cursor: &mut Cursor<'_>) -> Result<(u32, NetId), Violation> {
    let (offset, slot, generation) = (cursor.number()?, cursor.number()?, cursor.number()?);
    Ok((offset, NetId { slot, generation }))
}

impl Numbering {
    pub(super) fn new(schema: Arc<Schema>) -> Self {
        let components: Vec<_> =
            schema.components().filter(|(_, it)| it.sync).map(|(id, _)| id).collect();
        let mut fields: Vec<_> =
            schema.fields().filter(|(_, it)| it.sync.is_some()).map(|(id, _)| id).collect();
        fields.sort_by_key(|&id| &schema.field(id).name);
        let mut component_numbers = vec![0; schema.components().len()];
        for (number, id) in (0..).zip(&components) {
            component_numbers[id.index()] = number;
        }
        let mut field_numbers = vec![0; schema.fields().len()];
        for (number, id) in (0..).zip(&fields) {
            field_numbers[id.index()] = number;
        }
        Self { schema, components, fields, component_numbers, field_numbers }
    }

    pub(super) fn write_component(&self, out: &mut Vec<u8>, id: ComponentId) {
        out.number(self.component_numbers[id.index()]);
    }

    pub(super) fn read_component(&self, cursor: &mut Cursor<'_>) -> Result<ComponentId, Violation> {
        let found = self.components.get(cursor.number::<usize>()?);
        found.copied().ok_or(Violation::Malformed("a component is unknown"))
    }

    /// Writes those of `fields` that the entity has and that the view sends. Says whether any were.
    #[inline]
    pub(super) fn write_fields(
        &self,
        out: &mut Vec<u8>,
        (tables, view): (&Tables, &impl View),
        slot: Slot,
        fields: impl Iterator<Item = FieldId>,
    ) -> bool {
        let mut previous = None;
        for id in fields {
            let field = self.schema.field(id);
            let is_sent = field.sync.is_some() && view.sends(tables, slot, id);
            let Some(value) = is_sent.then(|| tables.value(slot, id)).flatten() else {
                continue;
            };
            if let Some(previous) = previous.replace(out.len()) {
                out[previous] |= 1;
            }
            out.number(self.field_numbers[id.index()] << 1);
            if field.is_from_owner() {
                out.number(view.server_tick(tables, slot, id).0);
            }
            match field.fixed_size {
                Some(_) => out.extend_from_slice(value.bytes),
                None => out.prefixed(value.bytes),
            }
            if field.may_refer {
                let links = value
                    .links
                    .iter()
                    .filter_map(|link| Some((link.offset, view.target(tables, link.target)?)));
                out.number(links.clone().count() as u64);
                for (offset, target) in links {
                    out.number(offset);
                    out.number(target.slot);
                    out.number(target.generation);
                }
            }
        }
        previous.is_some()
    }

    /// Reads what one call of `write_fields` wrote.
    #[inline]
    pub(super) fn read_fields<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        mut each: impl FnMut(WireField<'a>) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        // No sender repeats a field, and the bound keeps a few bytes from costing much work.
        for _ in 0..self.fields.len() {
            let header: usize = cursor.number()?;
            let &id =
                self.fields.get(header >> 1).ok_or(Violation::Malformed("a field is unknown"))?;
            let field = self.schema.field(id);
            let server_tick = field.is_from_owner().then(|| cursor.tick()).transpose()?;
            let bytes = match field.fixed_size {
                Some(size) => cursor.bytes(size)?,
                None => cursor.prefixed()?,
            };
            let link_count = if field.may_refer { cursor.number()? } else { 0 };
            let links = cursor.clone();
            for _ in 0..link_count {
                read_link(cursor)?;
            }
            each(WireField { id, server_tick, bytes, link_count, links })?;
            if header & 1 == 0 {
                return Ok(());
            }
        }
        Err(Violation::Malformed("an entity has too many fields"))
    }
}
