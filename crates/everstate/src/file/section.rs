//! The sections of a world file. Each is a save buffer, then a checksum of that buffer and all before it.

use std::io::{self, Read, Write};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{FileErrorKind, MAGIC, VERSION};
use crate::buffer::{self, DEFAULT_LIMIT, DEFAULT_ZSTD_LEVEL, Format, Header};

/// How many sections at the start are raw: the header and the thumbnail.
const RAW: usize = 2;

/// The most bytes that are allocated for a section before any of it has been read.
const FIRST_ROOM: usize = 512 << 10;

fn start(version: u32) -> Vec<u8> {
    [&MAGIC[..], &version.to_le_bytes()].concat()
}

/// The seed of the first checksum.
fn seed(version: u32) -> u64 {
    xxh3_64_with_seed(&start(version), 0)
}

/// The bytes of a compressed section, which is every section after the raw ones.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) bytes: Vec<u8>,
    /// The offsets at which another kind of bytes begins, and compression does best to start afresh.
    pub(super) breaks: Vec<usize>,
}

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, breaks: Vec::new() }
    }
}

impl Contents {
    /// Encodes the section's buffer.
    pub(super) fn compress(&self) -> io::Result<Vec<u8>> {
        frame(Format::Zstd, &self.bytes, &self.breaks)
    }
}

fn frame(format: Format, bytes: &[u8], breaks: &[usize]) -> io::Result<Vec<u8>> {
    if bytes.len() > DEFAULT_LIMIT {
        let error = buffer::WriteError::TooLarge { size: bytes.len(), limit: DEFAULT_LIMIT };
        return Err(io::Error::other(error));
    }
    buffer::frame_in_parts(format, DEFAULT_ZSTD_LEVEL, bytes, breaks).map_err(io::Error::other)
}

pub(super) struct SectionWriter<'a> {
    out: &'a mut dyn Write,
    checksum: u64,
    size: u64,
}

impl<'a> SectionWriter<'a> {
    pub(super) fn new(out: &'a mut dyn Write, raw: [&[u8]; RAW]) -> io::Result<Self> {
        let start = start(VERSION);
        out.write_all(&start)?;
        let mut writer = Self { out, checksum: seed(VERSION), size: start.len() as u64 };
        raw.into_iter().try_for_each(|bytes| writer.write(&frame(Format::Raw, bytes, &[])?))?;
        Ok(writer)
    }

    pub(super) fn write(&mut self, buffer: &[u8]) -> io::Result<()> {
        self.checksum = xxh3_64_with_seed(buffer, self.checksum);
        self.size += buffer.len() as u64 + 8;
        self.out.write_all(buffer)?;
        self.out.write_all(&self.checksum.to_le_bytes())
    }

    /// Writes the empty section that ends a file, and returns the file's size.
    pub(super) fn finish(mut self) -> io::Result<u64> {
        self.write(&Contents::default().compress()?)?;
        self.out.flush()?;
        Ok(self.size)
    }
}

/// A section whose checksum is right.
pub(super) struct Section {
    pub(super) offset: u64,
    format: Format,
    pub(super) size: usize,
    buffer: Vec<u8>,
}

impl Section {
    pub(super) fn bytes(self) -> Result<Vec<u8>, FileErrorKind> {
        buffer::decompress(self.format, &self.buffer[self.format.header_size()..], self.size)
            .map_err(|cause| FileErrorKind::damaged(self.offset, cause))
    }
}

pub(super) struct SectionReader {
    source: Box<dyn Read + Send>,
    version: u32,
    checksum: u64,
    offset: u64,
    count: usize,
}

