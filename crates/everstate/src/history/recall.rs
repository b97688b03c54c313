//! How a rewind reaches the servers that are running: through notes in the store, which each of them polls.
//!
//! While a **recall** is open, a server takes the recalled entities out of play, and loads nothing. When it ends,
//! the server loads them again, along with whatever has been revived.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::RewindReport;
use crate::store::{
    Journal, StoreError,
    journal::{Access, Note, Tables, read_note, write_note},
};

/// How many milliseconds a recall lasts unless it is renewed, so that a rewind which is killed holds nothing up.
const LIFETIME: i64 = 10_000;

/// For how many milliseconds the keys that were written are kept, for a server that has been cut off.
const REMEMBERED: u64 = 3_600_000;

/// The entities that have to leave play.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Recalled {
    Everything,
    Keys(BTreeSet<String>),
}

const RECALLED: &str = "recalled";

#[derive(Debug, Default, Serialize, Deserialize)]
struct Recalls {
    /// Counts the changes to what is recalled, and the writes.
    revision: u64,
    open: Option<Open>,
    written: Vec<Written>,
}

impl Note for Recalls {
    const NAME: &str = "recalls";

    /// A note that cannot be read counts as none, so that it keeps no world from opening or being rewound.
    fn read(tables: &mut dyn Tables) -> Result<Self, StoreError> {
        Self::read_leniently(tables)
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Open {
    id: u64,
    revision: u64,
    until: i64,
    /// Whether a game has asked for the rewind, and not an operator.
    of_game: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Written {
    revision: u64,
    at: i64,
    rewind: Option<RewindReport>,
}

impl Written {
    /// The name of the note that has the keys.
    fn note(self) -> String {
        format!("written {}", self.revision)
    }
}

pub(super) fn is_another_open(tables: &mut dyn Tables, id: u64) -> Result<bool, StoreError> {
    let now = tables.now()?;
    Ok(Recalls::read(tables)?.open.is_some_and(|open| open.id != id && now < open.until))
}

/// Opens or renews a recall. It lasts longer if `gap`, the milliseconds since it was last renewed, is long.
pub(super) fn open(
    tables: &mut dyn Tables,
    (id, of_game): (u64, bool),
    recalled: &Recalled,
    is_new: bool,
    gap: i64,
) -> Result<(), StoreError> {
    let mut recalls = Recalls::read(tables)?;
    let until = tables.now()?.saturating_add(LIFETIME).saturating_add(gap.clamp(0, 200_000) * 3);
    let revision = match recalls.open {
        Some(open) if open.id == id && !is_new => open.revision,
        _ => {
            write_note(tables, RECALLED, recalled)?;
            recalls.revision += 1;
            recalls.revision
        }
    };
    recalls.open = Some(Open { id, revision, until, of_game });
    recalls.write(tables)
}

/// Ends a recall, if it is open, and tells the servers which keys have been written, if any.
pub(super) fn finish(
    tables: &mut dyn Tables,
    id: u64,
    written: Option<(&[String], Option<RewindReport>)>,
) -> Result<(), StoreError> {
    let (mut recalls, at) = (Recalls::read(tables)?, tables.now()?);
    if recalls.open.take_if(|open| open.id == id || at >= open.until).is_some() {
        tables.set_note(RECALLED, None)?;
    }
    for old in recalls.written.extract_if(.., |old| at.abs_diff(old.at) > REMEMBERED) {
        tables.set_note(&old.note(), None)?;
    }
    if let Some((keys, rewind)) = written {
        recalls.revision += 1;
        let new = Written { revision: recalls.revision, at, rewind };
        write_note(tables, &recalls.written.push_mut(new).note(), &keys)?;
    }
    recalls.write(tables)
}

/// Takes forgotten keys out of the notes.
pub(super) fn forget(
    tables: &mut dyn Tables,
    is_forgotten: impl Fn(&str) -> bool,
) -> Result<(), StoreError> {
    for written in Recalls::read(tables)?.written {
        let mut keys: Vec<String> = read_note(tables, &written.note())?.unwrap_or_default();
        keys.retain(|key| !is_forgotten(key));
        write_note(tables, &written.note(), &keys)?;
    }
    if let Some(Recalled::Keys(mut keys)) = read_note(tables, RECALLED)? {
        keys.retain(|key| !is_forgotten(key));
        write_note(tables, RECALLED, &Recalled::Keys(keys))?;
    }
    Ok(())
}

/// What a server has to do about recalls.
#[derive(Debug)]
pub(crate) enum RecallNews {
    Opened(Recalled),
    Ended,
    /// These keys have been written, by a rewind if there is a report.
    Written {
        keys: Vec<String>,
        rewind: Option<RewindReport>,
    },
}

/// One server's view of the recalls.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RecallWatcher {
    seen: u64,
    /// The revision of the recall that is open.
    open: Option<u64>,
}

impl RecallWatcher {
    pub(crate) fn is_open(self) -> bool {
        self.open.is_some()
    }

    /// Skips all that has been written so far, which is loaded as it is. A sole writer ends the recall of a game
    /// before it, which must have crashed.
    pub(crate) fn begin(
        &mut self,
        journal: &mut dyn Journal,
        is_sole_writer: bool,
    ) -> Result<(), StoreError> {
        let recalls = journal.run(Access::Read, |transaction| Recalls::read(transaction.tables))?;
        if let Some(open) = recalls.open.filter(|open| open.of_game && is_sole_writer) {
            journal.run(Access::Upkeep, |transaction| {
                transaction.tables.lock_notes()?;
                finish(transaction.tables, open.id, None)
            })?;
        }
        self.seen = recalls.revision;
        Ok(())
    }

    pub(crate) fn poll(
        &mut self,
        journal: &mut dyn Journal,
    ) -> Result<Vec<RecallNews>, StoreError> {
        let (news, next) = journal.run(Access::Read, |transaction| {
            let (tables, mut news) = (&mut *transaction.tables, Vec::new());
            let Recalls { revision, open, written } = Recalls::read(tables)?;
            for written in written.into_iter().filter(|written| written.revision > self.seen) {
                let keys = read_note(tables, &written.note())?.unwrap_or_default();
                news.push(RecallNews::Written { keys, rewind: written.rewind });
            }
            let open = match open {
                Some(open) if tables.now()? < open.until => Some(open.revision),
                _ => None,
            };
            match open {
                _ if open == self.open => {}
                Some(_) => news.extend(read_note(tables, RECALLED)?.map(RecallNews::Opened)),
                None => news.push(RecallNews::Ended),
            }
            Ok((news, Self { seen: revision, open }))
        })?;
        *self = next;
        Ok(news)
    }
}
