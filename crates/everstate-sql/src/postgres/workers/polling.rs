//! Polls for changes that concern a worker, where a pooler rules out notifications.

use std::time::Duration;

use everstate::store::News;
use tokio_postgres::types::Type;

use crate::postgres::{Connection, Failure};

/// The time between two polls.
pub(super) const INTERVAL: Duration = Duration::from_millis(50);

const QUERY: &str = "SELECT
    (SELECT bit_xor(id) FROM workers),
    (SELECT bit_xor(hashtextextended(container_id, hashtextextended(scope_key, 0)))
        FROM leases WHERE worker = $1),
    (SELECT bit_xor(hashtextextended(key, epoch)) FROM handovers WHERE $1 = (
        SELECT worker FROM leases
        WHERE leases.scope_key = handovers.scope_key AND leases.container_id = handovers.container_id))";

/// Hashes of the rows that concern one worker. Each is `None` while there are no such rows.
#[derive(Default)]
pub(super) struct Summary {
    workers: Option<i64>,
    leases: Option<i64>,
    handovers: Option<i64>,
}

impl Summary {
    /// Reads the summary again, and returns what has changed.
    pub(super) fn refresh(
        &mut self,
        connection: &Connection,
        worker: i64,
    ) -> Result<Vec<News>, Failure> {
        let mut news = Vec::new();
        for row in connection.query(QUERY, &[(&worker, Type::INT8)])? {
            let (workers, leases, handovers) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
            if (workers, leases) != (self.workers, self.leases) {
                news.push(News::Leases);
            }
            if handovers != self.handovers {
                news.push(News::Handover);
            }
            *self = Self { workers, leases, handovers };
        }
        Ok(news)
    }
}
