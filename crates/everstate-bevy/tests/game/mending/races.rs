//! An operator who gets in between any two of a server's calls to its store.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate::__private::despawn;
use everstate_bevy::{
    prelude::*,
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, MemoryStore, Select, Store, StoreError},
    testing::{Peer, TestGame},
};

use super::{A_MOMENT, ALICE, enter, leave, set};
use crate::fixture::{
    Disk, Look, Player, Tag,
    land::{self, Roam, at, chunk, middle, thing, walkers},
    log,
    site::game_on_land,
};

type Meddling = Box<dyn FnMut() + Send>;

/// A store that runs a function before each call.
#[derive(Clone)]
struct Meddled(MemoryStore, Arc<Mutex<Meddling>>);

impl Meddled {
    fn store(&mut self) -> &mut MemoryStore {
        self.1.lock().unwrap()();
        &mut self.0
    }
}

impl Store for Meddled {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.store().read_after(select, key, visit)
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.store().claim(claims)
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.store().commit(checkpoint)
    }

    fn import(
        &mut self,
        _: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        unreachable!("a server imports nothing")
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        self.store().purge()
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.store().hold(keys)
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.store().release(keys)
    }
}

/// Alice is offline, on a cart that is on a ship in the cave, and so is the cart.
struct Harbour {
    game: TestGame,
    server: Peer,
    disk: Disk,
    store: Meddled,
}

fn cave() -> Container {
    chunk(0).in_scope("cave")
}

fn complaints(app: &mut App) {
    walkers(app);
    log(app, |failed: &SaveFailed| failed.error.to_string());
    log(app, |failed: &LoadFailed| failed.error.to_string());
    log(app, |failed: &ContainerFailed| failed.error.to_string());
}

impl Harbour {
    fn new() -> Self {
        let (mut game, disk) = (game_on_land(1, complaints), Disk::default());
        let store = Meddled(disk.store.clone(), Arc::new(Mutex::new(Box::new(|| {}))));
        let server = Self::serve(&mut game, &store);
        game.pin(server, cave());
        let (alice, player) = enter(&mut game, server);
        let [ship, cart] = [("ship", 1), ("cart", 2)].map(|(key, tag)| {
            game.commands(server, |commands| commands.load_or_spawn(key, thing(tag, middle(0))));
            game.meet(server, key)
        });
        game[server].entity_mut(ship).insert(Scope::new("cave"));
        game[server].entity_mut(cart).insert((Cargo, ChildOf(ship), at(2.0)));
        game[server].entity_mut(player).insert((ChildOf(cart), at(3.0), Tag(3)));
        leave(&mut game, alice);
        game.unload(server, cart);
        game.run(A_MOMENT);
        Self { game, server, disk, store }
    }

    fn serve(game: &mut TestGame, store: &Meddled) -> Peer {
        let store = store.clone();
        game.serve(
            WorldSetup::server().places(land::places()).store_with(move || Ok(store.clone())),
        )
    }

    fn meddle(&self, meddling: impl FnMut() + Send + 'static) {
        *self.store.1.lock().unwrap() = Box::new(meddling);
    }

    /// Has Alice come back. Gives her level and her position along the chunks.
    fn alice(&mut self) -> (u32, f32) {
        let (_, player) = enter(&mut self.game, self.server);
        let (game, server) = (&self.game, self.server);
        let line = std::iter::successors(Some(player), |&entity| {
            Some(game[server].get::<ChildOf>(entity)?.0)
        });
        (game.get::<Player>(server, player).level, line.map(|entity| game.x(server, entity)).sum())
    }

    fn sink(&mut self) {
        let ship = self.game.meet(self.server, "ship");
        self.game[self.server].despawn(ship);
        self.game.save(self.server);
    }

    fn retire(&mut self) {
        self.game.commands(self.server, |commands| commands.retire_scope("cave"));
        self.game.run(A_MOMENT);
    }

    fn unload_the_cave(&mut self) {
        self.game.commands(self.server, |commands| commands.release_container(cave()));
        self.game.idle();
    }
}

type Edit = fn(&Disk) -> bool;

fn promote(disk: &Disk) -> bool {
    set(&mut disk.store.clone(), disk.record(ALICE), "Player.level", 7).is_ok()
}

fn delete(disk: &Disk, key: &str) -> bool {
    let record = disk.records().into_iter().find(|record| record.key == key);
    record.is_some_and(|record| despawn(&mut disk.store.clone(), record, "").is_ok())
}

