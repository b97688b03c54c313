//! Follows each client's viewers, and keeps it subscribed to the buckets that they look into.

use std::mem;

use super::{
    Interest, Key, Name, PUBLIC, Seat, Zone,
    grid::{self, Point},
};
use crate::ledger::{Slot, Tables};

/// Where a viewer is. One that is a child is where its root is, with rooms of its own.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Eye {
    pub(super) scope: Name,
    pub(super) rooms: Vec<Name>,
    pub(super) anchor: Option<Point>,
}

/// What a client with no viewer sees through.
static BLANK: Eye = Eye { scope: PUBLIC, rooms: Vec::new(), anchor: None };

impl Interest {
    /// Gives the pairs that may have changed. It runs before any entity has changed its place, so a
    /// zone that a client leaves is still the one that it knew.
    pub(super) fn update_eyes(&mut self, tables: &Tables) -> Vec<(Seat, Slot)> {
        let seat_of = |slot| Some((self.seat(tables.ties(slot).owner?)?, slot));
        let mut viewers: Vec<_> = self.viewers.iter().copied().filter_map(seat_of).collect();
        viewers.sort_unstable();
        let (mut pairs, mut eyes, mut rest) = (Vec::new(), Vec::new(), &viewers[..]);
        for seat in (0..self.spectators.len() as u16).map(Seat) {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&(it, _)| it == seat));
            eyes.clear();
            eyes.extend(own.iter().map(|&(_, slot)| self.eye(slot)));
            eyes.extend(own.is_empty().then(|| BLANK.clone()));
            let spectator = &mut self.spectators[seat.index()];
            if spectator.client.is_some() && spectator.eyes != eyes {
                mem::swap(&mut spectator.eyes, &mut eyes);
                self.look_again(seat, &eyes, &mut pairs);
            }
        }
        pairs
    }

    /// How long an entity can wait for a client, compared with others: less the nearer it is and the
    /// higher its priority. The logarithm makes the order the same in any unit of length.
    pub(in crate::sync) fn lag(&self, seat: Seat, slot: Slot) -> f32 {
        let root = self.root(slot);
        let priority =
            |slot| Some(self.detail(slot)?.rules.as_ref()?.priority).filter(|&it| it != 1.0);
        let distance = self.detail(root).and_then(|it| it.anchor).and_then(|anchor| {
            let eyes = self.spectator(seat).eyes.iter();
            eyes.filter_map(|eye| Some(grid::distance(eye.anchor?, anchor))).reduce(f32::min)
        });
        let distance = distance.map_or(0.0, |it| it.min(f32::MAX));
        (1.0 + distance.ln_1p()) / priority(slot).or(priority(root)).unwrap_or(1.0)
    }

    fn eye(&self, slot: Slot) -> Eye {
        let root = self.root(slot);
        Eye {
            scope: self.rules(root).scope,
            rooms: self.rules(slot).watched_rooms.clone(),
            anchor: self.detail(root).and_then(|it| it.anchor),
        }
    }

    fn look_again(&mut self, seat: Seat, old_eyes: &[Eye], pairs: &mut Vec<(Seat, Slot)>) {
        let eyes = &self.spectator(seat).eyes;
        let only_move = |(old, new): (&Eye, &Eye)| {
            old.anchor
                .zip(new.anchor)
                .filter(|_| (old.scope, &old.rooms) == (new.scope, &new.rooms))
        };
        let changed = old_eyes.iter().zip(eyes).filter(|(old, new)| old != new);
        let moves: Option<Vec<_>> = changed.map(only_move).collect();
        let moves = moves.filter(|_| old_eyes.len() == eyes.len());

        let keys = self.keys_for(eyes);
        let old_keys = mem::replace(&mut self.spectators[seat.index()].keys, keys.clone());
        let dropped = old_keys.iter().filter(|key| keys.binary_search(key).is_err());
        for &key in keys.iter().chain(dropped) {
            let [was, is] = [&old_keys, &keys].map(|keys| keys.binary_search(&key).is_ok());
            if let Some(bucket) = self.buckets.get(&key) {
                let listed = bucket.listed.iter();
                match (&moves, key, self.grid) {
                    (None, ..) => pairs.extend(listed.map(|(&slot, _)| (seat, slot))),
                    (Some(moves), Key::Cell(..), Some(grid)) => {
                        let is_crossed = |point| moves.iter().any(|&it| grid.is_crossed(it, point));
                        pairs.extend(listed.filter(|it| is_crossed(*it.1)).map(|it| (seat, *it.0)));
                    }
                    (Some(_), ..) => {}
                }
                if was != is {
                    self.spectators[seat.index()].shifted.extend(bucket.members.iter());
                }
            }
            if was != is {
                self.spectators[seat.index()].is_rezoned |= matches!(key, Key::Zone(_));
                self.edit(key, |bucket| match is {
                    true => bucket.seats.push(seat),
                    false => bucket.seats.retain(|&it| it != seat),
                });
            }
        }
    }

    fn keys_for(&self, eyes: &[Eye]) -> Vec<Key> {
        let mut keys = vec![Key::Zone(Zone::Everyone)];
        for eye in eyes {
            keys.push(Key::Zone(Zone::Scope(eye.scope)));
            keys.extend(eye.rooms.iter().copied().map(Key::Room));
            if let Some((grid, anchor)) = self.grid.zip(eye.anchor) {
                keys.extend(grid.cells_around(anchor).map(|cell| Key::Cell(eye.scope, cell)));
            }
        }
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
