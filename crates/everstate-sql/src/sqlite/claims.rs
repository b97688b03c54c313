//! Claims the records that are unchanged since they were read, which is the usual case of a claim.

use everstate::{record::Epoch, store::Claim};
use rusqlite::{CachedStatement, Connection, types::ValueRef};

use super::Failure;
use crate::row::{RecordClaim, checksum};

/// A run of fewer records suggests that the keys are scattered.
const SHORT_RUN: usize = 8;

/// How many records are claimed singly after a short run, before the next look for a run.
const SINGLES: usize = 32;

/// Returns the new epoch of each claim that was granted. The caller decides the others by `KeyState::claim`.
///
/// Entities that were spawned together have consecutive keys. One statement claims such a **run**: records
/// that are unchanged, and have no other record between them.
pub(super) fn claim_unchanged(
    connection: &Connection,
    claims: &[Claim<'_>],
    holder: Option<i64>,
) -> Result<Vec<Option<Epoch>>, Failure> {
    let (sorted, mut epochs) = (RecordClaim::sorted(claims), vec![None; claims.len()]);
    let mut records = connection
        .prepare_cached("SELECT key, epoch, version FROM records WHERE key >= ?1 ORDER BY key")?;
    let mut raise_run = connection.prepare_cached(&raise_epoch("key BETWEEN ?2 AND ?3"))?;
    let mut raise_one =
        connection.prepare_cached(&raise_epoch("key = ?2 AND epoch = ?3 AND version = ?4"))?;
    let mut rest = &sorted[..];
    while !rest.is_empty() {
        let (run, others) = rest.split_at(run_length(&mut records, rest)?);
        if let (Some(first), Some(last)) = (run.first(), run.last())
            && raise_run.execute((holder, first.key, last.key))? != run.len()
        {
            return Err(Failure::Damaged("an index differs from its table".into()));
        }
        for claim in run {
            epochs[claim.index] = Some(claim.new_epoch);
        }
        let count = if run.len() < SHORT_RUN { SINGLES.min(others.len()) } else { 0 };
        for claim in &others[..count] {
            if raise_one.execute((holder, claim.key, claim.epoch, claim.version))? == 1 {
                epochs[claim.index] = Some(claim.new_epoch);
            }
        }
        rest = &others[count..];
    }
    Ok(epochs)
}

/// Counts the claims at the start of `claims` that make a run.
fn run_length(
    records: &mut CachedStatement<'_>,
    claims: &[RecordClaim<'_>],
) -> Result<usize, Failure> {
    let (mut rows, mut length) = (records.query([claims[0].key])?, 0);
    while let Some(claim) = claims.get(length)
        && let Some(row) = rows.next()?
        && row.get_ref(0)? == ValueRef::Text(claim.key.as_bytes())
        && row.get_ref(1)? == ValueRef::Integer(claim.epoch)
        && row.get_ref(2)? == ValueRef::Integer(claim.version)
    {
        length += 1;
    }
    Ok(length)
}

/// A statement that gives the rows which meet a condition their next epoch, and the holder `?1`.
///
/// `OR FAIL` spares SQLite a copy of each page, with which to undo this statement alone. A failure rolls the
/// whole transaction back.
pub(super) fn raise_epoch(condition: &str) -> String {
    let claimed = checksum::claimed("epoch", "epoch + 1");
    format!(
        "UPDATE OR FAIL records SET epoch = epoch + 1, holder = ?1, {claimed}
        WHERE {condition}"
    )
}
