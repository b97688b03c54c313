//! Spawns column batches, on the tick's thread.

mod places;
mod references;

pub(super) use self::references::find_target;
use self::references::{Exists, References};
use super::{Fetched, SavedEntity};
use crate::{
    Handle,
    evolution::Notes,
    ledger::{
        DestroyedEntity, Incoming, Key, Ledger, Marks, SavedComponents, Sink, Slot, Source,
        is_stale,
    },
    schema::ComponentId,
};

pub(crate) struct Spawned {
    /// The entities, in the order in which they were fetched.
    pub(crate) slots: Vec<Slot>,
    /// The entities that the game despawned before they had all of their state.
    pub(crate) torn: Vec<Handle>,
    pub(crate) notes: Notes,
}

/// Spawns what was fetched. All entities exist before any state is read, so references between them resolve in
/// any order. The caller tells the sink that they have arrived.
pub(crate) fn spawn(
    fetched: &Fetched,
    exists: Exists<'_>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Spawned {
    let (entities, schema) = (&fetched.entities, ledger.tables.schema.clone());
    let slots = admit(fetched, ledger, sink);
    let handles = Vec::from_iter(slots.iter().map(|&slot| ledger.tables.row(slot).handle));
    sink.begin_load(&handles);
    let mut notes = Notes::default();
    fetched.remarks.iter().for_each(|(key, remark)| notes.add(key, remark));

    let batches = entities.batches();
    let pose_columns =
        Vec::from_iter(batches.iter().map(|batch| places::pose_columns(batch, &schema)));
    let mut slots_by_batch =
        Vec::from_iter(batches.iter().map(|batch| vec![Slot::MIN; batch.columns.len()]));
    let mut located = Vec::with_capacity(slots.len());
    for (entity, &slot) in entities.iter().zip(&slots) {
        if ledger.tables.placement(slot).scene_id != 0 {
            ledger.renew(slot, sink);
            sink.drop_placed_parts(ledger.tables.row(slot).handle);
        }
        slots_by_batch[entity.batch_index][entity.row] = slot;
        located.push(places::locate(entity, slot, pose_columns[entity.batch_index], ledger));
    }

    let mut references = References::new(entities, &slots, exists);
    let saved = Vec::from_iter(batches.iter().zip(slots_by_batch).map(|(batch, slots)| {
        let columns = references.resolve(batch, &slots, &mut notes, ledger, sink);
        SavedComponents::new(ledger, &slots, &batch.likeness.components, columns, sink)
    }));
    ledger.index_references();

    let mut torn = Vec::new();
    // Only the game's code can tell the order, by following references. The batches' own is quicker.
    let order = match saved.iter().any(|saved| saved.is_observed() && saved.has_references()) {
        true => references.fill_order(&slots, ledger),
        false => (0..slots.len()).collect(),
    };
    for index in order {
        let (entity, slot) = (entities.get(index).expect("there is a slot for each"), slots[index]);
        let saved = &saved[entity.batch_index];
        prepare(
            entity,
            slot,
            saved.is_observed() || !located[index].is_posed_by_state,
            ledger,
            sink,
        );
        saved.restore(slot, entity.row, ledger, sink);
        torn.extend((!sink.exists(handles[index])).then_some(handles[index]));
        complete(entity, slot, &mut notes, ledger, sink);
    }

    for ((entity, &slot), located) in entities.iter().zip(&slots).zip(located) {
        if let Some(holder) = located.holder {
            ledger.set_parent(slot, Some(holder));
            if !ledger.tables.placement(slot).is_linked {
                let [child, parent] = [slot, holder].map(|slot| ledger.tables.row(slot).handle);
                sink.set_parent(child, Some(parent));
            }
        }
        if entity.is_placed() || entity.likeness().is_player || fetched.is_displaced {
            places::place(entity, slot, located, ledger, sink);
        }
    }
    for (entity, &slot) in entities.iter().zip(&slots) {
        let needs_saving =
            fetched.is_copy || fetched.is_displaced || differs_from_record(entity, slot, ledger);
        ledger.mark_loaded(slot, needs_saving);
    }
    ledger.find_lineages();
    for (key, epoch) in &fetched.obsolete {
        ledger.destroyed.push(DestroyedEntity::nowhere(Key::parse(key), *epoch));
    }
    Spawned { slots, torn, notes }
}

