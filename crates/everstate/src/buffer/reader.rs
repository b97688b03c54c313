//! Takes buffers from a stream.

use std::{
    fmt,
    io::{self, Read},
    mem,
};

use super::{DEFAULT_LIMIT, Format, Header, ReadError, ReadErrorKind, UnknownFormat, decompress};
use crate::pool::{self, Job};

/// How much is allocated for a payload before any of it has arrived.
const FIRST_STEP: usize = 64 << 10;

/// Reads the buffers of a stream in order.
///
/// The reader takes no byte past the requested buffer, so give it a [`BufReader`](io::BufReader) if there are
/// many small buffers. It allocates for the bytes that are there, not for the sizes that headers claim.
pub struct BufferReader<R> {
    source: Source<R>,
    limit: usize,
    offset: u64,
    total_size: u64,
}

enum Source<R> {
    Absent,
    Unopened(Box<dyn FnOnce() -> io::Result<R> + Send>),
    Open(R),
    Stopped,
}

/// A buffer that is out of the stream and still compressed.
struct Taken {
    format: Format,
    offset: u64,
    size: usize,
    payload: Vec<u8>,
}

/// A buffer that is being decompressed in the background. It can outlive its reader.
#[must_use = "the bytes, and any damage to them, are found only by waiting"]
pub struct PendingBuffer {
    size: usize,
    job: Job<Result<Vec<u8>, ReadError>>,
}

impl<R: Read> BufferReader<R> {
    /// Reads a stream that is already open. Offsets count from where it now stands.
    pub fn new(stream: R) -> Self {
        Self::of(Source::Open(stream))
    }

    /// Calls `open` at the first request, and never if there is none.
    pub fn lazy(open: impl FnOnce() -> io::Result<R> + Send + 'static) -> Self {
        Self::of(Source::Unopened(Box::new(open)))
    }

    /// Creates a reader with no source, which returns no buffer.
    pub fn absent() -> Self {
        Self::of(Source::Absent)
    }

    fn of(source: Source<R>) -> Self {
        Self { source, limit: DEFAULT_LIMIT, offset: 0, total_size: 0 }
    }

    /// Sets the size of the largest buffer to accept, in place of [`DEFAULT_LIMIT`].
    #[must_use]
    pub fn limit(mut self, bytes: usize) -> Self {
        self.limit = bytes;
        self
    }

    /// The next buffer, decompressed on this thread, or `None` at the end or with no source.
    ///
    /// `format` is a [`Format`], or the number or the name of one.
    ///
    /// # Errors
    ///
    /// An unknown format takes nothing from the stream, and a payload that does not decompress
    /// spoils only its own buffer. Any other error releases the source, and later requests fail
    /// with [`ReadErrorKind::Stopped`].
    pub fn read(
        &mut self,
        format: impl TryInto<Format, Error: Into<UnknownFormat>>,
    ) -> Result<Option<Vec<u8>>, ReadError> {
        self.take(format)?.map(Taken::decompress).transpose()
    }

    /// Takes the next buffer from the stream on this thread, and decompresses it on another.
    ///
    /// Several buffers can be pending, and can be waited for in any order. Each keeps its memory until then, so
    /// the caller decides how far to read ahead.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read), but [`PendingBuffer::wait`] reports those of decompression.
    pub fn read_in_background(
        &mut self,
        format: impl TryInto<Format, Error: Into<UnknownFormat>>,
    ) -> Result<Option<PendingBuffer>, ReadError> {
        let start = |taken: Taken| PendingBuffer {
            size: taken.size,
            job: pool::spawn(|| taken.decompress()),
        };
        Ok(self.take(format)?.map(start))
    }

    /// Where the next buffer starts in the stream.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The header bytes and the uncompressed bytes of all buffers taken from the stream so far,
    /// whether or not they have been decompressed.
    pub fn total_size(&self) -> u64 {
        self.total_size
    }

    /// Releases the source, which is absent from then on. The total size and pending buffers stay.
    pub fn clear(&mut self) {
        self.source = Source::Absent;
    }

    fn take(
        &mut self,
        format: impl TryInto<Format, Error: Into<UnknownFormat>>,
    ) -> Result<Option<Taken>, ReadError> {
        let offset = self.offset;
        (format.try_into())
            .map_err(|unknown| ReadErrorKind::UnknownFormat(unknown.into()))
            .and_then(|format| self.take_as(format))
            .map_err(|kind| ReadError { offset, kind })
    }

    fn take_as(&mut self, format: Format) -> Result<Option<Taken>, ReadErrorKind> {
        // The stream is put back only if it then stands between two buffers.
        let mut stream = match mem::replace(&mut self.source, Source::Stopped) {
            Source::Absent => {
                self.clear();
                return Ok(None);
            }
            Source::Unopened(open) => open().map_err(ReadErrorKind::Open)?,
            Source::Open(stream) => stream,
            Source::Stopped => return Err(ReadErrorKind::Stopped),
        };
        let header = read_up_to(&mut stream, format.header_size())?;
        if header.is_empty() {
            self.source = Source::Open(stream);
            return Ok(None);
        }
        let Header { size, payload_size } = Header::parse(format, &header, self.limit)?;
        let payload = read_up_to(&mut stream, payload_size)?;
        let (expected, found) = (header.len() + payload_size, header.len() + payload.len());
        if found < expected {
            return Err(ReadErrorKind::Truncated { expected, found });
        }
        let taken = Taken { format, offset: self.offset, size, payload };
        self.source = Source::Open(stream);
        self.offset += found as u64;
        self.total_size += (header.len() + size) as u64;
        Ok(Some(taken))
    }
}

/// Stops early only at the end of the stream. Each step at most doubles what has arrived.
fn read_up_to(stream: &mut impl Read, size: usize) -> Result<Vec<u8>, ReadErrorKind> {
    let mut bytes = Vec::new();
    while bytes.len() < size {
        let step = bytes.len().max(FIRST_STEP).min(size - bytes.len());
        bytes.try_reserve_exact(step).map_err(|error| ReadErrorKind::Io(error.into()))?;
        if stream.take(step as u64).read_to_end(&mut bytes).map_err(ReadErrorKind::Io)? < step {
            break;
        }
    }
    Ok(bytes)
}

impl Taken {
    fn decompress(self) -> Result<Vec<u8>, ReadError> {
        decompress(self.format, self.payload, self.size)
            .map_err(|kind| ReadError { offset: self.offset, kind })
    }
}

impl PendingBuffer {
    /// The size that the buffer's header claims.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Blocks until the buffer is decompressed. If no thread has begun on it, this one does it.
    ///
    /// # Errors
    ///
    /// Fails if the payload is damaged, or decompresses to another size than its header has.
    pub fn wait(self) -> Result<Vec<u8>, ReadError> {
        self.job.wait()
    }
}

impl<R> fmt::Debug for BufferReader<R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("BufferReader"))
            .field("offset", &self.offset)
            .field("total_size", &self.total_size)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for PendingBuffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PendingBuffer").field("size", &self.size).finish_non_exhaustive()
    }
}
