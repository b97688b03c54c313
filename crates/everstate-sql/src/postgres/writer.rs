//! Runs each write behind the fence, and at most once however its connection breaks.

use std::{
    any::Any,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use everstate::store::{Checkpoint, Claim};

use super::{
    Connection, Failure, Settings,
    connection::Transaction,
    fence::{self, Token},
    hold::Hold,
    schema,
};

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE";

/// What a caller asks for, as far as is needed to know it when it is asked for again.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Commit(&'a Checkpoint),
    Claim(&'a [Claim<'a>]),
    /// One that no later call repeats.
    Other(u64),
}

impl Request<'_> {
    pub(super) fn other() -> Self {
        Self::Other(fastrand::u64(..))
    }

    /// It is taken only after a failure. JSON has all of a record but the bits of a NaN.
    fn fingerprint(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match self {
            Self::Commit(checkpoint) => {
                for record in &checkpoint.saves {
                    let pose = [&record.position[..], &record.rotation, &record.velocity].concat();
                    let bits = Vec::from_iter(pose.into_iter().map(f32::to_bits));
                    (serde_json::to_vec(record).ok(), bits).hash(&mut hasher);
                }
                checkpoint.deletes.hash(&mut hasher);
            }
            Self::Claim(claims) => claims.iter().for_each(|it| (it.key, it.seen).hash(&mut hasher)),
            Self::Other(id) => id.hash(&mut hasher),
        }
        hasher.finish()
    }
}

/// A write whose `COMMIT` got no reply, and what its caller would have been told.
struct Unanswered {
    fingerprint: u64,
    is_commit: bool,
    answer: Box<dyn Any + Send>,
}

pub(super) struct Writer {
    // Fields drop in order, so the connection is closed before the next writer can have the hold.
    connection: Option<Connection>,
    tenure: Tenure,
}

/// All that outlasts a connection.
struct Tenure {
    settings: Arc<Settings>,
    hold: Hold,
    token: Token,
    /// The transactions that are known to have committed. The first installs the token.
    writes: i64,
    /// The one after those, if it is not known whether it did.
    in_doubt: Option<Unanswered>,
    /// Those that turned out to have committed, which the caller may well ask for again.
    landed: Vec<Unanswered>,
}

impl Writer {
    /// Takes the hold. The world is created or taken over by the first write.
    pub(super) fn new(settings: &Arc<Settings>) -> Result<Self, Failure> {
        let tenure = Tenure {
            settings: settings.clone(),
            hold: Hold::take(settings)?,
            token: Token::new(),
            writes: 0,
            in_doubt: None,
            landed: Vec::new(),
        };
        Ok(Self { connection: None, tenure })
    }

    pub(super) fn connection(&mut self) -> Result<&Connection, Failure> {
        Connection::reuse(&mut self.connection, || self.tenure.connect())
    }

    /// Commits if `work` succeeds, and rolls back otherwise. If the connection is lost, it tries
    /// once more on another, where `work` runs only if the first attempt did not commit.
    pub(super) fn write<T: Clone + Send + 'static>(
        &mut self,
        request: Request<'_>,
        mut work: impl FnMut(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut attempt = || {
            let connection = Connection::reuse(&mut self.connection, || self.tenure.connect())?;
            self.tenure.transact(connection, request, &mut work)
        };
        let outcome = match attempt() {
            Err(Failure::Lost(_)) => attempt(),
            outcome => outcome,
        };
        outcome.map_err(|failure| match failure {
            Failure::Store(_) => failure,
            _ if self.tenure.in_doubt.is_some() => Failure::Unsettled(failure.into()),
            _ => failure,
        })
    }
}

impl Tenure {
    fn connect(&self) -> Result<Connection, Failure> {
        let connection = Connection::open(&self.settings)?;
        self.token.adopt(&connection, &self.settings)?;
        Ok(connection)
    }

    fn transact<T: Clone + Send + 'static>(
        &mut self,
        connection: &Connection,
        request: Request<'_>,
        work: &mut impl FnMut(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let transaction = self.begin(connection)?;
        if let Some(answer) = self.recall(request) {
            return Ok(answer);
        }
        let answer = work(connection)?;
        if let Err(failure) = transaction.commit() {
            self.in_doubt = Some(Unanswered {
                fingerprint: request.fingerprint(),
                is_commit: matches!(request, Request::Commit(_)),
                answer: Box::new(answer),
            });
            return Err(failure);
        }
        self.count_write();
        Ok(answer)
    }

    /// Starts a transaction that has the writer's row locked, and settles any doubt.
    fn begin<'a>(&mut self, connection: &'a Connection) -> Result<Transaction<'a>, Failure> {
        if self.writes == 0 && self.in_doubt.is_some() {
            let has_landed = schema::exists(connection, &self.settings.schema())?
                && self.token.was_installed(connection, &self.settings)?;
            self.settle(has_landed);
        }
        if self.writes == 0 {
            return self.take_over(connection);
        }
        let transaction = connection.begin(BEGIN)?;
        // With the lock, every earlier transaction has ended one way or the other.
        match self.token.pass(connection, &self.settings)? - self.writes {
            0 => self.settle(false),
            1 if self.in_doubt.is_some() => self.settle(true),
            _ => return Err(self.token.rewound(&self.settings)),
        }
        Ok(transaction)
    }

    fn take_over<'a>(&mut self, connection: &'a Connection) -> Result<Transaction<'a>, Failure> {
        let schema = self.settings.schema();
        // What this build cannot use is refused before anyone is disturbed.
        schema::exists(connection, &schema)?;
        self.hold.confirm()?;
        fence::evict(connection, &self.settings)?;
        let transaction = connection.begin(BEGIN)?;
        if !schema::exists(connection, &schema)? {
            schema::create(connection, &schema)?;
        }
        self.token.install(connection)?;
        Ok(transaction)
    }

    fn settle(&mut self, has_landed: bool) {
        if let Some(write) = self.in_doubt.take().filter(|_| has_landed) {
            self.landed.push(write);
            self.count_write();
        }
    }

    fn count_write(&mut self) {
        self.writes += 1;
        if self.writes == 1 {
            self.hold.tie_to(self.token);
        }
    }

    /// The answer to a request that has already been carried out.
    ///
    /// A session may claim and purge before it tries a checkpoint again, so a commit is remembered
    /// until the next commit. Anything else is forgotten at the next write, which may outdate it.
    fn recall<T: Clone + 'static>(&mut self, request: Request<'_>) -> Option<T> {
        let fingerprint = (!self.landed.is_empty()).then(|| request.fingerprint())?;
        let mut same = self.landed.iter().filter(|write| write.fingerprint == fingerprint);
        let answer = same.find_map(|write| write.answer.downcast_ref().cloned());
        self.landed.retain(|write| write.is_commit && !matches!(request, Request::Commit(_)));
        answer
    }
}
