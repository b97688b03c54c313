//! Reads a world file as records.

use std::{
    fmt,
    fs::File,
    io::{self, BufReader, Read},
    iter, mem,
    ops::{ControlFlow, Range},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    DEFAULT_LIMIT, FileError, FileErrorKind, Header,
    chunk::{Budget, Chunk, Directory, ENTITY_COST},
    column::MALFORMED,
    keys,
    save_path::SavePath,
    section::{Section, SectionReader},
};
use crate::{durable::retry_while_in_use, pool, record::Record};

/// A world file that is being read, with none of the game's types.
///
/// ```no_run
/// let file = everstate::file::WorldFile::open("slot-1.world")?;
/// println!("{}: {} entities", file.header().metadata, file.header().entities);
/// # Ok::<(), everstate::file::FileError>(())
/// ```
pub struct WorldFile {
    path: PathBuf,
    sections: SectionReader,
    header: Header,
    limit: u64,
    is_on_disk: bool,
}

impl fmt::Debug for WorldFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorldFile").field("path", &self.path).finish_non_exhaustive()
    }
}

impl WorldFile {
    /// Opens a file and reads only its header, so the rest may still turn out to be damaged.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, is of a newer format, or has a damaged header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::from_opened(path.as_ref(), File::open(&path))
    }

    /// Like [`open`](Self::open), but blocks and retries while another program has the file open.
    pub(super) fn open_with_retries(path: &Path) -> Result<Self, FileError> {
        Self::from_opened(path, retry_while_in_use(|| File::open(path)))
    }

    fn from_opened(path: &Path, opened: io::Result<File>) -> Result<Self, FileError> {
        let opened = opened.map_err(|error| FileError::new(path, error));
        let file = opened.and_then(|file| Self::from_reader(path, file)).map_err(with_previous)?;
        Ok(Self { is_on_disk: true, ..file })
    }

    /// Like [`open`](Self::open). `name` stands for the path in errors.
    ///
    /// # Errors
    ///
    /// Fails as `open` does.
    pub fn from_reader(
        name: impl AsRef<Path>,
        reader: impl Read + Send + 'static,
    ) -> Result<Self, FileError> {
        let read = || {
            let mut sections = SectionReader::new(Box::new(BufReader::new(reader)))?;
            let header = json(sections.expect()?)?;
            let header = Header { thumbnail: sections.expect()?.bytes()?, ..header };
            Ok(Self {
                path: name.as_ref().to_owned(),
                sections,
                header,
                limit: DEFAULT_LIMIT,
                is_on_disk: false,
            })
        };
        read().map_err(|kind: FileErrorKind| FileError::new(name.as_ref(), kind))
    }

    /// The file's header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Refuses a file whose records take more memory than `bytes`. The default is [`DEFAULT_LIMIT`].
    #[must_use]
    pub fn limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// Calls `visit` with every record, as a store would have it, in the order of the file.
    ///
    /// # Errors
    ///
    /// Fails if the file is damaged, which may be found only after some records have been visited.
    pub fn records(
        mut self,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), FileError> {
        let read = self.directory().and_then(|directory| {
            // The records of a file's chunk take many times its size, so they are made one by one.
            let mut next = 0;
            while let Some(section) = self.sections.next()? {
                let (offset, bytes) = unpack(section, &directory)?;
                let (chunk, entities) = directory.chunk(offset, &bytes)?;
                follow(&mut next, &entities, offset)?;
                let mut flow = ControlFlow::Continue(());
                let read = chunk.records(&mut |record| {
                    if flow.is_continue() {
                        flow = visit(record);
                    }
                });
                match flow {
                    ControlFlow::Continue(()) => read?,
                    ControlFlow::Break(()) => return Ok(()),
                }
            }
            self.check_end(next, &directory)
        });
        read.map_err(|kind| self.error(kind))
    }

    pub(super) fn error(&self, kind: FileErrorKind) -> FileError {
        let error = FileError::new(&self.path, kind);
        if self.is_on_disk { with_previous(error) } else { error }
    }

    /// Reads the groups and the keys, which lie between the header and the file's chunks.
    pub(super) fn directory(&mut self) -> Result<Arc<Directory>, FileErrorKind> {
        let budget = Budget { limit: self.limit, spent: 0.into() };
        budget.spend(u64::from(self.header.entities) * ENTITY_COST)?;
        let section = self.sections.expect()?;
        budget.spend(8 * section.size as u64)?;
        let (groups, mut keys, mut seen) = (json(section)?, Vec::new(), keys::Seen::default());
        while keys.len() < self.header.entities as usize {
            let section = self.sections.expect()?;
            budget.spend(section.size as u64)?;
            let offset = section.offset;
            let more = keys::read(&section.bytes()?).filter(|more| {
                keys.len() + more.len() <= self.header.entities as usize && seen.insert_all(more)
            });
            keys.extend(more.ok_or_else(|| FileErrorKind::damaged(offset, MALFORMED))?);
        }
        Ok(Directory { header: self.header.clone(), groups, keys: keys.into(), budget }.into())
    }

    /// Runs `work` on each of the file's chunks, on all cores. `take` gets the results in order, each with its
    /// number of entities.
    pub(super) fn chunks<T: Send + 'static>(
        &mut self,
        directory: &Arc<Directory>,
        work: Work<T>,
        mut take: impl FnMut(T, usize),
    ) -> Result<(), FileErrorKind> {
        let (sections, mut has_failed, mut next) = (&mut self.sections, false, 0);
        let jobs = iter::from_fn(|| {
            let section = if has_failed { None } else { sections.next().transpose() }?;
            has_failed = section.is_err();
            let (directory, work) = (directory.clone(), work.clone());
            Some(move || {
                let (offset, bytes) = unpack(section?, &directory)?;
                let (chunk, entities) = directory.chunk(offset, &bytes)?;
                Ok::<_, FileErrorKind>((offset, entities, work(chunk)?))
            })
        });
        for result in pool::in_order(jobs, pool::Cores::All) {
            let (offset, entities, result) = result?;
            follow(&mut next, &entities, offset)?;
            take(result, entities.len());
        }
        self.check_end(next, directory)
    }

    fn check_end(&self, next: usize, directory: &Directory) -> Result<(), FileErrorKind> {
        match next == directory.keys.len() {
            true => Ok(()),
            false => Err(FileErrorKind::damaged(
                self.sections.offset(),
                "it ends before all its entities",
            )),
        }
    }
}

