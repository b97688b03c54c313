//! Encodes a value that a conversion or a merge has made.

use crate::value::{Buffer, Cell, ReadError, Writer};

/// Returns the encoded value, along with the result of `write`.
pub(super) fn encode<R, F: From<ReadError>>(
    write: impl FnOnce(&mut Writer<'_>) -> Result<R, F>,
) -> Result<(Cell, R), F> {
    let (mut buffer, mut result) = (Buffer::default(), None);
    let value = buffer.encode(|writer| result = Some(write(writer))).map(Cell::new);
    let result = result.expect("the buffer runs what it is given")?;
    Ok((value.map_err(ReadError::unwritable)?, result))
}
