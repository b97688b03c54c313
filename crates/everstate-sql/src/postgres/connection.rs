//! One blocking connection, on which every wait has a timeout.
//!
//! The connection uses the asynchronous driver because the blocking driver cannot time a request out.
//!
//! A pooler may give each transaction another server process, which it also lends to other clients. So behind
//! a pooler nothing outlasts a transaction: each one begins by applying the connection's [settings](profile),
//! and a statement on its own gets a transaction around it.

mod announced_pid;
mod dial;
mod profile;
mod transaction;

use std::{cell::Cell, ops::ControlFlow, pin::pin, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, TryStreamExt,
    future::{join3, ready, try_join, try_join_all},
};
use tokio::{
    runtime::{self, Runtime},
    time::{sleep, timeout},
};
use tokio_postgres::{
    Client, Error, Row,
    error::{Severity, SqlState},
    types::{ToSql, Type},
};

pub(super) use self::transaction::{BEGIN, Begin, Transaction};
use self::{
    dial::{Link, ServerInfo},
    profile::Scope,
};
use super::{Failure, Settings, failure::describe};

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) type Statement<'a> = (&'a str, &'a [Parameter<'a>]);

/// How long a graceful close may take.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) struct Connection {
    /// `None` only during `drop`.
    parts: Option<(Runtime, Link)>,
    server: ServerInfo,
    /// The statements that each transaction starts with. Empty unless there is a pooler.
    preamble: String,
    timeout: Duration,
    is_in_transaction: Cell<bool>,
    is_broken: Cell<bool>,
}

impl Connection {
    pub(super) fn open(settings: &Settings) -> Result<Self, Failure> {
        Self::listening(settings, |_| {})
    }

    /// Connects. `hear` is called with the payload of each notification, during any call on the connection.
    pub(super) fn listening(
        settings: &Settings,
        hear: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (link, server) = match runtime.block_on(dial::connect(settings, Arc::new(hear))) {
            Ok(connected) => connected,
            Err(failure) => {
                // A plain drop would wait for a name look-up that has hung.
                runtime.shutdown_background();
                return Err(failure);
            }
        };
        let mut connection = Self {
            parts: Some((runtime, link)),
            server,
            preamble: String::new(),
            timeout: settings.request_timeout,
            is_in_transaction: false.into(),
            is_broken: false.into(),
        };
        connection.server.check()?;
        connection.configure(profile::initial(settings, &connection.server, connection.scope()))?;
        Ok(connection)
    }

    /// Returns the connection in `cached`, or a new one if that is missing or broken.
    pub(super) fn reuse(
        cached: &mut Option<Self>,
        open: impl FnOnce() -> Result<Self, Failure>,
    ) -> Result<&Self, Failure> {
        let kept = cached.take().filter(|connection| !connection.is_broken.get());
        Ok(cached.insert(kept.map_or_else(open, Ok)?))
    }

