//! Decides what a despawn means, while the entity can still be read.
//!
//! A record is deleted only because the game despawned that entity, or the whole that it is a part of. Bevy also
//! despawns entities with a state, and cargo along with its siblings. Such entities are saved as they last were.

mod parting;
mod routes;

use std::mem;

use bevy_ecs::{
    change_detection::MaybeLocation,
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipAccessor,
    world::DeferredWorld,
};
use bevy_platform::collections::HashSet;
use everstate::{Handle, Role, session::Status};

use self::routes::Routes;
use super::{
    Reporter, at_once,
    cargo::{self, is_cargo},
    entities, stand_ins, sweeps,
};
use crate::{
    Detached, Everstate, Persistent,
    ecs::{
        observers::OwnObserver,
        relation::{Relation, Relations, ancestors},
        states,
        touched::Touched,
    },
    engine::handle,
    markers::Life,
    place::Cargo,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    /// The entity has left with a state, and is unloaded.
    Unloaded,
    /// The entity is cargo that was despawned with something else, or a part of such cargo, and is loaded
    /// again at once.
    Returns,
    /// The game has despawned the entity in a change of state. It is deleted, unless the game goes on to
    /// close the world.
    Undecided,
}

/// A source that was not despawned, and still names a target that was.
struct Link {
    relation: Relation,
    source: Entity,
    target: Entity,
}

/// The despawned entities that the session has not been told of, and that may not be deleted.
#[derive(Resource, Default)]
struct Departures {
    fates: EntityHashMap<Fate>,
    /// The keys of `fates`, with each whole before its parts.
    order: Vec<Entity>,
    /// The entity indices of `fates`. The session takes another entity at one of them as proof of a deletion.
    indices: HashSet<u32>,
    /// The links to the undecided entities.
    links: Vec<Link>,
    /// The cargo that was set down from undecided entities. The session still has it on its carrier.
    riders: EntityHashSet,
    /// The persistent entities that the stop observers of undecided entities have spawned, such as loot.
    spawned_in_stops: Vec<Entity>,
    /// How many of those observers' commands are being applied, one inside another.
    undecided_stops: usize,
}

pub(super) fn install(world: &mut World) {
    world.insert_resource(Routes::find());
    world.init_resource::<Departures>();
    world.init_resource::<WatchedLists>();
    // Bevy runs an observer of every despawn only for entities that have a component which another observes.
    world.add_observer(|_: On<'_, '_, Despawn<(Life, Children)>>| {});
    // Observers of a despawn run before the hooks that spread it.
    world.add_observer(|on: On<'_, '_, Despawn<()>>, mut world: DeferredWorld<'_>| {
        let found = world.entity(on.entity);
        // A state can take saved entities along with an unmarked target of theirs.
        if found.contains::<Life>() || found.contains::<Children>() || states::is_changing(&world) {
            on_despawn(&mut world, on.entity, on.caller());
        }
    });
    world
        .add_observer(|on: On<'_, '_, Add<Persistent>>, mut all: ResMut<'_, Departures>| {
            if all.undecided_stops > 0 {
                all.spawned_in_stops.push(on.entity);
            }
        })
        .insert(OwnObserver);
}

/// The target lists of `linked_spawn` relationships whose despawns are observed.
#[derive(Resource, Default)]
struct WatchedLists {
    lists: HashSet<ComponentId>,
    /// How many components were registered at the last search.
    searched: usize,
}

/// Observes every despawn that can spread, even from an unmarked target by an untracked relationship.
pub(crate) fn watch_targets(world: &mut World) {
    let registered = world.components().num_registered();
    if mem::replace(&mut world.resource_mut::<WatchedLists>().searched, registered) == registered {
        return;
    }
    let lists = world.components().iter_registered().filter(|(_, info)| {
        matches!(
            info.relationship_accessor(),
            Some(RelationshipAccessor::RelationshipTarget { linked_spawn: true, .. })
        )
    });
    for list in Vec::from_iter(lists.map(|(id, _)| id)) {
        if world.resource_mut::<WatchedLists>().lists.insert(list) {
            world.spawn(Observer::new(|_: On<'_, '_, Despawn<()>>| {}).with_component(list));
        }
    }
}

