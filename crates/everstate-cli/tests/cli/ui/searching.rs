//! The list of entities, its search and its filters, in a browser.

use serde_json::json;

use super::{
    Chromium,
    dashboard::Dashboard,
    town::{blob, lines, purse, town},
};
use crate::shell::Shell;

const FOCUSED: &str = "document.activeElement.innerText";

fn crowd() -> Shell {
    let village = json!({"key": "3f9a", "state": blob(&[("Village.name", b"\x08\0Oakdale")])});
    let crowd =
        (0..300).map(|number| purse(&format!("k{number:03}"), "Settler", number, [0, 0], [0.0; 3]));
    Shell::with_world(&(lines(crowd.chain([village])) + &town()))
}

#[test]
fn a_mistaken_condition_gets_its_cause_and_stays_to_be_mended() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = crowd();
    let ui = Dashboard::start(&shell, "world.db");
    for (condition, cause) in [
        ("Purse.coins > 5,000", "write it with no separators, as 5000"),
        ("Purse.coins != 5,000", "as 5000"),
        ("Purse.coins > 5000 and Chest", "a condition has no `and`"),
        ("Chest.coins > 5000", "no record has Chest.coins; did you mean Purse.coins?"),
    ] {
        tab.open(&format!("{}#/entities", ui.url));
        tab.sees("h1", "308 entities");
        tab.click(".condition", "");
        tab.evaluate("document.activeElement.select()");
        tab.write(condition);
        tab.press("Enter");
        tab.sees(".complaint", cause);
        assert_eq!(tab.evaluate("document.activeElement.value"), condition);

        tab.open(&format!("{}#/entities?where={condition}", ui.url));
        tab.sees(".notice", "No record can meet");
        tab.sees(".page > div:not(.complaint) > .fault", cause);
    }
    tab.open(&format!("{}#/entities?where=Purse.coins < 0", ui.url));
    tab.sees(".notice", "Nothing matches");
    assert_eq!(tab.complaints, [""; 0]);
}

#[test]
fn back_returns_to_the_rows_the_scroll_and_the_focus_with_what_was_edited() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = crowd();
    let ui = Dashboard::start(&shell, "world.db");
    tab.open(&format!("{}#/entities?search=k", ui.url));
    for last in ["k040", "k090"] {
        tab.sees("tbody", last);
        tab.click("footer button", "Show more");
    }
    tab.click(".condition", "");
    tab.write("Purse.co");
    tab.find("td a", "k120");
    let place =
        "[document.querySelector('main').scrollTop, document.querySelectorAll('tbody tr').length]";
    let before = tab.evaluate(place);
    assert!(before[0].as_f64() > Some(1000.0) && before[1] == 150, "{before}");
    tab.click("td a", "k120");
    tab.sees("h1", "k120");
    shell.succeeds("set world.db k120 Purse.coins 777777");

    tab.evaluate("history.back()");
    tab.sees("tbody", "777777");
    assert_eq!((tab.evaluate(place), tab.evaluate(FOCUSED)), (before, json!("k120")));
    let fields = "['#search', '.condition'].map((field) => document.querySelector(field).value)";
    assert_eq!(tab.evaluate(fields), json!(["k", "Purse.co"]));
    assert_eq!(tab.complaints, [""; 0]);
}

#[test]
fn a_filter_changes_in_place_and_keeps_a_half_typed_condition() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = crowd();
    let ui = Dashboard::start(&shell, "world.db");
    tab.open(&format!("{}#/entities", ui.url));
    tab.sees("h1", "308 entities");
    tab.click(".condition", "");
    tab.write("Purse.coins >");
    tab.click(".check", "Players");
    tab.sees("h1", "1 entity");
    assert_eq!(tab.evaluate("document.activeElement.checked"), true);
    tab.click("#search", "");
    tab.write("nobody");
    tab.sees(".notice", "A search looks at keys and names");
    assert_eq!(tab.evaluate("document.querySelector('.condition').value"), "Purse.coins >");
}

#[test]
fn enter_straight_after_typing_goes_to_what_was_typed() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = crowd();
    let ui = Dashboard::start(&shell, "world.db");
    tab.open(&ui.url);
    tab.sees(".legend", "Ship");
    for (text, key) in [("ada ", "player:ada"), (" OAKDALE", "3f9a"), ("k299", "k299")] {
        // In one task, so that no pause between the two lets the search run first.
        tab.evaluate(&format!(
            "{{ const field = document.querySelector('#search');
            field.focus();
            field.value = {text:?};
            field.dispatchEvent(new Event('input'));
            field.dispatchEvent(new KeyboardEvent('keydown', {{ key: 'Enter', bubbles: true }})); }}"
        ));
        tab.awaits(&format!("{FOCUSED} === {key:?}"));
        tab.sees("h1", "1 entity");
    }
    tab.press("Enter");
    tab.sees("h1", "k299");
    assert_eq!(tab.complaints, [""; 0]);
}

#[test]
fn a_chunk_lists_as_many_entities_as_the_map_counts() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    // An empty spot in the chunk of the ship, which has a barrel aboard, with a parrot on it.
    tab.open(&format!("{}#/map?x=110&y=-15&scale=0.5", ui.url));
    tab.sees(".legend", "Ship");
    tab.click("canvas", "");
    tab.sees(".menu", "3 entities");
    tab.click(".menu a", "Chunk c/1/0/-1");
    tab.sees("h1", "3 entities");
}
