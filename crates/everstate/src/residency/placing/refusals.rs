//! The poses, velocities and containers that cannot be saved. The ledger refuses the writes to fields.

use std::{collections::BTreeMap, mem};

use crate::{
    Handle,
    ledger::{Ledger, RefusalCause, Sink, Slot, Tables, Undone},
    place::{Container, Motion, NameError, Placement, Pose},
    world_state::WorldState,
};

#[derive(Debug, Default)]
pub(super) struct Refusals {
    /// The entities whose pose or velocity was not finite.
    motions: BTreeMap<Handle, RefusedMotion>,
    /// The entities that were put in a container whose name no store accepts, each with where it is instead.
    places: BTreeMap<Handle, RefusedPlace>,
}

#[derive(Debug)]
struct RefusedMotion {
    name: &'static str,
    was_saved: bool,
}

#[derive(Debug)]
struct RefusedPlace {
    name: &'static str,
    error: NameError,
    replacement: Placement,
}

impl Refusals {
    /// Notes that an entity has been put in a container with a valid name.
    pub(super) fn accept_place(&mut self, entity: Handle) {
        self.places.remove(&entity);
    }

    /// Notes that an entity is in `replacement`, since the container that it `asked` for has a bad name.
    #[cold]
    pub(super) fn refuse_place(
        &mut self,
        entity: Handle,
        asked: &Container,
        error: NameError,
        replacement: Placement,
    ) {
        let name =
            if replacement.container.scope() == asked.scope() { "container" } else { "scope" };
        self.places.insert(entity, RefusedPlace { name, error, replacement });
    }

    /// Returns the pose to keep instead of one that is not finite. A position that never was finite is the origin
    /// of the entity's container, or of its parent.
    #[cold]
    pub(super) fn refuse_pose(&mut self, ledger: &Ledger, slot: Slot, pose: Pose) -> Pose {
        let (tables, placement) = (&ledger.tables, ledger.tables.placement(slot));
        let container = placement.container.as_ref().or(placement.declared.as_ref());
        let container = container.filter(|_| tables.holder(slot).is_none());
        let origin = tables.geography.origin_of(container.unwrap_or(&Container::root()));
        let last = placement.motion.pose;
        // A record with no pose of its own can still have one in a field.
        let was_saved = last.map_or(ledger.has_just_loaded(slot), |last| !is_finite_pose(last));
        self.refuse_motion(ledger, slot, "pose", was_saved);
        Pose {
            position: first_finite(pose.position, last.map(|last| last.position), origin.position),
            rotation: first_finite(pose.rotation, last.map(|last| last.rotation), origin.rotation),
        }
    }

    /// Returns the velocity to keep instead of one that is not finite.
    #[cold]
    pub(super) fn refuse_velocity(
        &mut self,
        ledger: &Ledger,
        slot: Slot,
        velocity: [f32; 3],
    ) -> [f32; 3] {
        // An entity that only loses its speed has not been displaced.
        self.refuse_motion(ledger, slot, "velocity", false);
        first_finite(velocity, ledger.tables.placement(slot).motion.velocity, [0.0; 3])
    }

    fn refuse_motion(&mut self, ledger: &Ledger, slot: Slot, name: &'static str, was_saved: bool) {
        let row = ledger.tables.row(slot);
        if row.marks.persistent {
            let refused = self.motions.entry(row.handle);
            refused.or_insert(RefusedMotion { name, was_saved }).was_saved |= was_saved;
        }
    }

    pub(super) fn undo_places(&mut self, tables: &Tables, sink: &mut dyn Sink) -> Vec<Undone> {
        let mut undone = Vec::new();
        for (entity, RefusedPlace { name, error, replacement }) in mem::take(&mut self.places) {
            // An entity that is not a root is wherever its root is.
            let is_root = |slot| match tables.row(slot).marks.persistent {
                true => tables.holder(slot).is_none(),
                false => tables.relations(slot).parent.is_none(),
            };
            if tables.present(entity).is_some_and(is_root) {
                sink.place(entity, &replacement, true);
                let cause = RefusalCause::Name { error, replacement: replacement.container };
                undone.push(Undone { entity, name: name.to_owned(), cause, was_saved: false });
            }
        }
        undone
    }

    pub(super) fn undo_motions(
        &mut self,
        world: &mut WorldState,
        sink: &mut dyn Sink,
    ) -> Vec<Undone> {
        let mut undone = Vec::new();
        for (entity, RefusedMotion { name, was_saved }) in mem::take(&mut self.motions) {
            if let Some(slot) = world.slot(entity) {
                let Motion { pose, velocity } = world.ledger.tables.placement(slot).motion;
                sink.set_motion(entity, pose, velocity);
                world.ledger.republish_non_finite(slot, sink);
                let cause = RefusalCause::NotFinite;
                undone.push(Undone { entity, name: name.to_owned(), cause, was_saved });
            }
        }
        undone
    }
}

/// The entities that this tick has restored with a pose or a velocity that is not finite. A record from an earlier
/// release, or from an import, can have any.
pub(super) fn non_finite_motions(ledger: &Ledger) -> Vec<(Handle, Motion)> {
    if !ledger.has_placements {
        return Vec::new();
    }
    let touched = ledger.touches.iter().filter_map(|touch| {
        let (row, motion) =
            (ledger.tables.row(touch.slot), ledger.tables.placement(touch.slot).motion);
        let is_good =
            motion.pose.is_none_or(is_finite_pose) && motion.velocity.is_none_or(is_finite);
        (!is_good && row.marks.persistent).then_some((row.handle, motion))
    });
    touched.collect()
}

#[inline]
pub(super) fn is_finite<const N: usize>(numbers: [f32; N]) -> bool {
    numbers.iter().fold(true, |all, number| all & number.is_finite())
}

#[inline]
pub(super) fn is_finite_pose(pose: Pose) -> bool {
    is_finite(pose.position) & is_finite(pose.rotation)
}

/// `new` if it is finite, or else `last` if that is, or else the fallback.
fn first_finite<const N: usize>(
    new: [f32; N],
    last: Option<[f32; N]>,
    fallback: [f32; N],
) -> [f32; N] {
    [new].into_iter().chain(last).find(|&numbers| is_finite(numbers)).unwrap_or(fallback)
}
