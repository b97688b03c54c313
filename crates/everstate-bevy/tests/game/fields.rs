//! How single fields travel: to whom, how often and in how many bytes.

#[cfg(feature = "serde")]
mod serde_entities;
#[cfg(all(feature = "asset", feature = "color", feature = "reflect", feature = "uuid"))]
mod types;
#[cfg(feature = "transform")]
mod variants;

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Disk, Log, Look, Spot, Tag, bytes_to_clients, game_with, log};

/// A server, an owner and an observer, with one entity.
fn owned<C: Component + Stateful<everstate_bevy::Bevy> + everstate_bevy::Writable>(
    setup: WorldSetup,
    component: C,
) -> (TestGame, [Peer; 3], [Entity; 3]) {
    let mut game = game_with(1, |app| {
        app.track::<C>().track::<Spot>();
        log(app, |failed: &SendFailed| failed.error.to_string());
    });
    let peers = [game.serve(setup), game.join("a"), game.join("b")];
    let owner = Owner(game.client_id(peers[0], "a"));
    game[peers[0]].spawn((component, Replicated, owner));
    game.run(3);
    let entities = peers.map(|peer| game.single::<C>(peer));
    (game, peers, entities)
}

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
struct Car {
    #[sync(to = owner)]
    fuel: u32,
    #[sync(to = others)]
    decoy: u32,
    #[sync(from = owner)]
    horn: u32,
}

#[test]
fn a_car_changes_hands_with_its_secrets_and_without_the_write_in_flight() {
    let (mut game, peers @ [server, a, b], [car, copy, _]) =
        owned(WorldSetup::server(), Car { fuel: 50, decoy: 7, horn: 0 });
    game[b].add_observer(|on: On<Add<Owned>>, cars: Query<&Car>, mut log: ResMut<Log>| {
        log.0.push(format!("{:?}", cars.get(on.entity).unwrap()));
    });
    assert_eq!(
        [a, b].map(|peer| game.only::<Car>(peer)).map(|car| (car.fuel, car.decoy)),
        [(50, 0), (0, 7)]
    );

    game.network().set_conditions(Conditions::default().delay(Duration::from_millis(100)));
    game.edit::<Car>(a, copy).horn = 1;
    game.step();
    let next = Owner(game.client_id(server, "b"));
    game[server].entity_mut(car).insert(next);
    for fuel in (20..50).rev() {
        game.edit::<Car>(server, car).fuel = fuel;
        game.step();
        assert!([0, 50].contains(&game.only::<Car>(a).fuel));
    }
    game.run(10);
    assert_eq!(game.take_log(b), ["Car { fuel: 49, decoy: 0, horn: 0 }"]);
    let ends = [(20, 7), (0, 7), (20, 0)].map(|(fuel, decoy)| Car { fuel, decoy, horn: 0 });
    assert_eq!(peers.map(|peer| game.only::<Car>(peer)), ends);
}

