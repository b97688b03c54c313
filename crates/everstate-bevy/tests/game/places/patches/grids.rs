//! A patch changes the size of a chunk, or adds or removes the grid.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::{Epoch, Layout, Record},
    store::{Checkpoint, Claim, Imported, MemoryStore, Select, Store, StoreError, WORLD_KEY},
    testing::{Peer, TestGame},
};

use super::edited;
use crate::{
    fixture::{
        Disk, Look, Tag,
        land::{self, Roam, chunk, middle, thing},
        site::{game_on_land, on_each_shared_store, on_each_store},
        tags,
    },
    places::{
        carriers::{assert_convoy, convoy},
        on_disk,
        players::{enter, inn},
    },
};

fn grid(width: f32) -> Places {
    land::places().chunks([width, f32::INFINITY, f32::INFINITY])
}

/// Leaves Alice at `middle(5)` beside a convoy, a post 5 with a part 6, and a barrel 7 that was set down
/// while it was not loaded. The thing 8 is far off.
fn settle(game: &mut TestGame, server: Peer) {
    let (_, player) = enter(game, server);
    game.walk(server, player, middle(5));
    game.run(5);
    convoy(game, server, middle(5) + 1.0);
    let post = game[server].spawn(thing(5, middle(5) + 2.0)).id();
    game[server].spawn((thing(6, 0.25), ChildOf(post)));
    let raft = game[server].spawn(thing(0, middle(5))).id();
    let barrel = game[server].spawn((thing(7, 3.0), Cargo, ChildOf(raft))).id();
    game[server].spawn(thing(8, middle(-40)));
    game.unload(server, barrel);
    game.save(server);
    game[server].despawn(raft);
    game.close(server);
}

#[track_caller]
fn assert_settled(game: &mut TestGame, server: Peer, places: &Places) {
    let (_, player) = enter(game, server);
    assert_eq!(game.x(server, player), middle(5));
    assert_convoy(game, server, middle(5) + 1.0);
    let xs = [5, 6, 7].map(|tag| x_of(game, server, tag));
    assert_eq!(xs, [middle(5) + 2.0, 0.25, middle(5) + 3.0]);
    if let Some(far) = places.chunk_at([middle(-40), 0.0, 0.0]) {
        game.pin(server, Container::chunk(far));
    }
    assert_eq!(x_of(game, server, 8), middle(-40));
}

#[track_caller]
fn x_of(game: &mut TestGame, server: Peer, tag: u32) -> f32 {
    let entity = game.tagged(server, tag);
    game.x(server, entity)
}

/// Starts from the usual grid, and makes it finer, removes it, adds a coarse one, and goes back.
fn patch_in_turn(game: &mut TestGame, setup: &WorldSetup) {
    let server = game.serve(setup.clone());
    settle(game, server);
    for places in [grid(64.0), Places::default(), grid(1000.0), land::places()] {
        let server = game.serve(setup.clone().places(places.clone()));
        assert_settled(game, server, &places);
        game.close(server);
    }
}

#[test]
fn what_is_beside_a_player_in_a_store_is_there_at_once() {
    on_each_store(inn, |game, site| patch_in_turn(game, &site.server()));
}

#[cfg(feature = "files")]
#[test]
fn what_is_beside_a_player_in_a_file_is_there_at_once() {
    for places in [grid(64.0), Places::default()] {
        let (folder, mut game) = (tempfile::tempdir().unwrap(), game_on_land(1, inn));
        let [path, other] = ["world", "other"].map(|name| folder.path().join(name));
        let server = game.serve(WorldSetup::server().places(land::places()).file(&path));
        settle(&mut game, server);
        let server = game.serve(WorldSetup::server().places(places.clone()));
        game.commands(server, |commands| commands.load_world(LoadFile::at(&path)));
        game.run(5);
        assert_settled(&mut game, server, &places);
        game.close(server);
        patch_in_turn(&mut game, &WorldSetup::server().places(land::places()).file(other));
    }
}

#[test]
fn no_worker_opens_before_the_first_has_moved_everything() {
    on_each_shared_store(inn, |game, site| {
        let old = site.start(game, "old");
        game[old].spawn_batch((0..8).map(|x| thing(x, middle(x as i32))));
        game.idle();
        game.close(old);

        let [a, b] = ["a", "b"].map(|name| {
            let peer = game.add();
            (peer, game.serving_at(name, site.worker(name).places(grid(64.0))))
        });
        // The first worker has the root, and is held up before it can move anything.
        game.commands(a.0, |commands| commands.open_world(a.1));
        game.until(|_| site.roster().workers.iter().any(|worker| !worker.leases.is_empty()));
        game.set_paused(a.0, true);
        game.commands(b.0, |commands| commands.open_world(b.1));
        game.run(40);
        assert_eq!(game.everstate(b.0).status(), Status::Opening);
        game.set_paused(a.0, false);
        game.until(|game| game.everstate(b.0).status() == Status::Open);
        game.pin(a.0, chunk(8));
        game.pin(b.0, chunk(13));
        assert_eq!([a.0, b.0].map(|worker| tags(game, worker)), [[3], [5]]);
    });
}

#[test]
fn scopes_move_too_and_what_the_game_put_in_a_container_stays_there() {
    let (mut game, disk, server) = on_disk(|_| {});
    game[server].spawn((thing(1, middle(3)), Scope::new("cave")));
    game[server].spawn((thing(2, middle(3)), InContainer::of(&chunk(3))));
    game[server].spawn((thing(3, middle(3)), InContainer::named("cellar")));
    game[server].spawn((thing(4, middle(3)), InContainer::runtime(7)));
    game.close(server);
    let server = game.serve(disk.server().places(grid(64.0)));
    let homes =
        [chunk(8).in_scope("cave"), chunk(3), Container::named("cellar"), Container::runtime(7)];
    for (tag, home) in (1..).zip(homes) {
        game.pin(server, home);
        assert_eq!(x_of(&mut game, server, tag), middle(3));
    }
}

