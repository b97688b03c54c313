//! Who sees which entity.
//!
//! An entity that only its scope restricts belongs to a **zone**, which all clients in that scope see
//! whole, with nothing kept for each pair. Any other has a list of its **watchers**. It is listed in
//! **buckets** (its cell, its rooms or its scope), to which viewers subscribe, so that a change to
//! either is checked only against what shares a bucket with it.

mod edits;
mod eyes;
mod grid;
mod nodes;
mod placing;
mod rules;
mod sight;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    mem,
};

use foldhash::HashMap;

pub(crate) use self::edits::Witnesses;
pub use self::sight::{Reach, Sight};
use self::{
    eyes::Eye,
    grid::{Grid, Point},
    nodes::{Detail, Node, Nodes},
    rules::Rules,
};
use super::slots::SlotSet;
use crate::{
    ClientId,
    ledger::{Ledger, Slot, Tables},
};

/// A scope, a room or an account. It is a keyed hash, so nobody can choose two names that meet.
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
    seats: Vec<Seat>,
    /// Those with watchers, each with its anchor if this is a cell.
    listed: HashMap<Slot, Point>,
    /// The entities of a zone.
    members: SlotSet,
}

/// A client's place in the lists here. It is used again once the client has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat(u16);

impl Seat {
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug, Default)]
pub(super) struct Spectator {
    client: Option<ClientId>,
    account: Option<Name>,
    eyes: Vec<Eye>,
    /// Sorted.
    keys: Vec<Key>,
    /// The entities that it is a watcher of.
    watched: SlotSet,
    /// What it may have begun or ceased to see in this tick, besides a zone's births and deaths.
    pub(super) shifted: Vec<Slot>,
    /// Whether its zones have changed in this tick.
    pub(super) is_rezoned: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Audience {
    /// It is not replicated.
    Outside,
    Zone(Zone),
    /// Sorted.
    Watchers(Vec<Seat>),
}

/// The entities that a zone has gained by their spawn in this tick, and lost by their end.
#[derive(Debug, Default)]
pub(super) struct Turnover {
    pub(super) born: Vec<Slot>,
    pub(super) died: Vec<Slot>,
}

#[derive(Debug)]
pub(crate) struct Interest {
    grid: Option<Grid>,
    names: RandomState,
    nodes: Nodes,
    buckets: HashMap<Key, Bucket>,
    spectators: Vec<Spectator>,
    seats: BTreeMap<ClientId, Seat>,
    /// The client that is in under each account.
    accounts: HashMap<Name, ClientId>,
    viewers: BTreeSet<Slot>,
    /// The entities that name a client, as their owner or in their rules.
    naming: SlotSet,
    newcomers: Vec<Seat>,
    /// The entities whose rules or anchor have changed since the last tick.
    stale: Vec<Slot>,
    pub(super) turnover: BTreeMap<Zone, Turnover>,
    /// Those that have become replicated in this tick.
    pub(super) born: SlotSet,
    /// Those that were already, and have entered or left a zone.
    pub(super) rezoned: SlotSet,
}

impl Interest {
    /// `view` has the range and the margin.
    pub(crate) fn new(view: Option<(f32, f32)>) -> Self {
        Self {
            grid: view.map(|(range, margin)| Grid::new(range, margin)),
            names: RandomState::new(),
            nodes: Nodes::default(),
            buckets: HashMap::default(),
            spectators: Vec::new(),
            seats: BTreeMap::new(),
            accounts: HashMap::default(),
            viewers: BTreeSet::new(),
            naming: SlotSet::default(),
            newcomers: Vec::new(),
            stale: Vec::new(),
            turnover: BTreeMap::new(),
            born: SlotSet::default(),
            rezoned: SlotSet::default(),
        }
    }

    /// For a replicated entity. `letters` counts the messages that this tick has had so far.
    pub(crate) fn set_sight(&mut self, slot: Slot, sight: &Sight, letters: usize) {
        let name = |name: &str| Name(self.names.hash_one(name));
        let rules = Rules::new(sight, name);
        if self.detail(slot).and_then(|it| it.rules.as_deref()) != rules.as_ref() {
            self.detail_mut(slot).rules = rules.map(Box::new);
            self.note_edit(slot, letters);
        }
    }

