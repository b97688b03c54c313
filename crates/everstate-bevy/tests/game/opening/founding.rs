//! A store or a file is new once, whatever becomes of its entities.

use std::ops::ControlFlow;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    __private::despawn,
    prelude::*,
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, MemoryStore, Select, Store, StoreError, WORLD_KEY},
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Disk, Look, Tag, game_with,
    land::{Roam, chunk, middle, thing},
    log,
    site::{on_each_shared_store, on_each_store},
    tags,
};

/// A new world has the entities 1 and 2.
fn founders(app: &mut App) {
    app.add_observer(|_: On<NewWorld>, mut commands: Commands| {
        commands.spawn_batch([1, 2].map(|tag| (Tag(tag), Persistent)));
    });
    heralds(app);
}

/// A new world has nothing.
fn heralds(app: &mut App) {
    log(app, |_: &NewWorld| "new".to_owned());
}

fn despawn_all(game: &mut TestGame, server: Peer) {
    for entity in game.all::<Tag>(server) {
        game[server].despawn(entity);
    }
}

/// Founds a world, empties it, crashes, and then starts it twice.
#[track_caller]
fn assert_founded_once(game: &mut TestGame, setup: &WorldSetup) {
    let server = game.serve(setup.clone());
    game.save(server);
    assert_eq!((game.take_log(server), tags(game, server)), (vec!["new".into()], vec![1, 2]));
    despawn_all(game, server);
    game.save(server);
    game.crash(server);
    for _ in 0..2 {
        let server = game.serve(setup.clone());
        assert_eq!(game.everstate(server).status(), Status::Open);
        assert_eq!((game.take_log(server), game.all::<Persistent>(server)), (vec![], vec![]));
        game.close(server);
    }
}

fn keys(store: &MemoryStore) -> Vec<String> {
    store.records().into_iter().map(|record| record.key).collect()
}

#[test]
fn a_store_whose_last_entity_was_despawned_is_not_new() {
    on_each_store(founders, |game, site| assert_founded_once(game, &site.server()));
}

#[cfg(feature = "files")]
#[test]
fn a_file_whose_last_entity_was_despawned_is_not_new() {
    let (folder, mut game) = (tempfile::tempdir().unwrap(), game_with(1, founders));
    let path = folder.path().join("world");
    assert_founded_once(&mut game, &WorldSetup::server().file(&path));
    let server = game.serve(WorldSetup::server().start_from(&path));
    assert_eq!(game.take_log(server), [""; 0]);
}

/// A game's own store, with only the methods that have no default.
struct Plain(MemoryStore);

impl Store for Plain {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.0.read_after(select, key, visit)
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.0.claim(claims)
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.0.commit(checkpoint)
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        self.0.import(records)
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        self.0.purge()
    }
}

#[test]
fn a_games_own_store_is_new_once_and_so_is_a_copy_of_its_records() {
    let (mut game, store) = (game_with(1, founders), MemoryStore::new());
    let handle = store.clone();
    let setup = WorldSetup::server().store_with(move || Ok(Plain(handle.clone())));
    assert_founded_once(&mut game, &setup);

    let (json, copy) = (serde_json::to_string(&store.records()).unwrap(), Disk::default());
    copy.import(serde_json::from_str::<Vec<Record>>(&json).unwrap());
    let server = game.serve(copy.server());
    assert_eq!(game.take_log(server), [""; 0]);
}

#[test]
fn a_world_that_is_founded_with_nothing_is_not_new_after_a_checkpoint_or_a_close() {
    for is_closed in [false, true] {
        on_each_store(heralds, |game, site| {
            let server = game.serve(site.server());
            assert_eq!(game.take_log(server), ["new"]);
            if is_closed {
                game.close(server);
            } else {
                game.save(server);
            }
            game.crash(server);
            let server = game.serve(site.server());
            assert_eq!(game.take_log(server), [""; 0]);
        });
    }
}

