//! What an adapter says about who sees an entity.

use crate::ClientId;

/// Who sees a replicated entity, besides its owner, who always does.
///
/// A client sees an entity if one of its viewers is in the same scope, shares a room with it if it has
/// any, and is in range if it has a position. A child is seen by those who see its parent, and only
/// its rooms, its exceptions and a reach of everyone or nobody make a difference.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Sight {
    /// The instance that the entity is in. The empty name is the public world.
    pub scope: String,
    /// The rooms that the entity is in.
    pub rooms: Vec<String>,
    /// The rooms that the entity sees into as a viewer, besides `rooms`.
    pub watched_rooms: Vec<String>,
    /// Which of the rules apply to the entity.
    pub reach: Reach,
    /// Clients that see the entity (`true`) or do not (`false`), whatever the rules say.
    pub exceptions: Vec<(ClientId, bool)>,
    /// Accounts that see the entity, or do not, on any connection. An entry in `exceptions` overrules these.
    /// The empty name is the account of a host's own player who has no login.
    pub accounts: Vec<(String, bool)>,
    /// Whether the owner sees the world from this entity. A client's player entity is a viewer in any case.
    pub is_viewer: bool,
    /// Whether the rules treat the entity as a root, even if it has a parent.
    #[doc(hidden)]
    pub is_apart: bool,
    /// The entity's weight when a client's bandwidth is short, from 0.001 to 1,000. The default is 1.
    pub priority: f32,
}

impl Default for Sight {
    fn default() -> Self {
        let (scope, rooms, watched_rooms, reach, exceptions, accounts, is_viewer) =
            Default::default();
        Self {
            scope,
            rooms,
            watched_rooms,
            reach,
            exceptions,
            accounts,
            is_viewer,
            is_apart: false,
            priority: 1.0,
        }
    }
}

/// Which of the rules decide who sees an entity.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// The entity's scope, rooms and distance all apply.
    #[default]
    Usual,
    /// The entity's scope and rooms apply, but not its distance.
    AnyDistance,
    /// No rule applies, and everyone sees the entity.
    Everyone,
    /// No rule applies, and nobody sees the entity.
    Nobody,
}
