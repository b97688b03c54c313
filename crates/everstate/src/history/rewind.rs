//! A request to take a world back, and its course from a plan to a commit.

use std::{collections::BTreeSet, fmt, sync::Arc, task::Poll};

use foldhash::HashSet;

use super::{
    Imbalance, Point, When,
    amendment::{Amender, Attempt},
    plan::Plan,
};
use crate::{
    place::Container,
    record::Record,
    store::{Journal, StoreError},
};

/// How often a rewind of a part takes in the entities that have changed meanwhile. In a busy place there are
/// always more.
const MOST_WIDENINGS: u32 = 3;

type Test = Arc<dyn Fn(&Record) -> bool + Send + Sync>;

/// A request to take a world, or a part of it, back to how it was.
///
/// It is of the whole world, unless it names keys, places or a test. An entity is chosen if it meets any of those,
/// as it was or as it is. Its parts and its cargo go with it, though not the players who ride it.
#[derive(Clone)]
#[must_use]
pub struct Rewind {
    when: When,
    keys: BTreeSet<String>,
    tests: Vec<Test>,
    places: Vec<Test>,
    /// Whether the request names a part, which may be empty.
    is_partial: bool,
    is_of_deleted: bool,
    is_forced: bool,
}

impl Rewind {
    /// A rewind of the whole world. A text is the name of a point.
    pub fn to(when: impl Into<When>) -> Self {
        let (keys, tests, places) = Default::default();
        Self {
            when: when.into(),
            keys,
            tests,
            places,
            is_partial: false,
            is_of_deleted: false,
            is_forced: false,
        }
    }

    /// Chooses the entities with these keys.
    pub fn keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keys.extend(keys.into_iter().map(Into::into));
        Self { is_partial: true, ..self }
    }

    /// Chooses what is in these containers, except players and what they have.
    pub fn containers(self, containers: impl IntoIterator<Item = Container>) -> Self {
        let all = HashSet::from_iter(containers);
        self.placed(move |record| {
            record.container().is_some_and(|container| all.contains(&container))
        })
    }

    /// Chooses the entities whose records meet a test, which runs on the store's thread.
    pub fn matching(mut self, test: impl Fn(&Record) -> bool + Send + Sync + 'static) -> Self {
        self.tests.push(Arc::new(test));
        Self { is_partial: true, ..self }
    }

    /// Like `matching`, for a test of an entity's place, which chooses no player.
    #[doc(hidden)]
    pub fn placed(mut self, test: impl Fn(&Record) -> bool + Send + Sync + 'static) -> Self {
        self.places.push(Arc::new(test));
        Self { is_partial: true, ..self }
    }

    /// Narrows the choice to the entities that have been deleted since.
    pub fn deleted(self) -> Self {
        Self { is_of_deleted: true, ..self }
    }

    /// Goes ahead even if a conserved total changes.
    pub fn force(self) -> Self {
        Self { is_forced: true, ..self }
    }

    pub(super) fn when(&self) -> &When {
        &self.when
    }

    pub(super) fn is_whole(&self) -> bool {
        !self.is_partial && !self.is_of_deleted
    }

    pub(super) fn is_of_deleted(&self) -> bool {
        self.is_of_deleted
    }

    pub(super) fn chooses(&self, key: &str, records: [Option<&Record>; 2]) -> bool {
        let meets_a_test = |record| self.tests.iter().any(|test| test(record));
        // A letter that came back without its recipient's past would be delivered twice.
        let may_match = self.is_whole() || !key.starts_with(crate::record::LETTER_PREFIX);
        self.keys.contains(key)
            || (may_match && (!self.is_partial || records.into_iter().flatten().any(meets_a_test)))
    }

    pub(super) fn chooses_place(&self, record: &Record) -> bool {
        self.places.iter().any(|test| test(record))
    }
}

impl fmt::Debug for Rewind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rewind")
            .field("when", &self.when)
            .field("keys", &self.keys)
            .finish_non_exhaustive()
    }
}

