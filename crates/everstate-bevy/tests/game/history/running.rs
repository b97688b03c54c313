//! What a game that goes on playing meets during a rewind.

use bevy_app::{App, Update};
use bevy_ecs::prelude::*;
use everstate_bevy::{blob, prelude::*};

use super::{Outcomes, Purse, coins_in, install, keys, rewind};
use crate::fixture::{
    Chest, Look, Player,
    land::{Roam, chunk, middle, thing},
    log,
    site::on_each_store,
    tags,
};

#[derive(Resource, Stateful, Default)]
struct Treasury {
    #[persist(conserved)]
    coins: u32,
}

#[derive(Resource, Default)]
struct Tickets(Vec<(Ticket, bool)>);

/// In every frame, a coin goes from the treasury into a new purse, and a checkpoint is asked for.
fn mint(app: &mut App) {
    install(app);
    log(app, |failed: &SaveFailed| failed.error.to_string());
    let pay = |mut treasury: ResMut<Treasury>,
               mut tickets: ResMut<Tickets>,
               everstate: Res<Everstate>,
               mut commands: Commands| {
        if treasury.coins > 0 {
            treasury.coins -= 1;
            commands.spawn((Purse { coins: 1 }, Persistent));
            tickets.0.push((everstate.checkpoint(), everstate.is_rewinding()));
        }
    };
    app.init_resource::<Treasury>()
        .track::<Treasury>()
        .init_resource::<Tickets>()
        .add_systems(Update, pay);
}

#[test]
fn what_is_paid_out_of_a_resource_during_a_rewind_is_dropped_whole_and_never_confirmed() {
    on_each_store(mint, |game, site| {
        // Two frames in three have no tick.
        let server = game.serve(site.server().tick_rate(10.0));
        game[server].resource_mut::<Treasury>().coins = 10_000;
        game.run(10);
        let then = site.latest_point();
        for delay in 0..3 {
            game.run(delay);
            rewind(game, server, Rewind::to(then)).unwrap();
        }
        game.save(server);
        for (point, world) in site.worlds().into_iter().filter(|world| world.0 >= then) {
            let left = world
                .iter()
                .find_map(|record| blob::entry(&record.state, "Treasury.coins"))
                .unwrap();
            assert_eq!(
                coins_in(&world) + u32::from_le_bytes(left[..].try_into().unwrap()),
                10_000,
                "{point}"
            );
        }
        assert_eq!(
            game.take_log(server),
            ["what was done while the world was being rewound has been dropped"; 3]
        );
        game[server].resource_mut::<Treasury>().coins = 0;
        game.save(server);
        let tickets = game[server].resource::<Tickets>().0.iter();
        let unsaved =
            Vec::from_iter(tickets.filter(|(ticket, _)| !game.everstate(server).is_saved(*ticket)));
        assert!(
            unsaved.len() >= 3 && unsaved.iter().all(|(_, was_rewinding)| *was_rewinding),
            "{unsaved:?}"
        );
    });
}

#[test]
fn a_player_who_came_after_the_point_starts_anew_and_stays_connected() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn(thing(1, middle(0)));
        game.save(server);
        let then = site.latest_point();
        let (bob, player) = (game.join("bob"), game.meet(server, "player:bob"));
        game.edit::<Player>(server, player).level = 4;
        rewind(game, server, Rewind::to(then)).unwrap();
        let own = game.single::<Owned>(bob);
        assert_eq!((game.get::<Player>(bob, own).level, tags(game, bob)), (0, vec![1]));
    });
}

#[test]
fn a_rider_stays_aboard_a_ship_that_is_rewound() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let (_alice, player) = (game.join("alice"), game.meet(server, "player:alice"));
        let ship = game[server].spawn(thing(1, middle(0))).id();
        game.save(server);
        let (then, key) = (site.latest_point(), keys(game, server, [ship]));
        game.edit::<Chest>(server, ship).coins = 9;
        game.edit::<Player>(server, player).level = 4;
        game[server].entity_mut(player).insert((ChildOf(ship), Cargo));
        game.walk(server, player, 1.0);
        rewind(game, server, Rewind::to(then).keys(key)).unwrap();
        let (ship, player) = (game.tagged(server, 1), game.meet(server, "player:alice"));
        assert_eq!((game.coins(server), game.get::<Player>(server, player).level), (1, 4));
        assert_eq!(game.get::<ChildOf>(server, player).parent(), ship);
    });
}

#[test]
fn a_reference_that_was_loaded_while_its_target_was_gone_works_again() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        (0..2).for_each(|x| game.pin(server, chunk(x)));
        let [house, deed] =
            [1, 2].map(|tag| game[server].spawn(thing(tag, middle(tag as i32 - 1))).id());
        game.edit::<Chest>(server, deed).opened_by = Some(house);
        game.save(server);
        let then = site.latest_point();
        game.commands(server, |commands| commands.release_container(chunk(1)));
        game.idle();
        game[server].despawn(house);
        game.save(server);
        game.pin(server, chunk(1));

        rewind(game, server, Rewind::to(then).containers([chunk(0)])).unwrap();
        let [house, deed] = [1, 2].map(|tag| game.tagged(server, tag));
        assert_eq!(game.get::<Chest>(server, deed).opened_by, Some(house));
    });
}

#[test]
fn a_destroyed_scene_entity_has_its_state_again_when_it_is_placed() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let gate = game[server].spawn((SceneId(7), Chest::default())).id();
        game.run(5);
        game.edit::<Chest>(server, gate).coins = 5;
        game.save(server);
        let then = site.latest_point();
        game[server].despawn(gate);
        let report = rewind(game, server, Rewind::to(then).deleted()).unwrap();
        assert_eq!((report.revived, report.to_place), (1, 1));
        game[server].spawn((SceneId(7), Chest::default()));
        game.until(|game| game.coins(server) == 5);
        assert!(game[server].resource::<Outcomes>().0.is_empty());
    });
}

#[test]
fn a_part_that_would_hang_from_itself_is_refused() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        let (_alice, player) = (game.join("alice"), game.meet(server, "player:alice"));
        let boat = game[server].spawn((thing(1, 0.0), ChildOf(player))).id();
        game.save(server);
        let (then, key) = (site.latest_point(), keys(game, server, [boat]));
        game[server].entity_mut(boat).remove::<ChildOf>();
        game[server].entity_mut(player).insert((ChildOf(boat), Cargo));
        let error = rewind(game, server, Rewind::to(then).keys(key)).unwrap_err();
        assert!(
            error.to_string().contains(r#"under "player:alice", which is under it now"#),
            "{error}"
        );
    });
}
