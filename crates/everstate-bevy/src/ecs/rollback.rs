//! A client's history of the components that are never sent, so that a replay starts from their old values too.

use std::collections::VecDeque;

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use everstate::session::Step;

use super::{unfiltered, with_entity};
use crate::{Absent, Writable};

/// Hides a predicted spawn while the steps before its own are replayed. No query sees such an entity.
#[derive(Component)]
pub(crate) struct Unborn;

trait History: Send + Sync {
    fn before_step(&mut self, world: &mut World, step: Step);

    fn after_step(&mut self, world: &mut World);

    fn restore(&mut self, world: &mut World, index: u64);

    fn replace(&mut self, world: &mut World, old: Entity, new: Entity);

    fn clear(&mut self);
}

/// The values before one step. Only what the step itself has inserted or removed is undone, so a component that the
/// game adds in `Update` stays.
struct Snapshot<C> {
    index: u64,
    values: Vec<(Entity, C)>,
    inserted: Vec<Entity>,
    removed: Vec<Entity>,
}

struct Typed<C: Writable> {
    query: QueryState<(Entity, &'static C)>,
    snapshots: VecDeque<Snapshot<C>>,
    /// The values that the game has added between two steps, each with the index of the first. A replay sets them
    /// again after that step, since it has the component in the steps before too.
    added: Vec<(u64, Entity, C)>,
    /// The last value of each entity that a step has despawned, by its stand-in, in case the entity comes back.
    despawned: EntityHashMap<C>,
}

impl<C: Writable + Clone> Typed<C> {
    fn take_snapshot(&mut self, world: &World, index: u64) -> Snapshot<C> {
        let values =
            self.query.iter(world).map(|(entity, value)| (entity, value.clone())).collect();
        Snapshot { index, values, inserted: Vec::new(), removed: Vec::new() }
    }
}

impl<C: Writable + Clone> History for Typed<C> {
    fn before_step(&mut self, world: &mut World, step: Step) {
        while self.snapshots.pop_front_if(|oldest| oldest.index <= step.confirmed).is_some() {}
        self.added.retain(|added| added.0 > step.confirmed);
        self.despawned.retain(|&stand_in, _| world.get_entity(stand_in).is_ok());
        let snapshot = self.take_snapshot(world, step.index);
        self.snapshots.push_back(snapshot);
    }

    fn after_step(&mut self, world: &mut World) {
        let Some(snapshot) = self.snapshots.back_mut() else {
            return;
        };
        for (_, entity, value) in self.added.iter().filter(|added| added.0 == snapshot.index) {
            with_entity(world, *entity, |entity| {
                _ = C::modify(entity, |own| own.clone_from(value))
            });
        }
        let before = || snapshot.values.iter().map(|(entity, _)| *entity);
        if !self.query.iter(world).map(|(entity, _)| entity).eq(before()) {
            let mut gone = EntityHashSet::from_iter(before());
            snapshot.inserted.extend(
                self.query
                    .iter(world)
                    .map(|(entity, _)| entity)
                    .filter(|entity| !gone.remove(entity)),
            );
            snapshot.removed.extend(gone);
        }
    }

    fn restore(&mut self, world: &mut World, index: u64) {
        let is_back = |&stand_in: &Entity, _: &mut C| world.get::<Absent>(stand_in).is_none();
        for (entity, value) in Vec::from_iter(self.despawned.extract_if(is_back)) {
            with_entity(world, entity, |entity| _ = entity.insert(value));
        }
        let (mut oldest, mut removed) = (EntityHashMap::new(), EntityHashSet::new());
        let first = self.snapshots.partition_point(|snapshot| snapshot.index <= index);
        let present =
            self.take_snapshot(world, self.snapshots.back().map_or(0, |last| last.index + 1));
        for (count, snapshot) in self.snapshots.drain(first..).chain([present]).enumerate() {
            for (entity, value) in snapshot.values {
                oldest.entry(entity).or_insert_with(|| {
                    self.added
                        .extend((count > 0).then(|| (snapshot.index - 1, entity, value.clone())));
                    Some(value)
                });
            }
            snapshot
                .inserted
                .into_iter()
                .for_each(|entity| _ = oldest.entry(entity).or_insert(None));
            removed.extend(snapshot.removed);
        }
        for (entity, value) in oldest {
            with_entity(world, entity, |entity| match value {
                None => _ = entity.remove::<C>(),
                Some(value) if entity.contains::<C>() => _ = C::modify(entity, |own| *own = value),
                Some(value) if removed.contains(&entity.id()) && !entity.contains::<Absent>() => {
                    _ = entity.insert(value)
                }
                Some(_) => {}
            });
        }
    }

    fn replace(&mut self, world: &mut World, old: Entity, new: Entity) {
        if let Some(value) = world.get::<C>(old).cloned() {
            with_entity(world, new, |entity| _ = entity.insert(value));
            self.despawned.remove(&new);
        } else if let Some((_, value)) =
            self.snapshots.back().and_then(|last| last.values.iter().find(|own| own.0 == old))
        {
            self.despawned.insert(new, value.clone());
        }
        self.added.iter_mut().filter(|added| added.1 == old).for_each(|added| added.1 = new);
        for Snapshot { values, inserted, removed, .. } in &mut self.snapshots {
            let all = values.iter_mut().map(|(entity, _)| entity).chain(inserted).chain(removed);
            all.filter(|entity| **entity == old).for_each(|entity| *entity = new);
        }
    }

    fn clear(&mut self) {
        (self.snapshots, self.added, self.despawned) = Default::default();
    }
}

#[derive(Resource, Default)]
pub(crate) struct Rollbacks(Vec<Box<dyn History>>);

impl Rollbacks {
    pub(crate) fn add<C: Writable + Clone>(world: &mut World) {
        let (snapshots, added, despawned) = Default::default();
        let typed = Typed::<C> { query: unfiltered(world), snapshots, added, despawned };
        world.get_resource_or_init::<Self>().0.push(Box::new(typed));
    }

    pub(crate) fn before_step(world: &mut World, step: Step) {
        Self::for_each(world, |world, history| history.before_step(world, step));
    }

    pub(crate) fn after_step(world: &mut World) {
        Self::for_each(world, |world, history| history.after_step(world));
    }

    /// Puts the components back to how the step with this index has left them.
    pub(crate) fn restore(world: &mut World, index: u64) {
        Self::for_each(world, |world, history| history.restore(world, index));
    }

    /// Gives `new` the history of `old`, and its components if it still exists.
    pub(crate) fn replace(world: &mut World, old: Entity, new: Entity) {
        Self::for_each(world, |world, history| history.replace(world, old, new));
    }

    pub(crate) fn clear(world: &mut World) {
        Self::for_each(world, |_, history| history.clear());
    }

    fn for_each(world: &mut World, mut visit: impl FnMut(&mut World, &mut dyn History)) {
        if let Some(mut all) =
            world.get_resource_mut::<Self>().map(|mut own| std::mem::take(&mut own.0))
        {
            all.iter_mut().for_each(|history| visit(world, &mut **history));
            world.resource_mut::<Self>().0 = all;
        }
    }
}
