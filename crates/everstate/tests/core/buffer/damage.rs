use everstate::buffer::{BufferReader, DEFAULT_LIMIT, Format, ReadErrorKind};

use super::{FORMATS, VECTORS, contents, noise, read_all, read_whole, write_all};

const HUGE: i32 = 200 << 20;

fn stream(header: &[i32], payload: &[u8]) -> Vec<u8> {
    let header = header.iter().flat_map(|size| size.to_le_bytes());
    Vec::from_iter(header.chain(payload.iter().copied()))
}

fn claiming(size: i32, payload: &[u8]) -> Vec<u8> {
    stream(&[size, payload.len() as i32], payload)
}

fn payload(format: Format, bytes: Vec<u8>) -> Vec<u8> {
    write_all(format, &[bytes]).split_off(8)
}

/// A zstd frame with this header after its magic number, and these bytes in one raw block.
fn zstd_frame(header: &[u8], bytes: &[u8]) -> Vec<u8> {
    let block = ((bytes.len() as u32) << 3 | 1).to_le_bytes();
    [&[0x28, 0xb5, 0x2f, 0xfd], header, &block[..3], bytes].concat()
}

/// Reads it after a good buffer, both ways, and checks the offset and the memory that it takes.
#[track_caller]
fn refusal(format: Format, bad: &[u8]) -> ReadErrorKind {
    let good = write_all(format, &[b"first".to_vec()]);
    let stream = [&good, bad].concat();
    let mut error = None;
    let allocations = allocation_counter::measure(|| error = read_all(format, &stream).1);
    assert!(allocations.bytes_max < 1 << 20, "{allocations:?}");
    let error = error.unwrap();
    assert_eq!(error.offset, good.len() as u64);

    let mut reader = BufferReader::new(stream.as_slice());
    reader.read(format).unwrap();
    let later = reader.read_in_background(format).and_then(|pending| pending.unwrap().wait());
    assert_eq!(later.unwrap_err().to_string(), error.to_string());
    error.kind
}

#[test]
fn a_negative_size_is_refused() {
    for format in FORMATS {
        let kind = refusal(format, &stream(&[-1, 0], b""));
        assert!(matches!(kind, ReadErrorKind::NegativeSize(-1)));
    }
    for format in [Format::Lz4, Format::Zstd] {
        let kind = refusal(format, &stream(&[0, i32::MIN], b""));
        assert!(matches!(kind, ReadErrorKind::NegativeSize(i32::MIN)));
    }
}

#[test]
fn a_size_over_256_mib_is_refused() {
    for format in FORMATS {
        let kind = refusal(format, &stream(&[(256 << 20) + 1, 1], b"x"));
        assert!(matches!(
            kind,
            ReadErrorKind::TooLarge { size: 0x1000_0001, limit: 0x1000_0000, .. }
        ));
    }
    for format in [Format::Lz4, Format::Zstd] {
        let kind = refusal(format, &stream(&[1, i32::MAX], b"x"));
        assert!(matches!(kind, ReadErrorKind::TooLarge { limit: DEFAULT_LIMIT, .. }));
    }
}

#[test]
fn a_size_that_is_not_the_decompressed_length_is_refused() {
    // The vector's zstd frame leaves its size out, and ours has it.
    for (format, payload) in [
        (Format::Lz4, VECTORS[1].1[30..].to_vec()),
        (Format::Zstd, VECTORS[2].1[42..].to_vec()),
        (Format::Zstd, payload(Format::Zstd, contents().remove(2))),
    ] {
        assert_eq!(read_whole(format, &claiming(10_000, &payload)), contents()[2..]);
        for size in [0, 1, 9_999, 10_001, 1_000_000, HUGE] {
            let kind = refusal(format, &claiming(size, &payload));
            assert!(matches!(kind, ReadErrorKind::WrongSize(said) if said == size as usize));
        }
        assert!(matches!(refusal(format, &claiming(1, b"")), ReadErrorKind::WrongSize(1)));
    }
}

