//! World files: a whole world in one file, written while play goes on.

use std::{fmt, io::Write, path::PathBuf};

use bevy_ecs::{change_detection::Tick, prelude::*, query::QueryFilter};
use everstate::{
    Handle,
    evolution::{Note, Unreadable},
};

use crate::{ecs::unfiltered, engine::handle, markers::Life};
pub use everstate::file::{
    DEFAULT_GENERATIONS, DEFAULT_LIMIT, FileError, FileErrorKind, Header, LoadFile, MAGIC,
    MAX_LABEL_SIZE, VERSION, WorldFile, download, kept, list, recover, remove, reset_account,
};

/// A request for [`save_world`](crate::EverstateCommands::save_world).
#[must_use]
pub struct SaveFile {
    pub(crate) request: everstate::file::SaveFile,
    narrow: fn(everstate::file::SaveFile, &mut World) -> everstate::file::SaveFile,
}

impl SaveFile {
    /// Saves to this file, which is replaced only once the new one is whole and on disk.
    pub fn to(path: impl Into<PathBuf>) -> Self {
        Self { request: everstate::file::SaveFile::to(path), narrow: |all, _| all }
    }

    /// Saves to a writer, which is then flushed and dropped. `name` stands for the path in events.
    pub fn to_writer(name: impl Into<PathBuf>, writer: impl Write + Send + 'static) -> Self {
        Self { request: everstate::file::SaveFile::to_writer(name, writer), narrow: |all, _| all }
    }

    /// How many earlier files to keep, as `PATH.1`, `PATH.2` and so on: 1 unless this is called.
    pub fn generations(self, generations: u8) -> Self {
        Self { request: self.request.generations(generations), ..self }
    }

    /// Saves only the persistent entities and resources that match, with their descendants.
    pub fn only<F: QueryFilter>(self) -> Self {
        Self { narrow: |all, world| all.only(matching::<F>(world)), ..self }
    }

    /// Saves all but the entities and resources that match, and their descendants.
    pub fn except<F: QueryFilter>(self) -> Self {
        Self { narrow: |all, world| all.except(matching::<F>(world)), ..self }
    }

    /// Turns this into the core's request, with the entities that match the filter now.
    pub(crate) fn resolve(self, world: &mut World) -> everstate::file::SaveFile {
        (self.narrow)(self.request, world)
    }
}

impl fmt::Debug for SaveFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.fmt(f)
    }
}

fn matching<F: QueryFilter>(world: &mut World) -> Vec<Handle> {
    unfiltered::<Entity, (With<Life>, F)>(world).iter(world).map(handle).collect()
}

/// What goes in the [`Header`] of each save, for a load menu to show. Everstate never looks into it.
///
/// The label belongs to the world: it is set from the file that a world opens from or is replaced by, and
/// emptied when the world closes.
#[derive(Resource, Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveLabel {
    /// Any text, such as a title or JSON.
    pub metadata: String,
    /// Any bytes, such as a PNG.
    pub thumbnail: Vec<u8>,
}

impl SaveLabel {
    /// A label with this metadata, and no thumbnail.
    pub fn new(metadata: impl Into<String>) -> Self {
        Self { metadata: metadata.into(), thumbnail: Vec::new() }
    }

    /// The same label with this thumbnail.
    #[must_use]
    pub fn with_thumbnail(self, thumbnail: impl Into<Vec<u8>>) -> Self {
        Self { thumbnail: thumbnail.into(), ..self }
    }
}

/// A save or a load has got through more of its entities.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct FileProgress {
    /// The file.
    pub path: PathBuf,
    /// Whether it is a save, as opposed to a load.
    pub is_save: bool,
    /// How many entities are done.
    pub done: u32,
    /// How many entities there are.
    pub total: u32,
}

/// A save is durable.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct FileSaved {
    /// The file.
    pub path: PathBuf,
    /// Its header.
    pub header: Header,
    /// Its size in bytes.
    pub size: u64,
}

/// The entities of a file that [`load_world`](crate::EverstateCommands::load_world) asked for are in the world.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct FileLoaded {
    /// The file.
    pub path: PathBuf,
    /// Its header.
    pub header: Header,
    /// The entities that the load spawned, with each parent before its children.
    pub entities: Vec<Entity>,
    /// The key of each record that is held back, and why.
    pub unreadable: Vec<(String, Unreadable)>,
    /// What was defaulted, converted, migrated, kept, dropped or left dangling.
    pub notes: Vec<Note>,
}

/// The world that [`load_world`](crate::EverstateCommands::load_world) has replaced is durable in a file
/// beside the one that it ran on. This event follows [`FileLoaded`], and [`kept`] lists all such files.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct FileKept {
    /// The new file, which `load_world` can bring back.
    pub path: PathBuf,
    /// Its header.
    pub header: Header,
}

/// The world file that a player has chosen for [`upload_world`](crate::EverstateCommands::upload_world) is durable in the
/// browser's storage.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct FileUploaded {
    /// Where it is stored.
    pub path: PathBuf,
    /// Its header.
    pub header: Header,
}

/// A save, a load or an upload has failed. The file and the world are as they were.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct FileFailed {
    /// Whether it is a save, as opposed to a load.
    pub is_save: bool,
    /// Which file, and why.
    pub error: FileError,
}

pub(crate) enum FileRequest {
    Save(SaveFile),
    Load(LoadFile),
}

#[derive(Default)]
pub(crate) struct FileRequests {
    /// The requests wait for the cut, so that a filter sees exactly the world that is saved.
    pub(crate) asked: Vec<FileRequest>,
    /// The change tick of the label that was last given to the session.
    pub(crate) label_tick: Option<Tick>,
}
