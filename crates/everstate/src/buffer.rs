//! Save buffers: a stream of sized runs of bytes, each raw or compressed.
//!
//! The stream does not say which [`Format`] a buffer has, so the reader is told.
//!
//! ```
//! use everstate::buffer::{BufferReader, BufferWriter, Format};
//!
//! let mut writer = BufferWriter::new(Vec::new());
//! writer.write(Format::Raw, "header")?;
//! writer.write(Format::Zstd, vec![7; 10_000])?;
//! let stream = writer.finish()?;
//!
//! let mut reader = BufferReader::new(stream.as_slice());
//! assert_eq!(reader.read(Format::Raw)?.unwrap(), b"header");
//! let pending = reader.read_in_background(Format::Zstd)?.unwrap();
//! assert_eq!(pending.wait()?, [7; 10_000]);
//! assert_eq!(reader.read(Format::Zstd)?, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod codec;
mod error;
mod format;
mod reader;
mod writer;

#[cfg(feature = "files")]
pub(crate) use codec::frame_in_parts;
pub(crate) use codec::{Header, decompress, frame};
pub use error::{ReadError, ReadErrorKind, WriteError};
pub use format::{Format, UnknownFormat};
pub use reader::{BufferReader, PendingBuffer};
pub use writer::BufferWriter;

/// The size of the largest buffer that is written or read unless another limit is set, in bytes.
pub const DEFAULT_LIMIT: usize = 256 << 20;

/// The zstd level that is written unless another is set.
pub const DEFAULT_ZSTD_LEVEL: i32 = 1;

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/buffers.md")]
struct Manual;
