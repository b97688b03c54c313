//! Players: each is loaded when they join, and saved and unloaded when they leave.

use std::collections::HashMap;

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Controls, Land, Position, Purse};
use crate::text;

const MAX_NAME_LENGTH: usize = 64;

/// Someone who plays. Their record is `player:NAME`.
#[derive(Component, Stateful, Default, Debug)]
#[require(Position, Purse, Controls)]
pub struct Player {
    /// What they joined as.
    #[persist]
    #[sync]
    pub name: String,
    /// All the coins that they have ever taken.
    #[persist]
    #[sync(event = Took(old, new))]
    pub taken: u64,
    /// All the coins that they have ever given.
    #[persist]
    #[sync(event = Gave(old, new))]
    pub given: u64,
}

/// Why a text cannot be a player's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// It has nothing to see.
    #[error("a name cannot be blank")]
    Blank,
    /// It has this many characters.
    #[error("a name has at most {MAX_NAME_LENGTH} characters, and this one has {0}")]
    TooLong(usize),
    /// It has this character.
    #[error("a name cannot hold the control character {}", .0.escape_default())]
    Control(char),
}

/// Checks that a text can be a player's name.
///
/// # Errors
///
/// Fails if it is blank, too long or not safe to show.
pub fn check_name(name: &str) -> Result<(), NameError> {
    match (name.chars().count(), name.chars().find(|&it| text::is_unsafe(it))) {
        (_, Some(character)) => Err(NameError::Control(character)),
        (length, _) if length > MAX_NAME_LENGTH => Err(NameError::TooLong(length)),
        _ if name.trim().is_empty() => Err(NameError::Blank),
        _ => Ok(()),
    }
}

/// The client that is playing under each name.
#[derive(Resource, Default)]
pub(super) struct Roster(HashMap<String, ClientId>);

/// A host's own player comes through here too. There are no passwords: a login is just a name.
pub(super) fn admit(
    joined: On<ClientConnected>,
    land: Res<Land>,
    mut roster: ResMut<Roster>,
    mut commands: Commands,
) {
    let (client, name) = (joined.client, &joined.account);
    if let Err(error) = check_name(name) {
        return commands.disconnect(client, error.to_string());
    }
    if client != ClientId::LOCAL && roster.0.get(name) == Some(&ClientId::LOCAL) {
        return commands.disconnect(client, format!("{name} is the host; choose another name"));
    }
    if let Some(earlier) = roster.0.insert(name.clone(), client) {
        commands.disconnect(earlier, format!("{name} has joined from somewhere else"));
    }
    let newcomer = (Player { name: name.clone(), ..Player::default() }, land.arrivals());
    commands.load_player(client, format!("player:{name}"), newcomer);
}

/// A record that cannot be read may hold coins, so its player is refused instead of starting anew.
pub(super) fn turn_away(failed: On<LoadFailed>, mut commands: Commands) {
    if let Some(client) = failed.client {
        commands.disconnect(client, format!("{} cannot be loaded: {}", failed.key, failed.error));
    }
}

pub(super) fn forget(left: On<ClientDisconnected>, mut roster: ResMut<Roster>) {
    roster.0.retain(|_, client| *client != left.client);
}