#[test]
fn a_world_whose_founding_never_committed_is_founded_again() {
    let (mut game, disk) = (game_with(1, founders), Disk::default());
    let (server, faults) = (game.add(), disk.faults.clone());
    game.app(server).add_observer(move |_: On<NewWorld>| faults.set_failing(true));
    game.open(server, game.serving(disk.server()));
    game.run(5);
    game.crash(server);
    disk.faults.set_failing(false);
    let server = game.serve(disk.server());
    assert_eq!(tags(&mut game, server), [1, 2]);
}

#[test]
fn a_store_has_a_world_record_only_once_it_has_no_other_and_the_game_never_sees_that() {
    let mut game = game_with(1, |app| {
        founders(app);
        log(app, |page: &RecordsRead| format!("read {}", page.records.len()));
        log(app, |counted: &RecordsCounted| format!("counted {}", counted.count));
    });
    let disk = Disk::default();
    let server = game.serve(disk.server());
    game.save(server);
    let [first, second] = [1, 2].map(|tag| game.tagged(server, tag));
    game[server].despawn(first);
    game.save(server);
    assert_eq!(keys(&disk.store), [game.key(server, second)]);

    let commits = disk.faults.commits();
    game[server].despawn(second);
    game.save(server);
    assert_eq!((keys(&disk.store), disk.faults.commits()), (vec![WORLD_KEY.into()], commits + 1));
    game.commands(server, |commands| {
        commands.read_records(Selection::Scope(String::new()));
        commands.count_records(Selection::Containers(vec![Container::root()]));
    });
    game.run(10);
    assert_eq!(game.take_log(server), ["new", "read 0", "counted 0"]);
}

#[test]
fn retiring_the_last_container_does_not_make_a_world_new() {
    on_each_store(heralds, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn(thing(1, middle(3)));
        game.idle();
        game.commands(server, |commands| commands.retire_container(chunk(3)));
        game.until(|_| site.records().is_empty());
        game.crash(server);
        let server = game.serve(site.server());
        assert_eq!(game.take_log(server), [""; 0]);
    });
}

#[test]
fn an_operator_who_deletes_the_last_entity_does_not_make_a_world_new() {
    on_each_store(founders, |game, site| {
        let server = game.serve(site.server());
        game.close(server);
        let mut operator = site.operator().unwrap();
        for record in site.records() {
            despawn(&mut *operator, record, "operator").unwrap();
        }
        let refusal = despawn(&mut *operator, Record::new(WORLD_KEY), "operator").unwrap_err();
        assert!(refusal.to_string().contains("is no entity"), "{refusal}");
        let server = game.serve(site.server());
        assert_eq!((game.take_log(server), tags(game, server)), (vec![], vec![]));
    });
}

#[test]
fn workers_that_despawn_their_last_entities_together_leave_a_world_that_is_not_new() {
    on_each_shared_store(heralds, |game, site| {
        let workers = ["a", "b"].map(|name| site.start(game, name));
        for (x, worker) in (0..).zip(workers) {
            game.pin(worker, chunk(x));
            game[worker].spawn(thing(1, middle(x)));
            game.save(worker);
        }
        for worker in workers {
            despawn_all(game, worker);
        }
        for worker in workers {
            game.commands(worker, |commands| commands.close_world());
        }
        game.run(5);
        assert_eq!(workers.map(|worker| game.take_log(worker).len()), [1, 0]);
        assert_eq!(site.records(), []);
        for name in ["c", "d"] {
            let worker = site.start(game, name);
            assert_eq!(game.everstate(worker).status(), Status::Open);
            assert_eq!(game.take_log(worker), [""; 0]);
        }
    });
}

#[test]
fn a_worker_that_finds_an_empty_world_being_played_does_not_found_it() {
    on_each_shared_store(heralds, |game, site| {
        let [a, b] = ["a", "b"].map(|name| site.start(game, name));
        game.run(40);
        game.crash(a);
        game.run(9 * 30);
        // The root falls free while `b` is not looking.
        game.set_paused(b, true);
        game.run(40);
        (0..10).for_each(|_| site.age("a"));
        let c = site.start(game, "c");
        assert!(game.everstate(c).has_container(&Container::root()));
        assert_eq!(game.take_log(c), [""; 0]);
    });
}
