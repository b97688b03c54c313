//! After an outage a client's world is the server's again, and only what differs was touched.

use std::collections::BTreeMap;

use bevy_app::{App, Update};
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{begin_outage, end_outage};
use crate::{
    endings::{Connect, game},
    fixture::{Chest, Disk, Log, Look, Player, Tag, chest, log, seeds},
};

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
struct Lamp {
    #[persist]
    #[sync(event = Dimmed(old, new))]
    power: u8,
    #[persist]
    #[sync(event = Aimed)]
    target: Option<Entity>,
}

#[derive(Resource, Stateful, Default)]
#[persist]
#[sync]
struct Weather(u8);

#[derive(Component)]
struct Mesh(u8);

const PLAYER: u32 = 100;

fn lamp(tag: u32) -> impl Bundle {
    (Tag(tag), Lamp { power: 1, target: None }, Persistent, Replicated)
}

fn log_entity<E: EntityEvent>(app: &mut App, what: impl Fn(&E) -> String + Send + Sync + 'static) {
    app.add_observer(move |on: On<E>, tags: Query<&Tag>, mut log: ResMut<Log>| {
        log.0.push(format!("{} {}", tags.get(on.event_target()).unwrap().0, what(on.event())));
    });
}

/// Logs everything that a game could notice.
fn watched() -> TestGame {
    type Touched = Or<(
        Changed<Tag>,
        Changed<Lamp>,
        Changed<Chest>,
        Changed<Player>,
        Changed<ChildOf>,
        Changed<Mesh>,
        Changed<Owned>,
    )>;

    game(|app| {
        app.track::<Lamp>().track::<Weather>().prefab("post", || (Mesh(1), chest(3)));
        app.add_observer(|on: On<ClientConnected>, mut commands: Commands| {
            commands.load_player(on.client, "ada", (Tag(PLAYER), Player::default()));
        });
        log_entity(app, |hook: &Dimmed| format!("from {} to {}", hook.old, hook.new));
        log_entity(app, |_: &Aimed| "aimed".into());
        log_entity(app, |_: &StartClient| "started".into());
        log_entity(app, |_: &StopClient| "stopped".into());
        log_entity(app, |_: &OwnershipGained| "gained".into());
        log_entity(app, |_: &OwnershipLost| "lost".into());
        log(app, |_: &WorldOpened| "opened".into());
        app.add_systems(
            Update,
            |all: Query<&Tag, Touched>, weather: Option<Res<Weather>>, mut log: ResMut<Log>| {
                log.0.extend(all.iter().map(|tag| format!("{} changed", tag.0)));
                log.0.extend(
                    weather
                        .filter(|weather| weather.is_changed())
                        .map(|weather| format!("weather {}", weather.0)),
                );
            },
        );
    })
}

fn sorted_log(game: &mut TestGame, peer: Peer) -> Vec<String> {
    let mut log = game.take_log(peer);
    log.sort();
    log
}

fn handles(game: &mut TestGame, peer: Peer) -> BTreeMap<u32, Entity> {
    game.all::<Tag>(peer)
        .into_iter()
        .map(|entity| (game.get::<Tag>(peer, entity).0, entity))
        .collect()
}

/// Each entity's state, with tags in place of entities.
fn picture(game: &mut TestGame, peer: Peer) -> Vec<String> {
    let all = game.all::<Tag>(peer);
    let world = &game[peer];
    let tag = |entity: Entity| world.get::<Tag>(entity).map(|tag| tag.0);
    let describe = |entity: Entity| {
        let lamp = world.get::<Lamp>(entity).map(|lamp| (lamp.power, lamp.target.and_then(tag)));
        let parent = world.get::<ChildOf>(entity).and_then(|of| tag(of.parent()));
        let rest = (world.get::<Chest>(entity), world.get::<Player>(entity));
        format!("{:?} {lamp:?} {parent:?} {rest:?}", tag(entity))
    };
    let mut lines: Vec<_> = all.into_iter().map(describe).collect();
    lines.sort();
    lines
}

