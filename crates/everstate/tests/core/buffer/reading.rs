use std::{
    io::{self, ErrorKind, Read},
    iter,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use everstate::buffer::{BufferReader, Format, ReadErrorKind};

use super::{FORMATS, VECTORS, contents, noise, write_all};

#[test]
fn the_vectors_give_their_buffers_offsets_and_total_size() {
    for (format, stream, offsets) in VECTORS {
        let header = if format == Format::Raw { 4 } else { 8 };
        let mut reader = BufferReader::new(stream);
        let mut total = 0;
        for (buffer, end) in iter::zip(contents(), &offsets[1..]) {
            total += header + buffer.len() as u64;
            assert_eq!(reader.read(format).unwrap(), Some(buffer));
            assert_eq!((reader.offset(), reader.total_size()), (*end, total));
        }
        assert_eq!(reader.read(format).unwrap(), None);
        assert!(reader.read_in_background(format).unwrap().is_none());
        assert_eq!(reader.total_size(), total);
    }
}

#[test]
fn pending_buffers_outlive_the_reader_and_keep_their_places() {
    let buffers = Vec::from_iter((0..40).map(|index| vec![index as u8; (40 - index) * 5000]));
    for format in FORMATS {
        let stream = write_all(format, &buffers);
        let mut reader = BufferReader::new(stream.as_slice());
        let pending = Vec::from_iter(iter::from_fn(|| reader.read_in_background(format).unwrap()));
        assert_eq!(reader.total_size(), 4_100_000 + if format == Format::Raw { 160 } else { 320 });
        drop(reader);
        assert_eq!(pending.len(), buffers.len());
        for (pending, buffer) in iter::zip(pending, &buffers).rev() {
            assert_eq!(pending.size(), buffer.len());
            assert!(pending.wait().unwrap() == *buffer);
        }
    }
}

#[test]
fn an_absent_source_gives_no_buffer() {
    let mut reader = BufferReader::<io::Empty>::absent();
    for format in FORMATS {
        assert_eq!(reader.read(format).unwrap(), None);
        assert!(reader.read_in_background(format).unwrap().is_none());
    }
    assert_eq!(reader.total_size(), 0);
}

/// A reader of the raw vector, and a count of how often its source was opened. The count's `Arc` also shows
/// whether the source is still alive.
fn counted() -> (BufferReader<impl Read>, Arc<AtomicUsize>) {
    struct Held(&'static [u8], Arc<AtomicUsize>);
    impl Read for Held {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.0.read(into)
        }
    }
    let openings = Arc::new(AtomicUsize::new(0));
    let held = Held(VECTORS[0].1, Arc::clone(&openings));
    let reader = BufferReader::lazy(|| {
        held.1.fetch_add(1, Relaxed);
        Ok(held)
    });
    (reader, openings)
}

#[test]
fn the_source_opens_at_the_first_request_and_is_released_when_cleared() {
    let (mut reader, openings) = counted();
    assert_eq!(openings.load(Relaxed), 0);
    let pending = reader.read_in_background(Format::Raw).unwrap().unwrap();
    reader.read(Format::Raw).unwrap().unwrap();
    assert_eq!((openings.load(Relaxed), Arc::strong_count(&openings)), (1, 2));
    reader.clear();
    assert_eq!(Arc::strong_count(&openings), 1);
    assert_eq!(reader.read(Format::Raw).unwrap(), None);
    assert_eq!(reader.total_size(), 13);
    assert_eq!(pending.wait().unwrap(), b"first");
}

#[test]
fn dropping_releases_the_source_and_never_opens_it() {
    for requests in 0..2 {
        let (mut reader, openings) = counted();
        for _ in 0..requests {
            reader.read(Format::Raw).unwrap();
        }
        drop(reader);
        assert_eq!((openings.load(Relaxed), Arc::strong_count(&openings)), (requests, 1));
    }
}

#[test]
fn a_source_that_fails_never_looks_like_the_end() {
    let mut reader = BufferReader::<io::Empty>::lazy(|| Err(ErrorKind::NotFound.into()));
    assert!(matches!(reader.read(Format::Raw).unwrap_err().kind, ReadErrorKind::Open(_)));
    assert!(matches!(reader.read(Format::Raw).unwrap_err().kind, ReadErrorKind::Stopped));

    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("unplugged"))
        }
    }
    let mut reader = BufferReader::new(VECTORS[0].1[..9].chain(Broken));
    reader.read(Format::Raw).unwrap();
    let error = reader.read(Format::Raw).unwrap_err();
    assert_eq!(error.to_string(), "the buffer at byte 9: cannot read the source: unplugged");
    let error = reader.read(Format::Raw).unwrap_err();
    assert!(matches!((error.offset, error.kind), (9, ReadErrorKind::Stopped)));
}

#[test]
fn a_source_may_trickle_and_is_not_read_ahead() {
    struct Trickle<'a>(&'a [u8], bool);
    impl Read for Trickle<'_> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.1 ^= true;
            if self.1 { Err(ErrorKind::Interrupted.into()) } else { self.0.read(&mut into[..1]) }
        }
    }
    for (format, stream, offsets) in VECTORS {
        let mut source = Trickle(stream, false);
        assert_eq!(BufferReader::new(&mut source).read(format).unwrap().unwrap(), b"first");
        assert_eq!(source.0, &stream[offsets[1] as usize..]);
    }
}

#[test]
fn a_format_comes_from_its_number_or_its_name() {
    for (number, (format, name)) in iter::zip(0.., iter::zip(FORMATS, ["raw", "lz4", "zstd"])) {
        assert_eq!(Format::try_from(number), Ok(format));
        assert_eq!(name.to_uppercase().parse(), Ok(format));
        assert_eq!((format as i32, format.to_string().as_str()), (number, name));
    }
    assert!(Format::try_from(-1).is_err() && Format::try_from("").is_err());
}

#[test]
fn an_unknown_format_gives_the_offset_and_takes_nothing() {
    let mut reader = BufferReader::new(VECTORS[1].1);
    assert_eq!(reader.read(1).unwrap().unwrap(), b"first");
    let errors = [reader.read(3).unwrap_err(), reader.read_in_background("gzip").unwrap_err()];
    for (error, given) in iter::zip(errors, ["3", "\"gzip\""]) {
        assert!(matches!(error.kind, ReadErrorKind::UnknownFormat(_)));
        let start = format!("the buffer at byte 14: the format {given} is unknown");
        assert!(error.to_string().starts_with(&start), "{error}");
    }
    assert_eq!(reader.read("lz4").unwrap().unwrap(), b"");
}

#[test]
fn the_limit_admits_its_own_size_even_if_that_does_not_compress() {
    for format in FORMATS {
        for size in [1, 300_000] {
            let stream = write_all(format, &[noise(size)]);
            let read = |limit| BufferReader::new(stream.as_slice()).limit(limit).read(format);
            assert!(read(size).unwrap() == Some(noise(size)));
            assert!(read(usize::MAX).is_ok());
            assert!(matches!(read(size - 1).unwrap_err().kind, ReadErrorKind::TooLarge { .. }));
        }
    }
}
