//! Turns what a player does into their [`Walk`] and their orders.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::feed::Feed;
use crate::game::{Controls, Deal, HANDFUL, Land, Position, REACH, Stash, Travel, Walk};

/// How far the goal can run ahead of a player whose key is held down, in tiles.
const LEAD: f32 = 3.0;

/// Something that the person at the keyboard does.
#[derive(Event, Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Walks one tile.
    Step {
        /// 1 for east, or -1 for west.
        east: i16,
        /// 1 for south, or -1 for north.
        south: i16,
    },
    /// Takes a handful of coins from the nearest chest or cart.
    Take,
    /// Gives a handful of coins to the nearest chest or cart.
    Give,
    /// Jumps to the next village.
    Travel,
    /// Starts a line of chat, or sends it.
    Enter,
    /// Adds a character to the line of chat.
    Type(char),
    /// Deletes the last character of the line of chat.
    Erase,
    /// Opens or closes the help.
    ToggleHelp,
    /// Closes the help, and discards the line of chat.
    Cancel,
}

pub(super) fn act(
    action: On<Action>,
    me: Single<(&mut Controls, &Position), With<Owned>>,
    stashes: Query<(Entity, &Position), Stash>,
    (land, everstate): (Res<Land>, Res<Everstate>),
    mut walk: ResMut<LocalInput<Walk>>,
    mut feed: ResMut<Feed>,
    mut commands: Commands,
) {
    if !everstate.is_connected() {
        return;
    }
    let (mut controls, &at) = me.into_inner();
    let deal = match *action {
        Action::Step { east, south } => {
            let from = walk
                .next_goal()
                .or(controls.goal)
                .filter(|&goal| at.distance(goal) <= LEAD)
                .unwrap_or(at.tile());
            let goal = from.offset(east, south);
            if land.terrain(goal).is_walkable() && at.distance(goal) <= LEAD {
                walk.to(goal);
            }
            return;
        }
        Action::Take => Deal::Take(HANDFUL),
        Action::Give => Deal::Give(HANDFUL),
        Action::Travel => {
            return commands.send(To::Server, Travel { village: Land::next_village(at.tile()) });
        }
        _ => return,
    };
    match nearest_in_reach(at, stashes) {
        Some(stash) => controls.place_order(stash, deal),
        None => feed.hint("No chest or cart in reach"),
    }
}

pub(super) fn nearest_in_reach(
    at: Position,
    stashes: Query<(Entity, &Position), Stash>,
) -> Option<Entity> {
    let distances = stashes.iter().map(|(stash, &there)| (stash, at.distance(there)));
    let in_reach = distances.filter(|&(_, distance)| distance <= REACH);
    in_reach.min_by(|one, other| one.1.total_cmp(&other.1)).map(|(stash, _)| stash)
}
