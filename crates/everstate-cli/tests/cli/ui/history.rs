//! The dashboard's views of the past, and how it follows a large world through the journal.

use serde_json::{Value, json};

use super::{
    Chromium,
    dashboard::{Dashboard, column},
    eventually,
    town::{lines, purse, town},
};
use crate::{game::on_each_store, shell::Shell};

const VIEW: &str = "plane=xz&colour=prefab&left=-200&top=-200&cell=4&columns=100&rows=100";

/// All that the dashboard knows from its index, in an order that does not depend on how that was built.
fn knowledge(ui: &Dashboard) -> Value {
    let mut dots = ui.view(VIEW).0["dots"].as_array().unwrap().clone();
    dots.iter_mut().for_each(|dot| *dot = json!([dot["key"], dot["at"], dot["isInside"]]));
    let (refers, savers) = (ui.keys("refersTo=parrot"), ui.get("workers")["savers"].take());
    json!([dots, ui.get("space"), ui.get("status")["records"], refers, column(&savers, "name")])
}

#[test]
fn a_large_world_is_followed_to_the_index_that_a_whole_read_gives() {
    let rocks =
        (0..6000).map(|index| purse(&format!("rock {index}"), "Rock", 0, [50, 50], [1.0; 3]));
    on_each_store(&(town() + &lines(rocks)), |shell, store| {
        let ui = Dashboard::start(shell, store);
        let first = ui.view(VIEW).0["dots"].take();
        let newcomers = ["aa", "newcomer", "zz"].map(|key| purse(key, "Tent", 5, [0, 1], [2.0; 3]));
        shell.write("more.jsonl", lines(newcomers));
        for change in [
            "delete STORE ship",
            "import STORE more.jsonl",
            "delete STORE cask",
            "forget STORE cask",
            "rewind STORE --to 1 --apply",
        ] {
            shell.succeeds(&change.replace("STORE", store));
            let expected = knowledge(&Dashboard::start(shell, store));
            eventually(|| knowledge(&ui), |known| *known == expected);
            assert_eq!(
                column(&ui.view(&format!("{VIEW}&at=1")).0["dots"], "key"),
                column(&first, "key")
            );
        }
        ui.ask(&format!("map?{VIEW}&at=99")).is(503, "there is no point 99");
    });
}

#[test]
fn an_operator_slides_back_to_before_a_loss_and_previews_its_undoing() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = Shell::with_world(&town());
    for change in [
        "set world.db ship Purse.coins 80",
        "set world.db ship Purse.coins 20",
        "delete world.db ship",
    ] {
        shell.succeeds(change);
    }
    let ui = Dashboard::start(&shell, "world.db");
    tab.open(&ui.url);
    tab.sees(".slider", "Now");
    tab.sees(".legend", "Barrel");
    assert_eq!(tab.evaluate("document.querySelector('.legend').innerText.includes('Ship')"), false);
    tab.evaluate("document.querySelector('.slider input').focus()");
    tab.press("ArrowLeft");
    tab.press("ArrowLeft");
    tab.sees(".slider", "Point 3");
    tab.sees(".legend", "Ship");
    tab.awaits("location.hash.includes('at=3')");
    tab.call("Page.reload", json!({}));
    tab.sees(".legend", "Ship");

    tab.click(".slider a", "Rewind what is in view");
    tab.sees("tbody", "Comes back");
    tab.sees(".command", "everstate rewind STORE --to 3 --scope='' --container=c/");
    tab.click("td a", "ship");
    tab.sees(".notice", "No record has the key");
    tab.sees("tbody", "Purse.coins 80 → 20");
    assert_eq!(
        tab.evaluate("document.querySelector('.chart').ariaLabel"),
        "Purse.coins, from 20 to 80"
    );
    tab.click("td a", "Undo");
    tab.sees(".command", "--to 3 --key=ship --apply");

    tab.press("6");
    tab.sees("h1", "4 points");
    assert!(
        tab.complaints.iter().all(|complaint| complaint.contains("404")),
        "{:?}",
        tab.complaints
    );
}
