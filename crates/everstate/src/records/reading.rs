//! Reads records for a game that does not want them spawned.

use std::{collections::BTreeSet, ops::ControlFlow, sync::Arc};

use foldhash::HashSet;

use super::{Checker, UnloadedRecords};
use crate::{
    ledger::{Key, Slot, Tables},
    place::Container,
    record::Record,
    schema::Schema,
    store::{Select, Store, StoreError, WORLD_KEY, read_world_record},
};

/// A page ends with the record that takes it to either of these limits.
const PAGE_RECORDS: usize = 1024;
const PAGE_BYTES: usize = 4 << 20;

/// Which records to read or to count.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// The records that have one of these keys.
    Keys(Vec<String>),
    /// The records that are directly in one of these containers, with their parts and without their cargo.
    Containers(Vec<Container>),
    /// The records that are directly in one of the carriers with these keys, with their parts.
    Carriers(Vec<String>),
    /// All records in this scope, at any depth. The empty key is the public world's.
    Scope(String),
}

#[derive(Debug, Clone)]
pub(crate) struct Reading {
    pub(crate) selection: Arc<Selection>,
    pub(crate) aim: Aim,
}

#[derive(Debug, Clone)]
pub(crate) enum Aim {
    /// The page after this key.
    Records(String),
    Count,
    /// The containers that the records are in.
    Containers,
}

#[derive(Debug)]
pub(crate) enum Page {
    Records { records: Vec<Record>, is_last: bool },
    Count(u64),
    Containers(BTreeSet<Container>),
}

impl Selection {
    /// Returns a copy of the unloaded records that this selects.
    pub(crate) fn take_from(&self, unloaded: &mut UnloadedRecords) -> UnloadedRecords {
        let mut chosen = UnloadedRecords::default();
        for record in unloaded.select(self.select()) {
            chosen.put(record);
        }
        chosen
    }

    /// Returns a predicate for whether the record of an entity in play may be in this selection.
    pub(crate) fn chooser<'a>(&'a self, tables: &'a Tables) -> Box<dyn Fn(Slot) -> bool + 'a> {
        let has_key = |keys: &[String]| {
            let keys = HashSet::from_iter(keys.iter().map(|key| Key::parse(key)));
            move |slot| tables.row(slot).key.as_ref().is_some_and(|key| keys.contains(key))
        };
        match self {
            Self::Keys(keys) => Box::new(has_key(keys)),
            Self::Carriers(keys) => {
                let is_carrier = has_key(keys);
                Box::new(move |slot| tables.line(slot).skip(1).any(&is_carrier))
            }
            Self::Containers(all) => {
                let all = HashSet::from_iter(all);
                Box::new(move |slot| all.contains(&tables.placement(slot).container()))
            }
            Self::Scope(scope) => {
                Box::new(move |slot| tables.placement(slot).container().scope() == scope)
            }
        }
    }

    pub(crate) fn select(&self) -> Select<'_> {
        match self {
            Self::Keys(keys) => Select::Keys(keys),
            Self::Containers(containers) => Select::InContainers(containers),
            Self::Carriers(keys) => Select::CarriedBy(keys),
            Self::Scope(scope) => Select::InScope(scope),
        }
    }
}

impl Reading {
    pub(crate) fn run(&self, store: &mut dyn Store, schema: &Schema) -> Result<Page, StoreError> {
        let select = self.selection.select();
        match &self.aim {
            Aim::Records(after) => {
                let (mut records, mut size, mut is_last) = (Vec::new(), 0, true);
                store.read_after(select, after, &mut |record| {
                    if record.key == WORLD_KEY {
                        return ControlFlow::Continue(());
                    }
                    is_last = records.len() < PAGE_RECORDS && size < PAGE_BYTES;
                    size += record.state.len();
                    records.extend(is_last.then_some(record));
                    if is_last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })?;
                let mut checker = Checker::new(schema);
                records.iter_mut().for_each(|record| checker.make_current(record, schema));
                Ok(Page::Records { records, is_last })
            }
            Aim::Count => {
                let has_world_record =
                    select.includes(&Record::new(WORLD_KEY)) && read_world_record(store)?.is_some();
                Ok(Page::Count(store.count(select)?.saturating_sub(has_world_record.into())))
            }
            Aim::Containers => {
                let mut containers = BTreeSet::new();
                store.read(select, &mut |record| {
                    containers.extend(record.container());
                    ControlFlow::Continue(())
                })?;
                Ok(Page::Containers(containers))
            }
        }
    }
}
