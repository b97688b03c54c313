//! Converts entities to records or columns and back, for a store, a file or memory.

mod cascade;
mod centred;
mod changes;
mod check;
mod column_batch;
mod columns;
mod current;
mod despawn;
mod encode;
mod exact;
mod fetch;
mod fetched;
mod handover_state;
mod indexing;
mod key_runs;
mod layouts;
mod likeness;
mod loose;
mod packed;
mod packing;
mod reading;
mod resources;
mod saved_placement;
mod sparse;
mod spawn;
mod unloaded;

pub use self::saved_placement::is_destroyed;
pub(crate) use self::{
    cascade::{CascadeWrites, LastPlacement, leave_destroyed},
    changes::{ChangeEncoder, Changed, Frames},
    check::{Checked, Checker, ColumnChecker},
    column_batch::{ColumnBatch, SavedEntities, SavedEntity},
    columns::{Columns, Group, Provenance},
    encode::{Encoder, name_of},
    fetch::{
        FetchReply, FetchRequest, Fetcher, Found, KeyFetch, Lookup, Refiler, Returned, SMALL_WORLD,
        note_chunk_size,
    },
    fetched::{Fetched, Holder, Unbatched},
    handover_state::pack,
    indexing::Indexing,
    key_runs::KeyRuns,
    likeness::Likeness,
    loose::{LooseComponent, StateBuilder, StateFault},
    packed::records as packed_records,
    packing::{Packer, Piece},
    reading::{Aim, Page, Reading},
    resources::Resources,
    saved_placement::{GONE, PlaceTraits, anchor_key, displace},
    sparse::Sparse,
    spawn::{Spawned, reset_singleton, spawn},
    unloaded::{Unloaded, UnloadedRecords},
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
    unloaded::NotInPlay,
};
