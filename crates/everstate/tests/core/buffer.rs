//! Save buffers.

mod damage;
mod reading;
mod writing;

use everstate::buffer::{BufferReader, BufferWriter, Format, ReadError};

const FORMATS: [Format; 3] = [Format::Raw, Format::Lz4, Format::Zstd];

/// Each stream, with where its three buffers start and where it ends.
const VECTORS: [(Format, &[u8], [u64; 4]); 3] = [
    (Format::Raw, include_bytes!("../vectors/buffers.raw"), [0, 9, 13, 10_017]),
    (Format::Lz4, include_bytes!("../vectors/buffers.lz4"), [0, 14, 22, 89]),
    (Format::Zstd, include_bytes!("../vectors/buffers.zstd"), [0, 26, 34, 73]),
];

/// What each of the vectors holds.
fn contents() -> Vec<Vec<u8>> {
    vec![b"first".to_vec(), Vec::new(), b"everstate ".repeat(1000)]
}

/// Bytes that do not compress.
fn noise(size: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    Vec::from_iter((0..size).map(|_| random.u8(..)))
}

fn write_all(format: Format, buffers: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = BufferWriter::new(Vec::new());
    for buffer in buffers {
        writer.write(format, buffer.clone()).unwrap();
    }
    writer.finish().unwrap()
}

/// The buffers before the end or the first error, and that error.
fn read_all(format: Format, stream: &[u8]) -> (Vec<Vec<u8>>, Option<ReadError>) {
    let mut reader = BufferReader::new(stream);
    let mut buffers = Vec::new();
    loop {
        match reader.read(format) {
            Ok(Some(buffer)) => buffers.push(buffer),
            end => return (buffers, end.err()),
        }
    }
}

#[track_caller]
fn read_whole(format: Format, stream: &[u8]) -> Vec<Vec<u8>> {
    let (buffers, error) = read_all(format, stream);
    assert!(error.is_none(), "{format}: {error:?}");
    buffers
}
