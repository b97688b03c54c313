//! Turns the bytes of a user's file into text.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub(crate) const NOT_UTF8: &str =
    "the text is not UTF-8, but probably in a Windows code page; save it as UTF-8";

/// Gives UTF-8 for UTF-16 that has a byte-order mark. All other bytes pass unchanged, less the mark, so
/// that what is not UTF-8 is refused in its place and never replaced.
pub(crate) fn decode(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}
