//! Notes which entities the game has touched, for the next report to the session.

use std::{collections::VecDeque, mem};

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_platform::collections::{HashMap, HashSet};

use super::{observers::OwnObserver, replaced::Replaced};
use crate::{
    Absent, Audience, Detached, OnRequest, Owner, Persistent, Prefab, Priority, Replicated, Rooms,
    Scope, Viewer,
    markers::Life,
    place::{Cargo, InContainer, SceneId, ServerDriven},
};

#[derive(Default)]
pub(crate) struct Notes {
    /// The entities whose marks or owner may have changed, or that may be gone.
    pub(crate) entities: Vec<Entity>,
    pub(crate) moved: Vec<Entity>,
    /// Tracked components that may have come or gone, where no sweep would find that.
    pub(crate) removals: Vec<(Entity, ComponentId)>,
}

/// The changes that the session has applied, and whose lists still have to be sorted.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// The entities that have been given a parent, a target or a rank.
    pub(crate) unsorted: Vec<Entity>,
    pub(crate) contests: Vec<Contest>,
}

/// A restored source that finds another source linked to its target, in a one-to-one relationship.
pub(crate) struct Contest {
    pub(crate) source: Entity,
    pub(crate) target: Entity,
    pub(crate) component: ComponentId,
    pub(crate) link: Box<dyn FnOnce(&mut EntityWorldMut<'_>) + Send + Sync>,
}

/// The components whose removals are noted.
#[derive(Resource, Default)]
struct Watched(HashSet<ComponentId>);

#[derive(Resource, Default)]
pub(crate) struct Touched {
    /// `None` while no world is open, so that nothing is noted.
    notes: Option<Notes>,
    /// How many entities and removals had been noted when the game asked for a close that has had to wait.
    fence: Option<(usize, usize)>,
    /// The entities that the session has been told of, and whose start or stop events may be due.
    pub(crate) reported: VecDeque<Entity>,
    pub(crate) arrivals: Arrivals,
    /// The entities that are being loaded. Each is compared with its record once, instead of being noted at every step.
    loading: EntityHashSet,
    /// For each target of a one-to-one relationship that the game has linked since the last sweep: the last source.
    pub(crate) taken: HashMap<(Entity, ComponentId), Entity>,
}

impl Touched {
    pub(crate) fn start(&mut self) {
        self.notes = Some(Notes::default());
    }

    pub(crate) fn take(&mut self) -> Notes {
        self.end_loads();
        self.fence = self.fence.map(|_| (0, 0));
        self.notes.as_mut().map(mem::take).unwrap_or_default()
    }

    /// Takes the notes of the entities that `is_due`, and leaves the others.
    pub(crate) fn take_some(&mut self, is_due: impl Fn(Entity) -> bool) -> Notes {
        let Some(notes) = self.notes.as_mut() else {
            return Notes::default();
        };
        Notes {
            entities: notes.entities.extract_if(.., |entity| is_due(*entity)).collect(),
            moved: notes.moved.extract_if(.., |entity| is_due(*entity)).collect(),
            removals: notes.removals.extract_if(.., |removal| is_due(removal.0)).collect(),
        }
    }

    /// The noted entities, which include all that may be gone.
    pub(crate) fn noted(&self) -> &[Entity] {
        self.notes.as_ref().map_or(&[], |notes| &notes.entities)
    }

    /// The entities whose parents may have changed.
    pub(crate) fn moves(&self) -> &[Entity] {
        self.notes.as_ref().map_or(&[], |notes| &notes.moved)
    }

    pub(crate) fn is_fenced(&self) -> bool {
        self.fence.is_some()
    }

    pub(crate) fn entity(&mut self, entity: Entity) {
        if let Some(notes) = &mut self.notes
            && (self.fence.is_some() || notes.entities.last() != Some(&entity))
            && !self.loading.contains(&entity)
        {
            notes.entities.push(entity);
        }
    }

    /// Stops noting an entity that a load is about to fill, until it [has arrived](Self::end_load).
    pub(crate) fn begin_load(&mut self, entity: Entity) {
        self.loading.insert(entity);
    }

    /// Returns whether the entity went unnoted while it was loaded.
    pub(crate) fn end_load(&mut self, entity: Entity) -> bool {
        self.loading.remove(&entity)
    }

    /// Notes the entities of a load that a panic has cut short.
    fn end_loads(&mut self) {
        if self.loading.capacity() > 0 {
            for entity in mem::take(&mut self.loading) {
                self.entity(entity);
                self.moved(entity);
            }
        }
    }

