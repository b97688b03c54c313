//! One zstd frame, for a target with no C compiler.

use std::io::Read;

use ruzstd::{
    decoding::StreamingDecoder,
    encoding::{self, CompressionLevel},
};

use crate::buffer::{ReadErrorKind, WriteError};

/// The largest window that zstd's own levels use.
const MAX_WINDOW: u64 = 128 << 20;

/// Returns `start` zeros, then the frame, which has a checksum. The encoder has one level, and chooses its own blocks.
pub(super) fn compress(
    bytes: &[u8],
    _breaks: &[usize],
    start: usize,
    _level: i32,
) -> Result<Vec<u8>, WriteError> {
    let mut framed = vec![0; start];
    encoding::compress(bytes, &mut framed, CompressionLevel::Fastest);
    // A frame that is wrong would replace a good save, and this encoder is far younger than zstd's own.
    match decompress(&framed[start..], bytes.len()).is_ok_and(|read| read == bytes) {
        true => Ok(framed),
        false => Err(WriteError::Compress("the frame cannot be read back".into())),
    }
}

/// May return more or fewer bytes than `size`.
pub(super) fn decompress(mut payload: &[u8], size: usize) -> Result<Vec<u8>, ReadErrorKind> {
    let mut decoder =
        StreamingDecoder::new_with_max_window_size(&mut payload, MAX_WINDOW).map_err(damaged)?;
    let mut bytes = Vec::new();
    decoder.by_ref().take(size as u64 + 1).read_to_end(&mut bytes).map_err(damaged)?;
    let frame = decoder.into_frame_decoder();
    let is_wrong = |checksum| Some(checksum) != frame.get_calculated_checksum();
    match bytes.len() == size {
        true if frame.get_checksum_from_data().is_some_and(is_wrong) => {
            Err(damaged("the zstd frame's checksum is wrong"))
        }
        true if !payload.is_empty() => Err(damaged("there are bytes after the zstd frame")),
        _ => Ok(bytes),
    }
}

fn damaged(cause: impl ToString) -> ReadErrorKind {
    ReadErrorKind::Damaged(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::{super::zstd, *};

    /// Runs of repeats and of noise, some of which are longer than a block.
    fn sample(seed: u64) -> Vec<u8> {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), vec![7]);
        for _ in 0..random.usize(1..12) {
            let most = 1 << random.u32(1..if seed < 4 { 18 } else { 11 });
            let (length, kinds) = (random.usize(..most), random.u8(..));
            match random.usize(..bytes.len() * 2) {
                from if from < bytes.len() => {
                    bytes.extend_from_within(from..bytes.len().min(from + length))
                }
                _ => bytes.extend((0..length).map(|_| random.u8(..=kinds))),
            }
        }
        bytes
    }

    #[test]
    fn each_codec_reads_what_the_other_writes() {
        for (seed, bytes) in (0..100).map(|seed| (seed, sample(seed))) {
            let ours = compress(&bytes, &[], 0, 1).unwrap();
            assert!(zstd::decompress(&ours, bytes.len()).unwrap() == bytes, "seed {seed}");
            let theirs = zstd::compress(&bytes, &[bytes.len() / 2], 0, seed as i32 % 8).unwrap();
            assert!(decompress(&theirs, bytes.len()).unwrap() == bytes, "seed {seed}");
        }
    }

    #[test]
    fn a_frame_that_is_cut_changed_or_followed_never_gives_other_bytes() {
        let bytes = sample(9);
        let frame = zstd::compress(&bytes, &[], 0, 1).unwrap();
        assert!(decompress(&[&frame[..], &[0]].concat(), bytes.len()).is_err());
        for index in 0..frame.len() {
            assert!(decompress(&frame[..index], bytes.len()).is_err());
            let mut changed = frame.clone();
            changed[index] ^= 1 << (index % 8);
            let read = decompress(&changed, bytes.len());
            assert!(!read.is_ok_and(|read| read.len() == bytes.len() && read != bytes), "{index}");
        }
    }
}
