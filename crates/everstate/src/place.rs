//! Where an entity is: its container, and its pose there.

mod chunk;
mod container;
mod frame;
mod places;
mod pose;
mod storable;

pub use self::frame::Frame;
pub use self::{
    chunk::{Chunk, ParseChunkError},
    container::{Container, MAX_NAME_SIZE, NameError},
    places::Places,
    pose::Pose,
};
pub(crate) use self::{places::Span, pose::Motion};

/// What a game says about an entity's place, besides its pose.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The container that the entity is put in. The root of a scope leaves the choice to the grid, if there is one
    /// and the entity has a pose. An entity with a persistent ancestor is in that ancestor's container.
    pub container: Container,
    /// Whether the parent only carries the entity, so that the entity outlives it. A player always is cargo.
    pub is_cargo: bool,
    /// A flag that is saved with the entity, and means nothing to a session.
    pub is_server_driven: bool,
    /// Whether the world is kept loaded around the entity while it has an owner, as it is around a player.
    pub is_viewer: bool,
}
