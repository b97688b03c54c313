//! The editor, beside a game that goes on.

use everstate::{inspect::Inspector, store::Checkpoint};
use rusqlite::Connection;
use serde_json::json;

use super::{
    Chromium,
    dashboard::Dashboard,
    town::{lines, purse, with},
};
use crate::{delete::claim, shell::Shell};

const EDIT: &str = "[aria-label='Edit Purse.coins']";

/// The page of a player with 4,408 coins, with the editor open on those.
fn editing(tab: &mut Chromium) -> (Shell, Dashboard) {
    let ada = with(purse("ada", "", 4408, [0, 0], [0.0; 3]), json!({"owned": true}));
    let shell = Shell::with_world(&lines([ada]));
    let ui = Dashboard::start(&shell, "world.db --allow-edits");
    tab.open(&format!("{}#/entity?key=ada", ui.url));
    tab.click(EDIT, "");
    (shell, ui)
}

/// Keeps every write waiting until it is dropped.
fn busy(shell: &Shell) -> Connection {
    let connection = Connection::open(shell.path("world.db")).unwrap();
    connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    connection
}

#[test]
fn a_value_that_has_changed_since_it_was_shown_is_not_overwritten() {
    let Some(mut tab) = Chromium::start() else { return };
    let (shell, ui) = editing(&mut tab);
    tab.write("4508");

    let mut server = everstate_sql::open(shell.path("world.db").to_str().unwrap()).unwrap();
    claim(&mut *server, "ada");
    tab.sees(".presence", "online");
    let mut ada = serde_json::from_str(&shell.export()[0].to_string()).unwrap();
    Inspector::default().set(&mut ada, "Purse.coins", "4229").unwrap();
    let mut checkpoint = Checkpoint::default();
    checkpoint.saves.push(ada);
    server.commit(&checkpoint).unwrap();
    server.release(&["ada".into()]).unwrap();
    tab.sees(".presence", "offline");
    tab.sees(".editor", "Meanwhile it has changed to 4229");
    assert_eq!(tab.evaluate("document.activeElement.value"), "4508");

    tab.press("Enter");
    tab.sees(".editor .fault", "has changed from 4408 and is now 4229");
    assert_eq!(ui.value("ada", "Purse.coins"), "4229");

    shell.succeeds("set world.db ada Purse.coins 4000");
    tab.click("button", "Save anyway");
    tab.sees(".editor .fault", "has changed from 4229 and is now 4000");
    tab.click("button", "Save anyway");
    tab.sees(".replaced", "Replaced 4000");
    assert_eq!(ui.value("ada", "Purse.coins"), "4508");
    assert!(
        tab.complaints.iter().all(|complaint| complaint.contains("409")),
        "{:?}",
        tab.complaints
    );
}

#[test]
fn a_slow_save_says_so_and_cannot_be_taken_for_cancelled() {
    let Some(mut tab) = Chromium::start() else { return };
    let (shell, ui) = editing(&mut tab);
    let busy = busy(&shell);
    tab.write("1");
    tab.press("Enter");
    tab.sees(".editor", "Saving");
    tab.click("button", "Cancel");
    tab.press("Escape");
    tab.write("9");
    tab.press("Enter");
    let state = "[document.querySelector('textarea').value, document.querySelectorAll('main button:enabled').length]";
    assert_eq!(tab.evaluate(state), json!(["1", 0]));
    drop(busy);
    tab.sees(".replaced", "4408");
    assert_eq!(ui.value("ada", "Purse.coins"), "1");
    assert_eq!(shell.export()[0]["version"], 2);
}

#[test]
fn a_save_that_outlasts_its_page_is_reported_and_closes_no_other_editor() {
    let Some(mut tab) = Chromium::start() else { return };
    let (shell, _ui) = editing(&mut tab);
    let busy = busy(&shell);
    tab.write("1");
    tab.press("Enter");
    tab.click("nav a", "Entities");
    tab.sees("#news", "Saving Purse.coins of ada");
    tab.click("td a", "ada");
    tab.click(EDIT, "");
    tab.write("2");
    drop(busy);
    tab.sees("#news", "Saved Purse.coins of ada, in place of 4408");
    tab.sees(".editor", "changed to 1");
    assert_eq!(tab.evaluate("document.activeElement.value"), "2");
}

#[test]
fn a_whole_number_is_asked_for_and_the_badge_of_a_save_goes() {
    let Some(mut tab) = Chromium::start() else { return };
    let (_shell, _ui) = editing(&mut tab);
    tab.write("1,000");
    tab.press("Enter");
    tab.sees(".editor .fault", "write a whole number (u64) with no separators");
    tab.evaluate(
        "new MutationObserver(() => (window.hadBadge ||= !!document.querySelector('.values .badge')))
            .observe(document.body, { childList: true, subtree: true });
        document.activeElement.select()",
    );
    tab.write("1000");
    tab.press("Enter");
    tab.awaits("window.hadBadge && !document.querySelector('.values .badge')");
    tab.sees(".replaced", "4408");
}
