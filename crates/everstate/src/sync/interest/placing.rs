//! Puts each entity in its zone, or in its buckets with its watchers.

use std::mem;

use super::{Audience, ClientIndex, Interest, Key, PUBLIC, Reach, Zone};
use crate::{
    ledger::{Ledger, Slot},
    sync::slots::SlotSet,
};

impl Interest {
    /// Recomputes the audiences of `stale`, which lists parents first, and of the affected descendants.
    pub(super) fn assign_audiences(&mut self, stale: &[Slot], ledger: &Ledger) {
        let (mut done, mut waiting) = (SlotSet::default(), Vec::new());
        for &slot in stale {
            waiting.extend((!done.contains(slot)).then_some(slot));
            while let Some(slot) = waiting.pop() {
                // If replication of the entity has ended, its children are stale and await their new parent.
                if self.place(slot, ledger) && ledger.tables.row(slot).marks.replicated {
                    let first = waiting.len();
                    push_children(slot, ledger, &mut waiting);
                    waiting[first..].iter().for_each(|&child| _ = done.insert(child));
                }
            }
        }
    }

    /// Decides anew whether one client sees an entity that has watchers, and its descendants.
    pub(super) fn review(&mut self, client_index: ClientIndex, slot: Slot, ledger: &Ledger) {
        let (mut next, mut waiting) = (Some(slot), Vec::new());
        while let Some(slot) = next {
            if let Audience::Watchers(watchers) = self.audience(slot)
                && let found = watchers.binary_search(&client_index)
                && self.should_see(client_index, slot, found.is_ok(), &ledger.tables)
                    != found.is_ok()
                && let Audience::Watchers(watchers) = &mut self.detail_mut(slot).audience
            {
                match found {
                    Ok(index) => _ = watchers.remove(index),
                    Err(index) => {
                        watchers.reserve_exact(1);
                        watchers.insert(index, client_index);
                    }
                }
                self.shift(client_index, slot, found.is_err());
                push_children(slot, ledger, &mut waiting);
            }
            next = waiting.pop();
        }
    }

    /// Recomputes an entity's audience and buckets. Returns whether the audience has changed.
    fn place(&mut self, slot: Slot, ledger: &Ledger) -> bool {
        let row = ledger.tables.row(slot);
        let is_naming = row.marks.replicated
            && (ledger.tables.relations(slot).owner.is_some()
                || self.rules(slot).exception_count() > 0);
        _ = if is_naming { self.naming.insert(slot) } else { self.naming.remove(slot) };
        let (zone, keys) = match row.marks.replicated {
            true => self.listing(slot, ledger.singleton_of(slot).is_some()),
            false => (None, Vec::new()),
        };
        let audience = match zone.filter(|_| !is_naming) {
            Some(zone) => Audience::Zone(zone),
            None if !row.marks.replicated => Audience::Outside,
            None => Audience::Watchers(self.watchers(slot, &keys, ledger)),
        };
        self.list(slot, if let Audience::Watchers(_) = audience { keys } else { Vec::new() });
        let is_changed = *self.audience(slot) != audience;
        if is_changed {
            self.change_audience(slot, audience);
        }
        if !row.marks.replicated {
            self.nodes.remove(slot);
        }
        is_changed
    }

    /// Returns the zone, if any, that the entity would be in if it named no client, and its buckets. A client
    /// that sees it by the rules subscribes to one of them. A child that only follows its parent needs none.
    fn listing(&self, slot: Slot, is_singleton: bool) -> (Option<Zone>, Vec<Key>) {
        let (rules, detail) = (self.rules(slot), self.detail(slot));
        let rooms = || rules.rooms.iter().copied().map(Key::Room).collect();
        let range = self.grid.zip(detail.and_then(|detail| detail.anchor));
        let zone = match (rules.reach, detail.and_then(|detail| detail.parent), range) {
            _ if is_singleton => Zone::Everyone,
            (Reach::Everyone, ..) => Zone::Everyone,
            (Reach::Nobody, ..) => return (None, Vec::new()),
            (Reach::Usual, None, Some((grid, anchor))) => {
                return (None, vec![Key::Cell(rules.scope, grid.cell(anchor))]);
            }
            (_, None, _) if rules.rooms.is_empty() => Zone::Scope(rules.scope),
            (_, Some(parent), _) => match *self.audience(parent) {
                Audience::Zone(zone) if rules.rooms.is_empty() => zone,
                _ => return (None, rooms()),
            },
            (_, None, _) => return (None, rooms()),
        };
        let is_named = self.naming.contains(slot);
        (Some(zone), if is_named { vec![Key::Zone(zone)] } else { Vec::new() })
    }

