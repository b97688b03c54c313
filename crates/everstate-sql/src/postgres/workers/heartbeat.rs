//! Renews a worker's lease time, on a connection that does nothing else.

use std::{sync::Arc, time::Duration};

use everstate::store::{Heartbeat, Roster, StoreError};
use tokio_postgres::types::Type;

use super::{Membership, roster};
use crate::{
    postgres::{Connection, Failure, Settings, retry_if_lost},
    row::Cell,
};

/// However short the lease, a request or a login gets this long.
const LEAST_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct PostgresHeartbeat {
    settings: Settings,
    life: Arc<Membership>,
    connection: Option<Connection>,
}

impl PostgresHeartbeat {
    pub(super) fn open(settings: &Settings, life: &Arc<Membership>) -> Result<Self, Failure> {
        let mut connection = connect(settings)?;
        // A request that hangs, and then a login that hangs, take at most one lease together.
        let settings = settings.within((life.lease / 2).max(LEAST_TIMEOUT));
        connection.set_timeout(settings.request_timeout);
        Ok(Self { settings, life: life.clone(), connection: Some(connection) })
    }

    fn attempt(&mut self, note: &str) -> Result<Roster, Failure> {
        let connection = Connection::reuse(&mut self.connection, || connect(&self.settings))?;
        // The update commits by itself, so a client that freezes while reading the roster keeps no lock.
        let sql = "UPDATE heartbeats
            SET note = $2, expires_at = clock_timestamp() + $3 * interval '1 microsecond'
            WHERE worker = $1 AND expires_at > clock_timestamp() RETURNING worker";
        let (note, lease) = (Cell::text(note), self.life.lease_micros());
        let with =
            [(&self.life.id as _, Type::INT8), (&note as _, Type::TEXT), (&lease as _, Type::INT8)];
        if connection.query(sql, &with)?.is_empty() {
            return Err(self.life.end().into());
        }
        roster::read(connection)
    }
}

/// A renewal does not wait for synchronous standbys, or every worker would lose its lease while one
/// restarts. A failover can then only shorten a lease, and each write checks the lease for itself.
fn connect(settings: &Settings) -> Result<Connection, Failure> {
    let mut connection = Connection::open(settings)?;
    connection.set("synchronous_commit = local")?;
    Ok(connection)
}

impl Heartbeat for PostgresHeartbeat {
    fn renew(&mut self, note: &str) -> Result<Roster, StoreError> {
        self.life.check()?;
        retry_if_lost(|| self.attempt(note)).map_err(|failure| failure.at(&self.settings))
    }
}
