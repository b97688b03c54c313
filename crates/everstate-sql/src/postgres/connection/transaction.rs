//! Begins and ends transactions.

use std::time::Duration;

use super::Connection;
use crate::postgres::Failure;

/// A transaction that writes.
pub(in crate::postgres) const BEGIN: Begin = Begin::new("READ COMMITTED READ WRITE");

#[derive(Clone, Copy)]
pub(in crate::postgres) struct Begin {
    mode: &'static str,
    idle_limit: Option<Duration>,
}

impl Begin {
    /// The mode that a statement outside a transaction would get.
    pub(super) const PLAIN: Self = Self::new("READ COMMITTED");

    /// `mode` is an isolation level, which an access mode may follow.
    pub(in crate::postgres) const fn new(mode: &'static str) -> Self {
        Self { mode, idle_limit: None }
    }

    /// Has the server end the connection if the client is silent for this long inside the transaction.
    pub(in crate::postgres) const fn idle_limit(self, limit: Duration) -> Self {
        Self { idle_limit: Some(limit), ..self }
    }

    /// The mode is set by a separate statement. A `BEGIN` that failed would leave no transaction, and what
    /// was sent along with it would then run without the preamble.
    pub(super) fn sql(self, preamble: &str) -> String {
        let mut sql = format!("BEGIN; SET TRANSACTION ISOLATION LEVEL {}; {preamble}", self.mode);
        if let Some(limit) = self.idle_limit {
            let millis = limit.as_millis().min(i32::MAX as u128);
            sql += &format!("SET LOCAL idle_in_transaction_session_timeout = {millis}");
        }
        sql
    }
}

/// An open transaction, which rolls back unless it is committed.
pub(in crate::postgres) struct Transaction<'a>(Option<&'a Connection>);

impl<'a> Transaction<'a> {
    pub(super) fn new(connection: &'a Connection) -> Self {
        connection.is_in_transaction.set(true);
        Self(Some(connection))
    }

    /// Returns once the commit is as durable as the server is set to make it, on standbys too.
    pub(in crate::postgres) fn commit(mut self) -> Result<(), Failure> {
        let Some(connection) = self.0.take() else { return Ok(()) };
        let link = &connection.parts().1;
        link.take_warning();
        let outcome = connection.run("COMMIT");
        connection.is_in_transaction.set(false);
        outcome?;
        // If anyone cancels the wait for a synchronous standby, the commit succeeds with a warning,
        // which has no code of its own.
        link.take_warning().map_or(Ok(()), |warning| Err(connection.give_up(warning)))
    }

    /// Leaves the transaction open until the caller ends it, or drops the connection.
    pub(in crate::postgres) fn keep_open(mut self) {
        self.0 = None;
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let Some(connection) = self.0 else { return };
        if !connection.is_broken.get() {
            connection.is_broken.set(connection.run("ROLLBACK").is_err());
        }
        connection.is_in_transaction.set(false);
    }
}
