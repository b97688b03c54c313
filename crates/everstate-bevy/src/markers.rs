//! The components that say what is done with an entity.

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use everstate::ClientId;

/// This entity's `#[persist]` fields are saved, and it is restored when its world opens.
///
/// Despawning it, or removing this marker, deletes its record. To take it out of the world and keep
/// the record, [unload](crate::EverstateEntityCommands::unload) it. A component can require the
/// marker, with `#[require(Persistent)]`.
#[derive(Component, Debug, Clone, Copy, Default)]
#[require(Life)]
pub struct Persistent;

/// This persistent entity is restored only when it is [loaded](crate::EverstateCommands::load) by its key, as a player's
/// is, and not with its container. [Letters](crate::letters) and [reads](crate::read) reach it meanwhile.
#[derive(Component, crate::Stateful, Debug, Clone, Copy, Default)]
#[require(Persistent, crate::place::Cargo)]
#[stateful(name = "everstate:OnRequest", explicit, crate = crate)]
#[persist]
pub struct OnRequest;

/// This entity's `#[sync]` fields are sent to clients. Each client's copy has the marker too.
#[derive(Component, Debug, Clone, Copy, Default)]
#[require(Life)]
pub struct Replicated;

/// The client that owns this entity. A server or a host inserts it; clients never have it.
///
/// The entity's parts have the same owner, unless they have their own. Its [cargo](crate::place::Cargo)
/// does not. The component is not saved or cloned, and it is removed when that client leaves.
#[derive(Component, Debug, Clone, Copy, PartialEq, Eq)]
#[component(immutable, clone_behavior = Ignore)]
pub struct Owner(pub ClientId);

/// The player in this process owns this entity. The plugin keeps it up to date, on clients and hosts.
#[derive(Component, Debug, Clone, Copy)]
#[component(clone_behavior = Ignore)]
#[non_exhaustive]
pub struct Owned;

/// This empty entity stands in for one that exists but is not here, such as a player who is offline.
///
/// The stand-in becomes that entity when it arrives, so references to it stay right. It is despawned once
/// no tracked field refers to it.
///
/// On a server or a host, a persisted component or a persistent child that the stand-in is given goes to the real
/// entity, as a [letter](crate::letters) does. Despawning the stand-in despawns the real entity.
#[derive(Component, Debug, Clone, Copy)]
#[component(clone_behavior = Ignore)]
#[non_exhaustive]
pub struct Absent;

/// The stand-ins that the plugin has emptied in this frame and the last, and that `RemovedComponents` thus still lists.
#[derive(Resource, Default)]
pub(crate) struct Vacated([bevy_ecs::entity::EntityHashSet; 2]);

impl Vacated {
    pub(crate) fn note(&mut self, entity: Entity) {
        self.0[0].insert(entity);
    }

    pub(crate) fn contains(&self, entity: Entity) -> bool {
        self.0.iter().any(|set| set.contains(&entity))
    }

    pub(crate) fn end_frame(mut vacated: ResMut<'_, Self>) {
        vacated.0.swap(0, 1);
        vacated.0[0].clear();
    }
}

/// This entity is no longer tracked, and nothing that happens to it is saved or sent.
///
/// A world's entities get it when the world closes, and any that are left are despawned when the
/// next one opens. An entity that is unloaded, or that leaves a client's view, has it while its
/// components are being removed, so an `On<Remove<T>>` observer can tell that from a deletion.
#[derive(Component, Debug, Clone, Copy)]
#[component(clone_behavior = Ignore)]
#[non_exhaustive]
pub struct Detached;

/// An entity's stage in its lifecycle. Every entity that the plugin may have to sweep has this component.
#[derive(Component, Debug, Default, Clone, Copy, PartialEq, Eq)]
#[component(clone_behavior = Ignore, on_discard = on_life_ended)]
pub(crate) enum Life {
    /// Marked, and no part of the open world yet.
    #[default]
    Outside,
    /// Part of the open world, with its start events still to come.
    Arriving,
    Started {
        is_owned: bool,
    },
    /// The entity's stop events have run, and it is about to leave.
    Stopped,
    /// The entity contains a resource, and has no events.
    Resource,
}

impl Life {
    pub(crate) fn is_in_world(self) -> bool {
        !matches!(self, Self::Outside | Self::Resource)
    }

    /// Changes an entity's stage without counting as a touch.
    pub(crate) fn set(world: &mut World, entity: Entity, life: Self) {
        if let Some(mut current) = world.get_mut::<Self>(entity) {
            *current = life;
        }
    }

    /// Runs an entity's stop events, if it has started, and changes its stage.
    pub(crate) fn stop(world: &mut World, entity: Entity, next: Self) {
        (world.resource::<StopEvents>().in_place)(world, entity, next);
    }
}

/// The functions that run an entity's stop events. `frame` sets them, for code that cannot import `notify`.
#[derive(Resource, Clone, Copy)]
pub(crate) struct StopEvents {
    /// For an entity that stays in Bevy's world, and goes on to the given stage.
    pub(crate) in_place: fn(&mut World, Entity, Life),
    /// For a started entity that is being despawned, with whether it is owned.
    pub(crate) in_despawn: fn(&mut DeferredWorld<'_>, Entity, bool),
}

/// A despawn cannot wait for the tick: its stop events have to run while the components are there.
///
/// This is a hook, since an event that is triggered inside one observer has Bevy run the other observers
/// of that removal once for each component that they name.
fn on_life_ended(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    if let Some(&Life::Started { is_owned }) = world.get(entity) {
        (world.resource::<StopEvents>().in_despawn)(&mut world, entity, is_owned);
    }
}

pub(crate) fn mark_owned(world: &mut World, entity: Entity, is_owned: bool) {
    match world.get_entity_mut(entity) {
        Ok(mut entity) if is_owned => _ = entity.insert_if_new(Owned),
        Ok(mut entity) => _ = entity.remove::<Owned>(),
        Err(_) => {}
    }
}
