//! Passes the game's saves and loads to the session.

use std::mem;

use bevy_ecs::prelude::*;
use everstate::{
    file::{FileError, FileErrorKind, Label},
    session::Status,
};

use crate::{
    file::{FileFailed, FileRequest, SaveLabel},
    info::with_open_world,
    open_world::OpenWorld,
};

pub(super) fn ask(world: &mut World, request: FileRequest) {
    let mut request = Some(request);
    with_open_world(world, |_, OpenWorld { session, files, .. }| {
        if matches!(session.status(), Status::Opening | Status::Open)
            && session.role().is_authority()
        {
            files.asked.extend(request.take());
        }
    });
    if let Some(request) = request {
        refuse(world, &request);
    }
}

/// Passes the label and the waiting requests to the session, which is about to take a cut.
pub(super) fn forward(world: &mut World, open: &mut OpenWorld) {
    let tick = world.get_resource_change_ticks::<SaveLabel>().map(|ticks| ticks.changed);
    if mem::replace(&mut open.files.label_tick, tick) != tick {
        let given = world.get_resource::<SaveLabel>().cloned().unwrap_or_default();
        let mut label = Label::default();
        (label.metadata, label.thumbnail) = (given.metadata, given.thumbnail);
        open.session.set_file_label(label);
    }
    for request in mem::take(&mut open.files.asked) {
        match request {
            FileRequest::Save(save) => open.session.save_file(save.resolve(world)),
            FileRequest::Load(load) => open.session.load_file(load),
        }
    }
}

/// Keeps a world's label from passing to the next.
pub(super) fn reset_label(world: &mut World) {
    if let Some(mut label) = world.get_resource_mut::<SaveLabel>() {
        *label = SaveLabel::default();
    }
}

/// Fails the requests that were still waiting when the world closed.
pub(super) fn cancel(world: &mut World) {
    let asked = with_open_world(world, |_, open| mem::take(&mut open.files.asked));
    for request in asked.unwrap_or_default() {
        refuse(world, &request);
    }
}

fn refuse(world: &mut World, request: &FileRequest) {
    let (is_save, path) = match request {
        FileRequest::Save(save) => (true, save.request.path()),
        FileRequest::Load(load) => (false, load.path()),
    };
    let error = FileError::new(path, FileErrorKind::NotOpen);
    tracing::error!("{error}");
    world.trigger(FileFailed { is_save, error });
}
