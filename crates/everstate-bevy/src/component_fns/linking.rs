//! Applies a saved or a sent value to a relationship, whose hooks act on whatever target it is given.

use bevy_ecs::{component::ComponentId, prelude::*};
use everstate::session::{Patch, Session};

use super::{Access, copy_state};
use crate::{
    Bevy, Everstate,
    driver::{Contest, Touched},
    markers::Life,
    relation::Relation,
    track::sealed::Modify,
};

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
    let target = (relation.target_in)(&component).and_then(|it| source.world().get_entity(it).ok());
    let Some(target) = target else {
        source.resource_mut::<Touched>().presence(id, component_id);
        source.remove::<A::Component>();
        return;
    };
    let role = source.resource::<Everstate>().role;
    let is_returning = role.is_some_and(|role| role.is_authority())
        && !matches!(source.get(), Some(Life::Started { .. }));
    let is_taken = relation.is_exclusive && (relation.sources)(target).iter().any(|&it| it != id);
    if is_returning && is_taken {
        let target = target.id();
        let link = Box::new(|source: &mut EntityWorldMut<'_>| _ = source.insert(component));
        let mut touched = source.resource_mut::<Touched>();
        touched.presence(id, component_id);
        return touched.contest(Contest { source: id, target, component: component_id, link });
    }
    let state = copy_state::<A>(&component);
    let copy = |open: &mut A::State| Session::<Bevy>::copy_fields(&state, open);
    if A::Component::modify(source, |open| A::change(open, copy)).is_none() {
        source.insert(component);
    }
    source.world_scope(|world| world.resource_mut::<Touched>().unsorted(id));
}
