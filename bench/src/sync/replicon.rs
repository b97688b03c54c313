//! bevy_replicon, with its own exchange in memory.

use bevy::{
    prelude::{App, PluginGroup, PostUpdate, State},
    state::app::StatesPlugin,
};
use bevy_replicon::{prelude::*, test_app::ServerTestAppExt};

use super::library::Library;
use crate::standard::{Creature, Label, Pose, Vitals};

pub(super) struct Replicon;

impl Library for Replicon {
    const NAME: &str = "bevy_replicon";

    type Marker = Replicated;

    fn serve(server: &mut App) -> Self {
        // A tick in `PostUpdate` comes exactly once an update. Acknowledgements arrive before the
        // next tick, so nothing is sent twice and the timeout for mutations has no effect.
        let plugins = RepliconPlugins
            .set(ServerPlugin::new(PostUpdate))
            .disable::<ClientPlugin>()
            .disable::<ClientMessagePlugin>();
        install(server, plugins);
        Self
    }

    fn join(&mut self, server: &mut App, client: &mut App) {
        let plugins =
            RepliconPlugins.build().disable::<ServerPlugin>().disable::<ServerMessagePlugin>();
        install(client, plugins);
        server.connect_client(client);
    }

    fn is_connected(client: &App) -> bool {
        *client.world().resource::<State<ClientState>>() == ClientState::Connected
    }

    fn exchange(&mut self, server: &mut App, clients: &mut [App]) -> usize {
        let messages = server.world().resource::<ServerMessages>();
        let bytes = messages.iter_sent().map(|(.., message)| message.len()).sum();
        for client in clients {
            server.exchange_with_client(client);
        }
        bytes
    }
}

fn install(app: &mut App, plugins: impl PluginGroup) {
    app.add_plugins((StatesPlugin, plugins));
    app.replicate::<Pose>().replicate::<Vitals>();
    // No row changes these, and the server is faster if it need not look for changes in them.
    app.replicate_once::<Label>().replicate_once::<Creature>();
    app.finish();
    app.cleanup();
}
