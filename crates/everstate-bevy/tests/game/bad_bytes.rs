//! A peer's damaged bytes end its connection, and nothing worse.

use std::{collections::HashSet, time::Duration};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Packet, Peer, TestGame},
    transport::{Transport, TransportEvent},
};
use fastrand::Rng;

use crate::{
    fixture::{Chest, Look, Player, Tag, chest, game_with, log, seeds},
    views::{
        mail::{self, Body, Class},
        state::{self, Bag, Input, Items, Label, Place, Stats},
    },
};

#[derive(Component, Stateful, Default)]
#[sync(from = owner)]
struct Orders(Vec<(String, Option<Entity>)>);

#[derive(Resource, Stateful, Default)]
struct Weather(#[sync] u8);

fn game() -> TestGame {
    game_with(1, |app| {
        app.track::<Orders>().track::<Weather>();
        log(app, |left: &ClientDisconnected| left.reason.to_string());
    })
}

/// Plays a little of everything with one client, and gives all that was sent.
fn play(game: &mut TestGame) -> (Peer, Peer, Vec<Packet>) {
    game.network().record();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let owner = Owner(game.client_id(server, "a"));
    let parent =
        game[server].spawn((Tag(1), Player::default(), Orders::default(), Replicated, owner)).id();
    let child = game[server].spawn((Tag(2), chest(1), Replicated, ChildOf(parent))).id();
    game.step();
    let copy = game.single::<Orders>(client);
    game.edit::<Orders>(client, copy).0.push(("go".into(), Some(copy)));
    game.edit::<Chest>(server, child).opened_by = Some(parent);
    game.run(2);
    assert_eq!(game.get::<Orders>(server, parent).0, [("go".into(), Some(parent))]);
    game[server].entity_mut(child).remove::<Tag>().insert(owner);
    game.run(2);
    (server, client, game.network().record())
}

/// Damages a copy of a packet, but seldom the bytes that identify its connection, since a packet with the wrong
/// ones is ignored.
fn damaged(packet: &Packet, random: &mut Rng) -> Packet {
    let (mut packet, mut bytes) = (packet.clone(), packet.bytes.to_vec());
    for _ in 0..random.u8(1..3) {
        let first = if random.u8(..16) == 0 { 0 } else { 5 };
        // Headers and counts come early, and would be lost among the items of a long value.
        let end = if random.bool() { bytes.len().min(40) } else { bytes.len() };
        let at = random.usize(first..end.max(first + 1)).min(bytes.len());
        let next = bytes.len().min(at + 1);
        match random.u8(..8) {
            0 => bytes.truncate(at),
            1 => _ = bytes.splice(at..at, [0xff; 4]),
            // The largest numbers of 32 and of 64 bits.
            2 => _ = bytes.splice(at..next, [0xff; 4].into_iter().chain([0x0f])),
            3 => _ = bytes.splice(at..next, [0xff; 9].into_iter().chain([0x01])),
            4 | 5 => bytes[at..next].fill(random.u8(..)),
            _ => bytes[at..next].fill(random.u8(..18)),
        }
    }
    packet.bytes = bytes.into();
    packet
}

#[test]
fn no_damage_to_a_packet_panics_either_side() {
    let (mut random, mut refusals) = (Rng::with_seed(3), 0);
    for _ in 0..250 {
        let mut game = game();
        let (server, client, packets) = play(&mut game);
        for _ in 0..6 {
            let packet = random.choice(&packets).unwrap();
            game.network().inject(damaged(packet, &mut random));
            game.step();
        }
        refusals += usize::from(game.everstate(client).status() != Status::Open);
        let next = game.join("b");
        assert_eq!(game.all::<Replicated>(next).len(), game.all::<Replicated>(server).len());
    }
    assert!(refusals > 100, "only {refusals} runs had damage that mattered");
}

/// A server and a client that send each other every kind of field and message, and then reconnect.
struct Script {
    game: TestGame,
    server: Peer,
    client: Peer,
}

impl Script {
    const STEPS: u32 = 26;

    fn new() -> Self {
        let mut game = game_with(1, |app| {
            state::track(app);
            mail::track(app);
            app.add_observer(
                |on: On<ClientConnected>,
                 all: Query<Entity, With<Input>>,
                 mut commands: Commands| {
                    all.iter()
                        .for_each(|entity| _ = commands.entity(entity).insert(Owner(on.client)));
                },
            );
        });
        let (server, client) = (game.serve(WorldSetup::server()), game.add());
        let parts = || (Label::default(), Stats::default(), Place::default(), Replicated);
        let parent = game[server].spawn((parts(), Persistent)).id();
        let items: Items = (0..30).map(|item| (item, Some(parent))).collect();
        let bag = Bag { items: items.clone(), ..Bag::default() };
        let input = Input { orders: items, ..Input::default() };
        game[server].spawn((parts(), bag, input, ChildOf(parent)));
        // With a delay, a damaged copy can get there ahead of its original.
        game.network().set_conditions(Conditions::default().delay(TestGame::STEP));
        game.network().record();
        let setup = game.joining().reconnect_for(Duration::from_secs(60));
        game.commands(client, |commands| commands.open_world(setup));
        Self { game, server, client }
    }

    /// Gives what was sent.
    fn step(&mut self, number: u32) -> Vec<Packet> {
        let Self { game, server, client } = self;
        if number == 12 {
            game.network().cut(game.network().links()[0]);
        }
        for (peer, to) in [(*server, To::Everyone), (*client, To::Server)] {
            let Some(entity) = game.all::<Input>(peer).pop().filter(|_| number % 3 < 2) else {
                continue;
            };
            let mut edited = game[peer].entity_mut(entity);
            if peer == *client {
                let mut input = edited.get_mut::<Input>().unwrap();
                (input.throttle, input.speed, input.lean) = (number * 99, number, number as f32);
                input.orders.extend(number.is_multiple_of(3).then_some((number, Some(entity))));
            } else {
                let mut stats = edited.get_mut::<Stats>().unwrap();
                (stats.health, stats.height) = (number, number as f32);
                edited.get_mut::<Place>().unwrap().0[0] = number as f32;
                let mut bag = edited.get_mut::<Bag>().unwrap();
                bag.items.extend(number.is_multiple_of(3).then_some((number, Some(entity))));
            }
            // A message about the entity takes its changes along, and else they go by themselves.
            let about = number.is_multiple_of(3).then_some(entity);
            let class = about.map_or(Class::Blip, |_| Class::ALL[number as usize / 3 % 3]);
            game.commands(peer, |commands| {
                class.send(commands, to, Body { number, about, padding: vec![1; 3] });
                if number.is_multiple_of(6) {
                    commands.entity(entity).teleport();
                }
            });
        }
        let allocated = allocation_counter::measure(|| game.step()).bytes_max;
        assert!(allocated < 4 << 20, "a step allocated {allocated} bytes");
        game.network().record()
    }
}

#[test]
fn no_damage_to_any_kind_of_field_or_message_panics_either_side() {
    let mut script = Script::new();
    let sent: Vec<_> = (0..Script::STEPS).flat_map(|number| script.step(number)).collect();
    assert!(script.game.everstate(script.client).is_caught_up());
    // Groups, whose first byte is 13, are damaged in the core's own tests.
    let datagrams = sent.iter().filter(|packet| !packet.is_reliable && packet.bytes[0] != 13);
    let kinds: HashSet<_> = datagrams.map(|packet| (packet.direction, packet.bytes[0])).collect();
    assert_eq!(kinds.len(), 8, "updates, acknowledgements, mail and pings, both ways: {kinds:?}");

    let (runs, mut refusals) = (seeds() as usize * 8, 0);
    for seed in 0..runs {
        println!("seed {seed}");
        let (mut script, mut random) = (Script::new(), Rng::with_seed(seed as u64));
        let mut spared = random.usize(..sent.len());
        for number in 0..Script::STEPS {
            for packet in script.step(number) {
                if spared == 0 {
                    script.game.network().inject(damaged(&packet, &mut random));
                }
                spared = spared.checked_sub(1).unwrap_or_else(|| random.usize(..3));
            }
        }
        let Script { mut game, server, client } = script;
        refusals += usize::from(game.everstate(client).status() != Status::Open);
        let next = game.join("b");
        assert_eq!(game.all::<Replicated>(next).len(), game.all::<Replicated>(server).len());
    }
    assert!(refusals > runs / 2, "only {refusals} runs had damage that mattered");
}

#[test]
fn a_connection_that_says_nothing_is_dropped() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    let mut silent = game.network().connect();
    game.run(310);
    let last = std::iter::from_fn(|| silent.poll()).last();
    assert!(
        matches!(last, Some(TransportEvent::Disconnected(_, why)) if why.contains("hello within 10s"))
    );
    assert_eq!(game.take_log(server), [""; 0]);
}

#[test]
fn a_login_is_refused_just_over_its_limit() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    game[server].add_observer(|on: On<LoginRequested>, mut commands: Commands| {
        commands.admit(on.client, "ada")
    });
    let statuses = [16 << 10, (16 << 10) + 1].map(|size| {
        let client = game.join(&"n".repeat(size));
        game.everstate(client).status()
    });
    assert_eq!(statuses, [Status::Open, Status::Closed]);
}
