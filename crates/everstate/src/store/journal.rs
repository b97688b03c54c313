//! The journal and the history, for the stores of Everstate's own crates to share.
//!
//! Each commit that changes an entity is a **point**. A checkpoint appends the changed fields of its entities as
//! one **entry**, and leaves their rows behind. The entries of one writer are its **tail**, which every read
//! applies. **Folding** a row writes those changes into it.
//!
//! The past is kept backwards. Whatever changes a row, be it a fold, a save or a delete, leaves an **undo** for
//! each point, in a **piece**. So the world at a point is the rows, plus their tails up to that point, less the
//! undos after it. A store only keeps the [`Tables`]. All of the rules are here.

mod cells;
mod codec;
mod compaction;
mod entry;
mod folding;
mod index;
mod notes;
mod piece;
mod recorder;
mod tables;
mod tails;
mod thinning;
mod undo;
mod upkeep;

use std::fmt;

pub(crate) use self::{
    cells::{Cell, Layouts, put_cell, put_references},
    codec::Malformed,
    entry::{EntryWriter, entry_keys},
    index::{IndexChange, IndexNote, IndexedField},
    notes::{NamedPoint, Names, Note, read_note, write_note},
    piece::{PieceWriter, read_piece},
    tails::Change,
    undo::Undos,
    upkeep::{Duty, Upkeep},
};
pub use self::{
    index::{IndexRange, IndexRow, IndexValue},
    recorder::Recorder,
    tables::{Extent, Folded, Holding, Link, PieceInfo, PointInfo, Span, Tables},
    tails::Tails,
    thinning::History,
    upkeep::{PlainCommits, fold_all, thin},
};
use super::StoreError;

/// The journal and the history of one of Everstate's own stores. Only those stores implement this trait.
pub trait Journal {
    /// Runs `work` in one transaction. After a conflict or a lost connection, `work` may be run again, unless
    /// it only reads.
    #[doc(hidden)]
    fn transact(&mut self, access: Access, work: Work<'_>) -> Result<(), StoreError>;
}

pub type Work<'a> = &'a mut dyn FnMut(&mut Transaction<'_>) -> Result<(), StoreError>;

impl dyn Journal + '_ {
    /// Like `transact`, for work that has a result.
    #[doc(hidden)]
    pub fn run<T>(
        &mut self,
        access: Access,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut outcome = None;
        self.transact(access, &mut |transaction| {
            outcome = Some(work(transaction)?);
            Ok(())
        })?;
        outcome.ok_or_else(|| StoreError::backend("the store has skipped a transaction"))
    }
}

/// What a transaction may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Reads from one snapshot.
    Read,
    /// Folds rows and rewrites the history, which changes nothing that a reader of the present sees.
    Upkeep,
    /// Also saves and deletes records that no writer holds.
    Mend,
}

/// A store's open transaction, with the tails that its connection has read so far.
pub struct Transaction<'a> {
    pub tables: &'a mut dyn Tables,
    pub(crate) tails: &'a mut Tails,
}

impl<'a> Transaction<'a> {
    pub fn new(tables: &'a mut dyn Tables, tails: &'a mut Tails) -> Self {
        Self { tables, tails }
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

/// The number of a commit. Each commit that changes an entity has the next one, whatever the clock says.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Point(pub u64);

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What made a point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Checkpoint,
    Edit,
    Import,
    Rewind,
    /// The store's upgrade from a format that had no history.
    Upgrade,
}

impl Origin {
    const ALL: [Self; 5] =
        [Self::Checkpoint, Self::Edit, Self::Import, Self::Rewind, Self::Upgrade];

    pub fn name(self) -> &'static str {
        match self {
            Self::Checkpoint => "checkpoint",
            Self::Edit => "edit",
            Self::Import => "import",
            Self::Rewind => "rewind",
            Self::Upgrade => "upgrade",
        }
    }

    /// A name that this build does not know counts as a checkpoint's.
    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|origin| origin.name() == name).unwrap_or(Self::Checkpoint)
    }
}

/// The part of a checkpoint that only a store with a journal is given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Journaled {
    /// How many saves, at the start of the checkpoint, are of entities whose later changes may come in entries.
    pub(crate) linked: usize,
    /// The entry, which is empty if `changed` is 0.
    pub(crate) entry: Vec<u8>,
    /// How many entities the entry has.
    pub(crate) changed: usize,
    /// The id of the writer's own declaration of the index, and what the entry changes in that.
    pub(crate) index_id: u64,
    pub(crate) indexed: Vec<IndexChange>,
}