    /// Whether a pooler is in between, in any mode. No client can tell one mode from another.
    pub(super) fn is_pooled(&self) -> bool {
        self.server.is_pooled
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Applies a setting, given as `name = value`, for all that follows on this connection.
    pub(super) fn set(&mut self, assignment: &str) -> Result<(), Failure> {
        self.configure(self.scope().set(assignment))
    }

    /// Holds a shared advisory lock during every later transaction, so that others can find this connection
    /// and [end it](super::fence::end_connections).
    pub(super) fn mark(&mut self, key: i64) -> Result<(), Failure> {
        self.configure(self.scope().lock_shared(key))
    }

    /// Runs statements that have no parameters.
    pub(super) fn run(&self, sql: &str) -> Result<(), Failure> {
        self.request(self.client().batch_execute(sql))
    }

    pub(super) fn query(&self, sql: &str, with: &[Parameter<'_>]) -> Result<Vec<Row>, Failure> {
        self.request(self.client().query_typed(sql, with))
    }

    /// Sends statements together, in one round trip, and returns the rows of each.
    pub(super) fn replies(&self, statements: &[Statement<'_>]) -> Result<Vec<Vec<Row>>, Failure> {
        if self.needs_transaction() {
            // Each statement commits by itself, as it would on a direct connection.
            return statements.iter().map(|(sql, with)| self.query(sql, with)).collect();
        }
        // Each statement is sent when its future is first polled, and they are polled in order.
        let client = self.client();
        self.wait(try_join_all(statements.iter().map(|(sql, with)| client.query_typed(sql, with))))
    }

    /// Like [`replies`](Self::replies), but returns only the rows of the last statement.
    pub(super) fn pipeline(&self, statements: &[Statement<'_>]) -> Result<Vec<Row>, Failure> {
        Ok(self.replies(statements)?.pop().unwrap_or_default())
    }

    /// Receives notifications for this long. Returns whether the connection is still open.
    pub(super) fn idle(&self, time: Duration) -> bool {
        self.parts().0.block_on(async { sleep(time).await });
        !self.client().is_closed()
    }

    /// Passes each row of a query to `visit` as it arrives, so that only a few are in memory.
    pub(super) fn stream(
        &self,
        sql: &str,
        with: &[Parameter<'_>],
        mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>, Failure>,
    ) -> Result<ControlFlow<()>, Failure> {
        let _transaction =
            self.needs_transaction().then(|| self.begin(Begin::PLAIN)).transpose()?;
        let mut rows = pin!(self.wait(self.client().query_typed_raw(sql, with.to_vec()))?);
        while let Some(row) = self.wait_unless_ready(rows.try_next())? {
            if visit(&row)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    pub(super) fn begin(&self, begin: Begin) -> Result<Transaction<'_>, Failure> {
        let transaction = Transaction::new(self);
        self.run(&begin.sql(&self.preamble))?;
        Ok(transaction)
    }

    /// Starts a transaction and runs its first statement, in one round trip.
    pub(super) fn begin_with(
        &self,
        begin: Begin,
        statement: Statement<'_>,
    ) -> Result<(Transaction<'_>, Vec<Row>), Failure> {
        let (transaction, begin) = (Transaction::new(self), begin.sql(&self.preamble));
        let (client, (sql, with)) = (self.client(), statement);
        let ((), rows) =
            self.wait(try_join(client.batch_execute(&begin), client.query_typed(sql, with)))?;
        Ok((transaction, rows))
    }

    fn parts(&self) -> &(Runtime, Link) {
        self.parts.as_ref().expect("only the drop takes them")
    }

    fn client(&self) -> &Client {
        self.parts().1.client()
    }

    fn scope(&self) -> Scope {
        if self.is_pooled() { Scope::Transaction } else { Scope::Session }
    }

    fn configure(&mut self, statements: String) -> Result<(), Failure> {
        match self.scope() {
            Scope::Session => self.run(&statements)?,
            Scope::Transaction => self.preamble += &statements,
        }
        Ok(())
    }

    /// Whether a statement that was sent now would run without the connection's settings.
    fn needs_transaction(&self) -> bool {
        self.is_pooled() && !self.is_in_transaction.get()
    }

    /// Waits for a request of one round trip, inside a transaction of its own if it needs one.
    fn request<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        if !self.needs_transaction() {
            return self.wait(request);
        }
        // The three statements are sent together, so a client that freezes keeps no lock. The idle limit
        // covers a client that freezes while sending them. After an error, the `COMMIT` rolls back.
        let begin = Begin::PLAIN.idle_limit(self.timeout).sql(&self.preamble);
        let [begin, commit] = [&*begin, "COMMIT"].map(|sql| self.client().batch_execute(sql));
        self.wait(async {
            let (begun, reply, committed) = join3(begin, request, commit).await;
            begun.and(reply).and_then(|reply| committed.map(|()| reply))
        })
    }

    fn wait<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        match self.parts().0.block_on(async { timeout(self.timeout, request).await }) {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) if is_statement_error(&error) => Err(error.into()),
            Ok(Err(error)) => Err(self.give_up(describe(&error))),
            Err(_) => Err(self.give_up(no_answer(self.timeout) + self.server.likely_delay())),
        }
    }

    /// Like [`wait`](Self::wait), but sets no timer for a reply that has arrived already, as most rows have.
    fn wait_unless_ready<T>(
        &self,
        mut request: impl Future<Output = Result<T, Error>> + Unpin,
    ) -> Result<T, Failure> {
        match (&mut request).now_or_never() {
            Some(Ok(reply)) => Ok(reply),
            Some(failed) => self.wait(ready(failed)),
            None => self.wait(request),
        }
    }

    fn give_up(&self, cause: String) -> Failure {
        self.is_broken.set(true);
        Failure::Lost(cause)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some((runtime, link)) = self.parts.take() else { return };
        if !self.is_broken.get() {
            let _ = runtime.block_on(async { timeout(CLOSE_TIMEOUT, link.close()).await });
        }
        runtime.shutdown_background();
    }
}

/// Whether the error failed only one statement, and left the connection usable.
///
/// A standby is unusable for a writer, and a pooler can switch to one at any time. A standby refuses a write
/// as read-only, and `READ WRITE` itself as not supported.
fn is_statement_error(error: &Error) -> bool {
    let from_standby = [SqlState::READ_ONLY_SQL_TRANSACTION, SqlState::FEATURE_NOT_SUPPORTED];
    error.as_db_error().is_some_and(|error| {
        error.parsed_severity() == Some(Severity::Error) && !from_standby.contains(error.code())
    })
}

fn no_answer(limit: Duration) -> String {
    format!("there was no answer in {} s", limit.as_secs_f32())
}