/// Returns `None` for an entity that is deleted.
fn fate_of(world: &World, found: EntityRef<'_>, caller: MaybeLocation) -> Option<Fate> {
    let (routes, fates) = (world.resource::<Routes>(), &world.resource::<Departures>().fates);
    let (is_changing_state, is_cargo) = (states::is_changing(world), found.contains::<Cargo>());
    if is_changing_state && routes.is_by_state(world, found, caller) {
        return Some(Fate::Unloaded);
    }
    // A source that was withheld from a target still names it.
    let is_withheld = |target| {
        let mut targets = world.resource::<Relations>().linked_targets(found);
        fates.contains_key(&target) && targets.any(|own| own == target)
    };
    let target = (is_changing_state || is_cargo)
        .then(|| routes.spread_from(world, found, caller, is_withheld))
        .flatten();
    if is_cargo && (target.is_some() || routes.is_with_siblings(caller)) {
        return Some(Fate::Returns);
    }
    match target.and_then(|target| fates.get(&target)) {
        Some(Fate::Unloaded) => Some(Fate::Unloaded),
        _ => is_changing_state.then_some(Fate::Undecided),
    }
}

fn on_despawn(world: &mut DeferredWorld<'_>, entity: Entity, caller: MaybeLocation) {
    let (everstate, departures) = (world.resource::<Everstate>(), world.resource::<Departures>());
    let found = world.entity(entity);
    if everstate.status != Status::Open
        || !everstate.role.is_some_and(Role::is_authority)
        || found.contains::<Detached>()
    {
        return;
    }
    let fate = match departures.fates.get(&entity) {
        Some(Fate::Unloaded | Fate::Returns) => return,
        Some(Fate::Undecided) => None,
        None => fate_of(world, found, caller),
    };
    let shared = everstate.shared.clone();
    let Some(fate) = fate else {
        // The entities that a despawn spreads to were reported with the first one.
        if !shared.is_in_use() && !has_lost_whole(world, found) {
            let members = family(world, entity, is_cargo, |_, _| false).0;
            let wholes = at_once(world, |reporter| parting::delete(world, reporter, &members));
            note_moves(world, wholes.unwrap_or_default());
        }
        return cargo::set_down(world, entity, is_cargo);
    };
    let stays = |world: &World, entity| match fate {
        Fate::Unloaded => shared.with(|open| open.session.is_player(handle(entity))) == Some(true),
        Fate::Returns => false,
        Fate::Undecided => is_cargo(world, entity),
    };
    // A source that is saved below something else does not leave with a target that is kept.
    let is_spared = |world: &World, source| {
        let mut above = ancestors(world, world.entity(source));
        fate != Fate::Undecided && above.any(|ancestor| ancestor.contains::<Persistent>())
    };
    let (members, stayers) = family(world, entity, stays, is_spared);
    let all = Vec::from_iter(members.iter().chain(&stayers).copied());
    let wholes = at_once(world, |reporter| parting::keep(world, reporter, &all));
    note_moves(world, wholes.unwrap_or_default());
    let mut departures = world.resource_mut::<Departures>();
    departures.riders.extend(stayers.iter().copied().filter(|_| fate == Fate::Undecided));
    for &member in &members {
        if departures.fates.insert(member, fate).is_none() {
            departures.order.push(member);
            departures.indices.insert(member.index_u32());
        }
    }
    // A source that is kept has been ranked, and has not let go of the target that it took.
    let mut touched = world.resource_mut::<Touched>();
    if !touched.taken.is_empty() {
        let kept = EntityHashSet::from_iter(members.iter().copied());
        touched.taken.retain(|_, source| !kept.contains(source));
    }
    for &member in &members {
        keep_links(world, member, fate);
    }
    // A part that goes by a relationship has cargo of its own.
    let has_stayers = !stayers.is_empty() && fate == Fate::Unloaded;
    for &member in members.iter().filter(|_| has_stayers).skip(1) {
        let parent = world.get(member).map(ChildOf::parent);
        if parent.is_none_or(|parent| !world.resource::<Departures>().fates.contains_key(&parent)) {
            cargo::set_down(world, member, stays);
        }
    }
    cargo::set_down(world, entity, stays);
}