impl SectionReader {
    pub(super) fn new(source: Box<dyn Read + Send>) -> Result<Self, FileErrorKind> {
        let (mut reader, mut bytes) =
            (Self { source, version: 0, checksum: 0, offset: 0, count: 0 }, Vec::new());
        let read = reader.take(MAGIC.len() + 4, &mut bytes);
        if bytes.iter().zip(MAGIC).any(|(&found, magic)| found != magic) {
            return Err(FileErrorKind::damaged(0, "it does not start as a world file does"));
        }
        read?;
        let version = u32::from_le_bytes(*bytes.last_chunk().expect("it has been read"));
        (reader.version, reader.checksum) = (version, seed(version));
        if (1..=VERSION).contains(&version) {
            return Ok(reader);
        }
        // The first checksum covers the version. If it matches a known one, the version's bytes are damaged.
        let written = reader.take_section().ok().and_then(|(section, checksum)| {
            (1..=VERSION).find(|&known| xxh3_64_with_seed(&section.buffer, seed(known)) == checksum)
        });
        let cause = match written {
            Some(written) => format!(
                "it gives its format version as {version}, and was written as version {written}"
            ),
            None if version == 0 => "it gives its format version as 0".to_owned(),
            None => return Err(FileErrorKind::Newer(version)),
        };
        Err(FileErrorKind::damaged(MAGIC.len() as u64, cause))
    }

    pub(super) fn version(&self) -> u32 {
        self.version
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// Reads the next section, and the checksum that the file gives for it.
    fn take_section(&mut self) -> Result<(Section, u64), FileErrorKind> {
        let format = if self.count < RAW { Format::Raw } else { Format::Zstd };
        let (offset, mut buffer, mut checksum) = (self.offset, Vec::new(), Vec::new());
        self.take(format.header_size(), &mut buffer)?;
        let header = Header::parse(format, &buffer, DEFAULT_LIMIT);
        let Header { size, payload_size } =
            header.map_err(|cause| FileErrorKind::damaged(offset, cause))?;
        // A damaged size looks like a truncated file, so the error names the section's start.
        self.take(payload_size, &mut buffer).and_then(|()| self.take(8, &mut checksum)).map_err(
            |error| match error {
                FileErrorKind::Damaged { cause, .. } => FileErrorKind::Damaged { offset, cause },
                other => other,
            },
        )?;
        let checksum = u64::from_le_bytes(*checksum.first_chunk().expect("it has been read"));
        Ok((Section { offset, format, size, buffer }, checksum))
    }

    /// Returns `None` at the empty section that ends the file. Any bytes after that section are an error.
    pub(super) fn next(&mut self) -> Result<Option<Section>, FileErrorKind> {
        let (section, checksum) = self.take_section()?;
        self.checksum = xxh3_64_with_seed(&section.buffer, self.checksum);
        if checksum != self.checksum {
            let cause = format!(
                "the checksum of the {} bytes from there is wrong",
                self.offset - section.offset
            );
            return Err(FileErrorKind::damaged(section.offset, cause));
        }
        self.count += 1;
        if section.format == Format::Raw || section.size > 0 {
            return Ok(Some(section));
        }
        match self.source.by_ref().take(1).read_to_end(&mut Vec::new())? {
            0 => Ok(None),
            _ => Err(FileErrorKind::damaged(self.offset, "it goes on after its end")),
        }
    }

    pub(super) fn expect(&mut self) -> Result<Section, FileErrorKind> {
        let offset = self.offset;
        self.next()?
            .ok_or_else(|| FileErrorKind::damaged(offset, "it ends before all its entities"))
    }

    /// Checks every checksum that is left, and decompresses nothing.
    pub(super) fn check(mut self) -> Result<(), FileErrorKind> {
        while self.next()?.is_some() {}
        Ok(())
    }

    /// Appends `count` bytes. Beyond [`FIRST_ROOM`], it allocates only for bytes that have been read.
    fn take(&mut self, count: usize, bytes: &mut Vec<u8>) -> Result<(), FileErrorKind> {
        bytes.reserve(count.min(FIRST_ROOM));
        let (start, taken) =
            (self.offset, self.source.by_ref().take(count as u64).read_to_end(bytes)?);
        self.offset += taken as u64;
        match taken == count {
            true => Ok(()),
            false => Err(FileErrorKind::damaged(
                start,
                format_args!("it is cut short at byte {}", self.offset),
            )),
        }
    }
}
