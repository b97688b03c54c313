//! Gives a walk the stack that it needs.
//!
//! A level can take several kilobytes in a debug build, so the deepest values need more stack than a thread has.
//! Such values are rare, so a walk starts on the caller's thread, and is retried on a new one if need be.

use std::{panic, thread};

use super::{shape::Shapes, walk::Walker};

/// How deep a walk can go on its caller's stack.
const SHALLOW_LEVELS: u32 = 128;

/// How deep a walk can go at all: eight levels of type for each box or collection of the deepest value.
const MAX_LEVELS: u32 = 8 * crate::value::MAX_DEPTH;

const BYTES_PER_LEVEL: usize = 32 << 10;

/// Runs `job`, and again on a larger stack if it went too deep. If no thread can start, it fails as too deep.
pub(crate) fn walk<R: Send>(shapes: &Shapes, job: impl Fn(&Walker<'_>) -> R + Sync) -> R {
    let walker = Walker::new(shapes, SHALLOW_LEVELS);
    let shallow = job(&walker);
    if !walker.was_too_deep() {
        return shallow;
    }
    let builder = thread::Builder::new().stack_size(MAX_LEVELS as usize * BYTES_PER_LEVEL);
    thread::scope(|scope| {
        match builder.spawn_scoped(scope, || job(&Walker::new(shapes, MAX_LEVELS))) {
            Ok(deep) => deep.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Err(_) => shallow,
        }
    })
}
