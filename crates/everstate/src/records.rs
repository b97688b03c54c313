//! Converts entities to records or columns and back, for a store, a file or memory.

mod cascade;
mod centred;
mod check;
mod column_batch;
mod columns;
mod despawn;
mod encode;
mod exact;
mod fetch;
mod fetched;
mod handover_state;
mod key_runs;
mod layouts;
mod likeness;
mod packed;
mod packing;
mod reading;
mod resources;
mod saved_placement;
mod sparse;
mod spawn;
mod unloaded;

pub(crate) use self::{
    cascade::CascadeWrites,
    check::{Checked, Checker, ColumnChecker},
    column_batch::{ColumnBatch, SavedEntities, SavedEntity},
    columns::{Columns, Group, Provenance},
    encode::Encoder,
    fetch::{
        FetchReply, FetchRequest, Fetcher, KeyFetch, Lookup, Refiler, SMALL_WORLD, note_chunk_size,
    },
    fetched::{Fetched, Holder, Unbatched},
    handover_state::pack,
    key_runs::KeyRuns,
    likeness::Likeness,
    packing::{Packer, Piece},
    reading::{Aim, Page, Reading},
    resources::Resources,
    saved_placement::{PlaceTraits, anchor_key, is_destroyed},
    sparse::Sparse,
    spawn::{Spawned, spawn},
    unloaded::UnloadedRecords,
};
pub use self::{
    centred::{is_centred, mark_centred},
    despawn::{Despawned, despawn},
    encode::EncodeError,
    reading::Selection,
};
#[cfg(feature = "files")]
pub(crate) use self::{
    fetched::Candidate,
    key_runs::runs as key_runs,
    packing::{PIECE_ENTITIES, PIECE_SIZE},
    spawn::reset_singleton,
    unloaded::{NotInPlay, Unloaded},
};
