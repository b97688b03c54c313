//! Converts entities to records and back, for a store, a file or memory.

mod cascade;
mod centred;
mod check;
mod column_batch;
mod despawn;
mod encode;
mod exact;
mod fetch;
mod fetched;
mod handover_state;
mod layouts;
mod reading;
mod resources;
mod saved_placement;
mod spawn;
mod targets;
mod unloaded;

pub(crate) use self::{
    cascade::CascadeWrites,
    check::{Checked, Checker},
    column_batch::ColumnBatch,
    encode::Encoder,
    fetch::{
        FetchReply, FetchRequest, Fetcher, KeyFetch, Lookup, Refiler, SMALL_WORLD, note_chunk_size,
    },
    fetched::{Fetched, Holder},
    handover_state::pack,
    reading::{Aim, Page, Reading},
    resources::Resources,
    saved_placement::{SavedPlacement, anchor_key, is_destroyed},
    spawn::spawn,
    unloaded::UnloadedRecords,
};
pub use self::{
    centred::{is_centred, mark_centred},
    despawn::{Despawned, despawn},
    encode::SaveError,
    reading::Selection,
};
#[cfg(feature = "files")]
pub(crate) use self::{
    exact::Exact, fetched::Candidate, spawn::reset_singleton, unloaded::NotInPlay,
};
