//! Finds one entity by its key, and the place that it is to come back to.

use std::{mem, sync::Arc};

use foldhash::HashSet;

use super::{Fetcher, Found, held_back};
use crate::{
    evolution::Unreadable,
    place::Container,
    record::Record,
    records::{
        Fetched, anchor_key,
        saved_placement::{self, GONE},
    },
    store::{Select, StoreError},
};

#[derive(Debug)]
pub(crate) struct KeyFetch {
    pub(crate) key: String,
    /// Whether to claim the key if it has no record.
    pub(crate) may_create: bool,
    /// An entity is claimed only from one of these containers.
    pub(crate) loaded: Arc<HashSet<Container>>,
}

#[derive(Debug)]
pub(crate) enum Lookup {
    Here(Box<Fetched>),
    /// The entity is in this container, which is not loaded.
    Away(Container),
    /// The entity is being loaded or unloaded.
    Busy,
    /// The entity's container is loaded, and its carrier is not in play.
    Stranded,
}

impl Fetcher<'_> {
    /// Looks up a key. With `may_set_down`, a player whose carrier is not in play loads at the carrier's place.
    pub(crate) fn by_key(
        &mut self,
        fetch: &KeyFetch,
        may_set_down: bool,
    ) -> Result<Lookup, StoreError> {
        if (self.is_held)(&fetch.key) {
            return Ok(Lookup::Busy);
        }
        self.retrying(|this| match this.record(&fetch.key)? {
            Some(record) => this.locate(record, fetch, may_set_down),
            None => {
                let vacant = Vec::from_iter(fetch.may_create.then(|| fetch.key.clone()));
                let fetched = this.claim(vec![Found { vacant, ..Found::default() }])?.remove(0);
                Ok(Lookup::Here(fetched.into()))
            }
        })
    }

    fn locate(
        &mut self,
        mut record: Record,
        fetch: &KeyFetch,
        may_set_down: bool,
    ) -> Result<Lookup, StoreError> {
        if record.scene_id != 0 {
            return Ok(Lookup::Here(held_back(&record.key, Unreadable::Scene).into()));
        }
        let (holder, carriers) = (anchor_key(&record).clone(), self.carriers(&record)?);
        let (mut is_gone, mut passed) = (record.container_id == GONE, 0);
        while !(is_gone || record.carrier_key.is_empty() || (self.is_held)(&record.carrier_key)) {
            match carriers.get(passed) {
                Some(carrier) => {
                    saved_placement::set_down(&mut record, carrier);
                    passed += 1;
                }
                None => is_gone = true,
            }
            is_gone |=
                record.container_id == GONE || record.scope_key == crate::record::LETTER_SCOPE;
        }
        if is_gone {
            saved_placement::displace(&mut record, "", self.geography);
        }
        let outermost = carriers.last().and_then(Record::container);
        let is_elsewhere = outermost.is_some_and(|container| !fetch.loaded.contains(&container));
        match record.container().filter(|container| !fetch.loaded.contains(container)) {
            Some(container) => return Ok(Lookup::Away(container)),
            // A carrier still counts as this worker's for a moment after it has been handed over.
            None if self.is_worker && !record.carrier_key.is_empty() && is_elsewhere => {
                return Ok(Lookup::Busy);
            }
            None if passed == 0 => {}
            None if !may_set_down => return Ok(Lookup::Stranded),
            None if record.owned => {}
            None => {
                return Ok(Lookup::Here(held_back(&record.key, Unreadable::Parent(holder)).into()));
            }
        }
        let carrier = if record.parent_key.is_empty() { &record.carrier_key } else { "" };
        let mut loads = vec![Found { carrier: carrier.to_owned(), ..Found::of_root(record) }];
        self.descend(&mut loads, true)?;
        let fetched = self.claim(loads)?.remove(0);
        Ok(Lookup::Here(Fetched { is_displaced: is_gone || passed > 0, ..fetched }.into()))
    }

    /// Reads a record's carrier and that carrier's ancestors, innermost first, up to a missing record or a cycle.
    fn carriers(&mut self, record: &Record) -> Result<Vec<Record>, StoreError> {
        let (mut carriers, mut keys) = (Vec::new(), Vec::new());
        let mut next = record.carrier_key.clone();
        while !next.is_empty() && !keys.contains(&next) {
            let carrier = self.record(&next)?;
            let holder = carrier.as_ref().map(anchor_key).cloned().unwrap_or_default();
            keys.push(mem::replace(&mut next, holder));
            carriers.extend(carrier);
        }
        // Another worker or an operator may have moved a carrier between two reads, so that this chain never
        // existed as a whole. Read them all at once to check.
        if keys.len() > 1 {
            let now = self.read(Select::Keys(&keys))?;
            let is_unmoved = |old: &Record| {
                now.iter().any(|new| {
                    (&new.key, anchor_key(new), new.container())
                        == (&old.key, anchor_key(old), old.container())
                })
            };
            if now.len() != carriers.len() || !carriers.iter().all(is_unmoved) {
                return Err(StoreError::Changed(record.key.clone()));
            }
        }
        Ok(carriers)
    }

    fn record(&mut self, key: &String) -> Result<Option<Record>, StoreError> {
        Ok(self.read(Select::Keys(std::slice::from_ref(key)))?.pop())
    }
}
