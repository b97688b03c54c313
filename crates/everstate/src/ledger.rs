//! The last published value of every tracked field, and what has changed in this tick.
//!
//! The engine owns the live components and publishes those that it touched. Replication and checkpoints read
//! the ledger and never the engine. This file adds and links entities, `publish` stores their values, and
//! `removal` removes them.

mod birth;
mod bulk;
mod column;
mod component_sets;
mod hooks;
mod key;
mod key_index;
mod lineage;
mod members;
mod order;
mod original;
mod overlay;
mod overrides;
mod owners;
mod paged;
mod patch;
mod patches;
mod placement;
mod publish;
mod removal;
mod replacing;
mod restore;
mod row;
mod sink;
mod state;
mod step_log;
mod tables;
mod touches;
mod unknown_data;
mod withheld;

use std::collections::BTreeSet;

pub(crate) use self::{
    birth::{birth_of, is_stale},
    component_sets::SetId,
    key::{Key, KeyGenerator, NetId},
    order::{Edge, targets_first},
    overlay::Overlay,
    patch::{FieldError, Incoming, SavedColumn, Source},
    placement::DestroyedEntity,
    publish::Undone,
    restore::SavedComponents,
    row::{Birth, LivePlacement, Presence, Relations, Row, Slot, UnknownData},
    state::{Extent, State},
    step_log::{Edit, StepLog},
    tables::Tables,
    touches::{Change, Touch},
};
pub use self::{
    hooks::{DueHook, HookEvent, HookSite},
    patch::Patch,
    patches::Patches,
    publish::RefusalCause,
    row::Marks,
    sink::{Arrival, Sink},
};
use crate::{
    Handle, Role, Tick,
    place::{Motion, Places},
    record::Epoch,
    schema::{ComponentId, FieldId, PrefabId, Schema},
    value::Buffer,
};

#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) tables: Tables,
    pub(crate) role: Role,
    pub(crate) tick: Tick,
    pub(crate) changes: Vec<Change>,
    pub(crate) touches: Vec<Touch>,
    /// The stored entities that were destroyed in this tick.
    pub(crate) destroyed: Vec<DestroyedEntity>,
    /// The entities that are about to be destroyed, each with the key of its nearest persistent ancestor.
    last_anchors: foldhash::HashMap<Handle, Option<Key>>,
    /// The entities that need saving because their placement changed in this tick.
    pub(crate) moved: Vec<Slot>,
    /// Whether any entity has ever had a placement of its own.
    pub(crate) has_placements: bool,
    /// By slot: the pose and velocity as last saved, if the entity has moved since. Save thresholds are measured
    /// from these. A page of entities that stand still takes no memory.
    saved_motions: paged::Paged<Option<Motion>>,
    refusals: publish::Refusals,
    widths: publish::Widths,
    singletons: Vec<(Slot, ComponentId)>,
    /// By slot: one more than the entity's index in `touches`, or 0 if it is not there.
    touch_index: paged::Paged<u32>,
    by_key: key_index::KeyIndex,
    keys: KeyGenerator,
    members: members::Members,
    free_slots: Vec<Slot>,
    /// By component: the rows of its columns that are not in use, and how many there are in all.
    free_rows: Vec<(Vec<u32>, u32)>,
    /// Every reference, by its target.
    referrers: BTreeSet<(Handle, Slot, FieldId)>,
    /// The references of the batches that are being inserted, until they are added to `referrers`.
    unindexed: Vec<(Handle, Slot, FieldId)>,
    /// Targets that have lost a referrer in this tick.
    released: Vec<Handle>,
    children: BTreeSet<(Slot, Slot)>,
    /// The entities whose cached lineage was cleared, or that got a parent, since the last `find_lineages`.
    unknown_lineages: Vec<Slot>,
    /// The entities that a host's own player has gained or lost since the last `take_reowned`.
    reowned: BTreeSet<Slot>,
    /// Whether any entity has ever had unknown data.
    has_unknown_data: bool,
    hooks: hooks::Hooks,
    overrides: overrides::Overrides,
    withheld: withheld::Withheld,
    /// What the game has done in the step that is running, if that is being logged.
    step_log: Option<StepLog>,
    /// On a server: the step in which each entity was spawned, of those that a step has spawned lately.
    pub(crate) spawn_steps: foldhash::HashMap<Handle, u64>,
    buffer: Buffer,
}