/// Has `change` happen in an outage, once on the same server and once on one that has restarted.
/// The client's entities that are still there keep their handles, and it logs `expected`.
#[track_caller]
fn repair(
    before: impl Fn(&mut TestGame, Peer),
    change: impl Fn(&mut TestGame, Peer),
    expected: &[&str],
) {
    for restarts in [false, true] {
        let (disk, mut game) = (Disk::default(), watched());
        let (mut server, client) = (game.serve(disk.server()), game.join_for_good("ada"));
        before(&mut game, server);
        game.run(3);
        let old = handles(&mut game, client);
        game.take_log(client);
        begin_outage(&mut game);
        change(&mut game, server);
        if restarts {
            server = game.restart(server, &disk);
        }
        end_outage(&mut game, client);
        assert_eq!(sorted_log(&mut game, client), expected, "with a restart: {restarts}");
        assert_eq!(picture(&mut game, client), picture(&mut game, server));
        assert!(
            handles(&mut game, client)
                .iter()
                .all(|(tag, entity)| old.get(tag).unwrap_or(entity) == entity)
        );
        assert_eq!(game.all::<Absent>(client).len(), game.all::<Absent>(server).len());
    }
}

#[test]
fn only_what_died_shrank_changed_or_spawned_is_noticed() {
    repair(
        |game, server| (1..=4).for_each(|tag| _ = game[server].spawn((lamp(tag), chest(1)))),
        |game, server| {
            let all = handles(game, server);
            game[server].despawn(all[&1]);
            game[server].entity_mut(all[&2]).remove::<Chest>();
            game.edit::<Lamp>(server, all[&3]).power = 2;
            game.edit::<Lamp>(server, all[&4]).power = 2;
            game.step();
            game.edit::<Lamp>(server, all[&4]).power = 1;
            game[server].spawn(lamp(5));
        },
        &["1 stopped", "3 changed", "3 from 1 to 2", "5 changed", "5 from 0 to 1", "5 started"],
    );
}

#[test]
fn references_keep_their_targets() {
    repair(
        |game, server| {
            let all = [1, 2, 3].map(|tag| game[server].spawn(lamp(tag)).id());
            let player = game.tagged(server, PLAYER);
            for (from, to) in all.into_iter().zip([all[2], all[0], player]) {
                game.edit::<Lamp>(server, from).target = Some(to);
            }
        },
        |game, server| {
            let all = handles(game, server);
            game.edit::<Lamp>(server, all[&2]).target = Some(all[&3]);
        },
        &["2 aimed", "2 changed"],
    );
}

#[test]
fn children_stay_move_and_outlive_their_parents() {
    repair(
        |game, server| {
            let [stays, dies] = [1, 2].map(|tag| game[server].spawn(lamp(tag)).id());
            for (tag, parent) in [(3, stays), (4, stays), (5, dies), (6, dies)] {
                game[server].spawn((lamp(tag), ChildOf(parent)));
            }
        },
        |game, server| {
            let all = handles(game, server);
            game[server].entity_mut(all[&4]).remove::<ChildOf>();
            game[server].entity_mut(all[&5]).insert(ChildOf(all[&3]));
            game[server].despawn(all[&2]);
        },
        &["2 stopped", "5 changed", "6 stopped"],
    );
}

#[test]
fn a_prefab_is_not_applied_again() {
    repair(
        |game, server| {
            let [_, bare] =
                [1, 2].map(|tag| game[server].spawn((lamp(tag), Prefab::new("post"))).id());
            game.step();
            game[server].entity_mut(bare).remove::<Chest>();
        },
        |_, _| {},
        &[],
    );
}

#[test]
fn a_resource_changes_only_if_it_differs() {
    let set = |to| move |game: &mut TestGame, server| game[server].insert_resource(Weather(to));
    repair(set(1), set(1), &[]);
    repair(set(1), set(2), &["weather 2"]);
}

#[test]
fn the_player_stays_owned_with_its_private_fields() {
    let equip = |game: &mut TestGame, server| {
        let player = game.tagged(server, PLAYER);
        game.edit::<Player>(server, player).items.push("gem".into());
    };
    repair(equip, |_, _| {}, &[]);
}

#[test]
fn what_else_the_client_owned_is_lost_with_its_private_fields() {
    let (disk, mut game) = (Disk::default(), watched());
    let (server, client) = (game.serve(disk.server()), game.join_for_good("ada"));
    let owner = Owner(game.client_id(server, "ada"));
    let pet = Player { level: 2, items: vec!["bone".into()], aim: 0 };
    game[server].spawn((Tag(1), pet.clone(), Replicated, owner));
    game.run(3);
    let copy = game.tagged(client, 1);
    assert_eq!(game.get::<Player>(client, copy), &pet);
    game.take_log(client);
    begin_outage(&mut game);
    end_outage(&mut game, client);
    assert_eq!(sorted_log(&mut game, client), ["1 changed", "1 lost"]);
    assert_eq!(game.get::<Player>(client, copy), &Player { items: vec![], ..pet });
}

