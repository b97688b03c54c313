//! Whether one client sees one entity that has watchers.

use super::{ClientIndex, Interest, Name, PUBLIC, Reach, Sight, viewpoints::Viewpoint};
use crate::{
    ClientId,
    ledger::{Slot, Tables},
};

/// A [`Sight`] that is not the default.
#[derive(Debug, PartialEq)]
pub(super) struct Rules {
    pub(super) scope: Name,
    /// The rooms that the entity is in. All four lists here are sorted.
    pub(super) rooms: Vec<Name>,
    /// The rooms that the entity sees into as a viewer, including `rooms`.
    pub(super) watched_rooms: Vec<Name>,
    pub(super) reach: Reach,
    pub(super) exceptions: Vec<(ClientId, bool)>,
    pub(super) accounts: Vec<(Name, bool)>,
    pub(super) is_viewer: bool,
    pub(super) is_apart: bool,
    pub(super) priority: f32,
}

static USUAL: Rules = Rules {
    scope: PUBLIC,
    rooms: Vec::new(),
    watched_rooms: Vec::new(),
    reach: Reach::Usual,
    exceptions: Vec::new(),
    accounts: Vec::new(),
    is_viewer: false,
    is_apart: false,
    priority: 1.0,
};

impl Rules {
    pub(super) fn new(sight: &Sight, name: impl Fn(&str) -> Name) -> Option<Self> {
        let watched_rooms = sight.rooms.iter().chain(&sight.watched_rooms);
        let mut rules = Self {
            scope: if sight.scope.is_empty() { PUBLIC } else { name(&sight.scope) },
            rooms: sight.rooms.iter().map(|room| name(room)).collect(),
            watched_rooms: watched_rooms.map(|room| name(room)).collect(),
            reach: sight.reach,
            exceptions: sight.exceptions.clone(),
            accounts: sight.accounts.iter().map(|(account, sees)| (name(account), *sees)).collect(),
            is_viewer: sight.is_viewer,
            is_apart: sight.is_apart,
            priority: if sight.priority.is_nan() { 1.0 } else { sight.priority.clamp(1e-3, 1e3) },
        };
        for rooms in [&mut rules.rooms, &mut rules.watched_rooms] {
            rooms.sort_unstable();
            rooms.dedup();
        }
        // `false` sorts first, so a client that is listed both ways does not see the entity.
        rules.exceptions.sort_unstable();
        rules.exceptions.dedup_by_key(|&mut (client, _)| client);
        rules.accounts.sort_unstable();
        rules.accounts.dedup_by_key(|&mut (account, _)| account);
        (rules != USUAL).then_some(rules)
    }

    pub(super) fn exception_count(&self) -> usize {
        self.exceptions.len() + self.accounts.len()
    }

    fn shares_a_room_with(&self, viewpoint: &Viewpoint) -> bool {
        self.rooms.is_empty()
            || viewpoint.rooms.iter().any(|room| self.rooms.binary_search(room).is_ok())
    }
}

impl Interest {
    #[inline]
    pub(super) fn rules(&self, slot: Slot) -> &Rules {
        self.detail(slot).and_then(|detail| detail.rules.as_deref()).unwrap_or(&USUAL)
    }

    #[inline]
    pub(crate) fn is_apart(&self, slot: Slot) -> bool {
        self.rules(slot).is_apart
    }

    /// The connected clients that are exceptions to an entity's rules, each with whether it sees the entity.
    pub(super) fn exceptions(&self, slot: Slot) -> impl Iterator<Item = (ClientId, bool)> {
        let rules = self.rules(slot);
        let by_account = rules.accounts.iter();
        let by_account =
            by_account.filter_map(|(name, sees)| Some((*self.accounts.get(name)?, *sees)));
        rules.exceptions.iter().copied().chain(by_account)
    }

    /// Whether a client is to see an entity. The audience of the entity's parent must be up to date.
    pub(super) fn should_see(
        &self,
        client_index: ClientIndex,
        slot: Slot,
        is_seen: bool,
        tables: &Tables,
    ) -> bool {
        let (client_view, rules) = (self.client_view(client_index), self.rules(slot));
        let Some((client, detail)) = client_view.client.zip(self.detail(slot)) else {
            return false;
        };
        // Only the entity's own owner always sees it. An owner inherited from an ancestor can be excluded.
        if tables.relations(slot).own_owner == Some(client) {
            return true;
        }
        if let Ok(found) = rules.exceptions.binary_search_by_key(&client, |&(client, _)| client) {
            return rules.exceptions[found].1;
        }
        if let Some(account) = client_view.account
            && let Ok(found) = rules.accounts.binary_search_by_key(&account, |&(name, _)| name)
        {
            return rules.accounts[found].1;
        }
        let mut viewpoints =
            client_view.viewpoints.iter().filter(|viewpoint| rules.shares_a_room_with(viewpoint));
        let range = self.grid.zip(detail.anchor).filter(|_| rules.reach == Reach::Usual);
        let is_in_range = |viewpoint: &Viewpoint| {
            range.is_none_or(|(grid, anchor)| {
                viewpoint.anchor.is_some_and(|viewer| grid.is_in_range(viewer, anchor, is_seen))
            })
        };
        match (rules.reach, detail.parent) {
            (Reach::Nobody, _) => false,
            (Reach::Everyone, _) => true,
            (_, Some(parent)) => self.sees(client_index, parent) && viewpoints.next().is_some(),
            (_, None) if tables.relations(slot).owner == Some(client) => {
                viewpoints.next().is_some()
            }
            (_, None) => {
                viewpoints.any(|viewpoint| viewpoint.scope == rules.scope && is_in_range(viewpoint))
            }
        }
    }
}
