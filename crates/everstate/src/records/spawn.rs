//! Spawns checked records, on the tick's thread.

use foldhash::HashMap;

use super::{
    Checked, Fetched, SavedPlacement, column_batch,
    targets::{Exists, target},
};
use crate::{
    Handle,
    evolution::{NoteKind, Notes, Remark},
    ledger::{
        Birth, DestroyedEntity, Edge, Incoming, Key, Ledger, Marks, Presence, Sink, Slot, Source,
        is_stale, targets_first,
    },
    place::{Container, Motion, Placement, Pose},
    schema::{ComponentId, Schema},
    value::Link,
};

/// Spawns what was fetched, and returns the slots, with those of the column batches first. All entities exist
/// before any state is read, so references between them resolve in any order. The caller tells the sink that
/// they have arrived.
pub(crate) fn spawn(
    fetched: &Fetched,
    exists: Exists<'_>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> (Vec<Slot>, Notes) {
    let schema = ledger.tables.schema.clone();
    let batched = fetched.column_batches.iter().map(|batch| batch.members.len()).sum::<usize>();
    ledger.reserve(fetched.records.len() + batched);
    let batches =
        Vec::from_iter(fetched.column_batches.iter().map(|batch| batch.admit(ledger, sink)));
    let admit = |record: &Checked| {
        let key = Key::parse(&record.key);
        let (slot, replicated) = match schema.singleton(&record.key) {
            Some(id) => match reset_singleton(id, ledger, sink) {
                Some(slot) if fetched.is_copy => return slot,
                Some(slot) => (slot, schema.component(id).sync),
                None => (ledger.admit_singleton(key, id, sink), schema.component(id).sync),
            },
            None => {
                let stand_in = record.birth.and_then(|_| ledger.find(&key));
                if is_stale(stand_in.and_then(|slot| ledger.tables.birth(slot)), record.birth) {
                    ledger.drop_stand_in_for(&key, sink);
                }
                (ledger.admit(key, sink), record.replicated)
            }
        };
        ledger.set_marks(slot, Marks::new(true, replicated));
        ledger.set_epoch(slot, record.epoch);
        ledger.edit(slot).is_stored = !fetched.is_copy;
        if ledger.tables.relations(slot).is_player != record.is_player {
            ledger.edit_relations(slot).is_player = record.is_player;
        }
        slot
    };
    let slots: Vec<_> = fetched.records.iter().map(admit).collect();

    let mut notes = Notes::default();
    fetched.remarks.iter().for_each(|(key, remark)| notes.add(key, remark));
    column_batch::fill(&batches, exists, &mut notes, (ledger, sink));
    let mut places = Vec::with_capacity(slots.len());
    for (record, &slot) in fetched.records.iter().zip(&slots) {
        record.remarks.iter().for_each(|remark| notes.add(&record.key, remark));
        if ledger.tables.placement(slot).scene_id != 0 {
            ledger.renew(slot, sink);
            sink.drop_placed_parts(ledger.tables.row(slot).handle);
        }
        let holder =
            (!record.anchor_key.is_empty()).then(|| ledger.find(&Key::parse(&record.anchor_key)));
        let holder = holder.flatten().filter(|&holder| ledger.tables.row(holder).marks.persistent);
        places.push((holder, locate(record, (slot, holder), ledger)));
    }
    let births = fetched.records.iter().zip(&slots);
    let births = births.filter_map(|(record, &slot)| Some((slot, record.birth?))).collect();
    let mut filler = Filler { exists, births, incoming: Incoming::default(), notes };
    for index in fill_order(&fetched.records, &schema) {
        filler.fill(&fetched.records[index], slots[index], ledger, sink);
    }
    for ((record, &slot), (holder, origin)) in fetched.records.iter().zip(&slots).zip(places) {
        if let Some(holder) = holder {
            ledger.set_parent(slot, Some(holder));
            if !ledger.tables.placement(slot).is_linked {
                let [entity, parent] = [slot, holder].map(|slot| ledger.tables.row(slot).handle);
                sink.set_parent(entity, Some(parent));
            }
        }
        if record.saved_placement.is_some() || record.is_player || fetched.is_displaced {
            place(record, (slot, origin), holder.is_none(), ledger, sink);
        }
    }
    for (record, &slot) in fetched.records.iter().zip(&slots) {
        // An orphan is saved as a root, or else a new entity with its parent's key would become its parent.
        let is_orphan =
            !record.anchor_key.is_empty() && ledger.tables.relations(slot).parent.is_none();
        let placement = ledger.tables.placement(slot);
        // The level may have moved a scene entity, or a parent may have moved while its part was unreadable.
        let is_misfiled = ledger.has_placements
            && !record.is_carried
            && placement.container() != record.container();
        let is_moved = fetched.is_displaced || is_misfiled;
        ledger.mark_loaded(slot, fetched.is_copy || is_orphan || is_moved || record.is_changed);
    }
    ledger.find_lineages();
    for (key, epoch) in &fetched.obsolete {
        ledger.destroyed.push(DestroyedEntity::nowhere(Key::parse(key), *epoch));
    }
    (batches.into_iter().flat_map(|batch| batch.slots).chain(slots).collect(), filler.notes)
}

