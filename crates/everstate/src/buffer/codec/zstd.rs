//! One zstd frame.

use std::{cell::Cell, io::Cursor};

use zstd::zstd_safe::{
    self, CCtx, CParameter, DCtx, ErrorCode, InBuffer, OutBuffer,
    zstd_sys::{
        ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush},
        ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall,
    },
};

use crate::buffer::{ReadErrorKind, WriteError};

/// A block takes at least 4 bytes and gives at most 128 KiB.
const MAX_RATIO: usize = (128 << 10) / 4;

/// The most bytes that ending a block early adds to a frame.
const BLOCK_OVERHEAD: usize = 16;

/// The first output buffer is this many times the payload, or one block if that is more.
const FIRST_RATIO: usize = 32;
const FIRST_ROOM: usize = 128 << 10;

/// The context of a high level can take hundreds of megabytes, which a thread must not keep.
const MAX_KEPT_CONTEXT: usize = 8 << 20;

thread_local! {
    // A small buffer takes longer to make a context for than to compress or decompress.
    static COMPRESSOR: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
    static DECOMPRESSOR: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

/// Returns `start` zeros, then the frame, which has a checksum. A block of the frame ends at each of `breaks`.
pub(super) fn compress(
    bytes: &[u8],
    breaks: &[usize],
    start: usize,
    level: i32,
) -> Result<Vec<u8>, WriteError> {
    let failed = |code| WriteError::Compress(zstd_safe::get_error_name(code).into());
    // The thread-local context is gone if this is called from a destructor as the thread ends.
    let mut context = COMPRESSOR.try_with(Cell::take).ok().flatten().unwrap_or_default();
    context.set_parameter(CParameter::CompressionLevel(level)).map_err(failed)?;
    context.set_parameter(CParameter::ChecksumFlag(true)).map_err(failed)?;

    let mut framed = Cursor::new(Vec::with_capacity(
        start + zstd::compress_bound(bytes.len()) + BLOCK_OVERHEAD * breaks.len(),
    ));
    framed.set_position(start as u64);
    if breaks.is_empty() {
        context.compress2(&mut framed, bytes).map_err(failed)?;
    } else {
        context.set_pledged_src_size(Some(bytes.len() as u64)).map_err(failed)?;
        let (mut output, mut done) = (OutBuffer::around(&mut framed), 0);
        let parts =
            breaks.iter().map(|&end| (end, ZSTD_e_flush)).chain([(bytes.len(), ZSTD_e_end)]);
        for (end, directive) in parts {
            let mut input = InBuffer::around(&bytes[std::mem::replace(&mut done, end)..end]);
            // The output has room for the worst case, so one call takes a whole part.
            if context.compress_stream2(&mut output, &mut input, directive).map_err(failed)? != 0 {
                return Err(WriteError::Compress("the frame is larger than its bound".into()));
            }
        }
    }
    if context.sizeof() <= MAX_KEPT_CONTEXT {
        let _ = COMPRESSOR.try_with(|kept| kept.set(Some(context)));
    }
    Ok(framed.into_inner())
}

/// May return more or fewer bytes than `size`.
///
/// The streaming decoder would allocate the window that the frame asks for. In one pass the output
/// is the window, so a frame that proves to need more room is begun again with four times as much.
pub(super) fn decompress(payload: &[u8], size: usize) -> Result<Vec<u8>, ReadErrorKind> {
    if zstd_safe::find_frame_compressed_size(payload).map_err(damaged)? != payload.len() {
        return Err(ReadErrorKind::Damaged("there are bytes after the zstd frame".into()));
    }
    let declared = zstd_safe::get_frame_content_size(payload).ok().flatten();
    if size > payload.len().saturating_mul(MAX_RATIO)
        || declared.is_some_and(|declared| declared != size as u64)
    {
        return Err(ReadErrorKind::WrongSize(size));
    }

    let mut context = DECOMPRESSOR.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let mut room = payload.len().saturating_mul(FIRST_RATIO).max(FIRST_ROOM);
    let bytes = loop {
        let mut bytes = Vec::with_capacity(room.min(size));
        match context.decompress(&mut bytes, payload) {
            Ok(_) => break bytes,
            Err(code) if !zstd_safe::is_error_kind(code, ZSTD_error_dstSize_tooSmall) => {
                return Err(damaged(code));
            }
            Err(_) if room >= size => return Err(ReadErrorKind::WrongSize(size)),
            Err(_) => room = room.saturating_mul(4),
        }
    };
    let _ = DECOMPRESSOR.try_with(|kept| kept.set(Some(context)));
    Ok(bytes)
}

fn damaged(code: ErrorCode) -> ReadErrorKind {
    ReadErrorKind::Damaged(zstd_safe::get_error_name(code).into())
}
