//! Things that happen at about the same time, each of which the simulation once found to go wrong.

use bevy_app::{App, Update};
use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, testing::TestGame};

use super::{pair, troubles};
use crate::fixture::{
    Chest, Look,
    land::{IDLE_TIME, Roam, at, chunk, middle, thing},
    log,
    site::{LEASE, Site, game_on_land, on_each_shared_store},
    tags,
};

#[derive(Resource, Stateful, Default)]
struct Weather(#[persist] u32);

#[test]
fn a_scene_entity_that_is_handed_over_waits_for_the_level_to_place_it() {
    let level = |app: &mut App| {
        app.add_observer(|on: On<ContainerLoaded>, mut commands: Commands| {
            if on.container == chunk(1) {
                commands.spawn((thing(7, middle(1)), SceneId(7)));
            }
        });
    };
    on_each_shared_store(level, |game, site| {
        let [a, b] = pair(game, site);
        let door = game.tagged(b, 7);
        game.edit::<Chest>(b, door).glow = 3;
        game.commands(b, |commands| commands.release_container(chunk(1)));
        game.pin(a, chunk(1));
        game.run(5);
        assert_eq!((tags(game, a), game.only::<SceneId>(a)), (vec![7], SceneId(7)));
        assert_eq!(game.only::<Chest>(a).glow, 3);
    });
}

#[test]
fn a_drain_ends_even_if_the_lease_is_lost_or_the_world_is_not_open() {
    let mut game = game_on_land(1, |app| log(app, |_: &Drained| "drained".into()));
    let (site, game) = (Site::in_memory(&game), &mut game);
    let [_, b] = pair(game, &site);
    site.faults("b").set_failing(true);
    game.commands(b, |commands| commands.drain());
    game.run(LEASE.as_secs() as usize * 30);
    assert_eq!(game.take_log(b), ["drained"]);

    // It goes through every status as it tries to rejoin.
    for _ in 0..20 {
        game.commands(b, |commands| commands.drain());
        game.step();
        assert_eq!(game.take_log(b), ["drained"]);
    }
}

#[test]
fn a_load_by_key_leaves_cargo_alone_whose_carrier_has_just_been_handed_over() {
    let mut game = game_on_land(1, |_| {});
    let (site, game) = (Site::in_memory(&game), &mut game);
    let [a, b] = pair(game, &site);
    let cart = game[a].spawn(thing(1, middle(0))).id();
    let sack = game[a].spawn((thing(2, 0.0), Cargo, ChildOf(cart))).id();
    game.step();
    let key = game.key(a, sack);
    game.unload(a, sack);
    game.save(a);

    // It cannot know that the cart has arrived.
    site.faults("a").set_losing_replies(true);
    game.walk(a, cart, middle(1));
    game.until(|game| tags(game, b) == [1, 2]);
    let epoch = site.record(&key).epoch;
    game.commands(a, |commands| commands.load(&key));
    game.run(10);
    site.faults("a").set_losing_replies(false);
    game.run(30);
    assert_eq!((site.record(&key).epoch, tags(game, a)), (epoch, vec![]));
}

#[test]
fn a_resource_that_is_read_while_the_root_is_being_leased_still_follows() {
    let mut game = game_on_land(1, |app| _ = app.init_resource::<Weather>().track::<Weather>());
    let (site, game) = (Site::in_memory(&game), &mut game);
    let [a, b, c] = ["a", "b", "c"].map(|name| site.start(game, name));
    game.set_waits_for_store(b, false);
    site.faults("b").set_blocked(true);
    game.run(20);
    // `b` asks for the root too, behind a read of the resources.
    game.set_paused(c, true);
    game.close(a);
    game.run(3);
    game.set_paused(c, false);
    game.until(|game| game.everstate(c).has_container(&Container::root()));
    game[c].resource_mut::<Weather>().0 = 1;
    game.save(c);
    site.faults("b").set_blocked(false);
    game.set_waits_for_store(b, true);
    game.run(60);
    assert_eq!(game[b].resource::<Weather>().0, 1);
}

#[test]
fn a_key_whose_claim_had_no_reply_is_soon_free_for_another_worker() {
    on_each_shared_store(troubles, |game, site| {
        let [a, b] = pair(game, site);
        site.faults("a").set_losing_claims(true);
        game.commands(a, |commands| commands.load_or_spawn("boss", thing(1, middle(0))));
        game.run(30);
        site.faults("a").set_losing_claims(false);
        game.run(30);
        game.commands(b, |commands| commands.load_or_spawn("boss", thing(2, middle(1))));
        game.run(3);
        assert_eq!((tags(game, a), tags(game, b)), (vec![], vec![2]));
    });
}

#[test]
fn an_entity_arrives_though_a_load_by_its_key_has_claimed_it_with_no_reply() {
    let mut game = game_on_land(1, |_| {});
    let (site, game) = (Site::in_memory(&game), &mut game);
    let [a, b] = pair(game, &site);
    let wolf = game[a].spawn(thing(1, middle(0))).id();
    game.save(a);
    let key = game.key(a, wolf);

    // The load waits in line, ahead of the news of the handover.
    game.set_waits_for_store(b, false);
    site.faults("b").set_blocked(true);
    game.commands(b, |commands| commands.count_records(Selection::Scope("".into())));
    game.run(2);
    game.commands(b, |commands| commands.load(key));
    game.step();
    game.walk(a, wolf, middle(1));
    game.run(3);
    site.faults("b").set_losing_claims(true);
    site.faults("b").set_blocked(false);
    game.set_waits_for_store(b, true);
    game.step();
    site.faults("b").set_losing_claims(false);
    game.run(30);
    assert_eq!(tags(game, b), [1]);
}

#[test]
fn cargo_arrives_with_its_carrier_before_its_own_departure_is_known_to_have_committed() {
    // It comes back by a handover, or in a container that is loaded.
    for x in [0, 5] {
        on_each_shared_store(troubles, |game, site| {
            let [a, b] = pair(game, site);
            let sack = game[a].spawn(thing(1, middle(0))).id();
            let cart = game[b].spawn(thing(2, middle(1))).id();
            game.save(a);
            site.faults("a").set_losing_replies(true);
            game.walk(a, sack, middle(1));
            game.until(|game| tags(game, b) == [1, 2]);
            let sack = game.tagged(b, 1);
            game[b].entity_mut(sack).insert((Cargo, ChildOf(cart), at(0.0)));
            game.walk(b, cart, middle(x));
            game.run(3);
            game.commands(a, |commands| commands.pin_container(chunk(x)));
            game.run(30);
            site.faults("a").set_losing_replies(false);
            game.until(|game| !tags(game, a).is_empty());
            assert_eq!((tags(game, a), game.carrier(a, 1)), (vec![1, 2], Some(2)));
        });
    }
}

#[test]
fn what_arrives_just_as_its_container_falls_idle_is_there_if_that_is_needed_again() {
    let idle = IDLE_TIME.div_duration_f32(TestGame::STEP) as usize;
    for steps in idle - 8..idle + 10 {
        let mut game = game_on_land(1, |_| {});
        let (site, game) = (Site::in_memory(&game), &mut game);
        let [a, b] = pair(game, &site);
        let wolf = game[b].spawn(thing(1, middle(1))).id();
        game.commands(a, |commands| commands.release_container(chunk(0)));
        game.run(steps);
        game.walk(b, wolf, middle(0));
        game.step();
        // Worker `a` pins the chunk in `Update`, after its frame has received whatever has arrived.
        game.app(a).add_systems(Update, |mut commands: Commands| commands.pin_container(chunk(0)));
        game.run(30);
        assert_eq!(tags(game, a), [1], "after {steps} steps");
    }
}
