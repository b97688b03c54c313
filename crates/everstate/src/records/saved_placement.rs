//! The part of a record that says where its entity is.

use crate::{
    blob::{self, Builder},
    ledger::{DestroyedEntity, Key, LivePlacement, Slot, Tables},
    place::{Container, Frame, Motion, Places, Pose},
    record::Record,
    schema::{ChunkSize, Contents, Traits},
};

/// The container id of a player whose container has been retired.
pub(crate) const GONE: &str = "everstate:gone";

/// The entries that store the scale of an entity's pose. The first overrides the second, if both are there.
const SCALE_ENTRIES: [&str; 2] = ["everstate:Scale.0", "Transform.scale"];

/// What a record says of its entity's place, besides the container, the pose and the velocity themselves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct PlaceTraits {
    pub(crate) chunk_size: Option<ChunkSize>,
    pub(crate) scene_id: u32,
    pub(crate) has_pose: bool,
    pub(crate) has_velocity: bool,
    /// Whether the entity stays in its chunk whatever its position.
    pub(crate) is_fixed: bool,
    pub(crate) is_cargo: bool,
    pub(crate) is_linked: bool,
    pub(crate) is_server_driven: bool,
}

impl PlaceTraits {
    pub(super) fn of_layout(traits: Traits) -> Self {
        Self {
            chunk_size: traits.chunk,
            has_pose: traits.pose,
            has_velocity: traits.velocity,
            is_fixed: traits.fixed,
            is_cargo: traits.cargo,
            is_linked: traits.linked,
            ..Self::default()
        }
    }

    /// Also returns the record's pose and velocity. `traits` are those of its layout.
    pub(super) fn of_record(record: &Record, traits: Traits) -> (Self, Motion) {
        let is_carried = !record.carrier_key.is_empty();
        // An imported record has no layout to say whether an identity pose is a real pose.
        let is_imported = record.layout.is_none() || super::is_centred(record);
        let is_placed = is_imported && (is_carried || !record.container_id.is_empty());
        let motion = Motion {
            pose: Some(pose(record))
                .filter(|&pose| traits.pose || is_placed || pose != Pose::IDENTITY),
            velocity: (traits.velocity || record.velocity != [0.0; 3]).then_some(record.velocity),
        };
        let place = Self {
            scene_id: record.scene_id,
            has_pose: motion.pose.is_some(),
            has_velocity: motion.velocity.is_some(),
            is_cargo: traits.cargo || (is_carried && record.parent_key.is_empty()),
            is_server_driven: record.server_driven,
            ..Self::of_layout(traits)
        };
        (place, motion)
    }
}

/// The parent and the carrier that an entity's record names.
#[inline]
pub(super) fn anchors(tables: &Tables, slot: Slot) -> [Option<Slot>; 2] {
    let rider = tables.rider(slot);
    [
        tables.holder(slot).filter(|_| rider != Some(slot)),
        rider.and_then(|rider| tables.holder(rider)),
    ]
}

/// Fills in the place of an entity's record, and whether it is owned.
///
/// A part gets the container or the carrier of its parent, so that one read finds an entity and all its parts.
pub(super) fn write(record: &mut Record, tables: &Tables, slot: Slot) {
    let key = |slot| tables.row(slot).key.as_ref().map(Key::to_string).unwrap_or_default();
    [record.parent_key, record.carrier_key] =
        anchors(tables, slot).map(|anchor| anchor.map(key).unwrap_or_default());
    record.owned = tables.rider(slot).is_some_and(|slot| tables.relations(slot).is_player);
    write_placement(record, tables.placement(slot), &tables.geography);
}

/// Returns a destroyed entity's last place, as a record with no state. For a scene entity this record is
/// saved, to mark it as destroyed.
pub(super) fn of_destroyed(entity: &DestroyedEntity, geography: &Places) -> Record {
    let mut record = Record { epoch: entity.epoch, ..Record::new(entity.key.to_string()) };
    record.carrier_key = entity.holder.as_ref().map(Key::to_string).unwrap_or_default();
    write_placement(&mut record, &entity.placement, geography);
    mark_destroyed(record)
}

/// Like [`of_destroyed`], for an entity that is not in play.
pub(super) fn of_stored_destroyed(stored: &Record) -> Record {
    let Record { epoch, version, scene_id, position, rotation, .. } = *stored;
    let key = &*stored.key;
    let mut record = Record { epoch, version, scene_id, position, rotation, ..Record::new(key) };
    record.carrier_key.clone_from(anchor_key(stored));
    record.scope_key.clone_from(&stored.scope_key);
    // Cargo must not be set down in the `GONE` container, where no load would find it.
    if record.carrier_key.is_empty() && stored.container_id != GONE {
        record.container_id.clone_from(&stored.container_id);
        record.part_id.clone_from(&stored.part_id);
    }
    mark_destroyed(record)
}

