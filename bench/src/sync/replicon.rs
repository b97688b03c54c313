//! bevy_replicon, with its packets taken and given as a messaging backend would.

use bevy::{
    prelude::{App, Entity, PluginGroup, PostUpdate, State},
    state::app::StatesPlugin,
};
use bevy_replicon::{
    prelude::*,
    test_app::{ServerTestAppExt, TestClientEntity},
};

use super::{
    library::Library,
    link::Packet,
    turning::{Body, PackedBody},
    visibility::Visibility,
};
use crate::standard::{Creature, Label, Pose, Vitals};

#[derive(Default)]
pub(super) struct Replicon {
    /// The server's entity for each client.
    clients: Vec<Entity>,
    visibility: Visibility,
}

impl Library for Replicon {
    const NAME: &str = "bevy_replicon";

    type Marker = Replicated;

    fn serve(server: &mut App, has_range: bool) -> Self {
        // A tick in `PostUpdate` comes exactly once an update.
        let plugins = RepliconPlugins
            .set(ServerPlugin::new(PostUpdate))
            .disable::<ClientPlugin>()
            .disable::<ClientMessagePlugin>();
        install(server, plugins);
        if has_range {
            Visibility::install(server);
        }
        Self::default()
    }

    fn join(&mut self, server: &mut App, client: &mut App) {
        let plugins =
            RepliconPlugins.build().disable::<ServerPlugin>().disable::<ServerMessagePlugin>();
        install(client, plugins);
        server.connect_client(client);
        self.clients.push(**client.world().resource::<TestClientEntity>());
    }

    fn is_connected(client: &App) -> bool {
        *client.world().resource::<State<ClientState>>() == ClientState::Connected
    }

    fn look(&mut self, server: &mut App, viewers: &[Entity]) {
        self.visibility.look(server.world_mut(), &self.clients, viewers);
    }

    fn sent_by_server(&mut self, server: &mut App) -> Vec<(usize, Packet)> {
        let channels = server.world().resource::<RepliconChannels>().server_channels().to_vec();
        let mut messages = server.world_mut().resource_mut::<ServerMessages>();
        let sent = messages.drain_sent().filter_map(|(client, channel, bytes)| {
            let is_reliable = channels[channel] != Channel::Unreliable;
            let index = self.clients.iter().position(|&other| other == client)?;
            Some((index, Packet { channel, is_reliable, bytes }))
        });
        sent.collect()
    }

    fn sent_by_client(&mut self, _: usize, client: &mut App) -> Vec<Packet> {
        let channels = client.world().resource::<RepliconChannels>().client_channels().to_vec();
        let mut messages = client.world_mut().resource_mut::<ClientMessages>();
        let sent = messages.drain_sent().map(|(channel, bytes)| {
            let is_reliable = channels[channel] != Channel::Unreliable;
            Packet { channel, is_reliable, bytes }
        });
        sent.collect()
    }

    fn give_server(&mut self, server: &mut App, from: usize, packet: Packet) {
        let mut messages = server.world_mut().resource_mut::<ServerMessages>();
        messages.insert_received(self.clients[from], packet.channel, packet.bytes);
    }

    fn give_client(&mut self, _: usize, client: &mut App, packet: Packet) {
        let mut messages = client.world_mut().resource_mut::<ClientMessages>();
        messages.insert_received(packet.channel, packet.bytes);
    }
}

/// Adds the plugins, has them replicate the standard entity, and finishes the app.
pub(crate) fn install(app: &mut App, plugins: impl PluginGroup) {
    app.add_plugins((StatesPlugin, plugins));
    app.replicate::<Pose>().replicate::<Vitals>().replicate_as::<Body, PackedBody>();
    // No row changes these, and the server is faster if it need not look for changes in them.
    app.replicate_once::<Label>().replicate_once::<Creature>();
    app.finish();
    app.cleanup();
}
