//! Save buffers.
//!
//! The input is a byte, whose digits in base 3 give the formats in turn, and then a stream.

use everstate::buffer::{BufferReader, BufferWriter, Format, PendingBuffer};

use crate::Target;

pub const TARGET: Target = Target { run, seeds, heap_mib: 16 };

const LIMIT: usize = 1 << 20;

fn formats(choice: u8) -> impl Iterator<Item = Format> {
    let format = move |place: i32| Format::try_from(i32::from(choice) / place % 3).unwrap();
    [1, 3, 9].map(format).into_iter().cycle()
}

fn run(input: &[u8]) {
    let Some((&choice, stream)) = input.split_first() else {
        return;
    };
    let [mut here, mut there] = [stream; 2].map(|bytes| BufferReader::new(bytes).limit(LIMIT));
    for format in formats(choice).take(6) {
        let read = here.read(format).map_err(|error| error.to_string());
        let pending = there.read_in_background(format);
        let waited = pending.and_then(|buffer| buffer.map(PendingBuffer::wait).transpose());
        assert_eq!(waited.map_err(|error| error.to_string()), read);
        assert!(here.offset() <= stream.len() as u64);

        if let Ok(Some(bytes)) = read {
            assert!(bytes.len() <= LIMIT);
            let mut writer = BufferWriter::new(Vec::new());
            writer.write(format, bytes.clone()).unwrap();
            let again = BufferReader::new(&writer.finish().unwrap()[..]).read(format).unwrap();
            assert_eq!(again, Some(bytes));
        }
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let text = b"a pear, a pear and a plum; ".repeat(4);
    let stream = |choice: u8| {
        let mut writer = BufferWriter::new(vec![choice]);
        for (format, bytes) in formats(choice).zip([text.clone(), vec![], vec![7; 200]]) {
            writer.write(format, bytes).unwrap();
        }
        writer.finish().unwrap()
    };
    // A frame with no checksum and no size can be changed and still be read.
    let unchecked = |bytes: &[u8]| {
        let frame = zstd::encode_all(bytes, 1).unwrap();
        let sizes = [bytes.len(), frame.len()].map(|size| (size as u32).to_le_bytes());
        [&[2], sizes.as_flattened(), &frame].concat()
    };
    [0, 13, 26, 21]
        .map(stream)
        .into_iter()
        .chain([&text[..], &[7; 200_000]].map(unchecked))
        .collect()
}
