//! The game that every library runs: its components, its input script and its simulation.

use std::time::Duration;

use bevy::{prelude::*, time::TimeUpdateStrategy};
use everstate_bevy::{Stateful, Value};
use serde::{Deserialize, Serialize};

pub(crate) const STEPS_PER_SECOND: u32 = 60;
pub(crate) const STEP: Duration = Duration::from_nanos(1_000_000_000 / STEPS_PER_SECOND as u64);
const STEP_SECONDS: f32 = 1.0 / STEPS_PER_SECOND as f32;

/// The server sends state once in this many steps.
pub(crate) const STEPS_PER_SEND: u32 = 2;

/// How many steps a rollback should replay. Each library sets its link's delay to match.
pub(crate) const REPLAYED_STEPS: u32 = 10;

pub(crate) const ENTITIES: usize = 10_000;

/// How many of the entities have [`Moving`]. The first of them is the [`Player`].
pub(crate) const PREDICTED_ENTITIES: usize = 100;

const STEPS_PER_TURN: u32 = 15;
const STEPS_PER_SHOT: u32 = 30;
const STEPS_FIRING: u32 = 3;

/// The directions do not cancel out, so a player that was steered never ends where it began.
const WALK_DIRECTIONS: [Vec2; 4] = [Vec2::X, Vec2::Y, Vec2::NEG_X, Vec2::new(0.6, -0.8)];

const WALK_SPEED: f32 = 5.0;
const FIRING_SPEED: f32 = 2.5;

/// The nudge is vertical and walking is horizontal, so the checks can tell them apart.
const NUDGE: Vec3 = Vec3::new(0.0, 0.25, 0.0);

#[derive(Component, Stateful, Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[sync(predict)]
pub(crate) struct Body {
    pub(crate) position: Vec3,
    pub(crate) velocity: Vec3,
}

impl Body {
    /// The body that the entity with this index is spawned with.
    pub(crate) fn initial(index: usize) -> Self {
        let position = Vec3::new((index % 100) as f32, 0.0, (index / 100) as f32);
        let velocity = if (1..PREDICTED_ENTITIES).contains(&index) {
            Vec3::new(1.0, 0.0, index as f32 * 0.01)
        } else {
            Vec3::ZERO
        };
        Self { position, velocity }
    }

    /// Firing slows the player, so a lost `fire` shows in its position.
    pub(crate) fn steer(&mut self, keys: Keys) {
        let speed = if keys.fire { FIRING_SPEED } else { WALK_SPEED };
        self.velocity = Vec3::new(keys.walk.x, 0.0, keys.walk.y) * speed;
    }
}

/// Marks an entity that the simulation visits and the client predicts.
#[derive(Component, Stateful, Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[sync]
pub(crate) struct Moving;

/// Marks the entity that [`Keys`] steer.
#[derive(Component, Stateful, Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[sync]
pub(crate) struct Player;

#[derive(Value, Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, Reflect)]
pub(crate) struct Keys {
    pub(crate) walk: Vec2,
    pub(crate) fire: bool,
}

/// What the server and the player do. Both apps have this resource.
#[derive(Resource, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Scenario {
    /// The player follows the script, and every prediction is right.
    Steady,
    /// The player follows the script, and the server nudges each [`Moving`] entity before a send.
    Nudged,
    /// The player presses nothing, so its position on the client can be compared with the server's.
    Resting,
}

impl Scenario {
    /// The keys that the player holds in this step.
    pub(crate) fn keys(self, step: u32) -> Keys {
        if self == Self::Resting {
            return Keys::default();
        }
        Keys {
            walk: WALK_DIRECTIONS[(step / STEPS_PER_TURN) as usize % WALK_DIRECTIONS.len()],
            fire: step % STEPS_PER_SHOT < STEPS_FIRING,
        }
    }
}

/// An app without a networking library, in which each update takes one step of virtual time.
pub(crate) fn headless_app(scenario: Scenario) -> App {
    let mut app = App::new();
    app.add_plugins(MinimalPlugins)
        .insert_resource(TimeUpdateStrategy::ManualDuration(STEP))
        .insert_resource(Time::<Fixed>::from_duration(STEP))
        .insert_resource(scenario);
    app
}

/// The simulation. The server and the client run it once a step, after [`Body::steer`].
pub(crate) fn move_bodies(mut bodies: Query<&mut Body, With<Moving>>) {
    for mut body in &mut bodies {
        let velocity = body.velocity;
        body.position += velocity * STEP_SECONDS;
    }
}

/// The change that a client cannot predict. The server runs it once a step, after [`move_bodies`].
pub(crate) fn nudge_bodies(
    scenario: Res<Scenario>,
    mut step: Local<u32>,
    mut bodies: Query<&mut Body, With<Moving>>,
) {
    *step += 1;
    if *scenario == Scenario::Nudged && step.is_multiple_of(STEPS_PER_SEND) {
        for mut body in &mut bodies {
            body.position += NUDGE;
        }
    }
}
