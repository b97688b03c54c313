//! Undoes the writes that cannot be saved, and tells the game of them.

use std::{collections::BTreeMap, mem, time::Duration};

use super::{Event, RefusalCause, Session, Sink, Status, no_engine::NoEngine};
use crate::{
    Handle,
    ledger::{Slot, Undone},
    place::{Container, Motion, NameError, Placement, Pose},
};

/// Refusals of one thing that follow each other within this time are one incident.
const QUIET_TIME: Duration = Duration::from_secs(1);

const POSE: &str = "pose";
const VELOCITY: &str = "velocity";

/// The refusals that are not of fields, which the ledger has, and what the game has been told.
#[derive(Debug, Default)]
pub(super) struct Refusing {
    /// The entities whose pose or velocity was not finite.
    motions: BTreeMap<Handle, RefusedMotion>,
    /// The entities that were put where no store can hold, each with where it is instead.
    places: BTreeMap<Handle, RefusedPlace>,
    /// When each field was last refused. All that is not finite about an entity has the empty name.
    incidents: BTreeMap<(Handle, String), Duration>,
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

impl Refusing {
    /// The entity has been put where a store can hold.
    pub(super) fn accept_place(&mut self, entity: Handle) {
        self.places.remove(&entity);
    }
}

#[inline]
pub(super) fn is_finite<const N: usize>(numbers: [f32; N]) -> bool {
    numbers.iter().fold(true, |all, number| all & number.is_finite())
}

#[inline]
pub(super) fn is_finite_pose(pose: Pose) -> bool {
    is_finite(pose.position) & is_finite(pose.rotation)
}

/// The first that is finite, or else the fallback.
fn first_finite<const N: usize>(
    new: [f32; N],
    last: Option<[f32; N]>,
    fallback: [f32; N],
) -> [f32; N] {
    [new].into_iter().chain(last).find(|&numbers| is_finite(numbers)).unwrap_or(fallback)
}

impl<E> Session<E> {
    /// Takes back, in the engine's world, each write since the last tick that cannot be saved. An
    /// [`Event::WriteRefused`] follows for each.
    ///
    /// A [tick](Self::tick) does this by itself. Call it before [`close`](Self::close), which has no sink,
    /// so that a persisted field that repeats a pose is saved with the last finite one too.
    pub fn undo_refused_writes(&mut self, sink: &mut dyn Sink) {
        if self.status != Status::Open {
            return;
        }
        self.apply_moves();
        self.refuse_saved_motions();
        let mut undone = self.undo_motions(sink);
        undone.extend(self.ledger.undo_refused_writes(sink));
        // An engine may have a scope's name in a field too, whose last good value could be the public world.
        undone.extend(self.undo_places(sink));
        let now = self.now;
        self.refusing.incidents.retain(|_, last| now.saturating_sub(*last) < QUIET_TIME);
        for write in undone {
            self.announce_refusal(write);
        }
    }

    /// Does what a session that is closing can, with no engine to change.
    pub(super) fn settle_refused_writes(&mut self) {
        self.undo_refused_writes(&mut NoEngine);
    }

    /// Puts an entity in the container that stands in for one with a bad name.
    #[cold]
    pub(super) fn refuse_place(&mut self, entity: Handle, placement: &Placement, error: NameError) {
        let replacement =
            Placement { container: placement.container.storable(), ..placement.clone() };
        let is_scope = replacement.container.scope() != placement.container.scope();
        self.set_place(entity, &replacement);
        let name = if is_scope { "scope" } else { "container" };
        self.refusing.places.insert(entity, RefusedPlace { name, error, replacement });
    }

    /// Gives the pose to keep in place of one that is not finite. A position that never was finite is the
    /// origin of the entity's container, or of what it hangs from.
    #[cold]
    pub(super) fn refuse_pose(&mut self, slot: Slot, pose: Pose) -> Pose {
        let (tables, placement) = (&self.ledger.tables, self.ledger.tables.placement(slot));
        let container = placement.container.as_ref().or(placement.declared.as_ref());
        let container = container.filter(|_| tables.holder(slot).is_none());
        let origin = tables.geography.origin_of(container.unwrap_or(&Container::root()));
        let last = placement.motion.pose;
        // A record with no pose of its own can still have one in a field.
        let was_saved =
            last.map_or(self.ledger.has_just_loaded(slot), |last| !is_finite_pose(last));
        self.refuse_motion(slot, POSE, was_saved);
        Pose {
            position: first_finite(pose.position, last.map(|last| last.position), origin.position),
            rotation: first_finite(pose.rotation, last.map(|last| last.rotation), origin.rotation),
        }
    }

