//! Bevy's relationships behind one type, so that `ChildOf` and the game's own are treated alike.

use std::{
    any::{Any, TypeId},
    collections::BTreeSet,
    sync::Arc,
};

use bevy_ecs::{
    component::ComponentId,
    entity::EntityHashSet,
    prelude::*,
    relationship::{Relationship, RelationshipSourceCollection},
    world::DeferredWorld,
};

use super::{existing, unfiltered};
use crate::place::Cargo;

/// Adds the targets whose lists have changed since the world's last change tick.
pub(crate) type ChangedTargets = Box<dyn FnMut(&World, &mut Vec<Entity>) + Send>;

/// What can be done with one type of relationship. A **source** has the component, which names a
/// **target**, and Bevy keeps a **list** of its sources on each target.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Relation {
    /// Whether a source is despawned with its target.
    pub(crate) is_linked: bool,
    /// Whether the list has an order that the game chooses.
    pub(crate) is_ordered: bool,
    /// Whether a target has one source at most, so that a new source replaces the old one.
    pub(crate) is_exclusive: bool,
    pub(crate) target: fn(EntityRef<'_>) -> Option<Entity>,
    /// The target that a value of the component names.
    pub(crate) target_in: fn(&dyn Any) -> Option<Entity>,
    pub(crate) sources: fn(EntityRef<'_>) -> Vec<Entity>,
    /// Rewrites a target's list, and leaves the sources as they are.
    pub(crate) set_sources: fn(&mut DeferredWorld<'_>, Entity, Vec<Entity>),
    pub(crate) unlink: fn(&mut EntityWorldMut<'_>),
    pub(crate) list_id: fn(&mut World) -> ComponentId,
    pub(crate) changed_targets: fn(&mut World) -> ChangedTargets,
}

impl Relation {
    pub(crate) fn of<R: Relationship>() -> Self {
        let list = TypeId::of::<<R::RelationshipTarget as RelationshipTarget>::Collection>();
        Self {
            is_linked: R::RelationshipTarget::LINKED_SPAWN,
            is_ordered: ![TypeId::of::<EntityHashSet>(), TypeId::of::<BTreeSet<Entity>>()]
                .contains(&list),
            is_exclusive: list == TypeId::of::<Entity>(),
            target: |source| source.get().map(R::get),
            target_in: |value| value.downcast_ref().map(R::get),
            sources: |target| {
                let list = target.get::<R::RelationshipTarget>();
                list.map(|list| list.iter().collect()).unwrap_or_default()
            },
            set_sources: |world, target, sources| {
                if let Some(mut list) = world.get_mut::<R::RelationshipTarget>(target) {
                    list.collection_mut_risky().clear();
                    list.collection_mut_risky().extend_from_iter(sources);
                }
            },
            unlink: |source| _ = source.remove::<R>(),
            list_id: World::register_component::<R::RelationshipTarget>,
            changed_targets: |world| {
                let mut changed = unfiltered::<Entity, Changed<R::RelationshipTarget>>(world);
                Box::new(move |world, targets| targets.extend(changed.iter(world)))
            },
        }
    }

    pub(crate) fn hierarchy() -> Self {
        Self::of::<ChildOf>()
    }

    /// The targets that these entities name, each once.
    pub(crate) fn targets<'a>(
        &self,
        world: &World,
        sources: impl IntoIterator<Item = &'a Entity>,
    ) -> EntityHashSet {
        existing(world, sources.into_iter().copied()).filter_map(self.target).collect()
    }

    /// The list of a target, which may be gone.
    pub(crate) fn sources_of(&self, world: &World, target: Entity) -> Vec<Entity> {
        world.get_entity(target).map(self.sources).unwrap_or_default()
    }

    /// Takes sources off a target's list, so that Bevy neither despawns nor unlinks them with it, and returns them.
    pub(crate) fn withhold(
        &self,
        world: &mut DeferredWorld<'_>,
        target: Entity,
        is_withheld: impl Fn(&World, Entity) -> bool,
    ) -> Vec<Entity> {
        let sources = self.sources_of(world, target);
        let (withheld, others): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|&source| is_withheld(world, source));
        if !withheld.is_empty() {
            (self.set_sources)(world, target, others);
        }
        withheld
    }
}

/// The derive's marker for the half of a relationship that is on its target.
pub(crate) struct SourceList;

/// A relationship of the game's own that is tracked.
#[derive(Debug, Clone)]
pub(crate) struct TrackedRelation {
    pub(crate) relation: Relation,
    /// The current name, and then each old one.
    pub(crate) names: Vec<String>,
    pub(crate) is_saved: bool,
    pub(crate) is_sent: bool,
    pub(crate) component: ComponentId,
    pub(crate) list: ComponentId,
}

impl TrackedRelation {
    /// Whether a source can find, when it is loaded, that another has taken its target.
    pub(crate) fn is_contested(&self) -> bool {
        self.relation.is_exclusive && self.is_saved
    }
}

/// The tracked relationships of the world that was opened last.
#[derive(Resource, Debug, Clone, Default)]
pub(crate) struct Relations(pub(crate) Arc<[TrackedRelation]>);

impl Relations {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Relation> {
        self.0.iter().map(|tracked| &tracked.relation)
    }

    /// The relationships whose sources are despawned with their target.
    pub(crate) fn linked(&self) -> impl Iterator<Item = &Relation> {
        self.iter().filter(|relation| relation.is_linked)
    }

    /// The targets that an entity is despawned with.
    pub(crate) fn linked_targets(&self, source: EntityRef<'_>) -> impl Iterator<Item = Entity> {
        self.linked().filter_map(move |relation| (relation.target)(source))
    }

    /// The sources that are despawned with an entity.
    pub(crate) fn linked_sources(&self, target: EntityRef<'_>) -> impl Iterator<Item = Entity> {
        self.linked().flat_map(move |relation| (relation.sources)(target))
    }
}

/// An entity's ancestors, from its parent outwards.
pub(crate) fn ancestors<'w>(
    world: &'w World,
    entity: EntityRef<'w>,
) -> impl Iterator<Item = EntityRef<'w>> {
    let parent = |entity: &EntityRef<'w>| world.get_entity(entity.get::<ChildOf>()?.parent()).ok();
    // Bevy does not prevent a cycle of parents.
    std::iter::successors(parent(&entity), parent).take(world.entities().len() as usize)
}

