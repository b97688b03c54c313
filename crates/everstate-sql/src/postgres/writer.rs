//! The sole writer of a world, which runs each write behind the fence.

use std::sync::Arc;

use super::{
    Connection, Failure, Settings,
    cell::Text,
    connection::{BEGIN, Transaction},
    failure::retry_if_lost,
    fence::{self, Token},
    hold::Hold,
    schema,
    transaction_count::{Request, TransactionCount},
    upgrade,
    workers::reap,
    writing::Writing,
};

pub(super) struct Writer {
    // Fields drop in order, so the connection is closed before the next writer can have the hold.
    connection: Option<Connection>,
    tenure: WriterState,
}

/// The writer's state that survives a reconnect.
struct WriterState {
    settings: Arc<Settings>,
    hold: Hold,
    token: Token,
    /// The writer's first transaction is the one that installs the token.
    transaction_count: TransactionCount,
}

impl Writer {
    /// Takes the hold. The world is created or taken over by the first write.
    pub(super) fn new(settings: &Arc<Settings>) -> Result<Self, Failure> {
        let tenure = WriterState {
            settings: settings.clone(),
            hold: Hold::take(settings)?,
            token: Token::new(),
            transaction_count: TransactionCount::default(),
        };
        Ok(Self { connection: None, tenure })
    }

    pub(super) fn id(&self) -> i64 {
        self.tenure.token.id()
    }

    pub(super) fn connection(&mut self) -> Result<&Connection, Failure> {
        Connection::reuse(&mut self.connection, || self.tenure.connect())
    }

    /// Commits if `work` succeeds, and rolls back otherwise. If the connection is lost, retries once on a new
    /// connection, where `work` runs only if the first attempt did not commit.
    pub(super) fn write<T: Clone + Send + 'static>(
        &mut self,
        request: Request<'_>,
        mut work: impl FnMut(Writing<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let outcome = retry_if_lost(|| {
            let connection = Connection::reuse(&mut self.connection, || self.tenure.connect())?;
            self.tenure.transact(connection, request, &mut work)
        });
        outcome.map_err(|failure| self.tenure.transaction_count.qualify(failure))
    }
}

impl WriterState {
    fn connect(&self) -> Result<Connection, Failure> {
        let mut connection = Connection::open(&self.settings)?;
        self.token.adopt(&mut connection, &self.settings)?;
        Ok(connection)
    }

    fn transact<T: Clone + Send + 'static>(
        &mut self,
        connection: &Connection,
        request: Request<'_>,
        work: &mut impl FnMut(Writing<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let was_installed = self.transaction_count.confirmed() > 0;
        let outcome = self.begin(connection).and_then(|transaction| {
            let writing = Writing::of_writer(connection, self.token.id());
            self.transaction_count.finish(transaction, request, || work(writing))
        });
        if !was_installed && self.transaction_count.confirmed() > 0 {
            self.hold.tie_to(self.token);
        }
        outcome
    }

    /// Starts a transaction that has the writer's row locked, and finds out which unconfirmed writes committed.
    fn begin<'a>(&mut self, connection: &'a Connection) -> Result<Transaction<'a>, Failure> {
        if self.transaction_count.confirmed() == 0 && !self.has_installed_unconfirmed(connection)? {
            self.transaction_count = TransactionCount::default();
            return self.take_over(connection);
        }
        let transaction = connection.begin(BEGIN)?;
        // With the lock, every earlier transaction has ended one way or the other.
        match self.transaction_count.agrees_with(self.token.pass(connection, &self.settings)?) {
            true => Ok(transaction),
            false => Err(self.token.rewound(&self.settings)),
        }
    }

    /// Whether the writer's first transaction has committed, though its reply was lost.
    fn has_installed_unconfirmed(&self, connection: &Connection) -> Result<bool, Failure> {
        Ok(self.transaction_count.is_in_doubt()
            && schema::exists(connection, &self.settings.schema())?
            && self.token.was_installed(connection, &self.settings)?)
    }

    fn take_over<'a>(&mut self, connection: &'a Connection) -> Result<Transaction<'a>, Failure> {
        // A schema that this build cannot use is refused before any other writer is disconnected.
        let exists = schema::exists(connection, &self.settings.schema())?;
        self.hold.confirm()?;
        fence::evict(connection, &self.settings)?;
        if exists {
            reap::reap(connection)?;
        }
        let transaction = connection.begin(BEGIN)?;
        if !exists {
            schema::ensure(connection, &self.settings)?;
        }
        self.token.install(connection)?;
        // With the writer's row locked, nobody can join.
        if let Some(row) = connection.query("SELECT name FROM workers ORDER BY name", &[])?.first()
        {
            return Err(Failure::Workers(row.try_get::<_, Text>(0)?.0));
        }
        upgrade::as_writer(connection, &self.settings)?;
        // The state in pending handovers would be out of date by the time that workers came back.
        connection.run("DELETE FROM handovers")?;
        Ok(transaction)
    }
}