#[test]
fn a_claim_allocates_nothing_until_the_bytes_arrive() {
    for format in FORMATS {
        for arrived in [12, 200_000] {
            let kind = refusal(format, &stream(&[HUGE, HUGE], &vec![0; arrived]));
            assert!(matches!(kind, ReadErrorKind::Truncated { found, .. } if found == arrived + 8));
        }
    }
}

#[test]
fn a_zstd_frame_is_not_trusted_either() {
    // This many bytes could decompress to the claimed size, if they encoded runs.
    let bytes = noise(8000);
    let with_size = zstd_frame(&[&[0xa0][..], &HUGE.to_le_bytes()].concat(), &bytes);
    let kind = refusal(Format::Zstd, &claiming(HUGE, &with_size));
    assert!(matches!(kind, ReadErrorKind::Damaged(_)), "{kind}");

    let with_window_of_1_gib = zstd_frame(&[0, 20 << 3], &bytes);
    let kind = refusal(Format::Zstd, &claiming(HUGE, &with_window_of_1_gib));
    assert!(matches!(kind, ReadErrorKind::WrongSize(_)), "{kind}");
    assert_eq!(read_whole(Format::Zstd, &claiming(8000, &with_window_of_1_gib)), [bytes]);
}

#[test]
fn a_zstd_payload_is_one_frame() {
    let frame = payload(Format::Zstd, b"first".to_vec());
    for bad in [claiming(10, &frame.repeat(2)), claiming(5, &[&frame[..], &[0]].concat())] {
        assert!(matches!(refusal(Format::Zstd, &bad), ReadErrorKind::Damaged(_)));
    }
}

#[test]
fn an_empty_buffer_may_have_a_payload() {
    assert_eq!(read_whole(Format::Lz4, &claiming(0, &[0])), [b""]);
    assert_eq!(read_whole(Format::Zstd, &claiming(0, &zstd_frame(&[0x20, 0], b""))), [b""]);
}

#[test]
fn a_damaged_payload_spoils_only_its_own_buffer() {
    for (format, good, _) in &VECTORS[1..] {
        let stream = [&claiming(20, &[0xf0; 5]), *good].concat();
        let mut reader = BufferReader::new(stream.as_slice());
        assert!(matches!(reader.read(*format).unwrap_err().kind, ReadErrorKind::Damaged(_)));
        assert_eq!(reader.read(*format).unwrap().unwrap(), b"first");
    }
}

#[test]
fn a_cut_at_any_offset_gives_the_buffers_before_it() {
    let contents = contents();
    for (format, stream, offsets) in VECTORS {
        for cut in 0..stream.len() {
            let whole = offsets.iter().rposition(|&start| start <= cut as u64).unwrap();
            let (buffers, error) = read_all(format, &stream[..cut]);
            assert_eq!(buffers, contents[..whole]);
            let reported = error.map(|error| match error.kind {
                ReadErrorKind::Truncated { found, .. } => (error.offset, found as u64),
                kind => panic!("{format} cut at {cut}: {kind}"),
            });
            let (start, inside) = (offsets[whole], cut as u64 - offsets[whole]);
            assert_eq!(reported, (inside > 0).then_some((start, inside)));
        }
    }
}

#[test]
fn a_flipped_bit_at_any_offset_leaves_the_buffers_before_it() {
    let contents = contents();
    let ours = write_all(Format::Zstd, &contents);
    let ours_offsets = [0, 26, 34, ours.len() as u64];
    let streams = VECTORS.into_iter().chain([(Format::Zstd, &ours[..], ours_offsets)]);
    for (format, stream, offsets) in streams {
        for bit in 0..stream.len() * 8 {
            let mut stream = stream.to_vec();
            stream[bit / 8] ^= 1 << (bit % 8);
            let mut buffers = Vec::new();
            let allocations = allocation_counter::measure(|| buffers = read_all(format, &stream).0);
            assert!(allocations.bytes_max < 1 << 20, "{format}, bit {bit}: {allocations:?}");
            let before = offsets.iter().rposition(|&start| start <= bit as u64 / 8).unwrap();
            assert_eq!(buffers[..before], contents[..before]);
            // Only zstd has a checksum.
            assert!(format != Format::Zstd || contents.starts_with(&buffers), "bit {bit}");
        }
    }
}
