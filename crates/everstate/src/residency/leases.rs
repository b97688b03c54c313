//! What residency knows of other workers: a table that the cluster fills from each roster.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::place::Container;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Membership {
    /// The world has no other writer, so every container is this process's.
    #[default]
    Sole,
    /// The store has yet to say whether it has workers.
    Joining,
    Worker,
}

#[derive(Debug, Default)]
pub(crate) struct Leases {
    pub(crate) membership: Membership,
    /// Whether this worker takes more containers. It does not before its first renewal, or while it drains.
    pub(crate) is_taking: bool,
    /// The names of the other live workers.
    pub(crate) others: BTreeSet<String>,
    /// The containers that the other workers have leased, each with the worker's name.
    pub(crate) holders: HashMap<Container, String>,
    /// The containers that the other workers need and have not leased.
    pub(crate) wanted: HashSet<Container>,
    /// Whether another worker has opened the world, and so may have entities in play.
    pub(crate) is_open_elsewhere: bool,
    /// Whether another worker plays a world that has been founded, even if that has no records.
    pub(crate) is_founded_elsewhere: bool,
    /// Whether the next renewal is wanted at once, to post this worker's note and read the others'.
    pub(crate) wants_renewal: bool,
}

impl Leases {
    pub(crate) fn is_worker(&self) -> bool {
        self.membership == Membership::Worker
    }

    pub(super) fn may_lease(&self, container: &Container) -> bool {
        self.is_taking && !self.holders.contains_key(container)
    }

    /// Records the store's answer as to which other worker has leased a container, if any.
    pub(super) fn note_holder(&mut self, container: &Container, holder: Option<String>) {
        self.wants_renewal |= holder.as_ref().is_some_and(|name| !self.others.contains(name));
        match holder {
            Some(name) => self.holders.insert(container.clone(), name),
            None => self.holders.remove(container),
        };
    }
}
