//! Opens, closes, loads and unloads, in order with a system's other commands.

use bevy_ecs::prelude::*;
use everstate::ClientId;

use crate::{
    WorldSetup,
    driver::{Contents, Request, request},
};

/// What a game does with its world, as methods of `Commands`.
pub trait EverstateCommands: sealed::Sealed {
    /// Opens a world, after closing the one that is open.
    /// [`WorldOpened`](crate::events::WorldOpened) follows, or
    /// [`WorldClosed`](crate::events::WorldClosed) with an error.
    fn open_world(&mut self, setup: WorldSetup);

    /// Saves the world, ends its connections and [detaches](crate::Detached) its entities, so that
    /// despawning them after this command deletes nothing.
    /// [`WorldClosed`](crate::events::WorldClosed) follows once all is durable.
    ///
    /// An app that exits does this by itself, and waits for it.
    fn close_world(&mut self);

    /// Gives a client its player entity: the one with this key, or a new one with `bundle` if, and
    /// only if, the store is known to have none.
    ///
    /// The entity is persistent, replicated and owned by the client. When the client leaves it is
    /// saved and unloaded, and it is never restored unless it is asked for. If it is here already, it
    /// passes to this client. [`Loaded`](crate::events::Loaded) or
    /// [`LoadFailed`](crate::events::LoadFailed) follows.
    fn load_player(&mut self, client: ClientId, key: impl Into<String>, bundle: impl Bundle);

    /// Like [`load_player`](Self::load_player), for a persistent entity that belongs to nobody.
    fn load_or_spawn(&mut self, key: impl Into<String>, bundle: impl Bundle);

    /// Loads the entity with this key, and fails if there is none.
    fn load(&mut self, key: impl Into<String>);

    /// Saves the world to a world file as it is at the end of the next tick, while play goes on.
    /// [`FileSaved`](crate::file::FileSaved) or [`FileFailed`](crate::file::FileFailed) follows.
    #[cfg(feature = "files")]
    fn save_world(&mut self, request: crate::file::SaveFile);

    /// Loads a world file into the open world, once all of it has been read and checked.
    /// [`FileLoaded`](crate::file::FileLoaded) or [`FileFailed`](crate::file::FileFailed) follows.
    #[cfg(feature = "files")]
    fn load_world(&mut self, request: crate::file::LoadFile);

    /// Ends a client's connection, and tells it why.
    fn disconnect(&mut self, client: ClientId, reason: impl Into<String>);
}

/// What a game does with one tracked entity, as a method of `EntityCommands`.
pub trait EverstateEntityCommands: sealed::Sealed {
    /// At the next tick, saves the entity and its descendants and takes them out of the world.
    ///
    /// They come back when the entity is loaded by its [key](crate::Everstate::key), or when the
    /// world next opens. Only the root of a persistent hierarchy can be unloaded.
    fn unload(&mut self) -> &mut Self;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Commands<'_, '_> {}

    impl Sealed for super::EntityCommands<'_> {}
}

fn queue(commands: &mut Commands<'_, '_>, what: Request) {
    commands.queue(move |world: &mut World| request(world, what));
}

fn contents(bundle: impl Bundle) -> Option<Contents> {
    Some(Contents(Box::new(move |entity| _ = entity.insert(bundle))))
}

impl EverstateCommands for Commands<'_, '_> {
    fn open_world(&mut self, setup: WorldSetup) {
        queue(self, Request::Open(setup.into()));
    }

    fn close_world(&mut self) {
        queue(self, Request::Close);
    }

    fn load_player(&mut self, client: ClientId, key: impl Into<String>, bundle: impl Bundle) {
        queue(self, Request::Load(key.into(), Some(client), contents(bundle)));
    }

    fn load_or_spawn(&mut self, key: impl Into<String>, bundle: impl Bundle) {
        queue(self, Request::Load(key.into(), None, contents(bundle)));
    }

    fn load(&mut self, key: impl Into<String>) {
        queue(self, Request::Load(key.into(), None, None));
    }

    #[cfg(feature = "files")]
    fn save_world(&mut self, request: crate::file::SaveFile) {
        queue(self, Request::file(crate::driver::FileRequest::Save(request)));
    }

    #[cfg(feature = "files")]
    fn load_world(&mut self, request: crate::file::LoadFile) {
        queue(self, Request::file(crate::driver::FileRequest::Load(request)));
    }

    fn disconnect(&mut self, client: ClientId, reason: impl Into<String>) {
        queue(self, Request::Disconnect(client, reason.into()));
    }
}

impl EverstateEntityCommands for EntityCommands<'_> {
    fn unload(&mut self) -> &mut Self {
        let entity = self.id();
        queue(&mut self.commands(), Request::Unload(entity));
        self
    }
}
