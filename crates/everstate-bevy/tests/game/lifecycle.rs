//! The start, ownership and stop events.

use bevy_app::App;
use bevy_ecs::{
    error::{FallbackErrorHandler, ignore},
    prelude::*,
};
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{Disk, Log, Look, Tag, game_with, log};

#[derive(Component, Stateful, Default, Clone)]
struct Lamp {
    #[persist]
    #[sync(event = Lit(new))]
    level: u32,
}

/// Each line has the lamp's level, which shows that the component is there for the event.
fn note<E: EntityEvent>(app: &mut App, name: fn(&E) -> &'static str) {
    app.add_observer(move |on: On<E>, lamps: Query<&Lamp>, mut log: ResMut<Log>| {
        let level = lamps.get(on.event().event_target()).unwrap().level;
        log.0.push(format!("{} {level}", name(on.event())));
    });
}

fn install(app: &mut App) {
    app.track::<Lamp>();
    note::<Lit>(app, |_| "hook");
    note::<StartServer>(app, |_| "start-server");
    note::<OwnershipGained>(app, |_| "gained");
    note::<StartClient>(app, |_| "start-client");
    note::<OwnershipLost>(app, |_| "lost");
    note::<StopClient>(app, |_| "stop-client");
    note::<StopServer>(app, |stop| if stop.is_destroyed { "destroyed" } else { "stop-server" });
}

fn game() -> TestGame {
    game_with(1, install)
}

#[test]
fn a_host_that_owns_an_entity_has_all_six_in_order() {
    let mut game = game();
    let host = game.serve(WorldSetup::host());
    let lamp = game[host].spawn((Lamp { level: 1 }, Replicated, Owner(ClientId::LOCAL))).id();
    game.run(2);
    assert_eq!(game.take_log(host), ["start-server 1", "gained 1", "start-client 1"]);
    game[host].despawn(lamp);
    game.run(2);
    assert_eq!(game.take_log(host), ["lost 1", "stop-client 1", "destroyed 1"]);
}

#[test]
fn a_server_an_owner_and_an_observer_each_have_their_own() {
    let mut game = game();
    let peers = [game.serve(WorldSetup::server()), game.join("owner"), game.join("observer")];
    let owner = Owner(game.client_id(peers[0], "owner"));
    let lamp = game[peers[0]].spawn((Lamp { level: 1 }, Replicated, owner)).id();
    game.run(2);
    let expected = ["start-server 1", "hook 1, gained 1, start-client 1", "hook 1, start-client 1"];
    assert_eq!(peers.map(|peer| game.take_log(peer).join(", ")), expected);
    game[peers[0]].despawn(lamp);
    game.run(2);
    let expected = ["destroyed 1", "lost 1, stop-client 1", "stop-client 1"];
    assert_eq!(peers.map(|peer| game.take_log(peer).join(", ")), expected);
}

#[test]
fn a_dedicated_server_is_never_an_owner() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    game[server].spawn((Lamp::default(), Replicated, Owner(ClientId::LOCAL)));
    game.run(2);
    assert_eq!(
        (game.take_log(server), game.all::<Owned>(server)),
        (vec!["start-server 0".to_owned()], vec![])
    );
}

#[test]
fn ownership_passes_between_a_host_and_a_client() {
    let mut game = game();
    let peers @ [host, _] = [game.serve(WorldSetup::host()), game.join("a")];
    let lamp = game[host].spawn((Lamp::default(), Replicated, Owner(ClientId::LOCAL))).id();
    game.run(2);
    let _ = peers.map(|peer| game.take_log(peer));
    for (owner, expected) in [
        (game.client_id(host, "a"), ["lost 0", "gained 0"]),
        (ClientId::LOCAL, ["gained 0", "lost 0"]),
    ] {
        game[host].entity_mut(lamp).insert(Owner(owner));
        game.run(2);
        assert_eq!(peers.map(|peer| game.take_log(peer).join(", ")), expected);
        assert_eq!(
            peers.map(|peer| game.all::<Owned>(peer).len() == 1),
            expected.map(|line| line == "gained 0")
        );
    }
}

