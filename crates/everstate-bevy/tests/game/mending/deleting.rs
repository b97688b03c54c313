//! A delete leaves what a despawn would.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};

use super::{A_MOMENT, held};
use crate::{
    fixture::{
        Look,
        land::{At, Roam, chunk, middle, thing},
        site::{Site, game_on_land, on_each_shared_store, on_each_store},
        tags,
    },
    places::scenes::level,
};

/// A turned ship 1 with a mast 2, on which hangs a crate 3 with a lid 4 and a cat 5. Gives them in order.
fn launch(game: &mut TestGame, server: Peer) -> Vec<Entity> {
    game.pin(server, chunk(2));
    let mut all = Vec::<Entity>::new();
    for (tag, holder, is_cargo) in
        [(1, 0, false), (2, 0, false), (3, 1, true), (4, 2, false), (5, 2, true)]
    {
        let key = format!("thing:{tag}");
        game.commands(server, |commands| commands.load_or_spawn(&key, thing(tag, middle(2))));
        let entity = game.meet(server, &key);
        let position = [if tag == 1 { middle(2) } else { tag as f32 }, 1.0, 2.0];
        let mut entity = game[server].entity_mut(entity);
        entity.insert(At { position, rotation: [0.0, 0.6, 0.0, 0.8] });
        if is_cargo {
            entity.insert(Cargo);
        }
        if let Some(&holder) = all.get(holder) {
            entity.insert(ChildOf(holder));
        }
        all.push(entity.id());
    }
    game.save(server);
    all
}

/// What is stored once the thing with this tag is gone, less the counts and the times of saves.
fn without(tag: usize, is_by_operator: bool) -> Vec<Record> {
    let (mut game, site) = (game_on_land(1, |_| {}), Site::on_sqlite());
    let server = game.serve(site.server());
    let all = launch(&mut game, server);
    game.unload(server, all[2]);
    game.run(A_MOMENT);
    if !is_by_operator {
        game[server].despawn(all[tag - 1]);
    }
    game.close(server);
    if is_by_operator {
        let despawned = site.delete(&format!("thing:{tag}")).unwrap();
        assert_eq!((despawned.parts, despawned.cargo), (2 - tag, 1));
    }
    let mut records = Vec::from_iter(site.records().into_iter().map(crate::fixture::timeless));
    for record in &mut records {
        (record.version, record.saved_at, record.saved_by) = Default::default();
    }
    records
}

#[test]
fn the_store_ends_up_as_if_the_game_had_despawned_it() {
    for tag in [1, 2] {
        let records = without(tag, true);
        assert_eq!(records.len(), 2 + tag);
        assert_eq!(records, without(tag, false));
    }
}

#[test]
fn cargo_that_is_deleted_from_a_ship_in_play_leaves_its_own_aboard() {
    on_each_store(
        |_| {},
        |game, site| {
            let server = game.serve(site.server());
            let all = launch(game, server);
            assert_eq!(held(site.delete("thing:3")).0, "thing:3");
            game.unload(server, all[2]);
            game.run(A_MOMENT);
            site.delete("thing:3").unwrap();

            game.commands(server, |commands| commands.load("thing:5"));
            game.meet(server, "thing:5");
            assert_eq!((tags(game, server), game.carrier(server, 5)), (vec![1, 2, 5], Some(2)));
        },
    );
}

#[test]
fn a_scene_entity_stays_deleted_and_leaves_its_cargo() {
    on_each_store(level, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(1));
        let chest = game.meet(server, "scene:7");
        game[server].spawn((thing(1, 2.0), Cargo, ChildOf(chest)));
        game.save(server);
        held(site.delete("scene:7"));
        game.commands(server, |commands| commands.release_container(chunk(1)));
        game.idle();
        site.delete("scene:7").unwrap();
        assert!(site.delete("scene:7").unwrap_err().to_string().contains("destroyed already"));

        game.pin(server, chunk(1));
        game.run(5);
        assert_eq!(tags(game, server), [1]);
        let cargo = game.tagged(server, 1);
        assert_eq!(game.x(server, cargo), middle(1) + 2.0);
    });
}

#[derive(Resource, Stateful, Default)]
struct Bank(#[persist] u32);

#[test]
fn a_resource_is_not_deleted_while_a_worker_has_a_copy() {
    let bank = |app: &mut App| _ = app.init_resource::<Bank>().track::<Bank>();
    on_each_shared_store(bank, |game, site| {
        let east = site.start(game, "east");
        game[east].resource_mut::<Bank>().0 = 5;
        game.save(east);
        let west = site.start(game, "west");
        game.set_paused(west, true);
        assert_eq!(held(site.set("resource:Bank", "Bank.0", 6)).1, "east");
        game.close(east);
        assert_eq!(held(site.delete("resource:Bank")).1, "west");
        site.set("resource:Bank", "Bank.0", 6).unwrap();

        game.set_paused(west, false);
        game.until(|game| game.everstate(west).has_container(&Container::root()));
        assert_eq!(game[west].resource::<Bank>().0, 6);
        game.close(west);
        site.delete("resource:Bank").unwrap();
        let north = site.start(game, "north");
        assert_eq!(game[north].resource::<Bank>().0, 0);
    });
}
