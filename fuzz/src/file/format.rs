//! A world file, to and from its sections, as docs/formats.md has it.

use std::cell::RefCell;

use everstate::{
    buffer::{BufferReader, Format},
    file::{MAGIC, VERSION},
    record::Record,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zstd::bulk::Compressor;

/// How many sections at the start are raw.
const RAW: usize = 2;

thread_local! {
    // A compressor takes longer to make than to compress a small section.
    static COMPRESSOR: RefCell<Compressor<'static>> = Compressor::new(-9).unwrap().into();
}

/// Compresses the sections, and adds the checksums and the end.
pub(crate) fn assemble<'a>(sections: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut file = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    let mut checksum = xxh3_64_with_seed(&file, 0);
    let size = |bytes: &[u8]| (bytes.len() as u32).to_le_bytes();
    for (index, section) in sections.chain([&[][..]]).enumerate() {
        let start = file.len();
        file.extend(size(section));
        if index < RAW {
            file.extend(section);
        } else {
            let frame = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(section)).unwrap();
            file.extend(size(&frame).iter().chain(&frame));
        }
        checksum = xxh3_64_with_seed(&file[start..], checksum);
        file.extend(checksum.to_le_bytes());
    }
    file
}

/// All but the end.
pub(crate) fn sections(file: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut sections) = (&file[MAGIC.len() + 4..], Vec::new());
    while !rest.is_empty() {
        let format = if sections.len() < RAW { Format::Raw } else { Format::Zstd };
        sections.extend(BufferReader::new(&mut rest).read(format).unwrap());
        rest = &rest[8..];
    }
    sections.pop();
    sections
}

/// A file that has these as whole records.
pub(crate) fn of_records(records: &[Record]) -> Vec<u8> {
    let count = records.len() as u32;
    let header = format!(
        r#"{{"savedAt":0,"savedBy":"","entities":{count},"components":{{}},"metadata":""}}"#
    );
    let (mut keys, mut chunk) = (Vec::new(), [u32::MAX, 0, count].map(u32::to_le_bytes).concat());
    for record in records {
        keys.push(2);
        keys.extend((record.key.len() as u16).to_le_bytes().iter().chain(record.key.as_bytes()));
        serde_json::to_writer(&mut chunk, record).unwrap();
    }
    let groups = br#"{"groups":[],"prefabs":[],"containers":[]}"#;
    let sections = [header.as_bytes(), b"", groups, &keys, &chunk];
    assemble(sections.into_iter().take(if records.is_empty() { 3 } else { 5 }))
}
