//! Finds records in either kind of source.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use everstate::{record::Record, store::Select};

use super::{Sorter, Source};
use crate::presence::Presence;

/// A record, and the keys of its direct children and cargo.
pub(crate) struct Family {
    pub(crate) record: Record,
    pub(crate) parts: Vec<String>,
    pub(crate) cargo: Vec<String>,
    /// Who has the entity in play. A world file does not say.
    pub(crate) holder: Presence,
}

impl Source {
    /// Calls `visit` with the selected records, in no useful order.
    pub(crate) fn select(self, select: Select<'_>, mut visit: impl FnMut(Record)) -> Result<()> {
        match self {
            Self::Store(mut store) => Ok(store.read(select, &mut |record| {
                visit(record);
                ControlFlow::Continue(())
            })?),
            file => file.read(|record| {
                if select.includes(&record) {
                    visit(record);
                }
                Ok(())
            }),
        }
    }

    /// Like [`read`](Self::read), for the wanted records, in the byte order of their keys. Callers print them,
    /// so the progress bar is hidden if it could mix with that output.
    pub(crate) fn read_sorted(
        self,
        mut is_wanted: impl FnMut(&Record) -> bool,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        crate::progress::make_way_for_results();
        if let Self::Store(_) = self {
            return self.read(|record| if is_wanted(&record) { visit(record) } else { Ok(()) });
        }
        let mut sorter = Sorter::new();
        self.read(|record| if is_wanted(&record) { sorter.add(record) } else { Ok(()) })?;
        sorter.lines(|line| visit(serde_json::from_slice(line)?))
    }

    /// Finds a record with its children and cargo. This reads the whole of a world file.
    pub(crate) fn family(self, key: &str) -> Result<Family> {
        let (mut found, mut parts, mut cargo) = (None, Vec::new(), Vec::new());
        let mut holder = Presence::Unknown;
        let mut classify = |record: Record| {
            if record.key == key {
                found = Some(record);
            } else if record.parent_key == key {
                parts.push(record.key);
            } else if record.carrier_key == key && record.parent_key.is_empty() {
                cargo.push(record.key);
            }
        };
        match self {
            _ if key.is_empty() => {}
            Self::Store(mut store) => {
                let keys = &[key.to_owned()];
                for select in
                    [Select::Keys(keys), Select::ChildrenOf(keys), Select::CarriedBy(keys)]
                {
                    store.read(select, &mut |record| {
                        classify(record);
                        ControlFlow::Continue(())
                    })?;
                }
                holder = store.holder(key)?;
            }
            file => file.read(|record| {
                classify(record);
                Ok(())
            })?,
        }
        for keys in [&mut parts, &mut cargo] {
            keys.sort_unstable();
            keys.dedup();
        }
        let missing = || format!("no record has the key {key:?}; look for it with list --search");
        Ok(Family { record: found.with_context(missing)?, parts, cargo, holder })
    }
}
