//! One blocking connection, on which no wait is without a bound.
//!
//! It is built on the asynchronous driver because the blocking one cannot give up on a request.

use std::{
    cell::Cell, error::Error, future::poll_fn, io, ops::ControlFlow, pin::pin, time::Duration,
};

use futures_util::{TryStreamExt, future::try_join_all};
use tokio::{
    runtime::{self, Runtime},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_postgres::{
    AsyncMessage, Client, Row,
    config::SslMode,
    error::Severity,
    types::{ToSql, Type},
};

use super::{Failure, Settings, failure::describe, schema};

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) type Statement<'a> = (&'a str, &'a [Parameter<'a>]);

pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE";

/// Overrides whatever the server, the database or the role has.
///
/// A caller may be slow to take or to give records, so the server times nothing out but a dead
/// peer. Every statement is written for an index, and the planner gets no choice: its statistics
/// know nothing of a table that this very transaction has filled.
///
/// For the same reason a table is joined to a batch by `key = ANY(ARRAY[…])`. A plain `=` lets the
/// planner walk the whole index of a table that it takes for small, and the batch for each row.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', CASE it WHEN 'off' THEN 'on' ELSE it END, false)
        FROM current_setting('synchronous_commit') it;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0;
    SET idle_session_timeout = 0;
    SET idle_in_transaction_session_timeout = 0;
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 3;
    SET enable_seqscan = off;
    SET enable_sort = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off";

/// How long a goodbye may take.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) struct Connection {
    /// It is there until the drop.
    link: Option<Link>,
    timeout: Duration,
    is_broken: Cell<bool>,
}

struct Link {
    runtime: Runtime,
    client: Client,
    /// It moves the bytes, whenever the runtime is blocked on.
    task: JoinHandle<Result<(), tokio_postgres::Error>>,
}

impl Connection {
    pub(super) fn open(settings: &Settings) -> Result<Self, Failure> {
        Self::listening(settings, |_| {})
    }

