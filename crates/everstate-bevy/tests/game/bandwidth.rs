//! What a client is sent when there is not room for all.

use std::time::Duration;

use bevy_app::Update;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction, Peer, TestGame},
    transport::ConnectionId,
};

use crate::fixture::{Chest, Log, Look, Player, Spot, Tag, accounts, chest, game_with, log};

fn bytes_on(game: &TestGame, link: u64) -> usize {
    let packets = game.network().record().into_iter();
    let packets =
        packets.filter(|packet| packet.direction == Direction::ToClient && packet.link.0 == link);
    packets.map(|packet| packet.bytes.len()).sum()
}

/// Every chest counts the server's ticks.
fn counting(setup: WorldSetup) -> (TestGame, Peer, Peer) {
    let mut game = game_with(1, |app| {
        let count =
            |mut all: Query<&mut Chest>| all.iter_mut().for_each(|mut chest| chest.coins += 1);
        app.track::<Spot>()
            .locate_by(Spot::position)
            .add_systems(Update, count.run_if(has_authority));
    });
    let (server, client) = (game.serve(setup), game.join("a"));
    (game, server, client)
}

/// For each tag, in how many of these ticks the client's chest changed.
fn updates<const N: usize>(game: &mut TestGame, client: Peer, ticks: usize) -> [usize; N] {
    let (mut counts, mut query) = ([0; N], game[client].query::<(&Tag, Ref<Chest>)>());
    for _ in 0..ticks {
        let before = game[client].increment_change_tick();
        game.step();
        let now = game[client].change_tick();
        for (tag, chest) in query.iter(&game[client]) {
            counts[tag.0 as usize] += usize::from(chest.last_changed().is_newer_than(before, now));
        }
    }
    counts
}

#[test]
fn a_large_join_streams_in_nearest_first_within_the_budget_and_stalls_nobody() {
    const ENTITIES: u32 = 100_000;
    const RATE: usize = 256_000;
    let mut game = game_with(1, |app| {
        accounts(app);
        app.track::<Spot>().locate_by(Spot::position);
        app.add_observer(|on: On<Loaded>, mut commands: Commands| {
            commands.entity(on.entity).insert((Spot(0.0), Scope::new(on.key.clone())));
        });
        app.add_observer(
            |on: On<StartClient>, all: Query<(&Spot, Has<Player>)>, mut log: ResMut<Log>| {
                log.0.extend(
                    all.get(on.entity)
                        .map(|(spot, is_own)| format!("{}", if is_own { -1.0 } else { spot.0 })),
                );
            },
        );
        log(app, |_: &CaughtUp| "caught up".into());
    });
    let server = game.serve(WorldSetup::server().limits(Limits::default().bandwidth(RATE as u64)));
    let other = game.join("early");
    let clock = game[server].spawn((chest(0), Replicated, Audience::everyone())).id();
    let mut distances = Vec::from_iter(1..=ENTITIES);
    fastrand::Rng::with_seed(1).shuffle(&mut distances);
    game[server].spawn_batch(
        distances.into_iter().map(|x| (Spot(x as f32), Replicated, Scope::new("player:late"))),
    );
    game.network().record();

    let late = game.join("late");
    let (mut ticks, mut bytes) = (1, bytes_on(&game, 1));
    while !game.everstate(late).is_caught_up() {
        game.edit::<Chest>(server, clock).coins = ticks;
        game.step();
        assert_eq!([other, late].map(|peer| game.only::<Chest>(peer).coins), [ticks; 2]);
        (ticks, bytes) = (ticks + 1, bytes + bytes_on(&game, 1));
        // The budget of the ticks so far, a tenth of a second that was saved up, and one datagram.
        assert!(
            bytes <= RATE * ticks as usize / 30 + RATE / 10 + 1100,
            "{bytes} bytes in {ticks} ticks"
        );
    }
    assert!(bytes > RATE * ticks as usize / 30 * 9 / 10, "only {bytes} bytes in {ticks} ticks");
    game.run(3);
    let mut lines = game.take_log(late);
    assert_eq!((lines.pop(), lines.len()), (Some("caught up".into()), ENTITIES as usize + 1));
    let order = Vec::from_iter(lines.iter().map(|line| line.parse::<f32>().unwrap()));
    // A lag is an `f32`, so far neighbours can tie.
    assert!(order[0] == -1.0 && order.windows(2).all(|pair| pair[1] > pair[0] * 0.9999));
}

