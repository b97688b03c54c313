//! Gives a client's entity another handle, after the game has despawned or repeated it in a step.

use super::{Ledger, Sink, Slot, State};
use crate::Handle;

impl Ledger {
    /// Gives each of these entities, which the engine has despawned, a stand-in. Returns each old and new handle.
    pub(crate) fn replace_with_stand_ins(
        &mut self,
        slots: &[Slot],
        sink: &mut dyn Sink,
    ) -> Vec<[Handle; 2]> {
        // A stand-in may get the index of any of the despawned entities.
        for &slot in slots {
            self.tables.slots.get_mut(self.tables.row(slot).handle.index as usize).1 = None;
        }
        let replace = |&slot: &Slot| {
            let new = sink.reserve_stand_in();
            self.bind(new, slot);
            [std::mem::replace(&mut self.tables.rows.get_mut(slot.index()).handle, new), new]
        };
        slots.iter().map(replace).collect()
    }

    /// Makes every reference to `old` refer to `new`, in the engine too.
    pub(crate) fn redirect_references(&mut self, [old, new]: [Handle; 2], sink: &mut dyn Sink) {
        self.withheld.redirect(old, new);
        for (slot, field) in Vec::from_iter(self.referrers(old)) {
            let (component, mut state) =
                (self.tables.schema.field(field).component, State::default());
            self.capture_component(slot, component, &mut state, |other| other == field);
            state.redirect(old, new);
            self.write_state(slot, &state, sink);
        }
    }
}