    /// Starts to note the removals of a tracked component. `is_link` says that the component makes its
    /// entity a part of another. Returns false if the component is watched already.
    pub(crate) fn watch(world: &mut World, id: ComponentId, is_link: bool) -> bool {
        if !world.get_resource_or_init::<Watched>().0.insert(id) {
            return false;
        }
        world.init_resource::<Self>();
        let on_remove = move |on: On<'_, '_, Remove<()>>, mut touched: ResMut<'_, Self>| {
            touched.presence(on.entity, id);
            if is_link {
                touched.moved(on.entity);
            }
        };
        world.spawn(Observer::new(on_remove).with_component(id));
        Replaced::install(world, id);
        if is_link {
            let on_insert = |on: On<'_, '_, Insert<()>>, mut touched: ResMut<'_, Self>| {
                touched.moved(on.entity)
            };
            world.spawn(Observer::new(on_insert).with_component(id));
        }
        true
    }

    /// Notes each entity that loses this component as touched.
    pub(super) fn note_removals_of<C: Component>(world: &mut World) {
        world.init_resource::<Self>();
        on::<Remove<C>>(world, Self::entity);
    }

    pub(crate) fn take_target(&mut self, target: Entity, component: ComponentId, source: Entity) {
        if self.notes.is_some() {
            self.taken.insert((target, component), source);
        }
    }

    /// Notes that the entity may have gained or lost this tracked component.
    pub(crate) fn presence(&mut self, entity: Entity, component: ComponentId) {
        if let Some(notes) = &mut self.notes {
            notes.removals.push((entity, component));
        }
    }

    pub(crate) fn unsorted(&mut self, entity: Entity) {
        self.arrivals.unsorted.push(entity);
    }

    pub(crate) fn contest(&mut self, contest: Contest) {
        self.arrivals.contests.push(contest);
    }

    pub(crate) fn moved(&mut self, entity: Entity) {
        if let Some(notes) = &mut self.notes
            && !self.loading.contains(&entity)
        {
            notes.moved.push(entity);
        }
    }

    /// Marks where in the notes the game closed the world, which it may go on to clear before the plugin can detach.
    pub(crate) fn set_fence(&mut self) {
        if let Some(notes) = &self.notes {
            self.fence.get_or_insert((notes.entities.len(), notes.removals.len()));
        }
    }

    /// The entities that were touched after the fence, each with whether it lost a tracked component.
    pub(crate) fn past_fence(&self) -> impl Iterator<Item = (Entity, bool)> {
        self.fence.zip(self.notes.as_ref()).into_iter().flat_map(|((entities, removals), notes)| {
            let touched = notes.entities[entities..].iter().map(|&entity| (entity, false));
            touched.chain(notes.removals[removals..].iter().map(|&(entity, _)| (entity, true)))
        })
    }
}

type Sighted = (Viewer, Scope, Rooms, Audience, Priority);
type Placed = (InContainer, Cargo, SceneId, ServerDriven);

/// The components, besides the markers and the game's own, that a report reads.
pub(crate) type Notable =
    (Sighted, Placed, (Owner, Prefab, OnRequest, ChildOf, Children, Absent, Detached));

/// The components that an entity cannot have if it is to go unreported after a load.
pub(crate) type Unsaved = (Sighted, SceneId, Owner, OnRequest, Absent, Detached);

fn on<E: EventPattern<Event: EntityEvent>>(world: &mut World, note: fn(&mut Touched, Entity)) {
    world
        .add_observer(move |on: On<'_, '_, E>, mut touched: ResMut<'_, Touched>| {
            note(&mut touched, on.event().event_target());
        })
        .insert(OwnObserver);
}

pub(crate) fn install(world: &mut World) {
    type Marking = (Persistent, Replicated, Owner, Prefab, OnRequest);
    world.init_resource::<Touched>();
    on::<Insert<Marking>>(world, Touched::entity);
    on::<Remove<Marking>>(world, Touched::entity);
    on::<Remove<Life>>(world, Touched::entity);
    on::<Insert<Sighted>>(world, Touched::entity);
    on::<Remove<Sighted>>(world, Touched::entity);
    on::<Insert<Placed>>(world, Touched::entity);
    on::<Remove<Placed>>(world, Touched::entity);
    on::<Insert<(ChildOf, Cargo)>>(world, Touched::moved);
    on::<Remove<(ChildOf, Cargo)>>(world, Touched::moved);
}
