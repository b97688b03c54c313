//! Sets cargo down when its carrier is despawned, which would otherwise take it along.

use bevy_ecs::{entity::EntityHashSet, prelude::*, world::DeferredWorld};
use everstate::place::{Container, Frame};

use crate::{
    Persistent,
    ecs::{
        accessors::{Accessor, Accessors},
        placement,
        relation::{Relation, Relations, ancestors, nearest_below, wholes},
    },
    place::Cargo,
};

/// Takes the entities that `stay` out from below a carrier that is being despawned, and unlinks the cargo
/// that a relationship would despawn with it.
pub(super) fn set_down(
    world: &mut DeferredWorld<'_>,
    carrier: Entity,
    stays: impl Fn(&World, Entity) -> bool,
) {
    unlink(world, carrier);
    let riders = nearest_below(world, carrier, |entity| stays(world, entity));
    if riders.is_empty() {
        return;
    }
    let mut parents = EntityHashSet::new();
    for &rider in &riders {
        parents.extend(world.get(rider).map(ChildOf::parent));
        let descent = Descent::of(world, world.entity(rider), carrier, &stays);
        world.commands().queue(move |world: &mut World| descent.finish(world, rider));
    }
    // The commands queued above fix each rider's parent before anything else sees it.
    let riders = EntityHashSet::from_iter(riders);
    for parent in parents {
        Relation::hierarchy().withhold(world, parent, |_, child| riders.contains(&child));
    }
}

/// A rider's ancestors and frames, read in advance: `despawn_all` may take more than its carrier before any
/// command runs.
struct Descent {
    /// From the rider's parent outwards, each with whether it stays too.
    ancestors: Vec<(Entity, bool)>,
    carrier: Entity,
    place: Container,
    /// One reading for each component that is in its parent's space.
    frames: Vec<Reading<Frame>>,
    velocity: Option<Reading<[f32; 3]>>,
}

/// The rider's own value, and the frame of each ancestor.
type Reading<T> = (Accessor<T>, T, Vec<Frame>);

impl Descent {
    fn of(
        world: &World,
        rider: EntityRef<'_>,
        carrier: Entity,
        stays: impl Fn(&World, Entity) -> bool,
    ) -> Self {
        let accessors = world.resource::<Accessors>();
        let line = Vec::from_iter(ancestors(world, rider));
        let frames = |accessor: &Accessor<Frame>| {
            Vec::from_iter(line.iter().map(|&up| accessor.get(up).unwrap_or(Frame::IDENTITY)))
        };
        let root = wholes(world, rider).filter(EntityRef::contains::<Persistent>).last();
        let root = root.unwrap_or(rider);
        let seen_as = if root.contains::<ChildOf>() { rider } else { root };
        let own_frames = |accessor: &Accessor<Frame>| {
            Some((accessor.clone(), accessor.get(rider)?, frames(accessor)))
        };
        Self {
            ancestors: line.iter().map(|up| (up.id(), stays(world, up.id()))).collect(),
            carrier,
            place: placement::container(world, seen_as, root.get()),
            frames: accessors.spatial().filter_map(own_frames).collect(),
            velocity: accessors.velocity.as_ref().and_then(|accessor| {
                let turns = accessors.local_pose().map(frames).unwrap_or_default();
                Some((accessor.clone(), accessor.get(rider)?, turns))
            }),
        }
    }

    fn finish(self, world: &mut World, rider: Entity) {
        let is_gone = |entity| entity == self.carrier || world.get_entity(entity).is_err();
        let doomed = self.ancestors.iter().take_while(|&&(up, stays)| !stays || is_gone(up));
        let last_gone = Vec::from_iter(doomed).iter().rposition(|&&(up, _)| is_gone(up));
        let passed = last_gone.map_or(0, |index| index + 1);
        match (world.get_entity_mut(rider), self.ancestors.get(passed)) {
            (Ok(mut rider), Some(&(parent, _))) => _ = rider.insert(ChildOf(parent)),
            (Ok(mut rider), None) => _ = rider.remove::<ChildOf>(),
            (Err(_), _) => return,
        }
        let found = world.get_entity(rider).into_iter();
        if !found.flat_map(|own| ancestors(world, own)).any(|up| up.contains::<Persistent>()) {
            placement::put(world, rider, &self.place);
        }
        let passed = |frames: Vec<Frame>| {
            frames.into_iter().take(passed).filter(|&frame| frame != Frame::IDENTITY)
        };
        for (accessor, own, frames) in self.frames {
            accessor.set(world, rider, passed(frames).fold(own, |own, outer| outer.apply(own)));
        }
        if let Some((accessor, own, frames)) = self.velocity {
            accessor.set(world, rider, passed(frames).fold(own, |own, outer| outer.pose.turn(own)));
        }
    }
}

pub(super) fn is_cargo(world: &World, entity: Entity) -> bool {
    world.get::<Cargo>(entity).is_some()
}

fn unlink(world: &mut DeferredWorld<'_>, target: Entity) {
    let relations = world.resource::<Relations>();
    if relations.linked().next().is_none() {
        return;
    }
    for &relation in relations.clone().linked() {
        for source in relation.withhold(world, target, is_cargo) {
            let unlink = move |mut source: EntityWorldMut<'_>| (relation.unlink)(&mut source);
            world.commands().entity(source).queue_silenced(unlink);
        }
    }
}
