use std::{
    io::{self, BufWriter},
    iter,
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use everstate::buffer::{BufferReader, BufferWriter, Format, WriteError};
use proptest::{collection, prelude::*, sample, test_runner::RngSeed};

use super::{FORMATS, VECTORS, contents, noise, read_whole, write_all};

fn most_in_flight() -> usize {
    2 * thread::available_parallelism().unwrap().get()
}

#[test]
fn what_needs_no_compressor_is_written_as_in_the_vectors() {
    assert_eq!(write_all(Format::Raw, &contents()), VECTORS[0].1);
    for format in [Format::Lz4, Format::Zstd] {
        assert_eq!(write_all(format, &[Vec::new()]), [0; 8]);
        assert_eq!(write_all(format, &[]), b"");
    }
}

#[test]
fn the_best_ratio_of_each_format_reads_back() {
    let zeros = [vec![0; 8 << 20]];
    for (format, ratio) in [(Format::Lz4, 254), (Format::Zstd, 25_000)] {
        let stream = write_all(format, &zeros);
        assert!(stream.len() * ratio < zeros[0].len(), "{}", stream.len());
        assert!(read_whole(format, &stream) == zeros);
    }
}

#[test]
fn a_slow_buffer_is_not_overtaken() {
    let mut buffers = vec![noise(1 << 20)];
    buffers.extend((0..100).map(|index| vec![index]));
    for format in FORMATS {
        assert!(read_whole(format, &write_all(format, &buffers)) == buffers);
    }
}

#[test]
fn only_so_many_buffers_are_in_flight() {
    let most = most_in_flight();
    let mut stream = Vec::new();
    let mut writer = BufferWriter::new(&mut stream);
    for _ in 0..most + 10 {
        writer.write(Format::Raw, "1234").unwrap();
    }
    drop(writer);
    assert_eq!(stream.len(), 10 * 8);
}

#[test]
fn the_zstd_level_is_1_unless_set() {
    let text = String::from_iter((0..3000u32).map(|number| format!("{} ", number * number)));
    let at = |level| {
        let mut writer = BufferWriter::new(Vec::new()).zstd_level(level);
        writer.write(Format::Zstd, text.clone()).unwrap();
        let stream = writer.finish().unwrap();
        assert_eq!(read_whole(Format::Zstd, &stream), [text.as_bytes()]);
        stream
    };
    assert!(at(i32::MAX).len() < at(1).len() && at(1).len() < at(i32::MIN).len());
    assert_eq!(write_all(Format::Zstd, &[text.clone().into()]), at(1));
}

#[test]
fn a_buffer_over_the_limit_is_left_out() {
    let mut writer = BufferWriter::new(Vec::new()).limit(5);
    let refused = writer.write(Format::Lz4, "second");
    assert!(matches!(refused, Err(WriteError::TooLarge { size: 6, limit: 5, .. })));
    writer.write(Format::Lz4, "first").unwrap();
    assert_eq!(writer.total_size(), 13);
    assert_eq!(read_whole(Format::Lz4, &writer.finish().unwrap()), [b"first"]);
}

#[test]
fn finish_reports_a_failed_write_or_flush() {
    let mut room = [0; 12];
    let mut writer = BufferWriter::new(&mut room[..]);
    writer.write(Format::Raw, "first").unwrap();
    writer.write(Format::Raw, "second").unwrap();
    assert!(matches!(writer.finish(), Err(WriteError::Io { offset: 9, .. })));

    let mut writer = BufferWriter::new(BufWriter::new(&mut room[..1]));
    writer.write(Format::Raw, "first").unwrap();
    assert!(matches!(writer.finish(), Err(WriteError::Io { offset: 9, .. })));
}

#[test]
fn nothing_is_written_after_a_failure() {
    let mut writer = BufferWriter::new(&mut [][..]);
    let error = (0..=most_in_flight()).find_map(|_| writer.write(Format::Zstd, "first").err());
    assert!(matches!(error, Some(WriteError::Io { offset: 0, .. })));
    assert!(matches!(writer.write(Format::Zstd, "first"), Err(WriteError::Stopped)));
    assert!(matches!(writer.finish(), Err(WriteError::Stopped)));
}

#[test]
fn a_panic_in_a_job_reaches_the_caller() {
    /// The writer looks once for the size, and the job a second time.
    struct Once(AtomicBool);
    impl AsRef<[u8]> for Once {
        fn as_ref(&self) -> &[u8] {
            assert!(!self.0.swap(true, Relaxed), "in the job");
            b"first"
        }
    }
    let mut writer = BufferWriter::new(io::sink());
    writer.write(Format::Lz4, Once(AtomicBool::new(false))).unwrap();
    let payload = panic::catch_unwind(AssertUnwindSafe(|| writer.finish())).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"in the job"));
}

fn buffers() -> impl Strategy<Value = Vec<(Format, Vec<u8>)>> {
    let bytes = (collection::vec(any::<u8>(), 0..200), prop_oneof![0..3usize, 0..2000usize]);
    let bytes = bytes.prop_map(|(run, times)| run.repeat(times));
    collection::vec((sample::select(&FORMATS[..]), bytes), 0..12)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_buffers_come_back(buffers in buffers(), in_background: [bool; 12]) {
        let mut writer = BufferWriter::new(Vec::new());
        for (format, bytes) in &buffers {
            writer.write(*format, bytes.clone())?;
        }
        let total_size = writer.total_size();
        let stream = writer.finish()?;

        let mut reader = BufferReader::new(stream.as_slice());
        let mut pending = Vec::new();
        for ((format, bytes), in_background) in iter::zip(&buffers, in_background) {
            if in_background {
                pending.push((reader.read_in_background(*format)?.unwrap(), bytes));
            } else {
                prop_assert!(reader.read(*format)?.as_ref() == Some(bytes));
            }
        }
        for (pending, bytes) in pending {
            prop_assert!(pending.wait()? == *bytes);
        }
        prop_assert_eq!((reader.offset(), reader.total_size()), (stream.len() as u64, total_size));
    }
}
