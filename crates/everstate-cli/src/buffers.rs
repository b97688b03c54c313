//! `everstate buffers`.

use std::{
    io::{self, BufWriter, Read, Seek, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use everstate::buffer::{BufferReader, DEFAULT_LIMIT, Format, ReadError, ReadErrorKind};
use sha2::{Digest, Sha256};

use crate::input::Input;

/// How many bytes of JSON are buffered in memory before they move to a temporary file.
const SPOOL_SIZE: usize = 8 << 20;
const CANNOT_SPOOL: &str = "cannot keep the listing in the temporary folder";

/// Lists the buffers of a save stream
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate buffers save.bin --format zstd
  everstate buffers save.bin --format lz4 --json
  everstate buffers - --format raw --max-buffer 1024 < save.bin")]
pub(crate) struct Buffers {
    /// A file with the stream, or - for standard input
    file: PathBuf,
    /// The format of every buffer, which the stream itself does not say
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["raw", "lz4", "zstd"])
        .try_map(|name| name.parse::<Format>()))]
    format: Format,
    /// Prints each buffer's size and SHA-256, and the total size, as JSON
    #[arg(long)]
    json: bool,
    /// The size of the largest buffer to accept, in MiB
    #[arg(long, value_name = "MIB", default_value_t = (DEFAULT_LIMIT >> 20) as u16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_buffer: u16,
}

/// Lists a stream, with one buffer in memory at a time.
struct Listing<R> {
    name: String,
    format: Format,
    reader: BufferReader<R>,
}

struct Listed {
    offset: u64,
    /// The buffer's size in the stream, including its header.
    stored: u64,
    size: usize,
    sha256: String,
}

impl Buffers {
    pub(crate) fn run(self) -> Result<()> {
        let Input { name, reader } = Input::open(&self.file)?;
        let limit = usize::from(self.max_buffer).saturating_mul(1 << 20);
        let reader = BufferReader::new(reader).limit(limit);
        let listing = Listing { name, format: self.format, reader };
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            // Half a document is of no use to a script, so none is printed until all is read.
            let mut spool = BufWriter::new(tempfile::spooled_tempfile(SPOOL_SIZE));
            listing.json(&mut spool)?;
            spool.rewind().context(CANNOT_SPOOL)?;
            io::copy(spool.get_mut(), &mut out)?;
        } else {
            listing.table(&mut out)?;
        }
        Ok(out.flush()?)
    }
}

impl<R: Read> Listing<R> {
    fn json(mut self, out: &mut impl Write) -> Result<()> {
        write!(out, r#"{{"buffers":["#).context(CANNOT_SPOOL)?;
        while let Some(Listed { offset, size, sha256, .. }) = self.next()? {
            let comma = if offset == 0 { "" } else { "," };
            write!(out, r#"{comma}{{"size":{size},"sha256":"{sha256}"}}"#).context(CANNOT_SPOOL)?;
        }
        writeln!(out, r#"],"totalSize":{}}}"#, self.reader.total_size()).context(CANNOT_SPOOL)
    }

    fn table(mut self, out: &mut impl Write) -> Result<()> {
        // Read one buffer first, so that no heading is printed for a file that is not a stream.
        let mut next = self.next()?;
        writeln!(out, "{:>10}  {:>10}  {:>10}  SHA-256", "OFFSET", "STORED", "BYTES")?;
        while let Some(Listed { offset, stored, size, sha256 }) = next {
            writeln!(out, "{offset:>10}  {stored:>10}  {size:>10}  {sha256}")?;
            next = self.next()?;
        }
        Ok(writeln!(out, "Total size: {} bytes, with headers", self.reader.total_size())?)
    }

    fn next(&mut self) -> Result<Option<Listed>> {
        let offset = self.reader.offset();
        let bytes = self.reader.read(self.format).map_err(|error| self.explain(&error))?;
        Ok(bytes.map(|bytes| Listed {
            offset,
            stored: self.reader.offset() - offset,
            size: bytes.len(),
            sha256: hex::encode(Sha256::digest(&bytes)),
        }))
    }

    fn explain(&self, error: &ReadError) -> anyhow::Error {
        let advice = match error.kind {
            ReadErrorKind::Io(_) => "",
            ReadErrorKind::TooLarge { .. } => "; check --format, or raise --max-buffer",
            _ => "; check --format, and that the file is whole",
        };
        anyhow!("cannot read {} as {}: {error}{advice}", self.name, self.format)
    }
}
