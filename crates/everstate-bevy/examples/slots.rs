//! A single-player game with save slots. Each run lists them, plays one for a second and saves it:
//! `cargo run -p everstate-bevy --example slots -- NAME`

use std::time::Duration;

use bevy_app::{ScheduleRunnerPlugin, prelude::*};
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

/// It takes 4 bytes in a save, or 20 while it queues.
#[derive(Component, Stateful, Default)]
#[state(persist, write = write, read = read)]
#[require(Persistent)]
struct Creature {
    queue: Option<Entity>,
    centre: [f32; 3],
    radius: f32,
}

impl Creature {
    fn write(&self, writer: &mut Writer) {
        writer.write(&self.radius);
        if self.radius > 0.0 {
            writer.write(&(self.queue, self.centre));
        }
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        *self = Self { radius: reader.read()?, ..Self::default() };
        if self.radius > 0.0 {
            (self.queue, self.centre) = reader.read()?;
        }
        Ok(())
    }
}

/// In each frame a creature joins the end of the queue.
fn play(all: Query<(Entity, &Creature)>, mut frames: Local<u32>, mut commands: Commands) {
    let last = all.iter().max_by(|a, b| a.1.centre[0].total_cmp(&b.1.centre[0]));
    let behind = |(entity, last): (Entity, &Creature)| Creature {
        queue: Some(entity),
        centre: [last.centre[0] + 1.0, 0.0, 0.0],
        radius: 0.5,
    };
    commands.spawn(last.map(behind).unwrap_or_default());
    let metadata = format!("a queue of {}", all.count() + 1);
    commands.insert_resource(SaveLabel::new(metadata));
    *frames += 1;
    if *frames == 30 {
        commands.write_message(AppExit::Success); // An exit saves, and waits for that.
    }
}

fn main() -> AppExit {
    for path in everstate_bevy::file::list("saves", "world").unwrap_or_default() {
        match WorldFile::open(&path) {
            Ok(file) => println!("{}: {}", path.display(), file.header().metadata),
            Err(error) => println!("{error}"),
        }
    }
    let slot = std::env::args().nth(1).unwrap_or_else(|| "first".into());
    App::new()
        .add_plugins(ScheduleRunnerPlugin::run_loop(Duration::from_millis(33)))
        .add_plugins(EverstatePlugin::host().file(format!("saves/{slot}.world")))
        .add_systems(Update, play.run_if(has_authority))
        .add_observer(|on: On<FileSaved>| {
            println!("saved {} in {} bytes", on.header.metadata, on.size)
        })
        .run()
}
