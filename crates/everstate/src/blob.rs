//! The state blob: one entity's persisted fields, as named entries.
//!
//! [`EntityState`] writes and reads a blob. The functions here look into a blob without knowing its types.

mod builder;
mod erased;
mod parse;
mod payloads;
mod state;

use std::borrow::Cow;

pub use builder::TooLarge;
pub(crate) use builder::{Builder, HEADER_SIZE, entry_size};
pub use erased::AnyStateful;
use parse::RawEntries;
pub use parse::{BlobError, Entry, entries};
pub(crate) use payloads::{payload_at, set_payload_at};
pub use state::{Applied, EntityState, StateError, Target};

/// The newest blob version that this build reads, and the one that it writes.
pub const VERSION: u8 = 1;

/// What follows a component's name in the name of the entry for its hand-written state.
pub const STATE_SUFFIX: &str = "#state";

/// The size of the largest blob that is written or read, in bytes.
pub const MAX_SIZE: usize = 16 << 20;

/// Returns the name of the entry for a component's hand-written state.
///
/// ```
/// assert_eq!(everstate::blob::chunk_name("Chest"), "Chest#state");
/// ```
pub fn chunk_name(component: &str) -> String {
    format!("{component}{STATE_SUFFIX}")
}

/// The payload of the first entry with this name.
///
/// Returns `None` for an empty blob, a newer version or an absent name. In a truncated blob it still finds an
/// entry that is complete. Only a payload of over 65,535 bytes is copied, since the blob stores that in parts.
pub fn entry<'a>(blob: &'a [u8], name: &str) -> Option<Cow<'a, [u8]>> {
    find(blob, |found| found == name.as_bytes())
}

/// Returns the hand-written state of a component, under the rules of [`entry`].
pub fn chunk<'a>(blob: &'a [u8], component: &str) -> Option<Cow<'a, [u8]>> {
    find(blob, |found| found.strip_suffix(STATE_SUFFIX.as_bytes()) == Some(component.as_bytes()))
}

fn find(blob: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Option<Cow<'_, [u8]>> {
    RawEntries::new(blob)
        .ok()?
        .map_while(Result::ok)
        .find(|entry| wanted(entry.name))
        .map(|entry| entry.payload())
}
