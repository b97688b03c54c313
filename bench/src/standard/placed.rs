//! The placed world: standard entities with a `Transform`, in chunks, from prefabs, and partly in hierarchies.

use bevy::{ecs::bundle::NoBundleEffect, prelude::*};
use everstate_bevy::prelude::*;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::population::{Standard, rotation, within};

const SEED: u64 = 3;
const CHUNK_SIZE: f32 = 64.0;
const CHUNKS: [usize; 2] = [50, 40];
const PREFABS: [&str; 8] = ["oak", "rock", "hut", "wolf", "cart", "chest", "lamp", "well"];

/// Which of the two worlds a row has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Flat,
    Placed,
}

/// Which prefab an entity is from. Everstate saves the prefab's name, and a peer saves this.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[reflect(Component, Serialize, Deserialize, no_auto_register)]
pub(crate) struct Model(pub(crate) u8);

/// What a peer has for Everstate's `Cargo`.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[reflect(Component, Serialize, Deserialize, no_auto_register)]
pub(crate) struct Carried;

/// One of the many types that a real game tracks, and that most of its entities lack.
#[derive(Component, Stateful, Default)]
struct Rare<const GROUP: u8, const INDEX: u8>(
    #[persist]
    #[sync]
    u32,
);

macro_rules! track_rare {
    ($app:ident, [$($group:literal)*], $indices:tt) => { $(track_rare!($app, $group, $indices);)* };
    ($app:ident, $group:literal, [$($index:literal)*]) => { $($app.track::<Rare<$group, $index>>();)* };
}

impl Shape {
    /// Adds what this world needs to an app that has the plugin and tracks the four standard types.
    pub(crate) fn install(self, app: &mut App) {
        if self == Self::Placed {
            app.track::<Transform>().place_by_transform();
            // These 195 make 200.
            track_rare!(app, [0 1 2 3 4 5 6 7 8 9 10 11 12], [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14]);
            for (model, name) in (0..).zip(PREFABS) {
                app.prefab(name, move || Model(model));
            }
        }
    }

    pub(crate) fn places(self) -> Places {
        match self {
            Self::Flat => Places::default(),
            Self::Placed => Places::default().chunks([CHUNK_SIZE, f32::INFINITY, CHUNK_SIZE]),
        }
    }

    /// The containers that have the world's entities, unless those are all in the root.
    pub(crate) fn chunks(self) -> Vec<Container> {
        let count = if self == Self::Placed { CHUNKS[0] * CHUNKS[1] } else { 0 };
        let chunk = |[x, z]: [usize; 2]| Container::chunk(Chunk::new(x as i32, 0, z as i32));
        (0..count).map(coordinates).map(chunk).collect()
    }
}

fn coordinates(chunk: usize) -> [usize; 2] {
    [chunk % CHUNKS[0], chunk / CHUNKS[0]]
}

/// Every fourth entity is a child of the first of its four, and every fourth child is cargo.
fn is_child(index: usize) -> bool {
    index % 4 == 3
}

fn is_cargo(index: usize) -> bool {
    index % 16 == 15
}

/// A transform and a model for each of this many entities, which fill the chunks evenly and in order.
pub(super) fn placements(count: usize) -> Vec<(Transform, Model)> {
    let mut rng = Rng::with_seed(SEED);
    let placement = |index| {
        let [x, z] = coordinates(index * CHUNKS[0] * CHUNKS[1] / count);
        let middle = (Vec3::new(x as f32, 0.0, z as f32) + Vec3::new(0.5, 0.0, 0.5)) * CHUNK_SIZE;
        let translation = match is_child(index) {
            true => Vec3::from(within(&mut rng, 1.0)),
            false => middle + Vec3::from(within(&mut rng, CHUNK_SIZE * 0.45)),
        };
        let rotation = Quat::from_array(rotation(&mut rng));
        (Transform { translation, rotation, ..default() }, Model(rng.u8(..PREFABS.len() as u8)))
    };
    (0..count).map(placement).collect()
}

/// Spawns the roots, the parts and the cargo in a batch each, and returns the entities in their first order.
pub(super) fn spawn<Marker: Bundle<Effect: NoBundleEffect> + Default>(
    world: &mut World,
    components: Vec<Standard>,
    placements: Vec<(Transform, Model)>,
) -> Vec<Entity> {
    let (count, mut children) = (components.len(), Vec::with_capacity(components.len() / 4));
    let all = components.into_iter().zip(placements).enumerate();
    let roots = all.filter_map(|(index, (standard, placement))| match is_child(index) {
        true => {
            children.push((index, (standard, placement, Marker::default())));
            None
        }
        false => Some((standard, placement, Marker::default())),
    });
    // A batch reserves its room by the length of a list.
    let roots = Vec::from_iter(world.spawn_batch(Vec::from_iter(roots)));
    let (cargo, parts): (Vec<_>, Vec<_>) =
        children.into_iter().partition(|child| is_cargo(child.0));
    let hang = |(index, bundle): (usize, _)| (bundle, ChildOf(roots[index / 4 * 3]));
    let parts = Vec::from_iter(world.spawn_batch(parts.into_iter().map(hang)));
    let cargo =
        Vec::from_iter(world.spawn_batch(cargo.into_iter().map(|child| (hang(child), Carried))));
    world.flush();
    let [mut roots, mut parts, mut cargo] = [roots, parts, cargo].map(Vec::into_iter);
    let next = |index| match (is_child(index), is_cargo(index)) {
        (false, _) => roots.next(),
        (true, false) => parts.next(),
        (true, true) => cargo.next(),
    };
    (0..count).filter_map(next).collect()
}

/// Gives the entities that have just been spawned what a game on Everstate would have spawned them with.
pub(super) fn adopt(world: &mut World, entities: &[Entity]) {
    for &entity in entities {
        let mut entity = world.entity_mut(entity);
        if let Some(&Model(model)) = entity.get() {
            entity.insert(Prefab::new(PREFABS[usize::from(model)]));
        }
        if entity.take::<Carried>().is_some() {
            entity.insert(Cargo);
        }
    }
}
