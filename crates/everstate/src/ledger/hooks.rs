//! The hooks that are due, and how one is run against the ledger.
//!
//! A hook's old value is the ledger's value before the change, and its new value is the field's value when
//! the hook runs. So several changes before a hook runs give one call.

use std::{any::Any, collections::BTreeMap};

use super::{Ledger, Slot, tables::Site};
use crate::{
    Cause, ClientId, Handle,
    hook::HookCall,
    schema::{ComponentId, FieldId},
    stateful::Fields,
    value::Cell,
};

/// One hooked field of one entity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HookSite {
    entity: Handle,
    component: ComponentId,
    field: FieldId,
}

impl HookSite {
    /// The entity that has the field.
    pub fn entity(&self) -> Handle {
        self.entity
    }

    /// The component that has the field.
    pub fn component(&self) -> ComponentId {
        self.component
    }
}

/// A hook that is waiting to be given its component.
#[derive(Debug)]
pub struct DueHook {
    site: HookSite,
    pending: Pending,
}

impl DueHook {
    /// The entity and the field that the hook is for.
    pub fn site(&self) -> HookSite {
        self.site
    }
}

/// The event of an event hook, for the engine to deliver.
#[derive(Debug)]
#[non_exhaustive]
pub struct HookEvent {
    /// The entity and the field that the hook is for.
    pub site: HookSite,
    /// The event, of the type that the field's `event` or `item_event` names.
    pub event: Box<dyn Any + Send>,
}

#[derive(Debug)]
struct Pending {
    old: Cell,
    cause: Cause,
    /// The field's targets that have arrived or left.
    moved: Vec<Handle>,
}

#[derive(Debug, Default)]
pub(super) struct Hooks {
    pending: BTreeMap<(Slot, FieldId), Pending>,
    /// The event hooks whose listeners are running. Changes to their own fields do not queue them again.
    running: Vec<(Slot, FieldId)>,
}

impl Hooks {
    pub(super) fn cancel(&mut self, slot: Slot, field: FieldId) {
        self.pending.remove(&(slot, field));
    }

    /// Clears `running`, since `end_event` does not remove the entry of a listener that removed its component.
    pub(super) fn forget_running(&mut self) {
        self.running.clear();
    }
}

impl Ledger {
    /// Queues a field's hook if it runs here, with the field's stored value as the old one.
    pub(super) fn queue_hook(&mut self, site: Site, cause: Cause) {
        if self.hook_runs(site.slot, site.field, cause) {
            let old = Cell::new(self.tables.columns[site.field.index()].get(site.place));
            self.queue_hook_from(site.slot, site.field, old, cause);
        }
    }

    /// Like `queue_hook`, for a component that is about to be inserted. The old value is taken from `fresh`.
    #[inline]
    pub(super) fn queue_first_hook<E>(
        &mut self,
        slot: Slot,
        field: FieldId,
        fresh: &dyn Fields<E>,
        cause: Cause,
    ) {
        if self.hook_runs(slot, field, cause) {
            let index = self.tables.schema.field(field).index;
            let old = self.buffer.encode(|writer| fresh.write(index, writer));
            let old = old.map(Cell::new).unwrap_or_default();
            self.queue_hook_from(slot, field, old, cause);
        }
    }

    /// Queues the hooks of a component that a client has just predicted, as if the server had sent it.
    pub(super) fn queue_spawn_hooks(&mut self, slot: Slot, component: ComponentId) {
        for field in self.tables.schema.component(component).fields() {
            if self.hook_runs(slot, field, Cause::Spawn) {
                let fresh = self.tables.schema.field(field).fresh.clone();
                self.queue_hook_from(slot, field, fresh, Cause::Spawn);
            }
        }
    }

    fn queue_hook_from(&mut self, slot: Slot, field: FieldId, old: Cell, cause: Cause) {
        let fresh = Pending { old, cause, moved: Vec::new() };
        let pending = self.hooks.pending.entry((slot, field)).or_insert(fresh);
        if pending.cause == Cause::Target {
            pending.cause = cause;
        }
    }

