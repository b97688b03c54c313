//! Going to another village in one jump, and noting each visit in the player's journal.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Controls, Journal, Land, Player, Position, Village, Visit};

/// A jump has the server send new surroundings, so a player can make only one in this many ticks.
const TICKS_PER_JUMP: u8 = 15;

/// From a player to the server: they want to be in this village.
#[derive(Value, NetMessage, Debug, Clone, Copy, PartialEq, Eq)]
pub struct Travel {
    /// The village's index among the [squares](Land::squares). A client has no entity for a distant village.
    pub village: u8,
}

pub(super) fn jump(
    travel: On<FromClient<Travel>>,
    land: Res<Land>,
    mut players: Query<(Entity, &Owner, &mut Position, &mut Controls, &mut Journal)>,
    mut commands: Commands,
) {
    if let Some(gate) = land.gate(travel.message.village)
        && let Some((player, _, mut at, mut controls, mut journal)) =
            players.iter_mut().find(|(_, owner, ..)| owner.0 == travel.client)
        && journal.rest == 0
    {
        (*at, controls.goal, journal.rest) = (gate.into(), None, TICKS_PER_JUMP);
        // Without this, clients would interpolate the player across the map.
        commands.entity(player).teleport();
    }
}

pub(super) fn keep_journals(
    players: Query<(Ref<Position>, &mut Journal), With<Player>>,
    villages: Query<(&Village, &Position)>,
) {
    for (at, mut journal) in players {
        if journal.rest > 0 {
            journal.rest -= 1;
        }
        if at.is_changed()
            && let Some((village, square)) =
                villages.iter().find(|&(_, &square)| at.distance(square) <= Land::CLEARING)
            && !journal.has_visited(square.tile())
        {
            journal.visits.push(Visit { name: village.name.clone(), square: square.tile() });
        }
    }
}
