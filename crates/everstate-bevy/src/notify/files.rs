//! Turns the session's events about world files into Bevy's.

use bevy_ecs::prelude::*;
use everstate::{
    file::Label,
    session::{FileEvent, Report},
};

use crate::{
    engine::entity,
    file::{FileFailed, FileKept, FileLoaded, FileProgress, FileSaved, SaveLabel},
};

#[deny(clippy::wildcard_enum_match_arm, reason = "each new kind of event needs an arm")]
pub(super) fn announce(world: &mut World, event: FileEvent) {
    match event {
        FileEvent::Progress { path, is_save, done, total, .. } => {
            world.trigger(FileProgress { path, is_save, done, total })
        }
        FileEvent::Saved { path, header, size, .. } => {
            world.trigger(FileSaved { path, header, size })
        }
        FileEvent::Loaded { path, header, entities, report, .. } => {
            let Report { unreadable, notes, .. } = report;
            let entities = entities.into_iter().map(entity).collect();
            world.trigger(FileLoaded { path, header, entities, unreadable, notes });
        }
        FileEvent::Kept { path, header, .. } => world.trigger(FileKept { path, header }),
        FileEvent::Labelled(Label { metadata, thumbnail, .. }) => {
            world.insert_resource(SaveLabel { metadata, thumbnail });
        }
        FileEvent::Failed { is_save, error, .. } => world.trigger(FileFailed { is_save, error }),
        _ => tracing::error!("the plugin has no event for {event:?}"),
    }
}