fn note_moves(world: &mut DeferredWorld<'_>, entities: Vec<Entity>) {
    entities.into_iter().for_each(|entity| world.resource_mut::<Touched>().moved(entity));
}

fn has_lost_whole(world: &World, entity: EntityRef<'_>) -> bool {
    let targets = world.resource::<Relations>().linked_targets(entity);
    let mut wholes = entity.get().map(ChildOf::parent).into_iter().chain(targets);
    wholes.any(|whole| world.get_entity(whole).is_err())
}

/// All that Bevy is about to despawn with an entity, and those below it that `stay` instead.
fn family(
    world: &World,
    root: Entity,
    stays: impl Fn(&World, Entity) -> bool,
    is_spared: impl Fn(&World, Entity) -> bool,
) -> (Vec<Entity>, Vec<Entity>) {
    let (mut members, mut stayers, mut next) = (vec![root], Vec::new(), 0);
    let mut seen = HashSet::<Entity>::new();
    let mut is_new = |entity: Entity| entity != root && seen.insert(entity);
    while let Some(member) = members.get(next).and_then(|&id| world.get_entity(id).ok()) {
        for &child in member.get::<Children>().into_iter().flatten().filter(|&&id| is_new(id)) {
            if stays(world, child) { &mut stayers } else { &mut members }.push(child);
        }
        let sources = world.resource::<Relations>().linked_sources(member);
        let parts = sources.filter(|&id| world.get_entity(id).is_ok() && !is_cargo(world, id));
        members.extend(parts.filter(|&part| !is_spared(world, part) && is_new(part)));
        next += 1;
    }
    (members, stayers)
}

/// Keeps Bevy from unlinking the sources of a target that is not deleted.
fn keep_links(world: &mut DeferredWorld<'_>, target: Entity, fate: Fate) {
    for &relation in world.resource::<Relations>().clone().iter() {
        let is_kept = |world: &World, source| {
            world.get::<Life>(source).is_some()
                && (world.get::<Life>(target).is_some()
                    || (relation.is_linked && !is_cargo(world, source)))
                && (!relation.is_linked
                    || !world.resource::<Departures>().fates.contains_key(&source)
                    || is_cargo(world, source))
        };
        let sources = relation.withhold(world, target, is_kept);
        // Nothing brings back a target that is not marked.
        let may_be_lost = fate == Fate::Undecided || world.get::<Life>(target).is_none();
        let links = sources.into_iter().map(|source| Link { relation, source, target });
        world.resource_mut::<Departures>().links.extend(links.filter(|_| may_be_lost));
    }
}

/// Whether an entity that is being despawned goes on existing in its record.
pub(crate) fn is_kept(world: &World, entity: Entity) -> bool {
    let fate = world.resource::<Departures>().fates.get(&entity);
    matches!(fate, Some(Fate::Unloaded | Fate::Returns))
}

/// Runs the stop events of an entity that is being despawned, and publishes what they change if it may be kept.
pub(crate) fn stop(
    world: &mut DeferredWorld<'_>,
    entity: Entity,
    events: impl FnOnce(&mut DeferredWorld<'_>),
) {
    let fate = world.resource::<Departures>().fates.get(&entity).copied();
    let count = |world: &mut DeferredWorld<'_>, step: isize| {
        if fate == Some(Fate::Undecided) {
            world.commands().queue(move |world: &mut World| {
                let stops = &mut world.resource_mut::<Departures>().undecided_stops;
                *stops = stops.saturating_add_signed(step);
            });
        }
    };
    count(world, 1);
    events(world);
    count(world, -1);
    if fate.is_some() {
        at_once(world, |reporter| parting::publish_despawning(world, reporter, entity));
    }
}

