//! Who sees which entity.
//!
//! An entity that only its scope restricts belongs to a **zone**, which all clients in that scope see whole,
//! with no state for each pair of client and entity. Every other entity has a list of its **watchers**, and is
//! listed in **buckets** (its cell, its rooms or its scope). Clients subscribe to buckets through their
//! viewers, so a change to an entity or a viewer is checked only against what shares a bucket with it.

mod edits;
mod grid;
mod nodes;
mod placing;
mod rules;
mod sight;
mod viewpoints;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    mem,
};

use foldhash::HashMap;

pub(crate) use self::edits::MessageAudience;
pub use self::sight::{Reach, Sight};
use self::{
    grid::{Grid, Point},
    nodes::{Detail, Node, Nodes},
    rules::Rules,
    viewpoints::Viewpoint,
};
use super::slots::SlotSet;
use crate::{
    ClientId,
    ledger::{Ledger, Slot, Tables},
};

/// The name of a scope, a room or an account, as a keyed hash, so that nobody can choose names that collide.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name(u64);

/// The scope of an entity that has none.
const PUBLIC: Name = Name(0);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Zone {
    Everyone,
    Scope(Name),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Zone(Zone),
    Room(Name),
    Cell(Name, [i32; 3]),
}

#[derive(Debug, Default)]
struct Bucket {
    client_indices: Vec<ClientIndex>,
    /// The entities that have watchers, each with its anchor if this bucket is a cell.
    listed: HashMap<Slot, Point>,
    /// The entities of a zone.
    members: SlotSet,
}

/// A client's index in the lists of `Interest`. It is reused once the client has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClientIndex(u16);

impl ClientIndex {
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug, Default)]
pub(super) struct ClientView {
    client: Option<ClientId>,
    account: Option<Name>,
    viewpoints: Vec<Viewpoint>,
    /// The buckets that the client subscribes to, sorted.
    keys: Vec<Key>,
    /// The entities that have this client among their watchers.
    watched: SlotSet,
    /// The entities that may have entered or left the client's view in this tick, besides its zones' turnover.
    pub(super) shifted: Vec<Slot>,
    /// Whether the client's set of zones has changed in this tick.
    pub(super) is_rezoned: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum Audience {
    /// The entity is not replicated.
    #[default]
    Outside,
    Zone(Zone),
    /// The clients that see the entity, sorted.
    Watchers(Vec<ClientIndex>),
}

/// The entities that have joined or left a zone in this tick by starting or ceasing to be replicated.
#[derive(Debug, Default)]
pub(super) struct Turnover {
    pub(super) born: Vec<Slot>,
    pub(super) died: Vec<Slot>,
}

#[derive(Debug, Default)]
pub(crate) struct Interest {
    grid: Option<Grid>,
    names: RandomState,
    nodes: Nodes,
    buckets: HashMap<Key, Bucket>,
    client_views: Vec<ClientView>,
    client_indices: BTreeMap<ClientId, ClientIndex>,
    /// The connected client of each account.
    accounts: HashMap<Name, ClientId>,
    viewers: BTreeSet<Slot>,
    /// The entities that name a client, as their owner or in their rules.
    naming: SlotSet,
    newcomers: Vec<ClientIndex>,
    /// The entities whose rules or anchor have changed since the last tick.
    stale: Vec<Slot>,
    pub(super) turnover: BTreeMap<Zone, Turnover>,
    /// The entities that have become replicated in this tick.
    pub(super) born: SlotSet,
    /// The entities that were replicated already, and have entered or left a zone in this tick.
    pub(super) rezoned: SlotSet,
}

impl Interest {
    /// `view` is the view range and its margin, if distance limits what clients see.
    pub(crate) fn new(view: Option<(f32, f32)>) -> Self {
        Self { grid: view.map(|(range, margin)| Grid::new(range, margin)), ..Self::default() }
    }

    /// Sets a replicated entity's rules. `message_count` is how many messages this tick has queued so far.
    pub(crate) fn set_sight(&mut self, slot: Slot, sight: &Sight, message_count: usize) {
        let name = |name: &str| Name(self.names.hash_one(name));
        let rules = Rules::new(sight, name);
        if self.detail(slot).and_then(|detail| detail.rules.as_deref()) != rules.as_ref() {
            self.detail_mut(slot).rules = rules.map(Box::new);
            self.note_edit(slot, message_count);
        }
    }

    /// Sets a replicated entity's position. `message_count` is as for `set_sight`.
    #[inline]
    pub(crate) fn set_position(
        &mut self,
        slot: Slot,
        position: Option<Point>,
        message_count: usize,
    ) {
        let anchor = self.detail(slot).and_then(|detail| detail.anchor);
        let is_moved = match (anchor, position) {
            (Some(anchor), Some(position)) => {
                self.grid.is_none_or(|grid| grid.is_moved(anchor, position))
            }
            _ => anchor.is_some() != position.is_some(),
        };
        if is_moved {
            self.detail_mut(slot).anchor = position;
            if self.grid.is_some() {
                self.note_edit(slot, message_count);
            }
        }
    }

