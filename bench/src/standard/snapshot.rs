//! Compares the standard entities of two worlds.
//!
//! Ids differ between worlds, so entities and the targets of references go by their names. That
//! relies on neither library's own map of entities.

use std::collections::BTreeMap;

use bevy::prelude::{AnyOf, ChildOf, Entity, Transform, World};
use everstate_bevy::place::Cargo;
use serde::{Deserialize, Serialize};

use super::{Carried, Creature, Label, Model, Pose, Vitals};

/// Only the snapshot of a flat world is whole when it is serialized.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot(BTreeMap<String, State>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pose: Pose,
    vitals: Vitals,
    /// Without its queue.
    creature: Creature,
    queue: Option<String>,
    #[serde(skip)]
    placement: Option<Box<Placement>>,
}

/// What an entity of the placed world has besides.
#[derive(Debug, Clone, PartialEq)]
struct Placement {
    transform: Transform,
    model: Option<Model>,
    parent: Option<String>,
    is_cargo: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("{0} has only some of the standard components")]
    Incomplete(Entity),
    #[error("two entities are named {0}")]
    Duplicate(String),
    #[error("the queue of {0} is not a standard entity")]
    Dangling(String),
    #[error("{0} is missing")]
    Missing(String),
    #[error("{0} should not exist")]
    Extra(String),
    #[error("{name} is {found:?}, and should be {expected:?}")]
    Different { name: String, found: Box<State>, expected: Box<State> },
}

impl Snapshot {
    pub(crate) fn of(world: &mut World) -> Result<Self, Mismatch> {
        Self::with(world, |name| Err(Mismatch::Dangling(name.to_owned())))
    }

    /// `dangling` names the queue of the entity with this name, if that is not a standard entity.
    fn with(
        world: &mut World,
        dangling: impl Fn(&str) -> Result<String, Mismatch>,
    ) -> Result<Self, Mismatch> {
        let mut states = BTreeMap::new();
        let mut query = world.query::<(Entity, AnyOf<(&Pose, &Vitals, &Label, &Creature)>)>();
        for (entity, components) in query.iter(world) {
            let (Some(pose), Some(vitals), Some(Label { name }), Some(creature)) = components
            else {
                return Err(Mismatch::Incomplete(entity));
            };
            let name_of = |queue| match world.get::<Label>(queue) {
                Some(label) => Ok(label.name.clone()),
                None => dangling(name),
            };
            let found = world.entity(entity);
            let parent = found.get().map(ChildOf::parent).map(name_of).transpose()?;
            let is_cargo = found.contains::<Cargo>() || found.contains::<Carried>();
            let model = found.get().copied();
            let state = State {
                placement: found
                    .get()
                    .map(|&transform| Placement { transform, model, parent, is_cargo }.into()),
                pose: pose.clone(),
                vitals: vitals.clone(),
                creature: Creature { queue: None, ..*creature },
                queue: creature.queue.map(name_of).transpose()?,
            };
            if states.insert(name.clone(), state).is_some() {
                return Err(Mismatch::Duplicate(name.clone()));
            }
        }
        Ok(Self(states))
    }

    /// Fails with the first way in which `world` differs from this.
    pub(crate) fn check(&self, world: &mut World) -> Result<(), Mismatch> {
        self.compare(Self::of(world)?)
    }

    fn compare(&self, Self(mut states): Self) -> Result<(), Mismatch> {
        for (name, expected) in &self.0 {
            let found = states.remove(name).ok_or_else(|| Mismatch::Missing(name.clone()))?;
            if found != *expected {
                return Err(Mismatch::Different {
                    name: name.clone(),
                    found: found.into(),
                    expected: expected.clone().into(),
                });
            }
        }
        states.pop_first().map_or(Ok(()), |(name, _)| Err(Mismatch::Extra(name)))
    }

