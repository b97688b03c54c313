//! Disasters on one server, and how they are undone.

use std::time::Duration;

use bevy_ecs::prelude::*;
use everstate::history::tools::Plan;
use everstate_bevy::{
    blob,
    history::{Point, RewindError, When},
    prelude::*,
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError},
};

use super::{Purse, coins_in, contents, install, keys, pay, purse, rewind};
use crate::fixture::{
    Chest, Look, Player, Tag,
    land::{Roam, at, chunk, middle, thing},
    site::on_each_store,
    tags,
};

const ALICE: &str = "player:alice";

#[test]
fn t1_a_burnt_village_comes_back_under_its_players() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let (alice, player) = (game.join("alice"), game.meet(server, ALICE));
        game.pin(server, chunk(1));
        let [house, hut, far] =
            [(1, 0), (2, 0), (3, 1)].map(|(tag, x)| game[server].spawn(thing(tag, middle(x))).id());
        let door = game[server].spawn((thing(4, 1.0), ChildOf(house))).id();
        game.edit::<Chest>(server, far).opened_by = Some(house);
        game.edit::<Chest>(server, hut).opened_by = Some(door);
        game.save(server);
        let (noon, old_keys) = (site.latest_point(), keys(game, server, [house, hut, door]));

        game[server].despawn(house);
        game.edit::<Chest>(server, hut).items.push("ash".into());
        game[server].spawn(thing(5, middle(0)));
        game.edit::<Chest>(server, far).coins = 30;
        game.edit::<Player>(server, player).level = 2;
        game.save(server);

        let village = Rewind::to(noon).containers([chunk(0)]);
        let (before, plan) =
            (site.records(), Plan::of(site.reader().journal().unwrap(), &village).unwrap());
        assert_eq!((plan.edits().len(), &plan.spared_players[..]), (5, &[ALICE.to_owned()][..]));
        assert_eq!(site.records(), before);

        let report = site.rewind(game, village).unwrap();
        assert_eq!((report.revived, report.changed, report.deleted), (2, 2, 1));
        let [house, hut, far, door] = [1, 2, 3, 4].map(|tag| game.tagged(server, tag));
        assert_eq!(keys(game, server, [house, hut, door]), old_keys);
        assert_eq!(
            game.get::<Chest>(server, far),
            &Chest { coins: 30, opened_by: Some(house), ..Chest::default() }
        );
        assert_eq!(
            game.get::<Chest>(server, hut),
            &Chest { coins: 2, opened_by: Some(door), ..Chest::default() }
        );
        assert_eq!((tags(game, alice), game.carrier(alice, 4)), (vec![1, 2, 3, 4], Some(1)));
        let seen = game.tagged(alice, 2);
        assert_eq!(game.get::<Chest>(alice, seen).items, [""; 0]);
        assert_eq!(
            (game.get::<Player>(server, player).level, game.only::<Player>(alice).level),
            (2, 2)
        );
    });
}

#[test]
fn t2_a_part_that_would_make_coins_is_refused_and_both_sides_are_not() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let (alice, player) = (game.join("alice"), game.meet(server, ALICE));
        game[server].entity_mut(player).insert(Purse::default());
        let chest = game[server].spawn(purse(1, 500, middle(0))).id();
        game.save(server);
        let (then, key) = (site.latest_point(), game.key(server, chest));
        // The payment is not saved yet when the rewind is asked for.
        pay(game, server, [chest, player], 120);

        let refusal = rewind(game, server, Rewind::to(then).keys([&key])).unwrap_err();
        let expected =
            r#"it would create 120 of Purse.coins, and since then "player:alice" has gained 120"#;
        assert_eq!(refusal.to_string(), expected);
        assert_eq!(game.get::<Purse>(server, chest).coins, 380);

        let report = rewind(game, server, Rewind::to(then).keys([&*key, ALICE])).unwrap();
        let (chest, own) = (game.tagged(alice, 1), game.single::<Owned>(alice));
        assert_eq!([chest, own].map(|it| game.get::<Purse>(alice, it).coins), [500, 0]);
        assert!(
            site.worlds()
                .iter()
                .skip_while(|world| world.0 < then)
                .all(|world| coins_in(&world.1) == 500)
        );

        rewind(game, server, Rewind::to(report.before.unwrap()).keys([ALICE]).force()).unwrap();
        assert_eq!(coins_in(&site.records()), 620);
    });
}

