use std::{ops::ControlFlow, time::Duration};

use everstate::store::{Claim, Joining, Select, Store};
use serde_json::{Value, json};

use crate::{
    game::{self, Game},
    hamlet,
    shell::Shell,
};

/// A ship with a mast, on which Ada sits with her sword, and a door of the level.
const HARBOUR: &str = r#"
{"key":"ship","scopeKey":"sea","containerId":"dock","position":[100,0,0]}
{"key":"mast","scopeKey":"sea","containerId":"dock","parentKey":"ship","position":[0,10,0]}
{"key":"ada","scopeKey":"sea","carrierKey":"mast","position":[0,0,1],"owned":true}
{"key":"sword","scopeKey":"sea","carrierKey":"mast","parentKey":"ada","owned":true}
{"key":"scene:1","sceneId":1,"containerId":"inn","state":"AQAA"}"#;

/// The harbour in each kind of store, by a name that works in any folder.
fn on_each_store(test: impl Fn(&Shell, &str)) {
    game::on_each_store(HARBOUR, test);
}

/// These properties of each record.
fn look(shell: &Shell, store: &str, names: &[&str]) -> Value {
    let lines = shell.succeeds(&format!("export {store}"));
    let records = lines.lines().map(|line| line.parse::<Value>().unwrap());
    records.map(|record| Value::from_iter(names.iter().map(|&name| record[name].clone()))).collect()
}

pub(crate) fn claim(store: &mut dyn Store, key: &str) {
    let mut records = Vec::new();
    let mut keep = |record| {
        records.push(record);
        ControlFlow::Continue(())
    };
    store.read(Select::Keys(&[key.into()]), &mut keep).unwrap();
    store.claim(&[Claim::record(&records[0])]).unwrap();
}

#[test]
fn parts_go_along_and_cargo_is_set_down() {
    on_each_store(|shell, store| {
        assert_eq!(
            shell.succeeds(&format!("delete {store} ship")),
            "deleted \"ship\" with 1 part, and set down 1 entity that it carried\n"
        );
        assert_eq!(
            look(shell, store, &["key", "carrierKey", "containerId", "position", "savedBy"]),
            json!([
                ["ada", "", "dock", [100.0, 10.0, 1.0], "everstate"],
                ["scene:1", "", "inn", [0.0, 0.0, 0.0], ""],
                ["sword", "", "dock", [0.0, 0.0, 0.0], "everstate"],
            ])
        );
        shell.succeeds(&format!("verify {store}"));
        shell.fails(&format!("delete {store} ship"), 1, "no record has the key \"ship\"");
        let [counts, _] = shell.run(&format!("import {store} in.jsonl"), 0);
        assert_eq!(counts, "{\"imported\":3,\"stale\":2}\n");
    });
}

#[test]
fn a_scene_entity_keeps_a_record_with_no_state() {
    on_each_store(|shell, store| {
        assert!(shell.succeeds(&format!("delete {store} scene:1")).contains("a record stays"));
        assert_eq!(look(shell, store, &["key", "sceneId", "state"])[2], json!(["scene:1", 1, ""]));
        shell.fails(&format!("delete {store} scene:1"), 1, "destroyed already");
    });
}

#[test]
fn it_works_beside_a_server_unless_that_holds_something_that_it_would_touch() {
    on_each_store(|shell, store| {
        let mut server = everstate_sql::open_as_worker(store).unwrap();
        let heartbeat = server.join(&Joining::new("east", Duration::from_secs(3600))).unwrap();
        let holder = if heartbeat.is_some() { "the worker \"east\"" } else { "the running server" };
        for key in ["ship", "mast", "ada"] {
            claim(&mut *server, key);
            let before = shell.succeeds(&format!("export {store}"));
            shell.fails(
                &format!("delete {store} ship"),
                1,
                &format!("{key:?} is held by {holder}"),
            );
            assert_eq!(shell.succeeds(&format!("export {store}")), before);
            server.release(&[key.into()]).unwrap();
        }
        claim(&mut *server, "scene:1");
        shell.succeeds(&format!("delete {store} ship"));
        claim(&mut *server, "ada");
    });
}

#[test]
fn set_follows_the_same_rule() {
    hamlet::on_each_store(|shell, store| {
        let file = store.strip_prefix("sqlite:").map(|path| shell.path(path).display().to_string());
        let mut server = everstate_sql::open(file.as_deref().unwrap_or(store)).unwrap();
        claim(&mut *server, "player:ada");
        let set = format!("set {store} player:ada Purse.coins 7");
        shell.fails(&set, 1, "\"player:ada\" is held by the running server");
        server.release(&["player:ada".into()]).unwrap();
        assert_eq!(shell.succeeds(&set), "Purse.coins: 120 -> 7\n");
        claim(&mut *server, "player:ada");
    });
}

#[test]
fn a_killed_server_holds_nothing() {
    if Game::has_run_here() {
        return;
    }
    on_each_store(|shell, store| {
        let server = Game::start(store, "ada");
        let delete = format!("delete {store} ada");
        shell.fails(&delete, 1, "\"ada\" is held by the running server");
        drop(server);
        assert_eq!(shell.succeeds(&delete), "deleted \"ada\" with 1 part\n");
        everstate_sql::open(store).unwrap();
    });
}

#[test]
fn a_damaged_world_is_left_with_nothing_hanging_from_nothing() {
    for lines in [
        r#"{"key":"a","parentKey":"b"} {"key":"b","parentKey":"a"} {"key":"c","carrierKey":"b"}"#,
        r#"{"key":"a","carrierKey":"c"} {"key":"c","carrierKey":"a"}"#,
        r#"{"key":"a","carrierKey":"lost"} {"key":"c","carrierKey":"a"}"#,
        r#"{"key":"a","containerId":"everstate:gone"} {"key":"c","carrierKey":"a"}"#,
    ] {
        let shell = Shell::with_world(&lines.replace(' ', "\n"));
        shell.succeeds("delete world.db a");
        let places = look(&shell, "world.db", &["key", "carrierKey", "containerId"]);
        assert_eq!(places, json!([["c", "", ""]]), "{lines}");
    }
}

#[test]
fn what_is_no_store_is_refused_and_none_is_created() {
    let shell = Shell::new();
    let world = everstate::file::MAGIC.repeat(20);
    shell.write("slot.world", &world);
    shell.fails("delete world.db a", 1, "does not exist");
    shell.fails("delete slot.world a", 1, "is a world file");
    assert!(!shell.fails("delete postgres://me:secret@/db a", 1, "no host").contains("secret"));
    shell.fails("delete world.db", 2, "Usage:");
    assert_eq!((shell.names(), shell.read("slot.world")), (vec!["slot.world".into()], world));
    assert!(shell.succeeds("delete --help").contains("Examples:\n  everstate delete"));
}

#[test]
fn a_key_is_only_text() {
    let shell = Shell::with_world("{\"key\":\"'--\\u001b[2J\"}\n{\"key\":\"b\"}");
    shell.fails("delete world.db %", 1, "no record");
    assert_eq!(shell.succeeds("delete world.db '--\u{1b}[2J"), "deleted \"'--\\u{1b}[2J\"\n");
    assert_eq!(look(&shell, "world.db", &["key"]), json!([["b"]]));
}
