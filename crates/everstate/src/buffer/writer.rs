//! Puts buffers into a stream.

use std::{collections::VecDeque, fmt, io::Write};

use super::{DEFAULT_LIMIT, DEFAULT_ZSTD_LEVEL, Format, WriteError, codec::MAX_SIZE, frame};
use crate::pool::{self, Job};

/// One buffer in progress and one queued keep a thread busy while the caller writes to the stream.
const IN_FLIGHT_PER_THREAD: usize = 2;

/// Compresses buffers in parallel, and writes them to a stream in the order they were given.
///
/// At most two buffers for each core are in flight, and are lost if the writer is dropped without
/// [`finish`](Self::finish). Only the calling thread uses the stream, with one write a buffer.
#[must_use = "the last buffers reach the stream only in `finish`"]
pub struct BufferWriter<W> {
    stream: W,
    in_flight: VecDeque<Job<Result<Vec<u8>, WriteError>>>,
    limit: usize,
    level: i32,
    offset: u64,
    total_size: u64,
    stopped: bool,
}

impl<W: Write> BufferWriter<W> {
    /// Writes from where the stream now stands.
    pub fn new(stream: W) -> Self {
        Self {
            stream,
            in_flight: VecDeque::new(),
            limit: DEFAULT_LIMIT,
            level: DEFAULT_ZSTD_LEVEL,
            offset: 0,
            total_size: 0,
            stopped: false,
        }
    }

    /// Sets the size of the largest buffer to accept, instead of [`DEFAULT_LIMIT`]. The reader needs as high a
    /// limit. A header cannot express more than `i32::MAX`, whatever the limit.
    pub fn limit(mut self, bytes: usize) -> Self {
        self.limit = bytes.min(MAX_SIZE);
        self
    }

    /// Sets the zstd level, instead of [`DEFAULT_ZSTD_LEVEL`]. Levels go up to 22, and are clamped to zstd's
    /// range. Negative levels are faster, and 0 is zstd's default of 3.
    pub fn zstd_level(mut self, level: i32) -> Self {
        self.level = level;
        self
    }

    /// Starts to compress a buffer. If too many are in flight, it first writes out the oldest.
    ///
    /// # Errors
    ///
    /// A buffer over the limit is refused, and the writer can go on without it. Any other error is
    /// that of an earlier buffer, and later calls fail with [`WriteError::Stopped`].
    pub fn write(
        &mut self,
        format: Format,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<(), WriteError> {
        let (size, level) = (bytes.as_ref().len(), self.level);
        if size > self.limit {
            return Err(WriteError::TooLarge { size, limit: self.limit });
        }
        self.drain_to(IN_FLIGHT_PER_THREAD * pool::threads() - 1)?;
        self.in_flight.push_back(pool::spawn(move || frame(format, level, bytes.as_ref())));
        self.total_size += (format.header_size() + size) as u64;
        Ok(())
    }

    /// The header bytes and the uncompressed bytes of all buffers accepted so far.
    pub fn total_size(&self) -> u64 {
        self.total_size
    }

    /// Writes out the buffers in flight, flushes the stream and gives it back.
    ///
    /// # Errors
    ///
    /// Fails if any buffer that was accepted is not in the stream, or if the flush fails.
    pub fn finish(mut self) -> Result<W, WriteError> {
        self.drain_to(0)?;
        self.stream.flush().map_err(|error| WriteError::Io { offset: self.offset, error })?;
        Ok(self.stream)
    }

    fn drain_to(&mut self, left: usize) -> Result<(), WriteError> {
        if self.stopped {
            return Err(WriteError::Stopped);
        }
        // `stopped` stays set after an error or a panic, either of which loses a buffer.
        self.stopped = true;
        let excess = self.in_flight.len().saturating_sub(left);
        for job in self.in_flight.drain(..excess) {
            let framed = job.wait()?;
            (self.stream.write_all(&framed))
                .map_err(|error| WriteError::Io { offset: self.offset, error })?;
            self.offset += framed.len() as u64;
        }
        self.stopped = false;
        Ok(())
    }
}

impl<W> fmt::Debug for BufferWriter<W> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("BufferWriter"))
            .field("in_flight", &self.in_flight.len())
            .field("total_size", &self.total_size)
            .finish_non_exhaustive()
    }
}
