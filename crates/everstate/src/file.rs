//! World files: a whole world in one file, written while play goes on.
//!
//! A session saves and loads world files in the background. [`WorldFile`] reads a file with no session, as a
//! load menu does to show its [`Header`].

mod block;
mod budget;
mod column;
mod disk;
mod error;
mod group;
mod header;
mod jobs;
mod keys;
mod lineage;
mod load;
mod motions;
mod progress;
mod read;
mod request;
mod rewrite;
mod save_path;
mod section;
mod snapshot;
mod transfer;
mod world_file;
mod write;

use self::request::Part;
pub use self::{
    error::{FileError, FileErrorKind},
    header::{Header, Label},
    request::{LoadFile, SaveFile},
    rewrite::reset_account,
    save_path::{kept, list, recover, remove},
    transfer::{download, upload},
    world_file::WorldFile,
};
pub(crate) use self::{
    jobs::{Done, FileActor, FileQueue, Job},
    lineage::Playthrough,
    load::Loaded,
    progress::Progress,
    snapshot::Cut,
};

/// A block of whole records ends once it has this many bytes.
const RECORDS_SIZE: usize = 8 << 20;

/// The most bytes of JSON in one record, so that it fits in a section after up to `RECORDS_SIZE` of others.
const MAX_RECORD_SIZE: usize = crate::buffer::DEFAULT_LIMIT - 2 * RECORDS_SIZE;

/// The first bytes of every world file.
pub const MAGIC: [u8; 8] = *b"\x89EVS\r\n\x1a\n";

/// The version of the format that this build writes, and the newest that it reads.
pub const VERSION: u32 = 2;

/// The largest size of the metadata and the thumbnail together, in bytes. A save leaves both out if they are
/// larger, and logs an error.
pub const MAX_LABEL_SIZE: usize = 16 << 20;

/// The default limit on the memory that a file's records take, in bytes. The total counts 1 KiB for each
/// entity, all of its keys, state and references, and what a conversion adds to them. It is lower in a browser,
/// whose pages have 4 GiB in all.
pub const DEFAULT_LIMIT: u64 = if crate::runtime::IS_BROWSER { 2 << 30 } else { 16 << 30 };

/// How many earlier generations a save keeps unless another number is set.
pub const DEFAULT_GENERATIONS: u8 = 1;
