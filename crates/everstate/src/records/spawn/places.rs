//! Puts a restored entity where its record says.

use crate::{
    ledger::{Ledger, Sink, Slot},
    place::{Container, Motion, Placement, Pose},
    records::{ColumnBatch, SavedEntity},
    schema::{ChunkSize, Schema},
};

/// Where an entity has been put in the ledger.
#[derive(Debug, Clone, Copy)]
pub(super) struct Located {
    pub(super) holder: Option<Slot>,
    /// Whether the entity's saved components give it the pose that its record has.
    pub(super) is_posed_by_state: bool,
}

/// The columns of a batch that have the position and the rotation, if the state has the pose in just that form.
pub(super) fn pose_columns(batch: &ColumnBatch, schema: &Schema) -> Option<[usize; 2]> {
    let fields = batch.likeness.fields.iter().zip(&batch.columns.values).enumerate();
    let mut posing = fields
        .filter(|(_, (id, _))| schema.field(**id).is_pose)
        .map(|(index, (_, series))| (index, series.same_size()));
    match [posing.next()?, posing.next()?] {
        [(position, Some(12)), (rotation, Some(16))] if posing.next().is_none() => {
            Some([position, rotation])
        }
        _ => None,
    }
}

fn state_pose(entity: SavedEntity<'_>, [position, rotation]: [usize; 2]) -> Pose {
    fn floats<const N: usize>(bytes: &[u8], row: usize) -> [f32; N] {
        std::array::from_fn(|index| f32::from_le_bytes(bytes.as_chunks().0[row * N + index]))
    }
    let values = &entity.batch.columns.values;
    Pose {
        position: floats(&values[position].bytes, entity.row),
        rotation: floats(&values[rotation].bytes, entity.row),
    }
}

/// The origin of the space that the record's pose is in.
fn origin(entity: SavedEntity<'_>, ledger: &Ledger) -> Pose {
    let size = entity.likeness().place.chunk_size.map(ChunkSize::get);
    match entity.anchor() {
        Some(_) => Pose::IDENTITY,
        None => ledger.tables.geography.origin_in(entity.container(), size),
    }
}

/// Whether a pose of the world is the record's, once it is rounded as the record's was.
fn is_saved_pose(pose: Pose, entity: SavedEntity<'_>, origin: Pose) -> bool {
    let saved = Motion { velocity: None, ..entity.batch.columns.motion(entity.row) };
    Motion { pose: Some(pose), velocity: None }.inside(origin).is_same(&saved)
}

/// Sets an entity's placement in the ledger. Its parent or carrier must have its own already.
pub(super) fn locate(
    entity: SavedEntity<'_>,
    slot: Slot,
    pose_columns: Option<[usize; 2]>,
    ledger: &mut Ledger,
) -> Located {
    let holder = entity.anchor().and_then(|key| ledger.find(key));
    let holder = holder.filter(|&holder| ledger.tables.row(holder).marks.persistent);
    let (place, container) = (entity.likeness().place, entity.container());
    match holder {
        // A scene entity stays in the container that the level put it in.
        _ if ledger.tables.placement(slot).scene_id != 0 => {}
        Some(holder) => {
            ledger.set_container(slot, ledger.tables.placement(holder).container.clone().as_ref())
        }
        None if !entity.is_placed() => {}
        None => {
            let is_by_grid = ledger.tables.geography.has_grid()
                && !place.is_fixed
                && place.has_pose
                && container.as_chunk().is_some();
            ledger.placement_mut(slot).declared = match container.scope() {
                _ if !is_by_grid => {
                    Some(container.clone()).filter(|container| !container.is_root())
                }
                "" => None,
                scope => Some(Container::root().in_scope(scope)),
            };
            ledger.set_container(slot, Some(container).filter(|container| !container.is_root()));
        }
    }
    if !entity.is_placed() {
        return Located { holder, is_posed_by_state: false };
    }
    let origin = origin(entity, ledger);
    let mut motion = entity.batch.columns.motion(entity.row).out_of(origin);
    // The state's pose is exact, so it wins unless the record has been moved since.
    let exact = pose_columns
        .map(|columns| state_pose(entity, columns))
        .filter(|&pose| is_saved_pose(pose, entity, origin));
    motion.pose = exact.or(motion.pose);
    let placement = ledger.placement_mut(slot);
    (placement.motion, placement.is_server_driven) = (motion, place.is_server_driven);
    (placement.is_cargo, placement.is_linked) =
        (place.is_cargo, place.is_linked && holder.is_some());
    ledger.mark_motion_saved(slot);
    // The level may have given a scene entity a parent, whose space the state is not in.
    Located { holder, is_posed_by_state: exact.is_some() && place.scene_id == 0 }
}

/// Tells the engine of an entity's place, once its state has been applied.
pub(super) fn place(
    entity: SavedEntity<'_>,
    slot: Slot,
    located: Located,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) {
    let (handle, placement) = (ledger.tables.row(slot).handle, ledger.tables.placement(slot));
    let declared = Placement {
        container: placement.declared.clone().unwrap_or_default(),
        is_cargo: placement.is_cargo || entity.likeness().is_player,
        is_server_driven: placement.is_server_driven,
        is_viewer: false,
    };
    sink.place(handle, &declared, located.holder.is_none() && placement.scene_id == 0);
    if !entity.likeness().place.has_pose {
        return;
    }
    // The state may have the pose in another form. A pose that an operator has set in the state always wins.
    match sink.pose(handle) {
        live if located.is_posed_by_state && live == placement.motion.pose => {}
        Some(live) if is_saved_pose(live, entity, origin(entity, ledger)) => {
            ledger.placement_mut(slot).motion.pose = Some(live);
            ledger.mark_motion_saved(slot);
        }
        Some(live) if Some(live) != placement.motion.pose && !entity.likeness().is_pose_edited => {
            sink.set_motion(handle, placement.motion.pose, placement.motion.velocity)
        }
        _ => {}
    }
}