    pub(super) fn queue_target_hooks(&mut self, target: Handle) {
        if !self.tables.schema.has_reference_hooks {
            return;
        }
        for (slot, field) in self.referrers(target).collect::<Vec<_>>() {
            if let Some(site) = self.site(slot, field)
                && self.hook_runs(slot, field, Cause::Target)
            {
                // The value is copied once, however many of its targets move.
                let pending = self.hooks.pending.entry((slot, field)).or_insert_with(|| Pending {
                    old: Cell::new(self.tables.columns[field.index()].get(site.place)),
                    cause: Cause::Target,
                    moved: Vec::new(),
                });
                pending.moved.push(target);
            }
        }
    }

    fn hook_runs(&self, slot: Slot, field: FieldId, cause: Cause) -> bool {
        self.tables.schema.field(field).hook.is_some_and(|flags| {
            let is_owner = self.tables.relations(slot).owner == Some(ClientId::LOCAL);
            flags.runs(self.role, is_owner, cause) && !self.hooks.running.contains(&(slot, field))
        })
    }

    pub(crate) fn next_hook(&mut self) -> Option<DueHook> {
        if self.is_predicting() {
            return None;
        }
        let ((slot, field), pending) = self.hooks.pending.pop_first()?;
        Some(self.due(slot, field, pending))
    }

    pub(crate) fn run_hook<E>(
        &mut self,
        due: DueHook,
        value: &mut dyn Fields<E>,
    ) -> Option<HookEvent> {
        let (site, index) = self.locate(due.site)?;
        let Pending { old, cause, mut moved } = due.pending;
        moved.sort_unstable();
        self.publish_erased(site, index, value, None);
        let new = self.tables.columns[site.field.index()].get(site.place);
        let call = HookCall::new(due.site.entity, cause, &moved, [old.get(), new]);
        let event = value.hook(index, &call);
        // A hook's write to its own field is stored without running the hook again.
        self.publish_erased(site, index, value, None);
        event.map(|event| HookEvent { site: due.site, event })
    }

    /// Runs the hook of a field that a setter has just assigned. In a client's step, the hook waits for the net change.
    pub(crate) fn set<E>(
        &mut self,
        slot: Slot,
        field: FieldId,
        value: &mut dyn Fields<E>,
    ) -> Option<HookEvent> {
        let site = self.site(slot, field).filter(|_| !self.is_predicting())?;
        let index = self.tables.schema.field(field).index;
        self.publish_erased(site, index, value, Some(Cause::Set));
        let pending = self.hooks.pending.remove(&(slot, field))?;
        self.run_hook(self.due(slot, field, pending), value)
    }

    pub(crate) fn begin_event<E>(&mut self, hook: HookSite, value: &dyn Fields<E>) {
        if let Some((site, index)) = self.locate(hook) {
            // A setter's event is delivered a little later, and the field may have changed again by then.
            self.publish_erased(site, index, value, Some(Cause::Set));
            self.hooks.running.push((site.slot, site.field));
        }
    }

    pub(crate) fn end_event<E>(&mut self, hook: HookSite, value: &dyn Fields<E>) {
        if let Some((site, index)) = self.locate(hook) {
            self.publish_erased(site, index, value, None);
            self.hooks.running.retain(|&running| running != (site.slot, site.field));
        }
    }

    fn due(&self, slot: Slot, field: FieldId, pending: Pending) -> DueHook {
        let site = HookSite {
            entity: self.tables.row(slot).handle,
            component: self.tables.schema.field(field).component,
            field,
        };
        DueHook { site, pending }
    }

    fn locate(&self, hook: HookSite) -> Option<(Site, usize)> {
        let site = self.site(self.tables.slot(hook.entity)?, hook.field)?;
        Some((site, self.tables.schema.field(hook.field).index))
    }
}
