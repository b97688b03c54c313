//! Takes back what a client's step has done to the things that it does not predict.

use crate::ledger::{Edit, Ledger, Sink, Slot};

/// Undoes the edits of what only the server may change. All that a spawn of the client's own has is its to change.
pub(super) fn undo_unpredicted(
    edits: Vec<(Slot, Edit)>,
    is_own_spawn: impl Fn(Slot) -> bool,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) {
    for (slot, edit) in edits.into_iter().rev() {
        let is_servers = |ledger: &Ledger, component| {
            ledger.tables.schema.component(component).sync
                && !ledger.withholds_component(slot, component)
                && !is_own_spawn(slot)
        };
        let is_unpredicted = |ledger: &Ledger, field| {
            !(ledger.withholds_field(slot, field)
                || ledger.is_clients_own(slot, field)
                || is_own_spawn(slot))
        };
        match edit {
            Edit::Changed(field, old) if is_unpredicted(ledger, field) => {
                ledger.write_value(slot, field, old, sink)
            }
            Edit::Inserted(component) if is_servers(ledger, component) => {
                ledger.remove(slot, component);
                sink.remove(ledger.tables.row(slot).handle, component);
            }
            Edit::Removed(state) if state.components.iter().all(|&id| is_servers(ledger, id)) => {
                ledger.write_state(slot, &state, sink)
            }
            // The other fields of a predicted component stay the server's, which it may have sent long ago.
            Edit::Inserted(component) if !is_own_spawn(slot) => {
                for field in ledger.tables.schema.component(component).fields() {
                    let value = ledger.withheld(slot).and_then(|state| state.get(field));
                    if let Some(value) = value.filter(|_| is_unpredicted(ledger, field)) {
                        ledger.write_value(slot, field, value.clone(), sink);
                    }
                }
            }
            Edit::Changed(..) | Edit::Inserted(_) | Edit::Removed(_) => {}
        }
    }
}