#[test]
fn a_field_for_spawns_only_is_never_updated() {
    #[derive(Component, Stateful, Default, Clone)]
    struct Arrow(#[sync(once)] u32, #[sync] u32);

    let (mut game, [server, _, observer], [entity, ..]) = owned(WorldSetup::server(), Arrow(1, 1));
    game.network().set_conditions(Conditions::default().loss(0.5));
    *game.edit::<Arrow>(server, entity) = Arrow(2, 2);
    game[server].entity_mut(entity).insert(Tag(0));
    game.step();
    *game.edit::<Arrow>(server, entity) = Arrow(3, 3);
    game.run(60);
    let late = game.join("late");
    assert_eq!(
        [observer, late].map(|peer| game.only::<Arrow>(peer)).map(|arrow| (arrow.0, arrow.1)),
        [(1, 3), (3, 3)]
    );
}

#[test]
fn a_field_with_an_interval_is_sent_that_often_and_ends_on_its_last_value() {
    #[derive(Component, Stateful, Default, Clone)]
    struct Clocks(
        #[sync(every = "500ms")] u32,
        #[sync] u32,
        #[sync(from = owner, every = "100ms")] u32,
    );

    let (mut game, [server, owner, observer], [entity, copy, _]) =
        owned(WorldSetup::server(), Clocks::default());
    let mut seen = [(); 3].map(|()| BTreeSet::new());
    for tick in 1..=88 {
        let mut clocks = game.edit::<Clocks>(server, entity);
        (clocks.0, clocks.1) = (tick, tick);
        game.edit::<Clocks>(owner, copy).2 = tick;
        game.step();
        let values = [
            game.only::<Clocks>(observer).0,
            game.only::<Clocks>(observer).1,
            game.only::<Clocks>(server).2,
        ];
        seen.iter_mut().zip(values).for_each(|(seen, value)| _ = seen.insert(value));
    }
    assert_eq!(seen[0], [1, 16, 31, 46, 61, 76].into());
    assert_eq!([seen[1].len(), seen[2].len()], [88, 30]);
    game.run(15);
    let Clocks(slow, _, written) = game.only::<Clocks>(observer);
    assert_eq!((slow, written), (88, 88));
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
struct Packed {
    #[sync(range = -100..=100)]
    mood: i64,
    #[sync(range = -512.0..=512.0, precision = 0.01)]
    position: [f64; 3],
    #[sync(from = owner, range = 0.0..=1.0, precision = 0.25)]
    throttle: f32,
}

#[test]
fn packing_shrinks_the_wire_and_leaves_saves_exact() {
    let disk = Disk::default();
    let (mut game, [server, _, observer], [entity, ..]) = owned(disk.server(), Packed::default());
    game[server].entity_mut(entity).insert(Persistent);
    game.run(3);
    game.network().record();
    let exact = Packed { mood: -7, position: [1.234_567, -500.001, 0.0], throttle: 0.0 };
    *game.edit::<Packed>(server, entity) = exact.clone();
    game.step();
    // For each client: nine of header, the slot, and two fields of 8 and 51 bits, which have no baseline yet.
    assert_eq!(bytes_to_clients(&game), 2 * (9 + 1 + 2 + 8));
    let Packed { mood, position, .. } = game.only::<Packed>(observer);
    assert_eq!((mood, position.map(|axis| (axis * 100.0).round())), (-7, [123.0, -50000.0, 0.0]));
    let server = game.restart(server, &disk);
    assert_eq!(game.only::<Packed>(server), exact);
}

#[test]
fn a_value_out_of_range_is_clamped_and_reported_once_a_second() {
    let (mut game, [server, _, observer], [entity, ..]) =
        owned(WorldSetup::server(), Packed::default());
    for tick in 0..45 {
        game.edit::<Packed>(server, entity).mood = 101 + 256 * tick;
        game.step();
        assert_eq!(game.only::<Packed>(observer).mood, 100);
    }
    let (entity, lines) = (everstate_bevy::Bevy::handle(entity), game.take_log(server));
    assert_eq!(
        lines,
        [0; 2].map(|_| format!("Packed.mood of {entity} is out of its range, and is sent clamped"))
    );
}

#[test]
fn an_owner_whose_write_is_clamped_ends_on_the_servers_value() {
    let (mut game, peers, [_, copy, _]) = owned(WorldSetup::server(), Packed::default());
    for written in [9.0, 7.0] {
        game.edit::<Packed>(peers[1], copy).throttle = written;
        game.run(5);
        assert_eq!(peers.map(|peer| game.only::<Packed>(peer).throttle), [1.0; 3]);
    }
}

#[test]
#[should_panic(expected = "Wrong.0 cannot be tracked")]
fn an_option_that_does_not_fit_the_type_is_refused_by_name() {
    #[derive(Component, Stateful, Default)]
    struct Wrong(#[sync(range = 0..=300)] u8);

    bevy_app::App::new().track::<Wrong>();
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
struct Hoard {
    #[sync]
    list: Vec<u32>,
    #[sync]
    map: HashMap<u32, String>,
    #[sync]
    set: BTreeSet<u64>,
    #[sync]
    targets: Vec<Entity>,
    #[sync(from = owner)]
    orders: Vec<u32>,
}

#[test]
fn one_change_in_ten_thousand_elements_costs_tens_of_bytes() {
    let mut random = fastrand::Rng::with_seed(2);
    let hoard = Hoard {
        list: (0..10_000).map(|_| random.u32(..)).collect(),
        map: (0..10_000).map(|key| (key, key.to_string())).collect(),
        set: (0..10_000).map(|_| random.u64(..)).collect(),
        orders: (0..10_000).collect(),
        targets: Vec::new(),
    };
    let (mut game, [server, owner, observer], [entity, copy, _]) =
        owned(WorldSetup::server(), hoard);
    let targets =
        Vec::from_iter((0..50).map(|tag| game[server].spawn((Tag(tag), Replicated)).id()));
    game.edit::<Hoard>(server, entity).targets =
        (0..10_000).map(|_| *random.choice(&targets).unwrap()).collect();
    game.edit::<Hoard>(owner, copy).orders[0] = 1;
    game.run(5);

    type Edit = fn(&mut Hoard);
    let edits: [(Peer, Edit); 10] = [
        (server, |hoard| hoard.list[5000] = 1),
        (server, |hoard| hoard.list.insert(0, 2)),
        (server, |hoard| _ = hoard.list.remove(7000)),
        (server, |hoard| _ = hoard.map.insert(77, "changed".into())),
        (server, |hoard| _ = hoard.map.insert(20_000, "new".into())),
        (server, |hoard| _ = hoard.map.remove(&5)),
        (server, |hoard| _ = hoard.set.insert(1 << 63)),
        (server, |hoard| _ = hoard.targets.remove(3)),
        (server, |hoard| hoard.targets.swap(10, 9000)),
        (owner, |hoard| hoard.orders.insert(4000, 9)),
    ];
    for (index, (peer, edit)) in edits.into_iter().enumerate() {
        game.network().record();
        edit(&mut game.edit::<Hoard>(peer, if peer == server { entity } else { copy }));
        game.run(3);
        let sizes = crate::fixture::sent(&game).into_iter().map(|packet| packet.bytes.len());
        assert!(sizes.max().is_some_and(|size| size < 60), "edit {index}");
    }
    let [served, received] = [server, observer].map(|peer| {
        let mut hoard = game.only::<Hoard>(peer);
        let tags =
            Vec::from_iter(hoard.targets.drain(..).map(|target| *game.get::<Tag>(peer, target)));
        (hoard, tags)
    });
    assert!(served == received && served.0.orders[4000] == 9);
}

#[derive(Component, Stateful, Default, Clone)]
struct Scroll(#[sync] String, #[sync(from = owner)] String);

fn noise(size: usize) -> String {
    let mut random = fastrand::Rng::with_seed(size as u64);
    (0..size).map(|_| random.alphanumeric()).collect()
}

#[test]
fn a_value_of_any_size_arrives_whole_while_a_small_entity_keeps_moving() {
    let (mut game, [server, _, client], [entity, ..]) =
        owned(WorldSetup::server(), Scroll::default());
    let runner = game[server].spawn((Spot(0.0), Replicated)).id();
    game.run(3);
    let link = Conditions::default().loss(0.05).delay(Duration::from_millis(30)).bandwidth(500_000);
    game.network().set_conditions(link);
    let datagram = everstate_bevy::transport::MAX_DATAGRAM_SIZE;
    for (size, is_spawn) in
        (990..=datagram + 1).chain([1_000_000]).map(|size| (size, false)).chain([(999_999, true)])
    {
        let text = noise(size);
        match is_spawn {
            true => _ = game[server].spawn((Scroll(text.clone(), String::new()), Replicated)),
            false => game.edit::<Scroll>(server, entity).0.clone_from(&text),
        }
        game.until(|game| {
            game.edit::<Spot>(server, runner).0 += 1.0;
            let lag = game.only::<Spot>(server).0 - game.only::<Spot>(client).0;
            assert!(lag < 12.0, "it is {lag} ticks behind");
            game.all::<Scroll>(client)
                .into_iter()
                .any(|entity| game.get::<Scroll>(client, entity).0 == text)
        });
    }
}

#[test]
fn a_value_over_the_limit_is_an_error_that_names_the_field_and_the_limit() {
    let limits = Limits::default().value_size(5002).client_value_size(3002);
    let (mut game, [server, owner, observer], [entity, copy, _]) =
        owned(WorldSetup::server().limits(limits), Scroll::default());
    let mut write = |sizes: [usize; 2]| {
        game.edit::<Scroll>(server, entity).0 = noise(sizes[0]);
        game.edit::<Scroll>(owner, copy).1 = noise(sizes[1]);
        game.run(5);
        let Scroll(first, second) = game.only::<Scroll>(observer);
        ([first.len(), second.len()], [server, owner].map(|peer| game.take_log(peer)).concat())
    };
    assert_eq!(write([5000, 3000]), ([5000, 3000], vec![]));
    let errors = [
        "Scroll.0 is not sent: it has 5003 bytes, and the limit is 5002".to_owned(),
        "Scroll.1 is not sent: it has 3003 bytes, and the limit is 3002".to_owned(),
    ];
    assert_eq!(write([5001, 3001]), ([5000, 3000], errors.into()));
    assert_eq!(write([1, 2]), ([1, 2], vec![]));
}
