//! Starts typed reads, and runs the game's systems on their rows.

use bevy_ecs::{prelude::*, system::RunSystemOnce};
use everstate::session::LoadError;

use crate::{
    info::with_open_world,
    read::{Answer, Answers, ReadData, ReadQuery, Rows},
};

pub(crate) fn start<D: ReadData>(
    world: &mut World,
    query: ReadQuery<D>,
    then: impl System<In = In<Rows<D>>, Out = ()>,
) {
    let answer: Answer = Box::new(move |world, rows| {
        // An asset's handle is decoded with the open world's loader.
        let rows = rows.and_then(|rows| {
            let decode = || {
                rows.iter().filter_map(|row| Some((row.key().to_owned(), D::of(row)?))).collect()
            };
            with_open_world(world, |_, _| decode()).ok_or(LoadError::NotOpen)
        });
        if let Err(error) = world.run_system_once_with(then, rows) {
            tracing::error!("the system that takes a read's rows has not run: {error}");
        }
    });
    match with_open_world(world, |_, open| open.session.read(query.read)) {
        Some(id) => _ = world.get_resource_or_init::<Answers>().0.insert(id, answer),
        None => answer(world, Err(LoadError::NotOpen)),
    }
}

/// Answers the reads that a session has left when it is gone.
pub(super) fn cancel(world: &mut World) {
    for (_, answer) in world.remove_resource::<Answers>().unwrap_or_default().0 {
        answer(world, Err(LoadError::NotOpen));
    }
}
