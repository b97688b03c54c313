//! Writes many records at once, in play or not, by having their holders give them up first.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{
    RewindError, RewindReport,
    recall::{self, Recalled},
};
use crate::{
    record::{Epoch, Record},
    records::is_destroyed,
    schema::{ChunkSize, SINGLETON_PREFIX},
    store::{
        Filing, Journal, KeyState, StoreError, WORLD_KEY,
        journal::{Access, Origin, Point, Transaction},
        world_record,
    },
};

/// How many milliseconds the holders have to give their entities up, and how often they are asked at least.
const PATIENCE: i64 = 30_000;
const FEWEST_ATTEMPTS: u32 = 10;

/// The `saved_by` of the records that are written.
const SAVED_BY: &str = "everstate";

/// What a key's record is, and what it is to become.
#[derive(Debug, Clone)]
pub struct Edit {
    /// The key.
    pub key: String,
    /// The record that the key has.
    pub old: Option<Record>,
    /// The record that the key is to have.
    pub new: Option<Record>,
}

impl Edit {
    /// Whether the entity exists before, and after. A destroyed scene entity has a record, and does not.
    pub fn exists(&self) -> [bool; 2] {
        [&self.old, &self.new]
            .map(|record| record.as_ref().is_some_and(|record| !is_destroyed(record)))
    }

    /// Whether it undoes the destruction of a scene entity, which only its level can put in play.
    pub fn is_to_be_placed(&self) -> bool {
        self.old.as_ref().is_some_and(is_destroyed) && !self.new.as_ref().is_some_and(is_destroyed)
    }
}

/// Writes that take effect together, and only on the records that they were worked out from.
#[derive(Debug, Default)]
pub(super) struct Amendment {
    pub(super) edits: Vec<Edit>,
    /// Other records that have to be out of play, and unchanged.
    pub(super) anchors: Vec<Record>,
    pub(super) is_whole: bool,
    /// The point that the edits go back to, if they are a rewind's.
    pub(super) to: Option<Point>,
}