    fn watchers(&mut self, slot: Slot, keys: &[Key], ledger: &Ledger) -> Vec<ClientIndex> {
        let parent = self.detail_mut(slot).parent.map(|parent| self.audience(parent));
        let shown = self.exceptions(slot).filter(|&(_, sees)| sees).map(|(id, _)| id);
        let named =
            shown.chain(ledger.tables.relations(slot).owner).filter_map(|id| self.client_index(id));
        let near = keys.iter().flat_map(|&key| self.subscribers(key));
        let mut client_indices: Vec<_> = near
            .chain(parent.map_or(&[][..], |audience| self.indices_of(audience)))
            .copied()
            .chain(named)
            .collect();
        client_indices.sort_unstable();
        client_indices.dedup();
        let is_watched = matches!(self.audience(slot), Audience::Watchers(_));
        let is_seen = |client_index| is_watched && self.sees(client_index, slot);
        client_indices.retain(|&client_index| {
            self.should_see(client_index, slot, is_seen(client_index), &ledger.tables)
        });
        client_indices.shrink_to_fit();
        client_indices
    }

    fn list(&mut self, slot: Slot, keys: Vec<Key>) {
        if keys.is_empty() && self.detail(slot).is_none_or(|detail| detail.keys.is_empty()) {
            return;
        }
        let detail = self.detail_mut(slot);
        let old_keys = mem::take(&mut detail.keys);
        let anchor = detail.anchor.unwrap_or_default();
        for &key in old_keys.iter().filter(|key| !keys.contains(key)) {
            self.edit(key, |bucket| _ = bucket.listed.remove(&slot));
        }
        for &key in &keys {
            self.edit(key, |bucket| _ = bucket.listed.insert(slot, anchor));
        }
        self.detail_mut(slot).keys = keys;
    }

    fn change_audience(&mut self, slot: Slot, new: Audience) {
        let old = self.audience(slot).clone();
        if old == Audience::Outside {
            self.born.insert(slot);
        }
        for (audience, other, is_gain) in [(&old, &new, false), (&new, &old, true)] {
            match (audience, other) {
                (Audience::Outside, _) => {}
                (Audience::Watchers(these), Audience::Watchers(those)) => {
                    let changed = these.iter().filter(|index| those.binary_search(index).is_err());
                    changed.for_each(|&client_index| self.shift(client_index, slot, is_gain));
                }
                (Audience::Watchers(client_indices), _) => {
                    client_indices.iter().for_each(|&index| self.shift(index, slot, is_gain));
                }
                (&Audience::Zone(zone), _) => self.rezone(slot, zone, is_gain, other),
            }
        }
        match self.detail(slot) {
            None if new == Audience::Zone(Zone::Scope(PUBLIC)) => self.nodes.make_plain(slot),
            None if new == Audience::Outside => {}
            _ => self.detail_mut(slot).audience = new,
        }
    }

    fn rezone(&mut self, slot: Slot, zone: Zone, is_gain: bool, other: &Audience) {
        self.edit(Key::Zone(zone), |bucket| {
            _ = if is_gain { bucket.members.insert(slot) } else { bucket.members.remove(slot) };
        });
        if *other == Audience::Outside {
            let turnover = self.turnover.entry(zone).or_default();
            (if is_gain { &mut turnover.born } else { &mut turnover.died }).push(slot);
        } else {
            self.rezoned.insert(slot);
            for client_index in
                self.buckets.get(&Key::Zone(zone)).map_or(&[][..], |bucket| &bucket.client_indices)
            {
                self.client_views[client_index.index()].shifted.push(slot);
            }
        }
    }

    fn shift(&mut self, client_index: ClientIndex, slot: Slot, is_gain: bool) {
        let client_view = &mut self.client_views[client_index.index()];
        _ = if is_gain {
            client_view.watched.insert(slot)
        } else {
            client_view.watched.remove(slot)
        };
        client_view.shifted.push(slot);
    }
}

/// Appends the first replicated entity down each branch below `parent`.
fn push_children(parent: Slot, ledger: &Ledger, found: &mut Vec<Slot>) {
    let (mut next, mut hidden) = (Some(parent), Vec::new());
    while let Some(parent) = next {
        for child in ledger.children(parent) {
            let is_replicated = ledger.tables.row(child).marks.replicated;
            (if is_replicated { &mut *found } else { &mut hidden }).push(child);
        }
        next = hidden.pop();
    }
}
