//! Fields that glide on clients, and the server's clock.

use std::time::Duration;

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Chest, Log, Look, chest, game_with};

#[derive(Component, Stateful, Default, Clone, Copy)]
struct Runner {
    #[sync(interpolate, precision = 0.001)]
    x: f32,
    #[sync(interpolate, from = owner)]
    y: f32,
}

/// The server ticks in every third step, so a client has three frames for each.
fn running() -> (TestGame, [Peer; 3], [Entity; 3]) {
    let mut game = game_with(1, |app| _ = app.track::<Runner>());
    let peers = [game.serve(WorldSetup::server().tick_rate(10.0)), game.add(), game.add()];
    for (peer, login) in [(peers[1], "a"), (peers[2], "b")] {
        game.open(
            peer,
            game.joining().login(login).interpolation_delay(Duration::from_millis(300)),
        );
    }
    let owner = Owner(game.client_id(peers[0], "a"));
    game[peers[0]].spawn((Runner { x: 5.0, y: 0.0 }, Replicated, owner));
    game.run(60);
    let entities = peers.map(|peer| game.single::<Runner>(peer));
    (game, peers, entities)
}

/// What a client shows in each step, while `act` runs before it.
fn watch(
    game: &mut TestGame,
    client: Peer,
    steps: usize,
    mut act: impl FnMut(&mut TestGame, usize),
) -> Vec<Runner> {
    let mut shown = vec![game.only(client)];
    for step in 0..steps {
        act(game, step);
        game.step();
        shown.push(game.only(client));
    }
    shown
}

fn strides(shown: &[Runner], axis: fn(&Runner) -> f32) -> Vec<f32> {
    shown.windows(2).map(|pair| axis(&pair[1]) - axis(&pair[0])).collect()
}

#[test]
fn a_steady_runner_moves_steadily_in_every_frame_and_stops_on_the_spot() {
    let (mut game, [server, _, client], [entity, ..]) = running();
    game.network()
        .set_conditions(Conditions::default().loss(0.1).jitter(Duration::from_millis(40)));
    let shown = watch(&mut game, client, 240, |game, step| {
        game.edit::<Runner>(server, entity).x += f32::from(step < 200);
    });
    let strides = strides(&shown, |runner| runner.x);
    let steady = strides[20..195].iter().filter(|stride| (0.9..1.1).contains(*stride)).count();
    assert!(
        steady > 160 && strides.iter().all(|stride| (0.0..2.5).contains(stride)),
        "{strides:?}"
    );
    assert_eq!([shown[0].x, shown[240].x], [5.0, 205.0]);
}

#[test]
fn a_teleport_shows_no_place_in_between() {
    let (mut game, [server, owner, client], [entity, copy, _]) = running();
    let shown = watch(&mut game, client, 90, |game, step| {
        let jump = if step == 30 { 1000.0 } else { 1.0 };
        game.edit::<Runner>(server, entity).x += jump;
        game.edit::<Runner>(owner, copy).y += if step == 50 { 1000.0 } else { 1.0 };
        for (peer, entity, _) in
            [(server, entity, 30), (owner, copy, 50)].into_iter().filter(|&(_, _, at)| at == step)
        {
            game.commands(peer, |commands| _ = commands.entity(entity).teleport());
        }
    });
    for strides in [strides(&shown, |runner| runner.x), strides(&shown, |runner| runner.y)] {
        let jumps = Vec::from_iter(strides.iter().filter(|&&stride| stride > 5.0));
        assert!(matches!(jumps[..], [&jump] if jump > 990.0), "{strides:?}");
    }
}

#[test]
fn an_owner_keeps_its_own_writes_and_glides_once_it_is_not_the_owner() {
    let (mut game, [server, owner, _], [entity, copy, _]) = running();
    let shown = watch(&mut game, owner, 30, |game, _| game.edit::<Runner>(owner, copy).y += 1.0);
    assert_eq!(strides(&shown, |runner| runner.y), [1.0; 30]);
    game.run(10);
    game[server].entity_mut(entity).remove::<Owner>();
    game.run(10);
    game.edit::<Runner>(server, entity).y = 60.0;
    let shown = watch(&mut game, owner, 30, |_, _| {});
    assert!(shown.iter().any(|runner| (31.0..59.0).contains(&runner.y)) && shown[30].y == 60.0);
}

