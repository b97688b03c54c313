//! A store as it was at one point of its history.

use std::ops::ControlFlow;

use anyhow::{Result, bail};
use everstate::{
    history::tools::{PointInfo, Timeline, read_at},
    record::{Epoch, Record},
    store::{
        Checkpoint, Claim, Imported, Journal, Select, Store, StoreError, WORLD_KEY, world_record,
    },
};

use super::Source;
use crate::{
    presence::{Presence, Watch},
    when,
};

pub(crate) fn journal_of(store: &mut dyn Store) -> Result<&mut dyn Journal, StoreError> {
    store.journal().ok_or_else(|| StoreError::backend("this kind of store has no history"))
}

impl Source {
    /// Returns the store, which a world file is not.
    pub(crate) fn with_history(self) -> Result<Box<dyn Watch>> {
        match self {
            Self::Store(store) => Ok(store),
            Self::WorldFile(_) => bail!(
                "a world file has no history; its earlier saves are the files beside it that end in .1, .2 \
                 and so on"
            ),
        }
    }

    /// Returns the source as it was then, or as it is.
    pub(crate) fn at(self, when: Option<&str>) -> Result<Self> {
        let Some(when) = when else { return Ok(self) };
        let mut store = self.with_history()?;
        let info = when::find(&Timeline::of(journal_of(&mut *store)?)?, when)?;
        Ok(Self::past(store, info))
    }

    pub(crate) fn past(store: Box<dyn Watch>, info: PointInfo) -> Self {
        Self::Store(Box::new(Past { store, info }))
    }
}

struct Past {
    store: Box<dyn Watch>,
    info: PointInfo,
}

fn refuse<T>() -> Result<T, StoreError> {
    Err(StoreError::backend("the past cannot be changed"))
}

impl Store for Past {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let PointInfo { point, at, .. } = self.info;
        read_at(journal_of(&mut *self.store)?, point, (select, key), &mut |record| {
            // A later world record may vouch for a grid that the records of the point are not filed in.
            let is_later = record.key == WORLD_KEY && record.saved_at > at;
            visit(if is_later { world_record(Some(&record)) } else { record })
        })
    }

    /// Counts today's records, which is near enough for a progress bar.
    fn count(&mut self, select: Select<'_>) -> Result<u64, StoreError> {
        self.store.count(select)
    }

    fn claim(&mut self, _: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        refuse()
    }

    fn commit(&mut self, _: &Checkpoint) -> Result<(), StoreError> {
        refuse()
    }

    fn import(
        &mut self,
        _: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        refuse()
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        refuse()
    }
}

impl Watch for Past {
    fn server(&mut self) -> Result<Presence, StoreError> {
        Ok(Presence::Unknown)
    }

    fn holder(&mut self, _: &str) -> Result<Presence, StoreError> {
        Ok(Presence::Unknown)
    }
}
