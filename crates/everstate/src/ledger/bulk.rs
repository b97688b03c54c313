//! Reads a cut many entities at a time, for a save of the whole world.

use std::ops::Range;

use super::{Slot, Tables, column::Column, paged::PAGE};
use crate::{
    schema::{ComponentId, FieldId},
    value::Encoded,
};

impl Tables {
    /// Gives a cut its own copy of the columns that were written last, since the next tick is likely to write
    /// them again. If another thread does this before that tick, the tick has no pages to copy.
    pub(crate) fn unshare_busy_columns(&mut self) {
        let last = self.columns.iter().map(|column| column.written_at).max().filter(|at| at.0 > 0);
        let busy = self.columns.iter_mut().filter(|column| Some(column.written_at) == last);
        busy.for_each(Column::unshare);
    }

    /// Yields every slot, in order, in runs of entities that have the same marks and the same subset of
    /// `components`. An entity that may have relations or a placement is in a run by itself.
    pub(crate) fn runs(&self, components: &[ComponentId]) -> impl Iterator<Item = Range<u32>> {
        let end = self.slot_count as usize + 1;
        (0..end.div_ceil(PAGE)).flat_map(move |number| {
            let is_special =
                self.relations.page(number).is_some() || self.placements.page(number).is_some();
            let mut differs = [is_special; PAGE];
            let mut note = |pairs: &mut dyn Iterator<Item = bool>| {
                differs[1..].iter_mut().zip(pairs).for_each(|(flag, differs)| *flag |= differs);
            };
            if let Some(rows) = self.rows.page(number) {
                note(&mut rows.array_windows().map(|[a, b]| a.marks != b.marks));
            }
            for rows in components.iter().filter_map(|id| self.places[id.index()].page(number)) {
                if rows.iter().fold(false, |any, row| any | row.is_none()) {
                    note(&mut rows.array_windows().map(|[a, b]| a.is_some() != b.is_some()));
                }
            }
            let (first, end) = ((number * PAGE).max(1), end.min((number + 1) * PAGE));
            let starts = (first..end).filter(|&slot| slot == first || differs[slot % PAGE]);
            let edges = Vec::from_iter(starts.chain([end]).map(|slot| slot as u32));
            Vec::from_iter(edges.array_windows().map(|&[start, end]| start..end))
        })
    }

    /// Whether all of a field's values are known to fit in a `Cell` without allocating.
    pub(crate) fn is_short(&self, field: FieldId) -> bool {
        self.columns[field.index()].is_short()
    }

    /// Fills `out` with the row of each entity in the component's columns. Every entity must have the component.
    pub(crate) fn find_rows(&self, slots: &[Slot], component: ComponentId, out: &mut Vec<u32>) {
        let rows = &self.places[component.index()];
        out.clear();
        out.extend(slots.iter().map(|slot| rows.get(slot.index()).map_or(0, |row| row.get() - 1)));
    }

    /// Yields a field's values in these rows.
    pub(crate) fn values(&self, field: FieldId, rows: &[u32]) -> impl Iterator<Item = Encoded<'_>> {
        let column = &self.columns[field.index()];
        rows.iter().map(move |&row| column.get(row as usize))
    }

    /// Like [`values`](Self::values), for a field of a fixed size. Appends the values' bytes to `out`.
    pub(crate) fn append_values(&self, field: FieldId, rows: &[u32], out: &mut Vec<u8>) {
        self.columns[field.index()].append(rows, out);
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::{
        ClientId, Handle, Role, Stateful, Tick,
        ledger::{Ledger, Marks},
        place::Places,
        schema::Registry,
    };

    #[derive(Stateful, Default)]
    #[persist]
    struct Coins(u32);

    #[derive(Stateful, Default)]
    #[persist]
    struct Flag;

    /// Builds long runs of similar entities, with gaps, and with a few that have relations or a placement.
    fn world(random: &mut Rng) -> (Ledger, [ComponentId; 2]) {
        let mut registry = Registry::<()>::default();
        let ids = [registry.register::<Coins>().unwrap(), registry.register::<Flag>().unwrap()];
        let mut ledger = Ledger::new(registry.schema(), Places::default(), Role::Host, Tick(1));
        let (count, mut kind) = (random.choice([0, 511, 512, 1023, 2000, 2000]).unwrap(), 15);
        for index in 0..count {
            kind ^= u8::from(random.u8(..100) == 0) << random.u8(..4);
            let slot = ledger.add(Handle { index, generation: 0 });
            ledger.set_marks(slot, Marks::new(kind & 1 != 0, kind & 2 != 0));
            (kind & 4 != 0).then(|| ledger.publish::<_, ()>(slot, ids[0], &Coins(index)));
            (kind & 8 != 0).then(|| ledger.publish::<_, ()>(slot, ids[1], &Flag));
            match random.u32(..3000) {
                0 => ledger.set_owner(slot, Some(ClientId::LOCAL)),
                1 => ledger.placement_mut(slot).is_cargo = true,
                2..10 => ledger.destroy(slot),
                _ => {}
            }
        }
        (ledger, ids)
    }

    #[test]
    fn runs_and_columns_say_what_each_entity_would() {
        let (mut longest, mut specials) = (0, 0);
        for seed in 0..20 {
            let (mut ledger, ids) = world(&mut Rng::with_seed(seed));
            let tables = ledger.tables.cut();
            let runs = Vec::from_iter(tables.runs(&ids));
            assert!(runs.iter().cloned().flatten().eq(1..=tables.slot_count), "seed {seed}");
            let look = |&slot: &Slot| (tables.row(slot).marks, ids.map(|id| tables.has(slot, id)));
            let is_special = |&slot: &Slot| {
                tables.relations(slot).owner.is_some() || tables.placement(slot).is_cargo
            };
            for run in runs.into_iter().map(|run| Vec::from_iter(run.filter_map(Slot::new))) {
                assert!(run.iter().all(|slot| look(slot) == look(&run[0])), "seed {seed}");
                assert!(run.len() == 1 || !run.iter().any(is_special), "seed {seed}");
                longest = longest.max(run.len());
                specials += usize::from(is_special(&run[0]));
            }

            let slots =
                tables.rows().map(|(slot, _)| slot).filter(|&slot| tables.has(slot, ids[0]));
            let (slots, field) = (Vec::from_iter(slots), tables.schema.component(ids[0]).field(0));
            let (mut rows, mut bytes) = (Vec::new(), Vec::new());
            tables.find_rows(&slots, ids[0], &mut rows);
            tables.append_values(field, &rows, &mut bytes);
            let coins = slots.iter().flat_map(|&slot| tables.row(slot).handle.index.to_le_bytes());
            assert!(coins.eq(bytes), "seed {seed}");
        }
        assert!(longest > 100 && specials > 3, "{longest}, {specials}");
    }
}