impl Ledger {
    pub(crate) fn new(
        schema: Schema,
        geography: Places,
        role: Role,
        tick: Tick,
        keys: KeyGenerator,
    ) -> Self {
        let components = schema.components().len();
        Self {
            free_rows: vec![(Vec::new(), 0); components],
            widths: publish::Widths::new(&schema),
            tables: Tables::new(schema.into(), geography.into(), role),
            role,
            tick,
            changes: Vec::new(),
            touches: Vec::new(),
            destroyed: Vec::new(),
            last_anchors: Default::default(),
            moved: Vec::new(),
            has_placements: false,
            saved_motions: paged::Paged::default(),
            refusals: publish::Refusals::default(),
            singletons: Vec::new(),
            touch_index: paged::Paged::default(),
            by_key: key_index::KeyIndex::default(),
            keys,
            members: Default::default(),
            free_slots: Vec::new(),
            referrers: BTreeSet::new(),
            unindexed: Vec::new(),
            released: Vec::new(),
            children: BTreeSet::new(),
            unknown_lineages: Vec::new(),
            reowned: BTreeSet::new(),
            has_unknown_data: false,
            hooks: hooks::Hooks::default(),
            overrides: overrides::Overrides::default(),
            withheld: withheld::Withheld::default(),
            step_log: None,
            spawn_steps: Default::default(),
            buffer: Buffer::checking_poses(),
        }
    }

    pub(crate) fn find(&self, key: &Key) -> Option<Slot> {
        self.by_key.find(key, &self.tables)
    }

    pub(crate) fn is_present(&self, key: &str) -> bool {
        let slot = self.find(&Key::parse(key));
        slot.is_some_and(|slot| self.tables.row(slot).presence == Presence::Present)
    }

    pub(crate) fn singleton(&self, component: ComponentId) -> Option<Slot> {
        self.singletons.iter().find(|&&(_, id)| id == component).map(|&(slot, _)| slot)
    }

    pub(crate) fn singletons(&self) -> impl Iterator<Item = Slot> {
        self.singletons.iter().map(|&(slot, _)| slot)
    }

    /// Returns the singleton component that this entity exists to store.
    pub(crate) fn singleton_of(&self, slot: Slot) -> Option<ComponentId> {
        self.singletons.iter().find(|&&(other, _)| other == slot).map(|&(_, component)| component)
    }

    pub(crate) fn referrers(&self, target: Handle) -> impl Iterator<Item = (Slot, FieldId)> {
        let all = (target, Slot::MIN, FieldId::MIN)..=(target, Slot::MAX, FieldId::MAX);
        self.referrers.range(all).map(|&(_, slot, field)| (slot, field))
    }

    pub(crate) fn referring_fields(
        &self,
        slot: Slot,
        target: Handle,
    ) -> impl Iterator<Item = FieldId> {
        let all = (target, slot, FieldId::MIN)..=(target, slot, FieldId::MAX);
        self.referrers.range(all).map(|&(.., field)| field)
    }

    pub(crate) fn children(&self, parent: Slot) -> impl Iterator<Item = Slot> {
        let count = self.tables.relations(parent).child_count as usize;
        let children = (count > 0).then(|| self.children.range((parent, Slot::MIN)..));
        children.into_iter().flatten().take(count).map(|&(_, child)| child)
    }

    /// Visits `root` and its descendants, parents first. Skips those below an entity for which `visit` is false.
    fn walk_down(&mut self, root: Slot, mut visit: impl FnMut(&mut Self, Slot) -> bool) {
        let (mut next, mut waiting) = (Some(root), Vec::new());
        while let Some(slot) = next {
            if visit(self, slot) {
                waiting.extend(self.children(slot));
            }
            next = waiting.pop();
        }
    }

