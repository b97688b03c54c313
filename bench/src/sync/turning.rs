//! The row in which every entity moves and turns, and is sent at a declared precision.

use std::{array, collections::BTreeMap, f32::consts::FRAC_1_SQRT_2};

use bevy::prelude::{App, Component, Quat, Vec3, World};
use everstate_bevy::Stateful;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::{
    ENTITIES, Outcome, RECOVERY, WARM_UP, check, game::Game, library::Library, link::Conditions,
};
use crate::{
    app::TICK,
    row::{Figures, Samples},
    standard::{Change, Label, Plan, Population, Pose},
};

const SEED: u64 = 4;
const CLIENTS: usize = 8;
const TICKS: usize = 301;

/// In metres: how far a position can be from the origin on each axis, its precision, and where the walls are.
const REACH: f32 = 1024.0;
const PRECISION: f64 = 0.002;
const WALL: f32 = 1000.0;

/// The least and the most, in metres and in degrees a second.
const SPEED: [f32; 2] = [2.0, 10.0];
const TURN_RATE: [f32; 2] = [20.0, 120.0];

/// The mean time between an entity's bounces, in seconds.
const BOUNCE_INTERVAL: f32 = 2.0;

#[derive(Component, Stateful, Debug, Default, Clone, Copy, PartialEq)]
#[stateful(explicit)]
pub(super) struct Body {
    #[sync(range = -REACH..=REACH, precision = PRECISION)]
    position: Vec3,
    #[sync(rotation_bits = 10)]
    rotation: Quat,
}

impl Body {
    /// Whether a copy is within half a step, besides the rounding of an `f32`, and within a quarter of a degree.
    fn is_near(self, copy: Self) -> bool {
        let turn = self.rotation.inverse() * copy.rotation;
        self.position.abs_diff_eq(copy.position, PRECISION as f32 / 2.0 + REACH * f32::EPSILON)
            && 2.0 * turn.xyz().length() < 0.25f32.to_radians()
    }
}

/// A body packed by hand for the peer, at the same precision: 20 bits for each coordinate, then which part of the
/// rotation is the largest, and 10 bits for each of the others.
#[derive(Serialize, Deserialize)]
pub(super) struct PackedBody([u8; 12]);

/// The steps of a rotation's part on either side of 0.
const PART_STEPS: f32 = 511.0;

impl From<Body> for PackedBody {
    fn from(Body { position, rotation }: Body) -> Self {
        let parts = rotation.to_array();
        let largest =
            (0..4).max_by(|&a, &b| parts[a].abs().total_cmp(&parts[b].abs())).unwrap_or(3);
        let mut bits = 0;
        for index in (0..4).rev().filter(|&index| index != largest) {
            let part = parts[index] * parts[largest].signum() / FRAC_1_SQRT_2;
            bits = bits << 10 | ((part + 1.0) * PART_STEPS).round() as u128;
        }
        bits = bits << 2 | largest as u128;
        for coordinate in position.to_array().into_iter().rev() {
            bits = bits << 20
                | ((f64::from(coordinate) + f64::from(REACH)) / PRECISION).round() as u128;
        }
        Self(array::from_fn(|index| bits.to_le_bytes()[index]))
    }
}

impl From<PackedBody> for Body {
    fn from(PackedBody(bytes): PackedBody) -> Self {
        let mut bits = bytes.into_iter().rfold(0, |bits, byte| bits << 8 | u128::from(byte));
        let mut take = |count: u32| {
            let taken = bits as u32 & ((1 << count) - 1);
            bits >>= count;
            taken
        };
        let position =
            array::from_fn(|_| (f64::from(take(20)) * PRECISION - f64::from(REACH)) as f32);
        let (largest, mut parts) = (take(2) as usize, [0.0; 4]);
        for index in (0..4).filter(|&index| index != largest) {
            parts[index] = (take(10) as f32 / PART_STEPS - 1.0) * FRAC_1_SQRT_2;
        }
        parts[largest] = (1.0 - parts.iter().map(|part| part * part).sum::<f32>()).sqrt();
        Self { position: Vec3::from_array(position), rotation: Quat::from_array(parts) }
    }
}

/// What a body does in each tick until it bounces. Its stride turns with it, so its path is a helix.
#[derive(Component)]
struct Motion {
    stride: Vec3,
    turn: Quat,
}