    /// `hear` is given the payload of each notification, during any call on the connection.
    pub(super) fn listening(
        settings: &Settings,
        hear: impl Fn(&str) + Send + 'static,
    ) -> Result<Self, Failure> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, task) = match runtime.block_on(connect(settings, hear)) {
            Ok(connected) => connected,
            Err(failure) => {
                // A plain drop would wait for a name look-up that has hung.
                runtime.shutdown_background();
                return Err(failure);
            }
        };
        let link = Some(Link { runtime, client, task });
        let connection = Self { link, timeout: settings.request_timeout, is_broken: false.into() };
        connection.prepare_session(settings)?;
        Ok(connection)
    }

    /// The connection in `slot`, or a new one if that is missing or broken.
    pub(super) fn reuse(
        slot: &mut Option<Self>,
        open: impl FnOnce() -> Result<Self, Failure>,
    ) -> Result<&Self, Failure> {
        let kept = slot.take().filter(|connection| !connection.is_broken.get());
        Ok(slot.insert(kept.map_or_else(open, Ok)?))
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Runs statements that have no parameters.
    pub(super) fn run(&self, sql: &str) -> Result<(), Failure> {
        self.wait(self.link().client.batch_execute(sql))
    }

    pub(super) fn query(&self, sql: &str, with: &[Parameter<'_>]) -> Result<Vec<Row>, Failure> {
        self.wait(self.link().client.query_typed(sql, with))
    }

    /// Sends statements together, in one round trip, and gives the rows of each.
    pub(super) fn replies(&self, statements: &[Statement<'_>]) -> Result<Vec<Vec<Row>>, Failure> {
        // Each is sent when it is first polled, and they are polled in order.
        let client = &self.link().client;
        self.wait(try_join_all(statements.iter().map(|(sql, with)| client.query_typed(sql, with))))
    }

    /// Like [`replies`](Self::replies), for the rows of the last.
    pub(super) fn pipeline(&self, statements: &[Statement<'_>]) -> Result<Vec<Row>, Failure> {
        Ok(self.replies(statements)?.pop().unwrap_or_default())
    }

    /// Takes in notifications for this long. Gives whether the connection is still open.
    pub(super) fn idle(&self, time: Duration) -> bool {
        self.link().runtime.block_on(async { sleep(time).await });
        !self.link().client.is_closed()
    }

    /// Shows each row as it arrives, so that only a few are in memory.
    pub(super) fn stream(
        &self,
        sql: &str,
        with: &[Parameter<'_>],
        mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>, Failure>,
    ) -> Result<ControlFlow<()>, Failure> {
        let mut rows = pin!(self.wait(self.link().client.query_typed_raw(sql, with.to_vec()))?);
        while let Some(row) = self.wait(rows.try_next())? {
            if visit(&row)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Starts a transaction with this `BEGIN`.
    pub(super) fn begin(&self, sql: &str) -> Result<Transaction<'_>, Failure> {
        self.run(sql)?;
        Ok(Transaction(Some(self)))
    }

    /// Starts a transaction with a [`pipeline`](Self::pipeline) whose first statement is a `BEGIN`.
    pub(super) fn begin_with(
        &self,
        statements: &[Statement<'_>],
    ) -> Result<(Transaction<'_>, Vec<Row>), Failure> {
        let transaction = Transaction(Some(self));
        Ok((transaction, self.pipeline(statements)?))
    }

    fn link(&self) -> &Link {
        self.link.as_ref().expect("only the drop takes it")
    }

    fn prepare_session(&self, settings: &Settings) -> Result<(), Failure> {
        let query = "SELECT current_setting('server_version_num')::integer >= 140000,
            current_setting('server_version'), current_setting('server_encoding'),
            set_config('search_path', $1, false), set_config('lock_timeout', $2, false)";
        let path = schema::quoted(&settings.schema());
        // Shorter than the client's wait, so that a lock is reported as one.
        let lock_timeout = (settings.request_timeout / 2).as_millis().to_string();
        for row in self.query(query, &[(&path, Type::TEXT), (&lock_timeout, Type::TEXT)])? {
            if !row.try_get(0)? {
                return Err(Failure::OldServer(row.try_get(1)?));
            }
            if row.try_get::<_, &str>(2)? != "UTF8" {
                return Err(Failure::Encoding(row.try_get(2)?));
            }
        }
        self.run(SESSION)
    }

    fn wait<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Failure> {
        let cause =
            match self.link().runtime.block_on(async { timeout(self.timeout, request).await }) {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) if leaves_connection(&error) => return Err(error.into()),
                Ok(Err(error)) => describe(&error),
                Err(_) => no_answer(self.timeout),
            };
        self.is_broken.set(true);
        Err(Failure::Lost(cause))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(Link { runtime, client, task }) = self.link.take() else { return };
        drop(client);
        if !self.is_broken.get() {
            // Without the goodbye, the server logs an error.
            let _ = runtime.block_on(async { timeout(CLOSE_TIMEOUT, task).await });
        }
        runtime.shutdown_background();
    }
}

/// It rolls back unless it is committed.
pub(super) struct Transaction<'a>(Option<&'a Connection>);

impl Transaction<'_> {
    pub(super) fn commit(mut self) -> Result<(), Failure> {
        self.0.take().map_or(Ok(()), |connection| connection.run("COMMIT"))
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.0
            && !connection.is_broken.get()
        {
            connection.is_broken.set(connection.run("ROLLBACK").is_err());
        }
    }
}

type Connected = (Client, JoinHandle<Result<(), tokio_postgres::Error>>);

async fn connect(
    settings: &Settings,
    hear: impl Fn(&str) + Send + 'static,
) -> Result<Connected, Failure> {
    let mut causes = Vec::new();
    for (host, port) in &settings.servers {
        // As in libpq, a Unix socket has no TLS in any mode.
        let modes = if host.starts_with('/') { &[SslMode::Disable] } else { settings.tls.attempts };
        for &mode in modes {
            let mut config = settings.config.clone();
            config.host(host).port(*port).ssl_mode(mode);
            let attempt = config.connect(settings.tls.connector.clone());
            let (cause, was_refused) = match timeout(settings.connect_timeout, attempt).await {
                Ok(Ok((client, mut socket))) => {
                    let task = tokio::spawn(async move {
                        while let Some(message) = poll_fn(|it| socket.poll_message(it)).await {
                            if let AsyncMessage::Notification(notification) = message? {
                                hear(notification.payload());
                            }
                        }
                        Ok(())
                    });
                    return Ok((client, task));
                }
                Ok(Err(error)) => (describe(&error), is_refusal(&error)),
                Err(_) => (no_answer(settings.connect_timeout), false),
            };
            causes.push(cause);
            if !was_refused {
                break;
            }
        }
    }
    causes.dedup();
    Err(Failure::Unreachable(causes.join("; ")))
}

/// Whether a server is there, and either it or the TLS handshake said no.
fn is_refusal(error: &tokio_postgres::Error) -> bool {
    let network = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    network.is_none_or(|cause| cause.get_ref().is_some_and(|it| it.is::<rustls::Error>()))
}

/// Whether the server refused one statement, and is ready for the next.
fn leaves_connection(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|error| error.parsed_severity() == Some(Severity::Error))
}

fn no_answer(limit: Duration) -> String {
    format!("there was no answer in {} s", limit.as_secs_f32())
}
