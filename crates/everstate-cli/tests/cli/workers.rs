use std::time::Duration;

use everstate::{
    place::{Chunk, Container},
    store::{Checkpoint, Joining},
};
use everstate_test_postgres::Server;
use serde_json::{Value, json};

use crate::shell::Shell;

#[test]
fn a_sqlite_store_has_none() {
    let shell = Shell::with_world(r#"{"key":"a"}"#);
    shell.fails("workers world.db", 0, "no workers");
    shell.fails("workers world.db --json", 0, "no workers");
    shell.fails("workers missing.db", 1, "missing.db");
    assert_eq!(shell.names(), ["world.db"]);
}

#[test]
fn lists_the_live_workers_as_text() {
    let Some(server) = Server::start() else { return };
    let (shell, command) = (Shell::new(), format!("workers {}", server.url()));
    shell.fails(&command, 1, "does not exist");
    let open = || everstate_sql::open_as_worker(&server.url()).unwrap();
    let mut stores = [open(), open()];
    shell.fails(&command, 0, "no live workers");

    let odd = "b\u{1b}[2J\n\u{202e}";
    let note = json!({"address": "host\u{9b}:7777", "draining": true}).to_string();
    for (store, (name, note)) in stores.iter_mut().zip([("a", &*note), (odd, "[not JSON")]) {
        let heartbeat = store.join(&Joining::new(name, Duration::from_secs(3600))).unwrap();
        heartbeat.unwrap().renew(note).unwrap();
    }
    let mut leases = vec![Container::root(), Container::named("hall\t")];
    leases.extend((0..3).map(|x| Container::chunk(Chunk::new(x, 0, 0))));
    stores[0].lease(&leases).unwrap();
    stores[0].commit(&Checkpoint::default()).unwrap();
    stores[1].lease(&[Container::root().in_scope("keep")]).unwrap();

    let table = shell.succeeds(&command);
    let [heading, a, b] = Vec::from_iter(table.lines()).try_into().unwrap();
    assert_eq!(
        (heading.find("state"), heading.find("leases")),
        (a.find("draining"), a.find("5: "))
    );
    assert!(a.contains(r"host\u{9b}:7777"), "{a}");
    assert!(
        a.contains(" s ago") && a.ends_with(r#"5: root, "hall\t", c/0/0/0, c/1/0/0, …"#),
        "{a}"
    );
    assert!(b.contains("live") && b.contains("none") && b.ends_with(r#"1: root in "keep""#), "{b}");

    let lines = shell.succeeds(&format!("{command} --json"));
    let lines = Vec::from_iter(lines.lines().map(|line| line.parse().unwrap()));
    let [a, mut b]: [Value; 2] = lines.try_into().unwrap();
    assert!(a["address"] == "host\u{9b}:7777" && a["draining"] == true, "{a}");
    assert!(a["checkpointAgeMs"].is_u64() && a["leases"][4]["partId"] == "c/2/0/0", "{a}");
    assert!((1..=3_600_000).contains(&b["timeLeftMs"].take().as_u64().unwrap()));
    let expected = json!({
        "name": odd, "address": null, "draining": false, "timeLeftMs": null, "checkpointAgeMs": null,
        "leases": [{"scopeKey": "keep", "containerId": "", "partId": ""}],
    });
    assert_eq!(b, expected);
}