    /// The same for a world that is to have only some of this. `is_seen` says whether it must have the entity at
    /// a position or must lack it, if either. A queue that it lacks has to be some other entity.
    pub(crate) fn check_part(
        &self,
        world: &mut World,
        is_seen: impl Fn([f32; 3]) -> Option<bool>,
    ) -> Result<(), Mismatch> {
        let Self(found) = Self::with(world, |_| Ok(String::new()))?;
        let mut part = BTreeMap::new();
        for (name, state) in &self.0 {
            if is_seen(state.pose.position).unwrap_or_else(|| found.contains_key(name)) {
                let name_of = |name: &String| {
                    if found.contains_key(name) { name.clone() } else { String::new() }
                };
                let queue = state.queue.as_ref().map(name_of);
                part.insert(name.clone(), State { queue, ..state.clone() });
            }
        }
        Self(part).compare(Self(found))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::standard::{Population, Shape};

    /// Checks a copy with other ids, after `spoil` has been given it and its first entity.
    fn check(spoil: fn(&mut World, Entity)) -> Result<(), Mismatch> {
        let (mut source, mut copy) = (World::new(), World::new());
        copy.spawn_empty();
        Population::new(40).spawn::<()>(&mut source);
        let first = Population::new(40).spawn::<()>(&mut copy)[0];
        spoil(&mut copy, first);
        Snapshot::of(&mut source).unwrap().check(&mut copy)
    }

    fn set_queue(world: &mut World, entity: Entity, queue: Option<Entity>) {
        world.get_mut::<Creature>(entity).unwrap().queue = queue;
    }

    fn spawn_named(world: &mut World, name: String) {
        world.spawn((Pose::default(), Vitals::default(), Label { name }, Creature::default()));
    }

    #[test]
    fn equal() {
        check(|_, _| {}).unwrap();
    }

    #[test]
    fn other_values() {
        for result in [
            check(|world, entity| world.get_mut::<Pose>(entity).unwrap().position[2] += 0.001),
            check(|world, entity| world.get_mut::<Vitals>(entity).unwrap().health += 1),
            check(|world, entity| world.get_mut::<Creature>(entity).unwrap().radius += 1.0),
        ] {
            assert!(matches!(result, Err(Mismatch::Different { .. })), "{result:?}");
        }
    }

    #[test]
    fn other_placements() {
        let spoilers: [fn(&mut World, Entity); 5] = [
            |_, _| {},
            |world, child| world.get_mut::<Transform>(child).unwrap().translation.x += 0.001,
            |world, child| _ = world.entity_mut(child).remove::<ChildOf>(),
            |world, child| _ = world.entity_mut(child).remove::<Carried>(),
            |world, child| _ = world.entity_mut(child).remove::<Model>(),
        ];
        let are_equal = spoilers.map(|spoil| {
            let [mut source, mut copy] = [World::new(), World::new()];
            let spawn =
                |world: &mut World| Population::new(40).shaped(Shape::Placed).spawn::<()>(world);
            spawn(&mut source);
            let cargo = spawn(&mut copy)[15];
            spoil(&mut copy, cargo);
            Snapshot::of(&mut source).unwrap().check(&mut copy).is_ok()
        });
        assert_eq!(are_equal, [true, false, false, false, false]);
    }

    #[test]
    fn other_references() {
        let result = check(|world, entity| set_queue(world, entity, None));
        assert!(matches!(result, Err(Mismatch::Different { .. })));
        let result = check(|world, entity| set_queue(world, entity, Some(entity)));
        assert!(matches!(result, Err(Mismatch::Different { .. })));
        let result = check(|world, entity| set_queue(world, entity, Some(Entity::PLACEHOLDER)));
        assert!(matches!(result, Err(Mismatch::Dangling(_))));
    }

    #[test]
    fn other_entities() {
        let result = check(|world, _| world.clear_entities());
        assert!(matches!(result, Err(Mismatch::Missing(_))));
        let result = check(|world, _| spawn_named(world, "stray".into()));
        assert!(matches!(result, Err(Mismatch::Extra(_))));
        let result = check(|world, entity| {
            spawn_named(world, world.get::<Label>(entity).unwrap().name.clone())
        });
        assert!(matches!(result, Err(Mismatch::Duplicate(_))));
        let result = check(|world, entity| _ = world.entity_mut(entity).remove::<Vitals>());
        assert!(matches!(result, Err(Mismatch::Incomplete(_))));
    }
}