impl Amendment {
    /// Describes a rewind that has become this point, or that had nothing to write.
    pub(super) fn report(&self, point: Option<Point>) -> Option<RewindReport> {
        let count = |shape| self.edits.iter().filter(|edit| edit.exists() == shape).count();
        Some(RewindReport {
            to: self.to?,
            before: point.map(|point| Point(point.0.saturating_sub(1))),
            revived: count([false, true]),
            changed: count([true, true]),
            deleted: count([true, false]),
            to_place: self.edits.iter().filter(|edit| edit.is_to_be_placed()).count(),
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Attempt {
    Done(Option<Point>),
    /// A holder, or another amendment, is in the way. The attempt is to be repeated after a pause.
    Waiting,
    /// A record has changed, so the amendment is to be worked out again.
    Outdated,
}

/// The attempts to make one amendment, and the recall that they share.
#[derive(Debug)]
pub(super) struct Amender {
    id: u64,
    of_game: bool,
    recalled: Option<Recalled>,
    attempts: u32,
    /// The store's times at the first attempt, and at the last.
    times: Option<[i64; 2]>,
}

impl Amender {
    pub(super) fn new(of_game: bool) -> Self {
        let id = u64::from_le_bytes(crate::runtime::random_bytes());
        Self { id, of_game, recalled: None, attempts: 0, times: None }
    }

    pub(super) fn attempt(
        &mut self,
        journal: &mut dyn Journal,
        amendment: &Amendment,
    ) -> Result<Attempt, RewindError> {
        let edits = amendment.edits.iter().map(|edit| (&edit.key, edit.old.as_ref()));
        let expected = Vec::from_iter(
            edits.chain(amendment.anchors.iter().map(|record| (&record.key, Some(record)))),
        );
        let keys = Vec::from_iter(expected.iter().map(|&(key, _)| key.clone()));
        // A resource cannot leave play, so the game could go on paying out of it. Then all else has to leave.
        let recalled = match &self.recalled {
            _ if amendment.is_whole || keys.iter().any(|key| key.starts_with(SINGLETON_PREFIX)) => {
                Recalled::Everything
            }
            Some(Recalled::Everything) => Recalled::Everything,
            Some(Recalled::Keys(earlier)) => {
                Recalled::Keys(earlier.iter().chain(&keys).cloned().collect())
            }
            None => Recalled::Keys(BTreeSet::from_iter(keys.iter().cloned())),
        };
        let (attempt, obstacle, now) = journal.run(Access::Mend, |transaction| {
            transaction.tables.lock_notes()?;
            let now = transaction.tables.now()?;
            if recall::is_another_open(transaction.tables, self.id)? {
                return Ok((
                    Attempt::Waiting,
                    Some(StoreError::backend("another rewind is under way")),
                    now,
                ));
            }
            let holdings = transaction.holdings(&keys)?;
            let mut held = keys
                .iter()
                .zip(&holdings)
                .filter_map(|(key, holding)| Some((key, holding.holder.as_ref()?)));
            let held = held
                .next()
                .map(|(key, worker)| StoreError::Held { key: key.clone(), worker: worker.clone() });
            let is_unchanged = |state, old: Option<&Record>| match (state, old) {
                (KeyState::Record { epoch, version }, Some(old)) => {
                    (epoch, version) == (old.epoch, old.version)
                }
                (state, old) => !matches!(state, KeyState::Record { .. }) && old.is_none(),
            };
            let changed = expected
                .iter()
                .zip(&holdings)
                .find(|((_, old), holding)| !is_unchanged(holding.state, *old));
            let changed = changed.map(|((key, _), _)| StoreError::Changed((*key).clone()));
            if held.is_none() && changed.is_none() {
                let states = holdings.iter().map(|holding| holding.state);
                let origin = if amendment.to.is_some() { Origin::Rewind } else { Origin::Edit };
                let point = write(transaction, origin, amendment.edits.iter().zip(states))?;
                let written =
                    point.map(|_| (&keys[..amendment.edits.len()], amendment.report(point)));
                recall::finish(transaction.tables, self.id, written)?;
                return Ok((Attempt::Done(point), None, now));
            }
            let gap = self.times.map_or(0, |[_, last]| now.saturating_sub(last));
            let is_new = self.recalled.as_ref() != Some(&recalled);
            recall::open(transaction.tables, (self.id, self.of_game), &recalled, is_new, gap)?;
            Ok((
                if held.is_some() { Attempt::Waiting } else { Attempt::Outdated },
                held.or(changed),
                now,
            ))
        })?;
        let first = self.times.map_or(now, |[first, _]| first);
        (self.recalled, self.times, self.attempts) =
            (Some(recalled), Some([first, now]), self.attempts + 1);
        match obstacle {
            Some(obstacle)
                if now.abs_diff(first) > PATIENCE as u64 && self.attempts >= FEWEST_ATTEMPTS =>
            {
                Err(RewindError::InPlay(obstacle))
            }
            _ => Ok(attempt),
        }
    }

    /// Ends the recall with nothing written, and returns whether that has worked. If not, it runs out by itself.
    pub(super) fn give_up(&mut self, journal: &mut dyn Journal) -> bool {
        let finish = |transaction: &mut Transaction<'_>| {
            transaction.tables.lock_notes()?;
            recall::finish(transaction.tables, self.id, None)
        };
        if self.recalled.is_some() && journal.run(Access::Mend, finish).is_ok() {
            self.recalled = None;
        }
        self.recalled.is_none()
    }
}

/// Writes each edit at a higher epoch than its key has had.
fn write<'e>(
    transaction: &mut Transaction<'_>,
    origin: Origin,
    edits: impl Iterator<Item = (&'e Edit, KeyState)>,
) -> Result<Option<Point>, StoreError> {
    let (mut saves, mut deletes) = (Vec::new(), Vec::new());
    for (Edit { key, new, .. }, state) in edits {
        let latest =
            state.epoch().max(new.as_ref().map(|record| record.epoch)).unwrap_or(Epoch::FIRST);
        let epoch = latest.next().ok_or_else(|| StoreError::LastEpoch(key.clone()))?;
        match new {
            Some(record) => {
                saves.push(Record { epoch, saved_by: SAVED_BY.to_owned(), ..record.clone() })
            }
            None => deletes.push((key.clone(), epoch)),
        }
    }
    let stored = transaction.settle(&[WORLD_KEY.to_owned()])?.pop();
    match stored.as_ref().and_then(Filing::of) {
        // Records from before a change of grid are moved by the next start, or else as they load.
        Some(filing) if filing.complete && has_other_grid(&saves, filing.chunk) => {
            saves.push(world_record(stored.as_ref()))
        }
        // Deleting a world's last entity must not make that world new.
        _ if stored.is_none() && saves.is_empty() && !deletes.is_empty() => {
            saves.push(world_record(None))
        }
        _ => {}
    }
    transaction.write(origin, &saves, &deletes)
}

fn has_other_grid(records: &[Record], chunk: Option<ChunkSize>) -> bool {
    let mut seen = HashSet::default();
    let roots = records
        .iter()
        .filter(|record| record.parent_key.is_empty() && record.carrier_key.is_empty());
    let mut traits = roots.filter(|record| seen.insert(&record.layout)).filter_map(Record::traits);
    traits.any(|traits| traits.pose && traits.chunk != chunk)
}