/// Keeps the undecided entities: the game is closing the world, so its despawns in this change of state
/// only cleared it.
pub(crate) fn keep_undecided(world: &mut World) {
    let mut departures = world.resource_mut::<Departures>();
    departures.links.clear();
    for fate in departures.fates.values_mut().filter(|fate| **fate == Fate::Undecided) {
        *fate = Fate::Unloaded;
    }
    // If what the stop observers spawned were kept too, each visit to the menu would add to it.
    for spawned in mem::take(&mut departures.spawned_in_stops) {
        if let Ok(mut spawned) = world.get_entity_mut(spawned)
            && spawned.get() == Some(&Life::Outside)
        {
            spawned.insert(Detached);
            spawned.despawn();
        }
    }
}

/// Does what Bevy would have done to the sources of the entities that turn out to be deleted.
pub(crate) fn unlink_from_deleted(world: &mut World) {
    let links = mem::take(&mut world.resource_mut::<Departures>().links);
    for Link { relation, source, target } in links {
        if let Ok(mut source) = world.get_entity_mut(source)
            && (relation.target)(source.as_readonly()) == Some(target)
        {
            (relation.unlink)(&mut source);
        }
    }
}

/// The despawned entities that the session is to save and not delete.
pub(crate) struct Kept {
    pub(crate) unloaded: Vec<Handle>,
    /// The entities that are loaded again at once.
    pub(crate) returning: Vec<Handle>,
}

/// Reports the live entities, and takes the despawned ones that are kept. Must come before any report of what is gone.
pub(crate) fn take_kept(world: &mut World, reporter: &mut Reporter<'_>) -> Option<Kept> {
    if reporter.session.status() != Status::Open {
        return None;
    }
    if states::is_exiting(world) {
        keep_undecided(world);
    }
    // Live entities may have come to refer to the kept ones since the last report.
    reporter.ranking.give(world, reporter.shapes, reporter.session);
    reporter.placing.publish_last_scales(world, reporter.shapes, reporter.session);
    report_survivors(world, reporter);
    let mut departures = world.resource_mut::<Departures>();
    let (fates, order) = (mem::take(&mut departures.fates), mem::take(&mut departures.order));
    departures.indices.clear();
    departures.riders.clear();
    departures.spawned_in_stops.clear();
    let (gone, spared): (Vec<_>, Vec<_>) =
        order.into_iter().partition(|&entity| world.get_entity(entity).is_err());
    // An observer may have taken an entity out of its hierarchy before the despawn reached it.
    for entity in spared {
        world.resource_mut::<Touched>().moved(entity);
    }
    world
        .resource_mut::<stand_ins::Despawned>()
        .0
        .retain(|stand_in| fates.get(stand_in).is_none_or(|&fate| fate == Fate::Undecided));
    let with_fate =
        |fate| gone.iter().filter(|&entity| fates[entity] == fate).copied().map(handle).collect();
    Some(Kept { unloaded: with_fate(Fate::Unloaded), returning: with_fate(Fate::Returns) })
}

/// Whether any entity has been despawned that [`take_kept`] may return.
pub(crate) fn are_any(world: &World) -> bool {
    !world.resource::<Departures>().order.is_empty()
}

/// Forgets the departures of a world that has closed.
pub(crate) fn clear(world: &mut World) {
    world.insert_resource(Departures::default());
    world.insert_resource(stand_ins::Despawned::default());
}

/// Reports the entities that are alive, and leaves those that are gone as the session has them.
fn report_survivors(world: &mut World, reporter: &mut Reporter<'_>) {
    let touched = world.resource::<Touched>();
    // The game may be clearing a world that it has closed.
    if touched.is_fenced() {
        return;
    }
    // The session takes a new entity at an old one's index as proof that the old one is gone.
    let gone = touched.noted().iter().filter(|&&entity| world.get_entity(entity).is_err());
    let gone = HashSet::<u32>::from_iter(gone.map(|entity| entity.index_u32()));
    let notes = world.resource_mut::<Touched>().take_some(|id| !gone.contains(&id.index_u32()));
    entities::report_notes(world, reporter, notes);
    sweeps::sweep_fields(world, reporter);
}
