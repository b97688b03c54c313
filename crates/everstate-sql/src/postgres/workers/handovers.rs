//! Writes and reads handovers.

use std::collections::BTreeMap;

use everstate::{
    place::Container,
    record::Epoch,
    store::{Checkpoint, Handover, Inbox, StoreError},
};
use tokio_postgres::{Row, types::Type};

use super::{
    lapse::{HOLDER, lapsed, sweep},
    leases::{self, LEASE},
    listener::{CHANNEL, HANDOVER},
};
use crate::{
    postgres::{
        Connection, Failure,
        cell::{Text, texts},
        connection::{Parameter, Statement},
    },
    row::{Cell, Cells},
};

/// Carries out all of a checkpoint but its saves and deletes, in one round trip.
pub(super) fn commit(
    connection: &Connection,
    worker: i64,
    checkpoint: &Checkpoint,
    number: u64,
) -> Result<(), Failure> {
    let number = number.cast_signed();
    let update = "UPDATE workers SET number = $2, committed_at = clock_timestamp() WHERE id = $1";
    let with: [Parameter<'_>; 2] = [(&worker, Type::INT8), (&number, Type::INT8)];
    let mut statements: Vec<Statement<'_>> = vec![(update, &with)];

    let keys = texts(checkpoint.received.iter().map(|(key, _)| &**key));
    let epochs = Vec::from_iter(checkpoint.received.iter().map(|(_, epoch)| i64::from(epoch.0)));
    let with: [Parameter<'_>; 2] = [(&keys, Type::TEXT_ARRAY), (&epochs, Type::INT8_ARRAY)];
    let finish = "DELETE FROM handovers USING unnest($1, $2) it (received, at)
        WHERE key = ANY(ARRAY[received]) AND epoch <= at";
    if !keys.is_empty() {
        statements.push((finish, &with));
    }

    let (release, releases) = (leases::release(), leases::releases(&checkpoint.released_leases));
    let mut with = Vec::from_iter(releases.iter().map(|array| (array as _, Type::TEXT_ARRAY)));
    with.push((&worker as _, Type::INT8));
    if !checkpoint.released_leases.is_empty() {
        statements.push((&release, &with));
    }

    let (sweep, add, columns) = (sweep(), add(), columns(&checkpoint.handovers));
    let with = Vec::from_iter(columns.iter().map(|(cells, kind)| (cells as _, kind.clone())));
    if !checkpoint.handovers.is_empty() {
        statements.extend([(&*sweep, &[][..]), (&add, &with)]);
    }
    connection.pipeline(&statements).map(drop)
}

/// A statement that adds the handovers in [`columns`], and wakes the workers that lease their containers.
fn add() -> String {
    format!(
        "WITH added AS (
            INSERT INTO handovers (key, epoch, scope_key, container_id, part_id, state, added_at)
            SELECT *, clock_timestamp() FROM unnest($1, $2, $3, $4, $5, $6)
            ON CONFLICT (key) DO UPDATE SET epoch = excluded.epoch, scope_key = excluded.scope_key,
                container_id = excluded.container_id, part_id = excluded.part_id,
                state = excluded.state, added_at = excluded.added_at
            RETURNING scope_key AS scope, container_id AS container
        )
        SELECT pg_notify('{CHANNEL}' || holder, '{HANDOVER}') FROM added, {LEASE} GROUP BY holder"
    )
}

fn columns(handovers: &[Handover]) -> [(Vec<Cell<'_>>, Type); 6] {
    let latest = BTreeMap::from_iter(handovers.iter().map(|handover| (&handover.key, handover)));
    let all = || latest.values().copied();
    let destination = |name: fn(&Container) -> &str| {
        let cells = all().map(|row| row.to.as_ref().map(name).map_or(Cell::Null, Cell::text));
        (cells.collect(), Type::TEXT_ARRAY)
    };
    [
        (texts(all().map(|row| &*row.key)), Type::TEXT_ARRAY),
        (all().map(|row| Cell::Integer(row.epoch.0.into())).collect(), Type::INT8_ARRAY),
        destination(Container::scope),
        destination(Container::id),
        destination(Container::part),
        (all().map(|row| Cell::Bytes(row.state.as_slice().into())).collect(), Type::BYTEA_ARRAY),
    ]
}

pub(in crate::postgres) fn read(
    connection: &Connection,
    worker: Option<i64>,
    inbox: Inbox<'_>,
) -> Result<Vec<Handover>, Failure> {
    let query = |condition: &str, with: Parameter<'_>| {
        let columns = "key, epoch, scope_key, container_id, part_id, state";
        let query = format!("SELECT {columns} FROM handovers WHERE {condition} ORDER BY key");
        connection.query(&query, &[with])?.iter().map(handover).collect()
    };
    match inbox {
        Inbox::Leased => query(&format!("{HOLDER} = $1"), (&worker, Type::INT8)),
        Inbox::Keys(keys) => {
            let keys = texts(keys.iter().map(String::as_str));
            query(&format!("key = ANY($1) AND NOT ({})", lapsed()), (&keys, Type::TEXT_ARRAY))
        }
        _ => Err(StoreError::backend("this everstate-sql cannot read such an inbox").into()),
    }
}

fn handover(row: &Row) -> Result<Handover, Failure> {
    let (key, mut cells) = Cells::of(row)?;
    let epoch = Epoch(cells.integer("epoch")?);
    let to = match (row.try_get(2)?, row.try_get(3)?, row.try_get(4)?) {
        (Some(Text(scope)), Some(Text(id)), Some(Text(part))) => {
            Some(Container::from_ids(&scope, &id, &part))
        }
        _ => None,
    };
    Ok(Handover::new(key, epoch, to, row.try_get(5)?))
}
