//! The worlds that a run has had, against which the store's history is audited.

use std::collections::BTreeMap;

use everstate::history::{
    Point,
    tools::{Bookmark, Timeline},
};
use everstate_bevy::{record::Record, store::Store};

use crate::fixture::past::{comparable, records_at};

#[derive(Default)]
pub(super) struct Past(BTreeMap<Point, Vec<Record>>);

impl Past {
    /// Fails if the entities have changed, and the store has made no point of that.
    pub(super) fn note(
        &mut self,
        store: &mut dyn Store,
        records: &BTreeMap<String, Record>,
    ) -> Result<(), String> {
        let Some(latest) = Bookmark::at(store.journal().unwrap(), None).unwrap() else {
            return Ok(());
        };
        let (point, world) = (latest.info.point, comparable(records.values().cloned()));
        let is_same = *self.0.entry(point).or_insert_with(|| world.clone()) == world;
        is_same.then_some(()).ok_or(format!("point {point} has been two worlds"))
    }

    /// Reads back the point that `choose` picks from a count, and fails unless it is the world that was.
    pub(super) fn audit(
        &self,
        store: &mut dyn Store,
        choose: impl FnOnce(usize) -> usize,
    ) -> Result<(), String> {
        let points = Timeline::of(store.journal().unwrap()).unwrap().points;
        let Some(info) = points.get(choose(points.len().max(1))) else { return Ok(()) };
        let (read, point) = (records_at(store, info.point), info.point);
        let world = self.0.get(&point).ok_or(format!("point {point} is of no commit"))?;
        let difference = read.iter().zip(world).find(|(read, real)| read != real);
        (read == *world)
            .then_some(())
            .ok_or(format!("point {point} is another world: {difference:?}"))
    }
}
