//! One of several workers that write to a world.
//!
//! A worker has two rows. Its row in `heartbeats` says until when it is live, and only renewals lock it. Its
//! row in `workers` is its fence: each of its writes locks it first, and its name and its leases pass to
//! others only once that row has been [deleted](reap).

pub(super) mod handovers;
mod heartbeat;
pub(super) mod joining;
mod lapse;
mod leases;
mod listener;
mod polling;
pub(super) mod reap;
pub(super) mod roster;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use everstate::{
    place::Container,
    store::{Checkpoint, Handover, Heartbeat, Joining, StoreError, journal::Tails},
};
use heartbeat::PostgresHeartbeat;
use listener::Listener;
use tokio_postgres::types::Type;

use super::{
    Connection, Failure, Settings,
    connection::{BEGIN, Transaction},
    fence, schema,
    transaction_count::{Request, TransactionCount},
    write,
    writing::Writing,
};

/// How long to wait for a lock before checking whether the worker that has it has died.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);

/// How much longer than the lease the server lets a transaction idle. This ends the transactions that no
/// worker may end: those of another role, and one that a live worker has left on a silent connection.
const IDLE_MARGIN: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    settings: Arc<Settings>,
    connection: Option<Connection>,
    /// The id for the next join. It is kept after a failed join, which may have committed.
    next_id: i64,
    joined: Option<Joined>,
}

struct Joined {
    life: Arc<Membership>,
    transaction_count: TransactionCount,
    _listener: Listener,
}

/// What the threads of a worker share, from one join to its end.
struct Membership {
    /// Random, so that it cannot recur in a world that was dropped and created again.
    id: i64,
    lease: Duration,
    has_ended: AtomicBool,
}

impl Membership {
    fn check(&self) -> Result<(), StoreError> {
        match self.has_ended.load(Ordering::Relaxed) {
            true => Err(StoreError::LeaseLost),
            false => Ok(()),
        }
    }

    fn end(&self) -> StoreError {
        self.has_ended.store(true, Ordering::Relaxed);
        StoreError::LeaseLost
    }

    /// The lease in microseconds, capped so that adding it to a timestamp cannot overflow.
    fn lease_micros(&self) -> i64 {
        self.lease.as_micros().min(1 << 52) as i64
    }
}

impl Worker {
    /// Connects, and creates the tables if they are missing.
    pub(super) fn open(settings: &Arc<Settings>) -> Result<Self, Failure> {
        let next_id = fastrand::i64(1..);
        let mut worker =
            Self { settings: settings.clone(), connection: None, next_id, joined: None };
        worker.persist(|connection, _| {
            if schema::exists(connection, &settings.schema())? {
                return Ok(());
            }
            let transaction = connection.begin(joining::BEGIN_WITH_IDLE_LIMIT)?;
            schema::ensure(connection, settings)?;
            transaction.commit()
        })?;
        Ok(worker)
    }

    pub(super) fn id(&self) -> Option<i64> {
        self.joined.as_ref().map(|joined| joined.life.id)
    }

    pub(super) fn connection(&mut self) -> Result<&Connection, Failure> {
        let id = self.id();
        Connection::reuse(&mut self.connection, || connect(&self.settings, id))
    }

    pub(super) fn join(&mut self, joining: &Joining) -> Result<Box<dyn Heartbeat>, Failure> {
        joining.check()?;
        let settings = self.settings.clone();
        let life = Arc::new(Membership {
            id: self.next_id,
            lease: joining.lease,
            has_ended: false.into(),
        });
        // A caller that waits for a name retries often, so the name is checked before any new connection.
        self.persist(|connection, _| {
            joining::check_name(connection, &settings, life.id, &joining.name)
        })?;
        let heartbeat = PostgresHeartbeat::open(&settings, &life)?;
        let listener = Listener::start(&settings, &life, joining)?;
        self.persist(|connection, _| joining::enrol(connection, &settings, &life, &joining.name))?;
        self.joined = Some(Joined {
            life,
            transaction_count: TransactionCount::default(),
            _listener: listener,
        });
        // The next connection is marked as this worker's.
        (self.next_id, self.connection) = (fastrand::i64(1..), None);
        Ok(Box::new(heartbeat))
    }

    pub(super) fn leave(&mut self) -> Result<(), Failure> {
        let Some(Joined { life, .. }) = &self.joined else { return Ok(()) };
        let life = life.clone();
        self.persist(|connection, _| reap::resign(connection, life.id))?;
        life.end();
        Ok(())
    }

    pub(super) fn commit(
        &mut self,
        checkpoint: &Checkpoint,
        tails: &mut Tails,
    ) -> Result<(), Failure> {
        checkpoint.handovers.iter().try_for_each(Handover::check)?;
        self.transact(Request::Commit(checkpoint), Reap::IfBlocked, |connection, id, last| {
            if (1..=last).contains(&checkpoint.number) {
                return Ok(());
            }
            write::commit(Writing::of_worker(connection, id), tails, checkpoint, || {
                handovers::commit(connection, id, checkpoint, checkpoint.number.max(last))
            })
        })
    }

