//! Sends packed fields as their differences from earlier updates that the client has acknowledged.
//!
//! An update that has packed fields goes in a **group**: alone, or with its zone's other such updates in the same
//! page of 64 slots. Both sides keep those updates for [`WINDOW`] ticks, by tick and slot, as **baselines**. A
//! group names up to three ticks, each field is predicted from its values in them, and the errors are sent.
//!
//! The client expands a group to exactly the bytes that would have been sent without it, and applies those. So
//! nothing here knows of entities: after a slot is reused, a baseline only predicts badly.
//!
//! ```text
//! group:  (slot, less the last one before, zigzagged) × 2, + 1 for a whole update
//!         that update's fields, or else these bits, up to a byte boundary:
//!         a count of baselines (2 bits) | the first's age (5 bits) | how much older each other is, less `SPACING`
//!         a count of members, less 1 | if there are several, whether their slots are consecutive
//!         whether all are usual | members
//! member: unless it is the first or they are consecutive, how many slots it skips
//!         unless all are, whether it is usual: in every baseline, with the fields that it had in the first
//!         if not, a bit for each baseline that it is in | if it is in any, whether it has the fields of the first
//!           | if not, a count of fields, less 1, and their numbers
//!         fields
//! field:  a 0 for each of its baselines that goes unused, from the oldest | 1, unless all go unused
//!         if all of some go unused, and it has rotations: whether they omit other parts than in the first
//!           baseline | if so, each omitted part (2 bits) | the unused baselines again
//!         with a baseline: a Rice parameter, as its half and its last bit | each error, zigzagged, in that code
//!         with none: its size, unless that is fixed | what follows its number in a plain update
//! ```
//!
//! A number with no stated width is in the exponential-Golomb code.

mod cache;
mod decoder;
mod encoder;
mod group;
mod history;
mod prediction;
mod receipts;
#[cfg(test)]
mod tests;
mod update;

pub(super) use self::{
    cache::{EncodedGroup, Encoding, GroupCache},
    decoder::GroupDecoder,
    group::Group,
    receipts::Receipts,
};
use super::wire::Put;
use crate::value::packing::zigzag;

/// How many ticks of updates are kept, the current one included.
const WINDOW: usize = 1 << AGE_BITS;
const AGE_BITS: u32 = 5;

/// The most baselines of a group. Three fix a parabola, which follows a turn or a fall.
const MAX_BASELINES: usize = 3;

/// The fewest ticks between a group's baselines. Closer ones would multiply their rounding errors.
const SPACING: usize = 3;

/// The most bytes in an update that is in a group.
const MAX_UPDATE_SIZE: usize = u8::MAX as usize;

/// The most bytes that the groups of one datagram expand to.
pub(super) const MAX_EXPANDED_SIZE: usize = 16 << 10;

/// Writes the number that starts a group. `previous` is 0 at the start of a datagram's groups.
pub(super) fn write_start(out: &mut Vec<u8>, previous: u32, slot: u32, is_whole: bool) {
    let gap = slot.wrapping_sub(previous) as i32;
    out.number(zigzag(gap.into()) << 1 | u64::from(is_whole));
}
