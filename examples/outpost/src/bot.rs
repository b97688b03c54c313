//! A player that plays by itself, through the same [`Walk`] and [`Controls`] as a person.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use crate::game::{Controls, Deal, HANDFUL, Land, Position, Purse, REACH, Stash, Travel, Walk};

/// How far a bot looks for its next chest or cart, in tiles.
const SIGHT: f32 = 14.0;
/// A bot gives up on a target after this many ticks, since there may be a lake in between.
const PATIENCE: u32 = 60;
/// How many ticks a bot waits after a deal.
const PAUSE: u32 = 6;
/// A bot travels to another village after one deal in this many.
const DEALS_PER_VILLAGE: u32 = 20;
/// A bot also travels after one target in this many that it gives up on, since it may be cut off from all of them.
const FAILURES_PER_VILLAGE: u32 = 2;

/// Makes this process's player walk from chest to cart, taking and giving, and travel now and then.
#[derive(Debug)]
pub struct BotPlugin;

impl Plugin for BotPlugin {
    fn build(&self, app: &mut App) {
        app.add_systems(Update, play.run_if(on_tick).run_if(is_connected));
    }
}

fn is_connected(everstate: Res<Everstate>) -> bool {
    everstate.is_connected()
}

#[derive(Default)]
struct Plan {
    /// The chest or cart that the bot is walking to, or `None` while it pauses.
    stash: Option<Entity>,
    ticks_left: u32,
    has_just_taken: bool,
    is_restless: bool,
}

fn play(
    me: Single<(&mut Controls, &Position, &Purse), With<Owned>>,
    stashes: Query<(Entity, &Position), Stash>,
    land: Res<Land>,
    mut walk: ResMut<LocalInput<Walk>>,
    mut plan: Local<Plan>,
    mut commands: Commands,
) {
    let (mut controls, at, purse) = me.into_inner();
    if plan.ticks_left == 0 && plan.is_restless {
        let village = fastrand::usize(..land.squares().len().max(1)) as u8;
        commands.send(To::Server, Travel { village });
        // Wait for the new surroundings to be replicated before choosing a target.
        *plan = Plan { stash: None, ticks_left: 2 * PAUSE, is_restless: false, ..*plan };
    } else if plan.ticks_left == 0 {
        let in_sight = stashes.iter().filter(|&(_, &stash)| at.distance(stash) < SIGHT);
        plan.stash = fastrand::choice(in_sight.collect::<Vec<_>>()).map(|(stash, _)| stash);
        let leaves_if_it_fails = plan.stash.is_none() || fastrand::u32(..FAILURES_PER_VILLAGE) == 0;
        (plan.ticks_left, plan.is_restless) = (PATIENCE, leaves_if_it_fails);
    }
    plan.ticks_left -= 1;

    let Some((stash, &goal)) = plan.stash.and_then(|stash| stashes.get(stash).ok()) else { return };
    if controls.goal != Some(goal.tile()) {
        walk.to(goal.tile());
    }
    // An order does not wait for its step as an input does, so it can find the player a tile further back.
    if at.distance(goal) <= REACH - 1.0 {
        // Give a share of the purse, so that it neither empties nor grows without end.
        let deal = match plan.has_just_taken {
            true => Deal::Give(purse.coins() / 3),
            false => Deal::Take(fastrand::u32(HANDFUL / 2..=HANDFUL)),
        };
        controls.place_order(stash, deal);
        *plan = Plan {
            stash: None,
            ticks_left: PAUSE,
            has_just_taken: !plan.has_just_taken,
            is_restless: fastrand::u32(..DEALS_PER_VILLAGE) == 0,
        };
    }
}
