use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Chest, Log, Look, coins_of,
    land::{self, Roam, chunk, middle, thing},
    log,
    site::{game_on_land, on_each_store},
    tags,
};

fn reader(app: &mut App) {
    log(app, |page: &RecordsRead| {
        let coins: u32 = page.records.iter().filter_map(coins_of).sum();
        format!("{} with {coins}{}", page.records.len(), if page.is_last { "." } else { "," })
    });
    log(app, |counted: &RecordsCounted| format!("{} in all", counted.count));
    log(app, |failed: &ReadFailed| format!("failed: {}", failed.error));
}

#[track_caller]
fn read(game: &mut TestGame, server: Peer, selection: Selection) -> Vec<String> {
    game.commands(server, |commands| {
        commands.read_records(selection.clone());
        commands.count_records(selection);
    });
    game.until(|game| {
        game[server].resource::<Log>().0.last().is_some_and(|line| line.ends_with("all"))
    });
    game.take_log(server)
}

fn each_selection_has_its_records(game: &mut TestGame, server: Peer) {
    let cart = game[server].spawn(thing(1, middle(1))).id();
    game[server].spawn((thing(2, 0.0), Cargo, ChildOf(cart)));
    game[server].spawn((thing(4, middle(1)), Scope::new("cave")));
    let near = game[server].spawn(thing(8, middle(0))).id();
    game.pin(server, chunk(0));
    let [cart, key] = [cart, near].map(|entity| game.key(server, entity));
    game.idle();
    // A read has what was changed before it.
    game.edit::<Chest>(server, near).coins = 16;
    for (selection, expected) in [
        (Selection::Keys(vec![key, cart.clone(), "none".into()]), ["2 with 17.", "2 in all"]),
        (Selection::Containers(vec![chunk(1), chunk(2)]), ["1 with 1.", "1 in all"]),
        (Selection::Carriers(vec![cart]), ["1 with 2.", "1 in all"]),
        (Selection::Scope("cave".into()), ["1 with 4.", "1 in all"]),
        (Selection::Scope(String::new()), ["3 with 19.", "3 in all"]),
        (Selection::Keys(Vec::new()), ["0 with 0.", "0 in all"]),
    ] {
        assert_eq!(read(game, server, selection.clone()), expected, "{selection:?}");
    }
    assert_eq!(tags(game, server), [8]);
}

#[test]
fn records_are_read_and_counted_without_being_spawned() {
    on_each_store(reader, |game, site| {
        let server = game.serve(site.server());
        each_selection_has_its_records(game, server);
    });
    let mut game = game_on_land(1, reader);
    let server = game.serve(WorldSetup::server().places(land::places()));
    each_selection_has_its_records(&mut game, server);
}

#[test]
fn many_records_come_a_page_at_a_time() {
    on_each_store(reader, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn_batch((0..2100).map(|_| thing(1, 0.0)));
        let pages = ["1024 with 1024,", "1024 with 1024,", "52 with 52.", "2100 in all"];
        assert_eq!(read(game, server, Selection::Containers(vec![chunk(0)])), pages);
    });
}

#[test]
fn a_read_that_fails_says_so_once_and_never_that_there_is_nothing() {
    on_each_store(reader, |game, site| {
        let server = game.serve(site.server());
        let entity = game[server].spawn((crate::fixture::chest(1), Persistent)).id();
        game.save(server);
        site.faults("").set_failing(true);
        for has_unsaved_change in [false, true] {
            game.edit::<Chest>(server, entity).coins += u32::from(has_unsaved_change);
            game.commands(server, |commands| {
                commands.read_records(Selection::Scope(String::new()))
            });
            game.run(60);
            assert_eq!(game.take_log(server), ["failed: the store is failing, as the test asked"]);
        }
        site.faults("").set_failing(false);
    });
}