#[test]
fn a_set_during_a_start_event_runs_its_hook_at_once() {
    fn light<E: EntityEvent>(on: On<E>, mut lamps: Query<&mut Lamp>, mut hooks: Hooks) {
        let entity = on.event().event_target();
        let mut lamp = lamps.get_mut(entity).unwrap();
        let level = lamp.level + 1;
        lamp.set_level(level, hooks.of(entity));
    }

    let mut game = game_with(1, |app| {
        app.track::<Lamp>().add_observer(light::<StartServer>).add_observer(light::<StartClient>);
        note::<Lit>(app, |_| "hook");
    });
    let host = game.serve(WorldSetup::host());
    game[host].spawn((Lamp::default(), Replicated));
    game.run(3);
    assert_eq!(game.take_log(host), ["hook 1", "hook 2"]);
}

#[test]
fn an_unload_a_restore_and_a_close_have_events_too() {
    let (mut game, disk) = (game(), Disk::default());
    let host = game.serve(disk.under(WorldSetup::host()));
    let lamp = game[host].spawn((Lamp { level: 1 }, Persistent)).id();
    game.step();
    game.take_log(host);
    let key = game.everstate(host).key(lamp).unwrap();
    game.unload(host, lamp);
    game.run(2);
    assert_eq!(game.take_log(host), ["stop-client 1", "stop-server 1"]);
    game.commands(host, |commands| commands.load(key));
    game.run(2);
    assert_eq!(game.take_log(host), ["hook 1", "start-server 1", "start-client 1"]);
    game.close(host);
    let lamp = game.single::<Lamp>(host);
    game[host].despawn(lamp);
    assert_eq!(game.take_log(host), ["stop-client 1", "stop-server 1"]);
}

#[test]
fn an_entity_despawned_by_its_start_event_stops_and_is_never_sent() {
    let mut game = game_with(1, |app| {
        install(app);
        app.add_observer(|on: On<StartServer>, mut commands: Commands| {
            commands.entity(on.entity).despawn()
        });
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    game[server].spawn((Lamp::default(), Replicated));
    game.run(3);
    assert_eq!(
        [server, client].map(|peer| game.take_log(peer).join(", ")),
        ["start-server 0, destroyed 0", ""]
    );
}

#[derive(Component, Stateful, Default)]
struct Rank(#[persist(event = RankChanged(new), on_server)] u32);

fn ranked() -> (TestGame, Peer, Entity) {
    let mut game = game_with(1, |app| {
        app.track::<Rank>();
        log(app, |changed: &RankChanged| format!("{:?} {}", changed.cause, changed.new));
    });
    let server = game.serve(Disk::default().server());
    let entity = game[server].spawn((Rank(0), Persistent)).id();
    game.run(2);
    game.edit::<Rank>(server, entity).0 = 1;
    (game, server, entity)
}

#[test]
fn an_assignment_in_the_tick_of_an_unload_runs_its_hook() {
    let (mut game, server, entity) = ranked();
    game.unload(server, entity);
    game.run(3);
    assert_eq!(game.take_log(server), ["Set 1"]);
}

#[test]
fn an_assignment_in_the_tick_of_a_close_runs_its_hook() {
    let (mut game, server, _) = ranked();
    game.close(server);
    assert_eq!(game.take_log(server), ["Set 1"]);
}

#[test]
fn a_panic_in_one_start_event_leaves_the_others_due() {
    let mut game = game_with(1, |_| {});
    let server = game.serve(WorldSetup::server());
    game[server].insert_resource(FallbackErrorHandler(ignore));
    let first = game[server].spawn((Tag(1), Replicated)).id();
    game[server].spawn((Tag(2), Replicated));
    game[server].add_observer(move |on: On<StartServer>, mut log: ResMut<Log>| {
        assert_ne!(on.entity, first);
        log.0.push("start".to_owned());
    });
    game.run(5);
    assert_eq!(game.take_log(server), ["start"]);
}