impl Motion {
    fn random(rng: &mut Rng) -> Self {
        let [stride, turn] = [SPEED, TURN_RATE.map(f32::to_radians)].map(|[least, most]| {
            let direction =
                Vec3::from_array(array::from_fn(|_| rng.f32() - 0.5)).normalize_or(Vec3::X);
            direction * (least + rng.f32() * (most - least)) * TICK.as_secs_f32()
        });
        Self { stride, turn: Quat::from_scaled_axis(turn) }
    }
}

/// One library's game, in which each standard entity also has a body.
struct Side<L> {
    game: Game<L>,
    rng: Rng,
}

impl<L: Library> Side<L> {
    fn start(entities: usize) -> Outcome<Self> {
        let (mut game, mut rng) = (Game::connect(CLIENTS, false)?, Rng::with_seed(SEED));
        game.populate(Population::new(entities))?;
        let world = game.server_world();
        for entity in world.resource::<Plan>().entities().to_vec() {
            let Pose { position, rotation } = *world.get(entity).expect("nothing is despawned");
            let body = Body { position: position.into(), rotation: Quat::from_array(rotation) };
            world.entity_mut(entity).insert((body, Motion::random(&mut rng)));
        }
        game.tick(Change::Rest);
        game.set_links(Conditions::LOSSY);
        let mut side = Self { game, rng };
        for _ in 0..WARM_UP {
            side.tick();
        }
        Ok(side)
    }

    /// Moves every body, and returns the bytes that each client is sent.
    fn tick(&mut self) -> f64 {
        let world = self.game.server_world();
        for (mut body, mut motion) in world.query::<(&mut Body, &mut Motion)>().iter_mut(world) {
            if self.rng.f32() < TICK.as_secs_f32() / BOUNCE_INTERVAL {
                *motion = Motion::random(&mut self.rng);
            }
            let stride = motion.turn * motion.stride;
            let hits_a_wall = (body.position + stride).abs().cmpgt(Vec3::splat(WALL));
            motion.stride = Vec3::select(hits_a_wall, -stride, stride);
            body.position += motion.stride;
            body.rotation = (motion.turn * body.rotation).normalize();
        }
        self.game.tick(Change::Rest).bytes_per_client()
    }

    /// Returns the server's bodies, if each client has them all to the declared precision.
    fn check(&mut self) -> Outcome<BTreeMap<String, Body>> {
        let source = bodies(self.game.server_world());
        for (client, copies) in self.game.clients().map(App::world_mut).map(bodies).enumerate() {
            let is_wrong = |&(name, body): &(&String, &Body)| {
                copies.get(name).is_none_or(|&copy| !body.is_near(copy))
            };
            if let Some((name, body)) = source.iter().find(is_wrong) {
                let (library, copy) = (L::NAME, copies.get(name));
                return Err(format!(
                    "{library}: on client {client}, {name} is {copy:?}, and should be {body:?}"
                )
                .into());
            }
        }
        Ok(source)
    }
}

fn bodies(world: &mut World) -> BTreeMap<String, Body> {
    let mut query = world.query::<(&Label, &Body)>();
    query.iter(world).map(|(label, &body)| (label.name.clone(), body)).collect()
}

pub(super) fn measure() -> Outcome<Samples> {
    let (mut everstate, mut peer) = (Side::start(ENTITIES)?, Side::start(ENTITIES)?);
    let mut samples = Samples::default();
    for _ in 0..TICKS {
        samples.push(Figures { everstate: everstate.tick(), peer: peer.tick() });
    }
    for _ in 0..RECOVERY {
        everstate.game.tick(Change::Rest);
        peer.game.tick(Change::Rest);
    }
    check(&mut everstate.game, &mut peer.game)?;
    if everstate.check()? != peer.check()? {
        return Err("the two servers have different bodies".into());
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::{everstate::Everstate, replicon::Replicon};

    #[test]
    fn a_client_fails_the_check_until_it_has_the_last_tick() {
        fn case<L: Library>() {
            let mut side = Side::<L>::start(100).unwrap();
            assert!(side.check().is_err());
            for _ in 0..RECOVERY {
                side.game.tick(Change::Rest);
            }
            assert_eq!(side.check().unwrap().len(), 100);
        }
        case::<Everstate>();
        case::<Replicon>();
    }
}