type Work<T> = Arc<dyn Fn(Chunk<'_>) -> Result<T, FileErrorKind> + Send + Sync>;

fn unpack(section: Section, directory: &Directory) -> Result<(u64, Vec<u8>), FileErrorKind> {
    directory.budget.spend(section.size as u64)?;
    Ok((section.offset, section.bytes()?))
}

/// Checks that the entities of the file's chunk at `offset` start at `next`, and moves `next` past them.
fn follow(next: &mut usize, entities: &Range<usize>, offset: u64) -> Result<(), FileErrorKind> {
    match mem::replace(next, entities.end) == entities.start {
        true => Ok(()),
        false => Err(FileErrorKind::damaged(offset, MALFORMED)),
    }
}

fn with_previous(error: FileError) -> FileError {
    if !(matches!(error.kind, FileErrorKind::Damaged { .. }) || error.kind.is_missing()) {
        return error;
    }
    let found = SavePath::at(&error.path).ok().and_then(|path| path.previous());
    FileError { previous: found.map(|found| SavePath::spell(found, &error.path)), ..error }
}

fn json<T: serde::de::DeserializeOwned>(section: Section) -> Result<T, FileErrorKind> {
    let offset = section.offset;
    serde_json::from_slice(&section.bytes()?).map_err(|_| FileErrorKind::damaged(offset, MALFORMED))
}
