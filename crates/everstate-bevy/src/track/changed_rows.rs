//! Gathers the changed rows of a table, so that the session can fetch their values into the cache together.

use bevy_ecs::{change_detection::ContiguousComponentTicksRef, prelude::*};
use everstate::{
    Handle,
    session::{ComponentId, Session},
};

use crate::{Bevy, ecs::changes::for_each_changed, engine::handle};

/// How many changed components are published at once.
const BATCH: usize = 64;

/// Rows that lie further apart than this each cost a cache miss.
const SPARSE: usize = 16;

#[derive(Default)]
pub(super) struct ChangedRows {
    /// The rows that are to be published next, and their entities.
    rows: Vec<usize>,
    handles: Vec<Handle>,
}

impl ChangedRows {
    /// Calls `publish` with the changed rows, a few dozen at a time.
    pub(super) fn visit(
        &mut self,
        entities: &[Entity],
        ticks: &ContiguousComponentTicksRef<'_>,
        (session, id): (&mut Session<Bevy>, ComponentId),
        publish: &mut dyn FnMut(&mut Session<Bevy>, &[usize]),
    ) {
        let mut flush = |rows: &mut Vec<usize>| {
            if let (Some(first), Some(last)) = (rows.first(), rows.last())
                && last - first > SPARSE * rows.len()
            {
                self.handles.clear();
                self.handles.extend(rows.iter().map(|&row| handle(entities[row])));
                session.prefetch(&self.handles, id);
            }
            publish(session, rows);
            rows.clear();
        };
        // A publish that panicked may have left rows of another table.
        self.rows.clear();
        for_each_changed(ticks, |row| {
            self.rows.push(row);
            if self.rows.len() == BATCH {
                flush(&mut self.rows);
            }
        });
        flush(&mut self.rows);
    }
}
