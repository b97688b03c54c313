//! Where entities are: scopes, containers, carriers and scenes.
//!
//! A world with none of these is all in its [root](Container::root) container, which is always loaded.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use everstate::record::Record;
pub use everstate::{
    place::{Chunk, Container, MAX_NAME_SIZE, NameError, ParseChunkError, Places, Pose},
    session::{LoadProgress, Selection},
};

use crate::{LoadError, Persistent, Scope, Unreadable, evolution::Note};

/// The container that this persistent entity is put in, within its [`Scope`].
///
/// An entity with none is in the chunk at its [pose](crate::TrackApp::place_by), if the world has
/// [chunks](Places::chunks), and else in the root of its scope. A child is wherever its root is.
#[derive(Component, Debug, Clone)]
#[component(immutable)]
pub struct InContainer(pub(crate) Container);

impl InContainer {
    /// Puts an entity in the [named](Container::named) container.
    pub fn named(name: &str) -> Self {
        Self(Container::named(name))
    }

    /// Puts an entity in the [runtime](Container::runtime) container with this number.
    pub fn runtime(number: u64) -> Self {
        Self(Container::runtime(number))
    }

    /// Puts an entity in this very container, in its scope, whatever its pose.
    pub fn of(container: &Container) -> (Self, Scope) {
        (Self(container.clone()), Scope::new(container.scope()))
    }

    /// Puts an entity in this chunk, whatever its pose.
    pub fn chunk(chunk: Chunk) -> Self {
        Self(Container::chunk(chunk))
    }
}

/// The scope makes no difference.
impl PartialEq for InContainer {
    fn eq(&self, other: &Self) -> bool {
        self.0.in_scope("") == other.0.in_scope("")
    }
}

impl Eq for InContainer {}

/// This entity's parent only carries it: it is saved against that carrier and moves with it, and is set
/// down in its place when it is despawned. Any other child is a part, and ends with its parent. Only a
/// despawn of the cargo itself deletes it.
///
/// A player's entity gets this by itself.
#[derive(Component, Debug, Clone, Copy, Default)]
#[require(Persistent)]
pub struct Cargo;

/// The level places this entity, under an id that is not 0 and that no other in its scope has.
///
/// A scene entity is never spawned from its record. It is `Disabled` until its container is loaded and it
/// has been given its saved state, and again when that container unloads. If it was once despawned in play,
/// it is despawned instead. Its descendants are disabled and enabled with it. Spawn it on the server only.
///
/// If the entity loses this component, or is made the child of a persistent entity that has none, it goes
/// on as an ordinary entity, and the one that the level places counts as despawned.
#[derive(Component, Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[component(immutable, clone_behavior = Ignore)]
#[require(Persistent)]
pub struct SceneId(pub u32);

/// A flag for the game's own use that is saved with the entity, as its record's `server_driven`.
#[derive(Component, Debug, Clone, Copy, Default)]
pub struct ServerDriven;

/// A container's entities are in the world. This event comes once each time that a container loads, even an
/// empty one, so spawn its scene entities here.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct ContainerLoaded {
    /// The container.
    pub container: Container,
    /// How many records were restored. The root container's count includes the resources.
    pub restored: usize,
    /// The entities that were restored, with each parent before its children.
    pub entities: Vec<Entity>,
    /// The key of each record that is left in the store, and why.
    pub unreadable: Vec<(String, Unreadable)>,
    /// What was defaulted, converted, migrated, kept, dropped or left dangling.
    pub notes: Vec<Note>,
    /// How long the container was out of play, by the [world's clock](crate::Everstate::world_time).
    pub away: std::time::Duration,
}

/// A container's entities have left this process, to the store or to another worker.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct ContainerUnloaded {
    /// The container.
    pub container: Container,
}

/// A container cannot be loaded, or the world has closed before it could be retired. If the store is the
/// cause, it is tried again with no further event for as long as it is needed.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct ContainerFailed {
    /// The container.
    pub container: Container,
    /// Why.
    pub error: LoadError,
}

/// A scope or a container has been retired, and that is durable.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct Retired {
    /// The container, or the root of the scope.
    pub container: Container,
}

/// An entity is not where it was, since that place is gone. An observer can move it.
///
/// The entity is in the public world with the pose that it had. If its carrier only failed to load, it is beside that
/// carrier instead. The event also comes when a saved pose is not finite: the entity is then at its container's origin.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct Displaced {
    /// The entity.
    pub entity: Entity,
}

/// An entity has left for a container that this worker does not hold, with its parts and its cargo.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct HandedOver {
    /// Its key.
    pub key: String,
    /// The container.
    pub container: Container,
}

/// This worker has [handed over](crate::EverstateCommands::drain) all that it can, and can close.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct Drained;

/// A page of the records that [`read_records`](crate::EverstateCommands::read_records) asked for.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct RecordsRead {
    /// What was asked for.
    pub selection: Arc<Selection>,
    /// At most 1,024 records, in the order of their keys.
    pub records: Vec<Record>,
    /// Whether there are no more.
    pub is_last: bool,
}

/// The answer to [`count_records`](crate::EverstateCommands::count_records).
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct RecordsCounted {
    /// What was asked for.
    pub selection: Arc<Selection>,
    /// How many there are.
    pub count: u64,
}

/// Records cannot be read or counted, and no more of them come.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct ReadFailed {
    /// What was asked for.
    pub selection: Arc<Selection>,
    /// Why.
    pub error: LoadError,
}
