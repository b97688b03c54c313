//! The checksum of a row of `records`.
//!
//! The key and each column are hashed in turn, each with the hash so far as its seed. The epoch, the
//! version and the link are then XORed in. So a statement can change those without reading the row, and a row that was
//! damaged before is still damaged afterwards.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Cell, EPOCH, LAYOUT_ID, RowCells, VERSION};

/// Hashes a layout's text. A row's checksum includes this hash instead of the layout's id, and so covers the
/// names and the types of the layout's entries.
pub(crate) fn of_layout(json: &[u8]) -> i64 {
    xxh3_64(json).cast_signed()
}

/// `layout` is [`of_layout`], or 0 for a row with none.
pub(super) fn of_row(key: &Cell<'_>, cells: &RowCells<'_>, layout: i64) -> i64 {
    let (mut hash, mut counters) = (mix(0, key), 0);
    for (column, cell) in cells.iter().enumerate() {
        match (column, cell) {
            (EPOCH, Cell::Integer(epoch)) => counters ^= epoch << 32,
            (VERSION, Cell::Integer(version)) => counters ^= version,
            (LAYOUT_ID, _) => hash = mix(hash, &Cell::Integer(layout)),
            _ => hash = mix(hash, cell),
        }
    }
    hash.cast_signed() ^ counters
}

/// What a row's `journal_writer` and `journal_point` add to its checksum.
pub(super) fn of_link(cells: &[Cell<'_>; 2]) -> i64 {
    let [writer, point] =
        cells.each_ref().map(|cell| if let Cell::Integer(number) = *cell { number } else { 0 });
    writer ^ point.rotate_left(16)
}

/// The SQL assignments that go with a claim, which takes the epoch from `old` to `new`. A claim also unlinks the
/// row, so that no later entry of its last writer counts.
pub(crate) fn claimed(old: &str, new: &str) -> String {
    let change = xor(&format!("({} << 32)", xor(old, new)), "coalesce(journal_writer, 0)");
    format!("journal_writer = NULL, checksum = {}", xor("checksum", &change))
}

/// SQL for a checksum that was made for version 0, once its row has this version.
pub(crate) fn with_version(checksum: &str, version: &str) -> String {
    xor(checksum, version)
}

/// SQL for a bitwise XOR, for which SQLite has no operator.
fn xor(a: &str, b: &str) -> String {
    format!("((({a}) | ({b})) & ~(({a}) & ({b})))")
}

#[inline]
fn mix(seed: u64, cell: &Cell<'_>) -> u64 {
    match cell {
        Cell::Null => xxh3_64_with_seed(&[], seed),
        Cell::Flag(flag) => xxh3_64_with_seed(&i64::from(*flag).to_le_bytes(), seed),
        Cell::Integer(number) => xxh3_64_with_seed(&number.to_le_bytes(), seed),
        Cell::Text(text) => xxh3_64_with_seed(text.as_bytes(), seed),
        Cell::Bytes(bytes) => xxh3_64_with_seed(bytes, seed),
    }
}
