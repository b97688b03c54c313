//! Applies a saved or a sent value to a relationship, whose hooks act on whatever target it is given.

use std::any::Any;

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
        raw::NewComponents,
        relation::Relation,
        touched::{Contest, Touched},
    },
    markers::Life,
    place::SceneId,
    proxy::sealed::Modify,
    report::departures::is_kept,
};

/// A relationship's component, outside any entity.
type Value = Box<dyn Any + Send + Sync>;

/// A tracked relationship. Its type is erased, since any tracked type may turn out to be one, and would
/// otherwise get its own copy of this file's code.
#[derive(Clone, Copy)]
pub(super) struct Link {
    relation: Relation,
    component: ComponentId,
    /// Copies a source's component, or else the session's value, and applies the patch if there is one.
    copy: fn(EntityRef<'_>, Option<Patch<'_>>) -> Option<Value>,
    /// Gives a source's component the tracked fields of a value.
    modify: fn(&mut EntityWorldMut<'_>, &dyn Any),
    add: fn(&World, Value, &mut NewComponents<'_>),
}

impl Link {
    pub(super) fn of<A: Access>(relation: Relation, component: ComponentId) -> Self {
        Self {
            relation,
            component,
            copy: |source, patch| {
                let copy = source.get().map(copy_state::<A>);
                let mut state = copy.or_else(|| patch.as_ref().map(Patch::stored::<_, Bevy>))?;
                if let Some(patch) = patch {
                    patch.apply::<_, Bevy>(&mut state);
                }
                Some(Box::new(A::build(state)))
            },
            modify: |source, value| {
                if let Some(state) = value.downcast_ref().map(copy_state::<A>) {
                    let copy = |old: &mut A::State| Session::<Bevy>::copy_fields(&state, old);
                    A::Component::modify(source, |old| A::change(old, copy));
                }
            },
            add: |world, value, new| {
                if let Ok(component) = value.downcast::<A::Component>() {
                    new.add(world, *component);
                }
            },
        }
    }

    fn insert(self, source: &mut EntityWorldMut<'_>, value: Value, mode: RelationshipHookMode) {
        let id = source.id();
        source.world_scope(|world| {
            NewComponents::insert(world, id, &mut Default::default(), mode, |world, new| {
                (self.add)(world, value, new)
            })
        });
    }

    /// Follows the links that the game makes.
    pub(super) fn watch(self, world: &mut World) {
        let Self { relation, component, .. } = self;
        let on_link = move |on: On<'_, '_, Insert<()>>, mut world: DeferredWorld<'_>| {
            let (source, everstate) = (world.entity(on.entity), world.get_resource::<Everstate>());
            let (Some(target), Some(Role::Server | Role::Host)) =
                ((relation.target)(source), everstate.and_then(Everstate::role))
            else {
                return;
            };
            // A level's entity that is not in play yet has only its default, which its record overrules.
            let is_default = (source.contains::<SceneId>() || source.contains::<Dormant>())
                && !matches!(source.get(), Some(Life::Started { .. }));
            if world.get_entity(target).is_err() && is_kept(&world, target) {
                // Bevy takes off a link to a despawned target, but this target lives on in its record.
                let copy = (self.copy)(source, None);
                world.commands().entity(on.entity).queue_silenced(
                    move |mut source: EntityWorldMut<'_>| {
                        if let Some(copy) = copy.filter(|_| !source.contains_id(component)) {
                            self.insert(&mut source, copy, RelationshipHookMode::Skip);
                        }
                    },
                );
            } else if relation.is_exclusive
                && !is_default
                && !world.resource::<Everstate>().shared.is_in_use()
            {
                world.resource_mut::<Touched>().take_target(target, component, on.entity);
            }
        };
        world.spawn(Observer::new(on_link).with_component(component));
    }

    pub(super) fn patch(
        self,
        source: &mut EntityWorldMut<'_>,
        patch: Patch<'_>,
        new: &mut NewComponents<'_>,
    ) {
        let (Self { relation, component, .. }, id) = (self, source.id());
        let value = (self.copy)(source.as_readonly(), Some(patch));
        let target = value.as_ref().and_then(|value| (relation.target_in)(&**value));
        let Some((value, target)) =
            value.zip(target.and_then(|id| source.world().get_entity(id).ok()))
        else {
            source.resource_mut::<Touched>().presence(id, component);
            source.remove_by_id(component);
            return;
        };
        let role = source.resource::<Everstate>().role;
        let is_returning = role.is_some_and(|role| role.is_authority())
            && !matches!(source.get(), Some(Life::Started { .. }));
        let is_taken =
            relation.is_exclusive && (relation.sources)(target).iter().any(|&other| other != id);
        if is_returning && is_taken {
            let target = target.id();
            let link = Box::new(move |source: &mut EntityWorldMut<'_>| {
                self.insert(source, value, RelationshipHookMode::Run)
            });
            let mut touched = source.resource_mut::<Touched>();
            touched.presence(id, component);
            return touched.contest(Contest { source: id, target, component, link });
        }
        source.resource_mut::<Touched>().unsorted(id);
        match source.contains_id(component) {
            true => (self.modify)(source, &*value),
            false => (self.add)(source.world(), value, new),
        }
    }
}
