//! What is drawn of a predicted field: a value between its last two steps, plus what is left of its corrections.

use std::{collections::BTreeMap, mem, time::Duration};

use crate::{
    Handle,
    ledger::{Edit, Ledger, Overlay, Sink, Slot, Tables},
    schema::FieldId,
    value::{Cell, Offset},
};

/// An offset is dropped once it has faded to this share of itself.
const FADED: f64 = 0.001;

#[derive(Debug)]
struct Smoothed {
    entity: Handle,
    /// The value before the last step, if that changed it.
    previous: Option<Cell>,
    correction: Option<Correction>,
    /// The value that the engine has in place of the real one.
    shown: Vec<u8>,
}

/// How far from the real value the shown one was after a correction. That fades away exponentially.
#[derive(Debug)]
struct Correction {
    offset: Offset,
    /// The time in which the offset falls to 37%.
    fading: Duration,
    age: Duration,
}

impl Correction {
    fn share(&self) -> f64 {
        (-self.age.div_duration_f64(self.fading)).exp()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Smoother {
    fields: BTreeMap<(Slot, FieldId), Smoothed>,
    /// The values that were shown before the corrections that are under way.
    before: Vec<(Slot, FieldId, Vec<u8>)>,
    /// The entities that the running step has teleported.
    jumped: Vec<Slot>,
    /// How far the last frame was from the last step to the next, and its time.
    fraction: f32,
    shown_at: Duration,
}

impl Smoother {
    /// Notes what a step has changed of the entities for which `is_smoothed` is true.
    pub(crate) fn note_step(
        &mut self,
        edits: &[(Slot, Edit)],
        tables: &Tables,
        is_smoothed: impl Fn(Slot) -> bool,
    ) {
        self.fields.values_mut().for_each(|field| field.previous = None);
        for (slot, edit) in edits.iter().rev() {
            if let Edit::Changed(field, old) = edit
                && tables.schema.field(*field).is_smoothed()
                && is_smoothed(*slot)
            {
                self.entry(*slot, *field, tables).previous = Some(old.clone());
            }
        }
        mem::take(&mut self.jumped).into_iter().for_each(|slot| self.snap(slot));
    }

    /// Shows an entity's real values from now on. `is_in_step` says that the running step is to be skipped too.
    pub(crate) fn teleport(&mut self, slot: Slot, is_in_step: bool) {
        self.jumped.extend(is_in_step.then_some(slot));
        self.snap(slot);
    }

    pub(crate) fn set_fraction(&mut self, fraction: f32) {
        self.fraction = fraction;
    }

    /// Remembers what is shown of an entity that is about to be corrected.
    pub(super) fn before_correction(&mut self, slot: Slot, tables: &Tables) {
        for field in tables.fields(slot).filter(|&id| tables.schema.field(id).is_smoothed()) {
            let (mut shown, smoothed) = (Vec::new(), self.fields.get_mut(&(slot, field)));
            let smoothed = smoothed.filter(|smoothed| smoothed.entity == tables.row(slot).handle);
            value(smoothed.as_deref(), (slot, field), self.fraction, tables, &mut shown);
            if let Some(smoothed) = smoothed {
                (smoothed.previous, smoothed.correction) = (None, None);
            }
            self.before.push((slot, field, shown));
        }
    }

    /// Goes on showing what was shown before the corrections, and lets the difference fade.
    pub(super) fn after_corrections(&mut self, fading: Duration, tables: &Tables) {
        let mut after = Vec::new();
        for (slot, field, before) in mem::take(&mut self.before) {
            after.clear();
            value(
                self.fields.get(&(slot, field)),
                (slot, field),
                self.fraction,
                tables,
                &mut after,
            );
            if let Some(blend) = tables
                .schema
                .field(field)
                .blend
                .as_ref()
                .filter(|_| !after.is_empty() && after != before)
            {
                let correction = Correction {
                    offset: blend.offset(&after, &before),
                    fading,
                    age: Duration::ZERO,
                };
                self.entry(slot, field, tables).correction = Some(correction);
            }
        }
    }

    /// Gives the engine the values to draw, at this fraction of the way from the last step to the next.
    pub(crate) fn show(
        &mut self,
        now: Duration,
        fraction: f32,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) {
        self.show_real(ledger, sink);
        let elapsed = now.saturating_sub(mem::replace(&mut self.shown_at, now));
        self.fraction = fraction;
        self.fields.retain(|&(slot, field), smoothed| {
            smoothed.correction.take_if(|correction| {
                correction.age = correction.age.saturating_add(elapsed);
                correction.share() < FADED
            });
            let is_moving = smoothed.previous.is_some() || smoothed.correction.is_some();
            if !is_moving || ledger.tables.row(slot).handle != smoothed.entity {
                return false;
            }
            // The game may have written the field since the step, and that write is the real value.
            ledger.publish_through(slot, ledger.tables.schema.field(field).component, sink);
            true
        });
        // Nothing is shown until all is published, or a component's first shown field would be taken for such a write.
        for (&(slot, field), smoothed) in &mut self.fields {
            let mut shown = mem::take(&mut smoothed.shown);
            value(Some(smoothed), (slot, field), fraction, &ledger.tables, &mut shown);
            ledger.overlay(slot, field, Overlay::Show(&shown), sink);
            smoothed.shown = shown;
        }
    }

    /// Gives the engine the real values back.
    pub(crate) fn show_real(&mut self, ledger: &mut Ledger, sink: &mut dyn Sink) {
        for (&(slot, field), smoothed) in
            self.fields.iter_mut().filter(|(_, own)| !own.shown.is_empty())
        {
            if ledger.tables.row(slot).handle == smoothed.entity {
                ledger.overlay(slot, field, Overlay::Remove(&smoothed.shown), sink);
            }
            smoothed.shown.clear();
        }
    }

    fn snap(&mut self, slot: Slot) {
        self.before.retain(|before| before.0 != slot);
        for (_, smoothed) in self.fields.range_mut((slot, FieldId::MIN)..=(slot, FieldId::MAX)) {
            (smoothed.previous, smoothed.correction) = (None, None);
        }
    }

    fn entry(&mut self, slot: Slot, field: FieldId, tables: &Tables) -> &mut Smoothed {
        let entity = tables.row(slot).handle;
        let fresh = || Smoothed { entity, previous: None, correction: None, shown: Vec::new() };
        let smoothed = self.fields.entry((slot, field)).or_insert_with(fresh);
        if smoothed.entity != entity {
            *smoothed = fresh();
        }
        smoothed
    }
}

/// Writes the value to draw of a field into an empty buffer, or nothing if the entity lacks the field.
fn value(
    smoothed: Option<&Smoothed>,
    (slot, field): (Slot, FieldId),
    fraction: f32,
    tables: &Tables,
    out: &mut Vec<u8>,
) {
    let (Some(real), Some(blend)) = (tables.value(slot, field), &tables.schema.field(field).blend)
    else {
        return;
    };
    match smoothed.and_then(|smoothed| smoothed.previous.as_ref()) {
        Some(previous) => blend.blend(previous.get().bytes, real.bytes, fraction, out),
        None => out.extend_from_slice(real.bytes),
    }
    if let Some(correction) = smoothed.and_then(|smoothed| smoothed.correction.as_ref()) {
        let share = correction.share();
        blend.shift(out, &Offset::from_iter(correction.offset.iter().map(|part| part * share)));
    }
}
