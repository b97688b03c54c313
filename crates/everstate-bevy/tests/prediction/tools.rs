//! The ways to see what prediction does.

use std::time::{Duration, Instant};

use bevy_app::App;
use bevy_diagnostic::{DiagnosticPath, DiagnosticsStore};
use bevy_ecs::prelude::*;
use bevy_time::TimePlugin;
use everstate_bevy::{EverstateDiagnosticsPlugin, prelude::*};
use glam::Vec2;

use crate::fixture::*;

#[derive(Resource, Default, Clone)]
struct Gusts(f32);

fn gusty(app: &mut App) {
    let blow = |mut body: Single<&mut Body, With<Player>>, mut gusts: ResMut<Gusts>| {
        gusts.0 += 1.0;
        body.position.y = gusts.0;
    };
    app.init_resource::<Gusts>().add_systems(Simulate, blow.after(Rules));
}

#[test]
#[should_panic = "Body.position of"]
fn the_self_check_names_a_field_that_depends_on_state_that_is_not_rolled_back() {
    let mut play = Match::new(round_trip(60), gusty);
    play.game.check_prediction();
    play.join("ada");
}

#[test]
fn the_self_check_passes_and_changes_nothing_once_that_state_is_rolled_back() {
    let mut play = Match::new(round_trip(60), |app| {
        gusty(app);
        app.roll_back::<Gusts>();
    });
    play.game.check_prediction();
    let ada = play.join("ada");
    play.keys(ada.peer).fire.tap();
    play.keys(ada.peer).hop.tap();
    play.game.run(20);
    assert_eq!(play.take_log(ada.peer), ["hops 0 to 1", "bang"]);
    assert_eq!(play.game.all::<Bullet>(ada.peer).len(), 1);
}

#[test]
fn rollbacks_their_causes_and_late_inputs_are_diagnostics() {
    let mut play =
        Match::new(round_trip(60), |app| _ = app.add_plugins(EverstateDiagnosticsPlugin));
    let ada = play.join("ada");
    play.game.network().set_conditions_towards(
        everstate_bevy::testing::Direction::ToServer,
        round_trip(60).loss(0.7),
    );
    for _ in 0..70 {
        play.edit(ada.real, |body: &mut Body| body.position.x += 0.1);
        play.game.step();
    }
    let read = |peer, path: &str| {
        let store = play.game[peer].resource::<DiagnosticsStore>();
        store.get(&DiagnosticPath::new(format!("everstate/{path}"))).unwrap().value().unwrap()
    };
    assert!(read(ada.peer, "rollbacks") > 3.0 && read(ada.peer, "replayed_steps") > 20.0);
    assert_eq!(read(ada.peer, "rollbacks/Body.position"), read(ada.peer, "rollbacks"));
    assert!(read(ada.peer, "late_inputs") > 0.0 && read(play.server, "late_inputs") > 0.0);
    assert_eq!(
        read(play.server, &format!("client/{}/late_inputs", ada.id.number())),
        read(play.server, "late_inputs")
    );
}

#[test]
fn a_degraded_link_has_the_delay_and_the_loss_that_were_asked_for() {
    let mut play = Match::new(round_trip(0), |_| {});
    let [plain, degraded] = [round_trip(0), round_trip(200).loss(0.3)]
        .map(|link| play.join_with("", |setup| setup.degrade_network(link)));
    play.keys(plain.peer).walk = Vec2::X;
    play.game.run(240);
    let [plain, degraded] =
        [plain, degraded].map(|seat| play.everstate(play.server).link_stats(seat.id).unwrap());
    assert!(
        (190..270).contains(&(degraded.round_trip - plain.round_trip).as_millis()),
        "{degraded:?}"
    );
    assert!(plain.loss == 0.0 && (0.2..0.55).contains(&degraded.loss), "{degraded:?}");
}

#[test]
fn a_player_walks_and_taps_over_a_real_connection_that_is_degraded() {
    let folder = tempfile::tempdir().unwrap();
    let app = |setup: WorldSetup| {
        let mut app = App::new();
        shooter(app.add_plugins((TimePlugin, setup.player_key(PlayerKey::from_bytes([1; 32])))));
        app.add_observer(|joined: On<ClientConnected>, mut commands: Commands| {
            commands.spawn((Player::armed(), Replicated, Owner(joined.client)));
        });
        app
    };
    let mut apps = vec![app(WorldSetup::server()
        .listen("127.0.0.1:0")
        .identity(folder.path().join("identity")))];
    let run_until = |apps: &mut [App], is_done: &dyn Fn(&mut [App]) -> bool| {
        let start = Instant::now();
        while !is_done(apps) {
            assert!(start.elapsed() < Duration::from_secs(60));
            apps.iter_mut().for_each(App::update);
            std::thread::sleep(millis(4));
        }
    };
    let hops = |app: &mut App| {
        app.world_mut().query::<&Player>().iter(app.world()).next().map(|player| player.hops)
    };
    run_until(&mut apps, &|apps| apps[0].world().resource::<Everstate>().address().is_some());
    let server = apps[0].world().resource::<Everstate>();
    apps.push(app(WorldSetup::client(
        server.address().unwrap().to_string(),
        server.fingerprint().unwrap(),
    )
    .degrade_network(bad_link())));
    run_until(&mut apps, &|apps| hops(&mut apps[1]).is_some());
    (0..10).for_each(|_| apps[1].world_mut().resource_mut::<LocalInput<Keys>>().hop.tap());
    run_until(&mut apps, &|apps| apps.iter_mut().all(|app| hops(app) == Some(10)));
    run_until(&mut apps, &|apps| {
        apps[1].world().resource::<Everstate>().link_stats(ClientId::LOCAL).unwrap().round_trip
            >= millis(130)
    });
}