    /// For a replicated entity. `letters` counts the messages that this tick has had so far.
    #[inline]
    pub(crate) fn set_position(&mut self, slot: Slot, position: Option<Point>, letters: usize) {
        let anchor = self.detail(slot).and_then(|it| it.anchor);
        let is_moved = match (anchor, position) {
            (Some(anchor), Some(position)) => {
                self.grid.is_none_or(|it| it.is_moved(anchor, position))
            }
            _ => anchor.is_some() != position.is_some(),
        };
        if is_moved {
            self.detail_mut(slot).anchor = position;
            if self.grid.is_some() {
                self.note_edit(slot, letters);
            }
        }
    }

    /// It sees nothing until the next [`update`](Self::update).
    pub(crate) fn add_client(&mut self, client: ClientId, account: Option<&str>) {
        let free = self.spectators.iter().position(|it| it.client.is_none());
        let index = free.unwrap_or_else(|| {
            self.spectators.push(Spectator::default());
            self.spectators.len() - 1
        });
        self.spectators[index].client = Some(client);
        let account = account.map(|account| Name(self.names.hash_one(account)));
        self.spectators[index].account = account;
        self.accounts.extend(account.map(|account| (account, client)));
        self.seats.insert(client, Seat(index as u16));
        self.newcomers.push(Seat(index as u16));
    }

    pub(crate) fn remove_client(&mut self, client: ClientId) {
        let Some(seat) = self.seats.remove(&client) else {
            return;
        };
        let spectator = mem::take(&mut self.spectators[seat.index()]);
        if let Some(account) = spectator.account
            && self.accounts.get(&account) == Some(&client)
        {
            self.accounts.remove(&account);
        }
        self.newcomers.retain(|&it| it != seat);
        spectator
            .keys
            .iter()
            .for_each(|&key| self.edit(key, |it| it.seats.retain(|&it| it != seat)));
        for slot in spectator.watched.iter() {
            if let Audience::Watchers(watchers) = &mut self.detail_mut(slot).audience {
                watchers.retain(|&it| it != seat);
            }
        }
    }

    /// Brings all up to date with the tick's changes.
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
        let mut pairs = self.update_eyes(tables);
        self.place_all(&stale, ledger);
        self.pair_newcomers(tables, &mut pairs);
        pairs.into_iter().for_each(|(seat, slot)| self.review(seat, slot, ledger));
    }

    pub(crate) fn end_tick(&mut self) {
        for spectator in &mut self.spectators {
            spectator.shifted.clear();
            spectator.shifted.shrink_to(256);
            spectator.is_rezoned = false;
        }
        self.turnover.clear();
        self.born.clear();
        self.rezoned.clear();
    }

    /// As of the last update.
    pub(crate) fn is_seen_by(&self, client: ClientId, slot: Slot) -> bool {
        self.seat(client).is_some_and(|seat| self.sees(seat, slot))
    }

    /// The clients that see an entity, as of the last update.
    pub(crate) fn observers(&self, slot: Slot) -> impl Iterator<Item = ClientId> {
        self.seats_of(self.audience(slot))
            .iter()
            .filter_map(|it| self.spectators[it.index()].client)
    }

    pub(super) fn seat(&self, client: ClientId) -> Option<Seat> {
        self.seats.get(&client).copied()
    }

    pub(super) fn seat_count(&self) -> usize {
        self.spectators.len()
    }

    pub(super) fn spectator(&self, seat: Seat) -> &Spectator {
        &self.spectators[seat.index()]
    }

    #[inline]
    pub(super) fn audience(&self, slot: Slot) -> &Audience {
        self.nodes.get(slot).audience()
    }

    pub(super) fn seats_of<'a>(&'a self, audience: &'a Audience) -> &'a [Seat] {
        match audience {
            Audience::Outside => &[],
            Audience::Zone(zone) => self.subscribers(Key::Zone(*zone)),
            Audience::Watchers(watchers) => watchers,
        }
    }