#[test]
fn updates_share_the_budget_by_priority_and_nearness_and_none_starves() {
    let (mut game, server, client) =
        counting(WorldSetup::server().limits(Limits::default().bandwidth(9000)));
    let owner = Owner(game.client_id(server, "a"));
    game[server].spawn((Spot(0.0), Viewer, owner));
    for (tag, (priority, distance)) in
        (0..).zip([(1.0, 0.0), (3.0, 0.0), (1.0, 1000.0), (0.05, 0.0)])
    {
        let bundle = (Tag(tag), chest(0), Replicated, Priority(priority), Spot(distance));
        game[server].spawn_batch(vec![bundle; 100]);
    }
    game.until(|game| game.all::<Chest>(client).len() == 400);
    game.network().record();
    let [usual, urgent, far, idle] = updates(&mut game, client, 600);
    assert!((170_000..=182_000).contains(&bytes_on(&game, 0)));
    assert!((2.5..3.5).contains(&(urgent as f32 / usual as f32)), "{urgent} against {usual}");
    assert!(far < usual / 4 && idle < far && idle >= 100, "{usual}, {far} and {idle}");
}

#[test]
fn with_no_budget_a_slow_link_gets_fresh_values_and_no_queue() {
    let (mut game, server, client) = counting(WorldSetup::server());
    game[server].spawn_batch(vec![(Tag(0), chest(0), Replicated); 1000]);
    let urgent = game[server].spawn((Tag(1), chest(0), Replicated, Priority(1000.0))).id();
    game.run(3);
    game.network().set_conditions(Conditions::default().bandwidth(30_000));
    game.run(200);
    let copy = game.tagged(client, 1);
    let lag = game.get::<Chest>(server, urgent).coins - game.get::<Chest>(client, copy).coins;
    let [others, _] = updates(&mut game, client, 60);
    assert!(
        lag <= 6 && (6000..10_000).contains(&others),
        "{lag} ticks behind, with {others} updates"
    );
}

#[test]
fn spawns_long_values_and_updates_do_not_starve_each_other() {
    let (mut game, server, client) =
        counting(WorldSetup::server().limits(Limits::default().bandwidth(30_000)));
    game[server].spawn_batch(vec![(Tag(0), chest(0), Replicated); 300]);
    let long = game[server].spawn((Tag(1), chest(0), Replicated)).id();
    game.until(|game| game.all::<Chest>(client).len() == 301);
    let (mut random, mut counts) = (fastrand::Rng::with_seed(1), [0; 2]);
    for _ in 0..90 {
        game[server].spawn_batch(vec![(Spot(0.0), Replicated); 100]);
        game.edit::<Chest>(server, long).items =
            vec![(0..2000).map(|_| random.alphanumeric()).collect()];
        let new: [_; 2] = updates(&mut game, client, 1);
        counts = [counts[0] + new[0], counts[1] + new[1]];
    }
    let spawns = game.all::<Spot>(client).len();
    assert!(
        counts[0] > 4000 && counts[1] > 5 && spawns > 300,
        "{counts:?} updates and {spawns} spawns"
    );
}

#[test]
fn one_clients_budget_is_its_own_and_it_catches_up_when_that_is_lifted() {
    let (mut game, server, slow) = counting(WorldSetup::server());
    let fast = game.join("b");
    game[server].spawn_batch(vec![(chest(0), Replicated); 500]);
    game.run(3);
    let id = game.client_id(server, "a");
    game.commands(server, |commands| commands.set_bandwidth(id, Some(3000)));
    game.run(30);
    assert!(game.coins(slow) < game.coins(server) && game.coins(fast) == game.coins(server));
    assert!(game.everstate(server).link_stats(id).unwrap().waiting > 400);
    game.commands(server, |commands| commands.set_bandwidth(id, None));
    game.step();
    assert_eq!(game.coins(slow), game.coins(server));
}

#[test]
fn a_late_spawn_holds_up_no_other_entitys_updates() {
    let (mut game, server, client) = counting(WorldSetup::server());
    game[server].spawn((chest(0), Replicated));
    game.run(3);
    let late = Conditions::default().message_delay(Duration::from_secs(2));
    game.network().set_conditions_of(ConnectionId(0), Direction::ToClient, late);
    game[server].spawn((Tag(0), Replicated));
    game.run(10);
    assert_eq!((game.coins(client), game.all::<Tag>(client).len()), (game.coins(server), 0));
}
