//! What a starting game tells its store's history, for tools that have none of the game's code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{History, timeline::add_name};
use crate::{
    schema::Schema,
    store::{
        Journal, StoreError,
        journal::{Access, NamedPoint, Note, Tables},
    },
};

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Declaration {
    /// A hash of all that the game declares about what it saves.
    schema: String,
    /// The total that each conserved entry counts towards, under each name that the entry has had.
    pub(super) conserved: BTreeMap<String, String>,
}

impl Note for Declaration {
    const NAME: &str = "game";
}

/// Stores the caps and the conserved entries. If the schema has changed, names the last point of the old one.
pub(crate) fn declare(
    journal: &mut dyn Journal,
    schema: &Schema,
    caps: History,
) -> Result<(), StoreError> {
    let catalog = serde_json::to_vec(&schema.catalog).map_err(StoreError::backend)?;
    let new = Declaration {
        schema: format!("{:016x}", xxh3_64(&catalog)),
        conserved: schema.conserved.clone(),
    };
    // A note that cannot be read is replaced, so that it never keeps a world from opening.
    let is_stored = |tables: &mut dyn Tables| {
        Declaration::read(tables).is_ok_and(|old| old == new)
            && History::read(tables).is_ok_and(|old| old == caps)
    };
    if journal.run(Access::Read, |transaction| Ok(is_stored(transaction.tables)))? {
        return Ok(());
    }
    journal.run(Access::Upkeep, |transaction| {
        let tables = &mut *transaction.tables;
        tables.lock_notes()?;
        if Declaration::read(tables).unwrap_or_default().schema != new.schema
            && let Some(last) = tables.points()?.last()
        {
            let name = format!("before schema {}.{}", &new.schema[..6], last.point);
            if let Err(error) =
                add_name(tables, NamedPoint { name, point: last.point, is_automatic: true })
                    .map_err(Into::into)
                    .flatten()
            {
                tracing::error!("the point before the changed schema has no name: {error}");
            }
        }
        caps.write(tables)?;
        new.write(tables)
    })
}