    /// Adds an entity that is present, with no marks and no components.
    pub(crate) fn add(&mut self, handle: Handle) -> Slot {
        let slot = self.take_slot(handle);
        let row = self.edit(slot);
        (row.handle, row.presence) = (handle, Presence::Present);
        slot
    }

    fn take_slot(&mut self, handle: Handle) -> Slot {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.tables.slot_count += 1;
            Slot::new(self.tables.slot_count).expect("fewer than 2³² entities")
        });
        self.bind(handle, slot);
        slot
    }

    /// Makes a new handle lead to a slot.
    #[inline]
    fn bind(&mut self, handle: Handle, slot: Slot) {
        // An engine reuses an index only after the previous entity with that index is dead.
        if let (_, Some(dead)) = *self.tables.slots.get(handle.index as usize) {
            self.destroy(dead);
        }
        *self.tables.slots.get_mut(handle.index as usize) = (handle.generation, Some(slot));
    }

    /// Makes the entity with this key present, reusing its stand-in if it has one.
    pub(crate) fn admit(&mut self, key: Key, sink: &mut dyn Sink) -> Slot {
        if let Some(slot) = self.find(&key) {
            let handle = self.tables.row(slot).handle;
            if sink.exists(handle) {
                self.edit(slot).presence = Presence::Present;
                self.queue_target_hooks(handle);
                return slot;
            }
            self.destroy(slot);
        }
        let slot = self.add(sink.reserve());
        self.set_key(slot, key);
        slot
    }

    /// Like [`admit`](Self::admit), for a saved entity whose key is new here, and which has been reserved.
    #[inline]
    pub(crate) fn admit_new(&mut self, handle: Handle, key: Key, marks: Marks) -> Slot {
        let slot = self.take_slot(handle);
        self.touch(slot);
        let row = self.tables.rows.get_mut(slot.index());
        (row.handle, row.presence, row.marks, row.key) =
            (handle, Presence::Present, marks, Some(key));
        self.by_key.insert(slot, &self.tables);
        slot
    }

    /// Like `admit`, for the entity that the engine already has for a singleton.
    pub(crate) fn admit_singleton(
        &mut self,
        key: Key,
        component: ComponentId,
        sink: &mut dyn Sink,
    ) -> Slot {
        if let Some(stand_in) = self.find(&key) {
            self.destroy(stand_in);
        }
        let slot = self.add(sink.singleton(component));
        self.singletons.push((slot, component));
        self.set_key(slot, key);
        slot
    }

    /// Returns the entity with this key. If there is none, spawns an empty stand-in for it.
    pub(crate) fn resolve(&mut self, key: Key, sink: &mut dyn Sink) -> Handle {
        if let Some(slot) = self.find(&key) {
            return self.tables.row(slot).handle;
        }
        let handle = sink.reserve_stand_in();
        let slot = self.add(handle);
        self.set_key(slot, key);
        self.edit(slot).presence = Presence::Absent;
        self.mark_loaded(slot, false);
        self.released.push(handle);
        handle
    }

    /// Gives the entity a key, which no entity may have already.
    pub(crate) fn set_key(&mut self, slot: Slot, key: Key) {
        debug_assert_eq!(self.find(&key), None, "{key} is taken");
        if let Some(old) = self.edit(slot).key.replace(key) {
            self.by_key.remove(&old, slot);
        }
        self.by_key.insert(slot, &self.tables);
    }

    /// On a client, sets or clears the server's id for an entity. Any other entity with that id loses it.
    pub(crate) fn rename(&mut self, slot: Slot, key: Option<Key>) {
        for slot in key.as_ref().and_then(|key| self.find(key)).into_iter().chain([slot]) {
            if let Some(old) = self.tables.rows.get_mut(slot.index()).key.take() {
                self.by_key.remove(&old, slot);
            }
        }
        if let Some(key) = key {
            self.set_key(slot, key);
        }
    }

    /// An entity that becomes persistent gets a key. An entity that stops being persistent loses its record.
    pub(crate) fn set_marks(&mut self, slot: Slot, marks: Marks) {
        let row = self.tables.row(slot);
        if row.marks == marks {
            return;
        }
        if marks.persistent && row.key.is_none() {
            let key = self.keys.next();
            self.set_key(slot, key);
        } else if row.marks.persistent && !marks.persistent {
            self.release_key(slot);
        }
        self.edit(slot).marks = marks;
        self.touch_family(slot);
    }

    /// Returns a generated key that no entity will have.
    pub(crate) fn fresh_key(&mut self) -> Key {
        self.keys.next()
    }

    /// Gives the entity a new key, and deletes the record under its old key.
    pub(crate) fn rekey(&mut self, slot: Slot) {
        self.release_key(slot);
        let key = self.keys.next();
        self.set_key(slot, key);
        self.touch_family(slot);
    }

    pub(crate) fn set_prefab(&mut self, slot: Slot, prefab: Option<PrefabId>) {
        if self.tables.relations(slot).prefab != prefab {
            self.edit_relations(slot).prefab = prefab;
        }
    }

    pub(crate) fn set_stepped(&mut self, slot: Slot, is_stepped: bool) {
        if self.tables.relations(slot).is_stepped != is_stepped {
            // This is not saved, and so does not count as an edit.
            self.touch(slot);
            self.tables.relations.get_mut(slot.index()).is_stepped = is_stepped;
        }
    }

    pub(crate) fn make_player(&mut self, slot: Slot) {
        if !self.tables.relations(slot).is_player {
            self.edit_relations(slot).is_player = true;
            self.touch_family(slot);
        }
    }

    /// Sets whether an entity is restored only on request. With `is_for_client`, it is so in any case.
    pub(crate) fn set_on_request(&mut self, slot: Slot, is_on_request: bool, is_for_client: bool) {
        if self.tables.relations(slot).is_on_request == is_on_request {
            return;
        }
        self.tables.relations.get_mut(slot.index()).is_on_request = is_on_request;
        if self.tables.relations(slot).is_player != (is_on_request || is_for_client) {
            self.edit_relations(slot).is_player = is_on_request || is_for_client;
            self.touch_family(slot);
        }
    }

    /// Does nothing if the link would close a cycle.
    pub(crate) fn set_parent(&mut self, slot: Slot, parent: Option<Slot>) {
        let old = self.tables.relations(slot).parent;
        let is_below = |parent| {
            self.children(slot).next().is_some()
                && self.tables.ancestors(parent).any(|ancestor| ancestor == slot)
        };
        if old == parent || parent.is_some_and(|parent| parent == slot || is_below(parent)) {
            return;
        }
        if let Some(old) = old {
            self.children.remove(&(old, slot));
            self.tables.relations.get_mut(old.index()).child_count -= 1;
        }
        if let Some(parent) = parent {
            self.children.insert((parent, slot));
            self.tables.relations.get_mut(parent.index()).child_count += 1;
        }
        self.edit_relations(slot).parent = parent;
        self.touch_family(slot);
        // A stored entity may have cargo, which is set down through a `DestroyedEntity` for each of its
        // ancestors. Only entities that are marked as stored get one.
        if self.has_placements && self.tables.row(slot).is_stored {
            let ancestors = self.tables.line(slot).skip(1);
            let unstored = ancestors.take_while(|&ancestor| !self.tables.row(ancestor).is_stored);
            for ancestor in Vec::from_iter(unstored) {
                self.mark_stored(ancestor);
            }
        }
    }

    pub(crate) fn set_epoch(&mut self, slot: Slot, epoch: Epoch) {
        self.touch(slot).is_edited = true;
        if self.tables.epoch(slot) != epoch {
            *self.tables.epochs.get_mut(slot.index()) = epoch;
        }
    }

    /// Notes that the store may have this entity's record from now on.
    pub(crate) fn mark_stored(&mut self, slot: Slot) {
        if !self.tables.row(slot).is_stored {
            self.tables.rows.get_mut(slot.index()).is_stored = true;
        }
    }
}

#[cfg(test)]
impl Ledger {
    /// A server's ledger at its first tick.
    pub(crate) fn for_test(schema: Schema) -> Self {
        Self::new(schema, Places::default(), Role::Server, Tick(1), KeyGenerator::starting_at(0))
    }
}
