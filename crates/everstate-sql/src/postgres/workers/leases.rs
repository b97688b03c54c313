//! Takes and releases leases. A lease whose worker has no row in `workers` is free.

use std::collections::{BTreeMap, BTreeSet};

use everstate::place::Container;
use tokio_postgres::types::Type;

use super::{
    lapse,
    listener::{CHANNEL, LEASES},
};
use crate::{
    postgres::{
        Connection, Failure,
        cell::{Text, texts},
        connection::Parameter,
    },
    row::Cell,
};

/// The lease on the container in the columns `scope` and `container`. The offset makes it a look-up
/// by key: statistics from when the table was empty would otherwise have it scanned for each one.
pub(super) const LEASE: &str = "LATERAL (
    SELECT ctid AS address, worker AS holder FROM leases
    WHERE scope_key = scope AND container_id = container OFFSET 0
) lease";

/// Takes the free leases. Returns the name of each container's worker, or `None` where that is the caller.
pub(super) fn take(
    connection: &Connection,
    worker: i64,
    containers: &[Container],
) -> Result<Vec<Option<String>>, Failure> {
    // Every worker inserts in the same order, so that two that want the same leases do not deadlock.
    let sorted = Vec::from_iter(BTreeSet::from_iter(containers));
    let [scopes, ids, parts] = [Container::scope, Container::id, Container::part]
        .map(|name| texts(sorted.iter().map(|container| name(container))));
    let with: [Parameter<'_>; 4] = [
        (&scopes, Type::TEXT_ARRAY),
        (&ids, Type::TEXT_ARRAY),
        (&parts, Type::TEXT_ARRAY),
        (&worker, Type::INT8),
    ];
    // Deciding this in the insert would misjudge a worker that joined after the statement began.
    let free = format!(
        "DELETE FROM leases WHERE ctid = ANY(ARRAY(
            SELECT address FROM unnest($1, $2) it (scope, container), {LEASE}
            WHERE NOT EXISTS (SELECT FROM workers WHERE id = holder)))"
    );
    let insert = "INSERT INTO leases (scope_key, container_id, part_id, worker)
        SELECT *, $4 FROM unnest($1, $2, $3) ON CONFLICT DO NOTHING";
    let holders = format!(
        "SELECT id, name FROM unnest($1, $2) WITH ORDINALITY it (scope, container, place), {LEASE}
        JOIN workers ON id = holder ORDER BY place"
    );
    let rows = connection.pipeline(&[
        (&lapse::sweep(), &[]),
        (&free, &with[..2]),
        (insert, &with),
        (&holders, &with[..2]),
    ])?;
    if rows.len() != sorted.len() {
        // A worker released a lease between the statements.
        return Err(Failure::Contended);
    }
    let mut names = BTreeMap::new();
    for (container, row) in sorted.into_iter().zip(rows) {
        let Text(name) = row.try_get(1)?;
        names.insert(container, (row.try_get::<_, i64>(0)? != worker).then_some(name));
    }
    Ok(containers.iter().map(|container| names[container].clone()).collect())
}

/// A statement that releases leases of the worker `$4`, and wakes the workers that get them. The other
/// parameters are the [`releases`].
pub(super) fn release() -> String {
    format!(
        "WITH released AS MATERIALIZED (
            SELECT address, (
                SELECT id FROM workers JOIN heartbeats ON worker = id
                WHERE name = it.heir AND expires_at > clock_timestamp()
            ) AS heir FROM unnest($1, $2, $3) it (scope, container, heir), {LEASE}
            WHERE holder = $4
        ), dropped AS (
            DELETE FROM leases WHERE ctid = ANY(ARRAY(SELECT address FROM released WHERE heir IS NULL))
        ), given AS (
            UPDATE leases SET worker = heir FROM released WHERE ctid = address AND heir IS NOT NULL
            RETURNING worker
        )
        SELECT pg_notify('{CHANNEL}' || worker, '{LEASES}') FROM given GROUP BY worker"
    )
}

/// Arrays of the scopes, the ids and the receiving workers. Of a repeated container, the first entry counts.
pub(super) fn releases(releases: &[(Container, Option<String>)]) -> [Vec<Cell<'_>>; 3] {
    let heirs =
        BTreeMap::from_iter(releases.iter().rev().map(|(container, heir)| (container, heir)));
    [
        texts(heirs.keys().map(|container| container.scope())),
        texts(heirs.keys().map(|container| container.id())),
        heirs.values().map(|heir| heir.as_deref().map_or(Cell::Null, Cell::text)).collect(),
    ]
}
