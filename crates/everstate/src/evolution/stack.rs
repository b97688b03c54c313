//! Gives a walk the stack that it needs.
//!
//! A level can take several kilobytes in a debug build, which for the deepest values is more than a
//! thread has. Those are rare, so a walk starts where it is, and starts again on a thread if it must.

use std::{panic, thread};

use super::{shape::Shapes, walk::Walker};

/// How deep a walk can go on its caller's stack.
const SHALLOW_LEVELS: u32 = 128;

/// How deep it can go at all. It is eight levels of type for each box or collection of the deepest value.
const MAX_LEVELS: u32 = 8 * crate::value::MAX_DEPTH;

const BYTES_PER_LEVEL: usize = 32 << 10;

/// Where no thread can be had, a deep walk fails as one that is too deep.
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
