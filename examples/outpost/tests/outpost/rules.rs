//! The rules, with a server and its clients in one process on virtual time.

use std::collections::{HashMap, HashSet};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::Record,
    store::{MemoryStore, Store},
    testing::{Peer, TestGame},
};
use outpost::game::*;

pub(crate) fn game(settlers: u32) -> TestGame {
    TestGame::new(1, move |app| {
        app.add_plugins(GamePlugin).insert_resource(Charter { settlers, seed: 1 });
    })
}

fn purses(world: &mut World) -> HashMap<Entity, u32> {
    world
        .query::<(Entity, &Purse)>()
        .iter(world)
        .map(|(entity, purse)| (entity, purse.coins()))
        .collect()
}

pub(crate) fn position(world: &World, entity: Entity) -> Position {
    *world.get(entity).unwrap()
}

/// A server with no settlers, and one client.
struct Table {
    game: TestGame,
    server: Peer,
    client: Peer,
}

impl Table {
    fn new() -> Self {
        let mut game = game(0);
        let (server, client) = (game.serve(with_rules(WorldSetup::server())), game.join("ada"));
        game.run(4);
        Self { game, server, client }
    }

    fn edit<C: Component<Mutability = bevy_ecs::component::Mutable>>(&mut self) -> Mut<'_, C> {
        let me = self.game.single::<Owned>(self.client);
        self.game[self.client].get_mut(me).unwrap()
    }

    /// The player's position and coins on the server, where all the coins must be.
    fn truth(&mut self) -> (Position, u32) {
        let player = self.game.single::<Player>(self.server);
        let purses = purses(&mut self.game[self.server]);
        assert_eq!(purses.values().sum::<u32>(), ALL_COINS);
        (position(&self.game[self.server], player), purses[&player])
    }

    /// The client's nearest chest that is out of reach.
    fn chest(&mut self) -> Entity {
        let (at, chests) = (self.truth().0, self.game.all::<Chest>(self.client));
        let distance = |&chest: &Entity| at.distance(position(&self.game[self.client], chest));
        chests
            .into_iter()
            .filter(|chest| distance(chest) > REACH)
            .min_by(|one, other| distance(one).total_cmp(&distance(other)))
            .unwrap()
    }

    fn set_goal(&mut self, goal: Tile) {
        self.game[self.client].resource_mut::<LocalInput<Walk>>().to(goal);
    }

    fn walk_to(&mut self, entity: Entity) {
        self.set_goal(position(&self.game[self.client], entity).tile());
        self.game.run(30);
    }

    /// Gives the player's coins afterwards.
    fn order(&mut self, stash: Entity, deal: Deal) -> u32 {
        self.edit::<Controls>().place_order(stash, deal);
        self.game.run(4);
        self.truth().1
    }
}

#[test]
fn coins_move_on_every_tick_through_many_purses_and_none_is_made_or_lost() {
    for settlers in [0, 500] {
        let mut game = game(settlers);
        let server = game.serve(WorldSetup::server());
        let (mut before, mut moved) = (purses(&mut game[server]), HashSet::new());
        for tick in 1..=360 {
            game.step();
            let now = purses(&mut game[server]);
            assert_eq!((now.len(), now.values().sum()), (before.len(), ALL_COINS));
            assert_eq!(game[server].resource::<Audit>().total(), u64::from(ALL_COINS));
            assert_ne!(now, before);
            moved.extend(now.keys().copied().filter(|entity| now[entity] != before[entity]));
            if tick % 90 == 0 {
                assert!(
                    moved
                        .drain()
                        .filter(|&entity| game[server].get::<Cart>(entity).is_none())
                        .count()
                        >= 50
                );
            }
            before = now;
        }
    }
}

#[test]
fn carts_keep_to_the_roads_and_reach_other_villages() {
    let mut game = game(0);
    let server = game.serve(WorldSetup::server());
    let carts = game.all::<Cart>(server);
    let mut calls = HashSet::new();
    for _ in 0..400 {
        game.step();
        let world = &game[server];
        for &entity in &carts {
            let (cart, at) = (world.get::<Cart>(entity).unwrap(), position(world, entity));
            assert!(world.resource::<Land>().terrain(at.tile()).is_road());
            if cart.is_parked {
                assert_eq!(at, position(world, cart.village.unwrap()));
                calls.insert((entity, cart.village));
            }
        }
    }
    assert!(calls.len() > carts.len() * 3 / 2, "{} calls", calls.len());
}

#[test]
fn an_order_moves_a_handful_at_most_and_only_what_is_there() {
    let mut table = Table::new();
    let chest = table.chest();
    table.walk_to(chest);
    assert_eq!(table.order(chest, Deal::Give(10)), 0);
    assert_eq!(table.order(chest, Deal::Take(10)), 10);
    assert_eq!(table.order(chest, Deal::Take(10)), 20);
    assert_eq!(table.order(chest, Deal::Take(u32::MAX)), 20 + HANDFUL);
    assert_eq!(table.order(chest, Deal::Give(u32::MAX)), 20);
    assert_eq!(table.order(chest, Deal::Give(u32::MAX)), 0);

    let me = table.game.single::<Owned>(table.client);
    assert_eq!(table.game[table.client].get::<Chest>(chest).unwrap().opened_by, Some(me));
}

