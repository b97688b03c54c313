//! Tells from the hold and the heartbeats who is running a world in PostgreSQL.

use everstate::store::StoreError;
use tokio_postgres::types::Type;

use super::{
    Connection, Failure, PostgresStore, Settings,
    cell::{Text, texts},
    hold,
};
use crate::watch::{Presence, Watch};

const HOLDER: &str = "SELECT EXISTS (SELECT FROM writer WHERE token = holder), (
        SELECT name FROM workers JOIN heartbeats ON worker = id
        WHERE id = holder AND expires_at > clock_timestamp()
    ) FROM records WHERE key = ANY($1)";

impl Watch for PostgresStore {
    fn server(&mut self) -> Result<Presence, StoreError> {
        let settings = self.settings.clone();
        self.query(|connection| server(connection, &settings))
    }

    fn holder(&mut self, key: &str) -> Result<Presence, StoreError> {
        let settings = self.settings.clone();
        self.query(|connection| {
            let rows = connection.query(HOLDER, &[(&texts([key]), Type::TEXT_ARRAY)])?;
            let Some(row) = rows.first() else { return Ok(Presence::Nobody) };
            match (row.try_get(0)?, row.try_get(1)?) {
                (true, _) => server(connection, &settings),
                (false, Some(Text(name))) => Ok(Presence::Worker(name)),
                (false, None) => Ok(Presence::Nobody),
            }
        })
    }
}

fn server(connection: &Connection, settings: &Settings) -> Result<Presence, Failure> {
    if hold::is_taken(connection, settings)? {
        return Ok(Presence::Server);
    }
    // A writer that has closed has no token, and even a standby sees that.
    let may_live = "SELECT FROM writer WHERE token <> 0 AND pg_is_in_recovery()";
    match connection.query(may_live, &[])?.is_empty() {
        true => Ok(Presence::Nobody),
        false => Ok(Presence::Unknown),
    }
}