/// Runs `play` once for each of its calls to the store, with the edit just before that call. `check`
/// is told whether the edit went through, which it has to do in some runs and not in all.
fn at_each_call(
    prepare: fn(&mut Harbour),
    play: impl Fn(&mut Harbour),
    edit: Edit,
    check: impl Fn(&mut Harbour, bool),
) {
    let mut outcomes = Vec::new();
    for turn in 0.. {
        let mut harbour = Harbour::new();
        prepare(&mut harbour);
        let outcome = Arc::new(Mutex::new(None));
        let (disk, noted, mut calls) = (harbour.disk.clone(), outcome.clone(), 0..);
        harbour.meddle(move || {
            if calls.next() == Some(turn) {
                *noted.lock().unwrap() = Some(edit(&disk));
            }
        });
        play(&mut harbour);
        harbour.game.step();
        harbour.meddle(|| {});
        let Some(is_edited) = *outcome.lock().unwrap() else { break };
        check(&mut harbour, is_edited);
        assert_eq!(harbour.game.take_log(harbour.server), [""; 0], "at call {turn}");
        outcomes.push(is_edited);
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false), "{outcomes:?}");
}

fn has_the_level(harbour: &mut Harbour, is_edited: bool) {
    assert_eq!(harbour.alice().0, if is_edited { 7 } else { 0 });
}

fn log_in(harbour: &mut Harbour) {
    harbour.alice();
    harbour.game.run(A_MOMENT);
}

#[test]
fn an_edit_that_races_a_load_is_refused_or_seen() {
    at_each_call(|_| {}, log_in, promote, has_the_level);
}

#[test]
fn an_edit_survives_the_sinking_of_the_carrier() {
    let sink_both = |harbour: &mut Harbour| {
        harbour.game.commands(harbour.server, |commands| commands.load("cart"));
        let cart = harbour.game.meet(harbour.server, "cart");
        harbour.game[harbour.server].despawn(cart);
        harbour.sink();
    };
    at_each_call(|_| {}, sink_both, promote, has_the_level);
}

#[test]
fn an_edit_survives_the_retirement_of_the_scope() {
    at_each_call(|_| {}, Harbour::retire, promote, has_the_level);
}

#[test]
fn a_delete_that_races_a_sinking_or_a_retirement_stays_and_strands_nobody() {
    for (play, is_retirement) in [(Harbour::sink as fn(&mut _), false), (Harbour::retire, true)] {
        let edit = |disk: &Disk| delete(disk, "cart");
        at_each_call(
            |_| {},
            play,
            edit,
            |harbour, is_deleted| {
                let records = harbour.disk.records();
                let has = |key: &str| records.iter().any(|record| record.key == key);
                assert!(!(is_deleted && has("cart")));
                assert!(
                    records
                        .iter()
                        .all(|record| record.carrier_key.is_empty() || has(&record.carrier_key))
                );
                let (_, x) = harbour.alice();
                assert!(is_retirement || x == middle(0) + 5.0, "{x}");
            },
        );
    }
}

#[test]
fn a_player_whose_ship_is_deleted_during_their_load_comes_back_where_it_was() {
    let edit = |disk: &Disk| delete(disk, "ship");
    at_each_call(Harbour::unload_the_cave, log_in, edit, |harbour, _| {
        assert_eq!(harbour.alice(), (0, middle(0) + 5.0));
        let player = harbour.game.meet(harbour.server, ALICE);
        assert_eq!(harbour.game.everstate(harbour.server).container(player), Some(cave()));
    });
}

#[test]
fn a_burst_of_edits_only_delays_a_load_or_an_opening() {
    let mut harbour = Harbour::new();
    harbour.game[harbour.server].spawn((Tag(9), Persistent));
    harbour.game.close(harbour.server);
    let burst = |harbour: &Harbour| {
        let (disk, mut calls) = (harbour.disk.clone(), 0..200);
        harbour.meddle(move || {
            for record in disk.records().into_iter().filter(|_| !calls.is_empty()) {
                let _ = disk.store.clone().mend(&[record], &[]);
            }
            calls.next();
        });
    };
    burst(&harbour);
    harbour.server = Harbour::serve(&mut harbour.game, &harbour.store);
    burst(&harbour);
    assert_eq!(harbour.alice(), (0, middle(0) + 5.0));
    assert_eq!(harbour.game.take_log(harbour.server), [""; 0]);
}
