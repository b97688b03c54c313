//! What a game needs from a replication library.

use bevy::prelude::{App, Component};

/// A library, set up to replicate the standard entity over lossless links in memory.
pub(super) trait Library: 'static {
    const NAME: &str;

    /// What a replicated entity has on the server.
    type Marker: Component + Default;

    /// Adds the library to a new app, and makes it a server.
    fn serve(server: &mut App) -> Self;

    /// Adds the library to a new app, and starts to connect it to the server.
    fn join(&mut self, server: &mut App, client: &mut App);

    fn is_connected(client: &App) -> bool;

    /// Moves what is queued in both directions, and gives the bytes that went to the clients.
    fn exchange(&mut self, server: &mut App, clients: &mut [App]) -> usize;
}
