//! Checks what neither SQLite's `quick_check` nor a row's checksum can: that each index agrees with its
//! table, and that the records are those of one checkpoint.
//!
//! SQLite's `integrity_check` would look every row up in every index. The audit reads each B-tree once, in
//! order, and compares sums of hashes.

use rusqlite::{Connection, OptionalExtension, Row, types::ValueRef};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Failure,
    indexes::{Index, Members, OF_LAYOUTS, OF_RECORDS},
    layouts::Layouts,
    total::Total,
};
use crate::row::{Format, StoredRow};

/// Each column of `records` that is in an index, with the key first.
const INDEXED: [&str; 5] = ["key", "scope_key", "container_id", "carrier_key", "parent_key"];

/// What an audit has found that a writer can [repair](super::repair).
#[derive(Debug, Default)]
pub(super) struct Findings {
    /// Names a row that differs from its entry in an index.
    pub(super) disagreement: Option<String>,
    /// Whether the total has been cleared, or is wrong because of a damaged record.
    pub(super) has_no_total: bool,
}

/// Audits the whole file, inside the caller's transaction.
pub(super) fn audit(connection: &Connection, format: Format) -> Result<Findings, Failure> {
    let (mut total, sums) = scan_records(connection)?;
    let mut findings = Findings::default();
    if format != Format::V1 {
        total.count_tables(connection)?;
        let stored = Total::stored(connection)?;
        findings.has_no_total = stored != Some(total);
        // A damaged key or version changes the total too, and is no reason to refuse the other records.
        if findings.has_no_total
            && stored.is_some()
            && !has_damaged_row(connection, "records", None)?
        {
            return Err(Failure::Mixed);
        }
    }
    findings.disagreement = disagreement(connection, &OF_LAYOUTS[0])?;
    for (index, sum) in OF_RECORDS.iter().zip(sums) {
        if findings.disagreement.is_none() && scan_index(connection, index)? != sum {
            let row = disagreement(connection, index)?;
            findings.disagreement = Some(row.unwrap_or_else(|| "a record".into()));
        }
    }
    Ok(findings)
}

pub(super) fn total(connection: &Connection) -> Result<Total, Failure> {
    let (mut total, _) = scan_records(connection)?;
    total.count_tables(connection).map(|()| total)
}

/// Whether a row of `records`, or of a copy of that table, fails its checksum. With an id, only that
/// row counts.
pub(super) fn has_damaged_row(
    connection: &Connection,
    table: &str,
    id: Option<i64>,
) -> Result<bool, Failure> {
    let condition = id.map(|id| format!("WHERE id = {id}")).unwrap_or_default();
    let query = format!("SELECT {} FROM {table} {condition}", Format::V2.selection());
    let (mut statement, mut layouts) = (connection.prepare(&query)?, Layouts::new(connection));
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let row = StoredRow::of(row);
        if !row.is_intact(layouts.get(row.layout_id())?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns the total, and the sum of hashes that each index should have.
fn scan_records(connection: &Connection) -> Result<(Total, [u64; OF_RECORDS.len()]), Failure> {
    let index_of = |column| INDEXED.iter().position(|&name| name == column).expect("it is listed");
    let plans = OF_RECORDS.each_ref().map(|index| {
        let condition = match index.members {
            Members::All => None,
            Members::Without(column) => Some((index_of(column), true)),
            Members::With(column) => Some((index_of(column), false)),
        };
        (Vec::from_iter(index.columns.iter().map(|column| index_of(column))), condition)
    });
    let query = format!("SELECT id, version, {} FROM records NOT INDEXED", INDEXED.join(", "));
    let mut statement = connection.prepare(&query)?;
    let (mut rows, mut total, mut sums) = (statement.query([])?, Total::default(), [0_u64; _]);
    while let Some(row) = rows.next()? {
        let (id, version): (i64, i64) = (row.get(0)?, row.get(1)?);
        let texts: [_; INDEXED.len()] = std::array::from_fn(|column| bytes(row, column + 2));
        total.count(texts[0], 0, version.cast_unsigned());
        let hashes = texts.map(xxh3_64);
        for (sum, (columns, condition)) in sums.iter_mut().zip(&plans) {
            if condition.is_none_or(|(column, is_empty)| texts[column].is_empty() == is_empty) {
                *sum = sum.wrapping_add(hash_entry(id, columns.iter().map(|&at| hashes[at])));
            }
        }
    }
    Ok((total, sums))
}

fn scan_index(connection: &Connection, index: &Index) -> Result<u64, Failure> {
    let mut statement = connection.prepare(&index.entries())?;
    let (mut rows, mut sum) = (statement.query([])?, 0_u64);
    while let Some(row) = rows.next()? {
        let hashes = (1..=index.columns.len()).map(|column| match row.get_ref(column) {
            Ok(ValueRef::Text(text)) => xxh3_64(text),
            // `quick_check` has verified that the table has only text.
            _ => 0,
        });
        sum = sum.wrapping_add(hash_entry(row.get(0)?, hashes));
    }
    Ok(sum)
}

fn hash_entry(id: i64, columns: impl Iterator<Item = u64>) -> u64 {
    columns.fold(id.cast_unsigned(), |hash, column| {
        xxh3_64([hash.to_le_bytes(), column.to_le_bytes()].as_flattened())
    })
}

/// Names a row whose index entry is wrong or missing. Slow, since it sorts the table and the index.
fn disagreement(connection: &Connection, index: &Index) -> Result<Option<String>, Failure> {
    let name = |row: &Row<'_>| {
        Ok(match index.table {
            "records" => {
                format!("the record {:?}", String::from_utf8_lossy(bytes(row, index.columns.len())))
            }
            _ => format!("layout {}", row.get::<_, i64>(0)?),
        })
    };
    match connection.query_row(&index.missing_entries(), [], name).optional()? {
        None => Ok(connection.query_row(&index.stray_entries(), [], name).optional()?),
        found => Ok(found),
    }
}

fn bytes<'a>(row: &'a Row<'_>, column: usize) -> &'a [u8] {
    row.get_ref(column).ok().and_then(|value| value.as_bytes().ok()).unwrap_or_default()
}
