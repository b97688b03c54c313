//! Applies writes subject to the epoch rules, with one statement for each batch of keys.
//!
//! Each batch [looks its keys up](super::states), decides in memory and writes the outcome.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, HashSet},
    iter, ptr,
};

use everstate::{
    record::{Epoch, Record},
    store::{
        Checkpoint, Claim, Imported, KeyState, Stamp, StoreError,
        journal::{Folded, Tails},
    },
};
use tokio_postgres::types::Type;

use super::{
    Connection, Failure,
    cell::texts,
    connection::Parameter,
    rows::{LayoutIds, Rows, sorted_places},
    states::States,
    tables::Postgres,
    writing::Writing,
};
use crate::{
    journal::within,
    row::{self, BATCH_KEYS, Cell, RecordClaim, Records, TOMBSTONE, checksum, next_batch},
};

pub(super) fn claim(
    writing: Writing<'_>,
    tails: &mut Tails,
    claims: &[Claim<'_>],
) -> Result<Vec<Epoch>, Failure> {
    let granted = claim_unchanged(writing, claims)?;
    let others = iter::zip(claims, &granted).filter(|(_, epoch)| epoch.is_none());
    let others = Vec::from_iter(others.map(|(claim, _)| *claim));
    let mut read = Vec::from_iter(
        others.iter().filter(|claim| claim.seen.is_some()).map(|claim| claim.key.to_owned()),
    );
    read.sort_unstable();
    within(&mut Postgres::new(writing), tails, |transaction| transaction.settle_all(&read))?;
    let mut decided = look_up_and_claim(writing, &others)?.into_iter();
    Ok(granted.into_iter().filter_map(|epoch| epoch.or_else(|| decided.next())).collect())
}

/// Claims the records that are unchanged since they were read and have no tail, with no look-up first. Returns the new epoch of
/// each claim that was granted.
fn claim_unchanged(
    writing: Writing<'_>,
    claims: &[Claim<'_>],
) -> Result<Vec<Option<Epoch>>, Failure> {
    let sql = format!(
        "WITH done AS (
            UPDATE records SET epoch = seen.epoch + 1, holder = $4, {}
            FROM unnest($1, $2, $3) WITH ORDINALITY seen (key, epoch, version, place)
            WHERE records.key = ANY(ARRAY[seen.key])
                AND records.epoch = seen.epoch AND records.version = seen.version
                AND (journal_writer IS NULL OR NOT EXISTS
                    (SELECT FROM journal WHERE writer = journal_writer AND point > journal_point))
            RETURNING place
        ) SELECT array_agg(place) FROM done",
        checksum::claimed("seen.epoch", "seen.epoch + 1")
    );
    let mut granted = vec![None; claims.len()];
    for batch in RecordClaim::sorted(claims).chunks(BATCH_KEYS) {
        let keys = texts(batch.iter().map(|claim| claim.key));
        let (epochs, versions): (Vec<_>, Vec<_>) =
            batch.iter().map(|claim| (claim.epoch, claim.version)).unzip();
        let with: [Parameter<'_>; 4] = [
            (&keys, Type::TEXT_ARRAY),
            (&epochs, Type::INT8_ARRAY),
            (&versions, Type::INT8_ARRAY),
            (&writing.holder, Type::INT8),
        ];
        let rows = writing.connection.query(&sql, &with);
        let rows = rows.map_err(|failure| failure.writing(batch[0].key, batch.len()))?;
        let done = sorted_places(&rows)?;
        for (place, claim) in (1..).zip(batch) {
            granted[claim.index] = done.binary_search(&place).is_ok().then_some(claim.new_epoch);
        }
    }
    Ok(granted)
}

fn look_up_and_claim(writing: Writing<'_>, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, Failure> {
    let connection = writing.connection;
    let mut epochs = Vec::with_capacity(claims.len());
    for claims in claims.chunks(BATCH_KEYS) {
        let mut states = States::find(writing, claims.iter().map(|claim| claim.key))?;
        let (mut raised, mut vacant) = (BTreeMap::new(), BTreeMap::new());
        for claim in claims {
            let new = states.of(claim.key).claim(claim)?;
            states.claimant(claim.key).map_or(Ok(()), |name| claim.yield_to(name))?;
            let state = states.of(claim.key);
            if let KeyState::Record { epoch, .. } = state {
                *epoch = new;
                raised.insert(claim.key, i64::from(new.0));
            } else {
                *state = KeyState::Claimed(new);
                vacant.insert(claim.key, (new, *state));
            }
            epochs.push(new);
        }
        let sql = format!(
            "UPDATE records SET epoch = new.epoch, holder = $3, {}
            FROM unnest($2, $1) new (epoch, key) WHERE records.key = ANY(ARRAY[new.key])",
            checksum::claimed("records.epoch", "new.epoch")
        );
        let new = Vec::from_iter(raised.values());
        let with: [Parameter<'_>; 2] = [(&new, Type::INT8_ARRAY), (&writing.holder, Type::INT8)];
        for_keys(connection, &sql, raised.keys().copied(), &with)?;
        mark(connection, &vacant, writing.holder)?;
    }
    Ok(epochs)
}

pub(super) fn hold(writing: Writing<'_>, keys: &[String]) -> Result<(), Failure> {
    set_holder(writing, keys, "holder IS DISTINCT FROM $2", "$2")
}

pub(super) fn release(writing: Writing<'_>, keys: &[String]) -> Result<(), Failure> {
    set_holder(writing, keys, "holder = $2", "NULL")
}

/// Changes the holder of the records that meet a condition. `$2` is this writer's id as a holder.
fn set_holder(
    writing: Writing<'_>,
    keys: &[String],
    condition: &str,
    holder: &str,
) -> Result<(), Failure> {
    let sql = format!(
        "UPDATE records SET holder = {holder} WHERE key = ANY(ARRAY(
            SELECT key FROM records WHERE key = ANY($1) AND {condition} ORDER BY key FOR UPDATE))"
    );
    keys.chunks(BATCH_KEYS).try_for_each(|keys| {
        let keys = keys.iter().map(String::as_str);
        for_keys(writing.connection, &sql, keys, &[(&writing.holder, Type::INT8)])
    })
}

