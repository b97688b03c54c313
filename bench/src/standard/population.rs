//! Standard entities with seeded values.

use std::array;

use bevy::{
    ecs::bundle::NoBundleEffect,
    prelude::{Bundle, Entity, Transform, World},
};
use fastrand::Rng;

use super::{Creature, HEALTH_LIMIT, Label, Model, Pose, Shape, Vitals, placed};

const SEED: u64 = 1;

pub(super) type Standard = (Pose, Vitals, Label, Creature);

/// Entities that are ready to spawn. The same count always gives the same ones.
pub(crate) struct Population {
    components: Vec<Standard>,
    /// Empty for a flat world.
    placements: Vec<(Transform, Model)>,
    /// The index of each creature that has a queue, and the index of that queue.
    queues: Vec<(usize, usize)>,
}

impl Population {
    pub(crate) fn new(count: usize) -> Self {
        let mut rng = Rng::with_seed(SEED);
        Self {
            placements: Vec::new(),
            components: (0..count).map(|_| components(&mut rng)).collect(),
            queues: (0..count).step_by(4).map(|index| (index, rng.usize(..count))).collect(),
        }
    }

    pub(crate) fn shaped(mut self, shape: Shape) -> Self {
        if shape == Shape::Placed {
            self.placements = placed::placements(self.len());
        }
        self
    }

    /// Puts all but the first `near` far out of their range.
    pub(crate) fn with_near(mut self, near: usize) -> Self {
        self.components.iter_mut().skip(near).for_each(|(pose, ..)| pose.position[0] += 10_000.0);
        self
    }

    /// Multiplies every position by `factor`.
    pub(crate) fn scaled(mut self, factor: f32) -> Self {
        for (pose, ..) in &mut self.components {
            pose.position = pose.position.map(|coordinate| coordinate * factor);
        }
        self
    }

    pub(super) fn is_placed(&self) -> bool {
        !self.placements.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.components.len()
    }

    pub(crate) fn spawn<Marker: Bundle<Effect: NoBundleEffect> + Default>(
        self,
        world: &mut World,
    ) -> Vec<Entity> {
        let entities = if self.placements.is_empty() {
            let bundles = self.components.into_iter().map(|standard| (standard, Marker::default()));
            world.spawn_batch(bundles).collect()
        } else {
            placed::spawn::<Marker>(world, self.components, self.placements)
        };
        for (creature, queue) in self.queues {
            let mut creature =
                world.get_mut::<Creature>(entities[creature]).expect("it has just been spawned");
            creature.queue = Some(entities[queue]);
        }
        entities
    }
}

fn components(rng: &mut Rng) -> Standard {
    (
        Pose { position: within(rng, 1000.0), rotation: rotation(rng) },
        Vitals {
            health: rng.u32(..HEALTH_LIMIT),
            stamina: rng.f32() * 100.0,
            level: rng.u16(1..=100),
        },
        Label { name: (0..12).map(|_| rng.alphabetic()).collect() },
        Creature { queue: None, centre: within(rng, 1000.0), radius: rng.f32() * 50.0 },
    )
}

pub(super) fn rotation(rng: &mut Rng) -> [f32; 4] {
    let parts = within(rng, 1.0);
    let length = parts.iter().map(|part| part * part).sum::<f32>().sqrt();
    parts.map(|part| part / length)
}

pub(super) fn within<const N: usize>(rng: &mut Rng, reach: f32) -> [f32; N] {
    array::from_fn(|_| (rng.f32() * 2.0 - 1.0) * reach)
}
