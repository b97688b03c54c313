//! A fault at each write of an append, a fold, a thinning and a rewind.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicIsize, Ordering},
    },
};

use everstate::store::{
    Journal,
    journal::{Access, Work},
};
use everstate_bevy::{
    prelude::*,
    record::{Epoch, Record},
    sql,
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError},
    testing::{Peer, TestGame},
};

use super::{MILLION, Outcomes, Purse, coins_in, contents, install, pay, purse};
use crate::fixture::{
    Look,
    land::{Roam, chunk, middle},
    site::{Site, game_on_land, with_postgres},
};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// The server dies with a transaction open.
    CrashDuring,
    /// The server dies before it hears that a transaction has committed.
    CrashAfter,
    /// Three transactions in a row are rolled back, and the server goes on.
    FullDisk,
}

struct Failing {
    store: Box<dyn Store>,
    fault: Fault,
    /// How many more writes succeed. It goes on counting below zero.
    writes_left: Arc<AtomicIsize>,
}

impl Failing {
    /// `write` is told whether to roll back.
    fn write<T>(
        &mut self,
        write: impl FnOnce(&mut dyn Store, bool) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let left = self.writes_left.fetch_sub(1, Ordering::Relaxed);
        match self.fault {
            _ if left > 0 => write(&mut *self.store, false),
            Fault::FullDisk if left <= -3 => write(&mut *self.store, false),
            Fault::CrashAfter if left == 0 => write(&mut *self.store, false).and(fail()),
            _ => write(&mut *self.store, true),
        }
    }
}

fn fail<T>() -> Result<T, StoreError> {
    Err(StoreError::backend("the disk is full"))
}

impl Store for Failing {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.store.read_after(select, key, visit)
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.store.claim(claims)
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.write(|store, fails| if fails { fail() } else { store.commit(checkpoint) })
    }

    fn import(
        &mut self,
        _: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        unreachable!("a game does not import")
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        self.store.purge()
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.store.release(keys)
    }

    fn journal(&mut self) -> Option<&mut dyn Journal> {
        Some(self)
    }
}

impl Journal for Failing {
    fn transact(&mut self, access: Access, work: Work<'_>) -> Result<(), StoreError> {
        if access == Access::Read {
            return self.store.journal().unwrap().transact(access, work);
        }
        self.write(|store, fails| {
            let journal = store.journal().unwrap();
            journal.transact(access, &mut |transaction| {
                work(transaction).and(if fails { fail() } else { Ok(()) })
            })
        })
    }
}

fn pay_one(game: &mut TestGame, server: Peer) {
    let purses = [1, 2].map(|tag| game.tagged(server, tag));
    pay(game, server, purses, 1);
}

/// Returns whether the fault came about.
fn survives(site: &Site<'_>, fault: Fault, writes: isize) -> bool {
    // A crash leaves a journal to fold, and two hours make its points due for thinning.
    let mut game = game_on_land(1, install);
    let server = game.serve(site.server());
    game.pin(server, chunk(0));
    game[server].spawn_batch([purse(1, MILLION, middle(0)), purse(2, 0, middle(0))]);
    for round in 0..6 {
        pay_one(&mut game, server);
        game.save(server);
        if round == 2 {
            game.commands(server, |commands| commands.name_point("three"));
        }
    }
    game.crash(server);
    site.let_pass(7200);
    let past = site.worlds();

    let (url, writes_left) = (site.url(), Arc::new(AtomicIsize::new(isize::MAX)));
    let shared = writes_left.clone();
    let open = move || Ok(Failing { store: sql::open(&url)?, fault, writes_left: shared.clone() });
    let server = game.serve(site.server().store_with(open));
    game.pin(server, chunk(0));
    writes_left.store(writes, Ordering::Relaxed);
    let has_struck = || writes_left.load(Ordering::Relaxed) < 0;
    let is_dead = || has_struck() && fault != Fault::FullDisk;

    // What the second purse may have, if all that was confirmed has lasted.
    let mut allowed = vec![6];
    for paid in [7, 8] {
        if !is_dead() {
            pay_one(&mut game, server);
            let ticket = game.everstate(server).checkpoint();
            game.until(|game| is_dead() || game.everstate(server).is_saved(ticket));
            allowed.retain(|_| !game.everstate(server).is_saved(ticket));
            allowed.push(paid);
            (0..90).take_while(|_| !is_dead()).for_each(|_| game.step());
        }
    }
    if !is_dead() {
        game.commands(server, |commands| commands.rewind(Rewind::to("three")));
        game.until(|game| is_dead() || !game[server].resource::<Outcomes>().0.is_empty());
        match game[server].resource::<Outcomes>().0.first() {
            Some(Ok(_)) => allowed = vec![3],
            Some(Err(_)) if !is_dead() => {}
            _ => allowed.push(3),
        }
    }
    if !is_dead() {
        game.until(|game| game.all::<Purse>(server).len() == 2);
    }
    game.crash(server);

    let (worlds, context) = (site.worlds(), format!("{fault:?} after {writes} writes"));
    assert!(worlds.iter().all(|(_, world)| coins_in(world) == MILLION), "{context}");
    assert!(worlds.iter().all(|world| world.0 > past[5].0 || past.contains(world)), "{context}");
    assert!(worlds.contains(&past[2]) && (has_struck() || !worlds.contains(&past[3])), "{context}");
    assert_eq!(contents(&site.records()), contents(&worlds.last().unwrap().1), "{context}");
    let server = game.serve(site.server());
    game.pin(server, chunk(0));
    game.until(|game| game.all::<Purse>(server).len() == 2);
    let second = game.tagged(server, 2);
    assert!(allowed.contains(&game.get::<Purse>(server, second).coins), "{context}: {allowed:?}");
    has_struck()
}

#[test]
fn t8_a_fault_at_any_write_loses_nothing_that_was_confirmed() {
    for fault in [Fault::CrashDuring, Fault::CrashAfter, Fault::FullDisk] {
        let on_sqlite =
            (0..).take_while(|&writes| survives(&Site::on_sqlite(), fault, writes)).count();
        assert!(on_sqlite >= 6, "{on_sqlite}");
        for writes in 0..on_sqlite as isize {
            with_postgres(|site| _ = survives(site, fault, writes));
        }
    }
}
