//! `everstate blob`.

use std::{
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use everstate::blob::{self, Entry};
use serde::Serialize;

use crate::{
    input::Input,
    output::{json_line, printable},
};

/// The most bytes of a payload that the table shows.
const PREVIEW_SIZE: usize = 32;

/// Lists the entries of a state blob
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate blob state.bin
  everstate blob --hex 0101000c0043686573742e436f696e73040029000000 --json
  everstate blob --base64 AQEADABDaGVzdC5Db2lucwQAKQAAAA== --entry Chest.Coins")]
pub(crate) struct Blob {
    #[command(flatten)]
    source: Source,
    /// Prints the version and every entry as JSON
    #[arg(long)]
    json: bool,
    /// Prints the payload of this entry in hex, or exits with 1 if there is none
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    entry: Option<String>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Source {
    /// A file with the blob's bytes, or - for standard input
    file: Option<PathBuf>,
    /// The blob in hex
    #[arg(long, value_name = "H")]
    hex: Option<String>,
    /// The blob in padded base64, as in the state of an exported record
    #[arg(long, value_name = "B")]
    base64: Option<String>,
}

#[derive(Serialize)]
struct Listing<'a> {
    /// `None` for an empty blob.
    version: Option<u8>,
    entries: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    hex: String,
}

impl Blob {
    pub(crate) fn run(self) -> Result<()> {
        let bytes = self.source.read()?;
        let mut out = BufWriter::new(io::stdout().lock());
        if let Some(name) = &self.entry {
            let Some(payload) = blob::entry(&bytes, name) else {
                blob::entries(&bytes).with_context(|| format!("cannot find {name:?}"))?;
                bail!("the blob has no entry {name:?}; leave out --entry to list those it has");
            };
            writeln!(out, "{}", hex::encode(payload))?;
        } else if self.json {
            json_line(&mut out, &listing(&bytes)?)?;
        } else {
            table(&mut out, &blob::entries(&bytes)?)?;
        }
        Ok(out.flush()?)
    }
}

impl Source {
    fn read(&self) -> Result<Vec<u8>> {
        let unspaced = |text: &str| text.split_whitespace().collect::<String>();
        match (&self.file, &self.hex, &self.base64) {
            (Some(path), ..) => read_file(path),
            (_, Some(text), _) => {
                let digits = unspaced(text);
                hex::decode(digits.strip_prefix("0x").unwrap_or(&digits))
                    .context("--hex takes pairs of hex digits")
            }
            (.., text) => BASE64_STANDARD
                .decode(unspaced(text.as_deref().unwrap_or_default()))
                .context("--base64 takes padded base64"),
        }
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let Input { name, reader } = Input::open(path)?;
    let mut bytes = Vec::new();
    (reader.take(blob::MAX_SIZE as u64 + 1))
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() <= blob::MAX_SIZE,
        "{name} is not a blob: it is over {} MiB",
        blob::MAX_SIZE >> 20
    );
    // The first character of a text file would otherwise be reported as the version of a newer build.
    ensure!(
        !bytes.first().is_some_and(u8::is_ascii_graphic),
        "{name} starts with text, so it is not a blob of version {} or older; give a blob that is \
         written as text to --hex or --base64",
        blob::VERSION
    );
    Ok(bytes)
}

fn listing(bytes: &[u8]) -> Result<Listing<'_>> {
    let entries = blob::entries(bytes)?
        .into_iter()
        .map(|entry| Listed { name: entry.name, hex: hex::encode(entry.payload) });
    Ok(Listing { version: bytes.first().copied(), entries: entries.collect() })
}

fn table(out: &mut impl Write, entries: &[Entry<'_>]) -> io::Result<()> {
    let names = Vec::from_iter(entries.iter().map(|entry| printable(entry.name)));
    let longest = names.iter().map(|name| name.chars().count()).max();
    let width = longest.unwrap_or(0).clamp("ENTRY".len(), 48);
    writeln!(out, "{:width$}  {:>8}  HEX", "ENTRY", "BYTES")?;
    for (name, entry) in names.iter().zip(entries) {
        let size = entry.payload.len();
        let preview = hex::encode(&entry.payload[..size.min(PREVIEW_SIZE)]);
        let more = if size > PREVIEW_SIZE { "…" } else { "" };
        writeln!(out, "{name:width$}  {size:>8}  {preview}{more}")?;
    }
    Ok(())
}
