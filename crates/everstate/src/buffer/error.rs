//! Why a buffer cannot be read or written.

use std::io;

use super::UnknownFormat;

/// Why a buffer cannot be read, and where it is.
#[derive(Debug, thiserror::Error)]
#[error("the buffer at byte {offset}: {kind}")]
#[non_exhaustive]
pub struct ReadError {
    /// Where the buffer's header starts in the stream.
    pub offset: u64,
    /// What went wrong.
    pub kind: ReadErrorKind,
}

/// What went wrong in a [`ReadError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadErrorKind {
    /// The request gave a number or a name that is no format's.
    #[error(transparent)]
    UnknownFormat(UnknownFormat),
    /// The size or the compressed size is below zero.
    #[error("its header has the negative size {0}")]
    NegativeSize(i32),
    /// The size is over the limit, or the compressed size is more than such a buffer needs.
    #[error("its header has a size of {size} bytes, over the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What the header says.
        size: usize,
        /// The reader's limit.
        limit: usize,
    },
    /// The stream ends inside the header or the payload.
    #[error("it is cut short after {found} of {expected} bytes")]
    #[non_exhaustive]
    Truncated {
        /// The size of the header and, if that is whole, of the payload too.
        expected: usize,
        /// How many bytes there are from the start of the header.
        found: usize,
    },
    /// The payload decompresses to more or fewer bytes than this size, which the header has.
    #[error("it does not decompress to the {0} bytes that its header says")]
    WrongSize(usize),
    /// The payload is not one LZ4 block or one zstd frame, for this reason.
    #[error("it cannot be decompressed: {0}")]
    Damaged(String),
    /// The source cannot be opened.
    #[error("cannot open the source: {0}")]
    Open(io::Error),
    /// The source cannot be read.
    #[error("cannot read the source: {0}")]
    Io(io::Error),
    /// An earlier request failed at this buffer, so the start of the next one is not known.
    #[error("an earlier request failed here, so nothing after it can be read")]
    Stopped,
}

/// Why a buffer cannot be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The buffer is over the writer's limit, or over the largest size that a header can express.
    #[error("a buffer of {size} bytes is over the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The size of the buffer.
        size: usize,
        /// The limit that the buffer is over.
        limit: usize,
    },
    /// The compressor failed for this reason, such as a lack of memory.
    #[error("cannot compress a buffer: {0}")]
    Compress(String),
    /// The stream cannot be written or flushed.
    #[error("cannot write the buffer at byte {offset}: {error}")]
    #[non_exhaustive]
    Io {
        /// Where the buffer's header starts in the stream; for a flush, the stream's end.
        offset: u64,
        /// The stream's own error.
        error: io::Error,
    },
    /// An earlier buffer did not reach the stream whole.
    #[error("an earlier buffer was not written, so the stream is incomplete")]
    Stopped,
}