/// Returns the indices of the records, with each record after those that it refers to.
fn fill_order(records: &[Checked], schema: &Schema) -> Vec<usize> {
    let (mut indices, mut edges) = (HashMap::default(), Vec::new());
    for (from, record) in records.iter().enumerate() {
        for (field, value) in &record.values {
            for link in value.get().links {
                if indices.is_empty() {
                    indices.extend(records.iter().map(|record| &*record.key).zip(0..));
                }
                let is_listed = schema.field(*field).has_collection;
                let to = indices.get(record.unknown_data.keys.key(link.target));
                edges.extend(to.map(|&to| Edge { from, to, is_listed }));
            }
        }
    }
    targets_first(records.len(), edges)
}

/// Gives the entities of records their components.
struct Filler<'a> {
    exists: Exists<'a>,
    /// The births of the entities being spawned, whose birth components may not have been inserted yet.
    births: HashMap<Slot, Birth>,
    incoming: Incoming,
    notes: Notes,
}

impl Filler<'_> {
    fn fill(&mut self, record: &Checked, slot: Slot, ledger: &mut Ledger, sink: &mut dyn Sink) {
        let Self { exists, births, incoming, notes } = self;
        let (handle, schema) = (ledger.tables.row(slot).handle, ledger.tables.schema.clone());
        if let Some(prefab) = record.prefab {
            ledger.set_prefab(slot, Some(prefab));
            sink.instantiate(handle, &schema.prefabs.get(prefab).name, record.is_hidden);
        }
        if record.saved_placement.is_some() {
            let motion = ledger.tables.placement(slot).motion;
            sink.set_motion(handle, motion.pose, motion.velocity);
        }
        let mut values = record.values.iter().peekable();
        for &component in &record.components {
            while let Some((id, value)) =
                values.next_if(|(id, _)| schema.field(*id).component == component)
            {
                let links =
                    value.get().links.iter().filter_map(|&Link { offset, target: link }| {
                        let key =
                            Some(record.unknown_data.keys.key(link)).filter(|key| !key.is_empty());
                        let birth = record.unknown_data.keys.birth(link);
                        let target = key.and_then(|key| {
                            born_target((&Key::parse(key), birth), births, exists, (ledger, sink))
                        });
                        if target.is_none() {
                            let (name, field) =
                                (&schema.component(component).name, schema.field(*id).own_name());
                            notes.add(&record.key, &Remark::new(NoteKind::Dangling, name, field));
                        }
                        Some(Link { offset, target: target? })
                    });
                incoming.push(*id, value.get().bytes, links);
            }
            if let Err(error) = incoming.insert((ledger, sink), slot, component, Source::Store) {
                tracing::error!("{:?} was checked, and yet {error}", record.key);
            }
        }
        // Components are removed last, since inserting a saved component that requires one would add it back.
        for &component in &record.lacks {
            sink.remove(handle, component);
            ledger.remove(slot, component);
        }
        if record.is_hidden {
            sink.hide(handle);
        }
        if !record.unknown_data.is_empty() {
            ledger.keep_unknown_data(slot, &record.unknown_data, notes);
        }
    }
}

