//! Sends what the game does to stand-ins on to the entities that they stand for.

use bevy_ecs::{
    component::ComponentId, entity::EntityHashSet, prelude::*, relationship::RelationshipAccessor,
    world::DeferredWorld,
};
use everstate::session;

use super::Reporter;
use crate::{
    Absent, Detached, Everstate, Persistent, Replicated,
    ecs::{
        raw,
        relation::{Relations, nearest_below},
        shape::{ChildOrder, RelationOrder, SavedScale},
        states,
        touched::Touched,
        with_entity,
    },
    engine::handle,
    markers::{Life, Vacated},
    place::Cargo,
};

/// The stand-ins that the game has despawned, and whose entities may have to be.
#[derive(Resource, Default)]
pub(super) struct Despawned(pub(super) EntityHashSet);

/// Why the despawn of a stand-in may not be meant for its entity.
fn doubt(world: &World, stand_in: Entity) -> Option<&'static str> {
    let mut targets = raw::linked_targets(world, world.entity(stand_in));
    if targets.any(|target| world.get_entity(target).is_err()) {
        return Some("it has gone with an entity that only the stand-in was attached to");
    }
    let is_new = world.resource::<Vacated>().contains(stand_in);
    is_new.then_some("it has only just lost its components, so this is taken for a clean-up")
}

pub(super) fn install(world: &mut World) {
    world.init_resource::<Despawned>();
    world.init_resource::<Vacated>();
    // The plugin clears a stand-in before it despawns one, so only the game's despawns come here.
    world.add_observer(|on: On<'_, '_, Despawn<Absent>>, mut world: DeferredWorld<'_>| {
        let everstate = world.resource::<Everstate>();
        if !everstate.role.is_some_and(everstate::Role::is_authority)
            || world.resource::<Touched>().is_fenced()
        {
            return;
        }
        if let Some(reason) = doubt(&world, on.entity) {
            let key = everstate.key(on.entity).unwrap_or_default();
            return tracing::warn!("{key:?} is kept though its stand-in is despawned: {reason}");
        }
        // A despawn in a change of state may turn out to be the clearing of a world that closes.
        let forward = |open: &mut crate::open_world::OpenWorld| {
            open.session.letters().map(|mut letters| letters.forward_despawn(handle(on.entity)))
        };
        if states::is_changing(&world) || everstate.shared.with(forward).is_none() {
            world.resource_mut::<Despawned>().0.insert(on.entity);
        }
    });
}

/// Called before an entity that is gone is untracked.
pub(super) fn report_gone(world: &mut World, reporter: &mut Reporter<'_>, entity: Entity) {
    if !world.resource::<Despawned>().0.is_empty()
        && world.resource_mut::<Despawned>().0.remove(&entity)
        && let Some(mut letters) = reporter.session.letters()
    {
        letters.forward_despawn(handle(entity));
    }
}

/// The stand-ins whose archetypes pass a test. Most have nothing but `Absent` and `Life`.
fn stand_ins(
    world: &World,
    is_chosen: impl Fn(&bevy_ecs::archetype::Archetype) -> bool,
) -> Vec<Entity> {
    let archetypes = world
        .component_id::<Absent>()
        .and_then(|absent| world.archetypes().component_index().get(&absent));
    let archetypes =
        archetypes.into_iter().flat_map(|all| all.keys()).map(|&id| &world.archetypes()[id]);
    let chosen = archetypes.filter(|archetype| {
        archetype.component_count() > 2 && !archetype.is_empty() && is_chosen(archetype)
    });
    let mut all =
        Vec::from_iter(chosen.flat_map(|archetype| archetype.entities()).map(|found| found.id()));
    all.sort();
    all
}

