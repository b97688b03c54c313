//! What the game has done to the ledger in one step, with what it takes to undo that.

use super::{Ledger, Slot, State, tables::Site};
use crate::{
    Cause, Handle, Role,
    schema::{ComponentId, FieldId},
    value::Cell,
};

#[derive(Debug)]
pub(crate) enum Edit {
    /// A field has changed from this value. A predicted field is logged only if it is smoothed.
    Changed(FieldId, Cell),
    Inserted(ComponentId),
    /// The state's one component has been removed.
    Removed(Box<State>),
}

impl Edit {
    /// Makes the old value's references to `old` refer to `new`.
    pub(crate) fn redirect(&mut self, old: Handle, new: Handle) {
        match self {
            Self::Changed(_, value) => value.redirect(old, new),
            Self::Inserted(_) => {}
            Self::Removed(state) => state.redirect(old, new),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct StepLog {
    pub(crate) edits: Vec<(Slot, Edit)>,
    /// The entities that a client's game has despawned. They are still in the ledger.
    pub(crate) despawned: Vec<Slot>,
}

impl Ledger {
    pub(crate) fn start_step_log(&mut self) {
        self.step_log = Some(StepLog::default());
    }

    pub(crate) fn take_step_log(&mut self) -> StepLog {
        self.step_log.take().unwrap_or_default()
    }

    /// Whether a client is in a step, which may yet be undone.
    #[inline]
    pub(crate) fn is_predicting(&self) -> bool {
        self.role == Role::Client && self.step_log.is_some()
    }

    pub(crate) fn log_despawn(&mut self, slot: Slot) {
        if let Some(log) = &mut self.step_log {
            log.despawned.push(slot);
        }
    }

    /// Logs a field's stored value, which is about to be replaced, and returns the cause of the change. What a client
    /// predicts counts as the server's update, so its hooks run wherever they would have without prediction.
    #[inline(never)]
    pub(super) fn log_change(&mut self, site: Site, cause: Option<Cause>) -> Option<Cause> {
        // A predicted field is never undone, so only smoothing has a use for its old value.
        if self.withholds_field(site.slot, site.field)
            && self.tables.schema.field(site.field).blend.is_none()
        {
            return Some(Cause::Update);
        }
        let old = Cell::new(self.tables.columns[site.field.index()].get(site.place));
        self.step_log.as_mut()?.edits.push((site.slot, Edit::Changed(site.field, old)));
        let is_own = self.role != Role::Client || self.is_clients_own(site.slot, site.field);
        if is_own { cause } else { Some(Cause::Update) }
    }

    pub(super) fn log_insertion(&mut self, slot: Slot, component: ComponentId) {
        if let Some(log) = &mut self.step_log {
            log.edits.push((slot, Edit::Inserted(component)));
        }
        if self.is_predicting() {
            self.queue_spawn_hooks(slot, component);
        }
    }

    pub(super) fn log_removal(&mut self, slot: Slot, component: ComponentId) {
        if let Some(mut log) = self.step_log.take() {
            let mut state = State::default();
            self.capture_component(slot, component, &mut state, |_| true);
            log.edits.push((slot, Edit::Removed(state.into())));
            self.step_log = Some(log);
        }
    }
}
