use serde_json::{Value, json};

use super::{
    dashboard::{Dashboard, column, item},
    town::{COINS, MARKUP, SEED, blob, lines, purse, town},
};
use crate::{delete::claim, shell::Shell, world_file::chests};

#[test]
fn filters_pick_entities() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    for (filters, keys) in [
        ("search=Ada", &["player:ada"][..]),
        ("search=<script>", &[MARKUP]),
        ("owned=1", &["player:ada"]),
        ("prefab=Barrel", &["barrel", "cask"]),
        ("kind=prefab:Barrel&scope=", &["barrel"]),
        ("scope=keep&container=cellar", &["cask"]),
        ("area=&prefab=Barrel", &["barrel"]),
        ("carrier=ship", &["barrel", "parrot"]),
        ("parent=barrel", &["parrot"]),
        ("refersTo=parrot", &["player:ada"]),
        ("component=Brave", &["player:ada"]),
        ("savedBy=", &["resource:Clock"]),
        ("unplaced=1", &["resource:Clock"]),
        ("where=Purse.coins > 7&where=Purse.coins < 501", &["barrel", "ship"]),
        ("kind=prefab:Dragon", &[]),
    ] {
        assert_eq!(ui.keys(filters), keys, "{filters}");
    }
    ui.ask("entities?where=Purse.coins >").is(400, "write a condition");
    ui.ask("entities?colour=red").is(400, "no filter \"colour\"");
    let choices = ui.get("choices");
    assert_eq!(choices["scopes"], json!(["", "keep"]));
    assert_eq!(choices["components"], json!(["Brave", "Player", "Purse"]));
}

/// Every key of a list, a page at a time.
fn all_keys(ui: &Dashboard, filters: &str) -> Vec<String> {
    let mut page = ui.get(&format!("entities?{filters}"));
    let mut keys = column(&page["rows"], "key");
    while let Some(next) = page["next"].as_str() {
        assert!(page["rows"].as_array().unwrap().len() <= 50);
        page = ui.get(&format!("entities?{filters}&after={next}"));
        keys.extend(column(&page["rows"], "key"));
    }
    keys
}

#[test]
fn pages_have_each_match_once() {
    let key = |number: u64| format!("k{number:04}");
    let records = (0..2500).map(|number| purse(&key(number), "", number % 20, [0, 0], [0.0; 3]));
    let shell = Shell::with_world(&lines(records));
    let ui = Dashboard::start(&shell, "world.db");
    assert_eq!(all_keys(&ui, "search=k00"), Vec::from_iter((0..100).map(key)));
    assert_eq!(
        all_keys(&ui, "where=Purse.coins < 1"),
        Vec::from_iter((0..2500).step_by(20).map(key))
    );
}

#[test]
fn an_entity_has_exact_values_and_knows_its_targets() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    assert_eq!(ui.value("player:ada", "Purse.coins"), COINS.to_string());
    assert_eq!(ui.value("player:ada", "Player.seed"), SEED.to_string());
    assert_eq!(ui.value("resource:Clock", "Clock.hour"), r#"{"hex":"07"}"#);
    let ada = ui.get("entity?key=player:ada");
    assert_eq!(ada["record"]["version"], (u64::MAX - 9).to_string());
    assert_eq!(ada["links"], json!({"parrot": "Bird", "gone": null}));
    assert_eq!(ada["kind"], "Brave + Player + Purse");
    ui.ask("entity?key=gone").is(404, "no record \"gone\"");
}

#[test]
fn what_cannot_be_read_or_is_too_large_is_said_so() {
    let large = blob(&[("A.a", &[0; 65_535])]);
    let shell = Shell::with_world(&lines([
        json!({"key": "cut", "state": "AQEA"}),
        json!({"key": "newer", "layout": {"version": 3}}),
        json!({"key": "large", "name": "n".repeat(5000), "state": large, "layout": {
            "version": 1, "components": {"A": {"A.a": {"array": ["bool", 65_535]}}},
        }}),
    ]));
    let ui = Dashboard::start(&shell, "world.db");
    assert!(ui.get("entity?key=cut")["faults"][0].is_string());
    assert!(ui.get("entity?key=newer")["faults"][0].as_str().unwrap().contains("version 3"));
    let large = ui.get("entity?key=large");
    assert_eq!(
        (&large["entries"][0]["json"], &large["entries"][0]["size"]),
        (&Value::Null, &json!(65_535))
    );
    assert_eq!(large["name"].as_str().unwrap().len(), 1024);
    assert!(ui.ask("layouts").text().contains("version 3"));
}