#[test]
fn t3_deleted_pets_come_back_and_nothing_else_changes() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let (alice, player) = (game.join("alice"), game.meet(server, ALICE));
        game[server].spawn((thing(1, 1.0), ChildOf(player)));
        game[server].spawn(thing(2, middle(0)));
        let [survivor, rock] = [
            game[server].spawn(thing(3, middle(0))).id(),
            game[server].spawn(purse(9, 0, middle(0))).id(),
        ];
        game.save(server);
        game.commands(server, |commands| commands.name_point("before the patch"));
        for pet in [1, 2].map(|tag| game.tagged(server, tag)) {
            game[server].despawn(pet);
        }
        game[server].despawn(rock);
        game[server].spawn(thing(4, middle(0)));
        game.edit::<Chest>(server, survivor).coins = 33;
        game.edit::<Player>(server, player).level = 5;
        game.save(server);
        let before = site.records();

        let is_pet = |record: &Record| blob::entry(&record.state, "Chest.coins").is_some();
        let report =
            site.rewind(game, Rewind::to("before the patch").matching(is_pet).deleted()).unwrap();
        assert_eq!((report.revived, report.changed, report.deleted), (2, 0, 0));
        let (pet, own) = (game.tagged(alice, 1), game.single::<Player>(alice));
        assert_eq!(
            (tags(game, alice), game.get::<ChildOf>(alice, pet).parent()),
            (vec![1, 2, 3, 4], own)
        );
        let mut after = site.records();
        after.retain(|record| before.iter().any(|old| old.key == record.key));
        assert_eq!(contents(&after), contents(&before));
    });
}

#[test]
fn t4_a_rewind_is_undone_on_a_running_world_and_on_a_stopped_one() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let (alice, player) = (game.join("alice"), game.meet(server, ALICE));
        let [old, kept] = [1, 2].map(|tag| game[server].spawn(thing(tag, middle(0))).id());
        game.save(server);
        let (then, early) = (site.latest_point(), site.records());
        game[server].despawn(old);
        game[server].spawn(thing(3, middle(0)));
        game.walk(server, kept, 70.0);
        game.edit::<Player>(server, player).level = 9;
        game.save(server);
        let late = site.records();

        let mistake = rewind(game, server, Rewind::to(then)).unwrap();
        assert_eq!((tags(game, alice), game.only::<Player>(alice).level), (vec![1, 2], 0));
        assert_eq!(contents(&site.records()), contents(&early));
        let undoing = rewind(game, server, Rewind::to(mistake.before.unwrap())).unwrap();
        assert_eq!((tags(game, alice), game.only::<Player>(alice).level), (vec![2, 3], 9));
        assert_eq!(contents(&site.records()), contents(&late));

        game.crash(server);
        site.rewind(game, Rewind::to(undoing.before.unwrap())).unwrap();
        assert_eq!(contents(&site.records()), contents(&early));
    });
}

#[test]
fn a_time_that_the_history_does_not_have_changes_nothing() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let chest = game[server].spawn((Tag(1), Persistent)).id();
        game.save(server);
        for when in [When::Point(Point(99)), When::Ago(Duration::from_secs(3600)), "never".into()] {
            let error = rewind(game, server, Rewind::to(when)).unwrap_err();
            assert!(error.to_string().contains("the history runs from point 1 at 20"), "{error}");
        }
        assert_eq!(game.tagged(server, 1), chest);
    });
}

/// A store that has only the methods which the trait requires.
struct Own(Box<dyn Store>);

impl Store for Own {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> std::ops::ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.0.read_after(select, key, visit)
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.0.claim(claims)
    }

    /// Passes on only what a store of the game's own can see.
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let mut visible = Checkpoint::default();
        (visible.saves, visible.deletes) = (checkpoint.saves.clone(), checkpoint.deletes.clone());
        self.0.commit(&visible)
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
fn a_store_of_the_games_own_gets_whole_records_and_has_no_history() {
    on_each_store(install, |game, site| {
        let url = site.url();
        let server =
            game.serve(site.server().store_with(move || Ok(Own(everstate_bevy::sql::open(&url)?))));
        let chest = game[server].spawn((Purse::default(), at(0.0), Persistent)).id();
        for coins in 1..4 {
            game.edit::<Purse>(server, chest).coins = coins;
            game.save(server);
            assert_eq!(coins_in(&site.records()), coins);
        }
        let outcome = rewind(game, server, Rewind::to(Point(1)));
        assert!(matches!(outcome, Err(RewindError::NoHistory)), "{outcome:?}");
    });
}
