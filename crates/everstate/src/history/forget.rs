//! Removes every trace of a deleted entity: the references to it, its past, and its tombstone.

use std::{collections::BTreeSet, ops::ControlFlow, task::Poll};

use foldhash::{HashMap, HashSet};

use super::{
    RewindError,
    amendment::{Amender, Amendment, Attempt, Edit},
    following::Erasures,
    recall,
};
use crate::store::{
    Journal, Select, StoreError,
    journal::{
        Access, Layouts, Note, PieceWriter, Point, Tables, Transaction, fold_all, read_piece,
    },
};

/// The parent or carrier that a record has in the past, in place of one that has been forgotten.
pub(super) const FORGOTTEN: &str = "everstate:forgotten";

/// The blanking of all references to a key, in records that may be in play.
#[derive(Debug)]
pub struct Forgetting {
    key: String,
    amendment: Option<Amendment>,
    amender: Amender,
}

impl Forgetting {
    /// Nothing is written before the first call of `advance`.
    pub fn new(key: &str) -> Self {
        Self { key: key.to_owned(), amendment: None, amender: Amender::new(false) }
    }

    /// Returns how many records have been changed. While that is pending, this is to be called again soon.
    pub fn advance(&mut self, journal: &mut dyn Journal) -> Poll<Result<usize, RewindError>> {
        let outcome = self.attempt(journal).inspect_err(|_| _ = self.amender.give_up(journal));
        outcome.transpose().map_or(Poll::Pending, Poll::Ready)
    }

    fn attempt(&mut self, journal: &mut dyn Journal) -> Result<Option<usize>, RewindError> {
        let amendment = match self.amendment.take() {
            Some(amendment) => amendment,
            None => journal.run(Access::Read, |transaction| unlink(transaction, &self.key))?,
        };
        match self.amender.attempt(journal, &amendment)? {
            Attempt::Done(_) => return Ok(Some(amendment.edits.len())),
            Attempt::Waiting => self.amendment = Some(amendment),
            Attempt::Outdated => {}
        }
        Ok(None)
    }
}

fn unlink(transaction: &mut Transaction<'_>, key: &str) -> Result<Amendment, StoreError> {
    let mut edits = Vec::new();
    transaction.read(Select::All, "", &mut |old| {
        if old.references.iter().any(|reference| reference.key == key) {
            let mut new = old.clone();
            for reference in new.references.iter_mut().filter(|reference| reference.key == key) {
                (reference.key, reference.birth) = Default::default();
            }
            edits.push(Edit { key: old.key.clone(), old: Some(old), new: Some(new) });
        }
        ControlFlow::Continue(())
    })?;
    Ok(Amendment { edits, ..Amendment::default() })
}

/// Erases the past of these keys, which have no records, and of the parts that were deleted from them. Returns
/// whether there was any. After a failure it can be called again.
pub fn erase_past(journal: &mut dyn Journal, keys: &[String]) -> Result<bool, StoreError> {
    fold_all(journal)?;
    let forgotten =
        journal.run(Access::Read, |transaction| with_deleted_parts(transaction.tables, keys))?;
    if let Some(key) = keys.iter().find(|&key| !forgotten.contains(key)) {
        return Err(StoreError::backend(format!("the running game has saved {key:?} again")));
    }
    let (mut clean, mut had_any) = (HashSet::default(), false);
    // A server may be merging pieces meanwhile, so the list is read again until all of its pieces are clean.
    loop {
        let pieces =
            journal.run(Access::Read, |transaction| transaction.tables.pieces(Point(0)))?;
        let unseen =
            Vec::from_iter(pieces.into_iter().map(|piece| piece.id).filter(|&id| clean.insert(id)));
        if unseen.is_empty() {
            break;
        }
        for id in unseen {
            let cleaned = journal
                .run(Access::Read, |transaction| cleaned(transaction.tables, id, &forgotten))?;
            let Some(piece) = cleaned.map(|mut piece| piece.finish()) else { continue };
            had_any = true;
            journal.run(Access::Upkeep, |Transaction { tables, .. }| {
                tables.lock_notes()?;
                match (tables.delete_pieces(&[id])?, &piece) {
                    (1, Some((span, bytes))) => tables.add_piece(*span, bytes),
                    _ => Ok(()),
                }
            })?;
        }
    }
    journal.run(Access::Mend, |Transaction { tables, .. }| {
        tables.lock_notes()?;
        let keys = Vec::from_iter(forgotten.iter().cloned());
        // A key that a running game has claimed anew is another entity's.
        let free = keys
            .iter()
            .zip(tables.holdings(&keys)?)
            .filter(|(_, holding)| holding.holder.is_none());
        tables.erase(&Vec::from_iter(free.map(|(key, _)| key.clone())))?;
        Erasures(Erasures::read(*tables)?.0.wrapping_add(1)).write(*tables)?;
        recall::forget(*tables, |key| forgotten.contains(key))
    })?;
    Ok(had_any)
}

/// Adds each key that has no record, and that was a part of one of these at any point, or a letter to or from one.
fn with_deleted_parts(
    tables: &mut dyn Tables,
    keys: &[String],
) -> Result<BTreeSet<String>, StoreError> {
    let mut parts = HashMap::<String, HashSet<String>>::default();
    for piece in tables.pieces(Point(0))? {
        let bytes = tables.piece(piece.id)?.unwrap_or_default();
        read_piece(&bytes, &mut Layouts::default(), |key, _, undo| {
            let parties = if key.starts_with(crate::record::LETTER_PREFIX) {
                undo.targets()
            } else {
                Vec::new()
            };
            for whole in parties
                .into_iter()
                .chain(undo.parent().map(str::to_owned))
                .filter(|whole| !whole.is_empty())
            {
                parts.entry(whole).or_default().insert(key.to_owned());
            }
            Ok(())
        })?;
    }
    let (mut all, mut level) = (BTreeSet::new(), BTreeSet::from_iter(keys.iter().cloned()));
    while !level.is_empty() {
        tables.rows(
            Select::Keys(&Vec::from_iter(level.iter().cloned())),
            "",
            &mut |record, _| {
                level.remove(&record.key);
                ControlFlow::Continue(())
            },
        )?;
        let next = level.iter().filter_map(|key| parts.remove(key)).flatten().collect();
        all.append(&mut std::mem::replace(&mut level, next));
    }
    Ok(all)
}

/// Returns a piece without the forgotten keys, unless it has none of them.
fn cleaned(
    tables: &mut dyn Tables,
    id: i64,
    forgotten: &BTreeSet<String>,
) -> Result<Option<PieceWriter>, StoreError> {
    let Some(bytes) = tables.piece(id)? else { return Ok(None) };
    let (mut kept, mut layouts, mut has_any) = (Vec::new(), Layouts::default(), false);
    read_piece(&bytes, &mut layouts, |key, point, undo| {
        let mut undo = undo.clone();
        has_any |= undo.forget(|key| forgotten.contains(key), FORGOTTEN)? | forgotten.contains(key);
        kept.extend((!forgotten.contains(key)).then(|| (key.to_owned(), point, undo)));
        Ok(())
    })?;
    let mut piece = PieceWriter::default();
    kept.iter()
        .filter(|_| has_any)
        .for_each(|(key, point, undo)| piece.push(key, *point, undo, &layouts));
    Ok(has_any.then_some(piece))
}
