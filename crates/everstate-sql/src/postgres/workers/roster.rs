//! Reads the live workers, from one snapshot.

use std::{iter, time::Duration};

use everstate::{
    place::Container,
    store::{Member, Roster},
};
use tokio_postgres::Row;

use crate::postgres::{Connection, Failure, cell::Text};

/// With no workers, the result is one row with only the time. Times are in microseconds.
const QUERY: &str = "SELECT (extract(epoch FROM moment) * 1e6)::bigint, name, note,
        (extract(epoch FROM expires_at - moment) * 1e6)::bigint,
        (extract(epoch FROM moment - committed_at) * 1e6)::bigint, held.*
    FROM clock_timestamp() moment
    LEFT JOIN (workers JOIN heartbeats ON worker = id) ON expires_at > moment,
    LATERAL (
        SELECT array_agg(scope_key), array_agg(container_id), array_agg(part_id)
        FROM leases WHERE leases.worker = id
    ) held";

pub(in crate::postgres) fn read(connection: &Connection) -> Result<Roster, Failure> {
    let mut roster = Roster::default();
    for row in connection.query(QUERY, &[])? {
        roster.now = micros(row.try_get(0)?);
        if let Some(Text(name)) = row.try_get(1)? {
            roster.workers.push(member(name, &row)?);
        }
    }
    roster.workers.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(roster)
}

fn member(name: String, row: &Row) -> Result<Member, Failure> {
    let mut member = Member::default();
    member.name = name;
    member.note = row.try_get::<_, Text>(2)?.0;
    member.time_left = micros(row.try_get(3)?);
    member.checkpoint_age = row.try_get::<_, Option<_>>(4)?.map(micros);
    let texts = |index| row.try_get::<_, Option<Vec<Text>>>(index).map(Option::unwrap_or_default);
    for ((scope, id), part) in iter::zip(texts(5)?, texts(6)?).zip(texts(7)?) {
        member.leases.push(Container::from_ids(&scope.0, &id.0, &part.0));
    }
    member.leases.sort();
    Ok(member)
}

/// A negative count, from a clock that was set back, becomes zero.
fn micros(count: i64) -> Duration {
    Duration::from_micros(count.try_into().unwrap_or(0))
}
