//! The file to import, whose first bytes tell its form.

use std::{
    fs::File,
    io::{self, Cursor, IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::{
    json::{self, Origin, VisitWithOrigin},
    nebula_database::NebulaDatabase,
    nebula_file,
};
use crate::{
    input::Input,
    progress::{self, Progress},
    source::{Content, Source},
};

/// How many bytes are read to detect the form. The longest header is SQLite's.
const START_SIZE: u64 = 100;

pub(super) struct ImportFile {
    /// The file's name in messages.
    name: String,
    form: Form,
    /// The size in bytes, or `None` for a pipe.
    size: Option<u64>,
    /// A copy of piped input, for the forms that are read by path. This field must be dropped last.
    _copy: Option<TempDir>,
}

enum Form {
    Json { bytes: Box<dyn Read>, max_mib: u16 },
    NebulaFile(Box<dyn Read>),
    NebulaDatabase(NebulaDatabase),
    Everstate(Source),
}

impl ImportFile {
    /// Call this before opening the store: on Unix, peeking into a database drops SQLite's locks on it.
    pub(super) fn open(path: &Path, max_mib: u16) -> Result<Self> {
        let Input { name, mut reader } = Input::open(path)?;
        if path == "-" && io::stdin().is_terminal() {
            progress::hide();
        }
        let file = path.metadata().ok().filter(|file| path != "-" && file.is_file());
        let size = file.map(|file| file.len());
        let mut start = Vec::new();
        let read = reader.by_ref().take(START_SIZE).read_to_end(&mut start);
        read.with_context(|| format!("cannot read {name}"))?;
        if let Some(cause) = refusal(&start) {
            bail!("{name}: {cause}");
        }

        let bytes = Box::new(Cursor::new(start.clone()).chain(reader));
        let mut copy = None;
        let form = match Content::of(&start) {
            content @ (Content::Database | Content::WorldFile) => {
                let path = match size {
                    Some(_) => {
                        drop(bytes);
                        path.to_owned()
                    }
                    None => copy.insert(copy_of(bytes, &name)?).path().join(COPY),
                };
                // A store's application id is at this offset in SQLite's header.
                match content == Content::WorldFile || start.get(68..72) == Some(b"EvSt") {
                    true => Form::Everstate(Source::open(&format!("sqlite:{}", path.display()))?),
                    false => Form::NebulaDatabase(NebulaDatabase::new(path, &start, max_mib)),
                }
            }
            _ if start.starts_with(nebula_file::MAGIC) => Form::NebulaFile(bytes),
            _ => Form::Json { bytes, max_mib },
        };
        Ok(Self { name, form, size, _copy: copy })
    }

    pub(super) fn read(self, visit: VisitWithOrigin<'_>) -> Result<()> {
        let counted = |bytes| Progress::bytes("Importing", self.size, bytes);
        match self.form {
            Form::Json { bytes, max_mib } => json::read(&self.name, counted(bytes), max_mib, visit),
            Form::NebulaFile(bytes) => {
                nebula_file::read(&self.name, counted(bytes), &mut |record| {
                    visit(record, Origin::Nebula)
                })
            }
            Form::NebulaDatabase(database) => {
                database.read(&self.name, &mut |record| visit(record, Origin::Nebula))
            }
            Form::Everstate(source) => source.copy(|record| visit(record, Origin::Everstate)),
        }
    }
}

const COPY: &str = "input";

/// Copies piped input into a folder of its own, since SQLite creates files beside the one that it reads.
fn copy_of(bytes: impl Read, name: &str) -> Result<TempDir> {
    let copy = TempDir::with_prefix("everstate-import-").and_then(|folder| {
        let mut file = File::create_new(folder.path().join(COPY))?;
        io::copy(&mut Progress::bytes("Receiving", None, bytes), &mut file)?;
        Ok(folder)
    });
    copy.with_context(|| format!("cannot copy {name} to the temporary folder"))
}

/// Returns advice if the file has a form that is recognized but not supported.
fn refusal(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x1f, 0x8b, ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', ..]
        | [b'P', b'K', 3, 4, ..] => Some("it is compressed; unpack it first"),
        _ => None,
    }
}
