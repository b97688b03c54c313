//! Tells the game of the uploads that have ended between two frames.

use std::{
    path::PathBuf,
    sync::mpsc::{self, Receiver, Sender},
};

use bevy_ecs::prelude::*;
use bevy_platform::cell::SyncCell;
use everstate::file::{self, FileError};

use crate::file::{FileFailed, FileUploaded};

type Outcome = Result<FileUploaded, FileError>;

#[derive(Resource)]
struct Uploads(Sender<Outcome>, SyncCell<Receiver<Outcome>>);

pub(crate) fn start(world: &mut World, path: PathBuf) {
    let uploads = world.get_resource_or_insert_with(|| {
        let (sender, receiver) = mpsc::channel();
        Uploads(sender, SyncCell::new(receiver))
    });
    let sender = uploads.0.clone();
    file::upload(path.clone(), move |done| {
        _ = sender.send(done.map(|header| FileUploaded { path, header }))
    });
}

pub(super) fn announce(world: &mut World) {
    while let Some(Ok(outcome)) =
        world.get_resource_mut::<Uploads>().map(|mut uploads| uploads.1.get().try_recv())
    {
        match outcome {
            Ok(uploaded) => world.trigger(uploaded),
            Err(error) => {
                tracing::error!("an upload has failed: {error}");
                world.trigger(FileFailed { is_save: false, error });
            }
        }
        world.flush();
    }
}
