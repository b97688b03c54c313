//! What a real server sends, seen from inside clients that run in the test.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use outpost::game::*;
use tempfile::tempdir;

use crate::process::{Endpoint, eventually, serve};

fn client(server: &Endpoint, name: &str) -> App {
    let fingerprint: Fingerprint = server.fingerprint.parse().unwrap();
    let mut app = App::new();
    let setup = WorldSetup::client(&server.address, fingerprint).player_key(PlayerKey::generate());
    app.add_plugins((setup.login(name), GamePlugin));
    app
}

/// A component of the player with this name, if the client has them.
fn of<'a, C: Component>(app: &'a mut App, name: &str) -> Option<&'a C> {
    let mut players = app.world_mut().query::<(&Player, &C)>();
    players
        .iter(app.world())
        .find(|(player, _)| player.name == name)
        .map(|(_, component)| component)
}

#[track_caller]
fn play_until(apps: &mut [App; 2], what: &str, mut is_done: impl FnMut(&mut [App; 2]) -> bool) {
    eventually(what, || {
        apps.iter_mut().for_each(App::update);
        is_done(apps).then_some(())
    });
}

#[test]
fn a_client_has_only_what_is_near_and_only_its_own_journal() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &[]);
    let endpoint = server.listening();
    let mut apps = ["ada", "grace"].map(|name| client(&endpoint, name));
    let visits =
        |app: &mut App| of::<Journal>(app, "ada").map_or(0, |journal| journal.visits.len());
    play_until(&mut apps, "them to meet", |[ada, grace]| {
        visits(ada) == 1 && of::<Player>(grace, "ada").is_some()
    });

    let land = Land::new(1);
    let (village, gate) = (9, land.gate(9).unwrap());
    apps[0].world_mut().commands().send(To::Server, Travel { village });
    apps[1].world_mut().commands().send(To::Server, Travel { village });
    play_until(&mut apps, "them to meet in the next village", |[ada, grace]| {
        visits(ada) == 2 && of(grace, "ada") == Some(&Position::from(gate))
    });
    assert_eq!(visits(&mut apps[1]), 0);

    let far = land.gate(23).unwrap();
    play_until(&mut apps, "her to be far away", |[ada, grace]| {
        ada.world_mut().commands().send(To::Server, Travel { village: 23 });
        let world = ada.world_mut();
        let is_near = |at: &Position| at.distance(far) <= VIEW_RANGE + VIEW_MARGIN;
        let mut roots = world.query_filtered::<&Position, Without<ChildOf>>();
        roots.iter(world).all(is_near)
            && world.query::<&Settler>().iter(world).count() >= 20
            && of::<Player>(grace, "ada").is_none()
    });
    for app in &apps {
        assert_eq!(app.world().resource::<Roster>().names.len(), 2);
        assert_eq!(app.world().resource::<Audit>().total(), u64::from(ALL_COINS));
    }
}
