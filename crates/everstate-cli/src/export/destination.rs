//! A file that is replaced whole, or not at all.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{self, Path, PathBuf},
};

use anyhow::{Result, ensure};
use everstate::__private::{sync_file, sync_folder};
use tempfile::NamedTempFile;

use crate::source::Content;

pub(super) enum Destination {
    /// A temporary file that `finish` renames to `path`. It is deleted if dropped before then.
    Draft { draft: NamedTempFile, path: PathBuf },
    /// A pipe or a device, which has no contents to keep and must not be replaced.
    Stream(File),
}

impl Destination {
    /// Call this before opening the store: on Unix, peeking into a database drops SQLite's locks on it.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            metadata => Some(metadata?),
        };
        let path = match &existing {
            Some(file) if file.is_file() => fs::canonicalize(path)?,
            Some(_) => return Ok(Self::Stream(File::options().write(true).open(path)?)),
            None => path::absolute(path)?,
        };
        ensure!(
            !is_part_of(Content::Database, &["-wal", "-shm", "-journal", "-lock"], &path),
            "it is a store or another database, or belongs to one; name another file"
        );
        ensure!(
            !is_part_of(Content::WorldFile, &[".lock", ".tmp", ".tmp2"], &path),
            "it is a world file, or belongs to one; name another file"
        );
        // `make_in` gives the draft the permissions of any new file, rather than a temporary file's.
        let draft = tempfile::Builder::new()
            .prefix(".everstate-export-")
            .make_in(folder(&path), |draft| File::create_new(draft))?;
        if let Some(file) = existing {
            ensure!(!file.permissions().readonly(), "it is read-only");
            draft.as_file().set_permissions(file.permissions())?;
        }
        Ok(Self::Draft { draft, path })
    }

    pub(super) fn file(&self) -> &File {
        match self {
            Self::Draft { draft, .. } => draft.as_file(),
            Self::Stream(file) => file,
        }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        if let Self::Draft { draft, path } = self {
            sync_file(draft.as_file())?;
            draft.persist(&path)?;
            sync_folder(folder(&path))?;
        }
        Ok(())
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Whether `path` has this content, or is the path of such a file plus one of these suffixes.
fn is_part_of(content: Content, suffixes: &[&str], path: &Path) -> bool {
    let name = path.to_string_lossy();
    let mut owners = suffixes.iter().filter_map(|suffix| name.strip_suffix(suffix));
    content.is_at(path) || owners.any(|owner| content.is_at(owner.as_ref()))
}
