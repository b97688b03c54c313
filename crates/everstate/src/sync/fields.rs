//! An entity's fields on the wire. A **form** is a value's wire encoding: its references, then its bytes.
//!
//! ```text
//! field: number × 2, + 1 if another field follows
//!        a server tick, if the owner writes the field
//!        from a client, if it is packed: whether it was clamped
//!        its form, after its length × 4 + its kind unless every form has the same size
//! form:  if the type may refer: a count, then the gap to each reference, its slot and its generation
//!        its bytes, packed if it says so
//! ```
//!
//! A long form only ever goes on the stream. Both sides keep the last one, as the base of a delta.

mod decoder;
mod encoder;
mod versions;

use std::{collections::BTreeMap, sync::Arc};

pub(super) use self::{
    decoder::{Decoder, Form, WireField},
    encoder::{Encoder, Written, write_links},
};
use super::{
    Traffic, Violation,
    wire::{Cursor, Put},
};
use crate::{
    Handle, Tick,
    ledger::{NetId, Slot, Tables},
    schema::{ComponentId, Field, FieldId, MessageId, Schema},
    value::Encoded,
};

/// The kinds of form.
const PLAIN: usize = 0;
const LONG: usize = 1;
const DELTA: usize = 2;

/// A value is long from `LONG_COLLECTION` bytes if it contains a collection, and else from `LONG_VALUE`.
const LONG_COLLECTION: usize = 100;
const LONG_VALUE: usize = 1000;

/// How one side's ledger looks to the peer that it is sending to.
pub(super) trait View {
    /// Whether this replicated field goes to the peer.
    fn sends(&self, tables: &Tables, slot: Slot, field: FieldId) -> bool;

    /// The server tick that is sent with an owner-written field. The server sends the tick at which the field
    /// changed, and the owner sends the latest such tick that it has received.
    fn server_tick(&self, tables: &Tables, slot: Slot, field: FieldId) -> Tick;

    /// The id by which the peer knows the target of a reference.
    fn target(&self, tables: &Tables, handle: Handle) -> Option<NetId>;
}

#[inline]
pub(super) fn is_long(field: &Field, value: Encoded<'_>) -> bool {
    value.bytes.len() >= if field.has_collection { LONG_COLLECTION } else { LONG_VALUE }
}

/// The fixed size of a field's forms, if they are sent without a length.
#[inline]
pub(super) fn bare_size(field: &Field) -> Option<usize> {
    let size = field.fixed_size.filter(|&size| size < LONG_VALUE)?;
    field.packing.as_ref().map_or(Some(size), |packing| packing.fixed_size())
}

/// The bases of deltas: the last long form of each field in one direction of a stream, by wire slot.
#[derive(Debug, Clone, Default)]
pub(super) struct Bases(BTreeMap<(u32, FieldId), Arc<Vec<u8>>>);

impl Bases {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn forget(&mut self, slot: u32) {
        let all = (slot, FieldId::MIN)..=(slot, FieldId::MAX);
        self.0.extract_if(all, |_, _| true).for_each(drop);
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        self.0.extend(other.0.iter().map(|(&key, form)| (key, form.clone())));
    }
}

/// Numbers the replicated components, fields and messages by their names alone.
#[derive(Debug)]
pub(super) struct Numbering {
    pub(super) schema: Arc<Schema>,
    components: Vec<ComponentId>,
    fields: Vec<FieldId>,
    messages: Vec<MessageId>,
    component_numbers: Vec<u32>,
    field_numbers: Vec<u32>,
    message_numbers: Vec<u32>,
    /// Whether the server says when it sent each update.
    pub(super) has_time: bool,
}

impl Numbering {
    pub(super) fn new(schema: Arc<Schema>) -> Arc<Self> {
        fn numbers(count: usize, indices: impl Iterator<Item = usize>) -> Vec<u32> {
            let mut numbers = vec![0; count];
            (0..).zip(indices).for_each(|(number, index)| numbers[index] = number);
            numbers
        }

        let components: Vec<_> =
            schema.components().filter(|(_, component)| component.sync).map(|(id, _)| id).collect();
        let mut fields: Vec<_> =
            schema.fields().filter(|(_, field)| field.sync.is_some()).map(|(id, _)| id).collect();
        fields.sort_by_key(|&id| &schema.field(id).name);
        let mut messages: Vec<_> = schema.messages.ids().collect();
        messages.sort_by_key(|&id| &schema.messages.get(id).name);
        let has_time = schema.fields().any(|(_, field)| field.blend.is_some());
        Arc::new(Self {
            component_numbers: numbers(
                schema.components().len(),
                components.iter().map(|id| id.index()),
            ),
            field_numbers: numbers(schema.fields().len(), fields.iter().map(|id| id.index())),
            message_numbers: numbers(messages.len(), messages.iter().map(|id| id.index())),
            has_time,
            schema: schema.clone(),
            components,
            fields,
            messages,
        })
    }

    /// The replicated fields, in the order of their numbers.
    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().map(|&id| self.schema.field(id))
    }

    pub(super) fn write_component(&self, out: &mut Vec<u8>, id: ComponentId) {
        out.number(self.component_numbers[id.index()]);
    }

    pub(super) fn read_component(&self, cursor: &mut Cursor<'_>) -> Result<ComponentId, Violation> {
        let found = self.components.get(cursor.number::<usize>()?);
        found.copied().ok_or(Violation::Malformed("a component is unknown"))
    }

    pub(super) fn message_number(&self, id: MessageId) -> u32 {
        self.message_numbers[id.index()]
    }

    pub(super) fn message(&self, number: usize) -> Result<MessageId, Violation> {
        self.messages.get(number).copied().ok_or(Violation::Malformed("a message is unknown"))
    }

    /// Creates traffic counters: a count of bytes for each component, and then for each message.
    fn new_tally(&self) -> Vec<u64> {
        vec![0; self.component_numbers.len() + self.messages.len()]
    }

    fn tally_index(&self, message: MessageId) -> usize {
        self.component_numbers.len() + message.index()
    }

    pub(super) fn traffic(&self, encoder: &Encoder, decoder: &Decoder) -> Vec<Traffic> {
        let schema = &self.schema;
        let components = self.components.iter();
        let components = components.map(|&id| (&schema.component(id).name, id.index(), false));
        let messages = self.messages.iter();
        let messages =
            messages.map(|&id| (&schema.messages.get(id).name, self.tally_index(id), true));
        let traffic = |(name, index, is_message): (&String, usize, bool)| Traffic {
            name: name.clone(),
            is_message,
            bytes_sent: encoder.tally[index] + encoder.group_bits[index] / 8,
            bytes_received: decoder.tally[index] + decoder.group_bits[index] / 8,
        };
        components.chain(messages).map(traffic).collect()
    }
}