    /// Gives the velocity to keep in place of one that is not finite.
    #[cold]
    pub(super) fn refuse_velocity(&mut self, slot: Slot, velocity: [f32; 3]) -> [f32; 3] {
        // An entity that only loses its speed has not been displaced.
        self.refuse_motion(slot, VELOCITY, false);
        first_finite(velocity, self.ledger.tables.placement(slot).motion.velocity, [0.0; 3])
    }

    fn refuse_motion(&mut self, slot: Slot, name: &'static str, was_saved: bool) {
        let row = self.ledger.tables.row(slot);
        if row.marks.persistent {
            let refused = self.refusing.motions.entry(row.handle);
            refused.or_insert(RefusedMotion { name, was_saved }).was_saved |= was_saved;
        }
    }

    /// A record from an earlier release, or from an import, can have any pose and velocity.
    fn refuse_saved_motions(&mut self) {
        if !self.ledger.has_placements {
            return;
        }
        let tables = &self.ledger.tables;
        let touched = self.ledger.touches.iter().map(|touch| touch.slot);
        let lost = touched.filter_map(|slot| {
            let Motion { pose, velocity } = tables.placement(slot).motion;
            let is_lost = !(pose.is_none_or(is_finite_pose) && velocity.is_none_or(is_finite));
            (is_lost && tables.row(slot).marks.persistent)
                .then(|| (tables.row(slot).handle, pose, velocity))
        });
        for (entity, pose, velocity) in Vec::from_iter(lost) {
            self.set_pose(entity, pose);
            self.set_velocity(entity, velocity);
        }
    }

    fn undo_places(&mut self, sink: &mut dyn Sink) -> Vec<Undone> {
        let mut undone = Vec::new();
        for (entity, RefusedPlace { name, error, replacement }) in
            mem::take(&mut self.refusing.places)
        {
            let tables = &self.ledger.tables;
            // Any other entity is wherever its root is.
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

    fn undo_motions(&mut self, sink: &mut dyn Sink) -> Vec<Undone> {
        let mut undone = Vec::new();
        for (entity, RefusedMotion { name, was_saved }) in mem::take(&mut self.refusing.motions) {
            if let Some(slot) = self.slot(entity) {
                let Motion { pose, velocity } = self.ledger.tables.placement(slot).motion;
                sink.set_motion(entity, pose, velocity);
                self.ledger.republish_non_finite(slot, sink);
                undone.push(Undone {
                    entity,
                    name: name.to_owned(),
                    cause: RefusalCause::NotFinite,
                    was_saved,
                });
            }
        }
        undone
    }

    /// An incident is logged once. The game hears of each write in it, unless that is of a number that is
    /// not finite: physics gives one in every tick, and in several fields.
    fn announce_refusal(&mut self, Undone { entity, name, cause, was_saved }: Undone) {
        let is_not_finite = cause == RefusalCause::NotFinite;
        let subject = if is_not_finite { String::new() } else { name.clone() };
        let is_new = self.refusing.incidents.insert((entity, subject), self.now).is_none();
        if is_new {
            let key = self.key(entity).map(|key| format!(" ({key:?})")).unwrap_or_default();
            tracing::error!("a write to {name} of {entity}{key} is refused: {cause}");
        }
        let is_displaced = is_not_finite && was_saved;
        // Its record still has the value that was refused.
        self.ledger.moved.extend(self.slot(entity).filter(|_| was_saved));
        if is_new || !is_not_finite {
            self.events.push_back(match is_displaced {
                true => Event::Displaced(entity),
                false => Event::WriteRefused { entity, field: name, cause },
            });
        }
    }
}
