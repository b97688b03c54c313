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
    /// The instance that it is in. The empty name is the public world.
    pub scope: String,
    /// The rooms that it is in.
    pub rooms: Vec<String>,
    /// The rooms that it sees into as a viewer, besides those.
    pub watched_rooms: Vec<String>,
    /// Which of the rules apply to it.
    pub reach: Reach,
    /// Clients that see it, or do not, whatever the rules say.
    pub exceptions: Vec<(ClientId, bool)>,
    /// Accounts that see it, or do not, on any connection. One of `exceptions` overrules these. The empty
    /// name is that of a host's own player who has no login.
    pub accounts: Vec<(String, bool)>,
    /// Whether its owner sees the world from it. A client's player entity is a viewer in any case.
    pub is_viewer: bool,
    /// Whether it is seen as a root is, whatever it is a part of.
    #[doc(hidden)]
    pub is_apart: bool,
    /// Its claim on a client's bandwidth, from 0.001 to 1,000. The usual one is 1.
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
    /// Its scope, its rooms and its distance.
    #[default]
    Usual,
    /// Its scope and its rooms.
    AnyDistance,
    /// None, and everyone sees it.
    Everyone,
    /// None, and nobody sees it.
    Nobody,
}
