//! An operator who edits and deletes records while the game runs.

mod deleting;
mod races;

use bevy_ecs::prelude::*;
use everstate::__private::{Despawned, despawn};
use everstate_bevy::{
    blob,
    prelude::*,
    record::Record,
    store::{Store, StoreError},
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Look, Player,
    land::{Roam, at, chunk, middle, thing, walkers},
    site::{Site, on_each_shared_store, on_each_store},
};

const ALICE: &str = "player:alice";

/// Enough steps for what has left play to be saved, and then released.
const A_MOMENT: usize = 30;

fn set(store: &mut dyn Store, mut record: Record, entry: &str, to: u32) -> Result<(), StoreError> {
    let start = blob::entry(&record.state, entry).unwrap().as_ptr().addr();
    let start = start - record.state.as_ptr().addr();
    record.state[start..][..4].copy_from_slice(&to.to_le_bytes());
    store.mend(&[record], &[])
}

impl Site<'_> {
    fn set(&self, key: &str, entry: &str, to: u32) -> Result<(), StoreError> {
        set(&mut *self.operator().unwrap(), self.record(key), entry, to)
    }

    fn delete(&self, key: &str) -> Result<Despawned, StoreError> {
        despawn(&mut *self.operator().unwrap(), self.record(key), "operator")
    }
}

/// The key and the holder of a record that must have been refused.
#[track_caller]
fn held<T>(outcome: Result<T, StoreError>) -> (String, String) {
    match outcome.err() {
        Some(StoreError::Held { key, worker }) => (key, worker),
        other => panic!("expected a held record, got {other:?}"),
    }
}

/// Has Alice join, and steps until she is saved.
fn enter(game: &mut TestGame, server: Peer) -> (Peer, Entity) {
    let (alice, player) = (game.join("alice"), game.meet(server, ALICE));
    game.save(server);
    (alice, player)
}

fn leave(game: &mut TestGame, client: Peer) {
    game.close(client);
    game.run(A_MOMENT);
}

#[test]
fn a_player_is_refused_while_online_and_comes_back_with_what_was_set_meanwhile() {
    on_each_store(walkers, |game, site| {
        let server = game.serve(site.server());
        for level in [7, 8] {
            let (alice, _) = enter(game, server);
            game.run(A_MOMENT);
            assert_eq!(game.only::<Player>(alice).level, if level == 7 { 0 } else { 7 });
            assert_eq!(held(site.set(ALICE, "Player.level", 1)), (ALICE.into(), String::new()));
            leave(game, alice);
            site.set(ALICE, "Player.level", level).unwrap();
        }
    });
}

#[test]
fn what_is_in_a_chunk_is_held_only_while_that_is_loaded() {
    on_each_store(walkers, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(3));
        let chest = game[server].spawn(thing(1, middle(3))).id();
        game.save(server);
        let key = game.key(server, chest);
        held(site.set(&key, "Chest.coins", 50));

        game.commands(server, |commands| commands.release_container(chunk(3)));
        game.idle();
        site.set(&key, "Chest.coins", 50).unwrap();
        game.pin(server, chunk(3));
        game.run(A_MOMENT);
        assert_eq!(game.coins(server), 50);
        held(site.set(&key, "Chest.coins", 60));

        game.crash(server);
        site.set(&key, "Chest.coins", 60).unwrap();
    });
}

#[test]
fn a_player_who_returns_before_their_release_stays_held() {
    on_each_store(walkers, |game, site| {
        let server = game.serve(site.server());
        let (mut alice, _) = enter(game, server);
        for absence in (0..A_MOMENT).step_by(3) {
            game.close(alice);
            game.run(absence);
            (alice, _) = enter(game, server);
            game.run(A_MOMENT);
            held(site.set(ALICE, "Player.level", 1));
        }
    });
}

#[test]
fn a_record_stays_held_for_as_long_as_its_checkpoint_may_be_repeated() {
    on_each_store(walkers, |game, site| {
        let server = game.serve(site.server());
        let (alice, _) = enter(game, server);
        site.faults("").set_losing_replies(true);
        leave(game, alice);
        game.run(A_MOMENT);
        held(site.set(ALICE, "Player.level", 7));

        site.faults("").set_losing_replies(false);
        game.run(A_MOMENT);
        site.set(ALICE, "Player.level", 7).unwrap();
    });
}

#[test]
fn what_was_claimed_with_no_reply_is_released_once_the_store_answers() {
    on_each_store(walkers, |game, site| {
        let server = game.serve(site.server());
        let (alice, _) = enter(game, server);
        leave(game, alice);
        let epoch = site.record(ALICE).epoch;
        site.faults("").set_losing_claims(true);
        game.commands(server, |commands| commands.load(ALICE));
        game.until(|_| site.record(ALICE).epoch > epoch);
        site.faults("").set_failing(true);
        game.run(A_MOMENT);
        held(site.set(ALICE, "Player.level", 7));

        site.faults("").set_failing(false);
        game.run(A_MOMENT);
        site.set(ALICE, "Player.level", 7).unwrap();
    });
}

#[test]
fn an_offline_player_is_free_aboard_a_ship_in_play_and_after_it_has_sunk() {
    on_each_store(walkers, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        let (alice, player) = enter(game, server);
        let ship = game[server].spawn(thing(1, middle(0))).id();
        game[server].entity_mut(player).insert((ChildOf(ship), at(2.0)));
        leave(game, alice);
        site.set(ALICE, "Player.level", 7).unwrap();

        game[server].despawn(ship);
        game.run(A_MOMENT);
        site.set(ALICE, "Player.level", 8).unwrap();
        let (_, player) = enter(game, server);
        let level = game.get::<Player>(server, player).level;
        assert_eq!((level, game.x(server, player)), (8, middle(0) + 2.0));
    });
}

#[test]
fn an_entity_is_held_by_the_worker_that_has_it_until_that_dies() {
    on_each_shared_store(walkers, |game, site| {
        let [east, west] = ["east", "west"].map(|name| site.start(game, name));
        game.pin(east, chunk(1));
        game.pin(west, chunk(2));
        let cart = game[east].spawn(thing(1, middle(1))).id();
        game.save(east);
        let key = game.key(east, cart);
        assert_eq!(held(site.set(&key, "Chest.coins", 50)).1, "east");

        game.walk(east, cart, middle(2));
        game.meet(west, &key);
        game.run(A_MOMENT);
        assert_eq!(held(site.set(&key, "Chest.coins", 50)).1, "west");

        game.set_paused(west, true);
        site.outlast(game, "west");
        site.set(&key, "Chest.coins", 50).unwrap();
        game.pin(east, chunk(2));
        assert_eq!(game.coins(east), 50);
    });
}
