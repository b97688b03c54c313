//! A confirmation on the wire: the exact state of a client's predicted entities after one step, sent each tick.
//!
//! ```text
//! datagram: CONFIRM | token | tick | its index × 16 + the last index | a part of the whole
//! whole:    header | entities
//! entity:   slot, as in an update | 0 if it is as in the last confirmation that was acknowledged, or else
//!           its generation + 1 and its state, after its length
//! state:    whether the client owns it | for each predicted component, its number and its predicted fields' forms
//! ```
//!
//! A confirmation lists every entity, so that one which has not changed differs from one that is left out.

use std::time::Duration;

use super::{
    Violation,
    fields::{Form, Numbering, write_links},
    wire::{ConnectionToken, Cursor, MAX_U64_SIZE, Put},
};
use crate::{
    Handle,
    ledger::{NetId, Slot, State, Tables},
    prediction::Pace,
    transport::MAX_DATAGRAM_SIZE,
    value::{Cell, Encoded},
};

/// How many datagrams a confirmation can have. It is of no use unless all of them arrive.
pub(super) const MAX_PARTS: usize = 16;

pub(super) const PART_SIZE: usize = MAX_DATAGRAM_SIZE - 2 - ConnectionToken::SIZE - MAX_U64_SIZE;

pub(super) const MAX_HEADER_SIZE: usize = 6 + 6 * MAX_U64_SIZE;

const IS_SETTLED: u8 = 1;
const HAS_ALL_SPAWNS: u8 = 2;
const WANTS_VIEW: u8 = 4;
const HAS_SPEED: u8 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Header {
    pub(super) step: u64,
    /// The number of the input that the step was meant to have, once the server has had any.
    pub(super) input: Option<u64>,
    /// The number of the newest input that the server has.
    pub(super) received: u64,
    pub(super) late_steps: u64,
    /// How many pieces of the stream there were by the end of the tick.
    pub(super) pieces: u64,
    pub(super) pace: Pace,
    /// How much faster than that pace the client is to run, in thousandths.
    pub(super) steering: i8,
    pub(super) is_settled: bool,
    /// Whether those pieces have every spawn that the client is due.
    pub(super) has_all_spawns: bool,
    /// Whether inputs are to say what moment their player saw.
    pub(super) wants_view: bool,
}

impl Header {
    pub(super) fn write(self, out: &mut Vec<u8>) {
        let has_speed = self.pace.speed != 1.0;
        let flags = [
            (self.is_settled, IS_SETTLED),
            (self.has_all_spawns, HAS_ALL_SPAWNS),
            (self.wants_view, WANTS_VIEW),
            (has_speed, HAS_SPEED),
        ];
        out.extend([
            flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum(),
            self.steering as u8,
        ]);
        let (input, timestep) =
            (self.input.map_or(0, |input| input + 1), self.pace.timestep.as_nanos() as u64);
        [self.step, input, self.received, self.late_steps, self.pieces, timestep]
            .into_iter()
            .for_each(|number| out.number(number));
        if has_speed {
            out.extend((self.pace.speed as f32).to_le_bytes());
        }
    }

    pub(super) fn read(cursor: &mut Cursor<'_>) -> Result<Self, Violation> {
        let [flags, steering] = cursor.array()?;
        let (step, input) = (cursor.number()?, cursor.number::<u64>()?.checked_sub(1));
        let (received, late_steps, pieces) = (cursor.number()?, cursor.number()?, cursor.number()?);
        let timestep = Duration::from_nanos(cursor.number()?);
        let speed = if flags & HAS_SPEED == 0 { 1.0 } else { f32::from_le_bytes(cursor.array()?) };
        Ok(Self {
            step,
            input,
            received,
            late_steps,
            pieces,
            pace: Pace::new(timestep, speed.into()),
            steering: steering as i8,
            is_settled: flags & IS_SETTLED != 0,
            has_all_spawns: flags & HAS_ALL_SPAWNS != 0,
            wants_view: flags & WANTS_VIEW != 0,
        })
    }
}

/// Writes an entity's predicted fields, exactly and with no packing. `count` gets each component's index and size.
pub(super) fn write_state(
    out: &mut Vec<u8>,
    (tables, numbering): (&Tables, &Numbering),
    (slot, is_owner): (Slot, bool),
    target: impl Fn(Handle) -> Option<NetId>,
    mut count: impl FnMut(usize, usize),
) {
    let (schema, mut form) = (&tables.schema, Vec::new());
    out.push(is_owner.into());
    for component in tables.components(slot).filter(|&id| schema.component(id).is_predicted) {
        let start = out.len();
        numbering.write_component(out, component);
        for id in schema
            .component(component)
            .fields()
            .filter(|&id| schema.field(id).is_predicted_by(is_owner))
        {
            let (field, value) = (schema.field(id), tables.value(slot, id).unwrap_or_default());
            if field.fixed_size.is_some() {
                out.extend_from_slice(value.bytes);
                continue;
            }
            form.clear();
            if field.may_refer {
                write_links(&mut form, value.links, &target);
            }
            form.extend_from_slice(value.bytes);
            out.prefixed(&form);
        }
        count(component.index(), out.len() - start);
    }
}

pub(super) fn read_state(
    mut cursor: Cursor<'_>,
    numbering: &Numbering,
    mut resolve: impl FnMut(NetId) -> Option<Handle>,
    mut count: impl FnMut(usize, usize),
) -> Result<State, Violation> {
    let (schema, is_owner, mut state) = (&numbering.schema, cursor.byte()? != 0, State::default());
    while !cursor.is_empty() {
        let (size_before, component) = (cursor.0.len(), numbering.read_component(&mut cursor)?);
        if !schema.component(component).is_predicted || state.components.contains(&component) {
            return Err(Violation::Malformed("a component cannot be confirmed"));
        }
        state.components.push(component);
        for id in schema
            .component(component)
            .fields()
            .filter(|&id| schema.field(id).is_predicted_by(is_owner))
        {
            let size = schema.field(id).fixed_size.map_or_else(|| cursor.number(), Ok)?;
            let form = Form::read(cursor.bytes(size)?, schema.field(id).may_refer)?;
            let links = Vec::from_iter(form.links(&mut resolve));
            state.values.push((id, Cell::new(Encoded { bytes: form.bytes, links: &links })));
        }
        count(component.index(), size_before - cursor.0.len());
    }
    Ok(state)
}
