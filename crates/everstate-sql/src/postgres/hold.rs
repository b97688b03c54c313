//! The hold on a world, which tells others that its writer is alive.
//!
//! The hold is an advisory lock on a connection that does nothing else. The server ends that connection when
//! the process dies, or when it has heard nothing for the `hold_timeout`. The hold only decides who may
//! become the writer. What keeps a replaced writer from committing is the [fence](super::fence).
//!
//! Behind a pooler, a lock can last only as long as a transaction, so there the connection keeps one open.
//! That transaction has no snapshot and no transaction id, and so does not delay vacuuming.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use tokio_postgres::{error::SqlState, types::Type};

use super::{Connection, Failure, Settings, connection::BEGIN, fence, settings::lock_key};

/// How long to wait for the lock. The server needs a moment to notice that a process has ended.
const TAKE_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a drop waits for the release. A server that misses the release times the hold out.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps anyone from taking the hold until the caller's transaction ends. Fails if someone has it.
pub(super) fn keep_out(connection: &Connection, settings: &Settings) -> Result<(), Failure> {
    take_lock(connection, "LOCAL", "pg_advisory_xact_lock_shared", settings)
}

/// Takes the hold until the caller's transaction ends. Fails if someone else has it.
pub(super) fn take_for_transaction(
    connection: &Connection,
    settings: &Settings,
) -> Result<(), Failure> {
    take_lock(connection, "LOCAL", "pg_advisory_xact_lock", settings)?;
    // Restores the usual lock timeout, which `take_lock` has shortened.
    connection
        .run(&format!("SET LOCAL lock_timeout = {}", (settings.request_timeout / 2).as_millis()))
}

/// Whether anyone has the hold, as opposed to waiting for it. Asking keeps nobody from taking it.
pub(super) fn is_taken(connection: &Connection, settings: &Settings) -> Result<bool, Failure> {
    let query = format!("SELECT FROM {} AND mode = 'ExclusiveLock' AND granted", fence::LOCKS);
    Ok(!connection.query(&query, &[(&lock_key("hold", settings), Type::INT8)])?.is_empty())
}

fn take_lock(
    connection: &Connection,
    scope: &str,
    function: &str,
    settings: &Settings,
) -> Result<(), Failure> {
    let (wait, key) = (TAKE_TIMEOUT.as_millis(), lock_key("hold", settings));
    match connection.run(&format!("SET {scope} lock_timeout = {wait}; SELECT {function}({key})")) {
        Err(Failure::Postgres(error)) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
            Err(Failure::Held)
        }
        taken => taken,
    }
}

pub(super) struct Hold {
    keeper: Arc<Mutex<HoldRenewer>>,
    stop: Sender<()>,
    /// Disconnects when the thread has released the hold.
    stopped: Receiver<()>,
}

impl Hold {
    /// Takes the hold, and starts the thread that keeps it.
    pub(super) fn take(settings: &Arc<Settings>) -> Result<Self, Failure> {
        let mut keeper = HoldRenewer { settings: settings.clone(), token: None, connection: None };
        keeper.renew()?;
        let keeper = Arc::new(Mutex::new(keeper));
        let interval = (settings.hold_timeout / 4).min(Duration::from_secs(1));
        let ((stop, stopping), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        let shared = keeper.clone();
        thread::Builder::new().name("everstate-hold".into()).spawn(move || {
            while stopping.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                // Only being replaced by another writer is permanent. Other failures show in the next write.
                if let Err(Failure::Store(_)) = lock(&shared).renew() {
                    break;
                }
            }
            lock(&shared).release();
            drop(running);
        })?;
        Ok(Self { keeper, stop, stopped })
    }

    /// Makes sure that the hold has not passed to another writer.
    pub(super) fn confirm(&self) -> Result<(), Failure> {
        lock(&self.keeper).renew()
    }

    /// From here on, a hold that was lost is taken again only while the world has this token.
    pub(super) fn tie_to(&self, token: fence::Token) {
        lock(&self.keeper).token = Some(token);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.stopped.recv_timeout(RELEASE_TIMEOUT);
    }
}

fn lock(keeper: &Mutex<HoldRenewer>) -> MutexGuard<'_, HoldRenewer> {
    keeper.lock().unwrap_or_else(PoisonError::into_inner)
}

struct HoldRenewer {
    settings: Arc<Settings>,
    token: Option<fence::Token>,
    /// The connection that has the advisory lock.
    connection: Option<Connection>,
}

impl HoldRenewer {
    fn renew(&mut self) -> Result<(), Failure> {
        let kept = self.connection.take().filter(|connection| connection.run("").is_ok());
        self.connection = Some(kept.map_or_else(|| self.acquire(), Ok)?);
        Ok(())
    }

    fn acquire(&self) -> Result<Connection, Failure> {
        let mut connection = Connection::open(&self.settings)?;
        connection.set_timeout(self.settings.hold_timeout + TAKE_TIMEOUT);
        let check = || self.token.map_or(Ok(()), |token| token.check(&connection, &self.settings));
        check()?;
        // After the wait for the lock, the token is checked again: another writer may have come and gone.
        if connection.is_pooled() {
            let transaction = connection.begin(BEGIN.idle_limit(self.settings.hold_timeout))?;
            take_lock(&connection, "LOCAL", "pg_advisory_xact_lock", &self.settings)?;
            // The rollback releases the lock on the table that the check has read.
            connection.run("SAVEPOINT unread")?;
            check()?;
            connection.run("ROLLBACK TO unread; RELEASE unread")?;
            transaction.keep_open();
        } else {
            let idle = self.settings.hold_timeout.as_millis();
            connection.run(&format!("SET idle_session_timeout = {idle}"))?;
            take_lock(&connection, "SESSION", "pg_advisory_lock", &self.settings)?;
            check()?;
        }
        Ok(connection)
    }

    /// Releases the hold explicitly. Closing the connection would release it too, but only after some delay.
    fn release(&mut self) {
        if let Some(connection) = self.connection.take() {
            let _ = self.token.map(|token| token.resign(&connection));
            let _ = connection.run(match connection.is_pooled() {
                true => "COMMIT",
                false => "SELECT pg_advisory_unlock_all()",
            });
        }
    }
}