pub(crate) fn self_and_ancestors<'w>(
    world: &'w World,
    entity: EntityRef<'w>,
) -> impl Iterator<Item = EntityRef<'w>> {
    [entity].into_iter().chain(ancestors(world, entity))
}

/// The entity and each whole that it is a part of, outwards, by way of parents and linked relationships.
pub(crate) fn wholes<'w>(
    world: &'w World,
    entity: EntityRef<'w>,
) -> impl Iterator<Item = EntityRef<'w>> {
    let above = |&entity: &EntityRef<'w>| {
        let targets = world.resource::<Relations>().linked_targets(entity);
        let targets = targets.filter(|_| !entity.contains::<Cargo>());
        let mut all = entity.get().map(ChildOf::parent).into_iter().chain(targets);
        all.find_map(|whole| world.get_entity(whole).ok())
    };
    std::iter::successors(Some(entity), above).take(world.entities().len() as usize)
}

/// The first entity down each branch below `root` that `is_wanted`, in the order of the hierarchy.
pub(crate) fn nearest_below(
    world: &World,
    root: Entity,
    mut is_wanted: impl FnMut(Entity) -> bool,
) -> Vec<Entity> {
    let children = |entity| {
        let children = world.get::<Children>(entity).into_iter().flatten().rev();
        children.copied().filter(|&child| child != root)
    };
    let (mut waiting, mut found): (Vec<_>, _) = (children(root).collect(), Vec::new());
    while let Some(entity) = waiting.pop() {
        match is_wanted(entity) {
            true => found.push(entity),
            false => waiting.extend(children(entity)),
        }
    }
    found
}