    pub(super) fn sees(&self, seat: Seat, slot: Slot) -> bool {
        match self.audience(slot) {
            Audience::Outside => false,
            Audience::Zone(zone) => self.spectator(seat).zones().any(|it| it == *zone),
            Audience::Watchers(watchers) => watchers.binary_search(&seat).is_ok(),
        }
    }

    /// All that a client sees, in order.
    pub(super) fn seen(&self, seat: Seat) -> Vec<Slot> {
        let spectator = self.spectator(seat);
        let zones = spectator.zones().filter_map(|zone| self.buckets.get(&Key::Zone(zone)));
        let mut all: Vec<_> =
            zones.flat_map(|it| it.members.iter()).chain(spectator.watched.iter()).collect();
        all.sort_unstable();
        all
    }

    /// From its nearest replicated ancestor outwards.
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

    /// All whose ancestors have changed are among `stale`, and have none.
    fn find_descents(&mut self, stale: &[Slot]) {
        let mut path = Vec::new();
        for &slot in stale {
            let line = [slot].into_iter().chain(self.ancestors(slot));
            let unknown = line.take_while(|&it| self.descent(it).is_none());
            path.extend(unknown.filter_map(|it| Some((it, self.detail(it)?.parent?))));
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

    fn subscribers(&self, key: Key) -> &[Seat] {
        self.buckets.get(&key).map_or(&[], |bucket| &bucket.seats)
    }

    /// A bucket lasts only while it has something.
    fn edit(&mut self, key: Key, change: impl FnOnce(&mut Bucket)) {
        let bucket = self.buckets.entry(key).or_default();
        change(bucket);
        if bucket.seats.is_empty() && bucket.listed.is_empty() && bucket.members.is_empty() {
            self.buckets.remove(&key);
        }
    }

    /// Adds the entities that may name a newcomer. It finds any other through its buckets.
    fn pair_newcomers(&mut self, tables: &Tables, pairs: &mut Vec<(Seat, Slot)>) {
        let mut newcomers = mem::take(&mut self.newcomers);
        if newcomers.is_empty() {
            return;
        }
        newcomers.sort_unstable();
        for slot in self.naming.iter() {
            if self.rules(slot).exception_count() > newcomers.len() {
                pairs.extend(newcomers.iter().map(|&seat| (seat, slot)));
                continue;
            }
            let named = self.exceptions(slot).map(|it| it.0).chain(tables.ties(slot).owner);
            let seats = named.filter_map(|client| self.seat(client));
            let new = seats.filter(|seat| newcomers.binary_search(seat).is_ok());
            pairs.extend(new.map(|seat| (seat, slot)));
        }
    }

    fn note_family(&mut self, slot: Slot, tables: &Tables) {
        let is_replicated = |slot: &Slot| tables.row(*slot).marks.replicated;
        let is_held = is_replicated(&slot) && !self.rules(slot).is_apart;
        let parent = is_held.then(|| tables.ancestors(slot).find(is_replicated)).flatten();
        if self.detail(slot).and_then(|it| it.parent).or(parent).is_some() {
            let detail = self.detail_mut(slot);
            (detail.parent, detail.descent) = (parent, None);
        }
    }

    fn note_viewer(&mut self, slot: Slot, tables: &Tables) {
        let (row, ties) = (tables.row(slot), tables.ties(slot));
        let is_marked =
            self.detail(slot).and_then(|it| it.rules.as_ref()).is_some_and(|it| it.is_viewer);
        match row.marks.replicated && ties.owner.is_some() && (ties.is_player || is_marked) {
            true => self.viewers.insert(slot),
            false => self.viewers.remove(&slot),
        };
    }
}

impl Spectator {
    pub(super) fn zones(&self) -> impl Iterator<Item = Zone> {
        self.keys.iter().map_while(|key| match key {
            Key::Zone(zone) => Some(*zone),
            Key::Room(_) | Key::Cell(..) => None,
        })
    }
}