/// Takes the saved components off each stand-in, and sends them. While the mailbox is full they stay.
pub(crate) fn forward_components(world: &mut World, reporter: &mut Reporter<'_>) {
    if !reporter.session.letters().is_some_and(|mut letters| letters.can_forward()) {
        return;
    }
    // Bevy and the plugin keep these themselves.
    let own = [
        world.component_id::<ChildOrder>(),
        world.component_id::<RelationOrder>(),
        world.component_id::<SavedScale>(),
    ];
    let info = |world: &World, id: ComponentId| world.components().get_info(id).cloned();
    let is_list = |world: &World, id| {
        let accessor =
            world.components().get_info(id).and_then(|info| info.relationship_accessor());
        matches!(accessor, Some(RelationshipAccessor::RelationshipTarget { .. }))
    };
    let tracked = |world: &World, id| {
        reporter.shapes.tracked_id(id).filter(|_| !own.contains(&Some(id)) && !is_list(world, id))
    };
    for stand_in in stand_ins(world, |archetype| {
        archetype.iter_components().any(|id| tracked(world, id).is_some())
    }) {
        let Ok(found) = world.get_entity(stand_in) else { continue };
        let present = Vec::from_iter(found.archetype().iter_components());
        let requirers = Vec::from_iter(present.iter().filter_map(|&id| info(world, id)));
        let is_required = |id| {
            requirers
                .iter()
                .any(|info| info.required_components().iter_ids().any(|required| required == id))
        };
        let mut all = Vec::from_iter(
            present.iter().filter_map(|&id| Some((!is_required(id), id, tracked(world, id)?))),
        );
        // The real entity gets the required ones first, or Bevy would give it their defaults.
        all.sort();
        let Some(mut letters) = reporter.session.letters() else { return };
        all.retain(|&(is_asked_for, _, id)| {
            reporter.component_fns[id.index()].forward(found, &mut letters, !is_asked_for)
        });
        if !all.is_empty() {
            let sent = Vec::from_iter(all.into_iter().map(|(_, id, _)| id));
            with_entity(world, stand_in, |stand_in| {
                _ = stand_in.insert(Detached).remove_by_ids(&sent)
            });
            // What an observer has inserted in answer to the removal is not for the real entity.
            with_entity(world, stand_in, |stand_in| {
                let added =
                    stand_in.archetype().iter_components().filter(|id| !present.contains(id));
                let added = Vec::from_iter(added);
                stand_in.remove_by_ids(&added).remove::<(Persistent, Replicated)>();
            });
            world.resource_mut::<Vacated>().note(stand_in);
        }
    }
}

/// The saved relationships by which an entity is a part.
pub(crate) fn links(
    world: &World,
    entity: Entity,
    tracked_id: impl Fn(ComponentId) -> Option<session::ComponentId>,
) -> Vec<session::ComponentId> {
    let linked =
        world.resource::<Relations>().0.iter().filter(|own| own.relation.is_linked && own.is_saved);
    let present = linked.filter(|own| world.entity(entity).contains_id(own.component));
    present.filter_map(|own| tracked_id(own.component)).collect()
}

/// Has the coming tick send the persistent children and other parts of each stand-in. While the mailbox is full they stay.
pub(crate) fn forward_children(world: &mut World, reporter: &mut Reporter<'_>) {
    let Some(mut letters) = reporter.session.letters() else { return };
    let (relations, children) = (world.resource::<Relations>(), world.component_id::<Children>());
    let lists = || {
        relations
            .0
            .iter()
            .filter(|own| own.relation.is_linked && own.is_saved)
            .map(|own| own.list)
            .chain(children)
    };
    let is_tracked = |entity| world.get::<Life>(entity).is_some_and(|life| life.is_in_world());
    for stand_in in stand_ins(world, |archetype| lists().any(|list| archetype.contains(list))) {
        let children =
            nearest_below(world, stand_in, is_tracked).into_iter().map(|child| (child, Vec::new()));
        let sources = relations.linked_sources(world.entity(stand_in));
        let parts =
            sources.filter(|&source| is_tracked(source) && world.get::<Cargo>(source).is_none());
        let parts =
            parts.map(|part| (part, links(world, part, |id| reporter.shapes.tracked_id(id))));
        for (part, links) in children.chain(parts.filter(|(_, links)| links.len() == 1)) {
            if letters.can_forward() && world.get::<Persistent>(part).is_some() {
                letters.forward_child(handle(stand_in), handle(part), links);
            }
        }
    }
}
