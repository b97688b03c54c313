//! The fence: the row in `writer`, which every writing transaction checks and locks first.
//!
//! A new writer puts its token there, and so has to wait for the end of any transaction that has passed the
//! check. The row also counts the writer's transactions, which shows whether one whose reply was lost has
//! committed.

use everstate::{record::Epoch, store::StoreError};
use tokio_postgres::{error::SqlState, types::Type};

use super::{Connection, Failure, Settings, settings::lock_key};

#[derive(Debug, Clone, Copy)]
pub(super) struct Token {
    /// Random, so that it cannot recur in a world that was dropped and created again.
    id: i64,
    /// The count of the world's writers, up to this one.
    term: i64,
}

impl Token {
    pub(super) fn new() -> Self {
        Self { id: fastrand::i64(1..), term: 0 }
    }

    pub(super) fn id(self) -> i64 {
        self.id
    }

    /// Records that this writer has closed, so that nobody need wait to see whether it comes back.
    pub(super) fn resign(self, connection: &Connection) -> Result<(), Failure> {
        let sql = "UPDATE writer SET token = 0 WHERE token = $1";
        connection.query(sql, &[(&self.id, Type::INT8)]).map(drop)
    }

    /// Ends this writer's previous connection, and marks the new one as this writer's. The server may not
    /// know that the previous connection is dead, and it may have the row locked.
    pub(super) fn adopt(
        self,
        connection: &mut Connection,
        settings: &Settings,
    ) -> Result<(), Failure> {
        end_connections(connection, self.id)?;
        connection.mark(self.id)?;
        connection.mark(lock_key("work", settings))
    }

    /// Makes this the world's writer, if the transaction commits.
    pub(super) fn install(&mut self, connection: &Connection) -> Result<(), Failure> {
        let sql = "UPDATE writer SET token = $1, term = term + 1, writes = 1 RETURNING term";
        let rows = connection.query(sql, &[(&self.id, Type::INT8)])?;
        let row = rows.first().ok_or_else(|| Failure::Damaged("writer has no row".into()))?;
        self.term = row.try_get(0)?;
        Ok(())
    }

    /// Whether an [`install`](Self::install) that lost its reply was committed. Fails if another writer has
    /// taken over since, which leaves no way to tell.
    pub(super) fn was_installed(
        self,
        connection: &Connection,
        settings: &Settings,
    ) -> Result<bool, Failure> {
        let (id, term) = current(connection, "SELECT token, term FROM writer FOR UPDATE")?;
        match id == self.id || term < self.term {
            true => Ok(id == self.id),
            false => Err(self.stale(term, settings, REPLACED)),
        }
    }

    /// Locks the row, and counts this transaction. Returns how many were committed before it.
    pub(super) fn pass(self, connection: &Connection, settings: &Settings) -> Result<i64, Failure> {
        let sql = "UPDATE writer SET writes = writes + 1 WHERE token = $1 RETURNING writes - 1";
        match connection.query(sql, &[(&self.id, Type::INT8)])?.first() {
            Some(row) => Ok(row.try_get(0)?),
            None => Err(self.stale(current(connection, CURRENT)?.1, settings, REPLACED)),
        }
    }

    /// Fails if this is no longer the world's writer. Locks nothing.
    pub(super) fn check(self, connection: &Connection, settings: &Settings) -> Result<(), Failure> {
        match current(connection, CURRENT)? {
            (id, _) if id == self.id => Ok(()),
            (_, term) => Err(self.stale(term, settings, REPLACED)),
        }
    }

    /// The error for a stored transaction count that does not match the writer's. Later checkpoints contain
    /// only what changed, so on top of an earlier state they would make a world that never existed.
    pub(super) fn rewound(self, settings: &Settings) -> Failure {
        self.stale(self.term, settings, REWOUND)
    }

    /// The error that stops a session, with terms as its epochs. It has no field for the cause, which is logged.
    fn stale(self, term: i64, settings: &Settings, cause: &str) -> Failure {
        tracing::error!("{settings} {cause}, so this writer can save no more");
        let [offered, stored] =
            [self.term, term].map(|term| Epoch(term.try_into().unwrap_or(u32::MAX)));
        StoreError::Stale { key: format!("world {}", settings.world), offered, stored }.into()
    }
}

const CURRENT: &str = "SELECT token, term FROM writer";

pub(super) const REWOUND: &str =
    "has lost commits, as it would in a restore or a failover to a lagging standby";

const REPLACED: &str = "has been taken over by another writer";

fn current(connection: &Connection, query: &str) -> Result<(i64, i64), Failure> {
    match connection.query(query, &[])?.first() {
        Some(row) => Ok((row.try_get(0)?, row.try_get(1)?)),
        None => Ok((0, 0)),
    }
}

/// Leaves the world with no sole writer, if the transaction commits. The row's lock also makes workers
/// join one at a time, and never amid a writer's takeover.
pub(super) fn clear_writer(connection: &Connection) -> Result<(), Failure> {
    connection.run("UPDATE writer SET token = 0, term = term + (token <> 0)::integer")
}

/// Ends the connections of earlier writers, one of which may have frozen inside a transaction. The
/// caller has the hold, or keeps it from being taken.
pub(super) fn evict(connection: &Connection, settings: &Settings) -> Result<(), Failure> {
    end_connections(connection, lock_key("work", settings))
}

/// The advisory locks in this database whose key is the first parameter.
pub(super) const LOCKS: &str = "pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

/// Ends the other connections to this database that have an advisory lock with this key.
pub(super) fn end_connections(connection: &Connection, key: i64) -> Result<(), Failure> {
    let sql =
        format!("SELECT pg_terminate_backend(pid, 500) FROM {LOCKS} AND pid <> pg_backend_pid()");
    match connection.query(&sql, &[(&key, Type::INT8)]) {
        // The connections belong to another role. If one has the row locked, the wait for it will time out.
        Err(Failure::Postgres(error))
            if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) =>
        {
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}
