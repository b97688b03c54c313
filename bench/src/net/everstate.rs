//! Everstate's Bevy plugin on QUIC, with a server that has the default settings.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use bevy::prelude::{App, Entity, On, ResMut, Resource, World};
use everstate_bevy::{
    ClientId, Fingerprint, Owner, PlayerKey, Replicated, TrackApp, Viewer, WorldSetup,
    events::{ClientConnected, ClientDisconnected, WorldClosed},
};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{
    Outcome,
    library::{Fault, Library},
};
use crate::{
    app::TICK,
    standard::{Creature, Label, Pose, Vitals},
    sync::view::{MARGIN, RANGE},
};

/// How long an empty world may take to open.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Everstate {
    has_viewers: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Invitation {
    address: String,
    fingerprint: String,
}

/// The server's clients, by their logins.
#[derive(Resource, Default)]
struct Logins(HashMap<String, ClientId>);

impl Library for Everstate {
    const NAME: &str = "Everstate";

    type Marker = Replicated;
    type Invitation = Invitation;

    fn listen(server: &mut App) -> Outcome<(Self, Invitation)> {
        let folder = TempDir::new()?;
        let setup =
            WorldSetup::server().listen("127.0.0.1:0").identity(folder.path().join("identity"));
        server.locate_by(|pose: &Pose| pose.position);
        server
            .init_resource::<Logins>()
            .add_observer(|joined: On<ClientConnected>, mut logins: ResMut<Logins>| {
                logins.0.insert(joined.account.clone(), joined.client);
            })
            .add_observer(|left: On<ClientDisconnected>, mut fault: ResMut<Fault>| {
                fault.set(format!("{:?}", left.event()));
            });
        install(server, setup.view_range(RANGE, MARGIN));

        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            server.update();
            Fault::check(server.world())?;
            let state = state(server.world());
            if let Some((address, fingerprint)) = state.address().zip(state.fingerprint()) {
                let (address, fingerprint) = (address.to_string(), fingerprint.to_string());
                return Ok((Self { has_viewers: false }, Invitation { address, fingerprint }));
            }
            thread::sleep(TICK);
        }
        Err(format!("the world has not opened after {PATIENCE:?}").into())
    }

    fn join(client: &mut App, index: usize, invitation: &Invitation) -> Outcome<()> {
        let fingerprint: Fingerprint = invitation.fingerprint.parse()?;
        let setup = WorldSetup::client(&invitation.address, fingerprint);
        // A client is updated once for each of the server's ticks, so each update is to be a tick.
        let setup = setup.tick_rate(f64::INFINITY);
        install(client, setup.login(login(index)).player_key(PlayerKey::generate()));
        Ok(())
    }

    fn clients(server: &mut World) -> usize {
        server.resource::<Logins>().0.len()
    }

    fn tick(server: &World) -> u64 {
        state(server).server_tick().map_or(0, |tick| tick.0)
    }

    fn look(&mut self, server: &mut World, viewers: &[Entity]) -> Outcome<()> {
        if !self.has_viewers {
            for (index, &viewer) in viewers.iter().enumerate() {
                let client = server.resource::<Logins>().0.get(&login(index)).copied();
                let client = client.ok_or_else(|| format!("client {index} has not logged in"))?;
                server.entity_mut(viewer).insert((Owner(client), Viewer));
            }
            self.has_viewers = true;
        }
        Ok(())
    }
}

fn login(index: usize) -> String {
    format!("client-{index}")
}

fn state(world: &World) -> &everstate_bevy::Everstate {
    world.resource()
}

fn install(app: &mut App, setup: WorldSetup) {
    app.add_plugins(setup)
        .track::<Pose>()
        .track::<Vitals>()
        .track::<Label>()
        .track::<Creature>()
        .add_observer(|closed: On<WorldClosed>, mut fault: ResMut<Fault>| match &closed.error {
            Some(error) => fault.set(error),
            None => fault.set("the world has closed"),
        });
    app.finish();
    app.cleanup();
}