/// `rest` writes what else the checkpoint has. It runs before the point is taken, which holds other commits up.
pub(super) fn commit(
    writing: Writing<'_>,
    tails: &mut Tails,
    checkpoint: &Checkpoint,
    rest: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    let database = &mut Postgres::new(writing);
    let recorder = within(database, tails, |transaction| transaction.commit(checkpoint))?;
    rest()?;
    within(database, tails, |transaction| recorder.finish(transaction, Some(checkpoint)).map(drop))
}

pub(super) fn fold(writing: Writing<'_>, rows: &[Folded<'_>]) -> Result<(), Failure> {
    let (mut layouts, mut by_writer) = (LayoutIds::default(), BTreeMap::<_, Vec<_>>::new());
    layouts.learn(writing.connection, rows.iter().filter_map(|row| row.record.layout.as_ref()))?;
    rows.iter().for_each(|row| by_writer.entry(row.link.writer).or_default().push(row));
    for rows in by_writer.into_values() {
        let writing = Writing { link: Some(rows[0].link), ..writing };
        let mut records = rows.iter().map(|row| Ok(row.record));
        while let batch @ [_, ..] = &next_batch(&mut records)?[..] {
            Rows::new(
                batch.iter().map(|&record| (record, Stamp::of(record))),
                &layouts,
                writing.link,
            )
            .fold(writing)?;
        }
    }
    Ok(())
}

pub(super) fn save_and_delete(
    writing: Writing<'_>,
    saves: &[Record],
    deletes: &[(String, Epoch)],
) -> Result<(), Failure> {
    let connection = writing.connection;
    let mut layouts = LayoutIds::default();
    let rest = resave(writing, saves, &mut layouts)?;
    save(writing, rest.into_iter().map(Ok), layouts, |state, record| state.save(record).map(Some))?;
    for deletes in deletes.chunks(BATCH_KEYS) {
        let mut states = States::find(writing, deletes.iter().map(|(key, _)| &**key))?;
        let mut tombstones = BTreeMap::new();
        for (key, epoch) in deletes {
            let state = states.of(key);
            *state = state.delete(key, *epoch)?;
            tombstones.insert(&**key, (*epoch, *state));
        }
        let sql = "DELETE FROM records WHERE key = ANY($1)";
        for_keys(connection, sql, tombstones.keys().copied(), &[])?;
        mark(connection, &tombstones, None)?;
    }
    Ok(())
}

pub(super) fn import(writing: Writing<'_>, records: Records<'_>) -> Result<Imported, Failure> {
    save(Writing { holder: None, ..writing }, records, LayoutIds::default(), KeyState::import)
}

pub(super) fn purge(writing: Writing<'_>) -> Result<(), Failure> {
    let sql = "DELETE FROM vacant_keys WHERE kind = $1";
    writing.connection.query(sql, &[(&TOMBSTONE, Type::TEXT)]).map(drop)
}