/// What a rewind has done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct RewindReport {
    /// The point that the rewind went back to.
    pub to: Point,
    /// The last point before the rewind, to which a second one can undo it. `None` if nothing had to change.
    pub before: Option<Point>,
    /// How many entities were brought back.
    pub revived: usize,
    /// How many entities were changed.
    pub changed: usize,
    /// How many entities were deleted, since they did not exist at the point.
    pub deleted: usize,
    /// How many scene entities are no longer destroyed. Each is back once its level has placed it again.
    pub to_place: usize,
}

/// Why a rewind has changed nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RewindError {
    /// The world is not open, or has no store that keeps a history.
    #[error("only a world that is open on one of Everstate's own stores has a history")]
    NoHistory,
    /// The history has no such point, or several. The text says what it has.
    #[error("{0}")]
    NoSuchPoint(String),
    /// Conserved totals would change, and the rewind is not forced.
    #[error("{}", Vec::from_iter(.0.iter().map(Imbalance::to_string)).join("; "))]
    Unbalanced(Vec<Imbalance>),
    /// An entity stayed in play for 30 seconds, or kept changing.
    #[error("the running game has not made way in 30 seconds: {0}")]
    InPlay(StoreError),
    /// A point cannot have this name, for this reason.
    #[error("{0}")]
    #[doc(hidden)]
    Name(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl RewindError {
    pub(super) fn into_store_error(self) -> StoreError {
        if let Self::Store(error) = self { error } else { StoreError::backend(self) }
    }
}

/// A rewind that is under way.
#[derive(Debug)]
pub struct Rewinding {
    rewind: Rewind,
    plan: Option<Plan>,
    plans: u32,
    amender: Amender,
}

impl Rewinding {
    /// Nothing is written before the first call of `advance`.
    pub fn new(rewind: Rewind) -> Self {
        Self { rewind, plan: None, plans: 0, amender: Amender::new(false) }
    }

    pub(crate) fn of_game(rewind: Rewind) -> Self {
        Self { amender: Amender::new(true), ..Self::new(rewind) }
    }

    /// The plan that was last tried.
    pub fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref()
    }

    /// Tries to commit the rewind. While that is pending, running servers are giving their entities up, and this
    /// is to be called again within a second or so.
    pub fn advance(
        &mut self,
        journal: &mut dyn Journal,
    ) -> Poll<Result<RewindReport, RewindError>> {
        let outcome = self.attempt(journal).inspect_err(|_| _ = self.abandon(journal));
        outcome.transpose().map_or(Poll::Pending, Poll::Ready)
    }

    /// Lets the running servers have their entities back, and returns whether they have been told.
    pub fn abandon(&mut self, journal: &mut dyn Journal) -> bool {
        self.amender.give_up(journal)
    }

    fn attempt(&mut self, journal: &mut dyn Journal) -> Result<Option<RewindReport>, RewindError> {
        let mut is_outdated = self.plan.is_none();
        loop {
            if is_outdated {
                self.plan_again(journal)?;
            }
            let plan = self.plan.as_ref().expect("a plan has been made");
            match self.amender.attempt(journal, &plan.amendment)? {
                Attempt::Done(point) => return Ok(plan.amendment.report(point)),
                Attempt::Outdated if !is_outdated => is_outdated = true,
                Attempt::Outdated | Attempt::Waiting => return Ok(None),
            }
        }
    }

    fn plan_again(&mut self, journal: &mut dyn Journal) -> Result<(), RewindError> {
        let last =
            self.plan.take().filter(|_| self.plans > MOST_WIDENINGS && !self.rewind.is_whole());
        let plan = Plan::among(journal, &self.rewind, last.map(|plan| plan.named).as_ref())?;
        (self.rewind.when, self.plans) = (When::Point(plan.to.point), self.plans + 1);
        let plan = self.plan.insert(plan);
        match plan.imbalances.is_empty() || self.rewind.is_forced {
            true => Ok(()),
            false => Err(RewindError::Unbalanced(plan.imbalances.clone())),
        }
    }
}
