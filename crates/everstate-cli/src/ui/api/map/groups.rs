//! What the map is coloured by.

use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ui::{
    api::greatest,
    index::{Index, Row},
    palette::Colour,
    reader::lock,
    world::{Latest, World},
};

/// How many groups the legend lists.
const MAX_LISTED: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Colouring {
    Prefab,
    Worker,
}

/// The groups that entities are coloured by. A group is an index into the index's kinds, or into `workers`.
pub(super) struct Groups<'a> {
    index: &'a Index,
    colouring: Colouring,
    /// The index's savers, and then the live workers that have saved nothing.
    workers: IndexSet<&'a str>,
    /// For each of the index's containers, the worker that leases it, as an index into `workers`.
    holders: Vec<Option<u32>>,
    counts: Vec<u32>,
    colours: Vec<Colour>,
    listed: Vec<usize>,
}

impl<'a> Groups<'a> {
    pub(super) fn new(Latest { index, roster, .. }: &'a Latest, colouring: Colouring) -> Self {
        let mut workers = IndexSet::from_iter(index.savers.keys().map(String::as_str));
        let mut holders = vec![None; index.homes.len()];
        for worker in &roster.workers {
            let at = workers.insert_full(&worker.name).0 as u32;
            let homes = worker.leases.iter().filter_map(|lease| index.home_of(lease));
            homes.for_each(|home| holders[home] = Some(at));
        }
        let size = if colouring == Colouring::Prefab { index.kinds.len() } else { workers.len() };
        let (counts, colours) = (vec![0; size], vec![0; size]);
        Self { index, colouring, workers, holders, counts, colours, listed: Vec::new() }
    }

    pub(super) fn of(&self, row: &Row) -> u32 {
        if self.colouring == Colouring::Prefab { row.kind } else { self.worker(row) }
    }

    /// Counts a row for the legend, and returns its group.
    pub(super) fn count(&mut self, row: &Row) -> u32 {
        let group = self.of(row);
        self.counts[group as usize] += 1;
        group
    }

    pub(super) fn find(&self, id: &str) -> Option<u32> {
        (0..self.counts.len()).find(|&group| self.names(group)[0] == id).map(|group| group as u32)
    }

    /// Call this after every row has been counted.
    pub(super) fn choose_colours(&mut self, world: &World) {
        let present = (0..self.counts.len()).filter(|&group| self.counts[group] > 0);
        self.listed = greatest(present, MAX_LISTED, |&group| self.counts[group]);
        let palette = match self.colouring {
            Colouring::Prefab => &world.kind_colours,
            Colouring::Worker => &world.worker_colours,
        };
        let ids = Vec::from_iter(self.listed.iter().map(|&group| self.names(group)[0]));
        for (&group, colour) in self.listed.iter().zip(lock(palette).colours(&ids)) {
            self.colours[group] = colour;
        }
    }

    pub(super) fn colour(&self, group: u32) -> Colour {
        self.colours[group as usize]
    }

    pub(super) fn legend(&self) -> Value {
        Value::from_iter(self.listed.iter().map(|&group| {
            let ([id, label], colour) = (self.names(group), self.colours[group]);
            json!({"id": id, "label": label, "count": self.counts[group], "colour": colour})
        }))
    }

    pub(super) fn holder(&self, home: u32) -> Option<&'a str> {
        self.holders[home as usize].map(|at| self.workers[at as usize])
    }

    pub(super) fn worker_name(&self, row: &Row) -> &'a str {
        self.workers[self.worker(row) as usize]
    }

    /// Returns `None` unless the map is coloured by worker.
    pub(super) fn worker_colour(&self, name: &str) -> Option<Colour> {
        let at = self.workers.get_index_of(name).filter(|_| self.colouring == Colouring::Worker);
        at.map(|at| self.colours[at])
    }

    fn worker(&self, row: &Row) -> u32 {
        self.holders[row.home as usize].unwrap_or(row.saver)
    }

    /// Returns a group's id and label.
    fn names(&self, group: usize) -> [&'a str; 2] {
        match self.index.kinds.get_index(group).filter(|_| self.colouring == Colouring::Prefab) {
            Some((id, kind)) => [id, &kind.label],
            None => [self.workers[group]; 2],
        }
    }
}
