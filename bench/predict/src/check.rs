//! Checks that a library did the work of a round.

use bevy::prelude::*;

use crate::{
    game::{FrameReport, Game},
    workload::{
        Body, ENTITIES, Moving, PREDICTED_ENTITIES, Player, REPLAYED_STEPS, STEPS_PER_SECOND,
        STEPS_PER_SEND, Scenario,
    },
};

/// Long enough for the last input to reach the server, and for the server's state to come back.
const RESTING_FRAMES: u32 = STEPS_PER_SECOND;

/// A client that adjusts its clock takes no step, or two steps, in a few frames of a round.
const MOST_UNEVEN_FRAMES: usize = 3;

/// Checks that the frames took one step each, and rolled back as the scenario requires.
pub(crate) fn check_frames(scenario: Scenario, frames: &[FrameReport]) -> Result<(), String> {
    let uneven_frames = frames.iter().filter(|frame| frame.new_steps != 1).count();
    if uneven_frames > MOST_UNEVEN_FRAMES {
        return Err(format!("{uneven_frames} frames did not take exactly one new step"));
    }

    let rollbacks = frames.iter().filter(|frame| frame.replayed_steps > 0).count();
    if scenario != Scenario::Nudged {
        return expect_count("rollbacks", rollbacks, 0);
    }
    expect_count("rollbacks", rollbacks, frames.len() / STEPS_PER_SEND as usize)?;

    let replayed: u32 = frames.iter().map(|frame| frame.replayed_steps).sum();
    let mean = f64::from(replayed) / rollbacks as f64;
    if (mean - f64::from(REPLAYED_STEPS)).abs() > 0.5 {
        return Err(format!("a rollback replayed {mean:.2} steps, expected {REPLAYED_STEPS}"));
    }
    Ok(())
}

/// Brings the player to rest, and checks the client's world against the server's.
pub(crate) fn check_worlds(game: &mut dyn Game) -> Result<(), String> {
    game.server_world().insert_resource(Scenario::Resting);
    game.client_world().insert_resource(Scenario::Resting);
    for _ in 0..RESTING_FRAMES {
        game.frame();
    }

    let client = game.client_world();
    expect_count("entities on the client", count::<Body>(client), ENTITIES)?;
    expect_count("moving entities on the client", count::<Moving>(client), PREDICTED_ENTITIES)?;
    expect_count("predicted entities", game.predicted_count(), PREDICTED_ENTITIES)?;

    let on_server = player_position(game.server_world())?;
    let on_client = player_position(game.client_world())?;
    if on_server.xz() == Body::initial(0).position.xz() {
        return Err("no input moved the server's player".to_owned());
    }
    if on_client != on_server {
        return Err(format!("the player is at {on_client} on the client, expected {on_server}"));
    }
    Ok(())
}

fn count<C: Component>(world: &mut World) -> usize {
    world.query::<&C>().iter(world).count()
}

fn player_position(world: &mut World) -> Result<Vec3, String> {
    let mut players = world.query_filtered::<&Body, With<Player>>();
    players.single(world).map(|body| body.position).map_err(|error| error.to_string())
}

fn expect_count(what: &str, found: usize, expected: usize) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("{found} {what}, expected {expected}")) }
}
