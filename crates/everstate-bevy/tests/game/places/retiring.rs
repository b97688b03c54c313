use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{
    players::{enter, inn},
    watch,
};
use crate::fixture::{
    Log, Look, chest,
    land::{Roam, at, chunk, middle, thing, walkers},
    site::on_each_store,
    tags,
};

fn has_retired(
    game: &everstate_bevy::testing::TestGame,
    server: everstate_bevy::testing::Peer,
) -> bool {
    game[server].resource::<Log>().0.iter().any(|line| line.starts_with("retired"))
}

#[test]
fn retiring_a_scope_deletes_all_of_it_in_one_checkpoint_and_frees_its_name() {
    on_each_store(watch, |game, site| {
        let (server, cave) = (game.serve(site.server()), Scope::new("cave"));
        let cart = game[server].spawn((thing(1, middle(4)), cave.clone())).id();
        game[server].spawn((thing(2, 0.0), Cargo, ChildOf(cart)));
        game[server].spawn((thing(3, 0.0), cave.clone(), InContainer::named("vault")));
        game[server].spawn((thing(4, middle(4)), Scope::new("cave2")));
        let door = game[server].spawn((chest(5), SceneId(1), cave.clone())).id();
        game.pin(server, Container::root().in_scope("cave"));
        game.meet(server, "scene:1@cave");
        game[server].despawn(door);
        game.idle();
        game[server].spawn((thing(6, middle(0)), cave.clone()));
        game.save(server);

        let commits = site.faults("").commits();
        game.commands(server, |commands| commands.retire_scope("cave"));
        game.until(|game| has_retired(game, server));
        assert_eq!((tags(game, server), site.faults("").commits() - commits), (vec![], 1));
        assert_eq!(
            Vec::from_iter(site.records().into_iter().map(|record| record.scope_key)),
            ["cave2"]
        );

        game.pin(server, Container::root().in_scope("cave"));
        game[server].spawn((chest(5), SceneId(1), cave));
        game.meet(server, "scene:1@cave");
        assert_eq!(game.coins(server), 5);
    });
}

#[test]
fn retiring_a_container_leaves_the_rest_of_its_scope() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn((thing(1, 0.0), InContainer::runtime(1)));
        game[server].spawn((thing(2, 0.0), InContainer::runtime(2)));
        game.step();
        game.commands(server, |commands| commands.retire_container(Container::runtime(1)));
        game.commands(server, |commands| commands.retire_scope(""));
        game.until(|game| has_retired(game, server));
        assert_eq!((tags(game, server), site.records().len()), (vec![2], 1));
    });
}

#[test]
fn the_players_of_a_retired_scope_go_where_the_game_says_with_what_they_carry() {
    let more = |app: &mut App| {
        inn(app);
        crate::fixture::log(app, |_: &Retired| "retired".into());
    };
    for is_online in [true, false] {
        on_each_store(more, |game, site| {
            let server = game.serve(site.server());
            let (alice, player) = enter(game, server);
            let ship = game[server].spawn((thing(1, middle(1)), Scope::new("sea"))).id();
            game[server].entity_mut(player).insert(ChildOf(ship));
            game[server].spawn((thing(2, 0.0), ChildOf(player)));
            game[server].spawn((thing(3, 0.0), Cargo, ChildOf(player)));
            game.run(5);
            if !is_online {
                game.close(alice);
                game.idle();
            }
            game.commands(server, |commands| commands.retire_scope("sea"));
            game.until(|game| has_retired(game, server));
            let (alice, player) = if is_online { (alice, player) } else { enter(game, server) };
            game.idle();
            assert_eq!(game.take_log(server).iter().filter(|line| *line == "displaced").count(), 1);
            assert_eq!(game.everstate(server).container(player), Some(chunk(9)));
            assert_eq!((tags(game, server), tags(game, alice)), (vec![2, 3], vec![2, 3]));
            assert_eq!(
                Vec::from_iter(site.records().into_iter().map(|record| record.scope_key)),
                [""; 3]
            );
        });
    }
}

#[test]
fn a_player_on_a_retired_carrier_stays_where_that_was() {
    let more = |app: &mut App| {
        walkers(app);
        crate::fixture::log(app, |_: &Retired| "retired".into());
    };
    for (is_online, is_loaded) in [(true, true), (false, true), (false, false)] {
        on_each_store(more, |game, site| {
            let server = game.serve(site.server());
            let (alice, player) = enter(game, server);
            let ship = game[server].spawn((thing(1, middle(2)), Scope::new("sea"))).id();
            let deck = game[server].spawn((thing(2, 8.0), ChildOf(ship))).id();
            let cart = game[server].spawn((thing(3, 4.0), Cargo, ChildOf(deck))).id();
            game[server].entity_mut(player).insert((at(2.0), ChildOf(cart)));
            game[server].spawn((thing(4, 1.0), ChildOf(player)));
            game.run(5);
            if !is_online {
                game.close(alice);
                if is_loaded { game.run(5) } else { game.idle() }
            }
            assert_eq!(tags(game, server).contains(&1), is_loaded);
            game.commands(server, |commands| commands.retire_scope("sea"));
            game.until(|game| has_retired(game, server));
            let player = if is_online { player } else { enter(game, server).1 };
            let hat = game.tagged(server, 4);
            assert_eq!([game.x(server, player), game.x(server, hat)], [middle(2) + 14.0, 1.0]);
        });
    }
}

#[test]
fn a_close_says_whether_a_retirement_got_done() {
    let mut outcomes = std::collections::BTreeSet::new();
    for steps in 0..8 {
        let (mut game, disk, server) = super::on_disk(watch);
        game[server].spawn((thing(1, 0.0), Scope::new("cave")));
        game.save(server);
        game.commands(server, |commands| commands.retire_scope("cave"));
        game.run(steps);
        game.close(server);
        let mut log = game.take_log(server);
        log.retain(|line| !line.starts_with(['+', '-']));
        let expected = if disk.records().is_empty() { "retired cave:" } else { "!cave: only" };
        assert!(log.len() == 1 && log[0].starts_with(expected), "after {steps} steps: {log:?}");
        outcomes.insert(expected);
    }
    assert_eq!(outcomes.len(), 2);
}
