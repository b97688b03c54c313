//! What to save or load, and where.

use std::{
    fmt,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use super::{DEFAULT_GENERATIONS, DEFAULT_LIMIT};
use crate::Handle;

/// A request to save the world: every persistent entity and resource, and the records that are not in play.
#[must_use]
pub struct SaveFile {
    pub(crate) path: PathBuf,
    pub(super) writer: Option<Box<dyn Write + Send>>,
    pub(super) generations: u8,
    pub(crate) part: Part,
}

/// Which entities a save has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    All,
    /// These entities and their descendants.
    Only(Vec<Handle>),
    /// All but these entities and their descendants.
    Except(Vec<Handle>),
}

impl SaveFile {
    /// Saves to this file, which is replaced only once the new one is complete and on disk.
    pub fn to(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), writer: None, generations: DEFAULT_GENERATIONS, part: Part::All }
    }

    /// Saves to a writer, which is then flushed and dropped. `name` stands for the path in events.
    pub fn to_writer(name: impl Into<PathBuf>, writer: impl Write + Send + 'static) -> Self {
        Self { writer: Some(Box::new(writer)), ..Self::to(name) }
    }

    /// How many earlier files to keep, as `PATH.1`, `PATH.2` and so on, the newest first.
    pub fn generations(self, generations: u8) -> Self {
        Self { generations, ..self }
    }

    /// Saves only these entities and their descendants. References to the rest are saved as none.
    pub fn only(self, entities: impl IntoIterator<Item = Handle>) -> Self {
        Self { part: Part::Only(Vec::from_iter(entities)), ..self }
    }

    /// Saves all but these entities and their descendants. References to the omitted entities are saved as
    /// none. This and [`only`](Self::only) override each other, so the last call counts.
    pub fn except(self, entities: impl IntoIterator<Item = Handle>) -> Self {
        Self { part: Part::Except(Vec::from_iter(entities)), ..self }
    }

    /// Whether the save includes the records that are not in play.
    pub(crate) fn has_unloaded(&self) -> bool {
        !matches!(self.part, Part::Only(_))
    }

    /// The file, or the name of the writer.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl fmt::Debug for SaveFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaveFile").field("path", &self.path).finish_non_exhaustive()
    }
}

/// A request to load a world file. Unless it [adds a copy](Self::as_copy), it replaces every
/// persistent entity and the persisted fields of every resource.
#[must_use]
pub struct LoadFile {
    pub(crate) path: PathBuf,
    pub(super) reader: Option<Box<dyn Read + Send>>,
    pub(crate) mode: Mode,
    pub(super) limit: u64,
    pub(super) is_strict: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Replace,
    Copy,
    CopyWithResources,
}

impl LoadFile {
    /// Loads this file.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            reader: None,
            mode: Mode::Replace,
            limit: DEFAULT_LIMIT,
            is_strict: false,
        }
    }

    /// Loads from a reader. `name` stands for the path in events.
    pub fn from_reader(name: impl Into<PathBuf>, reader: impl Read + Send + 'static) -> Self {
        Self { reader: Some(Box::new(reader)), ..Self::at(name) }
    }

    /// Adds the file's entities to the world under fresh keys. The file's players and resources are left out.
    pub fn as_copy(self) -> Self {
        Self { mode: Mode::Copy, ..self }
    }

    /// Like [`as_copy`](Self::as_copy), and each resource that the file has takes its state from there.
    pub fn as_copy_with_resources(self) -> Self {
        Self { mode: Mode::CopyWithResources, ..self }
    }

    /// Makes the load fail, and change nothing, if any record is unreadable. A player's record is read only
    /// once it is asked for, and so does not count.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Refuses a file whose records take more memory than `bytes`. The default is [`DEFAULT_LIMIT`].
    pub fn limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    pub(crate) fn replaces(&self) -> bool {
        self.mode == Mode::Replace
    }

    /// The file, or the name of the reader.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl fmt::Debug for LoadFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadFile")
            .field("path", &self.path)
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}
