use serde_json::json;

use super::{
    Chromium,
    dashboard::Dashboard,
    eventually,
    town::{COINS, SEED, town},
};
use crate::shell::Shell;

/// How the town's markup has to look.
const AS_TEXT: &str = r"<script>document.title='owned'</script><img src=x>\u001b\u202e";

#[test]
fn an_operator_finds_a_player_and_mends_their_purse() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db --allow-edits");
    tab.open(&ui.url);
    tab.sees(".legend", "Ship");
    tab.press("/");
    tab.write("Ada");
    tab.sees("h1", "1 entity");
    tab.press("ArrowDown");
    tab.press("Enter");
    tab.sees(".values", &COINS.to_string());
    tab.sees(".values", &SEED.to_string());
    tab.sees(".values", "no record");
    assert_eq!(tab.complaints, [""; 0]);

    tab.click("[aria-label='Edit Purse.coins']", "");
    assert_eq!(tab.evaluate("document.activeElement.value"), COINS.to_string());
    tab.write("18446744073709551616");
    tab.press("Enter");
    tab.sees(".editor .fault", "Purse.coins");
    tab.evaluate("document.activeElement.select()");
    tab.write("9007199254740993");
    tab.click("button", "Save");
    tab.sees(".values", "9007199254740993");
    assert_eq!(ui.value("player:ada", "Purse.coins"), "9007199254740993");

    for (selector, key, then) in [
        (".values a", "parrot", "Referred to by"),
        ("aside a", "ship", "Cargo"),
        ("td a", "barrel", "Parts"),
    ] {
        tab.click(selector, key);
        tab.sees("h1", key);
        tab.sees(".columns", then);
    }

    tab.press("2");
    tab.click(".condition", "");
    tab.write("Purse.coins > 100");
    tab.press("Enter");
    tab.sees("h1", "2 entities");
    tab.call("Page.reload", json!({}));
    tab.sees(".chips", "Purse.coins > 100");

    let origin = format!("http://{}/", ui.address);
    assert!(tab.requests.iter().all(|url| url.starts_with(&origin)), "{:?}", tab.requests);
    assert!(
        tab.complaints.iter().all(|complaint| complaint.contains("422")),
        "{:?}",
        tab.complaints
    );
    drop(ui);
    tab.sees("#alarm", "does not answer");
}

#[test]
fn the_map_pans_zooms_and_leads_to_an_entity() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    tab.open(&format!("{}#/map?x=32&y=32&scale=0.5", ui.url));
    tab.sees(".legend", "Ship");
    let [x, y] = tab.find("canvas", "");
    let middle = "{ const it = document.querySelector('canvas');
        it.getContext('2d').getImageData(it.width / 2, it.height / 2, 1, 1).data.slice(0, 3).join(', ') }";
    let swatch =
        "getComputedStyle(document.querySelector('.legend [title*=Player] i')).backgroundColor";
    let swatch = tab.evaluate(swatch);
    eventually(
        || tab.evaluate(middle),
        |color| swatch == format!("rgb({})", color.as_str().unwrap()),
    );

    // From Ada to the ship, which is 40 to her right and 72 up.
    tab.drag([x, y], [x - 80.0, y + 144.0]);
    tab.press("+");
    tab.awaits("location.hash.endsWith('x=72&y=-40&scale=0.3125')");
    let tip = "document.querySelector('.tip').innerText";
    let look = || {
        tab.hover([x, y]);
        tab.evaluate(tip)
    };
    eventually(look, |shown| shown.as_str().unwrap().contains("ship"));
    tab.drag([x, y], [x, y]);
    tab.sees("h1", "ship");
    assert_eq!(tab.evaluate("document.querySelectorAll('button.edit').length"), 0);

    tab.press("m");
    tab.click("button", "Worker");
    tab.sees(".legend", "old");
    tab.click("button", "x y");
    tab.awaits("location.hash.includes('plane=xy&colour=worker')");
    tab.click(".notes a", "1 with no position");
    tab.sees("tbody", "resource:Clock");
    assert_eq!(tab.complaints, [""; 0]);
}

#[test]
fn every_page_shows_markup_as_text_and_fits_a_narrow_window() {
    let Some(mut tab) = Chromium::start() else { return };
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    let phone = json!({"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    tab.call("Emulation.setDeviceMetricsOverride", phone);
    for (page, selector, text) in [
        ("map", ".legend", AS_TEXT),
        ("entities", "tbody", AS_TEXT),
        ("workers", ".card", AS_TEXT),
        ("space", ".page", AS_TEXT),
        ("entity?key=player:ada", ".values", AS_TEXT),
        ("history", "tbody", "import"),
        ("rewind?to=1", ".notice", "Nothing would change"),
        ("layouts", ".grid", "i128"),
        ("entities?search=dragon", ".notice", "Nothing matches"),
    ] {
        tab.open(&format!("{}#/{page}", ui.url));
        tab.sees(selector, text);
        let findings = "[document.querySelectorAll('main :is(script, img)').length,
            /[\\x1b\\u202e]/.test(document.documentElement.outerHTML),
            ['html', 'main'].some((it) => document.querySelector(it).scrollWidth > 380)]";
        assert_eq!(tab.evaluate(findings), json!([0, false, false]), "{page}");
    }
    assert_eq!(tab.complaints, [""; 0]);
}
