//! What a session tells its game about world files.

use std::path::PathBuf;

use super::Report;
use crate::{
    Handle,
    file::{FileError, Header, Label},
};

/// What has become of a save or a load.
#[derive(Debug)]
#[non_exhaustive]
pub enum FileEvent {
    /// A save or a load has processed more of its entities.
    #[non_exhaustive]
    Progress {
        /// The file.
        path: PathBuf,
        /// True for a save, and false for a load.
        is_save: bool,
        /// How many entities are done.
        done: u32,
        /// How many entities there are in all.
        total: u32,
    },
    /// A save is durable.
    #[non_exhaustive]
    Saved {
        /// The file.
        path: PathBuf,
        /// The file's header.
        header: Header,
        /// The file's size in bytes.
        size: u64,
    },
    /// A file's entities are in the world.
    #[non_exhaustive]
    Loaded {
        /// The file.
        path: PathBuf,
        /// The file's header.
        header: Header,
        /// The entities that the load spawned, with each parent before its children.
        entities: Vec<Handle>,
        /// What the load found.
        report: Report,
    },
    /// The world that a load has replaced is durable in a file beside the one that it ran on.
    #[non_exhaustive]
    Kept {
        /// The new file.
        path: PathBuf,
        /// The file's header.
        header: Header,
    },
    /// The world is being opened from a file, or replaced by one, and takes that file's label.
    Labelled(Label),
    /// A save or a load has failed, and has changed nothing.
    #[non_exhaustive]
    Failed {
        /// True for a save, and false for a load.
        is_save: bool,
        /// Why it failed.
        error: FileError,
    },
}
