//! Applies a saved or a sent value to a relationship, whose hooks act on whatever target it is given.

use bevy_ecs::{
    component::ComponentId, prelude::*, relationship::RelationshipHookMode, world::DeferredWorld,
};
use everstate::{
    Role,
    session::{Patch, Session},
};

use super::access::{Access, copy_state};
use crate::{
    Bevy, Everstate,
    ecs::{
        dormant::Dormant,
        relation::Relation,
        touched::{Contest, Touched},
    },
    markers::Life,
    place::SceneId,
    proxy::sealed::Modify,
    report::departures::is_kept,
};

/// Marks an observer of the plugin's that does not read what the inserted component refers to.
#[derive(Component)]
pub(super) struct LinkObserver;

/// Follows the links that the game makes with a tracked relationship.
pub(super) fn watch<A: Access>(world: &mut World, relation: Relation) {
    let id = world.register_component::<A::Component>();
    let on_link = move |on: On<'_, '_, Insert<A::Component>>, mut world: DeferredWorld<'_>| {
        let (source, everstate) = (world.entity(on.entity), world.get_resource::<Everstate>());
        let (Some(target), Some(component), Some(Role::Server | Role::Host)) =
            ((relation.target)(source), source.get(), everstate.and_then(Everstate::role))
        else {
            return;
        };
        // A level's entity that is not in play yet has only its default, which its record overrules.
        let is_default = (source.contains::<SceneId>() || source.contains::<Dormant>())
            && !matches!(source.get(), Some(Life::Started { .. }));
        if world.get_entity(target).is_err() && is_kept(&world, target) {
            // Bevy takes off a link to a despawned target, but this target lives on in its record.
            let copy = A::build(copy_state::<A>(component));
            world.commands().entity(on.entity).queue_silenced(|mut source: EntityWorldMut<'_>| {
                if !source.contains::<A::Component>() {
                    source.insert_with_relationship_hook_mode(copy, RelationshipHookMode::Skip);
                }
            });
        } else if relation.is_exclusive
            && !is_default
            && !world.resource::<Everstate>().shared.is_in_use()
        {
            world.resource_mut::<Touched>().take_target(target, id, on.entity);
        }
    };
    world.add_observer(on_link).insert(LinkObserver);
}

pub(super) fn patch<A: Access>(
    (relation, component_id): (&Relation, ComponentId),
    source: &mut EntityWorldMut<'_>,
    patch: Patch<'_>,
) {
    let mut state = match source.get::<A::Component>() {
        Some(component) => copy_state::<A>(component),
        None => patch.stored::<A::State, Bevy>(),
    };
    patch.apply::<_, Bevy>(&mut state);
    let (id, component) = (source.id(), A::build(state));
    let target = (relation.target_in)(&component).and_then(|id| source.world().get_entity(id).ok());
    let Some(target) = target else {
        source.resource_mut::<Touched>().presence(id, component_id);
        source.remove::<A::Component>();
        return;
    };
    let role = source.resource::<Everstate>().role;
    let is_returning = role.is_some_and(|role| role.is_authority())
        && !matches!(source.get(), Some(Life::Started { .. }));
    let is_taken =
        relation.is_exclusive && (relation.sources)(target).iter().any(|&other| other != id);
    if is_returning && is_taken {
        let target = target.id();
        let link = Box::new(|source: &mut EntityWorldMut<'_>| _ = source.insert(component));
        let mut touched = source.resource_mut::<Touched>();
        touched.presence(id, component_id);
        return touched.contest(Contest { source: id, target, component: component_id, link });
    }
    let state = copy_state::<A>(&component);
    let copy = |old: &mut A::State| Session::<Bevy>::copy_fields(&state, old);
    if A::Component::modify(source, |old| A::change(old, copy)).is_none() {
        source.insert(component);
    }
    source.world_scope(|world| world.resource_mut::<Touched>().unsorted(id));
}
