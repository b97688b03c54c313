//! The work that keeps the journal short and the history under its caps, a step at a time.
//!
//! Each step is one transaction, and changes nothing that a read of the present or of a remaining point sees. So
//! the work can stop anywhere, and any connection can take it up.

use super::{
    Access, Extent, History, Journal, Point, Tables, Transaction,
    compaction::{Compaction, Damaged},
    folding::Fold,
    notes::{Names, Note},
    thinning::Thinning,
};
use crate::store::{Checkpoint, StoreError};

/// A writer folds its tail once that is this many milliseconds old, or has this many entries or bytes.
const MAX_TAIL_AGE: u64 = 60_000;
const MAX_TAIL_ENTRIES: u64 = 1024;
const MAX_TAIL_SIZE: u64 = 64 << 20;

/// How many steps of thinning each step of a fold earns, and the most that are saved up.
const OWED_PER_FOLD: usize = 16;
const MAX_OWED: usize = 4096;

/// How much of the upkeep is a connection's to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    /// Folds its own tail.
    Worker,
    /// Also thins the history, and folds the tails that their writers have left for twice the usual time.
    LeadingWorker,
    /// Thins the history, and folds the tails of earlier writers at once.
    SoleWriter,
}

#[derive(Debug)]
enum Task {
    Fold(Fold),
    Thin(Vec<Point>),
    Compact(Compaction),
}

#[derive(Debug, Default)]
pub(crate) struct Upkeep {
    task: Option<Task>,
    /// For how many steps the history comes before the next fold, which in a busy world is always due.
    owed: usize,
    has_met_damage: bool,
}

impl Upkeep {
    /// Does the next step, and returns whether there was one. After a failure, the next call starts over.
    pub(crate) fn step(
        &mut self,
        journal: &mut dyn Journal,
        duty: Duty,
    ) -> Result<bool, StoreError> {
        // A failure clears what is owed, so that a history which cannot be thinned holds no fold up.
        let mut owed = std::mem::take(&mut self.owed).saturating_sub(1);
        self.task = match self.task.take() {
            None => {
                let is_owed = owed > 0;
                self.task = journal
                    .run(Access::Read, |transaction| find_task(transaction, duty, is_owed))?;
                self.owed = owed;
                return Ok(self.task.is_some());
            }
            Some(Task::Fold(fold)) => {
                self.has_met_damage |=
                    journal.run(Access::Upkeep, |transaction| fold.step(transaction))?;
                owed = MAX_OWED.min(owed + OWED_PER_FOLD + 1);
                fold.after_step().map(Task::Fold)
            }
            Some(Task::Thin(points)) => {
                let is_spared = |names: &Names, point| {
                    names.0.iter().any(|named| named.point == point && !named.is_automatic)
                };
                journal.run(Access::Upkeep, |transaction| {
                    remove(transaction.tables, |names, point| {
                        points.binary_search(&point).is_ok() && !is_spared(names, point)
                    })
                })?;
                None
            }
            Some(Task::Compact(compaction)) => compact(journal, compaction)?.map(Task::Compact),
        };
        self.owed = owed;
        Ok(true)
    }

    /// Whether a fold has found a damaged record since the last call.
    pub(crate) fn take_damage(&mut self) -> bool {
        std::mem::take(&mut self.has_met_damage)
    }
}

fn find_task(
    transaction: &mut Transaction<'_>,
    duty: Duty,
    is_history_first: bool,
) -> Result<Option<Task>, StoreError> {
    transaction.tails.refresh(transaction.tables)?;
    let mut finders = [find_fold, find_thinning];
    finders.rotate_left(is_history_first.into());
    finders.iter().find_map(|find| find(transaction, duty).transpose()).transpose()
}

fn find_fold(transaction: &mut Transaction<'_>, duty: Duty) -> Result<Option<Task>, StoreError> {
    let Transaction { tables, tails } = transaction;
    let (now, own) = (tables.now()?, tables.writer());
    let is_due = |tail: &&Extent| match (Some(tail.writer) == own, duty) {
        (true, _) => {
            now.abs_diff(tail.since) >= MAX_TAIL_AGE
                || tail.entries >= MAX_TAIL_ENTRIES
                || tail.size >= MAX_TAIL_SIZE
        }
        (false, Duty::Worker) => false,
        (false, Duty::LeadingWorker) => now.abs_diff(tail.since) >= 2 * MAX_TAIL_AGE,
        (false, Duty::SoleWriter) => true,
    };
    let writer = tails.extents().iter().find(is_due).map(|tail| tail.writer);
    writer.map(|writer| Fold::start(transaction, writer).map(Task::Fold)).transpose()
}

