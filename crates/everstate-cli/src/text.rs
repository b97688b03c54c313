//! Turns the bytes of a user's file into text.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub(crate) const NOT_UTF8: &str =
    "the text is not UTF-8, but probably in a Windows code page; save it as UTF-8";

/// Converts UTF-16 with a byte-order mark to UTF-8. Other input passes unchanged except for the mark, so that
/// invalid UTF-8 is reported where it occurs and never replaced.
pub(crate) fn decode(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}