fn mark_destroyed(mut record: Record) -> Record {
    if record.scene_id != 0 {
        let traits = Traits { destroyed: true, ..Traits::default() };
        record.layout = Contents { traits, ..Contents::default() }.to_layout().ok();
    }
    record
}

fn write_placement(record: &mut Record, placement: &LivePlacement, geography: &Places) {
    if let Some(container) = &placement.container {
        file_in(record, container);
    }
    set_motion(record, local_motion(placement, anchor_key(record).is_empty(), geography));
    (record.scene_id, record.server_driven) = (placement.scene_id, placement.is_server_driven);
}

/// The pose and the velocity that an entity's record has.
pub(super) fn saved_motion(tables: &Tables, slot: Slot) -> Motion {
    local_motion(tables.placement(slot), anchors(tables, slot) == [None; 2], &tables.geography)
}

/// A root's motion is saved in the space of its container.
fn local_motion(placement: &LivePlacement, is_root: bool, geography: &Places) -> Motion {
    let container = placement.container.as_ref().filter(|_| is_root);
    container.map_or(placement.motion, |container| {
        placement.motion.inside(geography.origin_of(container))
    })
}

/// Files a record under a container. A record that has a carrier takes only the container's scope.
pub(super) fn file_in(record: &mut Record, container: &Container) {
    container.scope().clone_into(&mut record.scope_key);
    if record.carrier_key.is_empty() {
        (record.container_id, record.part_id) = (container.id().into(), container.part().into());
    }
}

/// Returns the key of a record's parent, or else of its carrier. The key is empty for a root.
pub(crate) fn anchor_key(record: &Record) -> &String {
    if record.parent_key.is_empty() { &record.carrier_key } else { &record.parent_key }
}

/// Whether the record only marks a scene entity as destroyed.
pub fn is_destroyed(record: &Record) -> bool {
    record.scene_id != 0 && record.traits().is_some_and(|traits| traits.destroyed)
}

/// Moves cargo, or a part of cargo, out of its carrier and into the carrier's own place.
pub(super) fn set_down(record: &mut Record, carrier: &Record) {
    set_down_scaled(record, carrier, scale(carrier));
}

/// Like [`set_down`], for a carrier whose scale is not in its record.
pub(super) fn set_down_scaled(record: &mut Record, carrier: &Record, scale: [f32; 3]) {
    if record.parent_key.is_empty() {
        take_out_of(record, Frame { pose: pose(carrier), scale });
    }
    record.carrier_key.clone_from(anchor_key(carrier));
    record.scope_key.clone_from(&carrier.scope_key);
    if record.carrier_key.is_empty() {
        record.container_id.clone_from(&carrier.container_id);
        record.part_id.clone_from(&carrier.part_id);
    }
}

/// Moves a record whose place is gone to the public world, into the container with this id.
pub(crate) fn displace(record: &mut Record, id: &str, geography: &Places) {
    if let Some(container) = record.container().filter(|_| record.parent_key.is_empty()) {
        take_out_of(record, geography.origin_in(&container, record.chunk_size()).into());
    }
    (record.scope_key, record.part_id, record.carrier_key) = Default::default();
    id.clone_into(&mut record.container_id);
}

fn pose(record: &Record) -> Pose {
    Pose { position: record.position, rotation: record.rotation }
}

/// Returns the scale that is saved in a record's state, or 1 on each axis if there is none.
pub(super) fn scale(record: &Record) -> [f32; 3] {
    let saved = SCALE_ENTRIES.iter().find_map(|name| blob::entry(&record.state, name));
    match saved.as_deref().map(<[u8]>::as_chunks) {
        Some((&[x, y, z], [])) => [x, y, z].map(f32::from_le_bytes),
        _ => Frame::IDENTITY.scale,
    }
}

fn set_scale(record: &mut Record, scale: [f32; 3]) {
    let Ok(entries) = blob::entries(&record.state) else {
        return;
    };
    let (bytes, mut state) = (scale.map(f32::to_le_bytes), Builder::new());
    for entry in &entries {
        let is_scale = SCALE_ENTRIES.contains(&entry.name) && entry.payload.len() == 12;
        state.push(entry.name, if is_scale { bytes.as_flattened() } else { &entry.payload });
    }
    if let Ok(state) = state.finish() {
        record.state = state;
    }
}

fn take_out_of(record: &mut Record, origin: Frame) {
    if record.traits().is_none_or(|traits| traits.pose) || pose(record) != Pose::IDENTITY {
        let own = Frame { pose: pose(record), scale: scale(record) };
        let outer = origin.apply(own);
        let velocity = origin.pose.turn(record.velocity);
        set_motion(record, Motion { pose: Some(outer.pose), velocity: Some(velocity) });
        record.move_to(outer.pose.position);
        if outer.scale != own.scale {
            set_scale(record, outer.scale);
        }
    }
}

pub(super) fn set_motion(record: &mut Record, motion: Motion) {
    Pose { position: record.position, rotation: record.rotation } = motion.pose.unwrap_or_default();
    record.velocity = motion.velocity.unwrap_or_default();
}
