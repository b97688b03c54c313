//! Chunks, carriers and workers, on virtual time.

use std::{collections::BTreeSet, ops::ControlFlow};

use everstate_bevy::{
    blob,
    prelude::*,
    record::Record,
    store::{MemoryStore, Select, Store},
    testing::{Peer, TestGame},
};
use outpost::game::*;

use crate::rules::{game, position};

fn records(store: &MemoryStore, entry: &str) -> Vec<Record> {
    let mut records = Vec::new();
    let mut keep = |record: Record| {
        records.extend(blob::entry(&record.state, entry).is_some().then_some(record.clone()));
        ControlFlow::Continue(())
    };
    store.clone().read(Select::All, &mut keep).unwrap();
    records
}

fn setup(store: &MemoryStore) -> WorldSetup {
    let store = store.clone();
    with_rules(WorldSetup::server().store_with(move || Ok(store.clone())))
}

/// Two workers, with half of the map each.
fn shared(settlers: u32) -> (TestGame, MemoryStore, [Peer; 2]) {
    let mut game = game(settlers);
    let network = game.network().clone();
    let store = MemoryStore::shared(move || network.now());
    let workers = ["east", "west"].map(|name| game.serve_at(name, setup(&store).worker(name)));
    game.run(60);
    assert_eq!(workers.map(|worker| chunks_here(game[worker].resource())), [12, 12]);
    (game, store, workers)
}

/// Checks each record's place against the live world, and gives their chunks and how many are carried.
fn check_places(game: &TestGame, server: Peer, store: &MemoryStore) -> (BTreeSet<Chunk>, usize) {
    let world = &game[server];
    let at = |key: &str| position(world, world.resource::<Everstate>().find(key).unwrap());
    let (mut chunks, mut passengers) = (BTreeSet::new(), 0);
    for record in records(store, "Purse.coins") {
        let origin = match [&record.parent_key, &record.carrier_key].map(String::as_str) {
            ["", ""] => {
                let [x, y, _] =
                    record.chunk().unwrap().coordinates().map(|axis| axis as f32 * 24.0);
                Position { x, y }
            }
            [holder, ""] | [_, holder] => at(holder),
        };
        let [x, y, _] = record.position;
        assert_eq!(Position { x: origin.x + x, y: origin.y + y }, at(&record.key), "{record:?}");
        chunks.extend(record.chunk());
        passengers += usize::from(!record.carrier_key.is_empty());
    }
    (chunks, passengers)
}

#[test]
fn a_record_has_its_chunk_or_its_cart_and_its_pose_in_there_as_settlers_board_and_leave() {
    let (mut game, store) = (game(60), MemoryStore::default());
    let server = game.serve(setup(&store));
    game.run(30);
    let (mut aboard, mut boardings, mut leavings) = (Vec::new(), 0, 0);
    for _ in 0..20_000 {
        game[server].resource::<Everstate>().checkpoint();
        game.step();
        let mut now = game.all::<Cargo>(server);
        now.sort();
        if now != aboard {
            boardings += now.iter().filter(|rider| !aboard.contains(rider)).count();
            leavings += aboard.iter().filter(|rider| !now.contains(rider)).count();
            // A step waits for the store to commit the last one's checkpoint.
            game.set_paused(server, true);
            game.step();
            game.set_paused(server, false);
            let (chunks, passengers) = check_places(&game, server, &store);
            assert_eq!(passengers, now.len());
            assert!(chunks.is_subset(&Land::chunks().collect()));
        }
        aboard = now;
        if boardings >= 4 && leavings >= 2 {
            return;
        }
    }
    panic!("{boardings} boarded and {leavings} left");
}

#[test]
fn carts_and_passengers_cross_between_workers_whose_audits_always_add_up() {
    let (mut game, store, workers) = shared(240);
    let keys = |game: &mut TestGame| {
        let (settlers, world) = (game.all::<Settler>(workers[0]), &game[workers[0]]);
        let keys = settlers.into_iter().map(|settler| world.resource::<Everstate>().key(settler));
        keys.collect::<BTreeSet<_>>()
    };
    let (natives, bot) = (keys(&mut game), game.join_at("east", "ada"));
    bevy_app::Plugin::build(&outpost::bot::BotPlugin, game.app(bot));
    for step in 0..6000 {
        game.step();
        for worker in workers {
            let audit = game[worker].resource::<Audit>();
            assert_eq!((audit.total(), audit.census), (ALL_COINS.into(), [120, 24, 240]));
        }
        if game[workers[0]].resource::<Audit>().away > 0
            && step % 30 == 0
            && keys(&mut game) != natives
        {
            return assert_eq!(records(&store, "Settler.home").len(), 240);
        }
    }
    panic!("no passenger has crossed");
}

#[test]
fn a_player_who_travels_to_another_worker_keeps_their_purse_and_repeats_no_order() {
    let (mut game, _, workers) = shared(0);
    let client = game.join_at("west", "ada");
    game.run(60);
    let me = game.single::<Owned>(client);
    let mut hosts = BTreeSet::new();
    for (round, village) in [0, 23, 0].into_iter().enumerate() {
        game.commands(client, |commands| commands.send(To::Server, Travel { village }));
        game.run(30);
        let at = position(&game[client], me);
        assert_eq!(Some(at.tile()), Land::new(1).gate(village));
        assert_eq!(game[client].get::<Purse>(me).unwrap().coins() as usize, round * 10);
        hosts.extend(workers.iter().position(|&worker| !game.all::<Player>(worker).is_empty()));

        let chests = game.all::<Chest>(client).into_iter();
        let chest =
            chests.into_iter().find(|&chest| at.distance(position(&game[client], chest)) <= REACH);
        game[client].get_mut::<Controls>(me).unwrap().place_order(chest.unwrap(), Deal::Take(10));
        game.run(10);
    }
    assert_eq!(hosts.len(), 2);
}
