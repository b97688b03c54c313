//! The entities that a client has spawned in its steps, until the server's copies come.

use std::collections::{BTreeMap, BTreeSet};

use super::Sketch;
use crate::ledger::{Slot, Tables};

/// How many of a spawn's first steps are sketched. The server's copy is sketched at its first tick.
const SKETCHED_STEPS: usize = 16;

#[derive(Debug)]
struct Spawn {
    /// The number of the input of the step that spawned it.
    born: u64,
    /// The entity after each of its first steps.
    sketches: Vec<Sketch>,
    /// Whether a replay has gone back to before the spawn, and has not repeated it yet.
    is_unborn: bool,
}

impl Spawn {
    /// How badly an entity that was born at `born` fits this spawn, if it could be the same.
    fn misfit(&self, born: u64, sketch: &Sketch) -> Option<(u64, u32, bool)> {
        let own = self.sketches.iter().filter(|own| own.kind == sketch.kind);
        // The bits of floats that are not negative are in the order of their values.
        let (distance, differs) =
            own.map(|own| (own.distance(sketch).abs().to_bits(), own.rest != sketch.rest)).min()?;
        Some((born.abs_diff(self.born), distance, differs))
    }

    /// Whether a spawn of the server's in another step is this one, delayed by a late input. If so, it is no
    /// further away than this one moves in the delay.
    fn is_delayed_to(&self, born: u64, distance: f32) -> bool {
        let stride =
            self.sketches.first_chunk().map_or(0.0, |[first, second]| first.distance(second));
        born > self.born && distance <= stride * (born - self.born) as f32
    }
}

#[derive(Debug, Default)]
pub(super) struct Spawns(BTreeMap<Slot, Spawn>);

impl Spawns {
    pub(super) fn has(&self, slot: Slot) -> bool {
        self.0.contains_key(&slot)
    }

    pub(super) fn is_unborn(&self, slot: Slot) -> bool {
        self.0.get(&slot).is_some_and(|spawn| spawn.is_unborn)
    }

    /// Adds a spawn, or starts an unborn one over.
    pub(super) fn add(&mut self, slot: Slot, born: u64) {
        self.0.insert(slot, Spawn { born, sketches: Vec::new(), is_unborn: false });
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        self.0.remove(&slot);
    }

    /// The spawns of the steps for whose inputs' numbers `is_wanted` is true.
    pub(super) fn born_at(&self, is_wanted: impl Fn(u64) -> bool) -> Vec<Slot> {
        self.0.iter().filter(|(_, spawn)| is_wanted(spawn.born)).map(|(&slot, _)| slot).collect()
    }

    pub(super) fn unborn(&self) -> Vec<Slot> {
        self.0.iter().filter(|(_, spawn)| spawn.is_unborn).map(|(&slot, _)| slot).collect()
    }

    pub(super) fn make_unborn(&mut self, slot: Slot) {
        self.0.entry(slot).and_modify(|spawn| spawn.is_unborn = true);
    }

    /// Sketches the young spawns after the step of this input.
    pub(super) fn sketch(&mut self, input: u64, tables: &Tables) {
        for (&slot, spawn) in self.0.iter_mut().filter(|(_, spawn)| !spawn.is_unborn) {
            let age = input.saturating_sub(spawn.born) as usize;
            if age < SKETCHED_STEPS && !tables.component_list(slot).is_empty() {
                spawn.sketches.truncate(age);
                spawn.sketches.push(Sketch::of(tables, slot));
            }
        }
    }

    /// For each of the entities that a replay has spawned in the step of this input, finds the unborn spawn that it repeats.
    pub(super) fn repeated_by(&self, input: u64, sketches: &[Sketch]) -> Vec<Option<Slot>> {
        let fit = |index: usize, spawn: &Spawn| {
            spawn.misfit(input, &sketches[index]).filter(|_| spawn.is_unborn)
        };
        self.assign(sketches.len(), fit)
    }

    /// For each of the server's entities, with the input of the step that spawned it, finds this client's own copy.
    pub(super) fn confirmed_by(&self, born: &[(u64, &Sketch)]) -> Vec<Option<Slot>> {
        self.assign(born.len(), |index, spawn| {
            let (born, sketch) = born[index];
            let misfit = spawn.misfit(born, sketch)?;
            (born == spawn.born || spawn.is_delayed_to(born, f32::from_bits(misfit.1)))
                .then_some(misfit)
        })
    }

    /// Pairs `count` entities with spawns, the best fits first.
    fn assign<M: Ord>(
        &self,
        count: usize,
        misfit: impl Fn(usize, &Spawn) -> Option<M>,
    ) -> Vec<Option<Slot>> {
        let mut pairs = Vec::new();
        for (&slot, spawn) in self.0.iter().filter(|_| count > 0) {
            let fits = (0..count).filter_map(|index| Some((misfit(index, spawn)?, index, slot)));
            let mut fits = Vec::from_iter(fits);
            // The other spawns cannot take more than this many, so the rest need no memory.
            fits.sort_unstable();
            pairs.extend(fits.into_iter().take(self.0.len()));
        }
        pairs.sort_unstable();
        let (mut found, mut taken) = (vec![None; count], BTreeSet::new());
        for (_, index, slot) in pairs {
            if found[index].is_none() && taken.insert(slot) {
                found[index] = Some(slot);
            }
        }
        found
    }
}
