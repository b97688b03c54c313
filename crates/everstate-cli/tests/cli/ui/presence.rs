//! What the page says of who is running.

use std::time::Duration;

use everstate::store::Joining;
use everstate_test_postgres::Server;

use super::{Chromium, dashboard::Dashboard, town::town};
use crate::{
    delete::claim,
    game::{Game, on_each_store},
    shell::Shell,
    world_file::chests,
};

#[test]
fn a_killed_server_is_not_running_and_an_edit_does_not_revive_it() {
    if Game::has_run_here() {
        return;
    }
    let Some(mut tab) = Chromium::start() else { return };
    on_each_store(&town(), |shell, store| {
        let game = Game::start(store, "player:ada");
        let ui = Dashboard::start(shell, &format!("{store} --allow-edits"));
        tab.open(&format!("{}#/entity?key=player:ada", ui.url));
        tab.sees("#pulse.live", "Server running");
        tab.sees(".presence", "online");
        assert!(ui.get("entity?key=ship")["presence"]["label"].is_null());

        drop(game);
        tab.sees("#pulse.still", "No server is running");
        tab.sees(".presence", "offline");
        tab.click("[aria-label='Edit Purse.coins']", "");
        tab.write("7");
        tab.press("Enter");
        tab.sees(".replaced", "Replaced");
        assert_eq!(ui.get("status")["isRunning"], false);
        tab.click("nav a", "Workers");
        tab.sees(".tiles", "Not running");
        tab.sees("#pulse.still", "No server is running");

        // The next server has nothing in play that the killed one had.
        drop(Game::start(store, "player:ada"));
        let _game = Game::start(store, "ship");
        assert_eq!(ui.get("entity?key=player:ada")["presence"]["label"], "offline");
        assert_eq!(ui.get("entity?key=ship")["presence"]["label"], "in play");
    });
}

#[test]
fn no_worker_is_live_and_nobody_online_while_the_database_is_down() {
    let (Some(server), Some(mut tab)) = (Server::start(), Chromium::start()) else { return };
    let (shell, url) = (Shell::new(), server.url());
    shell.write("town.jsonl", town());
    shell.succeeds(&format!("import {url} town.jsonl"));
    let mut worker = everstate_sql::open_as_worker(&url).unwrap();
    let _heartbeat = worker.join(&Joining::new("east", Duration::from_secs(3600))).unwrap();
    claim(&mut *worker, "player:ada");
    let ui = Dashboard::start(&shell, &url);
    for (page, selector, text) in
        [("workers", ".worker", "live"), ("entity?key=player:ada", ".presence", "online on east")]
    {
        tab.open(&format!("{}#/{page}", ui.url));
        tab.sees(selector, text);
        server.crash();
        tab.sees("#pulse.bad", "");
        tab.awaits("!/live|online/i.test(document.querySelector('main').innerText)");
        server.recover();
        tab.sees(selector, text);
    }
    tab.click("nav a", "Workers");
    tab.sees(".worker", "live");
    drop(ui);
    tab.sees(".notice", "not known who is running");
}

#[test]
fn a_world_file_is_running_while_a_game_has_it_open() {
    let shell = Shell::new();
    chests::save(&shell.path("slot.world"), 1);
    let ui = Dashboard::start(&shell, "slot.world");
    assert_eq!(ui.get("status")["isRunning"], false);
    let _game = chests::open(&shell.path("slot.world"));
    assert_eq!(ui.get("status")["isRunning"], true);
}
