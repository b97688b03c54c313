//! Follows each client's viewers, and keeps it subscribed to the buckets that they look into.

use std::mem;

use super::{
    ClientIndex, Interest, Key, Name, PUBLIC, Reach, Zone,
    grid::{self, Point},
};
use crate::ledger::{Slot, Tables};

/// Where a viewer sees from. A child viewer has its root's scope and anchor, and its own rooms.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Viewpoint {
    pub(super) scope: Name,
    pub(super) rooms: Vec<Name>,
    pub(super) anchor: Option<Point>,
}

/// The viewpoint of a client that has no viewer.
static BLANK: Viewpoint = Viewpoint { scope: PUBLIC, rooms: Vec::new(), anchor: None };

impl Interest {
    /// Returns the pairs of client and entity whose visibility may have changed. This runs before any entity
    /// changes its zone or buckets, so a zone that a client leaves still has the members that the client knew.
    pub(super) fn update_viewpoints(&mut self, tables: &Tables) -> Vec<(ClientIndex, Slot)> {
        let index_of = |slot| Some((self.client_index(tables.relations(slot).owner?)?, slot));
        let mut viewers: Vec<_> = self.viewers.iter().copied().filter_map(index_of).collect();
        viewers.sort_unstable();
        let (mut pairs, mut viewpoints, mut rest) = (Vec::new(), Vec::new(), &viewers[..]);
        for client_index in (0..self.client_views.len() as u16).map(ClientIndex) {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&(index, _)| index == client_index));
            viewpoints.clear();
            viewpoints.extend(own.iter().map(|&(_, slot)| self.viewpoint(slot)));
            viewpoints.extend(own.is_empty().then(|| BLANK.clone()));
            let client_view = &mut self.client_views[client_index.index()];
            if client_view.client.is_some() && client_view.viewpoints != viewpoints {
                mem::swap(&mut client_view.viewpoints, &mut viewpoints);
                self.look_again(client_index, &viewpoints, &mut pairs);
            }
        }
        pairs
    }

    /// How long an entity can wait for a client, compared with others: less the nearer it is and the
    /// higher its priority. The logarithm makes the order the same in any unit of length.
    pub(in crate::sync) fn lag(&self, client_index: ClientIndex, slot: Slot) -> f32 {
        let distance =
            self.distance(client_index, slot).map_or(0.0, |distance| distance.min(f32::MAX));
        (1.0 + distance.ln_1p()) / self.priority(slot)
    }

    /// Whether an entity that the view range applies to is far from all of a client's viewers, and has no
    /// raised priority.
    pub(in crate::sync) fn is_far(&self, client_index: ClientIndex, slot: Slot) -> bool {
        self.grid.is_some_and(|grid| {
            self.distance(client_index, slot).is_some_and(|distance| grid.is_far(distance))
                && self.rules(self.root(slot)).reach == Reach::Usual
                && self.priority(slot) <= 1.0
        })
    }

    /// The distance from an entity's root to a client's nearest viewer, if both have a position.
    fn distance(&self, client_index: ClientIndex, slot: Slot) -> Option<f32> {
        let anchor = self.detail(self.root(slot))?.anchor?;
        let viewpoints = self.client_view(client_index).viewpoints.iter();
        viewpoints
            .filter_map(|viewpoint| Some(grid::distance(viewpoint.anchor?, anchor)))
            .reduce(f32::min)
    }

    /// An entity's own priority, or else its root's.
    fn priority(&self, slot: Slot) -> f32 {
        let own = self.rules(slot).priority;
        if own != 1.0 { own } else { self.rules(self.root(slot)).priority }
    }

    fn viewpoint(&self, slot: Slot) -> Viewpoint {
        let root = self.root(slot);
        Viewpoint {
            scope: self.rules(root).scope,
            rooms: self.rules(slot).watched_rooms.clone(),
            anchor: self.detail(root).and_then(|detail| detail.anchor),
        }
    }

    fn look_again(
        &mut self,
        client_index: ClientIndex,
        old_viewpoints: &[Viewpoint],
        pairs: &mut Vec<(ClientIndex, Slot)>,
    ) {
        let viewpoints = &self.client_view(client_index).viewpoints;
        let only_move = |(old, new): (&Viewpoint, &Viewpoint)| {
            old.anchor
                .zip(new.anchor)
                .filter(|_| (old.scope, &old.rooms) == (new.scope, &new.rooms))
        };
        let changed = old_viewpoints.iter().zip(viewpoints).filter(|(old, new)| old != new);
        let moves: Option<Vec<_>> = changed.map(only_move).collect();
        let moves = moves.filter(|_| old_viewpoints.len() == viewpoints.len());

        let keys = self.keys_for(viewpoints);
        let old_keys =
            mem::replace(&mut self.client_views[client_index.index()].keys, keys.clone());
        let dropped = old_keys.iter().filter(|key| keys.binary_search(key).is_err());
        for &key in keys.iter().chain(dropped) {
            let [was, is] = [&old_keys, &keys].map(|keys| keys.binary_search(&key).is_ok());
            if let Some(bucket) = self.buckets.get(&key) {
                let listed = bucket.listed.iter();
                match (&moves, key, self.grid) {
                    (None, ..) => pairs.extend(listed.map(|(&slot, _)| (client_index, slot))),
                    (Some(moves), Key::Cell(..), Some(grid)) => {
                        let is_crossed = |at| moves.iter().any(|&step| grid.is_crossed(step, at));
                        let crossed = listed.filter(|&(_, &anchor)| is_crossed(anchor));
                        pairs.extend(crossed.map(|(&slot, _)| (client_index, slot)));
                    }
                    (Some(_), ..) => {}
                }
                if was != is {
                    self.client_views[client_index.index()].shifted.extend(bucket.members.iter());
                }
            }
            if was != is {
                self.client_views[client_index.index()].is_rezoned |= matches!(key, Key::Zone(_));
                self.edit(key, |bucket| match is {
                    true => bucket.client_indices.push(client_index),
                    false => bucket.client_indices.retain(|&index| index != client_index),
                });
            }
        }
    }

    fn keys_for(&self, viewpoints: &[Viewpoint]) -> Vec<Key> {
        let mut keys = vec![Key::Zone(Zone::Everyone)];
        for viewpoint in viewpoints {
            keys.push(Key::Zone(Zone::Scope(viewpoint.scope)));
            keys.extend(viewpoint.rooms.iter().copied().map(Key::Room));
            if let Some((grid, anchor)) = self.grid.zip(viewpoint.anchor) {
                keys.extend(grid.cells_around(anchor).map(|cell| Key::Cell(viewpoint.scope, cell)));
            }
        }
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
