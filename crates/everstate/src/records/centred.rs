//! Imported records whose position is measured from the centre of their chunk, as Nebula measures it.
//!
//! An import does not know the size of a chunk, so it only marks such a record, with a layout that says nothing
//! else. The first start with a grid converts the position to be from the corner, and removes the mark.

use std::sync::LazyLock;

use crate::record::{Layout, Record};

/// The marking layout. It has version 2, so that a release that would misplace the entity does not load it.
static MARK: LazyLock<Layout> = LazyLock::new(|| {
    Layout::from_json(r#"{"components":{},"place":{"centred":true},"version":2}"#)
        .expect("the mark is a JSON object")
});

/// Marks a record as centred, if it has no layout and is a root in a chunk. Other records are not changed.
pub fn mark_centred(record: &mut Record) {
    let is_in_chunk = || record.container().is_some_and(|container| container.as_chunk().is_some());
    if record.layout.is_none() && record.parent_key.is_empty() && is_in_chunk() {
        record.layout = Some(MARK.clone());
    }
}

/// Whether the record's position is still measured from the centre of its chunk.
pub fn is_centred(record: &Record) -> bool {
    record.layout.as_ref() == Some(&MARK)
}

/// Converts a marked record's position to be from the corner of a chunk of this size, and removes the mark.
pub(super) fn measure_from_corner(record: &mut Record, chunk_size: [f32; 3]) {
    if !is_centred(record) {
        return;
    }
    for (coordinate, side) in record.position.iter_mut().zip(chunk_size) {
        if side.is_finite() {
            *coordinate += side / 2.0;
        }
    }
    record.layout = None;
}