#[test]
fn an_entity_that_is_not_persistent_is_kept_only_by_the_same_server() {
    let (disk, mut game) = (Disk::default(), watched());
    let (server, client) = (game.serve(disk.server()), game.join_for_good("ada"));
    game[server].spawn((Tag(1), Replicated));
    game.run(3);
    let copy = game.tagged(client, 1);
    game[client].entity_mut(copy).insert(Mesh(7));
    begin_outage(&mut game);
    end_outage(&mut game, client);
    assert_eq!(game.get::<Mesh>(client, copy).0, 7);

    game.take_log(client);
    game.close(server);
    let server = game.serve(disk.server());
    game[server].spawn((Tag(2), Replicated));
    end_outage(&mut game, client);
    assert_eq!(sorted_log(&mut game, client), ["1 stopped", "2 changed", "2 started"]);
    assert!(game[client].get_entity(copy).is_err());
}

#[test]
fn outages_and_restarts_in_the_middle_of_a_repair_lose_no_handle() {
    for seed in 0..seeds() {
        let (disk, mut game) = (Disk::default(), watched());
        let mut random = fastrand::Rng::with_seed(seed);
        let setup = disk.server().limits(Limits::default().bandwidth(4000));
        let (mut server, client) = (game.serve(setup.clone()), game.join_for_good("ada"));
        (0..60).for_each(|tag| _ = game[server].spawn((lamp(tag), chest(tag))));
        game.run(60);
        let old = handles(&mut game, client);
        game.take_log(client);
        for round in 0..4 {
            begin_outage(&mut game);
            let all = Vec::from_iter(handles(&mut game, server).into_values());
            for _ in 0..10 {
                let [one, other] = [(); 2].map(|()| *random.choice(&all).unwrap());
                game.edit::<Lamp>(server, one).target = Some(other);
                if game.get::<Tag>(server, one).0 > game.get::<Tag>(server, other).0 {
                    game[server].entity_mut(one).insert(ChildOf(other));
                }
            }
            let doomed = *random.choice(&all).unwrap();
            game[server].entity_mut(doomed).detach_all_children();
            game[server].despawn(doomed);
            game[server].spawn(lamp(60 + round));
            if random.bool() {
                game.save(server);
                game.crash(server);
                server = game.serve(setup.clone());
            }
            game.network().set_reachable(true);
            game.until(|game| game.everstate(client).is_connected());
            game.run(random.usize(..8));
            assert!(!game.everstate(client).is_caught_up());
        }
        end_outage(&mut game, client);
        assert_eq!(picture(&mut game, client), picture(&mut game, server), "seed {seed}");
        let new = handles(&mut game, client);
        assert!(
            new.iter().all(|(tag, entity)| old.get(tag).unwrap_or(entity) == entity),
            "seed {seed}"
        );
        let log = game.take_log(client);
        for tag in old.keys() {
            let count = |what| log.iter().filter(|&line| *line == format!("{tag} {what}")).count();
            assert_eq!(
                [count("started"), count("stopped")],
                [0, usize::from(!new.contains_key(tag))]
            );
        }
    }
}

#[test]
fn a_player_keeps_its_parent_while_that_is_still_to_come() {
    let (disk, mut game) = (Disk::default(), watched());
    let server = game.serve(disk.server().limits(Limits::default().bandwidth(4000)));
    (0..60).for_each(|tag| _ = game[server].spawn(lamp(tag)));
    let ship = game.tagged(server, 59);
    game[server].add_observer(move |on: On<Loaded>, mut commands: Commands| {
        commands.entity(on.entity).insert(ChildOf(ship));
    });
    let client = game.join_for_good("ada");
    game.run(60);
    let (player, ship) = (game.single::<Owned>(client), game.tagged(client, 59));
    begin_outage(&mut game);
    game.network().set_reachable(true);
    game.until(|game| {
        assert_eq!(game.get::<ChildOf>(client, player).parent(), ship);
        game.everstate(client).is_caught_up()
    });
}
