//! The other live workers, as of the last roster.

use std::{collections::BTreeMap, mem};

use super::note::Note;
use crate::{
    checkpoint::LeaseRenewer,
    place::Container,
    residency::Leases,
    store::{Member, StoreError},
};

#[derive(Debug)]
pub(super) struct Neighbour {
    pub(super) note: Note,
    /// How many containers the worker holds, and what its tick time weighs.
    pub(super) load: usize,
    /// Whether the worker has missed renewals, and so may be dead.
    is_late: bool,
}

#[derive(Debug, Default)]
pub(super) struct Neighbours {
    by_name: BTreeMap<String, Neighbour>,
    has_warned_of_address: bool,
}

impl Neighbours {
    /// Takes in a roster, and fills the table of leases from it. Returns the containers that are this worker's.
    pub(super) fn update(
        &mut self,
        own_name: &str,
        roster: Vec<Member>,
        leases: &mut Leases,
    ) -> Vec<Container> {
        let mut own = Vec::new();
        (self.by_name, leases.holders, leases.wanted) = Default::default();
        for member in roster {
            if member.name == own_name {
                own = member.leases;
                continue;
            }
            let note = Note::parse(&member.note);
            let load = member.leases.len().saturating_sub(note.borrowed)
                + super::tick_time::load_of(note.tick_time);
            let is_late =
                note.lease.saturating_sub(member.time_left) > 3 * LeaseRenewer::period(note.lease);
            leases.wanted.extend(note.wants.iter().cloned());
            let held = member.leases.into_iter().map(|container| (container, member.name.clone()));
            leases.holders.extend(held);
            self.by_name.insert(member.name, Neighbour { note, load, is_late });
        }
        let open = || self.by_name.values().filter(|other| other.note.open);
        leases.others = self.names().cloned().collect();
        leases.is_open_elsewhere = open().next().is_some();
        leases.is_founded_elsewhere = open().any(|other| other.note.founded);
        own
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys()
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = &str> {
        self.by_name.values().map(|other| other.note.address.as_str())
    }

    pub(super) fn greatest_lead(&self) -> std::time::Duration {
        self.by_name.values().map(|other| other.note.clock_lead).max().unwrap_or_default()
    }

    pub(super) fn has_founded(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|other| other.note.founded)
    }

    /// The worker with this name, if a client can be sent to it.
    pub(super) fn reachable(&self, name: &str) -> Option<&Neighbour> {
        self.by_name.get(name).filter(|other| other.note.open && !other.is_late)
    }

    /// The workers that can take containers and clients, in the order of their names.
    pub(super) fn heirs(&self) -> impl Iterator<Item = (&String, &Neighbour)> {
        self.by_name
            .iter()
            .filter(|(_, other)| other.note.open && !other.note.draining && !other.is_late)
    }

    /// Fails if a worker with this name and note is not to open. Of two workers that open together, the later by
    /// name gives way.
    pub(super) fn check(
        &mut self,
        own_name: &str,
        own: &Note,
        is_opening: bool,
    ) -> Result<(), StoreError> {
        // A worker that has not renewed yet has said nothing.
        for (name, other) in self.by_name.iter().filter(|(_, other)| !other.note.lease.is_zero()) {
            if own.shares_address(&other.note)
                && !other.is_late
                && !mem::replace(&mut self.has_warned_of_address, true)
            {
                tracing::error!(
                    "the worker {name:?} has this one's address, so clients cannot be sent from one to the other: give each its own with `advertise`"
                );
            }
            if is_opening
                && (other.note.open || name.as_str() < own_name)
                && let Some(cause) = own.conflict(&other.note)
            {
                return Err(StoreError::backend(format!(
                    "the world cannot be shared with the worker {name:?}: {cause}. Stop every worker before changing that"
                )));
            }
        }
        Ok(())
    }
}
