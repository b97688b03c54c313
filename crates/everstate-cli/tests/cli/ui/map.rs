use serde_json::{Value, json};

use super::{
    dashboard::{Dashboard, column, item},
    town::{lines, purse, town, with},
};
use crate::shell::Shell;

const AROUND: &str = "plane=xz&colour=prefab&left=-200&top=-200&cell=4&columns=100&rows=100";

#[track_caller]
fn place(ui: &Dashboard, key: &str) -> Option<[f64; 3]> {
    let at = ui.get(&format!("entity?key={key}"))["whereabouts"]["at"].take();
    let at = serde_json::from_value::<Option<[f64; 3]>>(at).unwrap();
    at.map(|at| at.map(|axis| (axis * 100.0).round() / 100.0))
}

#[test]
fn a_position_goes_through_its_chunk_and_its_holders() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    assert_eq!(place(&ui, "ship"), Some([72.0, 0.0, -40.0]));
    assert_eq!(place(&ui, "barrel"), Some([72.0, 0.0, -50.0]));
    assert_eq!(place(&ui, "parrot"), Some([72.0, 1.0, -52.0]));
    assert_eq!(place(&ui, "resource:Clock"), None);

    let (view, cells) = ui.view(AROUND);
    assert_eq!((&view["count"], cells.len()), (&json!(5), 0));
    assert_eq!(item(&view["dots"], "key", "ship")["at"], json!([72.0, 0.0, -40.0]));
    let chunk = item(&view["chunks"], "part", "c/1/0/-1");
    assert_eq!(chunk["corners"], json!([[64.0, 0.0, -64.0], [128.0, 0.0, 0.0]]));
    assert_eq!(chunk["records"], 3);
    assert_eq!(
        column(&ui.view(&format!("{AROUND}&only=prefab:Bird")).0["dots"], "key"),
        ["parrot"]
    );
}

#[test]
fn each_scope_and_named_container_has_a_map_on_its_own_plane() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    let public = ui.get("areas");
    assert_eq!(public["area"], json!({"scope": "", "container": "", "records": 6, "placed": 5}));
    assert_eq!(column(&public["areas"], "container"), ["", "cellar"]);
    assert_eq!(public["plane"], "xz");
    let (cellar, _) = ui.view(&format!("{AROUND}&scope=keep&container=cellar"));
    assert_eq!(column(&cellar["dots"], "key"), ["cask"]);

    let flat = (1..200).map(|x| json!({"key": x.to_string(), "position": [x, x % 7, 0]}));
    let fallen = json!({"key": "fallen", "position": [5, -1e30, 0]});
    let shell = Shell::with_world(&lines(flat.chain([fallen])));
    let flat = Dashboard::start(&shell, "world.db").get("areas");
    assert_eq!(flat["plane"], "xy");
    assert_eq!(flat["bounds"], json!([[1.0, 0.0, 0.0], [199.0, 6.0, 0.0]]));
}

#[test]
fn odd_places_are_exact_or_off_the_map() {
    let at = |key, changes| with(purse(key, "", 0, [0, 0], [1.0; 3]), changes);
    let mut resized = purse("resized", "", 0, [2, 0], [1.0; 3]);
    resized["layout"]["place"]["chunk"] = json!([100, null, 100]);
    let shell = Shell::with_world(&lines([
        purse("far", "", 0, [1_000_000, 0], [0.25, 0.0, 0.0]),
        resized,
        at("orphan", json!({"carrierKey": "gone"})),
        at("hen", json!({"parentKey": "egg"})),
        at("egg", json!({"parentKey": "hen"})),
        at("nowhere", json!({"position": ["NaN", 0, 0]})),
    ]));
    let ui = Dashboard::start(&shell, "world.db");
    assert_eq!(place(&ui, "far"), Some([64_000_000.25, 0.0, 0.0]));
    assert_eq!(place(&ui, "resized"), Some([201.0, 1.0, 1.0]));
    assert_eq!(ui.keys("unplaced=1"), ["egg", "hen", "nowhere", "orphan"]);
}

#[test]
fn the_size_of_a_chunk_is_guessed_where_no_layout_has_it() {
    let bare = |key, chunk, at| with(purse(key, "", 0, chunk, at), json!({"layout": Value::Null}));
    let shell = Shell::with_world(&lines([
        bare("a", [0, 0], [30.0, 90.0, 2.0]),
        bare("b", [2, 1], [0.0; 3]),
    ]));
    let ui = Dashboard::start(&shell, "world.db");
    assert_eq!(ui.get("areas")["grid"], json!({"size": [32.0, null, 32.0], "isGuessed": true}));
    assert_eq!(place(&ui, "b"), Some([64.0, 0.0, 32.0]));
}

#[test]
fn a_crowd_comes_as_cells() {
    let trees =
        (0..4000).map(|number| purse(&format!("tree{number}"), "Tree", 0, [0, 0], [1.0, 0.0, 1.0]));
    let shell =
        Shell::with_world(&lines(trees.chain([purse("elk", "Elk", 0, [0, 0], [5.0, 0.0, 3.0])])));
    let ui = Dashboard::start(&shell, "world.db");
    let (view, cells) = ui.view("plane=xz&colour=prefab&left=0&top=0&cell=2&columns=3&rows=2");
    assert_eq!((&view["count"], view["dots"].as_array().unwrap().len()), (&json!(4001), 16));
    assert_eq!(column(&view["legend"], "label"), ["Tree", "Elk"]);
    assert_eq!(cells, [0x81, 0, 0, 0, 0, 0x12]);

    let (view, cells) = ui.view("plane=xz&colour=prefab&left=2&top=0&cell=2&columns=3&rows=2");
    assert_eq!((column(&view["dots"], "key"), cells), (vec!["elk".to_owned()], vec![]));
}

#[test]
fn a_position_from_the_centre_of_a_chunk_is_drawn_there() {
    let nebula = serde_json::json!({"records": [{"key": "a", "containerId": "rt_1", "position": [-3, 2, 0]}]});
    let shell = Shell::with_world(&format!("{}{nebula}", town()));
    let entity = Dashboard::start(&shell, "world.db").get("entity?key=a");
    assert_eq!(entity["whereabouts"]["at"], serde_json::json!([29.0, 2.0, 96.0]));
}