    /// Adds a client, which sees nothing until the next [`update`](Self::update).
    pub(crate) fn add_client(&mut self, client: ClientId, account: Option<&str>) {
        let free = self.client_views.iter().position(|view| view.client.is_none());
        let index = free.unwrap_or_else(|| {
            self.client_views.push(ClientView::default());
            self.client_views.len() - 1
        });
        self.client_views[index].client = Some(client);
        let account = account.map(|account| Name(self.names.hash_one(account)));
        self.client_views[index].account = account;
        self.accounts.extend(account.map(|account| (account, client)));
        self.client_indices.insert(client, ClientIndex(index as u16));
        self.newcomers.push(ClientIndex(index as u16));
    }

    pub(crate) fn remove_client(&mut self, client: ClientId) {
        let Some(client_index) = self.client_indices.remove(&client) else {
            return;
        };
        let client_view = mem::take(&mut self.client_views[client_index.index()]);
        if let Some(account) = client_view.account
            && self.accounts.get(&account) == Some(&client)
        {
            self.accounts.remove(&account);
        }
        self.newcomers.retain(|&index| index != client_index);
        for &key in &client_view.keys {
            self.edit(key, |bucket| bucket.client_indices.retain(|&index| index != client_index));
        }
        for slot in client_view.watched.iter() {
            if let Audience::Watchers(watchers) = &mut self.detail_mut(slot).audience {
                watchers.retain(|&watcher| watcher != client_index);
            }
        }
    }

    /// Recomputes who sees what from the tick's changes.
    pub(crate) fn update(&mut self, ledger: &Ledger) {
        let (tables, mut stale) = (&ledger.tables, mem::take(&mut self.stale));
        for touch in &ledger.touches {
            let slot = touch.slot;
            if tables.row(slot).marks.replicated || !matches!(self.nodes.get(slot), Node::Outside) {
                stale.push(slot);
            }
        }
        stale.sort();
        stale.dedup();
        for &slot in &stale {
            self.forget_edits(slot);
            self.note_family(slot, tables);
            self.note_viewer(slot, tables);
        }
        if stale.iter().any(|&slot| self.ancestors(slot).next().is_some()) {
            self.find_descents(&stale);
            stale.sort_by_cached_key(|&slot| self.depth(slot));
        }
        let mut pairs = self.update_viewpoints(tables);
        self.assign_audiences(&stale, ledger);
        self.pair_newcomers(tables, &mut pairs);
        pairs.into_iter().for_each(|(client_index, slot)| self.review(client_index, slot, ledger));
    }

    pub(crate) fn end_tick(&mut self) {
        for client_view in &mut self.client_views {
            client_view.shifted.clear();
            client_view.shifted.shrink_to(256);
            client_view.is_rezoned = false;
        }
        self.turnover.clear();
        self.born.clear();
        self.rezoned.clear();
    }

    /// Whether a client sees an entity, as of the last update.
    pub(crate) fn is_seen_by(&self, client: ClientId, slot: Slot) -> bool {
        self.client_index(client).is_some_and(|client_index| self.sees(client_index, slot))
    }

    /// The clients that see an entity, as of the last update.
    pub(crate) fn observers(&self, slot: Slot) -> impl Iterator<Item = ClientId> {
        self.indices_of(self.audience(slot))
            .iter()
            .filter_map(|index| self.client_views[index.index()].client)
    }

    pub(super) fn client_index(&self, client: ClientId) -> Option<ClientIndex> {
        self.client_indices.get(&client).copied()
    }

    pub(super) fn client_count(&self) -> usize {
        self.client_views.len()
    }

    pub(super) fn client_view(&self, client_index: ClientIndex) -> &ClientView {
        &self.client_views[client_index.index()]
    }

    #[inline]
    pub(super) fn audience(&self, slot: Slot) -> &Audience {
        self.nodes.get(slot).audience()
    }

    pub(super) fn indices_of<'a>(&'a self, audience: &'a Audience) -> &'a [ClientIndex] {
        match audience {
            Audience::Outside => &[],
            Audience::Zone(zone) => self.subscribers(Key::Zone(*zone)),
            Audience::Watchers(watchers) => watchers,
        }
    }

    pub(super) fn sees(&self, client_index: ClientIndex, slot: Slot) -> bool {
        match self.audience(slot) {
            Audience::Outside => false,
            Audience::Zone(zone) => self.client_view(client_index).zones().any(|own| own == *zone),
            Audience::Watchers(watchers) => watchers.binary_search(&client_index).is_ok(),
        }
    }