fn find_thinning(
    transaction: &mut Transaction<'_>,
    duty: Duty,
) -> Result<Option<Task>, StoreError> {
    let Transaction { tables, tails } = transaction;
    if duty == Duty::Worker {
        return Ok(None);
    }
    let frontier =
        tails.extents().iter().map(|tail| tail.span.first).min().unwrap_or(Point(u64::MAX));
    let (points, pieces) = (tables.points()?, tables.pieces(Point(0))?);
    // Merging comes first, since in a busy world with a short history some point is always too old.
    if let Some(compaction) = Compaction::find(&points, &pieces, frontier) {
        return Ok(Some(Task::Compact(compaction)));
    }
    let (caps, thinning) =
        (History::read(*tables)?, Thinning::new(&points, &Names::read(*tables)?, tables.now()?));
    let mut surplus = thinning.by_age(caps);
    if surplus.is_empty() {
        surplus = thinning.by_size(caps, &pieces, frontier);
    }
    Ok((!surplus.is_empty()).then_some(Task::Thin(surplus)))
}

/// Removes the chosen points, and their names.
fn remove(
    tables: &mut dyn Tables,
    is_chosen: impl Fn(&Names, Point) -> bool,
) -> Result<(), StoreError> {
    tables.lock_notes()?;
    let mut names = Names::read(tables)?;
    let points = tables.points()?.into_iter().map(|info| info.point);
    let points = Vec::from_iter(points.filter(|&point| is_chosen(&names, point)));
    let count = names.0.len();
    names.0.retain(|named| points.binary_search(&named.point).is_err());
    if names.0.len() < count {
        names.write(tables)?;
    }
    tables.delete_points(&points)
}

/// Does one step of a compaction, and returns what is left of it.
fn compact(
    journal: &mut dyn Journal,
    mut compaction: Compaction,
) -> Result<Option<Compaction>, StoreError> {
    let outcome = match compaction.has_read_all() {
        true => journal
            .run(Access::Upkeep, |transaction| compaction.write(transaction.tables))
            .map(|()| None),
        false => journal
            .run(Access::Read, |transaction| compaction.read(transaction.tables))
            .map(|()| Some(compaction)),
    };
    match outcome {
        Err(StoreError::Changed(_)) => Ok(None),
        // The points that need a damaged piece are lost already, and would keep the history from being thinned.
        Err(StoreError::Backend(error)) if let Some(&Damaged(last, id)) = error.downcast_ref() => {
            tracing::error!("{error}, and is dropped");
            journal.run(Access::Upkeep, |transaction| {
                remove(transaction.tables, |_, point| point < last)?;
                transaction.tables.delete_pieces(&[id]).map(drop)
            })?;
            Ok(None)
        }
        outcome => outcome,
    }
}

/// Folds every tail, as far as it has been committed.
pub fn fold_all(journal: &mut dyn Journal) -> Result<(), StoreError> {
    let tails = journal.run(Access::Read, |transaction| transaction.tables.extents())?;
    for Extent { writer, .. } in tails {
        let mut left = Some(journal.run(Access::Read, |transaction| {
            transaction.tails.refresh(transaction.tables)?;
            Fold::start(transaction, writer)
        })?);
        while let Some(fold) = left {
            journal.run(Access::Upkeep, |transaction| fold.step(transaction))?;
            left = fold.after_step();
        }
    }
    Ok(())
}

/// Brings the history under its caps, for a writer that no session tends. A failure loses nothing, and is logged.
pub fn thin(journal: &mut dyn Journal) {
    let mut upkeep = Upkeep::default();
    loop {
        match upkeep.step(journal, Duty::LeadingWorker) {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return tracing::warn!("the history cannot be thinned: {error}"),
        }
    }
}

/// Counts the commits of a caller that does not know of the journal, as when a game's own store wraps this one.
#[derive(Debug, Default)]
pub struct PlainCommits(u8);

impl PlainCommits {
    /// Counts a checkpoint that has committed, and returns whether it is time to [`thin`].
    pub fn is_thinning_due(&mut self, checkpoint: &Checkpoint) -> bool {
        self.0 = if checkpoint.journaled.is_some() { 0 } else { (self.0 + 1) % 128 };
        self.0 == 127
    }
}
