//! Converts the place of a Nebula record, so that it means the same in Everstate.

use std::{collections::HashMap, sync::LazyLock};

use everstate::{
    __private::mark_centred,
    place::{Chunk, Container},
    record::Record,
};

use super::json::Origin;
use crate::{output::counted, report};

/// The search radius around a scope's origin, in chunks: at y = 0, and at every other y.
const LEVEL_REACH: i32 = 128;
const CUBE_REACH: i32 = 16;

/// The chunks to try, nearest first.
static CANDIDATES: LazyLock<Vec<Chunk>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for y in -CUBE_REACH..=CUBE_REACH {
        let reach = if y == 0 { LEVEL_REACH } else { CUBE_REACH };
        for x in -reach..=reach {
            all.extend((-reach..=reach).map(|z| Chunk::new(x, y, z)));
        }
    }
    all.sort_by_key(|chunk| chunk.coordinates().map(i32::abs).into_iter().max());
    all
});

/// How many tried ids are remembered over all scopes, which takes about 50 MB.
const REMEMBERED: usize = 500_000;

/// A hash that is decoded as chunk coordinates is beyond this on every axis, 997 times in 1,000.
const FAR: i32 = 1024;

/// The part id of a chunk of a hosted grid, where the backup names neither.
const UNKNOWN_HOSTED_PART: &str = "?/c/?/?/?";

#[derive(Default)]
pub(super) struct NebulaPlaces {
    /// The outcome of each search, by scope and container id.
    found: HashMap<(String, String), Option<Chunk>>,
    /// For each scope, the prefix of [`CANDIDATES`] that has been tried, by container id.
    tried: HashMap<String, HashMap<String, Chunk>>,
    tried_count: usize,
    unknown_count: usize,
    first_unknown: Option<String>,
}

impl NebulaPlaces {
    pub(super) fn adapt(&mut self, record: &mut Record, origin: Origin) {
        if origin == Origin::Everstate {
            return;
        }
        let is_runtime = record.carrier_key.is_empty() && record.container_id.starts_with("rt_");
        if is_runtime && record.part_id.is_empty() {
            self.restore_part_id(record, origin);
        }
        mark_centred(record);
    }

    pub(super) fn warn(&self) {
        if let Some(key) = &self.first_unknown {
            report::warning(&format!(
                "{} in a container whose chunk, if it is one, cannot be told from its id, such as \
                 {key:?}; that container loads only when the game asks for it. To keep the part \
                 ids, import Nebula's store or its JSON",
                counted(self.unknown_count, "record is", "records are")
            ));
        }
    }

    fn restore_part_id(&mut self, record: &mut Record, origin: Origin) {
        if record.scope_key.is_empty() {
            // Except for the drill's backup, a form with no part ids is older than hosted grids.
            let is_far = |chunk: Chunk| chunk.coordinates().iter().all(|axis| axis.abs() > FAR);
            if origin != Origin::NebulaDrill || !record.chunk().is_some_and(is_far) {
                return;
            }
            UNKNOWN_HOSTED_PART.clone_into(&mut record.part_id);
        } else if let Some(chunk) = self.chunk_of(&record.scope_key, &record.container_id) {
            record.part_id = chunk.to_string();
            return;
        }
        self.unknown_count += 1;
        self.first_unknown.get_or_insert_with(|| record.key.clone());
    }

    /// A container id in a scope is a hash, so its chunk is found by trying each in turn.
    fn chunk_of(&mut self, scope: &str, id: &str) -> Option<Chunk> {
        let names = (scope.to_owned(), id.to_owned());
        if let Some(&known) = self.found.get(&names) {
            return known;
        }
        if self.tried_count > REMEMBERED {
            (self.tried, self.tried_count) = Default::default();
        }
        let tried = self.tried.entry(scope.to_owned()).or_default();
        let mut untried = CANDIDATES[tried.len()..].iter();
        while !tried.contains_key(id)
            && let Some(&chunk) = untried.next()
        {
            tried.insert(Container::chunk(chunk).in_scope(scope).id().to_owned(), chunk);
            self.tried_count += 1;
        }
        *self.found.entry(names).or_insert(tried.get(id).copied())
    }
}