#[test]
fn an_edit_is_checked_and_exact() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db --allow-edits");
    ui.set("ship", "Purse.coins", "-1").is(422, "Purse.coins");
    ui.set("ship", "Purse.gems", "1").is(422, "Purse.gems");
    ui.set("nobody", "Purse.coins", "1").is(422, "nobody");
    let mut server = everstate_sql::open(shell.path("world.db").to_str().unwrap()).unwrap();
    claim(&mut *server, "ship");
    ui.set("barrel", "Purse.coins", "1").is(200, "");
    ui.set("ship", "Purse.coins", "1").is(422, "no server has taken the edit up");
    assert_eq!(ui.value("ship", "Purse.coins"), "50");
    drop(server);
    ui.set("ship", "Purse.coins", "9007199254740993").is(200, "");
    assert_eq!(ui.value("ship", "Purse.coins"), "9007199254740993");
}

#[test]
fn space_is_counted_as_stats_counts_it() {
    let shell = Shell::with_world(&town());
    let space = Dashboard::start(&shell, "world.db").get("space");
    let stats: Value = shell.succeeds("stats world.db --json").parse().unwrap();
    assert_eq!(space["total"], json!({"records": 7, "bytes": stats["bytes"]}));
    for (table, theirs, name) in [
        ("components", "components", "Purse"),
        ("kinds", "prefabs", "Barrel"),
        ("containers", "containers", "cellar"),
    ] {
        let [ours, theirs] =
            [&space[table]["rows"], &stats[theirs]].map(|rows| item(rows, "name", name));
        assert_eq!([&ours["records"], &ours["bytes"]], [&theirs["records"], &theirs["bytes"]]);
    }

    let many = (0..30).map(|x| purse(&x.to_string(), "", 0, [x, 0], [0.0; 3]));
    let shell = Shell::with_world(&lines(many));
    let space = Dashboard::start(&shell, "world.db").get("space");
    assert_eq!(space["containers"]["rest"], json!({"count": 5, "bytes": 5 * 26}));
}

#[test]
fn layouts_are_listed_with_their_types_and_records() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    let all = ui.get("layouts");
    assert_eq!((&all["count"], &all["layouts"][0]["records"]), (&json!(3), &json!(5)));
    let id = ui.get("entity?key=player:ada")["record"]["layout"].as_str().unwrap().to_owned();
    assert_eq!(ui.keys(&format!("layout={id}")), ["player:ada"]);
    let components = &ui.get(&format!("layouts?id={id}"))["layouts"][0]["components"];
    assert_eq!(column(components, "name"), ["Brave", "Player", "Purse"]);
    assert_eq!(item(&components[1]["entries"], "name", "Player.seed")["type"], "i128");
}

#[test]
fn a_world_file_is_read_like_a_store_and_never_edited() {
    let shell = Shell::new();
    chests::save(&shell.path("slot.world"), 1200);
    shell.import(&shell.succeeds("export slot.world"));
    let [file, store] =
        ["slot.world --allow-edits", "world.db"].map(|args| Dashboard::start(&shell, args));
    assert_eq!(file.get("status")["medium"], "World file");
    let [mut keys, expected] = [&file, &store].map(|ui| all_keys(ui, "where=Chest.coins >= 1100"));
    keys.sort();
    assert!(keys.len() == 100 && keys == expected, "{keys:?}");
    for path in [&format!("entity?key={}", keys[99]), "layouts", "space"] {
        assert_eq!(file.get(path), store.get(path));
    }
    file.set(&keys[0], "Chest.coins", "1").is(403, "world file");
}

#[test]
fn an_edit_of_an_entity_in_play_goes_through_its_server() {
    let shell = Shell::new();
    let mut running = crate::live::Running::on(shell.path("world.db").to_str().unwrap());
    running.during(|| {
        let ui = Dashboard::start(&shell, "world.db --allow-edits");
        ui.set("ship", "Purse.coins", "7").is(200, "");
    });
    assert_eq!(running.coins(), [7, 7]);
}