/// Updates the existing records that accept the save, with no look-up first. Returns the others, in order.
fn resave<'r>(
    writing: Writing<'_>,
    saves: &'r [Record],
    layouts: &mut LayoutIds,
) -> Result<Vec<&'r Record>, Failure> {
    let mut sorted = Vec::from_iter(saves);
    sorted.sort_by_key(|record| &record.key);
    let stamps = sorted.iter().map(|record| KeyState::Unknown.save(record));
    // A statement can write a row only once.
    let has_repeats = sorted.array_windows().any(|[a, b]| a.key == b.key);
    let (Ok(stamps), false) = (stamps.collect::<Result<Vec<_>, _>>(), has_repeats) else {
        return Ok(saves.iter().collect());
    };
    let (mut records, mut stamps) = (sorted.into_iter().map(Ok), stamps.into_iter());
    let mut done = HashSet::new();
    loop {
        let batch = next_batch(&mut records)?;
        layouts.learn(writing.connection, batch.iter().filter_map(|save| save.layout.as_ref()))?;
        let rows = Rows::new(batch.iter().copied().zip(&mut stamps), layouts, writing.link);
        let missed = rows.update(writing)?;
        let is_done = |&(ordinal, _): &(i64, _)| missed.binary_search(&ordinal).is_err();
        let updated = (1..).zip(&batch).filter(is_done);
        done.extend(updated.map(|(_, record)| ptr::from_ref::<Record>(record)));
        // New records come in runs, so stop once half of a batch has missed. An empty batch stops too.
        if 2 * missed.len() >= batch.len() {
            return Ok(saves.iter().filter(|&save| !done.contains(&ptr::from_ref(save))).collect());
        }
    }
}

/// Writes each record for which `decide` returns a `Stamp`.
fn save<R: Borrow<Record>>(
    writing: Writing<'_>,
    records: impl Iterator<Item = Result<R, StoreError>>,
    mut layouts: LayoutIds,
    decide: impl Fn(KeyState, &Record) -> Result<Option<Stamp>, StoreError>,
) -> Result<Imported, Failure> {
    let connection = writing.connection;
    let mut records = records.fuse();
    let mut counts = Imported::default();
    loop {
        let batch = next_batch(&mut records)?;
        if batch.is_empty() {
            return Ok(counts);
        }
        let batch = batch.iter().map(R::borrow);
        let mut states = States::find(writing, batch.clone().map(|record| &*record.key))?;
        // An import can have a key twice, and a statement can write a row only once.
        let mut saves = BTreeMap::new();
        let mut filled = Vec::new();
        for record in batch {
            let Some(stamp) = decide(*states.of(&record.key), record)? else {
                counts.stale += 1;
                continue;
            };
            if states.is_marked(&record.key) {
                filled.push(&*record.key);
            }
            *states.of(&record.key) =
                KeyState::Record { epoch: record.epoch, version: stamp.version };
            saves.insert(&*record.key, (record, stamp));
            counts.imported += 1;
        }
        for_keys(connection, "DELETE FROM vacant_keys WHERE key = ANY($1)", filled, &[])?;
        layouts.learn(connection, saves.values().filter_map(|(save, _)| save.layout.as_ref()))?;
        Rows::new(saves.into_values(), &layouts, writing.link).upsert(writing)?;
    }
}

/// Writes claims or tombstones to `vacant_keys`. `worker` is stored as the claimant.
fn mark(
    connection: &Connection,
    keys: &BTreeMap<&str, (Epoch, KeyState)>,
    worker: Option<i64>,
) -> Result<(), Failure> {
    let sql =
        "INSERT INTO vacant_keys (key, epoch, kind, worker) SELECT *, $4 FROM unnest($1, $2, $3)
        ON CONFLICT (key) DO UPDATE
        SET epoch = excluded.epoch, kind = excluded.kind, worker = excluded.worker";
    let (epochs, kinds): (Vec<_>, Vec<_>) =
        keys.values().map(|&(epoch, state)| (i64::from(epoch.0), row::vacant_kind(state))).unzip();
    let columns: [Parameter<'_>; 3] =
        [(&epochs, Type::INT8_ARRAY), (&kinds, Type::TEXT_ARRAY), (&worker, Type::INT8)];
    for_keys(connection, sql, keys.keys().copied(), &columns)
}

/// Runs a statement whose first parameter is an array of keys, unless there are none.
fn for_keys<'a>(
    connection: &Connection,
    sql: &str,
    keys: impl IntoIterator<Item = &'a str>,
    others: &[Parameter<'_>],
) -> Result<(), Failure> {
    let keys = texts(keys);
    let Some(Cell::Text(first)) = keys.first() else {
        return Ok(());
    };
    let parameters = [&[(&keys as _, Type::TEXT_ARRAY)], others].concat();
    let outcome = connection.query(sql, &parameters);
    outcome.map(drop).map_err(|failure| failure.writing(first, keys.len()))
}
