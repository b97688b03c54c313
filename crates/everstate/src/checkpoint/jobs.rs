//! What the store's thread is asked, and what it answers.

use super::{
    Cut, LeaseRenewer,
    historian::{Errand, Tended},
};
use crate::{
    account::records::Entry,
    mail::{Collected, Round},
    place::Container,
    read::Search,
    record::Record,
    records::{FetchReply, FetchRequest, Fetched, Page, Reading},
    save_error::SaveError,
    store::{Joining, StoreError},
};

#[derive(Debug)]
pub(crate) enum Job {
    /// The first job. It is repeated only while a worker's name is taken, or an operator keeps editing the root.
    Open(Option<Joining>),
    Fetch(FetchRequest),
    /// Brings the store to this build's grid, and then fetches the root. It is for the first worker to open.
    OpenRoot,
    Lease(Vec<Container>),
    /// Takes in what has been handed over.
    Look,
    /// Reads the resources, or only those that have changed since the last time.
    Mirror {
        is_whole: bool,
    },
    Read(Reading),
    /// Takes the next step of a typed read.
    Search(Box<Search>),
    Collect(Round),
    /// Saves the record of the world's clock.
    SaveClock(Box<Record>),
    /// Reads these records of accounts, and saves those that are missing.
    Accounts(Vec<Entry>),
    ResetAccount(String),
    /// Reads all that is not in play, for a world file.
    #[cfg(feature = "files")]
    Export(Box<super::cut::Export>),
    /// The session no longer has these entities, and the store has their latest state.
    Forget {
        stored: Vec<String>,
        deleted: Vec<String>,
    },
    /// Tells the store of the records that have been forgotten.
    Release,
    Commit(Box<Cut>),
    /// Commits the checkpoint that failed last.
    Retry,
    /// Polls for rewinds, or does a step of the journal's upkeep.
    Tend(Errand),
    NamePoint(String),
    Close(Option<LeaseRenewer>),
}

#[cfg(feature = "files")]
impl From<super::cut::Export> for Job {
    fn from(export: super::cut::Export) -> Self {
        Self::Export(export.into())
    }
}

#[derive(Debug)]
pub(crate) enum Reply {
    /// The root, for a world's only writer.
    Opened(Result<Fetched, StoreError>),
    Joined(LeaseRenewer),
    Fetched(Vec<FetchReply>),
    /// The containers, each with the worker that has leased it, unless that is this worker.
    Leased(Vec<Container>, Result<Vec<Option<String>>, StoreError>),
    Mirrored(Result<Fetched, StoreError>),
    Read(Result<Page, StoreError>),
    /// A typed read, and whether it is done.
    Searched((Box<Search>, Result<bool, StoreError>)),
    Collected(Result<Collected, StoreError>),
    Accounts {
        /// How many were asked for.
        asked: usize,
        stored: Result<Vec<Entry>, StoreError>,
    },
    Committed(Result<(), SaveError>),
    Tended(Tended),
    Closed,
    Nothing,
}
