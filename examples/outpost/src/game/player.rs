//! Players: each is loaded when they join, and saved and unloaded when they leave.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Controls, Journal, Land, Position, Purse};
use crate::text;

/// The most characters in a name.
pub const MAX_NAME_LENGTH: usize = 64;

pub(super) const KEY_PREFIX: &str = "player:";

/// Someone who plays. Their record is `player:NAME`.
#[derive(Component, Stateful, Default, Debug)]
#[require(Position, Purse, Controls, Journal, Voice)]
pub struct Player {
    /// The name that the player logged in with.
    #[persist]
    #[sync]
    pub name: String,
    /// All the coins that they have ever taken, or had by post.
    #[persist]
    #[sync(event = Took(old, new))]
    pub taken: u64,
    /// All the coins that they have ever given or posted.
    #[persist]
    #[sync(event = Gave(old, new))]
    pub given: u64,
}

/// Keeps a player from flooding the chat. It is not tracked, so only the server's copy counts.
#[derive(Component, Default)]
pub(super) struct Voice {
    /// Ticks until the player's full burst is available again.
    pub(super) debt: u32,
}

/// Why a text cannot be a player's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// The name is empty, or only white space.
    #[error("a name cannot be blank")]
    Blank,
    /// The name has this many characters, which is over the limit.
    #[error("a name has at most {MAX_NAME_LENGTH} characters, and this one has {0}")]
    TooLong(usize),
    /// The name contains this character, which is not safe to show.
    #[error("a name cannot hold the control character {}", .0.escape_default())]
    Control(char),
}

/// Checks that a text can be a player's name.
///
/// # Errors
///
/// Fails if it is blank, too long or not safe to show.
pub fn check_name(name: &str) -> Result<(), NameError> {
    match (name.chars().count(), name.chars().find(|&letter| text::is_unsafe(letter))) {
        (_, Some(character)) => Err(NameError::Control(character)),
        (length, _) if length > MAX_NAME_LENGTH => Err(NameError::TooLong(length)),
        _ if name.trim().is_empty() => Err(NameError::Blank),
        _ => Ok(()),
    }
}

/// Everyone who is playing on this server. A client has the entities of only those who are near.
#[derive(Resource, Stateful, Default, Debug)]
pub struct Roster {
    /// The players' names, in the order in which they joined. Only insertions and removals are sent.
    #[sync(item_event = RosterChanged)]
    pub names: Vec<String>,
}

/// A client that is refused here is sent nothing of the world. Everstate checks that the client owns the name:
/// each name belongs to the first player's key that uses it.
pub(super) fn check_login(asked: On<LoginRequested>, mut commands: Commands) {
    match check_name(&asked.login) {
        Ok(()) => commands.admit_by_key(asked.client),
        Err(error) => commands.refuse(asked.client, error.to_string()),
    }
}

/// A host's own player comes through here too, without a login.
pub(super) fn load(joined: On<ClientConnected>, land: Res<Land>, mut commands: Commands) {
    ask_for(joined.client, &joined.account, &land, &mut commands);
}

/// If the player is in another worker's chunk, the client is redirected to that worker, which loads them.
fn ask_for(client: ClientId, name: &str, land: &Land, commands: &mut Commands) {
    let newcomer = Player { name: name.to_owned(), ..Player::default() };
    let at = Position::from(land.arrivals());
    commands.load_player(client, format!("{KEY_PREFIX}{name}"), (newcomer, at));
}

/// A record that cannot be read may contain coins, so its player is refused instead of starting anew. If the
/// store is down, a remote client's load is retried.
pub(super) fn handle_load_failure(failed: On<LoadFailed>, land: Res<Land>, mut commands: Commands) {
    let (Some(client), key) = (failed.client, &failed.key) else { return };
    match (&failed.error, key.strip_prefix(KEY_PREFIX)) {
        (LoadError::Elsewhere(_), _) => {}
        (LoadError::Store(_), Some(name)) if client != ClientId::LOCAL => {
            ask_for(client, name, &land, &mut commands);
        }
        (error, _) => commands.disconnect(client, format!("{key} cannot be loaded: {error}")),
    }
}

pub(super) fn add_to_roster(
    started: On<StartServer>,
    players: Query<&Player>,
    mut roster: ResMut<Roster>,
) {
    if let Ok(player) = players.get(started.entity) {
        roster.names.push(player.name.clone());
    }
}

pub(super) fn remove_from_roster(
    stopped: On<StopServer>,
    players: Query<&Player>,
    mut roster: ResMut<Roster>,
) {
    if let Ok(player) = players.get(stopped.entity) {
        roster.names.retain(|name| *name != player.name);
    }
}
