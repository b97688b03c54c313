//! bevy_replicon on renet, with netcode's secure mode.
//!
//! renet's timers follow the app's clock, which gains a thirtieth of a second in each update. So a server that
//! cannot keep the pace sends no more keep-alives or resends for that.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    time::Duration,
};

use bevy::prelude::{App, Entity, On, PluginGroup, PostUpdate, ResMut, With, World};
use bevy_replicon::{
    prelude::*,
    server::server_tick::ServerTick,
    shared::backend::connected_client::{NetworkId, NetworkIdMap},
};
use bevy_replicon_renet::{
    RenetChannelsExt, RenetClient, RenetServer, RenetServerEvent, RepliconRenetClientPlugin,
    RepliconRenetServerPlugin,
    netcode::{
        ClientAuthentication, ConnectToken, NETCODE_KEY_BYTES, NetcodeClientTransport,
        NetcodeErrorEvent, NetcodeServerTransport, ServerAuthentication, ServerConfig,
        generate_random_bytes,
    },
    renet::{ConnectionConfig, ServerEvent},
};
use serde::{Deserialize, Serialize};
use socket2::SockRef;

use super::{
    Outcome,
    library::{Fault, Library},
};
use crate::sync::{replicon::install, visibility::Visibility};

const PROTOCOL: u64 = 0;
/// netcode searches its table of clients for each packet, so the table is no larger than it has to be.
const MAX_CLIENTS: usize = super::QUIC_200.clients;
const TOKEN_SECONDS: u64 = 600;
const TIMEOUT_SECONDS: i32 = 15;
/// The size that Everstate asks for too. The usual buffer would drop some of a tick's acknowledgements.
const SOCKET_BUFFER: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Replicon {
    /// The server's entity for each client.
    clients: Vec<Entity>,
    visibility: Visibility,
}

/// With the key, the clients' process issues the tokens that a game's login service would.
#[derive(Serialize, Deserialize)]
pub(super) struct Invitation {
    address: SocketAddr,
    private_key: [u8; NETCODE_KEY_BYTES],
}

impl Library for Replicon {
    const NAME: &str = "bevy_replicon";

    type Marker = Replicated;
    type Invitation = Invitation;

    fn listen(server: &mut App) -> Outcome<(Self, Invitation)> {
        // A tick in `PostUpdate` comes exactly once an update.
        let plugins = RepliconPlugins
            .set(ServerPlugin::new(PostUpdate))
            .disable::<ClientPlugin>()
            .disable::<ClientMessagePlugin>();
        install(server, plugins.add(RepliconRenetServerPlugin));
        Visibility::install(server);

        let socket = bind()?;
        let (address, private_key) = (socket.local_addr()?, generate_random_bytes());
        let config = ServerConfig {
            current_time: Duration::ZERO,
            max_clients: MAX_CLIENTS,
            protocol_id: PROTOCOL,
            public_addresses: vec![address],
            authentication: ServerAuthentication::Secure { private_key },
        };
        let connections = RenetServer::new(connection_config(server));
        server
            .insert_resource(connections)
            .insert_resource(NetcodeServerTransport::new(config, socket)?)
            .add_observer(note_error)
            .add_observer(note_disconnection);
        Ok((Self::default(), Invitation { address, private_key }))
    }

    fn join(client: &mut App, index: usize, invitation: &Invitation) -> Outcome<()> {
        let plugins =
            RepliconPlugins.build().disable::<ServerPlugin>().disable::<ServerMessagePlugin>();
        install(client, plugins.add(RepliconRenetClientPlugin));

        let connect_token = ConnectToken::generate(
            Duration::ZERO,
            PROTOCOL,
            TOKEN_SECONDS,
            index as u64,
            TIMEOUT_SECONDS,
            vec![invitation.address],
            None,
            &invitation.private_key,
        )?;
        let authentication = ClientAuthentication::Secure { connect_token };
        let connection = RenetClient::new(connection_config(client));
        client
            .insert_resource(connection)
            .insert_resource(NetcodeClientTransport::new(Duration::ZERO, authentication, bind()?)?)
            .add_observer(note_error);
        Ok(())
    }

    fn clients(server: &mut World) -> usize {
        server.query_filtered::<(), With<AuthorizedClient>>().iter(server).len()
    }

    fn tick(server: &World) -> u64 {
        server.resource::<ServerTick>().get().into()
    }

    fn look(&mut self, server: &mut World, viewers: &[Entity]) -> Outcome<()> {
        for index in self.clients.len()..viewers.len() {
            let client = server.resource::<NetworkIdMap>().get(&NetworkId::new(index as u64));
            self.clients.push(*client.ok_or_else(|| format!("client {index} is not connected"))?);
        }
        self.visibility.look(server, &self.clients, viewers);
        Ok(())
    }
}

fn bind() -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER)?;
    SockRef::from(&socket).set_send_buffer_size(SOCKET_BUFFER)?;
    Ok(socket)
}

fn connection_config(app: &App) -> ConnectionConfig {
    let channels = app.world().resource::<RepliconChannels>();
    ConnectionConfig {
        server_channels_config: channels.server_configs(),
        client_channels_config: channels.client_configs(),
        ..ConnectionConfig::default()
    }
}

fn note_error(error: On<NetcodeErrorEvent>, mut fault: ResMut<Fault>) {
    fault.set(error.event());
}

fn note_disconnection(event: On<RenetServerEvent>, mut fault: ResMut<Fault>) {
    if let ServerEvent::ClientDisconnected { client_id, reason } = &event.event().0 {
        fault.set(format!("client {client_id} has left: {reason}"));
    }
}