/// Gives each entity a slot, and an empty entity in the engine unless it has one there already.
fn admit(fetched: &Fetched, ledger: &mut Ledger, sink: &mut dyn Sink) -> Vec<Slot> {
    let schema = ledger.tables.schema.clone();
    let singleton = |key: &Key| match key {
        Key::Chosen(text) => schema.singleton(text),
        _ => None,
    };
    let is_new = |entity: SavedEntity<'_>| {
        singleton(entity.key()).is_none() && ledger.find(entity.key()).is_none()
    };
    let are_new = Vec::from_iter(fetched.entities.iter().map(is_new));
    let mut reserved =
        sink.reserve_all(are_new.iter().filter(|&&is_new| is_new).count()).into_iter();
    let slots = fetched.entities.iter().zip(&are_new).map(|(entity, &is_new)| {
        let (key, likeness) = (entity.key().clone(), entity.likeness());
        let marks = Marks::new(true, likeness.replicated);
        let (slot, marks) = match singleton(&key) {
            None if is_new => (
                ledger.admit_new(reserved.next().unwrap_or_else(|| sink.reserve()), key, marks),
                marks,
            ),
            None => {
                let stand_in = entity.birth().and_then(|_| ledger.find(&key));
                if is_stale(stand_in.and_then(|slot| ledger.tables.birth(slot)), entity.birth()) {
                    ledger.drop_stand_in_for(&key, sink);
                }
                (ledger.admit(key, sink), marks)
            }
            Some(id) => {
                let slot = match reset_singleton(id, ledger, sink) {
                    Some(slot) if fetched.is_copy => return slot,
                    Some(slot) => slot,
                    None => ledger.admit_singleton(key, id, sink),
                };
                (slot, Marks::new(true, schema.component(id).sync))
            }
        };
        ledger.set_marks(slot, marks);
        ledger.set_epoch(slot, entity.epoch());
        ledger.edit(slot).is_stored = !fetched.is_copy;
        if ledger.tables.relations(slot).is_player != likeness.is_player {
            ledger.edit_relations(slot).is_player = likeness.is_player;
        }
        slot
    });
    slots.collect()
}

/// Gives an entity its prefab and its pose, which the observers of its saved components may read.
fn prepare(
    entity: SavedEntity<'_>,
    slot: Slot,
    needs_pose: bool,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) {
    let handle = ledger.tables.row(slot).handle;
    if let Some(prefab) = entity.batch.prefab(entity.row) {
        ledger.set_prefab(slot, Some(prefab));
        sink.instantiate(
            handle,
            &ledger.tables.schema.prefabs.get(prefab).name,
            entity.likeness().is_hidden,
        );
    }
    let motion = ledger.tables.placement(slot).motion;
    let pose = motion.pose.filter(|_| needs_pose);
    if entity.is_placed() && (pose.is_some() || motion.velocity.is_some()) {
        sink.set_motion(handle, pose, motion.velocity);
    }
}

/// Takes away what an entity lacked. That comes last, since inserting a saved component could add it back.
fn complete(
    entity: SavedEntity<'_>,
    slot: Slot,
    notes: &mut Notes,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) {
    let handle = ledger.tables.row(slot).handle;
    for &component in &entity.likeness().lacks {
        sink.remove(handle, component);
        ledger.remove(slot, component);
    }
    if entity.likeness().is_hidden {
        sink.hide(handle);
    }
    if let Some(unknown_data) = entity.unknown_data() {
        ledger.keep_unknown_data(slot, unknown_data, notes);
    }
}

fn differs_from_record(entity: SavedEntity<'_>, slot: Slot, ledger: &Ledger) -> bool {
    // An orphan is saved as a root, or else a new entity with its parent's key would become its parent.
    let is_orphan = entity.anchor().is_some() && ledger.tables.relations(slot).parent.is_none();
    // The level may have moved a scene entity, or a parent may have moved while its part was unreadable.
    let container = ledger.tables.placement(slot).container.as_ref();
    let is_misfiled = ledger.has_placements
        && !entity.is_carried()
        && container
            .map_or(!entity.container().is_root(), |container| container != entity.container());
    is_orphan || is_misfiled || entity.likeness().is_changed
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
