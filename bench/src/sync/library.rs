//! What a game needs from a replication library.

use bevy::prelude::{App, Component, Entity};

use super::link::Packet;

/// A library, set up to replicate the standard entity. A client goes by its place in the order of joining.
pub(super) trait Library: 'static {
    const NAME: &str;

    /// What a replicated entity has on the server.
    type Marker: Component + Default;

    /// Adds the library to a new app, and makes it a server. With `has_range`, a client is sent only
    /// what is within [the range](super::view::RANGE) of its viewer.
    fn serve(server: &mut App, has_range: bool) -> Self;

    /// Adds the library to a new app, and starts to connect it to the server.
    fn join(&mut self, server: &mut App, client: &mut App);

    fn is_connected(client: &App) -> bool;

    /// Comes before each tick of a server that has a range, with the viewer of each client. It is not timed.
    fn look(&mut self, server: &mut App, viewers: &[Entity]);

    fn sent_by_server(&mut self, server: &mut App) -> Vec<(usize, Packet)>;

    fn sent_by_client(&mut self, index: usize, client: &mut App) -> Vec<Packet>;

    fn give_server(&mut self, server: &mut App, from: usize, packet: Packet);

    fn give_client(&mut self, index: usize, client: &mut App, packet: Packet);
}
