//! A hecs world, saved by columns with postcard and zstd.

mod columns;
mod frames;

use std::{
    collections::HashMap,
    error::Error,
    fs::{self, File},
    path::Path,
    time::{Duration, Instant},
};

use bevy::{ecs::entity::EntityHashMap, prelude as bevy_side};
use everstate_bevy::place::Cargo;
use hecs::{Entity, World};
use serde::{Deserialize, Serialize};

use crate::standard::{self, Carried, Label, Model, Pose, Vitals};

/// The standard one, with hecs's handle. A load restores handles, so references need no mapping.
#[derive(Serialize, Deserialize)]
struct Creature {
    queue: Option<Entity>,
    centre: [f32; 3],
    radius: f32,
}

/// Bevy's `Transform`.
#[derive(Serialize, Deserialize)]
struct Frame {
    translation: [f32; 3],
    rotation: [f32; 4],
    scale: [f32; 3],
}

#[derive(Serialize, Deserialize)]
struct Parent(Entity);

pub(super) struct Hecs {
    world: World,
    /// The copy of each entity of the source.
    copies: EntityHashMap<Entity>,
    /// Kept between saves, so that only the first pays for its memory.
    buffer: Vec<u8>,
}

/// What a save took.
pub(super) struct Save {
    /// Until the columns were in memory, from when the game could have gone on.
    pub(super) pause: Duration,
    pub(super) until_durable: Duration,
}

impl Hecs {
    pub(super) fn copy_of(source: &mut bevy_side::World) -> Self {
        let (mut world, mut copies) = (World::new(), EntityHashMap::default());
        let mut query =
            source.query::<(bevy_side::Entity, &Pose, &Vitals, &Label, &standard::Creature)>();
        for (entity, pose, vitals, label, creature) in query.iter(source) {
            let creature =
                Creature { queue: None, centre: creature.centre, radius: creature.radius };
            copies.insert(
                entity,
                world.spawn((pose.clone(), vitals.clone(), label.clone(), creature)),
            );
        }
        for (entity, .., creature) in query.iter(source) {
            let mut copy = world.get::<&mut Creature>(copies[&entity]).expect("it has been copied");
            copy.queue = creature.queue.map(|queue| copies[&queue]);
        }
        let mut placed = source.query::<(bevy_side::EntityRef, &bevy_side::Transform, &Model)>();
        for (entity, transform, &model) in placed.iter(source) {
            let bevy_side::Transform { translation, rotation, scale } = *transform;
            let mut more = hecs::EntityBuilder::new();
            more.add(Frame {
                translation: translation.into(),
                rotation: rotation.into(),
                scale: scale.into(),
            })
            .add(model);
            if let Some(bevy_side::ChildOf(parent)) = entity.get() {
                more.add(Parent(copies[parent]));
            }
            if entity.contains::<Cargo>() {
                more.add(Carried);
            }
            world.insert(copies[&entity.id()], more.build()).expect("it has been copied");
        }
        Self { world, copies, buffer: Vec::new() }
    }

    /// Catches up with a source in which only vitals have changed.
    pub(super) fn follow(&mut self, source: &mut bevy_side::World) {
        let mut view = self.world.view_mut::<&mut Vitals>();
        for (entity, vitals) in source.query::<(bevy_side::Entity, &Vitals)>().iter(source) {
            *view.get_mut(self.copies[&entity]).expect("nothing is despawned") = vitals.clone();
        }
    }

    /// Replaces the file so that a crash leaves the old one or the new one.
    pub(super) fn save(&mut self, path: &Path) -> Result<Save, Box<dyn Error>> {
        let start = Instant::now();
        let bytes = columns::serialize(&self.world, &mut self.buffer)?;
        let pause = start.elapsed();

        let draft = path.with_extension("draft");
        let mut file = File::create(&draft)?;
        frames::compress(bytes, &mut file)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(path.parent().ok_or("the file has no folder")?)?.sync_all()?;
        Ok(Save { pause, until_durable: start.elapsed() })
    }

    /// Gives the world, and the time until its entities were live. Freeing buffers is not timed.
    pub(super) fn load(path: &Path) -> Result<(World, Duration), Box<dyn Error>> {
        let start = Instant::now();
        let file = fs::read(path)?;
        let bytes = frames::decompress(&file)?;
        let world = columns::deserialize(&bytes)?;
        Ok((world, start.elapsed()))
    }

    /// The same entities in a world that a snapshot can check. A dangling reference stays so.
    pub(super) fn to_bevy(world: &World) -> bevy_side::World {
        let mut bevy = bevy_side::World::new();
        let copies: HashMap<_, _> =
            world.iter().map(|entity| (entity.entity(), bevy.spawn_empty().id())).collect();
        let copy_of = |queue| copies.get(&queue).copied().unwrap_or(bevy_side::Entity::PLACEHOLDER);
        for (entity, pose, vitals, label, &Creature { queue, centre, radius }) in
            &mut world.query::<(Entity, &Pose, &Vitals, &Label, &Creature)>()
        {
            let creature = standard::Creature { queue: queue.map(copy_of), centre, radius };
            bevy.entity_mut(copies[&entity]).insert((
                pose.clone(),
                vitals.clone(),
                label.clone(),
                creature,
            ));
        }
        for (entity, frame, &model, parent, carried) in
            &mut world.query::<(Entity, &Frame, &Model, Option<&Parent>, Option<&Carried>)>()
        {
            let transform = bevy_side::Transform {
                translation: frame.translation.into(),
                rotation: bevy_side::Quat::from_array(frame.rotation),
                scale: frame.scale.into(),
            };
            let mut copy = bevy.entity_mut(copies[&entity]);
            copy.insert((transform, model));
            if let Some(&Parent(parent)) = parent {
                copy.insert(bevy_side::ChildOf(copy_of(parent)));
            }
            if let Some(&carried) = carried {
                copy.insert(carried);
            }
        }
        bevy
    }
}
