//! Entities as records and back, whether a store, a file or memory keeps them.

mod baggage;
mod centred;
mod check;
mod despawn;
mod encode;
mod exact;
mod fetch;
mod fetched;
mod herd;
mod layouts;
mod reading;
mod rehouse;
mod resources;
mod shelf;
mod spawn;
mod whereabouts;

pub(crate) use self::{
    baggage::pack,
    check::{Checked, Checker},
    encode::Encoder,
    fetch::{Ask, Fetcher, Found, KeyFetch, Lookup, Refiler, SMALL_WORLD, note_chunk_size},
    fetched::{Fetched, Holder},
    herd::Herd,
    reading::{Aim, Page, Reading},
    rehouse::Upheaval,
    resources::Resources,
    shelf::Shelf,
    spawn::spawn,
    whereabouts::{Whereabouts, holder_key, is_destroyed},
};
pub use self::{
    centred::{is_centred, mark_centred},
    despawn::{Despawned, despawn},
    encode::SaveError,
    reading::Selection,
};
#[cfg(feature = "files")]
pub(crate) use self::{exact::Exact, fetched::Candidate, shelf::NotInPlay, spawn::reset_singleton};