    pub(super) fn lease(
        &mut self,
        containers: &[Container],
    ) -> Result<Vec<Option<String>>, Failure> {
        containers.iter().try_for_each(Container::check).map_err(StoreError::backend)?;
        self.transact(Request::other(), Reap::First, |connection, id, _| {
            leases::take(connection, id, containers)
        })
    }

    /// Reaps dead workers first, since a commit of theirs could still write a key whose tombstone is purged.
    pub(super) fn purge(&mut self) -> Result<(), Failure> {
        self.transact(Request::other(), Reap::First, |connection, _, _| {
            connection.pipeline(&[(&reap::purge(), &[]), (&lapse::sweep(), &[])]).map(drop)
        })
    }

    pub(super) fn write<T: Clone + Send + 'static>(
        &mut self,
        request: Request<'_>,
        mut work: impl FnMut(Writing<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.transact(request, Reap::IfBlocked, |connection, id, _| {
            work(Writing::of_worker(connection, id))
        })
    }

    /// Runs `work` behind the fence, with the worker's id and the number of its last checkpoint.
    fn transact<T: Clone + Send + 'static>(
        &mut self,
        request: Request<'_>,
        reap: Reap,
        mut work: impl FnMut(&Connection, i64, u64) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.joined.as_ref().ok_or(Failure::NotJoined)?.life.check()?;
        let settings = self.settings.clone();
        let outcome = self.persist(|connection, joined| {
            let joined = joined.ok_or(Failure::NotJoined)?;
            if reap == Reap::First {
                reap::reap(connection)?;
            }
            let id = joined.life.id;
            let Some((transaction, last)) = joined.begin(connection, &settings)? else {
                // Resign, since the heartbeat may not have expired, or a late renewal may be on its way. If
                // this fails, the heartbeat still expires, since it is never renewed again.
                let lost = joined.life.end();
                let _ = reap::resign(connection, id);
                return Err(lost.into());
            };
            joined.transaction_count.finish(transaction, request, || work(connection, id, last))
        });
        outcome.map_err(|failure| match &self.joined {
            Some(joined) => joined.transaction_count.qualify(failure),
            None => failure,
        })
    }

    /// Runs `attempt`. Retries once after a lost connection, and for half the request timeout on contention.
    fn persist<T>(
        &mut self,
        mut attempt: impl FnMut(&Connection, Option<&mut Joined>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + self.settings.request_timeout / 2;
        let (id, mut may_reconnect, mut was_blocked) = (self.id(), true, false);
        loop {
            let connection =
                Connection::reuse(&mut self.connection, || connect(&self.settings, id));
            let outcome = connection.and_then(|connection| {
                if was_blocked && id.is_some() {
                    reap::reap(connection)?;
                }
                attempt(connection, self.joined.as_mut())
            });
            match outcome {
                Err(Failure::Lost(_)) if may_reconnect => may_reconnect = false,
                Err(failure) if failure.is_contention() && Instant::now() < deadline => {
                    was_blocked = true;
                    // A random delay keeps two conflicting workers from retrying at the same moment.
                    thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
                }
                outcome => return outcome,
            }
        }
    }
}

/// When a write reaps dead workers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reap {
    First,
    IfBlocked,
}

impl Joined {
    /// Starts a transaction that has the worker's row locked, finds out which unconfirmed writes committed,
    /// and returns the number of the last checkpoint. Returns `None` if the worker may not write any more.
    fn begin<'a>(
        &mut self,
        connection: &'a Connection,
        settings: &Settings,
    ) -> Result<Option<(Transaction<'a>, u64)>, Failure> {
        let begin = BEGIN.idle_limit(self.life.lease.saturating_add(IDLE_MARGIN));
        let pass = "UPDATE workers SET writes = writes + 1 WHERE id = $1
            AND EXISTS (SELECT FROM heartbeats WHERE worker = $1 AND expires_at > clock_timestamp())
            RETURNING writes - 1, number";
        let (transaction, rows) =
            connection.begin_with(begin, (pass, &[(&self.life.id, Type::INT8)]))?;
        let Some(row) = rows.first() else { return Ok(None) };
        if !self.transaction_count.agrees_with(row.try_get(0)?) {
            tracing::error!("{settings} {}, so this worker gives up its leases", fence::REWOUND);
            return Ok(None);
        }
        Ok(Some((transaction, row.try_get::<_, i64>(1)?.cast_unsigned())))
    }
}

/// Connects. A worker's connection has an advisory lock on its id, by which it can be found and ended. This
/// ends the worker's previous connection, which the server may not know to be dead.
fn connect(settings: &Settings, id: Option<i64>) -> Result<Connection, Failure> {
    let mut connection = Connection::open(settings)?;
    if let Some(id) = id {
        fence::end_connections(&connection, id)?;
        connection.set(&format!("lock_timeout = {}", LOCK_TIMEOUT.as_millis()))?;
        connection.mark(id)?;
    }
    Ok(connection)
}
