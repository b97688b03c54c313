//! Works out which entities a rewind of a part takes back.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::{
    Rewind,
    forget::FORGOTTEN,
    past::{Pair, is_same},
};
use crate::{
    record::Record,
    records::{anchor_key, is_destroyed},
};

/// The two times that a rewind compares, as indexes.
const THEN: usize = 0;
const NOW: usize = 1;

/// What is needed of an entity to decide whether it is chosen.
#[derive(Debug)]
struct Node {
    /// At each time that the entity existed: its parent or carrier, or the empty key. A player hangs from nothing
    /// here, since it does not go back with the cart that it rides.
    anchors: [Option<String>; 2],
    is_player: bool,
    differs: bool,
    /// Whether the rewind chooses the entity by itself.
    is_chosen: bool,
    /// At each time: whether the rewind chooses the entity's place.
    is_in_place: [bool; 2],
}

impl Node {
    fn is_deleted(&self) -> bool {
        matches!(self.anchors, [Some(_), None])
    }
}

/// The entities that have changed since a point, and all that they hang from.
#[derive(Debug, Default)]
pub(super) struct Forest(HashMap<String, Node>);

impl Forest {
    pub(super) fn add(&mut self, key: &str, Pair { then, now }: &Pair, rewind: &Rewind) {
        let records =
            [then, now].map(|record| record.as_ref().filter(|record| !is_destroyed(record)));
        let is_player = |record: &Record| record.owned && record.parent_key.is_empty();
        let anchor = |record: &Record| {
            if is_player(record) { String::new() } else { anchor_key(record).clone() }
        };
        let node = Node {
            anchors: records.map(|record| record.map(anchor)),
            is_player: records.into_iter().flatten().any(is_player),
            differs: !is_same(then.as_ref(), now.as_ref()),
            is_chosen: rewind.chooses(key, records),
            is_in_place: records
                .map(|record| record.is_some_and(|record| rewind.chooses_place(record))),
        };
        self.0.insert(key.to_owned(), node);
    }

    /// The parents and carriers that have not been added yet.
    pub(super) fn missing_anchors(&self) -> Vec<String> {
        let anchors = self.0.values().flat_map(|node| node.anchors.iter().flatten());
        let missing = anchors.filter(|key| !key.is_empty() && !self.0.contains_key(*key));
        BTreeSet::from_iter(missing).into_iter().cloned().collect()
    }

    /// The entities that a rewind names. A place names no player, nor what a player has.
    pub(super) fn named(&self) -> HashSet<String> {
        let is_named = |key: &str, node: &Node| {
            let by_place = |time: usize| {
                node.is_in_place[time] && !self.line(key, time).any(|node| node.is_player)
            };
            node.is_chosen || by_place(THEN) || by_place(NOW)
        };
        self.0
            .iter()
            .filter(|(key, node)| is_named(key, node))
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// The players who have changed, and who were or are in a place that the rewind names.
    pub(super) fn players_in_place(&self) -> impl Iterator<Item = &String> {
        let players = self.0.iter().filter(|(_, node)| node.is_player && node.differs);
        players.filter(|(_, node)| node.is_in_place.contains(&true)).map(|(key, _)| key)
    }

    /// The keys to take back: those of `named` and of all that hangs from them at either time, if they differ.
    pub(super) fn closure(&self, named: &HashSet<String>, only_deleted: bool) -> HashSet<String> {
        let mut children = HashMap::<&str, Vec<&str>>::default();
        for (key, node) in &self.0 {
            for anchor in node.anchors.iter().flatten().filter(|anchor| !anchor.is_empty()) {
                children.entry(anchor).or_default().push(key);
            }
        }
        let known = named.iter().filter_map(|key| Some(self.0.get_key_value(key)?.0.as_str()));
        let mut chosen = self.spread(known.collect(), &children, false);
        if only_deleted {
            chosen.retain(|&key| self.0[key].is_deleted());
        }
        let chosen = self.spread(chosen.into_iter().collect(), &children, true);
        // What a forgotten player had is not given back to nobody.
        let can_return = |key: &str| {
            self.line(key, THEN).all(|node| node.anchors[THEN].as_deref() != Some(FORGOTTEN))
        };
        chosen
            .into_iter()
            .filter(|&key| self.0[key].differs && can_return(key))
            .map(str::to_owned)
            .collect()
    }

    /// Adds all descendants. With `revives`, also each deleted entity that one of them hung from.
    fn spread<'a>(
        &'a self,
        mut waiting: Vec<&'a str>,
        children: &HashMap<&str, Vec<&'a str>>,
        revives: bool,
    ) -> HashSet<&'a str> {
        let mut reached = HashSet::default();
        while let Some(key) = waiting.pop() {
            if reached.insert(key) {
                waiting.extend(children.get(key).into_iter().flatten());
                let anchor = self.0[key].anchors[THEN].as_deref().filter(|_| revives);
                waiting.extend(
                    anchor.filter(|&anchor| self.0.get(anchor).is_some_and(Node::is_deleted)),
                );
            }
        }
        reached
    }

    /// Yields an entity and what it hangs from at one time. The bound ends a cycle, which only damage can make.
    fn line(&self, key: &str, time: usize) -> impl Iterator<Item = &Node> {
        let above = move |node: &&Node| self.0.get(node.anchors[time].as_ref()?);
        std::iter::successors(self.0.get(key), above).take(self.0.len())
    }
}
