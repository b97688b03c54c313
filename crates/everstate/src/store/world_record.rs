//! The one record that describes a store's world, and not an entity in it.

use std::{collections::BTreeSet, ops::ControlFlow};

use serde::{Deserialize, Serialize};

use super::{Select, Store, StoreError};
use crate::{
    record::{Epoch, LETTER_PREFIX, Layout, OWN_PREFIX, Record},
    schema::{ChunkSize, Contents},
};

/// The key of the **world record**, which stands for no entity and has no state.
///
/// A store that would otherwise be empty has this record, so that its world is not founded again. So does a
/// store that is too large to check at every start, to say which size of chunk its records are filed under. To
/// a [`Store`] it is a record like any other. No session spawns it or shows it to the game.
pub const WORLD_KEY: &str = "resource:everstate:world";

/// What the world record says about the chunks that the other records are filed under.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Filing {
    /// The size of a chunk, or `None` for a world with no grid.
    pub(crate) chunk: Option<ChunkSize>,
    /// Whether every record is filed under `chunk`, apart from the `unreadable` families.
    pub(crate) complete: bool,
    /// The roots of the families in which a record could not be read, and so was not moved.
    pub(crate) unreadable: BTreeSet<String>,
}

impl Filing {
    /// Returns `None` for a world record that this build cannot read, and so must not replace.
    pub(crate) fn of(record: &Record) -> Option<Self> {
        #[derive(Deserialize)]
        struct Properties {
            #[serde(default)]
            filing: Filing,
        }

        let layout = record.layout.as_ref()?;
        Contents::parse(layout).ok()?;
        serde_json::from_str(layout.as_json()).ok().map(|Properties { filing }| filing)
    }

    /// Makes a world record with this filing, to be saved over the `stored` one.
    ///
    /// The key is never claimed, so its epoch never rises and any worker can save it.
    pub(crate) fn to_record(&self, stored: Option<&Record>) -> Record {
        let filing = serde_json::to_string(self).expect("a filing can be written to memory");
        let layout = format!(r#"{{"components":{{}},"filing":{filing},"version":1}}"#);
        Record {
            epoch: stored.map_or(Epoch::FIRST, |stored| stored.epoch),
            layout: Some(Layout::from_json(&layout).expect("the layout is a JSON object")),
            replicated: false,
            ..Record::new(WORLD_KEY)
        }
    }
}

/// A world record that says only that the world is founded, so that the next start checks where each
/// record is filed. It can be saved over the `stored` one.
#[doc(hidden)]
pub fn world_record(stored: Option<&Record>) -> Record {
    match stored.map(|stored| (stored, Filing::of(stored))) {
        Some((_, Some(filing))) => Filing { complete: false, ..filing }.to_record(stored),
        Some((unreadable, None)) => unreadable.clone(),
        None => Filing::default().to_record(None),
    }
}

/// The store's world record, if it has one.
///
/// # Errors
///
/// Fails if the store cannot be read.
#[doc(hidden)]
pub fn read_world_record(store: &mut dyn Store) -> Result<Option<Record>, StoreError> {
    let mut found = None;
    store.read(Select::Keys(&[WORLD_KEY.to_owned()]), &mut |record| {
        found = Some(record);
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

/// Whether any selected record remains besides the deleted ones. Account records do not count, since a player
/// can log in before a new world has been saved. The read stops at the first record that counts.
pub(crate) fn any_record_remains(
    store: &mut dyn Store,
    select: Select<'_>,
    is_deleted: impl Fn(&str) -> bool,
) -> Result<bool, StoreError> {
    let mut find = |after: &str| {
        let mut first = None;
        store.read_after(select, after, &mut |record| match is_deleted(&record.key) {
            true => ControlFlow::Continue(()),
            false => {
                first = Some(record.key);
                ControlFlow::Break(())
            }
        })?;
        Ok::<_, StoreError>(first)
    };
    let mut after = String::new();
    loop {
        after = match find(&after)? {
            Some(key) if key.starts_with(OWN_PREFIX) && *key < *LETTER_PREFIX => {
                LETTER_PREFIX.to_owned()
            }
            Some(key) if key.starts_with(OWN_PREFIX) && !key.starts_with(LETTER_PREFIX) => {
                format!("{OWN_PREFIX}{}", char::MAX).max(key)
            }
            other => return Ok(other.is_some()),
        };
    }
}