    /// The entities that a client sees, sorted.
    pub(super) fn seen(&self, client_index: ClientIndex) -> Vec<Slot> {
        let client_view = self.client_view(client_index);
        let zones = client_view.zones().filter_map(|zone| self.buckets.get(&Key::Zone(zone)));
        let members = zones.flat_map(|bucket| bucket.members.iter());
        let mut all: Vec<_> = members.chain(client_view.watched.iter()).collect();
        all.sort_unstable();
        all
    }

    /// An entity's replicated ancestors, the nearest first.
    pub(super) fn ancestors(&self, slot: Slot) -> impl Iterator<Item = Slot> {
        let parent = |&slot: &Slot| self.detail(slot)?.parent;
        std::iter::successors(parent(&slot), parent)
    }

    pub(super) fn root(&self, slot: Slot) -> Slot {
        self.descent(slot).map_or(slot, |(_, root)| root)
    }

    /// How many replicated ancestors an entity has.
    pub(super) fn depth(&self, slot: Slot) -> u32 {
        self.descent(slot).map_or(0, |(depth, _)| depth)
    }

    fn descent(&self, slot: Slot) -> Option<(u32, Slot)> {
        self.detail(slot)?.descent
    }

    /// Recomputes depths and roots. Each entity whose ancestors have changed is in `stale`, with no `descent`.
    fn find_descents(&mut self, stale: &[Slot]) {
        let mut path = Vec::new();
        for &slot in stale {
            let lineage = [slot].into_iter().chain(self.ancestors(slot));
            let unknown = lineage.take_while(|&slot| self.descent(slot).is_none());
            path.extend(unknown.filter_map(|slot| Some((slot, self.detail(slot)?.parent?))));
            while let Some((child, parent)) = path.pop() {
                self.detail_mut(child).descent = Some((self.depth(parent) + 1, self.root(parent)));
            }
        }
    }

    pub(super) fn is_viewer(&self, slot: Slot) -> bool {
        self.viewers.contains(&slot)
    }

    #[inline]
    fn detail(&self, slot: Slot) -> Option<&Detail> {
        match self.nodes.get(slot) {
            Node::Detailed(detail) => Some(detail),
            Node::Outside | Node::Plain => None,
        }
    }

    fn detail_mut(&mut self, slot: Slot) -> &mut Detail {
        self.nodes.detail_mut(slot)
    }

    fn subscribers(&self, key: Key) -> &[ClientIndex] {
        self.buckets.get(&key).map_or(&[], |bucket| &bucket.client_indices)
    }

    /// Changes a bucket, creating it if it is missing and removing it if it ends up empty.
    fn edit(&mut self, key: Key, change: impl FnOnce(&mut Bucket)) {
        let bucket = self.buckets.entry(key).or_default();
        change(bucket);
        if bucket.client_indices.is_empty() && bucket.listed.is_empty() && bucket.members.is_empty()
        {
            self.buckets.remove(&key);
        }
    }

    /// Pairs each new client with the entities that may name it. It finds the rest through its buckets.
    fn pair_newcomers(&mut self, tables: &Tables, pairs: &mut Vec<(ClientIndex, Slot)>) {
        let mut newcomers = mem::take(&mut self.newcomers);
        if newcomers.is_empty() {
            return;
        }
        newcomers.sort_unstable();
        for slot in self.naming.iter() {
            if self.rules(slot).exception_count() > newcomers.len() {
                pairs.extend(newcomers.iter().map(|&client_index| (client_index, slot)));
                continue;
            }
            let named = self.exceptions(slot).map(|(id, _)| id).chain(tables.relations(slot).owner);
            let client_indices = named.filter_map(|client| self.client_index(client));
            let new =
                client_indices.filter(|client_index| newcomers.binary_search(client_index).is_ok());
            pairs.extend(new.map(|client_index| (client_index, slot)));
        }
    }

    fn note_family(&mut self, slot: Slot, tables: &Tables) {
        let is_replicated = |slot: &Slot| tables.row(*slot).marks.replicated;
        let follows_parent = is_replicated(&slot) && !self.rules(slot).is_apart;
        let parent = follows_parent.then(|| tables.ancestors(slot).find(is_replicated)).flatten();
        if self.detail(slot).and_then(|detail| detail.parent).or(parent).is_some() {
            let detail = self.detail_mut(slot);
            (detail.parent, detail.descent) = (parent, None);
        }
    }

    fn note_viewer(&mut self, slot: Slot, tables: &Tables) {
        let (row, relations) = (tables.row(slot), tables.relations(slot));
        let is_marked = self.rules(slot).is_viewer;
        match row.marks.replicated
            && relations.owner.is_some()
            && (relations.is_player || is_marked)
        {
            true => self.viewers.insert(slot),
            false => self.viewers.remove(&slot),
        };
    }
}

impl ClientView {
    pub(super) fn zones(&self) -> impl Iterator<Item = Zone> {
        self.keys.iter().map_while(|key| match key {
            Key::Zone(zone) => Some(*zone),
            Key::Room(_) | Key::Cell(..) => None,
        })
    }
}