/// Sets an entity's placement, and gives the origin of the space that its record's pose is in.
fn locate(record: &Checked, (slot, holder): (Slot, Option<Slot>), ledger: &mut Ledger) -> Pose {
    let mut placement = ledger.tables.placement(slot).clone();
    let Some(SavedPlacement {
        container,
        motion,
        chunk_size,
        is_fixed,
        is_cargo,
        is_linked,
        is_server_driven,
        ..
    }) = record.saved_placement.as_deref()
    else {
        let has_container = |&slot: &Slot| ledger.tables.placement(slot).container.is_some();
        if let Some(holder) = holder.filter(has_container) {
            ledger.placement_mut(slot).container =
                ledger.tables.placement(holder).container.clone();
        }
        return Pose::IDENTITY;
    };
    let geography = &ledger.tables.geography;
    let origin = if record.anchor_key.is_empty() {
        geography.origin_in(container, *chunk_size)
    } else {
        Pose::IDENTITY
    };
    let unless_root = |container: Container| (!container.is_root()).then_some(container);
    match holder {
        // A scene entity stays in the container that the level put it in.
        _ if placement.scene_id != 0 => {}
        Some(holder) => placement.container.clone_from(&ledger.tables.placement(holder).container),
        None => {
            let has_grid = geography.has_grid() && !is_fixed;
            let is_by_grid = has_grid && container.as_chunk().is_some() && motion.pose.is_some();
            let scope = || Container::root().in_scope(container.scope());
            placement.declared = unless_root(if is_by_grid { scope() } else { container.clone() });
            placement.container = unless_root(container.clone());
        }
    }
    (placement.motion, placement.is_server_driven) = (motion.out_of(origin), *is_server_driven);
    (placement.is_cargo, placement.is_linked) = (*is_cargo, *is_linked && holder.is_some());
    *ledger.placement_mut(slot) = placement;
    ledger.mark_motion_saved(slot);
    origin
}

/// Tells the engine of an entity's place, once its state has been applied.
fn place(
    record: &Checked,
    (slot, origin): (Slot, Pose),
    is_root: bool,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) {
    let (handle, placement) = (ledger.tables.row(slot).handle, ledger.tables.placement(slot));
    let declared = Placement {
        container: placement.declared.clone().unwrap_or_default(),
        is_cargo: placement.is_cargo || record.is_player,
        is_server_driven: placement.is_server_driven,
        is_viewer: false,
    };
    sink.place(handle, &declared, is_root && placement.scene_id == 0);
    // The state may have a pose too. That pose is exact, so it wins unless the record has been moved since. A
    // pose that an operator has set in the state always wins.
    let saved = record.saved_placement.as_ref();
    let saved = saved.map(|saved| Motion { velocity: None, ..saved.motion });
    let live = Motion { pose: sink.pose(handle), velocity: None };
    match saved.filter(|saved| saved.pose.is_some() && live.pose.is_some()) {
        Some(saved) if live.inside(origin).is_same(&saved) => {
            ledger.placement_mut(slot).motion.pose = live.pose;
            ledger.mark_motion_saved(slot);
        }
        Some(_) if live.pose != placement.motion.pose && !record.is_pose_edited => {
            sink.set_motion(handle, placement.motion.pose, placement.motion.velocity)
        }
        _ => {}
    }
}

/// Resets the persisted fields of a singleton to their defaults, if the ledger has the singleton already.
pub(crate) fn reset_singleton(
    id: ComponentId,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Option<Slot> {
    let (slot, schema, mut incoming) =
        (ledger.singleton(id)?, ledger.tables.schema.clone(), Incoming::default());
    ledger.edit_relations(slot).unknown_data = None;
    // The game may have removed the singleton, which would leave nothing to patch.
    sink.singleton(id);
    for id in schema.component(id).fields().filter(|&id| schema.field(id).persist) {
        incoming.push(id, schema.field(id).fresh.get().bytes, []);
    }
    if let Err(error) = incoming.insert((ledger, sink), slot, id, Source::Store) {
        tracing::error!("a default cannot be read back: {error}");
    }
    Some(slot)
}

/// Like [`target`], for a reference that may have been made to an earlier entity with the key.
fn born_target(
    (key, birth): (&Key, Option<Birth>),
    arriving: &HashMap<Slot, Birth>,
    exists: Exists<'_>,
    (ledger, sink): (&mut Ledger, &mut dyn Sink),
) -> Option<Handle> {
    if let Some(slot) = birth.and_then(|_| ledger.find(key)) {
        let known = arriving.get(&slot).copied().or_else(|| ledger.tables.birth(slot));
        match ledger.tables.row(slot).presence {
            Presence::Absent if known.is_some() && known < birth => {
                ledger.drop_stand_in_for(key, sink)
            }
            _ if is_stale(birth, known) => return None,
            _ => {}
        }
    }
    let handle = target(key, exists, ledger, sink)?;
    let is_unknown = |&slot: &Slot| birth.is_some() && ledger.tables.birth(slot).is_none();
    if let Some(stand_in) = ledger.tables.slot(handle).filter(is_unknown) {
        ledger.set_birth(stand_in, birth);
    }
    Some(handle)
}