#[test]
fn a_field_at_rest_is_left_alone() {
    let (mut game, [server, _, client], [entity, _, copy]) = running();
    game.edit::<Runner>(server, entity).x = 9.0;
    game.run(30);
    let changed_at =
        |game: &TestGame| game[client].entity(copy).get_ref::<Runner>().unwrap().last_changed();
    let before = changed_at(&game);
    game.run(30);
    assert_eq!((changed_at(&game), game.only::<Runner>(client).x), (before, 9.0));
}

#[cfg(feature = "transform")]
#[test]
fn a_smooth_transform_turns_by_the_short_way_and_opens_a_plain_ones_save() {
    use bevy_transform::components::Transform;

    let disk = crate::fixture::Disk::default();
    let mut plain = game_with(1, |app| _ = app.track::<Transform>());
    let server = plain.serve(disk.server());
    let mut start = Transform::from_xyz(1.0, 2.0, 3.0);
    start.rotate_y(3.0);
    plain[server].spawn((start, Persistent, Replicated));
    plain.close(server);

    let mut game = game_with(1, |app| _ = app.track_as::<SmoothTransform>());
    let (server, client) = (game.serve(disk.server().tick_rate(10.0)), game.join("a"));
    game.run(30);
    assert_eq!(game.only::<Transform>(client), start);
    let entity = game.single::<Transform>(server);
    game.edit::<Transform>(server, entity).rotate_y(-6.0);
    let angles = Vec::from_iter((0..20).map(|_| {
        game.step();
        game.only::<Transform>(client).rotation.angle_between(start.rotation)
    }));
    assert!(
        angles.iter().all(|&angle| angle < 0.29)
            && angles.iter().any(|angle| (0.03..0.26).contains(angle)),
        "{angles:?}"
    );
    assert_eq!(game.only::<Transform>(client), game.only::<Transform>(server));
}

#[test]
fn a_client_knows_the_servers_time_whatever_its_own_clock_says() {
    let mut game = game_with(1, |_| {});
    game.run(500);
    game.network().set_conditions(Conditions::default().delay(Duration::from_millis(200)));
    let (server, client, network) =
        (game.serve(WorldSetup::server()), game.add(), game.network().clone());
    game.open(client, game.joining().clock(move || network.now() + Duration::from_secs(9999)));
    game.run(300);
    let [actual, estimate] =
        [server, client].map(|peer| game.everstate(peer).server_time().unwrap());
    assert!(
        actual.abs_diff(estimate) < Duration::from_millis(40),
        "{estimate:?} against {actual:?}"
    );
}

#[test]
fn an_event_hook_can_ask_for_the_tick_of_its_update() {
    #[derive(Component, Stateful, Default)]
    struct Stamped(#[sync(event = Restamped(new))] u64);

    let mut game = game_with(1, |app| {
        app.track::<Stamped>().add_observer(
            |on: On<Restamped>, everstate: Res<Everstate>, mut log: ResMut<Log>| {
                log.0.push((everstate.update_tick(on.entity).unwrap().0 - on.new).to_string());
            },
        );
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((Stamped(0), Replicated)).id();
    let busy = game[server].spawn((chest(0), Replicated)).id();
    game.network().set_conditions(Conditions::default().delay(Duration::from_millis(100)));
    for _ in 0..5 {
        game.step();
        game.edit::<Stamped>(server, entity).0 = game.everstate(server).server_tick().unwrap().0;
    }
    game.run(10);
    let last = game.everstate(server).server_tick();
    game.edit::<Chest>(server, busy).coins = 1;
    game.run(10);
    assert_eq!(
        (game.take_log(client), game.everstate(client).server_tick()),
        (vec!["0".to_owned(); 5], last)
    );
}
