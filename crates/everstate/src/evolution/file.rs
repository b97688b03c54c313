//! The schema file: what a build saves, as JSON with one field to a line.

use std::{
    fmt, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use serde_json::ser::Formatter;

use super::Verdict;
use crate::schema::{Catalog, Registry};
use crate::text::printable;

/// What a build saves: its components and their types, its migrations and its prefabs.
///
/// Keep the file of the last release in the repository, and [check](Self::assert_reads) each new
/// build against it. The text is what `Display` gives and `FromStr` takes.
#[derive(Debug, Clone)]
pub struct SchemaFile(pub(super) Catalog);

/// Why a schema file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaError {
    /// The file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// A newer build wrote the file, which is left as it is.
    #[error(
        "{} has format version {version}, and this build reads up to version {}; use a newer build",
        path.as_ref().map_or("the schema file".into(), |path| path.to_string_lossy()),
        Catalog::VERSION
    )]
    #[non_exhaustive]
    Newer {
        /// The file, if it was read by its path.
        path: Option<PathBuf>,
        /// The version of the file's format.
        version: u64,
    },
    /// The text is not a schema that this build can use, for this reason.
    #[error("{0}")]
    Invalid(String),
}

impl SchemaFile {
    /// The size of the largest file that is read, in bytes.
    pub const MAX_SIZE: usize = 64 << 20;

    /// The schema of a build.
    pub fn of<E>(registry: &Registry<E>) -> Self {
        Self(registry.catalog())
    }

    /// Reads a file, in UTF-8 or, with a byte-order mark, UTF-16.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, is not a schema file, or is of a newer format.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SchemaError> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        fs::File::open(path)
            .and_then(|file| file.take(Self::MAX_SIZE as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| SchemaError::Io { path: path.to_owned(), cause })?;
        Self::from_bytes(&bytes).map_err(|error| match error {
            SchemaError::Newer { version, .. } => {
                SchemaError::Newer { path: Some(path.to_owned()), version }
            }
            error => SchemaError::Invalid(format!("{}: {error}", path.display())),
        })
    }

    /// Like [`read`](Self::read), from the contents of a file.
    ///
    /// # Errors
    ///
    /// Fails if the bytes are not a schema file, or are of a newer format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SchemaError> {
        if bytes.len() > Self::MAX_SIZE {
            return Err(invalid(format_args!("it is over the limit of {} bytes", Self::MAX_SIZE)));
        }
        match encoding_rs::UTF_8.decode(bytes) {
            (text, _, false) => text.parse(),
            (_, encoding, true) => Err(invalid(format_args!(
                "it is not valid {}; save it as UTF-8, or write it again",
                encoding.name()
            ))),
        }
    }

    /// Writes the file. The same build always gives the same bytes.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written, or would replace a schema file of a newer format.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), SchemaError> {
        let path = path.as_ref();
        // Only check a regular file: reading a pipe or a terminal would block for ever.
        if let Some(Err(newer @ SchemaError::Newer { .. })) =
            path.is_file().then(|| Self::read(path))
        {
            return Err(newer);
        }
        fs::write(path, self.to_string())
            .map_err(|cause| SchemaError::Io { path: path.to_owned(), cause })
    }

    /// Asserts, for a test, that this build can load whatever the build that wrote the file could.
    ///
    /// # Panics
    ///
    /// If the file cannot be read, or a change since then is not [safe](Verdict::Safe). The message
    /// lists those changes and how to mend each.
    #[track_caller]
    pub fn assert_reads(&self, path: impl AsRef<Path>) {
        let old = match Self::read(&path) {
            Ok(old) => old,
            Err(error @ SchemaError::Newer { .. }) => panic!("{error}"),
            Err(error) => panic!("{error}\nWrite the schema file with `SchemaFile::write`."),
        };
        let mut changes = self.changes_since(&old);
        changes.retain(|change| change.verdict != Verdict::Safe);
        let lines: Vec<_> = changes.iter().map(ToString::to_string).collect();
        let path = path.as_ref().display();
        assert!(
            lines.is_empty(),
            "saves with the schema in {path} are at risk:\n{}",
            lines.join("\n")
        );
    }
}

fn invalid(reason: impl fmt::Display) -> SchemaError {
    SchemaError::Invalid(format!("not a usable schema file: {}", printable(&reason.to_string())))
}

impl FromStr for SchemaFile {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<Self, SchemaError> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object with `schema` and `components`")]
        struct Head {
            schema: u64,
        }

        let text = text.trim_start_matches('\u{feff}');
        let explain = |error| match crate::json_slip::json_slip_in(text, &error) {
            Some(slip) => invalid(format_args!("{error}; {slip}")),
            None => invalid(error),
        };
        match serde_json::from_str::<Head>(text).map_err(explain)?.schema {
            0 => return Err(invalid("it has format version 0")),
            version if version > u64::from(Catalog::VERSION) => {
                return Err(SchemaError::Newer { path: None, version });
            }
            _ => {}
        }
        let mut catalog: Catalog = serde_json::from_str(text).map_err(invalid)?;
        catalog.index();
        match catalog.conflict() {
            Some((name, reason)) => Err(invalid(format_args!("{name}: {reason}"))),
            None => Ok(Self(catalog)),
        }
    }
}

impl fmt::Display for SchemaFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        let mut serializer = serde_json::Serializer::with_formatter(&mut text, Lines::default());
        self.0.serialize(&mut serializer).map_err(|_| fmt::Error)?;
        writeln!(f, "{}", String::from_utf8_lossy(&text))
    }
}

/// Formats JSON with a line for each item of the lists that grow and shrink, so that diffs are minimal.
#[derive(Default)]
struct Lines {
    /// The text that was written last, which before an array is the name of its property.
    last_text: String,
    /// For each open array and object: whether each item gets its own line, and whether it has any items.
    open: Vec<(bool, bool)>,
}

impl Lines {
    fn item<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        self.last_text.clear();
        out.write_all(if is_first { b"" } else { b"," })?;
        match self.open.last_mut() {
            Some((true, has_items)) => {
                *has_items = true;
                self.new_line(out)
            }
            _ => out.write_all(if is_first { b"" } else { b" " }),
        }
    }

    fn close<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        if self.open.pop() == Some((true, true)) {
            self.new_line(out)?;
        }
        out.write_all(bracket)
    }

    fn new_line<W: Write + ?Sized>(&self, out: &mut W) -> io::Result<()> {
        write!(out, "\n{}", "  ".repeat(self.open.iter().filter(|level| level.0).count()))
    }
}

impl Formatter for Lines {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        let has_lines =
            self.open.len() == 1 || ["fields", "struct", "enum", "to"].contains(&&*self.last_text);
        self.open.push((has_lines, false));
        out.write_all(b"[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.item(out, first)
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open.push((self.open.is_empty(), false));
        out.write_all(b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.item(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }

    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.clone_into(&mut self.last_text);
        out.write_all(text.as_bytes())
    }
}
