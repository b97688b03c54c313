//! Everstate's Bevy plugin, with default settings but for its clock and its transport.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use bevy::prelude::{App, Entity, First};
use everstate_bevy::{Owner, PlayerKey, Replicated, Status, TrackApp, Viewer, WorldSetup};

use super::{
    library::Library,
    link::Packet,
    transport::Endpoint,
    turning::Body,
    view::{MARGIN, RANGE},
};
use crate::{
    app::TICK,
    standard::{Creature, Label, Pose, Vitals},
};

pub(super) struct Everstate {
    server: Endpoint,
    /// Each has its index as the id of its connection.
    clients: Vec<Endpoint>,
}

impl Library for Everstate {
    const NAME: &str = "Everstate";

    type Marker = Replicated;

    fn serve(server: &mut App, has_range: bool) -> Self {
        let endpoint = Endpoint::default();
        let transport = endpoint.clone();
        let mut setup = WorldSetup::server().listen_with(move || Ok(transport.clone()));
        if has_range {
            server.locate_by(|pose: &Pose| pose.position);
            setup = setup.view_range(RANGE, MARGIN);
        }
        install(server, setup);
        Self { server: endpoint, clients: Vec::new() }
    }

    fn join(&mut self, _: &mut App, client: &mut App) {
        let (index, endpoint) = (self.clients.len(), Endpoint::default());
        self.server.open(index);
        endpoint.open(index);
        self.clients.push(endpoint.clone());
        install(
            client,
            WorldSetup::client_with(move || endpoint.clone()).player_key(PlayerKey::generate()),
        );
    }

    fn is_connected(client: &App) -> bool {
        client.world().resource::<everstate_bevy::Everstate>().status() == Status::Open
    }

    fn look(&mut self, server: &mut App, viewers: &[Entity]) {
        let clients = server.world().resource::<everstate_bevy::Everstate>().clients();
        for (client, &viewer) in clients.into_iter().zip(viewers) {
            let mut viewer = server.world_mut().entity_mut(viewer);
            if !viewer.contains::<Viewer>() {
                viewer.insert((Owner(client), Viewer));
            }
        }
    }

    fn sent_by_server(&mut self, _: &mut App) -> Vec<(usize, Packet)> {
        self.server.take()
    }

    fn sent_by_client(&mut self, index: usize, _: &mut App) -> Vec<Packet> {
        self.clients[index].take().into_iter().map(|(_, packet)| packet).collect()
    }

    fn give_server(&mut self, _: &mut App, from: usize, packet: Packet) {
        self.server.give(from, packet);
    }

    fn give_client(&mut self, index: usize, _: &mut App, packet: Packet) {
        self.clients[index].give(index, packet);
    }
}

fn install(app: &mut App, setup: WorldSetup) {
    let updates = Arc::new(AtomicU32::new(0));
    let counter = updates.clone();
    app.add_plugins(setup.clock(move || TICK * updates.load(Ordering::Relaxed)))
        .add_systems(First, move || _ = counter.fetch_add(1, Ordering::Relaxed))
        .track::<Pose>()
        .track::<Vitals>()
        .track::<Label>()
        .track::<Creature>()
        .track::<Body>();
    app.finish();
    app.cleanup();
}
