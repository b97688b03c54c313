//! moonshine-save, with its default events and its RON files.

use std::{
    error::Error,
    iter,
    path::Path,
    time::{Duration, Instant},
};

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use everstate_bevy::place::Cargo;
use moonshine_save::{load::Loaded, prelude::*, save::Saved};

use crate::{
    app::{ID_OFFSET, headless_app},
    standard::{Carried, Creature, Label, Model, Pose, Vitals},
};

/// A save or a load has succeeded. moonshine-save only logs a failure.
#[derive(Resource)]
struct Done;

/// Saves a copy of the source's standard entities.
pub(super) fn save(source: &mut World, path: &Path) -> Result<(), Box<dyn Error>> {
    let mut app = app();
    let (world, mut copies) = (app.world_mut(), EntityHashMap::default());
    let mut query = source.query::<(Entity, &Pose, &Vitals, &Label, &Creature)>();
    for (entity, pose, vitals, label, creature) in query.iter(source) {
        let copy = (pose.clone(), vitals.clone(), label.clone(), creature.clone(), Save);
        copies.insert(entity, world.spawn(copy).id());
    }
    for mut creature in world.query::<&mut Creature>().iter_mut(world) {
        creature.queue = creature.queue.map(|queue| copies[&queue]);
    }
    for (entity, &transform, &model) in
        source.query::<(EntityRef, &Transform, &Model)>().iter(source)
    {
        let mut copy = world.entity_mut(copies[&entity.id()]);
        copy.insert((transform, model));
        if let Some(ChildOf(parent)) = entity.get() {
            copy.insert(ChildOf(copies[parent]));
        }
        if entity.contains::<Cargo>() {
            copy.insert(Carried);
        }
    }
    // A load makes these again, so the peer is spared them.
    let save = SaveWorld::default_into_file(path).exclude_component::<GlobalTransform>();
    world.trigger_save(save.exclude_component::<TransformTreeChanged>());
    finish(&mut app)
}

/// Gives a new app with the file's entities, and the time until they were live.
pub(super) fn load(path: &Path) -> Result<(App, Duration), Box<dyn Error>> {
    let mut app = app();
    app.world_mut().spawn_batch(iter::repeat_n((), ID_OFFSET));
    let start = Instant::now();
    app.world_mut().trigger_load(LoadWorld::default_from_file(path));
    finish(&mut app)?;
    Ok((app, start.elapsed()))
}

/// The components reflect `Deserialize`, which spares a load from building them field by field.
fn app() -> App {
    let mut app = headless_app();
    app.add_plugins(AssetPlugin::default())
        .register_type::<Pose>()
        .register_type::<Vitals>()
        .register_type::<Label>()
        .register_type::<Creature>()
        .register_type::<Transform>()
        .register_type::<ChildOf>()
        .register_type::<Children>()
        .register_type::<Model>()
        .register_type::<Carried>()
        .add_observer(save_on_default_event)
        .add_observer(load_on_default_event)
        .add_observer(|_: On<Saved>, mut commands: Commands| commands.insert_resource(Done))
        .add_observer(|_: On<Loaded>, mut commands: Commands| commands.insert_resource(Done));
    app.finish();
    app.cleanup();
    app.update();
    app
}

fn finish(app: &mut App) -> Result<(), Box<dyn Error>> {
    app.world_mut().flush();
    app.world_mut().remove_resource::<Done>().ok_or("moonshine-save failed")?;
    Ok(())
}
