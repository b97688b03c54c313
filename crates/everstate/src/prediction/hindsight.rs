//! The recent values of chosen components on the server, as clients were sent them.

use std::{collections::VecDeque, time::Duration};

use foldhash::HashMap;

use crate::{
    ledger::{Ledger, Slot, Tables},
    schema::{ComponentId, FieldId},
    value::{Cell, Encoded},
};

#[derive(Debug)]
struct Sample {
    time: Duration,
    value: Cell,
    /// Whether clients jump to this value.
    is_jump: bool,
}

/// The times that a tick's updates are stamped with: of the tick itself, and of its last step.
#[derive(Debug, Clone, Copy, Default)]
struct Stamps([Duration; 2]);

impl Stamps {
    fn of(self, slot: Slot, tables: &Tables) -> Duration {
        self.0[usize::from(tables.relations(slot).is_stepped)]
    }
}

#[derive(Debug, Default)]
pub(crate) struct Hindsight {
    components: Vec<ComponentId>,
    /// How many of `components` have had their first samples taken.
    started: usize,
    /// Each field's samples, oldest first. A field at rest has one.
    samples: HashMap<(Slot, FieldId), VecDeque<Sample>>,
    last_stamps: Stamps,
}

impl Hindsight {
    pub(crate) fn is_used(&self) -> bool {
        !self.components.is_empty()
    }

    pub(crate) fn remember(&mut self, component: ComponentId) {
        if !self.components.contains(&component) {
            self.components.push(component);
        }
    }

    /// Samples what this tick has changed, and keeps `span` of each field's past. `times` are those of the tick
    /// and of its last step.
    pub(crate) fn record(
        &mut self,
        ledger: &Ledger,
        times: [Duration; 2],
        teleports: &[Slot],
        span: Duration,
    ) {
        let (tables, stamps) = (&ledger.tables, Stamps(times));
        let mut restart = |slot: Slot, component: ComponentId| {
            for field in tables
                .schema
                .component(component)
                .fields()
                .filter(|&id| tables.schema.field(id).is_updated())
            {
                let sample = |value| Sample {
                    time: stamps.of(slot, tables),
                    value: Cell::new(value),
                    is_jump: true,
                };
                _ = match tables.value(slot, field) {
                    Some(value) => self.samples.insert((slot, field), [sample(value)].into()),
                    None => self.samples.remove(&(slot, field)),
                };
            }
        };
        for &component in &self.components[self.started..] {
            tables.rows().for_each(|(slot, _)| restart(slot, component));
        }
        for touch in ledger.touches.iter().filter(|_| self.started > 0) {
            let is_due = |id: &&ComponentId| {
                !ledger.was_present(touch.slot) || touch.before().components.contains(id)
            };
            self.components
                .iter()
                .filter(is_due)
                .for_each(|&component| restart(touch.slot, component));
        }
        self.started = self.components.len();
        for change in ledger.changes.iter().filter(|_| self.started > 0) {
            let Some(samples) = self.samples.get_mut(&(change.slot, change.field)) else {
                continue;
            };
            let [last_time, time] =
                [self.last_stamps, stamps].map(|stamps| stamps.of(change.slot, tables));
            // The times go back a little when an entity stops moving in steps.
            while samples.pop_back_if(|last| last.time >= time).is_some() {}
            // A motion after a rest starts at the tick before.
            let rested = samples.back().filter(|last| last.time < last_time && last_time < time);
            samples.extend(rested.map(|last| Sample {
                time: last_time,
                value: last.value.clone(),
                is_jump: false,
            }));
            let value = tables.value(change.slot, change.field).map(Cell::new).unwrap_or_default();
            samples.push_back(Sample { time, value, is_jump: teleports.contains(&change.slot) });
            while samples.get(1).is_some_and(|second| second.time.saturating_add(span) < time) {
                samples.pop_front();
            }
        }
        self.last_stamps = stamps;
    }

    /// A field's value as a client shows it at this time, if the field is remembered.
    pub(crate) fn value_at(
        &self,
        slot: Slot,
        id: FieldId,
        time: Duration,
        tables: &Tables,
    ) -> Option<Cell> {
        let (samples, field) = (self.samples.get(&(slot, id))?, tables.schema.field(id));
        let time = time.saturating_sub(field.interval());
        let next = samples.partition_point(|sample| sample.time <= time).max(1);
        let from = &samples[next - 1];
        let Some((to, blend)) =
            samples.get(next).filter(|to| !to.is_jump).zip(field.blend.as_ref())
        else {
            return Some(from.value.clone());
        };
        let (fraction, mut bytes) =
            (time.saturating_sub(from.time).div_duration_f32(to.time - from.time), Vec::new());
        blend.blend(from.value.get().bytes, to.value.get().bytes, fraction, &mut bytes);
        Some(Cell::new(Encoded { bytes: &bytes, links: &[] }))
    }
}