#[test]
fn an_order_is_ignored_unless_it_names_a_stash_within_reach() {
    let mut table = Table::new();
    let (chest, me) = (table.chest(), table.game.single::<Owned>(table.client));
    assert_eq!(table.order(chest, Deal::Take(10)), 0);
    table.walk_to(chest);
    assert_eq!(table.order(chest, Deal::Take(10)), 10);

    let village = table.game[table.client].get::<ChildOf>(chest).unwrap().parent();
    let unknown = table.game[table.client].spawn_empty().id();
    for target in [me, village, unknown] {
        assert_eq!(table.order(target, Deal::Take(10)), 10);
        assert_eq!(table.order(target, Deal::Give(10)), 10);
    }
}

#[test]
fn a_player_walks_over_land_a_tile_at_a_time_whatever_the_goal() {
    let mut table = Table::new();
    let mut steps = 0;
    for (x, y) in [(i16::MAX, i16::MIN), (i16::MIN, i16::MAX), (i16::MIN, 0)] {
        table.set_goal(Tile { x, y });
        for _ in 0..60 {
            let before = table.truth().0;
            table.game.step();
            let now = table.truth().0;
            assert!(before.distance(now) <= 1.0);
            assert!(table.game[table.server].resource::<Land>().terrain(now.tile()).is_walkable());
            steps += u32::from(now != before);
        }
    }
    assert!((10..=90).contains(&steps), "{steps} steps");
}

#[test]
fn a_goal_off_the_map_is_moved_to_its_edge_on_both_sides() {
    let mut table = Table::new();
    table.set_goal(Tile { x: i16::MAX, y: -1 });
    table.game.run(8);
    for peer in [table.server, table.client] {
        let player = table.game.single::<Player>(peer);
        let goal = table.game[peer].get::<Controls>(player).unwrap().goal;
        assert_eq!(goal, Some(Tile { x: Land::WIDTH - 1, y: 0 }));
    }
}

#[test]
fn a_client_cannot_write_its_position_or_its_purse() {
    let mut table = Table::new();
    let (before, chest) = (table.truth(), table.chest());
    *table.edit::<Position>() = position(&table.game[table.client], chest);
    let mut loot = table.game[table.client].entity_mut(chest).take::<Purse>().unwrap();
    assert!(loot.pay(&mut table.edit::<Purse>(), u32::MAX) > 0);
    table.order(chest, Deal::Take(10));
    assert_eq!(table.truth(), before);
}

#[test]
fn a_purse_takes_no_more_than_it_can_hold() {
    let purse = |coins: u32| {
        let mut record = Record::new("purse");
        // A blob of one entry, since only a record from elsewhere can hold more than a million.
        record.state =
            [&[1, 1, 0, 12, 0], &b"Purse.coins"[..], &[4, 0], &coins.to_le_bytes()].concat();
        let (mut game, mut store) = (game(0), MemoryStore::default());
        store.import(&mut [Ok(record)].into_iter()).unwrap();
        let server = game.serve(WorldSetup::server().store_with(move || Ok(store.clone())));
        let entity = game.single::<Purse>(server);
        game[server].entity_mut(entity).take::<Purse>().unwrap()
    };
    let (mut from, mut to) = (purse(100), purse(u32::MAX - 3));
    assert_eq!(from.pay(&mut to, 50), 3);
    assert_eq!([from.coins(), to.coins()], [97, u32::MAX]);
}

#[test]
fn the_server_refuses_a_bad_name_and_its_hosts_at_the_login() {
    let mut game = game(0);
    let host = game.serve(WorldSetup::host().login("ada"));
    game[host]
        .add_observer(|joined: On<ClientConnected>| assert_eq!(joined.client, ClientId::LOCAL));
    for name in ["ada", "", "a\x1b[2J", "a\u{202e}b", &"n".repeat(5000)] {
        let client = game.join(name);
        game.run(4);
        assert_eq!(game[client].resource::<Everstate>().status(), Status::Closed, "{name:?}");
        assert_eq!(game.all::<Player>(host), [game.single::<Owned>(host)]);
    }
}

#[test]
fn a_client_and_a_restarted_server_grow_the_same_map() {
    let (mut game, store) = (game(0), MemoryStore::default());
    let setup = WorldSetup::server().store_with(move || Ok(store.clone()));
    let first = game.serve(setup.clone());
    game.run(30);
    game.crash(first);
    let expected = Land::new(1);
    for peer in [game.serve(setup), game.join("ada")] {
        let land = game[peer].resource::<Land>();
        for (x, y) in (0..Land::WIDTH).flat_map(|x| (0..Land::HEIGHT).map(move |y| (x, y))) {
            assert_eq!(land.terrain(Tile { x, y }), expected.terrain(Tile { x, y }));
        }
    }
}