#[test]
fn cargo_that_the_first_release_set_down_keeps_its_position() {
    let (mut game, disk, server) = on_disk(inn);
    settle(&mut game, server);
    let is_barrel = |record: &Record| crate::fixture::coins_of(record) == Some(7);
    let barrel = disk.records().into_iter().find(is_barrel).unwrap();
    let disk = edited(&disk, &barrel.key, |record| {
        let json = record.layout.as_ref().unwrap().as_json();
        let sizeless = json.replace(r#""chunk":[160.0,null,null],"#, "");
        assert_ne!(json, sizeless);
        record.layout = Some(Layout::from_json(&sizeless).unwrap());
    });
    let server = game.serve(disk.server().places(grid(64.0)));
    assert_settled(&mut game, server, &grid(64.0));
}

#[test]
fn a_record_that_cannot_be_read_is_left_as_it_is_until_a_build_can() {
    for places in [grid(64.0), Places::default()] {
        let (mut game, mut disk, server) = on_disk(|_| {});
        let [rock, cart] = [1, 2].map(|tag| game[server].spawn(thing(tag, middle(3))).id());
        let wheel = game[server].spawn((thing(3, 1.0), ChildOf(cart))).id();
        game.step();
        let keys = [rock, wheel].map(|entity| game.key(server, entity));
        game.close(server);
        let set_prefab = |disk: &Disk, key: &str, id, name: &str| {
            let copy = Disk::default();
            copy.import(disk.store.records().into_iter().map(|mut record| {
                if record.key == key {
                    (record.prefab_id, record.prefab_name) = (id, name.into());
                }
                record
            }));
            copy
        };
        let visit = |game: &mut TestGame, disk: &Disk| {
            let server = game.serve(disk.server().places(places.clone()));
            game.pin(server, chunk(8));
            let tags = tags(game, server);
            game.close(server);
            tags
        };

        for key in &keys {
            disk = set_prefab(&disk, key, 0, "newer");
        }
        let before = keys.each_ref().map(|key| disk.record(key));
        assert_eq!([visit(&mut game, &disk), visit(&mut game, &disk)], [[2], [2]]);
        assert_eq!(keys.each_ref().map(|key| disk.record(key)), before);
        for key in &keys {
            disk = set_prefab(&disk, key, Record::NO_PREFAB, "");
        }
        assert_eq!(visit(&mut game, &disk), [1, 2, 3]);
    }
}

/// A store that counts the records that are read, and fails from one of its commits on.
#[derive(Clone)]
struct Metered {
    store: MemoryStore,
    read: Arc<AtomicUsize>,
    commits_left: usize,
}

impl Metered {
    /// Opens a world on it, and gives how many records that has read.
    fn serve(game: &mut TestGame, disk: &Disk, places: Places, commits: usize) -> (Peer, usize) {
        let store = Self { store: disk.store.clone(), read: Arc::default(), commits_left: commits };
        let read = store.read.clone();
        let setup = WorldSetup::server().places(places).store_with(move || Ok(store.clone()));
        (game.serve(setup), read.load(Ordering::Relaxed))
    }
}

impl Store for Metered {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.store.read_after(select, key, &mut |record| {
            self.read.fetch_add(1, Ordering::Relaxed);
            visit(record)
        })
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.store.claim(claims)
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let left = self.commits_left.checked_sub(1);
        self.commits_left = left.ok_or_else(|| StoreError::backend("the power is cut"))?;
        self.store.commit(checkpoint)
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        self.store.import(records)
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        self.store.purge()
    }
}

/// More than one commit moves.
const CROWD: u32 = 5000;

fn crowded() -> (TestGame, Disk) {
    let (mut game, disk, server) = on_disk(|_| {});
    game[server].spawn_batch((0..CROWD).map(|tag| thing(tag, middle(3))));
    game.close(server);
    (game, disk)
}

#[test]
fn only_the_first_start_with_a_grid_reads_a_large_world() {
    let (mut game, disk) = crowded();
    let mut is_scanned = |disk: &Disk, places| {
        let (server, read) = Metered::serve(&mut game, disk, places, usize::MAX);
        assert_eq!(game.everstate(server).status(), Status::Open);
        game.close(server);
        read > 10
    };
    let starts = [land::places(), grid(64.0), grid(64.0)];
    assert_eq!(starts.map(|places| is_scanned(&disk, places)), [false, true, false]);

    let first_release = Disk::default();
    first_release.import(disk.store.records().into_iter().filter(|record| record.key != WORLD_KEY));
    assert_eq!([(); 2].map(|()| is_scanned(&first_release, grid(64.0))), [true, false]);
}

#[test]
fn a_crash_amid_the_move_loses_nothing_whichever_grid_comes_next() {
    for (places, home) in [(grid(64.0), chunk(8)), (land::places(), chunk(3))] {
        for commits in 0..3 {
            let (mut game, disk) = crowded();
            let (server, _) = Metered::serve(&mut game, &disk, grid(64.0), commits);
            assert_eq!(game.everstate(server).status(), Status::Closed);

            let server = game.serve(disk.server().places(places.clone()));
            game.pin(server, home.clone());
            let all = game.all::<Tag>(server);
            assert_eq!(all.len(), CROWD as usize);
            assert!(all.into_iter().all(|entity| game.x(server, entity) == middle(3)));
        }
    }
}
