//! Converts entities to records or columns and back, for a store, a file or memory.

mod cascade;
mod centred;
mod changes;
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

pub use self::saved_placement::is_destroyed;
pub(crate) use self::{
    cascade::{CascadeWrites, LastPlacement, leave_destroyed},
    changes::{ChangeEncoder, Changed, Frames},
    check::{Checked, Checker, ColumnChecker},
    column_batch::{ColumnBatch, SavedEntities, SavedEntity},
    columns::{Columns, Group, Provenance},
    encode::Encoder,
    fetch::{
        FetchReply, FetchRequest, Fetcher, KeyFetch, Lookup, Refiler, Returned, SMALL_WORLD,
        note_chunk_size,
    },
    fetched::{Fetched, Holder, Unbatched},
    handover_state::pack,
    key_runs::KeyRuns,
    likeness::Likeness,
    packing::{Packer, Piece},
    reading::{Aim, Page, Reading},
    resources::Resources,
    saved_placement::{PlaceTraits, anchor_key},
    sparse::Sparse,
    spawn::{Spawned, reset_singleton, spawn},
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
    unloaded::{NotInPlay, Unloaded},
};
