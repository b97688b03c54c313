//! bevy_replicon, with its packets taken and given as a messaging backend would.

use bevy::{
    prelude::{
        App, Entity, Mut, PluginGroup, PostUpdate, Query, ResMut, Resource, State, Update, World,
    },
    state::app::StatesPlugin,
};
use bevy_replicon::{
    prelude::*,
    server::visibility::{
        client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
    },
    shared::replication::registry::ReplicationRegistry,
    test_app::{ServerTestAppExt, TestClientEntity},
};

use super::{
    library::Library,
    link::Packet,
    turning::{Body, PackedBody},
    view::{MARGIN, RANGE, distance},
};
use crate::standard::{Creature, Label, Pose, Vitals};

#[derive(Default)]
pub(super) struct Replicon {
    /// The server's entity for each client.
    clients: Vec<Entity>,
    /// For each client, whether it sees each entity.
    sees: Vec<Vec<bool>>,
}

/// The library has no rule of distance, so the game tells it who sees what.
#[derive(Resource)]
struct Shifts {
    bit: FilterBit,
    /// A client, an entity, and whether the one sees the other from now on.
    due: Vec<(Entity, Entity, bool)>,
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
            let bit = register_range(server.world_mut());
            server.insert_resource(Shifts { bit, due: Vec::new() }).add_systems(Update, shift);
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

    /// Finding what has come into range or left it costs this side nothing: only telling the library is timed.
    fn look(&mut self, server: &mut App, viewers: &[Entity]) {
        let world = server.world_mut();
        let mut query = world.query::<(Entity, &Pose)>();
        let all = Vec::from_iter(query.iter(world).map(|(entity, pose)| (entity, pose.position)));
        self.sees.resize_with(viewers.len(), || vec![true; all.len()]);
        let (is_first, mut due) = (world.resource::<Shifts>().due.capacity() == 0, Vec::new());
        for ((&client, &viewer), sees) in self.clients.iter().zip(viewers).zip(&mut self.sees) {
            let eye = world.get::<Pose>(viewer).expect("nothing is despawned").position;
            for (&(entity, position), sees) in all.iter().zip(sees) {
                let share = if *sees && !is_first { 0.75 } else { 0.25 };
                if *sees != (distance(eye, position) <= RANGE + share * MARGIN) {
                    *sees = !*sees;
                    due.push((client, entity, *sees));
                }
            }
        }
        world.resource_mut::<Shifts>().due.append(&mut due);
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

fn install(app: &mut App, plugins: impl PluginGroup) {
    app.add_plugins((StatesPlugin, plugins));
    app.replicate::<Pose>().replicate::<Vitals>().replicate_as::<Body, PackedBody>();
    // No row changes these, and the server is faster if it need not look for changes in them.
    app.replicate_once::<Label>().replicate_once::<Creature>();
    app.finish();
    app.cleanup();
}

fn register_range(world: &mut World) -> FilterBit {
    world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
        world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
            filters.register_scope::<Entity>(world, &mut registry, ScopeLifetime::WhileVisible)
        })
    })
}

fn shift(mut shifts: ResMut<Shifts>, mut clients: Query<&mut ClientVisibility>) {
    let bit = shifts.bit;
    for (client, entity, sees) in shifts.due.drain(..) {
        clients.get_mut(client).expect("no client leaves").set(entity, bit, sees);
    }
}
