//! Everstate's Bevy plugin, with default settings but for its clock and its transport.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use bevy::prelude::{App, First};
use everstate_bevy::{Replicated, Status, TrackApp, WorldSetup, transport::ConnectionId};

use super::{library::Library, transport::Endpoint};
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

    fn serve(server: &mut App) -> Self {
        let endpoint = Endpoint::default();
        let transport = endpoint.clone();
        install(server, WorldSetup::server().listen_with(move || Ok(transport.clone())));
        Self { server: endpoint, clients: Vec::new() }
    }

    fn join(&mut self, _: &mut App, client: &mut App) {
        let (id, endpoint) = (ConnectionId(self.clients.len() as u64), Endpoint::default());
        self.server.open(id);
        endpoint.open(id);
        self.clients.push(endpoint.clone());
        install(client, WorldSetup::client_with(move || endpoint.clone()));
    }

    fn is_connected(client: &App) -> bool {
        client.world().resource::<everstate_bevy::Everstate>().status() == Status::Open
    }

    fn exchange(&mut self, _: &mut App, _: &mut [App]) -> usize {
        let mut bytes = 0;
        for (id, client) in (0..).map(ConnectionId).zip(&self.clients) {
            client.deliver(id, &self.server);
            bytes += self.server.deliver(id, client);
        }
        bytes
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
        .track::<Creature>();
    app.finish();
    app.cleanup();
}
